"""Columns of categories and of free text."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize

from dcpfast.preprocessing.attributes import idf
from dcpfast.preprocessing.columns import scripts
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.parsing import distinct

MOST_LEVELS, _MOST_WORDS = 64, 20_000
_TOKENIZERS = {"spaces": scripts.spaced_words, "scripts": scripts.words}
_WHOLE = re.compile(r"(-?\d+)\.0*")
_LIST, _BETWEEN_ITEMS = re.compile(r"\[(.*)\]"), re.compile(r"""(?<=['"]),? (?=['"])|, """)


@dataclass(frozen=True)
class Category:
    """A column for each level. Having no value is a level too."""

    columns: list[str]  # one
    levels: list[str]
    shares: np.ndarray
    n_found: int
    is_bag: ClassVar[bool] = False

    @staticmethod
    def fit(name: str, codes: np.ndarray, texts: list[str]) -> tuple[Category, sp.csr_array]:
        """Also return what `raw` would."""
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[spellings.setdefault(_value(text), text)] += count
        kept = {level: count for level, count in counts.most_common(MOST_LEVELS) if count > 1}
        shares = np.array([*kept.values()]) / len(codes)
        category = Category([name], [*kept], shares, len(counts))
        return category, category._indicators(codes, texts)

    @property
    def discrete(self) -> list[str]:
        return self.columns

    @property
    def names(self) -> list[str]:
        return [f"{self.columns[0]} = {level or '(empty)'}" for level in self.levels]

    @property
    def notes(self) -> dict[str, str]:
        of = f" commonest of {self.n_found:,}" * (self.n_found > len(self.levels))
        return {self.columns[0]: f"category, one-hot: the {len(self.levels)}{of} values"}

    def raw(self, frame: pd.DataFrame) -> sp.csr_array:
        codes, texts = distinct(frame[self.columns[0]])
        indicators = self._indicators(codes, texts)
        is_new = (np.diff(indicators.indptr) == 0) & np.array([*map(bool, texts)], bool)[codes]
        if is_new.any() and self.n_found == len(self.levels):
            warnings.warn(
                f"Column {self.columns[0]!r}: {is_new.sum():,} cells hold values that the model "
                f"has not seen, such as {texts[codes[is_new.argmax()]][:40]!r}.",
                stacklevel=1,
            )
        return indicators

    def scaled(self, raw: sp.csr_array) -> np.ndarray:
        centered = raw.toarray()
        centered -= self.shares.astype(np.float32)
        return centered

    def _indicators(self, codes: np.ndarray, texts: list[str]) -> sp.csr_array:
        levels = np.full(len(texts), -1)
        for form in (folded, _value, _unpadded):
            forms = Counter(map(form, self.levels))
            places = {form(v): at for at, v in enumerate(self.levels) if forms[form(v)] == 1}
            rest = np.flatnonzero(levels < 0)
            # Zeros may have been lost since the fit, but 007 is never the fitted 7.
            sought = _value if form is _unpadded else form
            levels[rest] = [places.get(sought(texts[at]), -1) for at in rest]
        levels = levels[codes]
        known = levels >= 0
        parts = np.ones(known.sum(), np.float32), levels[known], np.r_[0, known.cumsum()]
        return sp.csr_array(parts, shape=(len(codes), len(self.levels)))


@dataclass(frozen=True)
class Words:
    """tf-idf, with damped counts and rows of unit length."""

    columns: list[str]  # one
    words: list[str]
    weights: np.ndarray
    tokenizer: str
    is_bag: ClassVar[bool] = True

    @staticmethod
    def fit(name: str, codes: np.ndarray, texts: list[str]) -> tuple[Words, sp.csr_array] | None:
        """Also return what `raw` would. Return None if no word tells anything."""
        counter = CountVectorizer(
            analyzer=lambda text: [w for w in scripts.words(text) if w not in ENGLISH_STOP_WORDS]
        )
        try:
            counts = sp.csr_array(counter.fit_transform(texts))[codes]
        except ValueError:  # for an empty vocabulary
            return None
        rows_with = np.bincount(counts.indices)
        telling = np.flatnonzero((rows_with > 1) & (rows_with < len(codes)))
        kept = np.sort(telling[np.argsort(-rows_with[telling], kind="stable")[:_MOST_WORDS]])
        if not len(kept):
            return None
        weights = idf(len(codes), rows_with[kept])
        words = Words([name], counter.get_feature_names_out()[kept].tolist(), weights, "scripts")
        return words, words._weighted(counts[:, kept])

    @property
    def names(self) -> list[str]:
        return [f"{self.columns[0]}: {word}" for word in self.words]

    @property
    def notes(self) -> dict[str, str]:
        return {self.columns[0]: f"text: tf-idf of {len(self.words):,} words"}

    def raw(self, frame: pd.DataFrame) -> sp.csr_array:
        codes, texts = distinct(frame[self.columns[0]])
        counter = CountVectorizer(analyzer=_TOKENIZERS[self.tokenizer], vocabulary=self.words)
        return self._weighted(sp.csr_array(counter.transform(texts))[codes])

    def scaled(self, raw: sp.csr_array) -> sp.csr_array:
        return raw

    def _weighted(self, counts: sp.csr_array) -> sp.csr_array:
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return normalize(counts).astype(np.float32)


def _value(text: str) -> str:
    """The same for 1.0 and 1, and for a list and its text."""
    text = folded(text)
    if items := _LIST.fullmatch(text):
        return "; ".join(item.strip("'\"") for item in _BETWEEN_ITEMS.split(items[1]))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _unpadded(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdecimal() else _value(text)
