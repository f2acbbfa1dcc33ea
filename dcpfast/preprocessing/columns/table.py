"""Decides what each column of a table is, and joins their encodings."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.core.arrays import check_finite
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
)
from dcpfast.preprocessing.columns.measures import Measures, Parsed, runs
from dcpfast.preprocessing.columns.nested import unnested
from dcpfast.preprocessing.columns.parsing import distinct
from dcpfast.preprocessing.columns.relevance import TELLING, column_weights
from dcpfast.preprocessing.columns.scripts import word_count
from dcpfast.preprocessing.columns.topics import Topics
from dcpfast.preprocessing.columns.words import MOST_LEVELS, Category, Words

Block: TypeAlias = Measures | Category | Words
_KINDS: dict[str, type[Block]] = {"measures": Measures, "category": Category, "words": Words}
_FEWEST_COUNTS = 32  # columns that make a bag
_GLANCE, _SAMPLE = 100, 5000
_SMALLER = "Leave columns out, or store a wide table of numbers as a sparse .npz archive."


@dataclass(frozen=True)
class TableEncoding:
    blocks: list[Block]
    topics: list[Topics | None]  # for each bag that stands beside dense columns
    weights: np.ndarray | None  # for each encoded column, unless they are all in bags
    notes: dict[str, str]  # for every column, in the table's order

    @staticmethod
    def fit(x: Any, scale: bool, links: sp.csr_array | None, find_roles: bool) -> Encoded:
        frame = _as_frame(x)
        if not len(frame):
            raise ValueError("the table has no rows")
        frame = _named(unnested(frame))
        aside = roles.set_aside(frame) if find_roles else {}
        memory.require(20 * frame.size, "Encoding this table", _SMALLER)
        attributes = frame.drop(columns=[*aside]) if aside else frame
        parsed = Parsed.of(attributes, _given_mark(x), as_printed=scale and is_frame(x))
        fitted, idle = _fit_blocks(attributes, parsed, scale)
        blocks, parts = [block for block, _ in fitted], [b.scaled(raw) for b, raw in fitted]
        is_mixed = not all(block.is_bag for block in blocks)
        topics = [Topics.of(part) if is_mixed and sp.issparse(part) else None for part in parts]
        notes = {name: f"left out: {idle.get(name)}" for name in frame.columns.tolist()} | aside
        owners: list[str] = []
        for block, part, summary in zip(blocks, parts, topics, strict=True):
            more = f", reduced to {len(summary.origin)} topics" if summary else ""
            notes |= {name: note + more for name, note in block.notes.items()}
            width = len(summary.origin) if summary else part.shape[1]
            owners += [*islice(cycle(block.columns), width)]
        matrix, weights = (
            TableEncoding(blocks, topics, None, notes)._joined(parts, len(frame)),
            None,
        )
        if is_mixed and scale:
            # Beside text that has topics, a few idle numbers would outweigh all but the first.
            has_topics = any(summary and summary.stands_out for summary in topics)
            dense = [b for b in blocks if not (isinstance(b, Words) or b.is_bag)]
            tested = {name for b in dense for name in (b.columns if has_topics else b.discrete)}
            is_tested = np.array([name in tested for name in owners])
            weights = column_weights(matrix, np.array(owners), is_tested, links)
            matrix *= weights
            for name, weight in dict(zip(owners, weights.tolist(), strict=True)).items():
                notes[name] += f"; weight {weight:.2f}" * (name in tested)
        return Encoded(TableEncoding(blocks, topics, weights, notes), matrix)

    @property
    def is_idle(self) -> bool:
        """Whether nothing bears any column out."""
        return self.weights is not None and bool(self.weights.max() < TELLING)

    @property
    def marks(self) -> dict[str, str | None]:
        """The columns that it reads: with the decimal mark of plain numbers, and None for text."""
        marks = dict.fromkeys(name for block in self.blocks for name in block.columns)
        for block in (block for block in self.blocks if isinstance(block, Measures)):
            marks |= {name: mark or "." for name, mark in block.marks.items()}
        return marks

    def apply(self, x: Any) -> Any:
        frame = self._own_columns(x)
        if mark := _given_mark(x):
            frame.attrs["decimal"] = mark
        return self._joined([block.scaled(block.raw(frame)) for block in self.blocks], len(frame))

    def readable(self, x: Any) -> Readable:
        frame = self._own_columns(x)
        parts = [block.raw(frame) for block in self.blocks]
        names = [name for block in self.blocks for name in block.names]
        if any(map(sp.issparse, parts)):
            return Readable(sp.hstack([sp.csr_array(part) for part in parts], "csr"), names)
        return Readable(np.hstack([np.empty((len(frame), 0)), *parts]), names)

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

    def _own_columns(self, x: Any) -> pd.DataFrame:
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
        found = _found(frame, wanted)
        absent = {name.rpartition(" ")[0] for name in wanted if name not in found}
        vectors = _found(frame, [name for name in self._lengths if name in absent])
        sources = found | vectors
        frame = frame[[*sources.values()]].set_axis([*sources], axis=1)
        frame = frame.astype(dict.fromkeys(vectors, object)) if vectors else frame
        frame = unnested(frame, {name: self._lengths[name] for name in vectors})
        present = {*frame.columns.tolist()}
        if missing := [name for name in wanted if name not in present]:
            raise ValueError(f"the table lacks columns that the model needs: {listed(missing)}")
        return frame

    @cached_property
    def _lengths(self) -> dict[str, int]:
        """The fitted columns "v 0" to "v 9" are what a column "v" of vectors is spread over."""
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
        memory.require(4 * n_rows * width, f"A table of {width:,} encoded columns", _SMALLER)
        joined = np.empty((n_rows, width), np.float32)
        if parts:
            np.concatenate(parts, axis=1, out=joined)
        return joined if self.weights is None else np.multiply(joined, self.weights, out=joined)


def _as_frame(x: Any) -> pd.DataFrame:
    genes = None
    if isinstance(x, Expression):
        x, genes = x
    if not isinstance(x, pd.DataFrame):
        if sp.issparse(x):
            memory.require(8 * x.shape[0] * x.shape[1], "Scaling this sparse matrix", _SMALLER)
            x = x.toarray()
        if (x := np.asarray(x)).ndim != 2:
            raise ValueError(f"X must be 2-D, got the shape {x.shape}. Reshape your data")
        if x.dtype.kind == "f":
            check_finite(x, "X")
        x = pd.DataFrame(x, columns=genes)
    return _named(x)


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the columns distinct texts for names. Drop `attrs`, which each column would copy."""
    seen: Counter[str] = Counter()
    names = []
    for name in map(str, frame.columns.tolist()):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    frame = frame.copy(deep=False)
    frame.columns, frame.attrs = pd.Index(names, object), {}
    return frame


def _given_mark(x: Any) -> str | None:
    if (mark := x.attrs.get("decimal") if is_frame(x) else None) not in (None, ".", ","):
        raise ValueError(f"attrs['decimal'] must be '.' or ',', got {mark!r}")
    return mark


def _found(frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
    """The frame's column for each of these names that it has, in any letter case."""
    exact = {*frame.columns.tolist()}
    if exact.issuperset(names):
        return {name: name for name in names}
    others = {folded(name): name for name in frame.columns.tolist()}
    found = {name: name if name in exact else others.get(folded(name)) for name in names}
    return {name: other for name, other in found.items() if other is not None}


def _fit_blocks(
    frame: pd.DataFrame, parsed: Parsed, scale: bool
) -> tuple[list[tuple[Block, Any]], dict[str, str]]:
    """Return each block with its raw values, and why the other columns are left out."""
    is_plain = 0 < len(parsed.columns) == frame.shape[1] and not parsed.is_date.any()
    if is_plain and not scale and not np.isnan(parsed.values).any():  # as the array that it holds
        return [Measures.fit(parsed, scale, is_bag=False)], {}
    idle = _idle_numbers(parsed)
    is_used = np.array([name not in idle for name in parsed.columns], bool)
    is_count = _counts(parsed.values, is_used & ~parsed.is_date)
    fitted: list[tuple[Block, Any]] = [
        Measures.fit(parsed.where(group), scale, is_bag)
        for is_bag, group in [(False, is_used & ~is_count), (True, is_count)]
        if group.any()
    ]
    for name in frame.columns.difference(parsed.columns, sort=False):
        if isinstance(found := _fit_text(name, frame[name]), str):
            idle[name] = found
        else:
            fitted.append(found)
    return fitted, idle


def _idle_numbers(parsed: Parsed) -> dict[str, str]:
    names, values, n = parsed.columns, parsed.values, parsed.values.shape[1]
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    reasons = np.where(np.isnan(low), "empty", "constant").tolist()
    idle = {names[at]: reasons[at] for at in np.flatnonzero(~(low < high))}
    counts_rows = np.isin(low, (0, 1)) & (high - low == n - 1) & (n >= TOO_MANY_FOR_CHANCE)
    some = np.sort(values[:, :_GLANCE])
    for at in np.flatnonzero((low < high) & np.diff(some).all(axis=1) & ~(some % 1).any(axis=1)):
        is_named = is_id_name(names[at]) or roles.is_serial_name(names[at])
        is_whole = (counts_rows[at] or is_named) and not (values[at] % 1).any()
        if is_whole and pd.Index(values[at]).is_unique:
            idle[names[at]] = "an identifier"
    return idle


def _fit_text(name: str, column: pd.Series) -> tuple[Block, Any] | str:
    """Return a block with its raw values, or the reason to leave the column out."""
    codes, texts = distinct(column)
    some = [text for text in texts[:: 1 + len(texts) // _SAMPLE] if text]
    n_filled = len(codes) - np.bincount(codes)[[not text for text in texts]].sum()
    repeats = 2 * sum(map(bool, texts)) <= n_filled or len(texts) <= 2
    has_words = 2 * sum(word_count(text) >= 2 for text in some) > len(some)
    if has_words and (len(texts) > MOST_LEVELS or not repeats):
        return Words.fit(name, codes, texts) or "no word occurs in two rows"
    if not repeats and 2 * len(texts) > len(codes):
        return "its values hardly repeat, like identifiers"
    category, raw = Category.fit(name, codes, texts)
    return (category, raw) if len(category.levels) > 1 else "constant, or nearly"


def _counts(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Find the columns that together make a bag, such as the counts of words or of purchases."""
    if among.sum() < _FEWEST_COUNTS:
        return np.zeros_like(among)
    filled = np.concatenate([(values[run] > 0).mean(axis=1) for run in runs(values.shape)])
    among = among & (np.fmin.reduce(values, axis=1) >= 0)
    sparse = among & (filled < 0.5)
    if sparse.sum() < _FEWEST_COUNTS or filled[sparse].mean() >= SPARSE_BELOW:
        return np.zeros_like(among)
    return among if sparse.sum() >= 0.95 * among.sum() else sparse  # with the common words
