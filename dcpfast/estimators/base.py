"""What the estimators share: checking input, fitting, and assigning nodes."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields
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
from sklearn.utils.validation import check_is_fitted, validate_data

from dcpfast import preprocessing
from dcpfast.arrays import checked_coo
from dcpfast.estimators.resources import (
    check_precision,
    check_reference_fits,
    choose_device,
    memory_errors,
)
from dcpfast.estimators.settings import check_settings
from dcpfast.graph import Attributes, Graph
from dcpfast.methods.base import Method
from dcpfast.neighbors import nearest_neighbors
from dcpfast.sparse import SparseMatrix
from dcpfast.trainer import Schedule, check_embedding, train

_E = TypeVar("_E", bound="Estimator")


class _Assignment(NamedTuple):
    embedding: np.ndarray
    centers: np.ndarray
    q: np.ndarray


@dataclass(repr=False, eq=False)
class Estimator(
    ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator, ABC
):
    """The parameters and results that all methods have. See docs/usage.md for each."""

    n_clusters: int = 8
    _: KW_ONLY
    epochs: int = 200
    learning_rate: float = 1e-3
    pretrain_epochs: int = 30
    pretrain_learning_rate: float = 1e-3
    pretrain_batch_size: int = 256
    n_init: int = 20
    knn: int = 10
    knn_metric: str = "auto"
    backend: str = "native"
    precision: str = "fp32"
    device: str | torch.device = "auto"
    cuda_graph: bool = True
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: bool = False

    _PRESETS: ClassVar[dict[str, dict[str, Any]]]

    @abstractmethod
    def _build(self, n_attributes: int, generator: torch.Generator) -> Method: ...

    @classmethod
    def from_preset(cls: type[_E], name: str, **settings: Any) -> _E:
        """Make an estimator with the paper's settings for a data set; `settings` override them."""
        if name.lower() not in cls._PRESETS:
            raise ValueError(
                f"{cls.__name__} has no preset {name!r}; it has {', '.join(cls._PRESETS)}"
            )
        return cls(**cls._PRESETS[name.lower()] | settings)

    def fit(self: _E, X: Any, y: Any = None, *, adjacency: Any = None) -> _E:
        """Cluster the rows of X.

        Args:
            X: (N, F) attributes, dense or sparse. They are converted to float32, and not rescaled.
            y: Ignored.
            adjacency: (N, N) link weights of 0 or more, dense or sparse. Direction, repeats and
                self-loops are dropped. Without links, each row is linked to its `knn` nearest.
        """
        self.__dict__.pop("labels_", None)  # if this fit fails, no earlier one passes for it
        if isinstance(y, SparseMatrix) or getattr(y, "shape", ())[1:] > (1,):
            raise ValueError("y is ignored, but holds a matrix. Pass links as adjacency=...")
        check_settings(self.get_params().items())
        device = choose_device(self.device, self.backend)
        check_precision(self.precision, self.backend, device)
        x = self._attributes(X, reset=True)
        n_nodes, n_attributes = x.shape
        if self.n_clusters > n_nodes:
            raise ValueError(
                f"cannot find more clusters than there are nodes: n_clusters={self.n_clusters}, "
                f"n_samples={n_nodes}"
            )
        if self.backend == "reference":
            check_reference_fits(n_nodes, n_attributes, device)
        links = self._links(x, adjacency)
        graph = _graph(x, links, self.backend, device)

        rng = _generator(self.random_state)
        schedule = Schedule(**{field.name: getattr(self, field.name) for field in fields(Schedule)})
        # Training needs gradients, whatever the caller's mode is.
        with torch.inference_mode(False), torch.enable_grad(), _float32(device), memory_errors():
            weights_rng = torch.Generator().manual_seed(int(rng.integers(2**63)))
            method = self._build(n_attributes, weights_rng).to(device)
            record = train(method, graph, schedule, rng)
        result = _assign(method, graph, f"after epoch {self.epochs} of training")

        self._method, self._device = method, graph.x.device  # "cuda" may mean another one later
        self.adjacency_, self._n_features_out = links, result.embedding.shape[1]
        self.history_, self.seconds_ = record
        self.embedding_, self.cluster_centers_ = result.embedding, result.centers
        self.labels_, self.confidence_ = result.q.argmax(axis=1), result.q.max(axis=1)
        if (found := len(np.unique(self.labels_))) < self.n_clusters:
            warnings.warn(
                f"Found {found} of the {self.n_clusters} clusters asked for; the rest are empty.",
                stacklevel=2,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, y, adjacency=adjacency).labels_

    def fit_transform(self, X: Any, y: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Fit, and return `embedding_`."""
        return self.fit(X, y, adjacency=adjacency).embedding_

    def predict(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the cluster of each row of X.

        `adjacency` links those rows to each other. Without it, DCPDEC's graph read-outs warn, and
        take them as isolated. SCGC and SCGCStar assign by the attributes alone.
        """
        return self._apply(X, adjacency).q.argmax(axis=1)

    def predict_proba(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the (N, K) soft assignments Q. The arguments are those of `predict`."""
        return self._apply(X, adjacency).q

    def transform(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Return the (N, d) embedding. The arguments are those of `predict`."""
        return self._apply(X, adjacency).embedding

    def _apply(self, X: Any, adjacency: Any) -> _Assignment:
        check_is_fitted(self)
        x = self._attributes(X, reset=False)
        if adjacency is None and self._method.reads_links:
            warnings.warn(
                "Without adjacency=..., these rows are taken as isolated nodes, so they may be "
                "assigned otherwise than in fit. The training links are in adjacency_.",
                stacklevel=3,
            )
        links = None if adjacency is None else preprocessing.undirected(adjacency, x.shape[0])
        graph = _graph(x, links, self._method.backend, self._device)
        return _assign(self._method, graph, "for these rows")

    def _attributes(self, X: Any, reset: bool) -> Attributes:
        if sp.issparse(X):
            X = checked_coo(X, "X")
        X = validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
        return preprocessing.attributes(X)

    def _links(self, x: Attributes, adjacency: Any) -> sp.csr_array:
        if adjacency is not None:
            links = preprocessing.undirected(adjacency, x.shape[0])
            if links.nnz:
                return links
            warnings.warn("No link joins two nodes, so nearest neighbors are linked.", stacklevel=3)
        return nearest_neighbors(x, self.knn, self.knn_metric)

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


def _float32(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=False)


def _graph(x: Attributes, links: sp.csr_array | None, backend: str, device: torch.device) -> Graph:
    if backend == "reference" and not isinstance(x, np.ndarray):
        x = x.toarray()  # as the papers' code has it
    return Graph(x, links, device)


@torch.no_grad()
def _assign(method: Method, graph: Graph, when: str) -> _Assignment:
    with _float32(graph.x.device):
        z, centers = method.read_out(graph)
    check_embedding(z, when)
    check_embedding(centers, when)
    q = method.ops.student_t(z, centers)
    return _Assignment(*(tensor.cpu().numpy() for tensor in (z, centers.clone(), q)))
