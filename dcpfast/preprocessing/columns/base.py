"""The types that the encodings share, and helpers for column names. Nothing here needs pandas."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol
from unicodedata import normalize

import numpy as np

TOO_MANY_FOR_CHANCE = 10  # from this many rows, the values 0, 1, 2, ... are row numbers
_ID = re.compile(
    r"(.*[\W_])?(id|key|uuid|idx)|(node|vertex|name|barcode|cell)(id)?|index|unnamed: 0|"
)


class Expression(NamedTuple):
    """Cells by genes or other measures, as raw counts or on any other scale."""

    matrix: Any
    genes: np.ndarray
    source: str = "X"  # or "raw", "layers[NAME]" or "obsm[KEY]"

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape


class Readable(NamedTuple):
    """Attributes of one kind, as people know them."""

    values: Any  # (N, F), dense or sparse. Numbers have NaN for a gap
    names: Sequence[str]  # of the columns, or else a category's values or a text's words
    kind: Literal["numbers", "counts", "category", "words"] = "numbers"  # the last two are 0 or 1
    column: str = ""  # the table's, for a category or a text
    units: Sequence[str] = ()  # one for each name, if any has one; see `units`
    texts: np.ndarray | None = None  # (N,) the cells that the words come from


class Encoding(Protocol):
    """A fitted transform from a user's columns to attributes. It finds its columns by name."""

    @property
    def notes(self) -> dict[str, str]:
        """What is done with each column."""

    @property
    def is_idle(self) -> bool:
        """Whether every column got a low weight, as no other column or link agrees with it."""

    def apply(self, x: Any) -> Any:
        """Encode new rows as the fitted ones were."""

    def blank_rows(self, x: Any) -> np.ndarray | None:
        """Mark the rows whose cells are all empty, if `apply` would make them look usual."""

    def gaps(self, x: Any) -> np.ndarray | None:
        """For a table, mark the numbers that `apply` fills in. They are its first columns."""

    def readable(self, x: Any) -> list[Readable]:
        """The values before they are standardized or reduced, for describing clusters."""

    def state(self) -> dict[str, Any]:
        """Nested lists and dicts of JSON values and numeric arrays, for a model file."""


class Encoded(NamedTuple):
    encoding: Encoding | None  # None for a matrix that is used as it is
    matrix: Any


def is_frame(x: Any) -> bool:
    return "pandas" in sys.modules and isinstance(x, sys.modules["pandas"].DataFrame)


def folded(name: object) -> str:
    """The form in which names are compared: without regard to case and spacing."""
    return " ".join(normalize("NFKC", str(name)).casefold().split())


def is_id_name(name: object) -> bool:
    return bool(_ID.fullmatch(folded(re.sub(r"(?<=[a-z])I[Dd]$", " id", str(name)))))


def numbered(names: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Tell repeated names apart: a, b, a gives (a, 1), (b, 1), (a, 2)."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]


def listed(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, names[:most])) + more
