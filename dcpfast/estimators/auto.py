from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.auto import predict
from dcpfast.auto.embedding import EPOCHS, HIDDEN, LEARNING_RATE, TAU, Training
from dcpfast.auto.pipeline import Pipeline
from dcpfast.auto.state import recipe_from, state_of
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.estimators.base import Estimator, FitResult
from dcpfast.estimators.numbering import Assignment
from dcpfast.estimators.settings import layer_widths
from dcpfast.preprocessing.links import new_links

_LEFT_OUT = {
    "attributes": "The links agree with the attributes no more than chance would, so the clusters "
    "come from the attributes alone. To overrule that, set use to 'both' or 'links'.",
    "links": "The attributes add nothing to the links, so the clusters come from the links alone. "
    "To overrule that, set use to 'both' or 'attributes'.",
}


@dataclass(repr=False, eq=False, kw_only=True)
class GraphClustering(Estimator):
    """The default method, which needs no tuning: it measures the data, and adapts.

    It trains a small network on SCGC's contrast, smooths the codes along the links, and lets
    restarts of a Gaussian mixture vote. It works on attributes, on links, or on both.

    Args:
        n_clusters: The number of clusters, K, or "auto" to find it.
        use: What the clusters come from: "both", "attributes" or "links". "auto" leaves out what
            would mislead, with a warning.
        hidden: The network's layer widths.
        tau: Multiplies the cosines in the contrastive loss.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.

    docs/python.md lists the fitted attributes, and the parameters that all estimators share.
    """

    use: str = "auto"
    hidden: int | Sequence[int] = HIDDEN
    tau: float = TAU
    epochs: int = EPOCHS
    learning_rate: float = LEARNING_RATE
    batch_size: int | None = None

    _NAME, _SUPPORTS_SHARDING = "auto", True

    def _fit(
        self,
        x: Attributes | None,
        links: sp.csr_array | None,
        device: torch.device,
        rng: np.random.Generator,
    ) -> FitResult:
        began, hidden = perf_counter(), tuple(layer_widths(self.hidden))
        is_idle = self._encoding is not None and self._encoding.is_idle
        devices = device, self._home(device)
        pipeline = Pipeline(
            x,
            links,
            Training(self._schedule(), self.backend, *devices, hidden, self.tau, comm=self._comm),
            rng,
            n_clusters=self._count,
            knn=self.knn,
            knn_metric=self.knn_metric,
            use="links" if self.use == "auto" and links is not None and is_idle else self.use,
        )
        count, candidates, doubts = self._counted(pipeline)
        self._recipe, record, z = pipeline.fit(count)
        record.seconds["pretrain"] = perf_counter() - began - record.seconds["train"]
        used = pipeline.sources.name
        self.signals_ = {
            "used": used,
            "link_strength": pipeline.evidence.link_strength,
            "link_share": float(pipeline.sources.link_share),
            "agreement": pipeline.agreement,
            **pipeline.smoothing._asdict(),
        }
        if self.use == "auto" and used in _LEFT_OUT and x is not None and links is not None:
            rival = used == "attributes" and pipeline.evidence.communities is not None
            doubts.insert(0, _LEFT_OUT[used] + " The links have communities of their own." * rival)
        if used == "links" and (strays := self._comm.all_reduce(int((~z.any(dim=1)).sum()))):
            doubts.append(
                f"{strays:,} nodes have no links, or only within tiny components, so they go to "
                "the largest cluster."
            )
        recluster = partial(pipeline.recluster, recipe=self._recipe, rng=rng)
        links = pipeline.graph.to_scipy() if links is None else links
        return FitResult(self._assignment(z), links, record, candidates, recluster, doubts)

    def _collect(self) -> None:
        names = "rows", "coordinates", "embedding"
        whole = {name: self._collected(getattr(self._recipe, name)) for name in names}
        self._recipe = replace(self._recipe, **whole)

    def _assign(self, x: Attributes | None, adjacency: Any) -> Assignment:
        recipe, n_fitted = self._recipe, len(self.labels_)
        if x is None and recipe.sources.uses_attributes:
            raise ValueError("these clusters come from the attributes, so new nodes need them too")
        if adjacency is None or not recipe.sources.link_share:
            return self._assignment(predict.by_attributes(recipe, x))
        n_rows = None if x is None else x.shape[0]
        links, joined = new_links(adjacency, n_rows, self.adjacency_)
        if not (joined or recipe.sources.uses_attributes or _extends(links, self.adjacency_)):
            raise ValueError(
                "these clusters come from the links alone, so new nodes need links to the fitted "
                f"ones: give adjacency a column for each of the {n_fitted} fitted nodes, and then "
                "one for each new node"
            )
        return self._assignment(predict.by_links(recipe, x, links, joined, self.adjacency_))

    def _state(self) -> dict[str, Any]:
        return state_of(self._recipe)

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._recipe = recipe_from(state, device)

    def _assignment(self, z: torch.Tensor) -> Assignment:
        results = z, self._recipe.mixture.means.clone(), self._recipe.soft_assignments(z)
        return Assignment(*map(to_host, results))


def _extends(links: sp.csr_array, fitted: sp.csr_array) -> bool:
    n = fitted.shape[0]
    return links.shape[0] >= n and not (links[:n, :n] != fitted).nnz
