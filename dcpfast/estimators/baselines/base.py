"""What the baselines share: their presets, and a short way to state their memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dcpfast.core.memory_estimate import (
    CLUSTERS,
    COLUMNS,
    LAYERS,
    Allocation,
    Footprint,
    Peak,
    count_weights,
)
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.autoencoder import AutoencoderMethod, decodes_densely
from dcpfast.methods.base import Method, hidden_widths

Presets = dict[str, dict[str, Any]]

_NAMES = ("citeseer", "cora", "pubmed", "acm", "dblp", "usps", "hhar", "reuters", "lfr", "lfr-10")


def presets(*layers: Presets, **own: dict[str, Any]) -> Presets:
    """One for each of the papers' data sets. Later settings replace earlier ones."""
    return {
        name: {key: value for layer in (*layers, own) for key, value in layer.get(name, {}).items()}
        for name in _NAMES
    }


KNN = presets(usps={"knn": 3}, hhar={"knn": 5}, reuters={"knn": 3})
SLOW = presets(
    citeseer={"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
    reuters={"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
)


class Baseline(Method):
    """It states its memory as the number of arrays of each kind that training holds."""

    stacks: ClassVar[int]  # of weights, with the widths of `hidden` and of `graph_hidden`
    activations: ClassVar[int]  # with a row for each node, and the width of all those layers
    attribute_copies: ClassVar[int]  # N x F, where the attributes are dense or become so
    pair_arrays: ClassVar = 0  # N x N, on the reference backend
    link_bytes: ClassVar = 40  # for each entry

    @classmethod
    def memory(cls, fit: Footprint) -> Iterator[Peak]:
        networks, code = hidden_widths(fit.hparams), float(fit.hparams.embedding_dim)
        inputs = min(fit.f, getattr(fit.hparams, "n_components", fit.f))
        components = inputs * (inputs < fit.f)
        weights = cls.stacks * sum(count_weights(inputs, *hidden, code) for hidden in networks)
        widths = sum(sum(hidden) + code for hidden in networks) + components
        decodes = cls.attribute_copies > 2 and decodes_densely(fit, networks[0])
        is_dense = fit.is_dense or fit.is_reference or decodes
        yield [
            fit.in_step(cls.activations * widths, LAYERS),
            fit.weights(weights + fit.f * components),
            fit.rows(cls.attribute_copies * fit.f * is_dense, COLUMNS, True),
            Allocation(16 * fit.values * (not fit.is_dense), COLUMNS, True),
            fit.rows((8 + 3 * code * fit.is_reference) * fit.k, CLUSTERS, True),
            fit.links(cls.link_bytes, True),
            fit.pairs(cls.pair_arrays),
        ]


class AutoencoderBaseline(Baseline, AutoencoderMethod):
    stacks, activations, attribute_copies = 2, 2, 3


@dataclass(repr=False, eq=False, kw_only=True)
class AutoencoderEstimator(DeepEstimator):
    """A baseline on SCGC's autoencoder."""

    hidden: int | Sequence[int] = (500, 500, 2000)

    _PRESETS = presets(KNN, SLOW)
