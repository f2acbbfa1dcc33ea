"""Brings attributes of any kind and scale to a few dense columns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.extmath import row_norms
from torch import Tensor

from dcpfast.auto.rows import robust_mean, unit
from dcpfast.auto.settings import Settings
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.csr import by_entry
from dcpfast.core.devices import HOST, block_size, blocks, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import release, slices
from dcpfast.core.sampling import sample
from dcpfast.core.sparse import SparseMatrix, from_checked
from dcpfast.preprocessing.attributes import idf
from dcpfast.preprocessing.pca import PCA, leading_axes, product
from dcpfast.training.kmeans import draw_seed

_BOUNDED_ROWS, _BOUNDED_COLUMNS = 5000, 256  # the first give the bounds, the second at a time
_CPU_BLOCK, _SPARSE_ROWS = 2**21, 50_000  # dense values at a time, and sparse rows


def are_words(x: Attributes, settings: Settings) -> bool:
    return not isinstance(x, np.ndarray) or int(np.count_nonzero(x)) < settings.words_below * x.size


class Reduced(NamedTuple):
    rows: Tensor  # float32. Those of sparse attributes have unit length
    kept: np.ndarray  # the share of a sparse row's length that the axes hold; 1 for a dense one

    def as_if_new(self, comm: Communicator) -> "Reduced":
        """For the sparse rows that the axes were fitted to: what they would keep had they not been.

        A unit row makes up 1 / s^2 of its own coordinate on an axis of singular value s.
        """
        kept = to_device(self.kept, self.rows.device)
        squares = kept.new_zeros(self.rows.shape[1])
        for run in blocks(self.rows):
            squares += kept[run].square() @ self.rows[run].square()
        others = (1 - 1 / comm.all_reduce(squares)).clamp_(min=0)
        shares = [(self.rows[run] * others).norm(dim=1) for run in blocks(self.rows)]
        return self._replace(kept=to_host(kept * torch.cat(shares)))


class Reduction(NamedTuple):
    """A truncated SVD: of tf-idf for sparse attributes, and of centered values for dense ones."""

    columns: np.ndarray  # those that are not constant
    scales: np.ndarray
    origin: np.ndarray | None  # None for sparse attributes
    bounds: np.ndarray | None  # (2, columns), for dense ones
    axes: np.ndarray

    @staticmethod
    def of(
        x: Attributes, rng: np.random.Generator, device: torch.device, settings: Settings
    ) -> "Reduction":
        """Fit it on a sample, which it may overwrite."""
        scaling, x = (_as_words if are_words(x, settings) else _as_measures)(x, device)
        if not len(scaling.columns):
            return scaling
        width = min(settings.width, x.shape[0], len(scaling.columns))
        return scaling._replace(axes=to_host(leading_axes(x, width, draw_seed(rng))))

    def apply(self, x: Attributes, device: torch.device = HOST, exact: bool = False) -> Reduced:
        """How a dense product rounds depends on its number of rows, unless it is `exact`."""
        axes = to_device(self.axes, device)
        out = axes.new_zeros(x.shape[0], axes.shape[1])
        kept = axes.new_ones(len(out))
        is_dense = isinstance(x, np.ndarray) or self.origin is not None
        size = 1 + block_size(device, _CPU_BLOCK) // x.shape[1] if is_dense else _SPARSE_ROWS
        for run in slices(len(out) if len(self.columns) else 0, size):
            rows = self._scaled(x[run], device)
            if exact and isinstance(rows, Tensor):
                rows = rows.double() @ axes.double()
            else:
                rows = product(rows, axes)
            if self.origin is None:
                kept[run], rows = torch.linalg.vector_norm(rows, dim=1), unit(rows)
            out[run] = rows
            release(x)
        return Reduced(out, to_host(kept))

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
        x.data /= by_entry(x, row_norms(x).clip(min=1e-300))
        return from_checked(x.astype(np.float32)).to(device)


_NO_AXES = np.zeros((0, 1), np.float32)
_Scaled = tuple[Reduction, Tensor | SparseMatrix]  # a scaling, and the attributes after it


def _as_words(x: Attributes, device: torch.device) -> _Scaled:
    x = sp.csr_array(x)
    columns, counts = np.unique(x.indices, return_counts=True)
    if counts.max(initial=0) < 2:  # such as an identity matrix, which relates no two rows
        columns, counts = columns[:0], counts[:0]
    scaling = Reduction(columns.astype(np.int64), idf(x.shape[0], counts), None, None, _NO_AXES)
    return scaling, scaling._scaled(x, device)


def _as_measures(values: np.ndarray, device: torch.device) -> _Scaled:
    low, high = values.min(axis=0), values.max(axis=0)
    columns = np.flatnonzero(low < high)
    x = to_device(values if len(columns) == values.shape[1] else values[:, columns], device)
    bounds = _bounds(x)
    origin = robust_mean(x.clamp_(*to_device(bounds, device).float()))
    extremes = np.stack([low, high])[:, columns].clip(*bounds)
    reach = np.abs(extremes - to_host(origin)).max(initial=1e-300)
    for run in blocks(x):
        x[run] = (x[run].double() - origin) * (1 / reach)
    return Reduction(columns, np.asarray(1 / reach), to_host(origin), bounds, _NO_AXES), x


def _bounds(x: Tensor) -> np.ndarray:
    """Limits far beyond nearly all values, so that one wild cell cannot take all the variance."""
    usual = np.zeros((2, x.shape[1]))
    for band in slices(x.shape[1], _BOUNDED_COLUMNS):
        some = x[:: 1 + len(x) // _BOUNDED_ROWS, band].T.contiguous()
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
        rows: Tensor, rng: np.random.Generator, settings: Settings
    ) -> "NystroemPCA | None":
        """Fit it on a sample of reduced rows, if those have few directions."""
        variances = PCA.of(rows, settings.width, SINGLE_PROCESS).variances
        if variances[: settings.few_directions].sum() <= settings.most_variance * variances.sum():
            return None
        landmarks = rows[sample(len(rows), settings.landmarks, rng)].double()
        bandwidth = 2 * float(variances.sum())  # the mean squared distance between two rows
        bumps = _bumps(rows, landmarks, bandwidth)
        _, axes, spreads = PCA.of(bumps, settings.width, SINGLE_PROCESS)
        # A sign that rounding decides would give another device's network other inputs.
        axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
        # The bumps' principal components have the squares of the kernel's own variances.
        roots = np.maximum(spreads, max(1e-8 * spreads[0], 1e-30)) ** 0.25
        components = PCA(to_host(robust_mean(bumps)), axes / roots, np.sqrt(spreads))
        return NystroemPCA(to_host(landmarks), bandwidth, components)

    def apply(self, rows: Tensor) -> Tensor:
        out = rows.new_empty(len(rows), self.components.axes.shape[1])
        landmarks = to_device(self.landmarks, rows.device)
        for run in blocks(rows, len(landmarks)):
            out[run] = self.components.apply(_bumps(rows[run], landmarks, self.bandwidth))
        return out


def _bumps(rows: Tensor, landmarks: Tensor, bandwidth: float) -> Tensor:
    rows = rows.double()
    distances = torch.addmm(landmarks.square().sum(dim=1), rows, landmarks.T, alpha=-2)
    distances += rows.square().sum(dim=1, keepdim=True)
    return distances.clamp_(min=0).div_(-bandwidth).exp_()
