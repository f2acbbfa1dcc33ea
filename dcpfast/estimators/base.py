"""What the estimators share: checking input, the frame of a fit, and its verdict."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from dcpfast.auto.count import Candidate
from dcpfast.auto.pipeline import Pipeline
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST, host_by_default, matmul_precision
from dcpfast.core.graph import Attributes
from dcpfast.core.quality import Recluster, quality, size_warnings
from dcpfast.core.sparse import SparseMatrix
from dcpfast.estimators.inputs import Inputs, Prepared, attributes_of, given_links
from dcpfast.estimators.memory_estimate import Load, Sizes
from dcpfast.estimators.numbering import Assignment, by_size, renumbered
from dcpfast.estimators.resources import (
    check_precision,
    choose_batch_size,
    choose_device,
    device_for_links,
    memory_errors,
)
from dcpfast.estimators.settings import check_settings
from dcpfast.estimators.stored import Stored
from dcpfast.estimators.work import repays_a_gpu
from dcpfast.preprocessing.containers import len_of, unpack
from dcpfast.preprocessing.links import undirected
from dcpfast.training import checkpoints
from dcpfast.training.trainer import Record, Schedule

_E = TypeVar("_E", bound="Estimator")


class FitResult(NamedTuple):
    assignment: Assignment
    links: sp.csr_array
    record: Record
    candidates: list[Candidate]
    recluster: Recluster
    warnings: list[str]


@dataclass(repr=False, eq=False)
class Estimator(
    Stored,
    Inputs,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
    BaseEstimator,
    ABC,
):
    """The parameters and results that all methods have. See docs/python.md for each."""

    n_clusters: int | str = "auto"
    _: KW_ONLY
    max_clusters: int = 50
    scale: str | bool = "auto"
    epochs: int = 200
    learning_rate: float = 1e-3
    n_init: int = 20
    knn: int = 10
    knn_metric: str = "auto"
    backend: str = "native"
    precision: str = "fp32"
    device: str | torch.device = "auto"
    cuda_graph: bool = True
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: bool = False

    _NAME: ClassVar[str]  # for --method, and in model files
    _LOAD: ClassVar[Load | None] = None  # a baseline's
    _STAR: ClassVar[bool] = False  # whether a decoder is dropped after pretraining
    _SUPPORTS_SHARDING: ClassVar[bool] = (
        False  # whether it takes batches with links, and several ranks
    )
    _BY_CLUSTER: ClassVar[tuple[str, ...]] = ()  # the results with a column for each cluster
    _comm = SINGLE_PROCESS  # other than that only during a fit
    # Under scikit-learn's metadata routing, links that are passed are always wanted.
    __metadata_request__fit: ClassVar = {"adjacency": True}
    __metadata_request__predict: ClassVar = {"adjacency": True}
    __metadata_request__predict_proba: ClassVar = {"adjacency": True}
    __metadata_request__transform: ClassVar = {"adjacency": True}

    @abstractmethod
    def _fit(
        self,
        x: Attributes | None,
        links: sp.csr_array | None,
        device: torch.device,
        rng: np.random.Generator,
    ) -> FitResult: ...

    @abstractmethod
    def _assign(self, x: Attributes | None, adjacency: Any) -> Assignment:
        """Like `_fit`, it gives all clusters of the method, under the method's own numbers."""

    def fit(self: _E, X: Any, y: Any = None, *, adjacency: Any = None) -> _E:
        """Cluster the rows of X.

        Args:
            X: (N, F) attributes: an array, a sparse matrix, a tensor or a data frame. Or, with the
                links in it, an `AnnData` or a PyTorch Geometric `Data`. For links alone,
                `GraphClustering` takes None or a networkx graph.
            y: Ignored.
            adjacency: (N, N) link weights of 0 or more, an edge index, or a networkx graph.
                A weight is a strength, never a distance. Direction and self-loops are dropped.
                Without links, each row is linked to its `knn` nearest.
        """
        self.__dict__.pop("labels_", None)  # if this fit fails, no earlier one passes for it
        if isinstance(y, SparseMatrix) or getattr(y, "shape", ())[1:] > (1,):
            raise ValueError("y is ignored, but holds a matrix. Pass links as adjacency=...")
        check_settings(self.get_params().items())
        choose_device(self.device, self.backend, is_long=False)  # refuses a wrong one at once
        comm = self._comm = X.comm if isinstance(X, Prepared) else SINGLE_PROCESS
        with host_by_default():
            x, links, device = self._accepted(X, adjacency)

        rng = comm.broadcast(_generator(self.random_state))
        checkpoints.pin(rng)
        # Training needs gradients, whatever the caller's mode is.
        with torch.inference_mode(False), torch.enable_grad(), _computing_on(device):
            fitted = self._fit(x, links, device, rng)
            own, links, self._device = fitted.assignment, fitted.links, device
            self._kept, clusters = by_size(own.q, comm)
            k = self._n_trained = len(own.centers)
            graph = Adjacency.of(links, self._home(device))
            self.quality_ = quality(own.embedding, graph, clusters, k, fitted.recluster, rng, comm)

        embedding, centers, q = renumbered(own, self._kept, self._BY_CLUSTER)
        self.history_, self.seconds_ = fitted.record
        self.n_clusters_, self.candidates_ = len(centers), fitted.candidates
        self.cluster_centers_, self._n_features_out = centers, embedding.shape[1]
        doubts, confidence = fitted.warnings, q.max(axis=1)
        del x, fitted, own, graph, q  # to make room for the other ranks' rows
        self.adjacency_, self.embedding_, self.confidence_ = map(
            self._collected, (links, embedding, confidence)
        )
        self._collect()
        self.labels_ = clusters
        del self._comm
        # Nobody asked for a count that was found, so falling short of it warns only in a collapse.
        expected = k if self._count or len(centers) == 1 else len(centers)
        for message in [*doubts, *size_warnings(clusters, expected)]:
            warnings.warn(message, stacklevel=2)
        return self

    def _collected(self, rows: Any) -> Any:
        """The first rank ends a fit with the whole model. The others keep their rows."""
        return None if rows is None else self._comm.all_gather(rows, everywhere=False)

    def _collect(self) -> None:
        """Pass what else the model keeps for each node through `_collected`."""

    def fit_predict(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, y, adjacency=adjacency).labels_

    def fit_transform(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Fit, and return `embedding_`."""
        return self.fit(X, y, adjacency=adjacency).embedding_

    def predict(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the cluster of each row of X.

        `adjacency` links those rows to each other. For `GraphClustering` it may instead have a
        column for each fitted node and then one for each of these rows. Without it, DCPDEC's graph
        read-outs warn, and take them as isolated. SCGC and SCGCStar assign by the attributes alone.
        """
        return self._apply(X, adjacency).q.argmax(axis=1)

    def predict_proba(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the (N, K) soft assignments Q. The arguments are those of `predict`."""
        return self._apply(X, adjacency).q

    def transform(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the (N, d) embedding. The arguments are those of `predict`."""
        return self._apply(X, adjacency).embedding

    def _accepted(
        self, X: Any, adjacency: Any
    ) -> tuple[Attributes | None, sp.csr_array | None, torch.device]:
        """Return the attributes, links and device of a fit that can go ahead. Size its batches."""
        comm, settings = self._comm, self.get_params()

        def device_for(sizes: Sizes) -> torch.device:
            is_long = comm.size > 1 or repays_a_gpu(sizes, settings, self._LOAD)
            return choose_device(self.device, self.backend, is_long)

        def step_nodes(sizes: Sizes, device: torch.device, resumed: int | None = None) -> int:
            if (self._count or 1) > sizes.nodes:
                raise ValueError(
                    "cannot find more clusters than there are nodes: "
                    f"n_clusters={self.n_clusters}, n_samples={sizes.nodes}"
                )
            asked = settings | {"batch_size": resumed} if resumed else settings
            size = choose_batch_size(sizes, asked, not self._STAR, device, self._LOAD, comm)
            return size or sizes.nodes

        if isinstance(X, Prepared):
            X, adjacency, _ = X
        else:
            X, adjacency = unpack(X, adjacency)
            rows = adjacency if X is None else X
            # Such a matrix is far smaller now than once it is converted.
            if sp.issparse(rows) and rows.ndim == 2 and rows.nnz < rows.shape[0]:
                sizes = Sizes(rows.shape[0], 0 if X is None else X.shape[1], 0, 0)
                step_nodes(sizes, device_for(sizes))
            if adjacency is not None:
                device = device_for_links(self.device, self.backend, adjacency)
                adjacency = undirected(adjacency, None if X is None else len_of(X), device)
        X = self._fit_columns(X, self.scale, adjacency)
        x, links = attributes_of(X, comm), given_links(X, adjacency, self.columns_, comm)
        sizes = Sizes.of(x, links, comm)
        check_precision(self.precision, self.backend, device := device_for(sizes))
        nodes = checkpoints.pinned_step(partial(step_nodes, sizes, device))
        self.batch_size_ = nodes if nodes < sizes.nodes else None
        if self.batch_size_ and not settings["batch_size"]:
            warnings.warn(
                "The whole graph would not fit in memory, so training takes batches of "
                f"{self.batch_size_:,} nodes. To choose their size, set batch_size.",
                stacklevel=3,
            )
        return x, links, device

    def _apply(self, X: Any, adjacency: Any) -> Assignment:
        check_is_fitted(self)
        X, adjacency = unpack(X, adjacency, len(self.labels_))
        x = attributes_of(self._new_columns(X))
        with torch.no_grad(), _computing_on(self._device):
            return self._numbered(x, adjacency)

    def _numbered(self, x: Attributes | None, adjacency: Any) -> Assignment:
        return renumbered(self._assign(x, adjacency), self._kept, self._BY_CLUSTER)

    @property
    def _count(self) -> int | None:
        """The number of clusters, unless it is to be found."""
        return None if isinstance(self.n_clusters, str) else int(self.n_clusters)

    def _home(self, device: torch.device) -> torch.device:
        """Where the arrays of all nodes lie. With batches, the device has no room for them."""
        return HOST if self.batch_size_ else device

    def _schedule(self) -> Schedule:
        names = {field.name for field in fields(Schedule)}
        given = {name: getattr(self, name) for name in names if hasattr(self, name)}
        if self._SUPPORTS_SHARDING:
            given = {"sampling": "neighbors", **given, "batch_size": self.batch_size_}
        return Schedule(**given)

    def _counted(self, pipeline: Pipeline) -> tuple[int, list[Candidate], list[str]]:
        """Return the number of clusters, the candidates for it if it was not given, and doubts."""
        candidates = [] if self._count else pipeline.candidates(self.max_clusters)
        count, doubts = self._count or candidates[0]["n_clusters"], []
        if count > 1 and not pipeline.evidence.shows_clusters():
            doubts.append(
                "The data shows no cluster structure beyond chance, so these clusters may be "
                "arbitrary cuts."
            )
        if len(candidates) > 1 and count == max(tried["n_clusters"] for tried in candidates):
            remedy = (
                f"raise max_clusters from {count}"
                if count == self.max_clusters
                else "give a count to get more"
            )
            doubts.append(f"The best count is the largest tried; {remedy}.")
        return count, candidates, doubts

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


@contextmanager
def _computing_on(device: torch.device) -> Iterator[None]:
    """In float32, whatever the caller has told torch."""
    no_autocast = torch.autocast(device.type, enabled=False)
    with no_autocast, matmul_precision(tf32=False), host_by_default(), memory_errors():
        yield
