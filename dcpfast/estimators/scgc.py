from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.scgc import Scgc, ScgcStar

_SHARED: dict[str, dict[str, Any]] = {
    "usps": {"knn": 3},
    "hhar": {"knn": 5, "beta": 10},
    "reuters": {"knn": 3, "pretrain_learning_rate": 1e-4},
    "citeseer": {"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
}


def _presets(**published: tuple[float, int, float]) -> dict[str, dict[str, Any]]:
    return {
        name: {"alpha": alpha, "hops": hops, "tau": tau} | _SHARED.get(name, {})
        for name, (alpha, hops, tau) in published.items()
    }


@dataclass(repr=False, eq=False, kw_only=True)
class _Contrastive(DeepEstimator):
    hidden: int | Sequence[int] = (500, 500, 2000)
    alpha: float = 1.0
    beta: float = 0.1
    tau: float = 0.25
    hops: int = 1
    batch_size: int | None = None
    sampling: str = "neighbors"

    _SUPPORTS_SHARDING = True


@dataclass(repr=False, eq=False, kw_only=True)
class SCGC(_Contrastive):
    """Self-supervised contrastive graph clustering.

    An autoencoder whose code draws linked nodes together. It assigns new nodes without a graph.

    Args:
        n_clusters: The number of clusters, K, or "auto" to find it.
        hidden: The autoencoder's layer widths, from the attributes inwards.
        embedding_dim: The width of the code.
        alpha: The weight of the contrastive loss.
        beta: That of the clustering loss.
        tau: Multiplies the cosines in the contrastive loss.
        hops: The length of the walks that define a node's neighbors.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.
        sampling: "neighbors" keeps linked nodes together in a batch. "uniform" draws them at
            random, as published, which leaves a small batch of a large graph almost no links.

    docs/python.md lists the fitted attributes, and the parameters that all estimators share.
    """

    alpha: float = 0.5
    hops: int = 2

    _NAME, _METHOD = "scgc", Scgc
    _PRESETS = _presets(
        usps=(1, 4, 0.5),
        hhar=(1, 4, 2.25),
        reuters=(3, 3, 1),
        acm=(0.5, 2, 0.25),
        dblp=(0.5, 1, 0.25),
        citeseer=(1, 1, 0.25),
    )


class SCGCStar(_Contrastive):
    """SCGC*, which counts walks of every length up to `hops`, and drops the pretrained decoder.

    It takes the arguments of `SCGC`, and needs about half the time for an epoch.
    """

    _NAME, _METHOD = "scgc-star", ScgcStar
    _PRESETS = _presets(
        usps=(4, 4, 0.25),
        hhar=(1, 3, 2.25),
        reuters=(0.5, 3, 0.25),
        acm=(1, 1, 0.25),
        dblp=(1, 1, 0.25),
        citeseer=(1, 1, 0.25),
    )
