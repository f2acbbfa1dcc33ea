from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import scipy.sparse as sp
import torch

from dcpfast.auto import predict
from dcpfast.auto.embedding import Training
from dcpfast.auto.fit import Survey, cluster, survey
from dcpfast.auto.memory import auto_memory
from dcpfast.auto.model import AutoModel
from dcpfast.auto.settings import Settings
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.memory_estimate import Footprint, Peak, Sizes, count_weights
from dcpfast.estimators.base import Estimator, FitInput, FitResult
from dcpfast.estimators.numbering import Assignment
from dcpfast.estimators.validation import layer_widths
from dcpfast.estimators.work import work_of
from dcpfast.preprocessing.links import new_links

_LEFT_OUT = {
    "attributes": "The links agree with the attributes no more than chance would, so the clusters "
    "come from the attributes alone. To overrule that, set use to 'both' or 'links'.",
    "links": "The attributes add nothing to the links, so the clusters come from the links alone. "
    "To overrule that, set use to 'both' or 'attributes'.",
}


@dataclass(repr=False, eq=False, kw_only=True)
class GraphClustering(Estimator):
    """Cluster nodes by their attributes, their links or both. This is the default method.

    It trains a small network on SCGC's contrastive loss, smooths the codes along the links, and
    lets restarts of a Gaussian mixture vote. It measures how well links and attributes agree, and
    adapts to that, so it needs no tuning. Call `fit(X)`, `fit(X, adjacency=A)` or, on links alone,
    `fit(None, adjacency=A)`.

    Args:
        n_clusters: The number of clusters, K, or "auto" to find it.
        max_clusters: The largest K that "auto" tries.
        use: What the clusters come from: "both", "attributes" or "links". "auto" leaves out what
            would mislead, with a warning.
        hidden: The widths of the network's hidden layers.
        tau: Multiplies the cosines in the contrastive loss; from 0 to 500.
        epochs: The epochs of training.
        learning_rate: Adam's step size.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.
        n_init: The restarts of the Gaussian mixture.
        knn: The nearest neighbors that each node is linked to if links are missing or weak.
        knn_metric: "cosine" or "euclidean". "auto" is cosine for sparse attributes.
        scale: Whether to rescale the attributes. "auto" rescales data frames and the raw counts
            in an AnnData, and takes a matrix as it is.
        backend: "native" for the compiled kernels, or "reference" for torch with N x N arrays.
        precision: "fp32", "bf16" or (on a GPU) "tf32", for the dense layers in training.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a working GPU if the fit is long enough.
        cuda_graph: Whether a GPU replays each training step as a CUDA graph.
        random_state: A seed or a numpy generator. With None, fits differ from each other.
        verbose: Whether to show progress bars.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster; not a calibrated probability.
        embedding_: (N, d) the smoothed codes that the clusters come from.
        cluster_centers_: (K, d) the centers in the embedding.
        n_clusters_: K. An empty cluster is dropped, so it can be less than `n_clusters`.
        quality_: A dict of scores that need no labels: "modularity", "conductance" (lower is
            better), "silhouette" and "stability".
        candidates_: A list of each K that "auto" tried, with its scores, best first; else empty.
        signals_: A dict of what the method measured and chose. "used" is "both", "attributes" or
            "links". "link_strength" and "agreement" say how well the links fit the attributes,
            "link_share" is their weight against nearest neighbors, and "borrowed" and "restart"
            set the smoothing.
        adjacency_: (N, N) the given links or else the nearest neighbors, as a symmetric CSR array.
        columns_: A dict that says how the columns of X were encoded; empty if X was used as it is.
        history_: A dict of each unweighted loss term by training epoch, and the weighted "total".
        seconds_: A dict of the time in the epochs ("train") and the other steps ("pretrain").
        batch_size_: The nodes in a step, or None if training took the whole graph.
        n_features_in_: The number of columns of X, if it had any.
        feature_names_in_: The names of those columns, if all are strings.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from dcpfast import GraphClustering
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = GraphClustering(max_clusters=6, random_state=0).fit(X)
        >>> model.n_clusters_, np.bincount(model.labels_).tolist()
        (3, [30, 20, 10])

        On links alone, here two cliques that one link joins:

        >>> import networkx as nx
        >>> GraphClustering(2, random_state=0).fit_predict(nx.barbell_graph(6, 0)).tolist()
        [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    """

    use: str = Settings.use
    hidden: int | Sequence[int] = Settings.hidden
    tau: float = Settings.tau
    epochs: int = Settings.epochs
    learning_rate: float = Settings.learning_rate
    batch_size: int | None = None

    _NAME, _SUPPORTS_SHARDING = "auto", True

    def _fit(self, fit: FitInput) -> FitResult:
        (x, links, device, rng, context), began = fit, perf_counter()
        settings = self._auto_settings()
        if self.use == "auto" and links is not None and self._encoding and self._encoding.is_idle:
            settings = replace(settings, use="links")
        training = Training(
            context, self._schedule(), self.backend, device, self._home(device), "training"
        )
        found = survey(x, links, self._count, training, rng, settings)
        self._model, z, record, recluster = cluster(found, training, rng, settings)
        record.seconds["pretrain"] = perf_counter() - began - record.seconds["train"]
        self.signals_ = {
            "used": found.sources.name,
            "link_strength": found.evidence.link_strength,
            "link_share": float(found.sources.link_share),
            "agreement": found.agreement,
            **self._model.embedder.smoothing._asdict(),
        }
        doubts = [*self._left_out(fit, found), *found.doubts, *_strays(found, z)]
        links = found.graph.to_scipy() if links is None else links
        return FitResult(self._assignment(z), links, record, found.candidates, recluster, doubts)

    def _left_out(self, fit: FitInput, found: Survey) -> Iterator[str]:
        used = found.sources.name
        if self.use == "auto" and used in _LEFT_OUT and fit.x is not None and fit.links is not None:
            rival = used == "attributes" and found.evidence.communities is not None
            yield _LEFT_OUT[used] + " The links have communities of their own." * rival

    def _auto_settings(self) -> Settings:
        hidden = tuple(layer_widths(self.hidden))
        return replace(super()._auto_settings(), use=self.use, hidden=hidden, tau=self.tau)

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        return auto_memory(fit, self._auto_settings())

    def _work(self, sizes: Sizes) -> float:
        settings = self._auto_settings()
        code = settings.code_width(1)
        inputs = min(sizes.attributes or code, settings.width)
        weights = count_weights(inputs, *settings.hidden, code)
        return work_of(sizes, inputs, self.epochs, weights, code * (self.backend == "reference"))

    def _gather_rows(self, gather: Callable[[Any], Any]) -> None:
        model = self._model
        rows, coordinates, z = map(gather, (model.rows, model.coordinates, model.embedding))
        self._model = model._replace(rows=rows, coordinates=coordinates, embedding=z)

    def _assign(self, x: Attributes | None, adjacency: Any) -> Assignment:
        model, n_fitted = self._model, len(self.labels_)
        if x is None and model.sources.uses_attributes:
            raise ValueError("these clusters come from the attributes, so new nodes need them too")
        if adjacency is None or not model.sources.link_share:
            return self._assignment(predict.by_attributes(model, x, self._SETTINGS))
        n_rows = None if x is None else x.shape[0]
        links, joined = new_links(adjacency, n_rows, self.adjacency_)
        if not (joined or model.sources.uses_attributes or _extends(links, self.adjacency_)):
            raise ValueError(
                "these clusters come from the links alone, so new nodes need links to the fitted "
                f"ones: give adjacency a column for each of the {n_fitted} fitted nodes, and then "
                "one for each new node"
            )
        z = predict.by_links(model, x, links, joined, self.adjacency_, self._SETTINGS)
        return self._assignment(z)

    def _state(self) -> dict[str, Any]:
        return self._model.state()

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._model = AutoModel.restore(state, device)

    def _assignment(self, z: torch.Tensor) -> Assignment:
        results = z, self._model.mixture.means.clone(), self._model.soft_assignments(z)
        return Assignment(*map(to_host, results))


def _strays(found: Survey, z: torch.Tensor) -> Iterator[str]:
    if not found.sources.uses_attributes and (n := found.graph.total(~z.any(dim=1))):
        yield (
            f"{n:,.0f} nodes have no links, or only within tiny components, so they go to the "
            "largest cluster."
        )


def _extends(links: sp.csr_array, fitted: sp.csr_array) -> bool:
    n = fitted.shape[0]
    return links.shape[0] >= n and not (links[:n, :n] != fitted).nnz
