"""scikit-learn's k-means on the attributes."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import sklearn
import torch
from sklearn.exceptions import ConvergenceWarning

from dcpfast.core.graph import Attributes
from dcpfast.core.memory_estimate import CLUSTERS, COLUMNS, Allocation, Footprint, Peak, Sizes
from dcpfast.core.quality import stability_on_halves
from dcpfast.estimators.base import FitInput, FitResult, NewNodes
from dcpfast.estimators.baselines.base import KNN
from dcpfast.estimators.deep import AttributeEstimator
from dcpfast.estimators.numbering import Assignment
from dcpfast.estimators.work import values_per_row, work_of
from dcpfast.preprocessing.neighbors import nearest_neighbors
from dcpfast.training.kmeans import draw_seed
from dcpfast.training.trainer import Record, check_embedding


@dataclass(repr=False, eq=False, kw_only=True)
class KMeans(AttributeEstimator):
    """k-means on the attributes, by scikit-learn.

    It keeps the best of `n_init` runs of Lloyd's algorithm (Lloyd 1982, "Least Squares Quantization
    in PCM"), on the CPU. Links only score the result and help to find K. `precision`, `cuda_graph`
    and `verbose` matter only in that search for K.

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        epochs: The most steps in one run; 300 by default.
        n_init: The number of runs.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `knn`, `knn_metric`, `scale`,
    `layer`, `use_rep`, `batch_key`, `spatial`, `backend`, `precision`, `device`, `cuda_graph`,
    `random_state` and `verbose`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, K) each node's distances to the centers.
        cluster_centers_: (K, F) the centers, in the space of the F attributes.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from dcpfast.baselines import KMeans
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = KMeans(3, random_state=0)
        >>> labels = model.fit_predict(X)
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    epochs: int = 300
    learning_rate: ClassVar[float] = 0  # type: ignore[misc]  # so it is no parameter

    _NAME, _PRESETS = "kmeans", KNN
    _BY_CLUSTER = ("embedding",)

    def _fit(self, fit: FitInput) -> FitResult:
        x, links, began = self._required(fit.x), fit.links, perf_counter()
        count, candidates, doubts, _ = self._from_auto(fit)
        if links is None:
            links = nearest_neighbors(x, self.knn, self.knn_metric, fit.device)
        counted = perf_counter()

        def fitted(rows: Attributes, n_init: int) -> Any:
            if not isinstance(rows, np.ndarray):  # scikit-learn takes 32-bit indices only
                rows = sp.csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)
            steps = max(1, self.epochs)
            model = sklearn.cluster.KMeans(
                count, n_init=n_init, max_iter=steps, random_state=draw_seed(fit.rng)
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # `fit` reports empty clusters
                return model.fit(rows)

        largest = float(max(x.max(), -x.min()))
        check_embedding(torch.full((1, x.shape[1]), largest, dtype=torch.float32), "before k-means")
        self._centers = fitted(x, self.n_init).cluster_centers_
        seconds = {"pretrain": counted - began, "train": perf_counter() - counted}
        return FitResult(
            self._assign(NewNodes(x, None)),
            links,
            Record({"total": []}, seconds),
            candidates,
            partial(stability_on_halves, lambda at: fitted(x[at], 1).labels_, count, fit.rng),
            doubts,
        )

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        yield from super()._memory(fit)
        copies = Allocation((8 if fit.is_dense else 16) * fit.values, COLUMNS)
        centers = Allocation(16 * fit.k * fit.f, CLUSTERS)
        neighbors = fit.links(8 * fit.searches)
        yield [copies, centers, neighbors]
        yield [centers, fit.rows(8 * fit.k, CLUSTERS), neighbors]

    def _work(self, sizes: Sizes) -> float:
        return work_of(sizes, values_per_row(sizes), epochs=0, weights=0, pair_width=0)

    def _assign(self, new: NewNodes) -> Assignment:
        distances = sklearn.metrics.euclidean_distances(self._required(new.x), self._centers)
        weights = 1 / (1 + np.square(distances, dtype=np.float64))  # Student's t, as elsewhere
        return Assignment(distances, self._centers, weights / weights.sum(axis=1, keepdims=True))

    def _state(self) -> dict[str, Any]:
        return {"backend": self.backend, "centers": self._centers}

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._centers = state["centers"]
