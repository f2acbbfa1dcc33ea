"""What the estimators of the papers' methods share: presets, the two starts, and the read-out."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.auto.count import Candidate
from dcpfast.auto.embedding import Training
from dcpfast.auto.fit import cluster, survey
from dcpfast.auto.memory import auto_memory
from dcpfast.auto.warm_start import Start, loop_weight
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.graph import Attributes, Graph
from dcpfast.core.memory_estimate import COLUMNS, Allocation, Footprint, Peak, Sizes, count_weights
from dcpfast.core.quality import stability_on_halves
from dcpfast.estimators.base import Estimator, FitInput, FitResult, NewNodes
from dcpfast.estimators.fingerprints import fingerprints, matches_among
from dcpfast.estimators.numbering import Assignment, by_size
from dcpfast.estimators.parameters import restored_parameters, stored_parameters
from dcpfast.estimators.work import values_per_row, work_of
from dcpfast.methods.base import Method, checked_read_out, hidden_widths
from dcpfast.methods.trainable import shape_of
from dcpfast.nn import Batch
from dcpfast.nn.backends import BACKENDS
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.neighbors import neighbors_of_rows, search_memory
from dcpfast.preprocessing.rescaling import Rescaling
from dcpfast.training.context import FitContext
from dcpfast.training.kmeans import draw_seed, kmeans
from dcpfast.training.schedule import Schedule
from dcpfast.training.trainer import Record, check_embedding

_P = TypeVar("_P", bound="AttributeEstimator")
_SCHEDULED = ("epochs", "learning_rate", "pretrain_epochs", "pretrain_learning_rate")


@dataclass(repr=False, eq=False)
class AttributeEstimator(Estimator):
    """A method that needs attributes, and runs the default method only for a count or a start."""

    n_clusters: int | str = 8

    _PRESETS: ClassVar[dict[str, dict[str, Any]]]

    @classmethod
    def from_preset(cls: type[_P], name: str, **settings: Any) -> _P:
        """Make an estimator that follows the paper's whole procedure for a data set.

        So it starts from pretraining, and takes the attributes on their own scale.

        Args:
            name: In any letter case, one of acm, citeseer, dblp, hhar, reuters and usps. `DCPDEC`
                and the baselines also have cora, pubmed, lfr and lfr-10.
            **settings: Parameters that override the preset. No preset sets `n_clusters`.

        Returns:
            An estimator that is not yet fitted.

        Example:
            >>> from dcpfast import SCGCStar
            >>> model = SCGCStar.from_preset("usps", n_clusters=10)
            >>> model.n_clusters, model.hops, model.knn
            (10, 4, 3)
        """
        if name.lower() not in cls._PRESETS:
            known = ", ".join(cls._PRESETS) or "none"
            raise ValueError(f"{cls.__name__} has no preset {name!r}; it has {known}")
        return cls(**cls._PRESETS[name.lower()] | settings)

    @property
    def _starts_warm(self) -> bool:
        return getattr(self, "init", None) == "warm"

    @property
    def _runs_auto(self) -> bool:
        return self._count is None or self._starts_warm

    @property
    def _samples_auto(self) -> bool:
        return not (self._takes_batches and self.get_params()["batch_size"])

    def _from_auto(self, fit: FitInput) -> tuple[int, list[Candidate], list[str], Start | None]:
        """Return the count of clusters, its candidates, doubts, and any clusters to start from."""
        if not self._runs_auto:
            return int(self.n_clusters), [], [], None
        settings = self._auto_settings()
        schedule = replace(
            self._schedule(),
            epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            batch_size=self.batch_size_ if self._takes_batches else None,
            sampling="neighbors",
            weight_decay=0,
        )
        devices = fit.device, self._home(fit.device)
        title, is_sampled = "training auto", self._samples_auto
        training = Training(fit.context, schedule, self.backend, *devices, title, is_sampled)
        rng = deepcopy(fit.rng)  # so the method draws the same numbers with this step or without
        found = survey(fit.x, fit.links, self._count, training, rng, settings)
        start = None
        if self._starts_warm:
            model, stability = cluster(found, None, self.n_init, settings)
            q = to_host(model.soft_assignments(torch.from_numpy(model.embedding)))
            # The model's own numbers change with rounding, and each number has its own anchor.
            clusters = by_size(q, fit.context.comm)[1]
            start = Start(clusters, stability * model.shows_clusters)
        return found.n_clusters, found.candidates, found.doubts, start

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        if self._runs_auto:
            yield from auto_memory(fit, self._auto_settings(), self._samples_auto)
        if fit.searches:
            yield search_memory(fit, fit.values)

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

    _METHOD: ClassVar[type[Method]]
    # For each start, the values of the parameters that are None.
    _BY_START: ClassVar[dict[str, dict[str, Any]]] = {"warm": {}, "pretrain": {}}

    @classmethod
    def _check_settings(cls, settings: dict[str, Any]) -> None:
        unset = [name for name in cls._BY_START["warm"] if settings.get(name, 0) is None]
        super()._check_settings({k: v for k, v in settings.items() if k not in unset})

    @property
    def _left_to_start(self) -> dict[str, Any]:
        return {k: v for k, v in self._BY_START[self.init].items() if getattr(self, k) is None}

    def _schedule(self) -> Schedule:
        return replace(super()._schedule(), **self._left_to_start)

    def _fit(self, fit: FitInput) -> FitResult:
        (_, links, device, rng, context, _), began = fit, perf_counter()
        x, comm, home = self._required(fit.x), context.comm, self._home(device)
        count, candidates, doubts, start = self._from_auto(fit)
        seed, start_seconds = int(rng.integers(2**63)), perf_counter() - began
        if links is None:
            links = neighbors_of_rows(x, self.knn, self.knn_metric, comm, home)
        adjacency, self._rescaling, self._loop = Adjacency.of(links, comm), None, None
        if start and self._rescales:
            self._rescaling = Rescaling.of(x, comm)
            self._loop = loop_weight(adjacency, start.clusters)
        whole = self._batch(x, adjacency, device, self.backend)
        method = self._built(whole.graph.attributes.shape[1], count, seed).to(device)
        method.warm_start = start.on(adjacency.own_rows(), device, count) if start else None

        # Links that follow from the attributes are known again when the attributes are.
        self._fingerprints = fingerprints(x) if fit.links is None and method.reads_links else None
        record = self._train(method, whole, context, rng)
        record.seconds["pretrain"] += start_seconds
        result = _read_out(method, whole, f"after epoch {len(record.history['total'])} of training")
        method.warm_start, self._method = None, method

        def recluster(nodes: np.ndarray) -> np.ndarray:
            z = to_device(comm.gather_rows(result.embedding, nodes), home)
            centers = kmeans(z, count, self.n_init, draw_seed(rng))
            return to_host(torch.cdist(z, centers).argmin(dim=1))

        def stability(labels: np.ndarray) -> float:
            """Codes that were drawn to a start's clusters give them back, however arbitrary."""
            own = stability_on_halves(recluster, count, rng, labels)
            return min(own, start.stability) if start else own

        if start:
            doubts = [*doubts, *start.doubts(result.q.argmax(axis=1), comm)]
        return FitResult(result, links, record, candidates, stability, doubts)

    @property
    def _rescales(self) -> bool:
        return self._starts_warm and self._METHOD.rescales

    def _batch(self, x: Attributes, links: Adjacency, device: torch.device, backend: str) -> Batch:
        x = self._rescaling.apply(x) if self._rescaling else x
        if backend == "reference" and sp.issparse(x):  # as the papers' code has it
            x = sp.csr_array(x).toarray()
        loops = None if self._loop is None else np.full(links.n_rows, self._loop)
        return Batch(Graph(x, links, loops), device, backend)

    def _built(self, n_attributes: int, count: int, seed: int) -> Method:
        generator = torch.Generator().manual_seed(seed)
        return self._METHOD(n_attributes, count, self._hparams(), generator)

    def _train(
        self, method: Method, whole: Batch, context: FitContext, rng: np.random.Generator
    ) -> Record:
        return context.trainer("method", whole, self._schedule(), rng).fit(method)

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        yield from super()._memory(fit)
        rescaled = Allocation(4 * fit.values * self._rescales, COLUMNS)
        yield from ([*peak, rescaled] for peak in self._METHOD.memory(fit))

    def _work(self, sizes: Sizes) -> float:
        hparams, inputs, code = self._hparams(), values_per_row(sizes), self.embedding_dim
        weights = sum(count_weights(inputs, *hidden, code) for hidden in hidden_widths(hparams))
        is_quadratic = self._METHOD.is_quadratic or getattr(hparams, "form", None) == "paper"
        pair_width = code * (is_quadratic or self.backend == "reference")
        return work_of(sizes, inputs, self._all_epochs, weights, pair_width)

    @property
    def _all_epochs(self) -> int:
        """Pretraining that goes on until it has learned a start is guessed to take as many."""
        settings = self.get_params() | self._left_to_start
        epochs, before = settings["epochs"], settings.get("pretrain_epochs", 0)
        return epochs + (epochs if before is None else before)

    def _gather_rows(self, gather: Callable[[Any], Any]) -> None:
        self._fingerprints = gather(self._fingerprints)

    def _assign(self, new: NewNodes) -> Assignment:
        x, adjacency = self._required(new.x), new.adjacency
        if adjacency is None:
            links = Graph.unlinked(x).links
        else:
            links = Adjacency.of(undirected(adjacency, x.shape[0]), SINGLE_PROCESS)
        device = next(self._method.parameters()).device  # "cuda" may mean another one by now
        batch = self._batch(x, links, device, self._method.hparams.backend)
        return _read_out(self._method, batch, "for these rows")

    def _numbered(self, new: NewNodes) -> Assignment:
        x, adjacency = self._required(new.x), new.adjacency
        matches = np.full(x.shape[0], -1)
        if adjacency is None and self._fingerprints is not None:
            matches = matches_among(self._fingerprints, x)
        if adjacency is None and self._method.reads_links and (matches < 0).any():
            warnings.warn(
                "Without adjacency=..., these rows are taken as isolated nodes, so they may be "
                "assigned otherwise than in fit. The training links are in adjacency_.",
                stacklevel=5,
            )
        z, centers, q, *_ = super()._numbered(new)
        if (known := matches >= 0).any():
            z[known] = self.embedding_[matches[known]]
            rows, ops = torch.from_numpy(z[known]), BACKENDS[self._method.hparams.backend]
            q[known] = self._method.soft_assignments(rows, torch.from_numpy(centers), ops)
        return Assignment(z, centers, q)

    def _state(self) -> dict[str, Any]:
        method = self._method  # its parameters are the fit's, whatever `set_params` has done since
        parameters = stored_parameters(vars(method.hparams))
        return {
            "backend": method.hparams.backend,
            "design": {"parameters": parameters, "n_attributes": method.n_attributes},
            "weights": method.weights(),
            "fingerprints": self._fingerprints,
            "rescaling": self._rescaling and self._rescaling._asdict(),
            "loop": self._loop,
        }

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._fingerprints, self._loop = state.get("fingerprints"), state.get("loop")
        self._rescaling = Rescaling(**fields) if (fields := state.get("rescaling")) else None
        self._method = self._rebuilt(state).to(device)

    def _rebuilt(self, state: dict[str, Any]) -> Method:
        design = state["design"]
        as_fitted = type(self)(**restored_parameters(design["parameters"]))
        method = as_fitted._built(design["n_attributes"], self._n_trained, seed=0)
        self._set_weights(method, state)
        return method.eval()

    def _set_weights(self, method: Method, state: dict[str, Any]) -> None:
        method.set_weights(state["weights"])


@dataclass(repr=False, eq=False, kw_only=True)
class WarmEstimator(DeepEstimator):
    """It starts warm, and the schedule that it is not given depends on the start."""

    init: str = "warm"
    epochs: int | None = None  # type: ignore[assignment]
    learning_rate: float | None = None  # type: ignore[assignment]
    pretrain_epochs: int | None = None  # type: ignore[assignment]
    pretrain_learning_rate: float | None = None  # type: ignore[assignment]

    _PAPER: ClassVar[dict[str, Any]]  # the start and the schedule of its paper, for any data


def by_start(**schedules: tuple[int, float, int | None, float]) -> dict[str, dict[str, Any]]:
    return {start: dict(zip(_SCHEDULED, row, strict=True)) for start, row in schedules.items()}


@torch.no_grad()
def _read_out(method: Method, batch: Batch, when: str) -> Assignment:
    z, centers = checked_read_out(method, batch)
    check_embedding(z, when)
    check_embedding(centers, when)
    q = method.soft_assignments(z, centers, batch.ops)
    if getattr(q, "shape", None) != (shape := (len(z), len(centers))):
        raise ValueError(f"soft_assignments must return the shape {shape}, got {shape_of(q)}")
    return Assignment(*map(to_host, (z.detach(), centers.clone(), q)))
