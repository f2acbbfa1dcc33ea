"""Turns a user's own columns into attributes, in a way that a model keeps for new rows."""

from typing import Any

from dcpfast.columns.base import Encoded, Encoding, Expression, is_frame
from dcpfast.columns.expression import Genes


def encode(x: Any, scale: str | bool, links: Any = None) -> Encoded:
    """Fit the encoding that x needs. With scale="auto", plain numbers are used as they are.

    `links` are undirected, as CSR.
    """
    if isinstance(x, Expression):
        return Genes.fit(x, bool(scale))
    is_scaled = bool(scale) and scale != "auto"
    if x is None or not (is_scaled or (is_frame(x) and not _holds_plain_numbers(x))):
        return Encoded(None, x)
    from dcpfast.columns.table import Table  # only now, so that arrays do not wait for pandas

    return Table.fit(x, bool(scale), links)


def restore_encoding(state: dict[str, Any]) -> Encoding:
    if state["kind"] == "genes":
        return Genes.restore(state)
    from dcpfast.columns.table import Table

    return Table.restore(state)


def upgraded_encoding(state: dict[str, Any]) -> dict[str, Any]:
    """The state of an encoding in a model file of version 1, as it is stored today."""
    return state


def _holds_plain_numbers(frame: Any) -> bool:
    return all(dtype.kind in "biuf" for dtype in frame.dtypes) and not frame.isna().any(axis=None)
