"""How much memory a fit takes beyond its inputs: the most that any one of its stages holds.

The factors count the arrays that are alive at a stage's peak. They were checked against the
resident memory of fits on a CPU; docs/python.md has the figures.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import scipy.sparse as sp

from dcpfast.auto.embedding import HIDDEN, code_width
from dcpfast.auto.reduction import WIDTH
from dcpfast.core.adjacency import MOST_ENTRIES
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import GPU_BLOCK
from dcpfast.core.mapped import BAND
from dcpfast.estimators.settings import layer_widths
from dcpfast.preprocessing.neighbors import EXACT_ROWS
from dcpfast.preprocessing.neighbors.exact import GPU_SCORES

_FIXED = 60e6  # the libraries' code and buffers
_FIXED_ON_GPU = 70e6  # cuBLAS's, on two streams
_SAMPLED_ROWS = 50_000  # by the reduction
_STREAMED = 80e6  # the layers of a block of rows
_LIFTED_BELOW = 16  # fewer columns become WIDTH of them
_WEIGHT_BYTES = 18  # the value, its gradient, Adam's two moments, and a temporary for some
_WALKED = 1100  # the values for each node in the panels of the contrast's walks on a GPU
_LINK_BYTES = 16  # an entry of a normalized matrix and its transpose, and a loss's value for it

_NODES = "Cluster a sample of the nodes, and assign the rest with predict."
_LINKS = "Use fewer links or nodes."
_NEIGHBORS = "Lower knn, or use fewer nodes."
_COLUMNS = "Use fewer columns."
_LAYERS = "Use narrower layers (hidden, graph_hidden, embedding_dim), or fewer nodes or columns."
_CLUSTERS = "Ask for fewer clusters."
_REFERENCE = "The reference backend holds N x N arrays: use the native one."


class Sizes(NamedTuple):
    nodes: int
    attributes: int
    nonzeros: int | None  # None for dense attributes
    link_entries: int | None  # two for each link; None if none are given
    share: float = 1  # the largest part of the nodes, or of the links, that one rank holds
    local_ranks: int = 1  # those that share a machine's memory

    @staticmethod
    def of(x: Any, links: sp.csr_array | None, comm: Communicator = SINGLE_PROCESS) -> Sizes:
        n, f = (0 if links is None else links.shape[0], 0) if x is None else x.shape
        counts = [n, x.nnz if sp.issparse(x) else None, None if links is None else links.nnz]
        totals = [count if count is None else comm.all_reduce(count) for count in counts]
        shares = (
            (count or 0) / total for count, total in zip(counts, totals, strict=True) if total
        )
        most = comm.all_max(max(shares, default=1.0)), comm.all_max(comm.local_size)
        return Sizes(totals[0] or 0, f, totals[1], totals[2], *most)


class Load(NamedTuple):
    """How many arrays of each kind a baseline's training holds."""

    stacks: int  # of weights, with the widths of `hidden` and of `graph_hidden`
    layers: float  # with a row for each node, and the width of all those layers
    attributes: float  # N x F, where the attributes are dense or become so
    pairs: float  # N x N, on the reference backend
    link_bytes: float = 40  # for each entry


class Need(NamedTuple):
    n_bytes: float
    remedy: str  # for its largest part


class _Part(NamedTuple):
    n_bytes: float
    remedy: str
    on_device: bool = False


_Stage = list[_Part]


def estimate(
    sizes: Sizes,
    settings: Mapping[str, Any],
    keeps_decoder: bool,
    on_gpu: bool,
    load: Load | None = None,
) -> tuple[Need, Need]:
    """Return one rank's needs on the host and on the GPU.

    Args:
        settings: The estimator's parameters, whose names tell which networks it has.
        keeps_decoder: Whether a paper's method decodes the attributes after pretraining too.
        load: For a baseline.
    """
    stages = list(_Job(sizes, settings, on_gpu).stages(keeps_decoder, load))
    host = [[part for part in stage if not (on_gpu and part.on_device)] for stage in stages]
    device = [[part for part in stage if on_gpu and part.on_device] for stage in stages]
    return _peak(host, _FIXED), _peak(device, _FIXED_ON_GPU * on_gpu)


def _peak(stages: list[_Stage], fixed: float) -> Need:
    stage = max(stages, key=lambda parts: sum(part.n_bytes for part in parts))
    return Need(fixed + sum(part.n_bytes for part in stage), max(stage).remedy if stage else "")


class _Job:
    """Sizes are those of one rank. They are floats here, since numpy's integers would wrap."""

    def __init__(self, sizes: Sizes, settings: Mapping[str, Any], on_gpu: bool) -> None:
        self.settings, self.share, self.all_nodes = settings, sizes.share, float(sizes.nodes)
        self.n, self.f = self.share * self.all_nodes, float(sizes.attributes)
        self.is_reference = settings["backend"] == "reference"
        self.is_dense = sizes.nonzeros is None
        self.values = self.n * self.f if sizes.nonzeros is None else self.share * sizes.nonzeros
        self.finds_count = isinstance(settings["n_clusters"], str)
        self.k = 1.0 if self.finds_count else float(settings["n_clusters"])
        self.searches = sizes.link_entries is None
        self.knn = min(float(settings["knn"]), self.all_nodes)
        # Many of the nodes that a node chooses choose it too.
        self.entries = self.share * (sizes.link_entries or 0)
        self.entries += 1.4 * self.knn * self.n * self.searches
        self._link_block = 48 * min(self.entries, MOST_ENTRIES)
        self.width = WIDTH if self.f < _LIFTED_BELOW else min(self.f, WIDTH)  # of the reduced rows
        self.collected = (self.share < 1) / self.share / sizes.local_ranks
        size = settings["batch_size"]
        self.stepped = min(1, size / self.all_nodes) if size else 1  # the share of nodes in a step
        self.on_gpu, self.is_whole = on_gpu, self.stepped == 1

    def stages(self, keeps_decoder: bool, load: Load | None) -> Iterator[_Stage]:
        is_published = load is not None or "embedding_dim" in self.settings
        if self.f:
            yield self._reduction()
        if self.searches:
            yield self._search(is_published)
        found = self._links(16 * self.searches)
        if not is_published:
            yield from ([*stage, found] for stage in self._recipe(self._widths("hidden")))
            return
        if self.finds_count or self.settings.get("init") == "warm":
            yield from ([*stage, found] for stage in self._recipe([*map(float, HIDDEN)]))
        checked = self._links(20, self.is_whole), self._rows(2 * self.width, _NODES, self.is_whole)
        yield [*checked, *self._on_gpu(self.width)]  # the check for structure
        yield from self._published(keeps_decoder) if load is None else [self._baseline(load)]

    def _widths(self, name: str) -> list[float]:
        return [float(width) for width in layer_widths(self.settings[name])]

    def _rows(self, width: float, remedy: str = _NODES, on_device: bool = False) -> _Part:
        return _Part(4 * self.n * width, remedy, on_device)

    def _in_step(self, width: float, remedy: str) -> _Part:
        return self._rows(self.stepped * width, remedy, True)

    def _gathered(self, width: float, on_device: bool = True) -> _Part:
        """Columns of all ranks' rows."""
        return self._rows((self.share < 1) * width / self.share, _NODES, on_device)

    def _links(self, entry_bytes: float, on_device: bool = False) -> _Part:
        return _Part(entry_bytes * self.entries, _NEIGHBORS if self.searches else _LINKS, on_device)

    def _on_gpu(self, width: float) -> _Stage:
        """A GPU's own copy of the links, and a pass's blocks of them, or of rows this wide."""
        if not (self.on_gpu and self.is_whole):
            return []
        block = max(self._link_block, 24 * min(self.n * width, GPU_BLOCK))
        return [self._links(12, True), _Part(block, _NODES, True)]

    def _pairs(self, arrays: float) -> _Part:
        pairs = (self.stepped * self.n) ** 2
        return _Part(4 * arrays * pairs * self.is_reference, _REFERENCE, True)

    def _collected(self, width: float) -> _Stage:
        """The first of several ranks gets all rows, in the room of all ranks on its machine."""
        return [self._rows((1 + self.collected) * width), self._links(12 * self.collected)]

    def _reduction(self) -> _Stage:
        part = min(1, _SAMPLED_ROWS / self.all_nodes)
        rows, values = part * self.n, part * self.values
        sketch = 8 * self.width * (rows + 2 * min(self.f, values))
        offsets = 8 * self.f  # scipy picks sparse columns with a counter for each, used or not
        copies = max((4 if self.is_dense else 50) * values, 4 * values + sketch)
        moved = (4 if self.is_dense else 16) * values + sketch + 24 * min(values, GPU_BLOCK)
        return [_Part(copies + offsets, _COLUMNS), self._only_on_gpu(moved, _COLUMNS)]

    def _only_on_gpu(self, n_bytes: float, remedy: str) -> _Part:
        return _Part(n_bytes * (self.on_gpu and self.is_whole), remedy, True)

    def _search(self, in_attributes: bool) -> _Stage:
        """The papers' methods search the attributes, and the default its leading components."""
        values = self.values if in_attributes else self.n * min(self.f, 32)
        tracked = self.knn + 10 if self.all_nodes > EXACT_ROWS else self.knn
        return [  # each rank searches all nodes
            _Part((20 if self.is_dense else 48) * values / self.share, _COLUMNS),
            _Part(40 * self.all_nodes * tracked, _NEIGHBORS),
            self._rows(128 / self.share),  # a block of scores
            self._only_on_gpu((12 if self.is_dense else 24) * values / self.share, _COLUMNS),
            self._only_on_gpu(9 * min(self.all_nodes**2, GPU_SCORES), _NODES),
        ]

    def _recipe(self, hidden: list[float]) -> Iterator[_Stage]:
        code, is_whole = code_width(int(self.k)), self.is_whole
        width = self.width if self.f else code
        inputs = self._rows(2 * width + min(self.f, WIDTH), _NODES, is_whole)
        weights = 4 * 6 * _weights([width, *hidden, code])  # with two earlier copies
        yield [
            inputs,
            self._in_step(sum(hidden) + (8 + 4 * self.on_gpu) * code, _LAYERS),
            self._gathered(self.stepped * code),
            _Part(weights, _LAYERS, True),
            self._links(_LINK_BYTES, is_whole),
            self._pairs(10),
            *self._on_gpu(max(hidden, default=0)),
        ]
        # Smoothing weighs the links anew, and walks with three codes side by side.
        yield [
            inputs,
            self._rows(4 * 3 * code, on_device=is_whole),
            self._gathered(BAND, is_whole),
            self._links(12, is_whole),
            self._links(_LINK_BYTES, is_whole),
            *self._on_gpu(3 * code),
        ]
        shares = _Part(4 * 3 * self.n * self.k + 300 * self.k**2, _CLUSTERS, is_whole)
        yield [inputs, shares, self._links(8, is_whole), *self._on_gpu(self.k)]
        yield self._collected(min(self.f, WIDTH) + 4 * code)

    def _published(self, keeps_decoder: bool) -> Iterator[_Stage]:
        code, hidden = float(self.settings["embedding_dim"]), self._widths("hidden")
        weights, activations = 2 * _weights([self.f, *hidden, code]), sum(hidden) + 3 * code
        encoders, pairs, power, averages = 1, 5.0, 0.0, 0.0
        if "graph_hidden" in self.settings:
            graph = self._widths("graph_hidden")
            weights += _weights([self.f, *graph, code])
            activations += sum(graph) * (1 if self.is_dense else 2) + 2 * code
            encoders, pairs = 2, 3.3 if self.settings["form"] == "code" else 4.3
            averages = self.f * (self.is_dense and self.stepped < 1)  # A X, for all batches
        elif (hops := min(self.settings["hops"], 16)) > 1:
            # A power of the links is stored if it is small; see ops/_routes.py.
            n, degree = self.stepped * self.n, self.stepped * self.entries / self.n
            stored = n * min(n / self.share, (1 + degree) ** int(hops))
            power = 16 * stored * (stored <= min(512 * n, 2**27))
            if not power:  # ranks then need all links, and a GPU holds the panels of its walks
                power = _LINK_BYTES * self.stepped * self.entries * (self.share < 1) / self.share
                power += 4 * _WALKED * n * self.on_gpu
        if keeps_decoder:
            activations += sum(hidden)
        copies = encoders if self.is_dense or self.is_reference else 0  # one is multiplied by A
        if keeps_decoder and (self.is_dense or self.is_reference or self._densifies(hidden, code)):
            copies = max(copies, 1) + 2
        differences = 3 * code if self.is_reference else 0  # between nodes and centers
        network = _Part(_WEIGHT_BYTES * weights, _LAYERS, True)
        yield [
            network,
            self._in_step(activations, _LAYERS),
            self._in_step(copies * self.f, _COLUMNS),
            self._rows(averages, _COLUMNS),
            self._gathered(self.stepped * BAND),
            _Part(0 if self.is_dense else 16 * self.stepped * self.values, _COLUMNS, True),
            self._in_step(encoders * (2 + differences) * self.k, _CLUSTERS),
            self._links(24, self.stepped == 1),
            _Part(power, "Lower hops.", True),
            self._pairs(pairs),
        ]
        yield [  # k-means and the read-out, which take the codes of all nodes
            network,
            _Part(_STREAMED, _LAYERS, True),
            self._rows((encoders + 1) * code / self.share, _LAYERS, True),
            self._rows(encoders * self.k / self.share, _CLUSTERS, True),
            self._links(24, True),
            _Part(self._link_block * self.on_gpu, _LINKS, True),
        ]
        yield self._collected(code)

    def _baseline(self, load: Load) -> _Stage:
        code = float(self.settings.get("embedding_dim", 0))
        networks = [
            self._widths(name) for name in ("hidden", "graph_hidden") if name in self.settings
        ]
        inputs = min(self.f, float(self.settings.get("n_components", self.f)))
        weights = load.stacks * sum(_weights([inputs, *hidden, code]) for hidden in networks)
        widths = sum(sum(hidden) + code for hidden in networks) + inputs * (inputs < self.f)
        decodes = (
            inputs == self.f
            and load.attributes > 2
            and any(self._densifies(hidden, code) for hidden in networks)
        )
        is_trained = bool(networks)  # or else it runs on the host
        is_dense = self.is_dense or decodes or (is_trained and self.is_reference)
        return [
            self._in_step(load.layers * widths, _LAYERS),
            _Part(_WEIGHT_BYTES * (weights + self.f * inputs * (inputs < self.f)), _LAYERS, True),
            self._rows(load.attributes * self.f * is_dense, _COLUMNS, is_trained),
            _Part(0 if self.is_dense else 16 * self.values, _COLUMNS, is_trained),
            self._rows((8 + 3 * code * self.is_reference) * self.k, _CLUSTERS, is_trained),
            _Part(0 if networks else 16 * self.k * self.f, _CLUSTERS),
            self._links(load.link_bytes, is_trained),
            self._pairs(load.pairs),
        ]

    def _densifies(self, hidden: list[float], code: float) -> bool:
        """Whether a decoder's cheaper route takes a dense copy; see nn/reconstruction.py."""
        last = hidden[0] if hidden else code
        return 3 * self.n * self.f < 2 * (self.n + self.f) * last + 10 * self.values


def _weights(widths: list[float]) -> float:
    return sum(left * right for left, right in pairwise(widths))
