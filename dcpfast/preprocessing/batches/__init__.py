"""Removes the differences between batches, from the fitted rows and from new ones."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn

from dcpfast.preprocessing.attributes import as_attributes, idf
from dcpfast.preprocessing.batches.harmony import Harmony
from dcpfast.preprocessing.batches.shifts import FEWEST, batch_shifts, evenly, reach_of, shift_from
from dcpfast.preprocessing.batches.spreads import Spreads
from dcpfast.preprocessing.columns.base import folded, listed
from dcpfast.preprocessing.pca import principal_axes
from dcpfast.preprocessing.study import Groups

_WIDTH, _SPARSE_WIDTH = 50, 100  # the most directions that are corrected
# The rows of all batches together, and the fewest of one: to fit on, and for the model to keep.
_FITTED, _KEPT = (20_000, 100), (2000, 20)
_FEWEST_NEW = 4 * FEWEST
_SAME = 0.25  # a squared shift under this share of the reach leaves a batch the same batch


class Basis(NamedTuple):
    """The directions in which batches are compared. Sparse attributes are reduced to them."""

    origin: np.ndarray
    axes: np.ndarray  # (columns, d), orthonormal
    unit: float
    idf: np.ndarray | None  # for sparse attributes

    @staticmethod
    def of(some: Any) -> Basis:
        weights, width = None, _WIDTH
        if is_sparse := sp.issparse(some):
            weights = idf(some.shape[0], np.bincount(some.indices, minlength=some.shape[1]))
            some, width = _weighted(some, weights), _SPARSE_WIDTH
        else:
            some = some.astype(np.float64)
        mean = np.asarray(some.mean(axis=0))
        axes = np.eye(some.shape[1])
        if some.shape[1] > width:
            axes = principal_axes(some if is_sparse else some - mean, width)[0]
        spread = float(np.sqrt((some @ axes).var(axis=0).sum()))
        return Basis(mean @ axes, axes, spread or 1.0, weights)

    def coordinates(self, x: Any) -> np.ndarray:
        x = x if self.idf is None else _weighted(sp.csr_array(x), self.idf)
        return (x @ self.axes - self.origin) / self.unit

    def moved(self, x: Any, coordinates: np.ndarray, displacements: np.ndarray) -> np.ndarray:
        if self.idf is not None:
            return coordinates - displacements
        return x - displacements @ (self.unit * self.axes.T)


def _weighted(x: sp.csr_array, weights: np.ndarray) -> sp.csr_array:
    """Tf-idf with unit rows, as the default method would have taken them."""
    x = x.astype(np.float64)
    x.data = np.sign(x.data) * np.sqrt(np.abs(x.data)) * weights[x.indices]
    return sklearn.preprocessing.normalize(x)


def _with_gaps(x: Any, gaps: np.ndarray | None) -> Any:
    if gaps is None or sp.issparse(x) or not gaps.any():
        return x
    x = x.copy()
    x[np.nonzero(gaps)] = np.nan
    return x


class Correction(NamedTuple):
    """A shift for each batch, and then a move for each type in it. Model files hold these fields.

    With one batch it changes no fitted row, and is there for new batches to be brought to.
    """

    spreads: Spreads | None  # for the dense columns of a table, before all else
    basis: Basis
    names: list[str]  # of the fitted batches; none if no column named them
    shifts: np.ndarray  # (batches, d)
    harmony: Harmony | None
    samples: list[np.ndarray]  # some of each batch's coordinates, as they came

    @staticmethod
    def fit(x: Any, batches: Groups | None, gaps: Any, scale: bool) -> Correction:
        """x is float32, and sparse only with several batches. Only a table has `gaps`."""
        x = _with_gaps(x, gaps)
        members = batches.members() if batches else [np.arange(x.shape[0])]
        rows, kept = (max(most // len(members), fewest) for most, fewest in (_FITTED, _KEPT))
        rows = rows if len(members) > 1 else kept
        some, spreads = [x[evenly(own, rows)] for own in members], None
        if gaps is not None and not sp.issparse(x):
            spreads = Spreads.fit(some, scale)
            some = [spreads.rescaled(own, at) for at, own in enumerate(some)]
        basis = Basis.of((sp.vstack if sp.issparse(x) else np.vstack)(some))
        some = [basis.coordinates(own) for own in some]
        shifts, harmony = batch_shifts(some), None
        if len(members) > 1:
            harmony = Harmony.fit([own - shift for own, shift in zip(some, shifts, strict=True)])
        samples = [evenly(own, kept).astype(np.float32) for own in some]
        names = batches.names if batches else []
        return Correction(spreads, basis, names, shifts, harmony, samples)

    def apply(self, x: Any, batches: Groups | None, gaps: Any, are_fitted: bool) -> np.ndarray:
        """Without `batches`, all rows are of one. A name that the model knows is not trusted alone:
        many studies call their batches 0 and 1.
        """
        x = as_attributes(x)
        x = x.toarray() if sp.issparse(x) and self.basis.idf is None else x
        x = _with_gaps(x, gaps) if self.spreads else x
        batches = batches or Groups("", np.zeros(x.shape[0], np.intp), [""])
        known, too_small = [*map(folded, self.names)], []
        width = x.shape[1] if self.basis.idf is None else len(self.basis.origin)
        corrected = np.empty((x.shape[0], width), np.float32)
        for name, members in zip(batches.names, batches.members(), strict=True):
            at = known.index(folded(name)) if folded(name) in known else None
            at = 0 if at is None and len(self.samples) == 1 else at
            rows = self.basis.coordinates(own := self._rescaled(x[members], at))
            if at is not None and (are_fitted or self._is_like(at, rows)):
                moves = self._displacements(rows, at)
                too_small += [name] * (len(rows) < _FEWEST_NEW and folded(name) not in known)
            elif len(rows) < _FEWEST_NEW:
                moves, too_small = np.zeros_like(rows), [*too_small, name]
            else:
                if at is not None:
                    rows = self.basis.coordinates(own := self._rescaled(x[members], None))
                moves = self._of_new_batch(rows)
            corrected[members] = self.basis.moved(own, rows, moves)
        if too_small and not are_fitted:
            which = f" ({listed(too_small)})" if any(too_small) else ""
            warnings.warn(
                f"A new batch needs {_FEWEST_NEW} rows to be corrected, so smaller ones{which} are "
                "taken as they are.",
                stacklevel=1,
            )
        return corrected

    def _rescaled(self, x: Any, batch: int | None) -> Any:
        return self.spreads.rescaled(x, batch) if self.spreads else x

    def _is_like(self, batch: int, rows: np.ndarray) -> bool:
        sample = self.samples[batch].astype(np.float64)
        if min(len(rows), len(sample)) < _FEWEST_NEW:
            return True
        return bool(np.square(shift_from(sample, rows)).sum() < _SAME * reach_of(sample))

    def _displacements(self, rows: np.ndarray, batch: int) -> np.ndarray:
        if self.harmony is None:
            return np.zeros_like(rows)
        return (shift := self.shifts[batch]) + self.harmony.displacements(rows - shift, batch)

    def _of_new_batch(self, rows: np.ndarray) -> np.ndarray:
        samples = (sample.astype(np.float64) for sample in self.samples)
        reference = np.vstack([x - self._displacements(x, at) for at, x in enumerate(samples)])
        rows = rows - (shift := shift_from(reference, rows))
        harmony = Harmony.fit([reference, evenly(rows, _KEPT[0])], keeps_first=True)
        return shift + harmony.displacements(rows, 1)

    def state(self) -> dict[str, Any]:
        fields = self._asdict()
        return fields | {name: fields[name] and fields[name]._asdict() for name in _PARTS}

    @staticmethod
    def restore(state: dict[str, Any]) -> Correction:
        parts = {name: state[name] and kind(**state[name]) for name, kind in _PARTS.items()}
        return Correction(**state | parts)


_PARTS: dict[str, Any] = {"spreads": Spreads, "basis": Basis, "harmony": Harmony}
