"""Prepares the values of cells by their kind, and brings new cells to the same scale."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from dcpfast.core.mapped import joined, row_blocks
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.columns import cell_ranges, counts
from dcpfast.preprocessing.columns import value_kinds as kinds
from dcpfast.preprocessing.columns.base import Encoded, Expression, Readable
from dcpfast.preprocessing.columns.gene_names import with_genes
from dcpfast.preprocessing.pca import principal_axes

_N_COMPONENTS, _FITTED_CELLS = 30, 20_000
_BACKGROUND = 0.25  # the quantile of a channel's sizes above zero at which its log scale sets in


@dataclass(frozen=True)
class Genes:
    """Puts the values on a log scale, as their kind needs, and then reduces or standardizes them.

    All that leads back to counts is taken back to them, cell by cell, and then treated alike.
    """

    genes: list[str]
    source: str
    kind: str | None  # None in model files of version 1
    takes_counts: bool | None  # None if some cells look like raw counts, and others do not
    total: float | None = None  # what a cell's counts are scaled to, before log(1 + x)
    log: float = 0.0  # what is undone first in a cell that does not show its own; see `counts`
    knees: np.ndarray | None = None  # for arcsinh(x / knees), of values that are no counts
    axes: np.ndarray | None = None  # the principal ones, or a diagonal that standardizes
    origin: np.ndarray | None = None
    is_sparse: bool = False  # whether new cells are reduced as a sparse matrix, however full
    usual: np.ndarray | None = None  # see `cell_ranges`
    is_idle: ClassVar[bool] = False

    @staticmethod
    def fit(cells: Expression, scale: bool) -> Encoded:
        x = as_attributes(cells.matrix)
        kind, log = kinds.kind_of(x, some := kinds.sample_of(x))
        takes_counts = _holds_counts(x) or (None if _some_cell_holds_counts(x) else False)
        genes = Genes([str(gene) for gene in cells.genes], cells.source, kind, takes_counts)
        if not scale or kind == kinds.BINARY:
            return Encoded(genes, x)
        is_wide = min(x.shape) > _N_COMPONENTS
        if log is not None:
            genes = replace(genes, total=_total(x, some, kind, log), log=log)
        elif kind == kinds.INTENSITIES:
            genes = replace(genes, knees=_knees(some), takes_counts=None)
        elif kind == kinds.SCALED and is_wide:  # or the few cells with a rare gene take an axis
            genes = replace(genes, knees=np.ones(x.shape[1], np.float32))
        if kind == kinds.INTENSITIES:
            genes = genes._standardizing(some)
        # Left as they are, sparse values would be taken for words, and group the cells by depth.
        elif is_wide and (kind == kinds.SCALED or (x.min() == 0 and (x.max() > 1 or genes.total))):
            genes = genes._reducing(x[:: 1 + x.shape[0] // _FITTED_CELLS])
        logs = np.zeros(x.shape[0]) if kind == kinds.COUNTS else genes._logs(x)
        genes = replace(genes, usual=cell_ranges.usual_figures(genes._figures(x, logs)))
        return Encoded(genes, genes._encoded(x, logs))

    @property
    def notes(self) -> dict[str, str]:
        steps = []
        if self.total is not None:
            undone = f"{counts.LOGS[self.log]}(1 + x) undone, " if self.log else ""
            steps.append(f"{undone}scaled to {self.total:,.0f} for each cell, then log(1 + x)")
        if self.kind == kinds.INTENSITIES and self.knees is not None:
            steps.append("arcsinh(x / background) for each channel, then standardized")
        elif self.axes is not None:
            steps += ["arcsinh(x)"] * (self.knees is not None)
            steps.append(f"reduced to {_N_COMPONENTS} principal components")
        return {self.source: f"{self._name}: {'; '.join(steps) or 'used as they are'}"}

    def apply(self, x: Any) -> Any:
        return self._encoded(*self._checked(x))

    def blank_rows(self, x: Any) -> None:
        """A cell without counts stays at zero."""

    def gaps(self, x: Any) -> None:
        """Cells have none."""

    def readable(self, x: Any) -> list[Readable]:
        """Scaled values stay as they are."""
        x, logs = self._checked(x)
        values = x if self.kind == kinds.SCALED else self._compressed(x, logs)
        are_levels = self.kind not in (kinds.COMPONENTS, kinds.OTHER)
        return [Readable(values, self.genes, "counts" if are_levels else "numbers")]

    def state(self) -> dict[str, Any]:
        """The fields are keys in model files, so their names stay."""
        return {"kind": "genes", "fields": asdict(self)}

    @property
    def _name(self) -> str:
        return self.kind or (kinds.COUNTS if self.takes_counts else "normalized values")

    def _standardizing(self, some: Any) -> Genes:
        values = self._compressed(some, np.zeros(some.shape[0])).astype(np.float64)
        weights = 1 / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        return replace(self, axes=np.diag(weights), origin=values.mean(axis=0) * weights)

    def _reducing(self, some: Any) -> Genes:
        some = self._compressed(some, self._logs(some))
        # A dense product sums in an order that depends on the number of rows. With float64
        # axes, the difference vanishes in the rounding to float32.
        dtype = np.float32 if sp.issparse(some) else np.float64
        axes = principal_axes(some, _N_COMPONENTS)[0].astype(dtype, order="C")
        origin = (some @ axes).mean(axis=0)
        return replace(self, axes=axes, origin=origin, is_sparse=sp.issparse(some))

    def _logs(self, x: Any) -> np.ndarray:
        """The log of each cell, and NaN where it matters but does not show."""
        if self.total is None:
            return np.zeros(x.shape[0])
        return np.concatenate([counts.own_logs(x[rows]) for rows in row_blocks(x)])

    def _unlogged(self, x: Any, logs: np.ndarray) -> Iterator[Any]:
        logs = np.nan_to_num(logs, nan=self.log)
        return (counts.unlogged(x[rows], logs[rows]) for rows in row_blocks(x))

    def _figures(self, x: Any, logs: np.ndarray) -> np.ndarray:
        blocks = self._unlogged(x, logs)
        if self.total is not None:
            return np.vstack(
                [cell_ranges.figures_of_counts(block, self.log > 0) for block in blocks]
            )
        if self.knees is not None:
            blocks = (_dense(block) / self.knees for block in blocks)
        return np.vstack([*map(cell_ranges.figures_of_values, blocks)])

    def _blocks(self, x: Any, logs: np.ndarray) -> Iterator[Any]:
        for block in self._unlogged(x, logs):
            if self.knees is not None:
                yield np.arcsinh(_dense(block) / self.knees)
            else:
                block = sp.csr_array(block) if self.is_sparse else block
                yield block if self.total is None else counts.log_normalized(block, self.total)

    def _compressed(self, x: Any, logs: np.ndarray) -> Any:
        if self.total is None and self.knees is None:
            return x
        if self.knees is not None or not (sp.issparse(x) or self.is_sparse):
            return joined(self._blocks(x, logs), np.float32, x.shape)
        x = sp.csr_array(x)
        values = joined((block.data for block in self._blocks(x, logs)), np.float32, (x.nnz,))
        return sp.csr_array((values, x.indices, x.indptr), x.shape)

    def _encoded(self, x: Any, logs: np.ndarray) -> Any:
        if self.axes is None:
            return self._compressed(x, logs)
        blocks = (block @ self.axes - self.origin for block in self._blocks(x, logs))
        return joined(blocks, np.float32, (x.shape[0], self.axes.shape[1]))

    def _checked(self, x: Any) -> tuple[Any, np.ndarray]:
        """Return new cells with the fitted genes, and their logs, unless their scale is wrong."""
        x = with_genes(x, self.genes)
        if self.total is None:
            if x.max() > 1 and self.takes_counts not in (None, _holds_counts(x)):
                raise self._refusal(x)
        elif x.min() < 0:
            raise self._refusal(x)
        is_open = np.isnan(logs := self._logs(x))
        if self.usual is None and is_open.any():
            raise self._refusal(x)
        if self.usual is not None and (self.total is None or is_open.mean() > 0.5):
            found = cell_ranges.distance(self._figures(x, logs), self.usual)
            size = f", about {found.factor:.2g} times as large" * (self.total is None)
            if found.is_far:
                raise self._refusal(x, size)
            if found.is_unusual and self.kind != kinds.COMPONENTS:
                warnings.warn(
                    f"The new cells are unlike most of the fitted ones{size}. Unless they are of a "
                    f"few types, they are not on the scale of the model's {self._name}.",
                    stacklevel=1,
                )
        if is_open.any() and np.count_nonzero(logs[~is_open] != self.log) > len(logs) / 10:
            warnings.warn(
                f"{is_open.sum():,} cells do not show their scale, and are taken for {self._name} "
                "like the model's, though other new cells are on another scale.",
                stacklevel=1,
            )
        return x, logs

    def _refusal(self, x: Any, size: str = "") -> ValueError:
        found = kinds.kind_of(x, kinds.sample_of(x)).name
        found += f" on another scale{size}" * (found == self._name)
        return ValueError(
            f"the model was fitted on {self._name} in {self.source}, but the new cells seem to "
            f"hold {found}, which cannot be converted. Prepare them as the fitted ones were, or "
            "choose their values with --layer (layer) or --use-rep (use_rep)"
        )


def _total(x: Any, some: Any, kind: str, log: float) -> float:
    """The median cell's counts, also where they were scaled: the 1 in log(1 + x) is one count."""
    if kind in (kinds.COUNTS, kinds.FRACTIONAL):
        totals = np.concatenate([counts.totals(x[rows]) for rows in row_blocks(x)])
        return float(np.median(totals[totals > 0]))
    some = counts.unlogged(some, np.nan_to_num(counts.own_logs(some), nan=log))
    return float(np.median(counts.totals(some) / counts.units(some)))


def _knees(some: Any) -> np.ndarray:
    sizes = (channel[channel > 0] for channel in abs(_dense(some)).T)
    return np.array([np.quantile(s, _BACKGROUND) if len(s) else 1 for s in sizes], np.float32)


def _dense(x: Any) -> np.ndarray:
    return x.toarray() if sp.issparse(x) else x


def _holds_counts(x: Any) -> bool:
    """Whether the values are whole numbers from 0, and not just zeros and ones."""
    return bool(x.max() > 1 and kinds.all_whole(x))


def _some_cell_holds_counts(x: Any) -> bool:
    blocks = map(x.__getitem__, row_blocks(x))
    return any((counts.are_whole(block) & (counts.peaks(block) > 1)).any() for block in blocks)
