"""What the user gives `explain` beside X: columns by name, or a value for each node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns.base import folded, is_frame, listed
from dcpfast.preprocessing.columns.compared import Compared, compared
from dcpfast.preprocessing.containers.values import is_a, plain


class UserColumns:
    """The columns that the user may name: those of frames, of `obs`, or of a graph's nodes."""

    def __init__(self, sources: list[Any], graph: Any, n: int) -> None:
        tables = (s.obs if is_a(s, "anndata", "AnnData") else s for s in sources)
        self._frames, self._n = [*filter(is_frame, tables)], n
        if graph is not None:
            nodes = [*graph] if {*graph} != {*range(n)} else [*range(n)]  # as `fit` orders them
            index = pd.Index(nodes, tupleize_cols=False)
            self._frames.insert(0, pd.DataFrame([graph.nodes[node] for node in nodes], index))

    def find(self, name: object) -> pd.Series | None:
        for form in () if name is None else (str, folded):
            for frame in self._frames:
                for at, column in enumerate(frame.columns.tolist()):
                    if form(column) == form(name):
                        return frame.iloc[:, at]
        return None

    def take(self, wanted: Any, argument: str) -> pd.Series:
        """A column by its name, or the values that are given in its place."""
        if not np.isscalar(wanted):
            values = self._in_order(wanted)
            require_rows(len(values), self._n, argument)
            return values
        if (column := self.find(wanted)) is None:
            names = [name for frame in self._frames for name in frame.columns]
            have = listed(names, 30) or "none"
            raise ValueError(f"{argument}: there is no column {wanted!r}; there are {have}")
        return column

    def ids(self, column: str | None) -> np.ndarray:
        if (found := self.find(column)) is not None:
            return found.to_numpy()
        return self._frames[0].index.to_numpy() if self._frames else np.arange(self._n)

    def compared(self, wanted: Any) -> list[Compared]:
        if is_frame(wanted := plain(wanted) if is_a(wanted, "polars", "DataFrame") else wanted):
            wanted = dict(wanted.items())
        if isinstance(wanted, Mapping) and not all(map(np.isscalar, wanted.values())):
            columns = [self.take(values, "compare").rename(key) for key, values in wanted.items()]
        elif isinstance(wanted, list | tuple) and self._are_names(wanted):
            columns = [self.take(one, "compare") for one in wanted]
        else:
            columns = [] if wanted is None else [self.take(wanted, "compare")]
        return [compared(c.rename("value") if c.name is None else c) for c in columns]

    def _in_order(self, values: Any) -> pd.Series:
        """A series or a dict goes by its labels, and may lack some nodes."""
        values = pd.Series(values) if isinstance(values, Mapping) else values
        if not isinstance(values, pd.Series):
            return pd.Series(plain(values))
        index, own = self._frames[0].index if self._frames else None, values.index
        is_labeled = index is not None and own.is_unique and not isinstance(own, pd.RangeIndex)
        return (
            values.reindex(index)
            if is_labeled and own.isin(index).all()
            else aligned(values, index)
        )

    def _are_names(self, wanted: Sequence[Any]) -> bool:
        return len(wanted) != self._n or all(self.find(one) is not None for one in wanted)


def index_of(rows: Any) -> pd.Index | None:
    if is_a(rows, "anndata", "AnnData"):
        return rows.obs_names
    return rows.index if isinstance(rows, pd.DataFrame | pd.Series) else None


def aligned(rows: Any, index: pd.Index | None) -> Any:
    """A frame, a series or cells go by their labels, if they have all of these."""
    own = index_of(rows)
    if index is None or own is None or not own.is_unique or own.equals(index):
        return rows
    if (places := own.get_indexer(index)).min() < 0:
        return rows
    return rows.iloc[places] if hasattr(rows, "iloc") else rows[places]


def require_rows(found: int, n: int, argument: str) -> None:
    if found != n:
        raise ValueError(f"{argument} must cover the {n:,} fitted nodes, but it has {found:,}")
