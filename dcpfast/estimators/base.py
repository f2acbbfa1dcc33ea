"""What the estimators share: checking input, the frame of a fit, and its verdict."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from types import SimpleNamespace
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
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import HOST, host_by_default, matmul_precision
from dcpfast.core.graph import Attributes
from dcpfast.core.memory_estimate import Footprint, Peak, Sizes
from dcpfast.core.quality import quality, size_warnings
from dcpfast.core.settings import check_settings, layer_widths
from dcpfast.core.sparse import SparseMatrix
from dcpfast.estimators.inputs import Inputs, attributes_of, given_links, links_source
from dcpfast.estimators.numbering import Assignment, by_size, renumbered
from dcpfast.estimators.resources import (
    check_precision,
    choose_batch_size,
    choose_device,
    device_for_links,
    memory_errors,
)
from dcpfast.estimators.stored import Stored
from dcpfast.estimators.work import repays_a_gpu
from dcpfast.preprocessing.containers import Unpacked, unpack
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.preprocessing.study import Study, StudyOptions
from dcpfast.preprocessing.tissue import spatial_links
from dcpfast.training.context import FitContext
from dcpfast.training.schedule import Schedule
from dcpfast.training.trainer import Record

_E = TypeVar("_E", bound="Estimator")


class FitInput(NamedTuple):
    """With several ranks, x and the links are this rank's rows."""

    x: Attributes | None
    links: sp.csr_array | None
    device: torch.device
    rng: np.random.Generator
    context: FitContext
    blank: np.ndarray | None


class NewNodes(NamedTuple):
    x: Attributes | None
    adjacency: Any
    blank: np.ndarray | None = None  # marks the rows of a table whose cells are all empty


class FitResult(NamedTuple):
    assignment: Assignment
    links: sp.csr_array
    record: Record
    candidates: list[Candidate]
    stability: Callable[[np.ndarray], float]  # of all ranks' labels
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
    """The parameters and results that all methods have. `GraphClustering` describes each."""

    n_clusters: int | str = "auto"
    _: KW_ONLY
    max_clusters: int | None = Settings.max_clusters
    scale: str | bool = "auto"
    layer: str | None = None
    use_rep: str | None = None
    batch_key: str | None = None
    spatial: bool = False
    epochs: int = 200
    learning_rate: float = 1e-3
    n_init: int = 20
    knn: int = Settings.knn
    knn_metric: str = Settings.knn_metric
    backend: str = "native"
    precision: str = "fp32"
    device: str | torch.device = "auto"
    cuda_graph: bool = True
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: bool = False

    _NAME: ClassVar[str]  # for --method, and in model files
    _SETTINGS: ClassVar = Settings()  # those of the default method, which others may call on
    _SUPPORTS_SHARDING: ClassVar[bool] = False  # several ranks, and batches that nobody asked for
    _BY_CLUSTER: ClassVar[tuple[str, ...]] = ()  # the results with a column for each cluster
    # Under scikit-learn's metadata routing, links that are passed are always wanted.
    __metadata_request__fit: ClassVar = {"adjacency": True}
    __metadata_request__predict: ClassVar = {"adjacency": True}
    __metadata_request__predict_proba: ClassVar = {"adjacency": True}
    __metadata_request__transform: ClassVar = {"adjacency": True}

    @abstractmethod
    def _fit(self, fit: FitInput) -> FitResult: ...

    @abstractmethod
    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        """State what a fit holds at each of its peaks."""

    @abstractmethod
    def _work(self, sizes: Sizes) -> float:
        """Estimate the multiply-adds of all epochs, to tell whether a GPU is worth starting."""

    @abstractmethod
    def _assign(self, new: NewNodes) -> Assignment:
        """Like `_fit`, it gives all clusters of the method, under the method's own numbers."""

    def fit(self: _E, X: Any, y: Any = None, *, adjacency: Any = None) -> _E:
        """Cluster the rows of X.

        Args:
            X: (N, F) attributes: an array, a sparse matrix, a tensor or a data frame. Or, with the
                links in it, an `AnnData` or a PyTorch Geometric `Data`. For links alone,
                `GraphClustering` takes None or a networkx graph.
            y: Ignored.
            adjacency: (N, N) link weights of 0 or more, an edge index, a list or frame of pairs, or
                a networkx graph. It replaces any links in X. A weight is a strength, never a
                distance. Direction and self-loops are dropped. Without links, each row is linked
                to its `knn` nearest.

        Returns:
            This estimator, fitted.

        Raises:
            ValueError: A parameter or an input is invalid.
            MemoryError: The fit would need more memory than is free.
            FloatingPointError: A loss or the embedding became NaN or infinite.
        """
        self.__dict__.pop("labels_", None)  # if this fit fails, no earlier one passes for it
        if isinstance(y, SparseMatrix) or getattr(y, "shape", ())[1:] > (1,):
            raise ValueError("y is ignored, but holds a matrix. Pass links as adjacency=...")
        self._check_settings(self.get_params())
        choose_device(self.device, self.backend, is_long=False)  # refuses a wrong one at once
        return self.fit_prepared(self._prepared(X, adjacency), FitContext(SINGLE_PROCESS))

    def _prepared(self, X: Any, adjacency: Any) -> Prepared:
        """Apart from `fit`, so that what is converted on the way is freed before training."""
        with host_by_default():
            X, adjacency, study = unpack(X, adjacency, options=self._study_options)
            if study.is_spatial:
                adjacency = spatial_links(study, adjacency, self.knn)
            rows = adjacency if X is None else X
            if sp.issparse(rows) and rows.ndim == 2 and rows.nnz < rows.shape[0]:
                # Such a matrix is far smaller now than once it is converted, so refuse it now.
                sizes = Sizes(rows.shape[0], 0 if X is None else X.shape[1], 0, 0)
                self._plan(sizes, FitContext(SINGLE_PROCESS))
            device = device_for_links(self.device, self.backend, adjacency)
            return self._encode(Unpacked(X, adjacency, study), self.scale, device)

    def fit_prepared(self: _E, data: Prepared, context: FitContext) -> _E:
        """The rest of `fit`, where the commands come in. In your own code, call `fit`.

        Args:
            data: The encoded attributes and the undirected links.
            context: The ranks, and any checkpoint or callbacks.

        Returns:
            This estimator. The first rank ends with the whole model, and the others with their
            own rows of it.
        """
        comm = context.comm
        with host_by_default():
            matrix = self._fit_columns(data)
            x = attributes_of(matrix, comm)
            links = given_links(matrix, data.links, self.columns_, comm)
            blank, study = data.blank, data.study
            self._links_from = links_source(self.spatial, links is not None)
            del data, matrix
            device, step_nodes = self._plan(sizes := Sizes.of(x, links, comm), context)
        check_precision(self.precision, self.backend, device)
        self._device, self.batch_size_ = device, step_nodes if step_nodes < sizes.nodes else None
        if self.batch_size_ and not getattr(self, "batch_size", None):
            warnings.warn(
                "The whole graph would not fit in memory, so training takes batches of "
                f"{self.batch_size_:,} nodes. To choose their size, set batch_size.",
                stacklevel=3,
            )
        rng = comm.broadcast(_generator(self.random_state))
        if context.checkpoint:
            context.checkpoint.begin(rng, step_nodes)

        # Training needs gradients, whatever the caller's mode is.
        with torch.inference_mode(False), torch.enable_grad(), computing_on(device):
            fit = FitInput(x, links, device, rng, context, blank)
            doubts = self._adopt(self._fit(fit), comm, self._home(device), rng)
        self._doubts = [*doubts, *study.doubts(self.labels_)]
        for message in self._doubts:
            warnings.warn(message, stacklevel=3)
        return self

    def _adopt(
        self,
        result: FitResult,
        comm: Communicator,
        device: torch.device,
        rng: np.random.Generator,
    ) -> list[str]:
        """Number and score the clusters, set the fitted attributes, and return the warnings."""
        own, links, record, self.candidates_, stability, doubts = result
        self._kept, clusters = by_size(own.q, comm)
        k = self._n_trained = len(own.centers)
        scores = quality(own.embedding, Adjacency.of(links, comm, device), clusters, rng)
        self.quality_ = scores | {"stability": stability(clusters)}

        own = renumbered(own, self._kept, self._BY_CLUSTER)
        self.history_, self.seconds_ = record
        self.cluster_centers_, self.n_clusters_ = own.centers, len(own.centers)
        embedding, confidence = own.embedding, own.confidence
        self._n_features_out = embedding.shape[1]
        del result, own, stability  # to make room for the other ranks' rows

        def gather(rows: Any) -> Any:
            return None if rows is None else comm.all_gather(rows, everywhere=False)

        self.adjacency_, self.embedding_, self.confidence_ = map(
            gather, (links, embedding, confidence)
        )
        self._gather_rows(gather)
        self.labels_ = clusters
        # Nobody asked for a count that was found, so falling short of it warns only in a collapse.
        expected = self._count or (k if self.n_clusters_ == 1 else self.n_clusters_)
        return [*doubts, *size_warnings(clusters, expected)]

    def _gather_rows(self, gather: Callable[[Any], Any]) -> None:
        """Pass what else the model keeps for each node through `gather`."""

    def fit_predict(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Cluster the rows of X, and return their clusters.

        Args:
            X: The attributes, as in `fit`.
            y: Ignored.
            adjacency: The links, as in `fit`.

        Returns:
            `labels_`: (N,) each node's cluster.
        """
        return self.fit(X, y, adjacency=adjacency).labels_

    def fit_transform(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Cluster the rows of X, and return their embedding.

        Args:
            X: The attributes, as in `fit`.
            y: Ignored.
            adjacency: The links, as in `fit`.

        Returns:
            `embedding_`: (N, d), a row for each node.
        """
        return self.fit(X, y, adjacency=adjacency).embedding_

    def predict(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Assign new nodes to the fitted clusters.

        Args:
            X: (M, F) attributes with the fitted columns, or None if the fit used the links alone.
            adjacency: Links among these rows, with weights in the unit of the fit.
                `GraphClustering` also takes (M, N + M) links, to the N fitted nodes and then to the
                new ones, and needs those if it used the links alone. Without links, it places a
                row by the most similar fitted nodes, while a method that clusters by a graph
                encoder takes new rows as isolated, and warns. The others use only the attributes.

        Returns:
            (M,) the cluster of each row.
        """
        return self._assigned(X, adjacency).q.argmax(axis=1)

    def predict_proba(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Softly assign new nodes to the fitted clusters.

        Args:
            X: The attributes of M nodes, as in `predict`.
            adjacency: Their links, as in `predict`.

        Returns:
            (M, K) soft assignments, with rows that sum to 1. They are not calibrated probabilities.
        """
        return self._assigned(X, adjacency).q

    def transform(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Embed new nodes.

        Args:
            X: The attributes of M nodes, as in `predict`.
            adjacency: Their links, as in `predict`.

        Returns:
            (M, d) coordinates in the space of `embedding_`.
        """
        return self._apply(X, adjacency).embedding

    def _plan(self, sizes: Sizes, context: FitContext) -> tuple[torch.device, int]:
        """Return the device of a fit and the nodes in a step, or refuse it."""
        if (self._count or 1) > sizes.nodes:
            raise ValueError(
                "cannot find more clusters than there are nodes: "
                f"n_clusters={self.n_clusters}, n_samples={sizes.nodes}"
            )
        is_long = context.comm.size > 1 or repays_a_gpu(self._work(sizes))
        device = choose_device(self.device, self.backend, is_long)
        resumed = context.checkpoint and context.checkpoint.step_nodes
        given = resumed or getattr(self, "batch_size", None)
        return device, choose_batch_size(self, sizes, given, device, context.comm) or sizes.nodes

    def _apply(self, X: Any, adjacency: Any, study: Study | None = None) -> Assignment:
        """The commands give the study, and have then linked the nodes in space."""
        check_is_fitted(self)
        options = StudyOptions() if study else self._study_options
        X, adjacency, own = unpack(X, adjacency, len(self.labels_), options)
        if own.is_spatial and (adjacency is not None or own.positions is not None):
            adjacency = spatial_links(own, adjacency, self.knn)
        if self.spatial and adjacency is None:
            warnings.warn(
                "These clusters are domains of a tissue, but the new cells have no positions. "
                "They are placed by their own values alone, which is a guess.",
                stacklevel=4,
            )
        matrix, blank = self._new_columns(X, study or own)
        new = NewNodes(attributes_of(matrix, SINGLE_PROCESS), adjacency, blank)
        with torch.no_grad(), computing_on(self._device):
            return self._numbered(new)

    def _assigned(self, X: Any, adjacency: Any, study: Study | None = None) -> Assignment:
        """`_apply`, with a warning about the rows that fit no cluster."""
        found = self._apply(X, adjacency, study)
        if found.remoteness is not None and (n := (found.remoteness > self._SETTINGS.unlike).sum()):
            warnings.warn(
                f"{n:,} of the {len(found.q):,} rows are blank or unlike any fitted one, so their "
                "clusters are guesses with a low confidence. Check their units and their subject.",
                stacklevel=3,
            )
        return found

    def _numbered(self, new: NewNodes) -> Assignment:
        return renumbered(self._assign(new), self._kept, self._BY_CLUSTER)

    @classmethod
    def _check_settings(cls, settings: dict[str, Any]) -> None:
        check_settings(settings.items())

    @property
    def _takes_batches(self) -> bool:
        """Whether `batch_size` gives batches with links."""
        return self._SUPPORTS_SHARDING

    @property
    def _count(self) -> int | None:
        """The number of clusters, unless it is to be found."""
        return None if isinstance(self.n_clusters, str) else int(self.n_clusters)

    @property
    def _study_options(self) -> StudyOptions:
        return StudyOptions(*(getattr(self, name) for name in StudyOptions._fields))

    def _home(self, device: torch.device) -> torch.device:
        """Where the arrays of all nodes lie. With batches, the device has no room for them."""
        return HOST if self.batch_size_ else device

    def _hparams(self) -> SimpleNamespace:
        """A copy of the parameters as they are now, with layer widths as lists."""
        now = self.get_params() | {"random_state": None}
        widths = {name: layer_widths(now[name]) for name in now.keys() & {"hidden", "graph_hidden"}}
        return SimpleNamespace(**now | widths)

    def _schedule(self) -> Schedule:
        names = {field.name for field in fields(Schedule)}
        given = {name: getattr(self, name) for name in names if hasattr(self, name)}
        if self._takes_batches:
            given = {"sampling": "neighbors", **given, "batch_size": self.batch_size_}
        return Schedule(**given)

    def _auto_settings(self) -> Settings:
        shared = ("knn", "knn_metric", "max_clusters", "spatial")
        return replace(self._SETTINGS, **{name: getattr(self, name) for name in shared})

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
def computing_on(device: torch.device) -> Iterator[None]:
    """In float32, whatever the caller has told torch."""
    no_autocast = torch.autocast(device.type, enabled=False)
    with no_autocast, matmul_precision(tf32=False), host_by_default(), memory_errors():
        yield
