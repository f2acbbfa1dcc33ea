"""Squared distances to centers and along links, without gradients.

The CPU has a kernel for each. On a GPU they are torch's products and gathers.
"""

from functools import reduce

import torch
from torch import Tensor

from dcpfast.core import devices
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import GPU_BLOCK, blocks
from dcpfast.core.sparse import Csr
from dcpfast.ops._native import launch


def nearest_centers(
    rows: Tensor, centers: Tensor, scales: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each row's nearest center and its squared distance, whatever other rows there are.

    With `scales`, the squared distances to a center are multiplied by its scale.
    """
    found, squares = rows.new_empty(len(rows), dtype=torch.int32), rows.new_empty(len(rows))
    if not devices.is_gpu(rows.device) and len(rows):
        scales = None if scales is None else scales.to(rows.dtype)
        launch("nearest", rows.contiguous(), centers.contiguous(), scales, found, squares)
        return found, squares
    centers = centers.double()  # since the square of a difference is expanded
    for run in blocks(rows, len(centers)):
        table = torch.cdist(rows[run].double(), centers).square_()
        found[run] = best = (table if scales is None else table.mul_(scales)).argmin(dim=1)
        squares[run] = centers[best].sub_(rows[run]).square_().sum(dim=1)
    return found, squares if scales is None else squares.mul_(scales[found])


def move_centers(
    rows: Tensor, weights: Tensor, centers: Tensor, steps: int, tolerance: float
) -> Tensor:
    """Take Lloyd's steps on the (runs, K, d) centers, in place. A row is a point x, 1 and |x|^2.

    A run ends once its squared moves are within the tolerance. Return the float64 sums of each
    cluster's weighted rows, in its run's last step.
    """
    n_runs, k, d = centers.shape
    if rows.shape[1] != d + 2:
        raise ValueError(f"centers of {d} columns need rows of {d + 2}, got {rows.shape[1]}")
    totals = centers.new_zeros(n_runs, k, d + 2, dtype=torch.float64)
    if not devices.is_gpu(rows.device):
        outputs = centers.view(-1, d), totals.view(-1, d + 2)
        launch("lloyd", rows, weights, n_runs, steps, tolerance, *outputs)
        return totals
    running = torch.arange(n_runs, device=centers.device)
    for _ in range(steps):
        old = centers[running]
        totals[running] = found = _cluster_sums(rows, weights, old)
        sums, masses, _ = found.split([d, 1, 1], dim=2)
        means = torch.where(masses > 0, sums / masses, old)
        centers[running] = means.to(centers.dtype)
        running = running[means.sub_(old).square_().sum(dim=(1, 2)) > tolerance]
        if not len(running):
            break
    return totals


def _cluster_sums(rows: Tensor, weights: Tensor, centers: Tensor) -> Tensor:
    n_runs, k, _ = centers.shape
    factors, numbers = distance_factors(centers), torch.arange(k, device=rows.device)[:, None]

    def sums_of(rows: Tensor, weights: Tensor) -> Tensor:
        members = (factors @ rows.T).argmin(dim=1, keepdim=True) == numbers
        return ((members * weights) @ rows).double()

    size = max(256, GPU_BLOCK // (n_runs * k))
    return reduce(Tensor.add_, map(sums_of, rows.split(size), weights.split(size)))


def distance_factors(centers: Tensor) -> Tensor:
    """Return -2 c, |c|^2, 1 for each center. Times a row x, 1, |x|^2, that is |x - c|^2."""
    squares = centers.square().sum(dim=-1, keepdim=True)
    return torch.cat([-2 * centers, squares, torch.ones_like(squares)], dim=-1)


def link_lengths(links: Adjacency, own: Tensor, every: Tensor) -> Tensor:
    """|own[i] - every[j]|^2 for each entry (i, j)."""
    squares = own.new_empty(links.nnz)
    if not devices.is_gpu(own.device) and links.nnz:
        matrix = Csr(links.offsets.long(), links.columns.int(), squares)
        launch("link_lengths", matrix, own.contiguous(), every.contiguous(), squares)
        return squares
    parts = links.by_entry(torch.arange(len(own), device=own.device)), links.columns, squares
    for i, j, out in zip(*(part.split(GPU_BLOCK // own.shape[1]) for part in parts), strict=True):
        out.copy_(own.index_select(0, i).sub_(every.index_select(0, j)).square_().sum(dim=1))
    return squares
