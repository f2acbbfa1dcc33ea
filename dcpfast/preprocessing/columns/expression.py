"""Gene expression: normalizes raw counts, and finds the genes of new cells by name."""

from __future__ import annotations

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from dcpfast.core.mapped import row_blocks
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.columns.base import (
    Encoded,
    Expression,
    Readable,
    is_frame,
    listed,
    numbered,
)
from dcpfast.preprocessing.pca import principal_axes

_N_COMPONENTS, _FITTED_CELLS = 30, 20_000


@dataclass(frozen=True)
class Genes:
    """Scales raw counts to one total for each cell, takes log(1 + x), and reduces that by PCA."""

    genes: list[str]
    total: float | None  # what a cell's counts are scaled to, if they came raw
    takes_counts: bool | None  # None if some cells look like raw counts, and others do not
    axes: np.ndarray | None  # the principal ones, if the values are reduced
    origin: np.ndarray | None
    is_sparse: bool  # whether new cells are reduced as a sparse matrix, however full they are
    is_idle: ClassVar[bool] = False

    @staticmethod
    def fit(cells: Expression, scale: bool) -> Encoded:
        x, total = as_attributes(cells.matrix), None
        are_counts = _holds_counts(x)
        if scale and are_counts:
            totals = x.sum(axis=1, dtype=np.float64)
            total = float(np.median(totals[totals > 0]))
        takes_counts = are_counts or (None if _some_cell_holds_counts(x) else False)
        genes = Genes([str(gene) for gene in cells.genes], total, takes_counts, None, None, False)
        # Left as they are, sparse values would be taken for words, and group the cells by depth.
        is_reduced = scale and min(x.shape) > _N_COMPONENTS and x.min() == 0 and x.max() > 1
        x = genes._normalized(x)
        if is_reduced:
            some = x[:: 1 + x.shape[0] // _FITTED_CELLS]
            # A dense product sums in an order that depends on the number of rows. With float64
            # axes, the difference vanishes in the rounding to float32.
            dtype = np.float32 if sp.issparse(x) else np.float64
            axes = principal_axes(some, _N_COMPONENTS)[0].astype(dtype, order="C")
            origin = (some @ axes).mean(axis=0)
            genes = replace(genes, axes=axes, origin=origin, is_sparse=sp.issparse(x))
        return Encoded(genes, genes._reduced(x))

    @property
    def notes(self) -> dict[str, str]:
        steps = []
        if self.total is not None:
            steps.append(f"raw counts: scaled to {self.total:,.0f} for each cell, then log(1 + x)")
        if self.axes is not None:
            steps.append(f"reduced to {_N_COMPONENTS} principal components")
        return {"X": "; ".join(steps) or "used as it is"}

    def apply(self, x: Any) -> Any:
        return self._reduced(self.readable(x).values)

    def blank_rows(self, x: Any) -> None:
        """A cell without counts stays at zero."""

    def readable(self, x: Any) -> Readable:
        if is_frame(x):
            x = self._from_frame(x)
        if isinstance(x, Expression):
            x = self._aligned(as_attributes(x.matrix), [str(gene) for gene in x.genes])
        x = as_attributes(x)
        if x.shape[1] != len(self.genes):
            raise ValueError(f"X has {x.shape[1]} genes, but the model has {len(self.genes)}")
        if x.max() > 1 and self.takes_counts not in (None, _holds_counts(x)):
            kinds = sorted(["raw counts", "normalized values"], reverse=bool(self.takes_counts))
            raise ValueError(f"the model was fitted on {kinds[0]}, but X holds {kinds[1]}")
        return Readable(self._normalized(sp.csr_array(x) if self.is_sparse else x), self.genes)

    def state(self) -> dict[str, Any]:
        """The fields are keys in model files, so their names stay."""
        return {"kind": "genes", "fields": asdict(self)}

    def _from_frame(self, frame: Any) -> Expression:
        from dcpfast.preprocessing.columns.measures import parse_table  # which needs pandas

        own = frame.loc[:, frame.columns.astype(str).isin(self.genes)]
        parser, values = parse_table(own, frame.attrs.get("decimal"), as_printed=False)
        if texts := [*own.columns.difference(parser.columns)]:
            raise ValueError(f"the columns of genes must hold numbers, unlike {listed(texts)}")
        return Expression(values.T, np.array(parser.columns, object))

    def _reduced(self, x: Any) -> Any:
        if self.axes is None:
            return x
        blocks = [x] if sp.issparse(x) else (x[rows] for rows in row_blocks(x))
        return np.vstack([(block @ self.axes - self.origin).astype(np.float32) for block in blocks])

    def _normalized(self, x: Any) -> Any:
        if self.total is None:
            return x
        x = normalize(x, "l1") * np.float32(self.total)
        return x.log1p() if sp.issparse(x) else np.log1p(x)

    def _aligned(self, x: Any, genes: list[str]) -> Any:
        """Put the columns of x in the fitted order. Gene symbols may repeat."""
        if genes == self.genes:
            return x
        places = {gene: at for at, gene in enumerate(numbered(genes))}
        found = np.array([places.get(gene, -1) for gene in numbered(self.genes)])
        if missing := [self.genes[at] for at in np.flatnonzero(found < 0)]:
            lack = f"{len(missing):,} of the model's {len(found):,} genes ({listed(missing)})"
            if 2 * len(missing) > len(found):
                raise ValueError(f"X lacks {lack}")
            warnings.warn(f"X lacks {lack}; they are taken as 0.", stacklevel=1)
        kept = np.flatnonzero(found >= 0)
        ones = np.ones(len(kept), np.float32)
        return x @ sp.csr_array((ones, (found[kept], kept)), shape=(len(genes), len(found)))


def _holds_counts(x: Any) -> bool:
    """Whether the values are whole numbers from 0, and not just zeros and ones."""
    values = x.data if sp.issparse(x) else x
    return bool(values.max(initial=0) > 1 and values.min() >= 0 and not (values % 1).any())


def _some_cell_holds_counts(x: Any) -> bool:
    step = 1 + _FITTED_CELLS * _N_COMPONENTS * x.shape[0] // (x.size + 1)
    for start in range(0, x.shape[0], step):
        rows = sp.coo_array(x[start : start + step])
        is_no_count = (rows.data < 0) | (rows.data != np.trunc(rows.data))
        is_normalized = np.bincount(rows.row[is_no_count], minlength=step) > 0
        if not is_normalized[rows.row[rows.data > 1]].all():
            return True
    return False
