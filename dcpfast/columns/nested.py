"""Columns whose cells hold lists."""

import numpy as np
import pandas as pd


def unnested(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each place in a column of vectors a column of its own, and join other lists as text."""
    parts = {
        name: _flat(frame[name]) for name in frame.columns[[d.kind == "O" for d in frame.dtypes]]
    }
    if all(part is None for part in parts.values()):
        return frame
    return pd.concat([frame[n] if parts.get(n) is None else parts[n] for n in frame], axis=1)


def _flat(column: pd.Series) -> pd.Series | pd.DataFrame | None:
    some = column.iloc[:: 1 + len(column) // 100].tolist()
    if not any(isinstance(cell, list | tuple | set | np.ndarray) for cell in some):
        return None
    cells = [np.ravel(sorted(c, key=str) if isinstance(c, set) else c) for c in column.tolist()]
    if len({cell.shape for cell in cells}) == 1 and (rows := np.stack(cells)).dtype.kind == "f":
        return pd.DataFrame(rows, column.index).add_prefix(f"{column.name} ")
    texts = ["; ".join(map(str, cell[~pd.isna(cell)])) for cell in cells]
    return pd.Series(texts, column.index, object, column.name)
