"""Decides what each column of a table is, and joins their encodings.

A block encodes columns of one kind, in two steps: `raw` reads them in their own units, and `scaled`
makes attributes of that. A bag is a block of many sparse columns, such as the counts of words.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.core.arrays import check_finite
from dcpfast.core.mapped import row_blocks
from dcpfast.preprocessing.attributes import SPARSE_BELOW
from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import (
    TOO_MANY_FOR_CHANCE,
    Encoded,
    Expression,
    Readable,
    folded,
    is_frame,
    is_id_name,
    listed,
    numbered,
)
from dcpfast.preprocessing.columns.measures import Measures, parse_table
from dcpfast.preprocessing.columns.nested import unnested
from dcpfast.preprocessing.columns.parsing import distinct
from dcpfast.preprocessing.columns.relevance import column_weights
from dcpfast.preprocessing.columns.scripts import word_count
from dcpfast.preprocessing.columns.topics import Topics
from dcpfast.preprocessing.columns.words import MAX_LEVELS, Category, Words

Block: TypeAlias = Measures | Category | Words
_KINDS: dict[str, type[Block]] = {"measures": Measures, "category": Category, "words": Words}
_MIN_BAG_COLUMNS = 32
_LOW_WEIGHT = 0.3  # under which a column counts as uninformative
_HEAD_ROWS, _SAMPLE = 100, 5000
_REMEDY = "Leave columns out, or store a wide table of numbers as a sparse .npz archive."


@dataclass(frozen=True)
class TableEncoding:
    blocks: list[Block]
    topics: list[Topics | None]  # for each block; only a bag beside dense columns has them
    weights: np.ndarray | None  # for each encoded column, unless they are all in bags
    notes: dict[str, str]  # for every column, in the table's order

    @staticmethod
    def fit(x: Any, scale: bool, links: sp.csr_array | None, find_roles: bool) -> Encoded:
        frame = _as_frame(x)
        if not len(frame):
            raise ValueError("the table has no rows")
        frame = _with_unique_names(unnested(frame))
        aside = roles.set_aside(frame) if find_roles else {}
        memory.require(20 * frame.size, "Encoding this table", _REMEDY)
        attributes = frame.drop(columns=[*aside]) if aside else frame
        fitted, unused = _fit_blocks(attributes, scale, _given_mark(x), scale and is_frame(x))
        blocks, parts = [block for block, _ in fitted], [b.scaled(raw) for b, raw in fitted]
        is_mixed = not all(block.is_bag for block in blocks)
        topics = [Topics.fit(part) if is_mixed and sp.issparse(part) else None for part in parts]
        notes = {name: f"left out: {unused.get(name)}" for name in frame.columns.tolist()} | aside
        owners: list[str] = []  # the table's column for each encoded one
        for block, part, reduced in zip(blocks, parts, topics, strict=True):
            width = len(reduced.origin) if reduced else part.shape[1]
            more = f", reduced to {width} topics" if reduced else ""
            notes |= {name: note + more for name, note in block.notes.items()}
            owners += islice(cycle(block.columns), width)
        unweighted = TableEncoding(blocks, topics, None, notes)
        matrix = unweighted._joined(parts, len(frame))
        if not (is_mixed and scale):
            return Encoded(unweighted, matrix)

        # Beside text with topics, all numbers are tested: a few that are noise would outweigh
        # every topic but the first.
        has_topics = any(reduced and reduced.stands_out for reduced in topics)
        dense = [b for b in blocks if not (isinstance(b, Words) or b.is_bag)]
        tested = {name for b in dense for name in (b.columns if has_topics else b.discrete)}
        is_tested = np.array([name in tested for name in owners])
        weights = column_weights(matrix, np.array(owners), is_tested, links)
        matrix *= weights
        for name, weight in dict(zip(owners, weights.tolist(), strict=True)).items():
            notes[name] += f"; weight {weight:.2f}" * (name in tested)
        return Encoded(replace(unweighted, weights=weights, notes=notes), matrix)

    @property
    def is_idle(self) -> bool:
        return self.weights is not None and bool(self.weights.max() < _LOW_WEIGHT)

    @property
    def marks(self) -> dict[str, str | None]:
        """The columns that it reads: with the decimal mark of plain numbers, and None for text."""
        marks = dict.fromkeys(name for block in self.blocks for name in block.columns)
        for block in (block for block in self.blocks if isinstance(block, Measures)):
            for at in np.flatnonzero(~block.is_date):
                marks[block.columns[at]] = block.conventions[at] or "."
        return marks

    def apply(self, x: Any) -> Any:
        frame = self._fitted_columns(x)
        return self._joined([block.scaled(block.raw(frame)) for block in self.blocks], len(frame))

    def blank_rows(self, x: Any) -> np.ndarray:
        frame = self._fitted_columns(x)
        rows = np.arange(len(frame))
        for name in (name for block in self.blocks for name in block.columns if len(rows)):
            cells = frame[name].iloc[rows]
            if cells.dtype.kind == "O":
                codes, texts = distinct(cells)
                rows = rows[np.array([not text for text in texts], bool)[codes]]
            else:
                rows = rows[cells.isna().to_numpy()]
        return np.bincount(rows, minlength=len(frame)) > 0

    def gaps(self, x: Any) -> np.ndarray:
        frame, first = self._fitted_columns(x), self.blocks[0]
        if not isinstance(first, Measures) or first.is_bag:
            return np.zeros((len(frame), 0), bool)
        return np.isnan(first.parse(frame[first.columns], is_new=True)).T

    def readable(self, x: Any) -> list[Readable]:
        frame = self._fitted_columns(x)
        return [block.readable(frame) for block in self.blocks]

    def state(self) -> dict[str, Any]:
        """The fields of the blocks and topics are keys in model files, so their names stay."""
        kinds = {kind: name for name, kind in _KINDS.items()}
        return {
            "kind": "table",
            "blocks": [{"kind": kinds[type(b)], "fields": vars(b).copy()} for b in self.blocks],
            "topics": [topics and topics._asdict() for topics in self.topics],
            "weights": self.weights,
            "notes": [list(pair) for pair in self.notes.items()],
        }

    @staticmethod
    def restore(state: dict[str, Any]) -> TableEncoding:
        blocks = [_KINDS[block["kind"]](**block["fields"]) for block in state["blocks"]]
        topics = [topics and Topics(**topics) for topics in state["topics"]]
        return TableEncoding(blocks, topics, state["weights"], dict(state["notes"]))

    def _fitted_columns(self, x: Any) -> pd.DataFrame:
        """Find the fitted columns by name, in any order and letter case; in an array, by place."""
        frame = _as_frame(x)
        wanted = [name for block in self.blocks for name in block.columns]
        is_numbered = is_frame(x) and x.columns.equals(pd.RangeIndex(x.shape[1]))
        if not isinstance(x, pd.DataFrame | Expression) or (is_numbered and "0" not in self.notes):
            frame = unnested(frame) if frame.shape[1] < len(self.notes) else frame
            if frame.shape[1] != len(self.notes):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but the model is expecting "
                    f"{len(self.notes)} features as input"
                )
            frame.columns = [*self.notes]
        found = _match_names(frame, wanted)
        # A missing column "v 3" may be inside a column "v" of vectors.
        absent = {name.rpartition(" ")[0] for name in wanted if name not in found}
        vectors = _match_names(frame, [name for name in self._vector_lengths if name in absent])
        sources = found | vectors
        frame = frame[[*sources.values()]].set_axis([*sources], axis=1)
        frame = frame.astype(dict.fromkeys(vectors, object)) if vectors else frame
        frame = unnested(frame, {name: self._vector_lengths[name] for name in vectors})
        present = {*frame.columns.tolist()}
        if missing := [name for name in wanted if name not in present]:
            raise ValueError(f"the table lacks columns that the model needs: {listed(missing)}")
        if mark := _given_mark(x):
            frame.attrs["decimal"] = mark
        return frame

    @cached_property
    def _vector_lengths(self) -> dict[str, int]:
        """The fitted columns "v 0" to "v 9" come from a column "v" of vectors of length 10."""
        lengths: dict[str, int] = {}
        for name in self.notes:
            source, _, place = name.rpartition(" ")
            if source and place == str(lengths.get(source, 0)):
                lengths[source] = int(place) + 1
        return lengths

    def _joined(self, parts: list[Any], n_rows: int) -> Any:
        if parts and all(block.is_bag for block in self.blocks):
            return sp.hstack(parts, "csr")
        pairs = zip(parts, self.topics, strict=True)
        parts = [topics.apply(part) if topics else part for part, topics in pairs]
        width = sum(part.shape[1] for part in parts)
        memory.require(4 * n_rows * width, f"A table of {width:,} encoded columns", _REMEDY)
        joined = np.empty((n_rows, width), np.float32)
        if parts:
            np.concatenate(parts, axis=1, out=joined)
        return joined if self.weights is None else np.multiply(joined, self.weights, out=joined)


def _as_frame(x: Any) -> pd.DataFrame:
    genes = None
    if isinstance(x, Expression):
        x, genes = x.matrix, x.genes
    if not isinstance(x, pd.DataFrame):
        if sp.issparse(x):
            memory.require(8 * x.shape[0] * x.shape[1], "Scaling this sparse matrix", _REMEDY)
            x = x.toarray()
        if (x := np.asarray(x)).ndim != 2:
            raise ValueError(f"X must be 2-D, got the shape {x.shape}. Reshape your data")
        if x.dtype.kind == "f":
            check_finite(x, "X")
        x = pd.DataFrame(x, columns=genes)
    return _with_unique_names(x)


def _with_unique_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Also make strings of the names, and drop `attrs`, which pandas copies for each column."""
    pairs = numbered(map(str, frame.columns.tolist()))
    names = [name if count == 1 else f"{name} ({count})" for name, count in pairs]
    frame = frame.copy(deep=False)
    frame.columns, frame.attrs = pd.Index(names, object), {}
    return frame


def _given_mark(x: Any) -> str | None:
    if (mark := x.attrs.get("decimal") if is_frame(x) else None) not in (None, ".", ","):
        raise ValueError(f"attrs['decimal'] must be '.' or ',', got {mark!r}")
    return mark


def _match_names(frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
    """The frame's column for each of these names that it has, in any letter case."""
    exact = {*frame.columns.tolist()}
    if exact.issuperset(names):
        return {name: name for name in names}
    others = {folded(name): name for name in frame.columns.tolist()}
    found = {name: name if name in exact else others.get(folded(name)) for name in names}
    return {name: other for name, other in found.items() if other is not None}


def _fit_blocks(
    frame: pd.DataFrame, scale: bool, mark: str | None, as_printed: bool
) -> tuple[list[tuple[Block, Any]], dict[str, str]]:
    """Return each block with its raw values, and why the other columns are left out."""
    parser, values = parse_table(frame, mark, as_printed)
    is_plain = 0 < len(values) == frame.shape[1] and not parser.is_date.any()
    if is_plain and not scale and not np.isnan(values).any():  # encoded like its array
        return [Measures.fit(parser, values, scale, is_bag=False)], {}
    unused = _unused_numbers(parser.columns, values)
    is_used = np.array([name not in unused for name in parser.columns], bool)
    in_bag = _bag_columns(values, is_used & ~parser.is_date)
    fitted: list[tuple[Block, Any]] = [
        Measures.fit(parser.select(group), values if group.all() else values[group], scale, is_bag)
        for is_bag, group in [(False, is_used & ~in_bag), (True, in_bag)]
        if group.any()
    ]
    for name in frame.columns.difference(parser.columns, sort=False):
        if isinstance(found := _fit_text(name, frame[name]), str):
            unused[name] = found
        else:
            fitted.append(found)
    return fitted, unused


def _unused_numbers(names: list[str], values: np.ndarray) -> dict[str, str]:
    """The columns of numbers that are left out, with the reason for each."""
    n = values.shape[1]
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    reasons = np.where(np.isnan(low), "empty", "constant").tolist()
    unused = {names[at]: reasons[at] for at in np.flatnonzero(~(low < high))}
    is_row_number = np.isin(low, (0, 1)) & (high - low == n - 1) & (n >= TOO_MANY_FOR_CHANCE)
    some = np.sort(values[:, :_HEAD_ROWS])
    for at in np.flatnonzero((low < high) & np.diff(some).all(axis=1) & ~(some % 1).any(axis=1)):
        is_named = is_id_name(names[at]) or roles.is_serial_name(names[at])
        is_whole = (is_row_number[at] or is_named) and not (values[at] % 1).any()
        if is_whole and pd.Index(values[at]).is_unique:
            unused[names[at]] = "an identifier"
    return unused


def _fit_text(name: str, column: pd.Series) -> tuple[Block, Any] | str:
    """Return a block with its raw values, or the reason to leave the column out."""
    codes, texts = distinct(column)
    some = [text for text in texts[:: 1 + len(texts) // _SAMPLE] if text]
    n_filled = len(codes) - np.bincount(codes)[[not text for text in texts]].sum()
    repeats = 2 * sum(map(bool, texts)) <= n_filled or len(texts) <= 2
    has_words = 2 * sum(word_count(text) >= 2 for text in some) > len(some)
    if has_words and (len(texts) > MAX_LEVELS or not repeats):
        return Words.fit(name, codes, texts) or "no word occurs in two rows"
    if not repeats and 2 * len(texts) > len(codes):
        return "its values hardly repeat, like identifiers"
    category, raw = Category.fit(name, codes, texts)
    return (category, raw) if len(category.levels) > 1 else "constant, or nearly"


def _bag_columns(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Find the columns that together make a bag, such as the counts of words or of purchases."""
    if among.sum() < _MIN_BAG_COLUMNS:
        return np.zeros_like(among)
    filled = np.concatenate([(values[rows] > 0).mean(axis=1) for rows in row_blocks(values)])
    among = among & (np.fmin.reduce(values, axis=1) >= 0)
    sparse = among & (filled < 0.5)
    if sparse.sum() < _MIN_BAG_COLUMNS or filled[sparse].mean() >= SPARSE_BELOW:
        return np.zeros_like(among)
    # A few dense columns among many sparse ones are the common words, and join the bag.
    return among if sparse.sum() >= 0.95 * among.sum() else sparse
