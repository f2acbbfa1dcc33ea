"""Brings attributes of any kind and scale to a few dense columns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from dcpfast.auto.rows import PCA, own_sample, robust_mean, seed, unit
from dcpfast.auto.svd import leading_axes, product
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import HOST, block_size, blocks, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import release, slices
from dcpfast.core.sparse import SparseMatrix, from_checked

WIDTH = 128
_SPARSE_BELOW = 0.5  # the share of non-zeros under which attributes are taken as counts of words
_FITTED_ROWS = 50_000
_FEW_DIRECTIONS, _MOST_VARIANCE = 16, 0.99
_LANDMARKS = 256
_BOUNDED_ROWS, _BOUNDED_COLUMNS = 5000, 256  # the first give the bounds, the second at a time
_CPU_BLOCK = 2**21  # dense values


def is_sparse(x: Attributes, comm: Communicator = SINGLE_PROCESS) -> bool:
    if not isinstance(x, np.ndarray):
        return True
    return comm.all_reduce(int(np.count_nonzero(x))) < _SPARSE_BELOW * comm.all_reduce(x.size)


class Reduction(NamedTuple):
    """A truncated SVD: of tf-idf for sparse attributes, and of centered values for dense ones."""

    columns: np.ndarray  # those that are not constant
    scales: np.ndarray
    origin: np.ndarray | None  # None for sparse attributes
    bounds: np.ndarray | None  # (2, columns), for dense ones
    axes: np.ndarray

    @staticmethod
    def of(
        x: Attributes,
        rng: np.random.Generator,
        device: torch.device = HOST,
        width: int = WIDTH,
        comm: Communicator = SINGLE_PROCESS,
    ) -> "Reduction":
        x = own_sample(x, _FITTED_ROWS, rng, comm)
        scaling, x = (_as_words if is_sparse(x, comm) else _as_measures)(x, device, comm)
        if not len(scaling.columns):
            return scaling
        width = min(width, comm.all_reduce(x.shape[0]), len(scaling.columns))
        return scaling._replace(axes=to_host(leading_axes(x, width, seed(rng), comm)))

    def apply(self, x: Attributes, device: torch.device = HOST, exact: bool = False) -> Tensor:
        """Return float32 rows on the device. Those of sparse attributes have unit length.

        How a dense product rounds depends on its number of rows, unless it is `exact`.
        """
        axes = to_device(self.axes, device)
        out = axes.new_zeros(x.shape[0], axes.shape[1])
        is_dense = isinstance(x, np.ndarray) or self.origin is not None
        size = 1 + block_size(device, _CPU_BLOCK) // x.shape[1] if is_dense else _FITTED_ROWS
        for run in slices(len(out) if len(self.columns) else 0, size):
            rows = self._scaled(x[run], device)
            if exact and isinstance(rows, Tensor):
                rows = rows.double() @ axes.double()
            else:
                rows = product(rows, axes)
            out[run] = unit(rows) if self.origin is None else rows
            release(x)
        return out

    def _scaled(self, x: Attributes, device: torch.device) -> Tensor | SparseMatrix:
        if self.origin is not None and self.bounds is not None:
            dense = to_device(x if isinstance(x, np.ndarray) else x.toarray(), device)
            columns, bounds, origin = (
                to_device(part, device) for part in (self.columns, self.bounds, self.origin)
            )
            dense = dense if len(columns) == dense.shape[1] else dense[:, columns]
            return dense.double().clamp(*bounds).sub_(origin).mul_(self.scales.item()).float()
        x = sp.csr_array(x)[:, self.columns].astype(np.float64)
        x.data = np.sign(x.data) * np.sqrt(np.abs(x.data)) * self.scales[x.indices]
        return from_checked((normalize(x) if all(x.shape) else x).astype(np.float32)).to(device)


_NO_AXES = np.zeros((0, 1), np.float32)
_Scaled = tuple[Reduction, Tensor | SparseMatrix]  # a scaling, and the attributes after it


def _as_words(x: Attributes, device: torch.device, comm: Communicator) -> _Scaled:
    x = sp.csr_array(x)
    columns, counts = np.unique(x.indices, return_counts=True)
    columns, places = np.unique(comm.all_gather(columns.astype(np.int64)), return_inverse=True)
    counts = np.bincount(places, comm.all_gather(counts))
    if counts.max(initial=0) < 2:  # such as an identity matrix, which relates no two rows
        columns, counts = columns[:0], counts[:0]
    scales = 1 + np.log((1 + comm.all_reduce(x.shape[0])) / (1 + counts))
    scaling = Reduction(columns, scales, None, None, _NO_AXES)
    return scaling, scaling._scaled(x, device)


def _as_measures(values: np.ndarray, device: torch.device, comm: Communicator) -> _Scaled:
    """It may overwrite the values."""
    high = comm.all_max(values.max(axis=0, initial=-np.inf))
    low = -comm.all_max(-values.min(axis=0, initial=np.inf))
    columns = np.flatnonzero(low < high)
    x = to_device(values if len(columns) == values.shape[1] else values[:, columns], device)
    bounds = _bounds(x, comm)
    origin = robust_mean(x.clamp_(*to_device(bounds, device).float()), comm)
    extremes = np.stack([low, high])[:, columns].clip(*bounds)
    reach = np.abs(extremes - to_host(origin)).max(initial=1e-300)
    for run in blocks(x):
        x[run] = (x[run].double() - origin) * (1 / reach)
    return Reduction(columns, np.asarray(1 / reach), to_host(origin), bounds, _NO_AXES), x


def _bounds(x: Tensor, comm: Communicator) -> np.ndarray:
    """Limits far beyond nearly all values, so that one wild cell cannot take all the variance."""
    n, usual = comm.all_reduce(len(x)), np.zeros((2, x.shape[1]))
    for band in slices(x.shape[1], _BOUNDED_COLUMNS):
        some = comm.gather_rows(x[:, band], np.arange(0, n, 1 + n // _BOUNDED_ROWS)).T.contiguous()
        for side, share in enumerate((0.01, 0.99)):
            usual[side, band] = to_host(some.kthvalue(1 + round(share * (some.shape[1] - 1)))[0])
    low, high = usual
    margin = 3 * (high - low).max(initial=0) or np.inf
    return np.stack([low - margin, high + margin])


class NystroemPCA(NamedTuple):
    """Kernel principal components, from Gaussian bumps on a sample of rows.

    Later steps see a row's direction alone. That loses little among many directions, but in a plane
    it would merge all clusters that lie on one ray.
    """

    landmarks: np.ndarray
    bandwidth: float
    components: PCA

    @staticmethod
    def if_needed(
        rows: Tensor, rng: np.random.Generator, comm: Communicator
    ) -> "NystroemPCA | None":
        rows = own_sample(rows, _FITTED_ROWS, rng, comm)
        variances = PCA.of(rows, WIDTH, comm).variances
        if variances[: _FEW_DIRECTIONS - 1].sum() <= _MOST_VARIANCE * variances.sum():
            return None
        landmarks = comm.all_gather(own_sample(rows, _LANDMARKS, rng, comm)).double()
        bandwidth = 2 * float(variances.sum())  # the mean squared distance between two rows
        bumps = _bumps(rows, landmarks, bandwidth)
        _, axes, spreads = PCA.of(bumps, WIDTH, comm)
        # A sign that rounding decides would give other ranks' networks other inputs.
        axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
        # The bumps' principal components have the squares of the kernel's own variances.
        roots = np.maximum(spreads, max(1e-8 * spreads[0], 1e-30)) ** 0.25
        components = PCA(to_host(robust_mean(bumps, comm)), axes / roots, np.sqrt(spreads))
        return NystroemPCA(to_host(landmarks), bandwidth, components)

    def apply(self, rows: Tensor) -> Tensor:
        out = rows.new_empty(len(rows), self.components.axes.shape[1])
        landmarks = to_device(self.landmarks, rows.device)
        for run in blocks(rows, _LANDMARKS):
            out[run] = self.components.apply(_bumps(rows[run], landmarks, self.bandwidth))
        return out


def _bumps(rows: Tensor, landmarks: Tensor, bandwidth: float) -> Tensor:
    rows = rows.double()
    distances = torch.addmm(landmarks.square().sum(dim=1), rows, landmarks.T, alpha=-2)
    distances += rows.square().sum(dim=1, keepdim=True)
    return distances.clamp_(min=0).div_(-bandwidth).exp_()
