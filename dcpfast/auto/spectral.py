"""Coordinates for nodes from their links alone."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dcpfast import ops
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.sparse import symmetric

_ROUNDS, _DEGREE, _SPARE = 5, 8, 8


def spectral_coordinates(links: Adjacency, width: int, rng: np.random.Generator) -> Tensor:
    """Return the leading eigenvectors of (D + t)^-1/2 A (D + t)^-1/2, scaled by their eigenvalues.

    The mean degree t keeps small components and dangling paths from taking the first places.
    Chebyshev polynomials filter a block of vectors for a fixed number of steps: unlike Lanczos,
    that takes linear time on any graph, and finds repeated eigenvalues. Each rank gets all rows.
    """
    n, comm = links.n_nodes, links.comm
    if not links.n_entries():
        return torch.zeros(n, width, dtype=torch.float32, device=links.device)
    degrees = comm.all_gather(links.row_sums(links.weights))
    scales = (degrees + degrees.mean()) ** -0.5
    weights = links.by_entry(scales[links.own_rows()])
    weights *= links.weights
    weights *= links.by_column(scales)
    matrix = symmetric(links.reweighted(weights))
    del weights

    def product(block: Tensor) -> Tensor:
        return comm.all_gather(ops.spmm(matrix, block))

    block = to_device(rng.standard_normal((n, min(n, width + _SPARE)), np.float32), links.device)
    cut = 0.0  # the filter damps the eigenvalues from -1 to this one
    for _ in range(_ROUNDS):
        middle, radius = (cut - 1) / 2, (cut + 1) / 2
        older, block = block, (product(block) - middle * block) / radius
        for _ in range(_DEGREE - 1):
            step = product(block).sub_(block, alpha=middle).mul_(2 / radius)
            older, block = block, step.sub_(older)
        block = torch.linalg.qr(block).Q.contiguous()
        values, turn = torch.linalg.eigh(block.T @ product(block))
        block, values = comm.broadcast((block @ turn, values))
        cut = max(0.0, values[0].item())
    coordinates = (block * values.clamp(min=0)).flip(1)[:, :width]
    return coordinates * (degrees > 0)[:, None]


def without_fragments(coordinates: Tensor, links: Adjacency, settings: Settings) -> Tensor:
    """Zero the rows of small components that hold none of the leading eigenvectors.

    What the filter leaves of them is noise, which at unit length would pass for clusters. A large
    component stays however faint it is: it may be a cluster that is sparser than the others.
    """
    components = _components(links.to_scipy(), links.comm)
    squares, sizes = to_host(coordinates.square().sum(dim=1)), np.bincount(components)
    faint = np.bincount(components, squares) < settings.faint_rows * squares.mean() * sizes
    small = sizes < settings.small_components * len(coordinates) / coordinates.shape[1]
    return coordinates * to_device(~(faint & small)[components, None], links.device)


def _components(links: sp.csr_array, comm: Communicator) -> np.ndarray:
    """Each rank finds those that its own links make, and passes on a tree for each."""
    n, own = links.shape[1], comm.local_slice(links.shape[0])
    offsets = np.pad(links.indptr, (own.start, n - own.stop), mode="edge")
    found = connected_components(sp.csr_array((links.data, links.indices, offsets), (n, n)), False)
    if comm.size == 1:
        return found[1]
    roots = np.unique(found[1], return_index=True)[1][found[1]]
    others = np.flatnonzero(roots != np.arange(n))
    ends = comm.all_gather(np.column_stack([others, roots[others]])).T
    trees = sp.coo_array((np.ones(len(ends[0])), tuple(ends)), (n, n))
    return connected_components(trees, directed=False)[1]
