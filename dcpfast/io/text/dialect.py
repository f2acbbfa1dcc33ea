"""The ways in which a text file may be written, and the cells that its lines then hold."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

SPACES, NO_SEPARATOR = r"\s+", "\x1f"
COLONS = "\x1e"  # stands in for MovieLens's ::, since the parser takes one character
SEPARATORS = {  # of those that fit a file equally well, the first is the rarest in text
    COLONS: "double colons",
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    ",": "commas",
    SPACES: "spaces",
    " ": "single spaces",
}
COMMENT = re.compile(r"\s*[#%]+(\s|$)")
_MARKED = re.compile(r"\s*(%|#(?!N/A|[A-Z][A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!


@dataclass(frozen=True)
class Dialect:
    """What is None is found from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    usual: Dialect | None = None  # that of a related file: the default where this one is unclear
    columns: Mapping[str, str | None] = field(default_factory=dict)  # as in `FittedInputs`


class Row(NamedTuple):
    line: int  # from 1
    last_line: int
    text: str  # of the first line
    cells: list[str]
    is_sound: bool  # whether its quotes follow the rules

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_empty(self) -> bool:
        """A quoted empty cell counts as content."""
        return not self.filled and '"' not in self.text

    @property
    def is_marked(self) -> bool:
        """Whether it begins as a comment does."""
        return bool(_MARKED.match(self.text))

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.text))


def split(lines: list[str], sep: str, start: int = 0) -> Iterator[Row]:
    """Split lines into rows. A line with a stray quote is split alone, and swallows no others."""
    csv.field_size_limit(2**31 - 1)
    options: Any = {"delimiter": sep.replace(SPACES, " "), "skipinitialspace": sep != " "}
    while (at := start) < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(map(_spaced, rest) if sep == SPACES else rest, strict=True, **options)
        with suppress(csv.Error):
            for cells in reader:
                end = start + reader.line_num
                if end > at + 1 and sep == "\t" and _are_rows(lines[at:end]):
                    raise csv.Error
                yield Row(at + 1, end, lines[at], [*map(str.strip, cells)], True)
                at = end
            return
        start, line = at + 1, _spaced(lines[at]) if sep == SPACES else lines[at]
        is_escaped, is_open = '\\"' in line, line.count('"') % 2
        lenient: Any = {"escapechar": "\\"} if is_escaped else {"quoting": csv.QUOTE_NONE * is_open}
        cells = next(csv.reader([line], **options, **lenient))
        yield Row(start, start, lines[at], [*map(str.strip, cells)], is_escaped)


def _are_rows(lines: list[str]) -> bool:
    """Databases write tabs and no quotes, so one cell may begin with a quote and another end so."""
    first, *others = {line.strip().count("\t") for line in lines}
    return not others and first * (len(lines) - 2) > 1 and "".join(lines).count('"') == 2


def _spaced(line: str) -> str:
    text = line.rstrip("\r\n")
    return (text if '"' in text else text.replace("\t", " ")).strip(" ") + line[len(text) :]
