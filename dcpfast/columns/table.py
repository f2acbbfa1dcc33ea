"""Decides what each column of a table is, and joins their encodings."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast import memory
from dcpfast.arrays import check_finite
from dcpfast.columns.base import (
    TOO_MANY_FOR_CHANCE,
    Encoded,
    Expression,
    Readable,
    folded,
    is_id_name,
    listed,
)
from dcpfast.columns.measures import Measures, Parsed
from dcpfast.columns.nested import unnested
from dcpfast.columns.relevance import TELLING, column_weights
from dcpfast.columns.spelling import distinct, holds
from dcpfast.columns.topics import Topics
from dcpfast.columns.words import MOST_LEVELS, Category, Words
from dcpfast.preprocessing import SPARSE_BELOW

Block: TypeAlias = Measures | Category | Words
_KINDS: dict[str, type[Block]] = {"measures": Measures, "category": Category, "words": Words}
_FEWEST_COUNTS = 32  # columns that make a bag
_SAMPLE = 5000
_BETWEEN_WORDS = re.compile(r"\w[\s,;|]+\w")
_SMALLER = "Leave columns out, or store a wide table of numbers as a sparse .npz archive."


@dataclass(frozen=True)
class Table:
    blocks: list[Block]
    topics: list[Topics | None]  # for each bag that stands beside dense columns
    weights: np.ndarray | None  # for each encoded column, unless they are all in bags
    notes: dict[str, str]  # for every column, in the table's order

    @staticmethod
    def fit(x: Any, scale: bool, links: sp.csr_array | None) -> Encoded:
        frame = _as_frame(x)
        if not len(frame):
            raise ValueError("the table has no rows")
        memory.require(20 * frame.size, "Encoding this table", _SMALLER)
        fitted, idle = _fit_blocks(frame, scale)
        blocks, parts = [block for block, _ in fitted], [b.scaled(raw) for b, raw in fitted]
        is_mixed = not all(block.is_bag for block in blocks)
        topics = [Topics.of(part) if is_mixed and sp.issparse(part) else None for part in parts]
        notes, owners = {name: f"left out: {idle.get(name)}" for name in frame.columns}, []
        for block, part, summary in zip(blocks, parts, topics, strict=True):
            more = f", reduced to {len(summary.origin)} topics" if summary else ""
            notes |= {name: note + more for name, note in block.notes.items()}
            width = len(summary.origin) if summary else part.shape[1]
            owners += [*islice(cycle(block.columns), width)]
        matrix, weights = Table(blocks, topics, None, notes)._joined(parts, len(frame)), None
        if is_mixed and scale:
            # Beside text that has topics, a few idle numbers would outweigh all but the first.
            has_topics = any(summary and summary.stands_out for summary in topics)
            dense = [b for b in blocks if not (isinstance(b, Words) or b.is_bag)]
            tested = [name for b in dense for name in (b.columns if has_topics else b.discrete)]
            weights = column_weights(matrix, np.array(owners), np.isin(owners, tested), links)
            matrix *= weights
            for name, weight in dict(zip(owners, weights, strict=True)).items():
                notes[name] += f"; weight {weight:.2f}" * (name in tested)
        return Encoded(Table(blocks, topics, weights, notes), matrix)

    @property
    def is_idle(self) -> bool:
        """Whether nothing bears any column out."""
        return self.weights is not None and bool(self.weights.max() < TELLING)

    def apply(self, x: Any) -> Any:
        frame = self._own_columns(x)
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
            "blocks": [{"kind": kinds[type(b)], "fields": asdict(b)} for b in self.blocks],
            "topics": [topics and topics._asdict() for topics in self.topics],
            "weights": self.weights,
            "notes": [list(pair) for pair in self.notes.items()],
        }

    @staticmethod
    def restore(state: dict[str, Any]) -> Table:
        blocks = [_KINDS[block["kind"]](**block["fields"]) for block in state["blocks"]]
        topics = [topics and Topics(**topics) for topics in state["topics"]]
        return Table(blocks, topics, state["weights"], dict(state["notes"]))

    def _own_columns(self, x: Any) -> pd.DataFrame:
        """Find the fitted columns by name, in any order and letter case; in an array, by place."""
        frame = _as_frame(x)
        if not isinstance(x, pd.DataFrame | Expression):
            if frame.shape[1] != len(self.notes):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but the model is expecting "
                    f"{len(self.notes)} features as input"
                )
            return frame.set_axis([*self.notes], axis=1)
        present = {folded(name): name for name in frame.columns}
        wanted = [name for block in self.blocks for name in block.columns]
        found = [name if name in frame else present.get(folded(name)) for name in wanted]
        if missing := [name for name, other in zip(wanted, found, strict=True) if other is None]:
            raise ValueError(f"the table lacks columns that the model needs: {listed(missing)}")
        return frame[found].set_axis(wanted, axis=1)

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
    names = [str(name) for name in x.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"several columns have the same name: {listed(repeated)}")
    x = x.copy(deep=False)
    x.columns = names
    return unnested(x)


def _fit_blocks(frame: pd.DataFrame, scale: bool) -> tuple[list[tuple[Block, Any]], dict[str, str]]:
    """Return each block with its raw values, and why the other columns are left out."""
    fitted, numeric, idle = [], [], {}
    for name, column in frame.items():
        if (kind := holds(column)) != "text":
            parsed = Parsed.of(column, kind == "date")
            if reason := _why_idle(name, parsed.values):
                idle[name] = reason
            else:
                numeric.append(parsed)
        elif isinstance(found := _fit_text(name, column), str):
            idle[name] = found
        else:
            fitted.append(found)
    return [*_fit_numbers(numeric, scale), *fitted], idle


def _why_idle(name: str, values: np.ndarray) -> str | None:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not low < high:
        return "empty" if np.isnan(low) else "constant"
    counts_rows = low in (0, 1) and high - low == len(values) - 1 >= TOO_MANY_FOR_CHANCE - 1
    if (counts_rows or is_id_name(name)) and not (values % 1).any():
        return "an identifier" if pd.Index(values).is_unique else None
    return None


def _fit_text(name: str, column: pd.Series) -> tuple[Block, Any] | str:
    """Return a block with its raw values, or the reason to leave the column out."""
    codes, texts = distinct(column)
    some = [text for text in texts[:: 1 + len(texts) // _SAMPLE] if text]
    n_filled = len(codes) - np.bincount(codes)[[not text for text in texts]].sum()
    repeats = 2 * sum(map(bool, texts)) <= n_filled or len(texts) <= 2
    has_words = 2 * sum(bool(_BETWEEN_WORDS.search(text)) for text in some) > len(some)
    if has_words and (len(texts) > MOST_LEVELS or not repeats):
        return Words.fit(name, codes, texts) or "no word occurs in two rows"
    if not repeats and 2 * len(texts) > len(codes):
        return "its values hardly repeat, like identifiers"
    category, raw = Category.fit(name, codes, texts)
    return (category, raw) if len(category.levels) > 1 else "constant, or nearly"


def _fit_numbers(parsed: list[Parsed], scale: bool) -> list[tuple[Block, Any]]:
    counts = _counts({column.name: column.values for column in parsed if not column.is_date})
    groups = {
        is_bag: [c for c in parsed if (c.name in counts) == is_bag] for is_bag in (False, True)
    }
    return [Measures.fit(group, scale, is_bag) for is_bag, group in groups.items() if group]


def _counts(columns: dict[str, np.ndarray]) -> set[str]:
    """Find the columns that together make a bag, such as the counts of words or of purchases."""
    if len(columns) < _FEWEST_COUNTS:
        return set()
    filled = {name: (v > 0).mean() for name, v in columns.items() if np.fmin.reduce(v) >= 0}
    sparse = {name: share for name, share in filled.items() if share < 0.5}
    if len(sparse) < _FEWEST_COUNTS or np.mean([*sparse.values()]) >= SPARSE_BELOW:
        return set()
    return set(filled if len(sparse) >= 0.95 * len(filled) else sparse)  # with the common words
