"""What the estimators of the papers' methods share: presets, the two starts, and the read-out."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.auto.embedding import EPOCHS, LEARNING_RATE, Training
from dcpfast.auto.pipeline import Pipeline
from dcpfast.auto.rows import seed
from dcpfast.auto.warm_start import warm_start_from
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.graph import Attributes, Graph
from dcpfast.estimators.base import Estimator, FitResult
from dcpfast.estimators.fingerprints import fingerprints, twins_among
from dcpfast.estimators.numbering import Assignment
from dcpfast.estimators.parameters import restored_parameters, stored_parameters
from dcpfast.estimators.settings import layer_widths
from dcpfast.methods.base import CenterMethod
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.neighbors import nearest_neighbors
from dcpfast.training.kmeans import kmeans
from dcpfast.training.trainer import check_embedding, train, whole_pass

_P = TypeVar("_P", bound="AttributeEstimator")


@dataclass(repr=False, eq=False)
class AttributeEstimator(Estimator):
    """A method that needs attributes, and takes from the recipe only what it is not told."""

    n_clusters: int | str = 8

    _PRESETS: ClassVar[dict[str, dict[str, Any]]]

    @classmethod
    def from_preset(cls: type[_P], name: str, **settings: Any) -> _P:
        """Make an estimator with the paper's settings for a data set; `settings` override them."""
        if name.lower() not in cls._PRESETS:
            raise ValueError(
                f"{cls.__name__} has no preset {name!r}; it has {', '.join(cls._PRESETS)}"
            )
        return cls(**cls._PRESETS[name.lower()] | settings)

    def _pipeline(
        self,
        x: Attributes,
        links: sp.csr_array | None,
        device: torch.device,
        rng: np.random.Generator,
    ) -> Pipeline:
        warm_up = replace(
            self._schedule(),
            epochs=EPOCHS,
            learning_rate=LEARNING_RATE,
            batch_size=self.batch_size_ if self._SUPPORTS_SHARDING else None,
            sampling="neighbors",
            weight_decay=0,
        )
        devices = device, self._home(device)
        return Pipeline(
            x,
            links,
            Training(warm_up, self.backend, *devices, title="training the recipe", comm=self._comm),
            deepcopy(rng),  # so the papers' start draws the same numbers whatever the recipe does
            n_clusters=self._count,
            knn=self.knn,
            knn_metric=self.knn_metric,
        )

    def _required(self, x: Attributes | None) -> Attributes:
        if x is None:
            raise ValueError(
                f"{type(self).__name__} needs attributes. GraphClustering (--method auto) works on "
                "links alone."
            )
        return x


@dataclass(repr=False, eq=False, kw_only=True)
class DeepEstimator(AttributeEstimator):
    embedding_dim: int = 10
    init: str = "pretrain"
    pretrain_epochs: int = 30
    pretrain_learning_rate: float = 1e-3
    pretrain_batch_size: int = 256

    @abstractmethod
    def _build(
        self, n_attributes: int, n_clusters: int, generator: torch.Generator
    ) -> CenterMethod: ...

    def _widths(self, n_attributes: int, hidden: int | Sequence[int]) -> list[int]:
        return [n_attributes, *layer_widths(hidden), self.embedding_dim]

    def _fit(
        self,
        x: Attributes | None,
        links: sp.csr_array | None,
        device: torch.device,
        rng: np.random.Generator,
    ) -> FitResult:
        x, schedule, began = self._required(x), self._schedule(), perf_counter()
        pipeline, comm = self._pipeline(x, links, device, rng), self._comm
        count, candidates, doubts = self._counted(pipeline)
        weights_rng = torch.Generator().manual_seed(int(rng.integers(2**63)))
        method = self._build(x.shape[1], count, weights_rng).to(device)
        if self.init == "warm":
            method.guide = warm_start_from(pipeline.fit(count)[0], self.embedding_dim, device, comm)
        recipe_seconds = perf_counter() - began
        del pipeline

        # Links that follow from the attributes are known again when the attributes are.
        self._fingerprints = fingerprints(x) if links is None and method.reads_links else None
        home = self._home(device)
        if links is None:
            links = nearest_neighbors(x, self.knn, self.knn_metric, comm, home)
        graph = _graph(x, links, self.backend, device, comm)
        record = train(method, graph, schedule, rng)
        record.seconds["pretrain"] += recipe_seconds
        result = _read_out(method, graph, f"after epoch {len(record.history['total'])} of training")
        method.guide, self._method = None, method
        # The network's own, since `set_params` may change the estimator's after the fit.
        settings = stored_parameters(self.get_params() | {"random_state": None})
        self._design = {"parameters": deepcopy(settings), "n_attributes": x.shape[1]}

        def recluster(nodes: np.ndarray) -> np.ndarray:
            z = to_device(comm.gather_rows(result.embedding, nodes), home)
            return to_host(torch.cdist(z, kmeans(z, count, self.n_init, seed(rng))).argmin(dim=1))

        return FitResult(result, links, record, candidates, recluster, doubts)

    def _collect(self) -> None:
        self._fingerprints = self._collected(self._fingerprints)

    def _assign(self, x: Attributes | None, adjacency: Any) -> Assignment:
        x = self._required(x)
        links = None if adjacency is None else undirected(adjacency, x.shape[0])
        device = next(self._method.parameters()).device  # "cuda" may mean another one by now
        graph = _graph(x, links, self._method.backend, device)
        return _read_out(self._method, graph, "for these rows")

    def _numbered(self, x: Attributes | None, adjacency: Any) -> Assignment:
        x = self._required(x)
        twins = np.full(x.shape[0], -1)
        if adjacency is None and self._fingerprints is not None:
            twins = twins_among(self._fingerprints, x)
        if adjacency is None and self._method.reads_links and (twins < 0).any():
            warnings.warn(
                "Without adjacency=..., these rows are taken as isolated nodes, so they may be "
                "assigned otherwise than in fit. The training links are in adjacency_.",
                stacklevel=4,
            )
        z, centers, q = super()._numbered(x, adjacency)
        if (known := twins >= 0).any():
            z[known] = self.embedding_[twins[known]]
            q[known] = self._method.soft_assignments(*map(torch.from_numpy, (z[known], centers)))
        return Assignment(z, centers, q)

    def _state(self) -> dict[str, Any]:
        return {
            "backend": self._method.backend,
            "design": self._design,
            "weights": self._method.weights(),
            "fingerprints": self._fingerprints,
        }

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._design = design = state["design"]
        self._fingerprints = state.get("fingerprints")
        as_fitted = type(self)(**restored_parameters(design["parameters"]))
        method = as_fitted._build(design["n_attributes"], self._n_trained, torch.Generator())
        method.set_weights(state["weights"])
        self._method = method.to(device)


def _graph(
    x: Attributes,
    links: sp.csr_array | None,
    backend: str,
    device: torch.device,
    comm: Communicator = SINGLE_PROCESS,
) -> Graph:
    if backend == "reference" and not isinstance(x, np.ndarray):
        x = x.toarray()  # as the papers' code has it
    return Graph(x, links, device, comm)


@torch.no_grad()
def _read_out(method: CenterMethod, graph: Graph, when: str) -> Assignment:
    with whole_pass(method, graph):
        z, centers = method.read_out(graph)
    check_embedding(z, when)
    check_embedding(centers, when)
    if graph.rows is not None:
        z = z[graph.rows]
    q = method.soft_assignments(z, centers)
    return Assignment(*(tensor.cpu().numpy() for tensor in (z, centers.clone(), q)))
