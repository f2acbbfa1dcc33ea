"""The attributes that describe clusters: as people know them, and numbered across their blocks."""

import warnings
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.estimators.base import Estimator
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.columns.base import Encoding, Expression, Readable
from dcpfast.preprocessing.columns.expression import Genes
from dcpfast.preprocessing.containers.cells import expression
from dcpfast.preprocessing.study import StudyOptions

EMPTY = "(empty)"


def readable(encoding: Encoding | None, x: Any, names: Sequence[str] = ()) -> list[Readable]:
    """The unpacked attributes x of a model with this encoding. `names` are those of a matrix."""
    if x is None or not x.shape[1]:
        return []
    if encoding is not None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they were shown when x was encoded
            return encoding.readable(x)
    if isinstance(x, Expression):
        x, names = x.matrix, [*map(str, x.genes)]
    names = names or [*map(str, getattr(x, "columns", ()))]
    try:
        values = as_attributes(x)
    except MemoryError:  # the fit may have held only this rank's rows
        warnings.warn("The attributes do not fit in memory, so there are no markers.", stacklevel=1)
        return []
    names = names or [f"attribute {column}" for column in range(values.shape[1])]
    return [Readable(values, names, "counts" if sp.issparse(values) else "numbers")]


def genes_behind(model: Estimator, cells: Any) -> list[Readable]:
    """The genes in X, if the clusters come from a representation, whose axes tell nothing."""
    if model.use_rep in (None, "X") or cells is None or cells.X is None or not cells.n_vars:
        return []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they would be about values that the fit did not use
            genes = expression(cells, StudyOptions())
            return readable(Genes.fit(genes, bool(model.scale)).encoding, genes)
    except (ValueError, MemoryError) as error:
        warnings.warn(f"The markers name no genes: {str(error).rstrip('.')}.", stacklevel=1)
        return []


class Attribute(NamedTuple):
    name: str  # such as "mass", "island = Dream" or "abstract: graph"
    term: str  # the same without its column
    kind: str  # these three are as in `Readable`
    column: str
    unit: str


class Catalog:
    """The attributes of all blocks, in one sequence."""

    def __init__(self, blocks: list[Readable]) -> None:
        self.blocks = blocks
        self._starts = [0, *accumulate(len(block.names) for block in blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> Attribute:
        block, at = self._find(number)
        name = term = block.names[at] or EMPTY
        if block.kind == "category":
            name = f"{block.column} = {term}"
        elif block.kind == "words" and len(self.blocks) > 1:
            name = f"{block.column}: {term}"
        return Attribute(
            name, term, block.kind, block.column, block.units[at] if block.units else ""
        )

    def are_numbers(self) -> np.ndarray:
        """Marks the attributes of which a low value says as much as a high one."""
        return np.repeat([block.kind == "numbers" for block in self.blocks], np.diff(self._starts))

    def values(self, numbers: Sequence[int], nodes: np.ndarray) -> np.ndarray:
        """(nodes, numbers), dense."""
        out, places = np.empty((len(nodes), len(numbers))), np.array(numbers, np.intp)
        for block, start in zip(self.blocks, self._starts, strict=False):
            if (own := (places >= start) & (places < start + len(block.names))).any():
                if sp.issparse(block.values):
                    out[:, own] = sp.csr_array(block.values)[nodes][
                        :, places[own] - start
                    ].toarray()
                else:
                    out[:, own] = block.values[np.ix_(nodes, places[own] - start)]
        return out

    def _find(self, number: int) -> tuple[Readable, int]:
        at = bisect_right(self._starts, number) - 1
        return self.blocks[at], number - self._starts[at]
