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
import sklearn

from dcpfast.preprocessing.attributes import idf
from dcpfast.preprocessing.columns import scripts
from dcpfast.preprocessing.columns.base import Readable, folded
from dcpfast.preprocessing.columns.parsing import distinct

MAX_LEVELS, _MAX_WORDS = 64, 20_000
_TOKENIZERS = {"spaces": scripts.spaced_words, "scripts": scripts.words}
_WHOLE = re.compile(r"(-?\d+)\.0*")
_LIST, _BETWEEN_ITEMS = re.compile(r"\[(.*)\]"), re.compile(r"""(?<=['"]),? (?=['"])|, """)


@dataclass(frozen=True)
class Category:
    """One-hot encoding of the commonest values. An empty cell is a value too."""

    columns: list[str]  # one
    levels: list[str]
    shares: np.ndarray  # of the fitted rows, for each level
    n_found: int  # distinct values, with those too rare for a level
    is_bag: ClassVar[bool] = False

    @staticmethod
    def fit(name: str, codes: np.ndarray, texts: list[str]) -> tuple[Category, sp.csr_array]:
        """Take what `distinct` returns. Also return the raw values of these rows."""
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[spellings.setdefault(_canonical(text), text)] += count
        kept = {level: count for level, count in counts.most_common(MAX_LEVELS) if count > 1}
        shares = np.array([*kept.values()]) / len(codes)
        category = Category([name], [*kept], shares, len(counts))
        return category, category._one_hot(codes, texts)

    @property
    def discrete(self) -> list[str]:
        return self.columns

    @property
    def notes(self) -> dict[str, str]:
        of = f" commonest of {self.n_found:,}" * (self.n_found > len(self.levels))
        return {self.columns[0]: f"category, one-hot: the {len(self.levels)}{of} values"}

    def raw(self, frame: pd.DataFrame) -> sp.csr_array:
        codes, texts = distinct(frame[self.columns[0]])
        one_hot = self._one_hot(codes, texts)
        is_new = (np.diff(one_hot.indptr) == 0) & np.array([*map(bool, texts)], bool)[codes]
        if is_new.any() and self.n_found == len(self.levels):
            warnings.warn(
                f"Column {self.columns[0]!r}: {is_new.sum():,} cells hold values that the model "
                f"has not seen, such as {texts[codes[is_new.argmax()]][:40]!r}.",
                stacklevel=1,
            )
        return one_hot

    def readable(self, frame: pd.DataFrame) -> Readable:
        one_hot = self._one_hot(*distinct(frame[self.columns[0]]))
        return Readable(one_hot, self.levels, "category", self.columns[0])

    def scaled(self, raw: sp.csr_array) -> np.ndarray:
        centered = raw.toarray()
        centered -= self.shares.astype(np.float32)
        return centered

    def _one_hot(self, codes: np.ndarray, texts: list[str]) -> sp.csr_array:
        """Match texts to levels by ever looser forms, each only where it fits a single level."""
        levels = np.full(len(texts), -1)
        for form in (folded, _canonical, _unpadded):
            forms = Counter(map(form, self.levels))
            places = {form(v): at for at, v in enumerate(self.levels) if forms[form(v)] == 1}
            rest = np.flatnonzero(levels < 0)
            # A new 7 may be the fitted 007 read as a number, but a new 007 is never the fitted 7.
            sought = _canonical if form is _unpadded else form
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
    weights: np.ndarray  # the idf of each word
    tokenizer: str  # "spaces" in models from files of version 1
    is_bag: ClassVar[bool] = True

    @staticmethod
    def fit(name: str, codes: np.ndarray, texts: list[str]) -> tuple[Words, sp.csr_array] | None:
        """As `Category.fit`. Return None if each word is in just one row, or in all rows."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

        counter = CountVectorizer(
            analyzer=lambda text: [w for w in scripts.words(text) if w not in ENGLISH_STOP_WORDS]
        )
        try:
            counts = sp.csr_array(counter.fit_transform(texts))[codes]
        except ValueError:  # for an empty vocabulary
            return None
        rows_with = np.bincount(counts.indices)
        informative = np.flatnonzero((rows_with > 1) & (rows_with < len(codes)))
        kept = np.sort(informative[np.argsort(-rows_with[informative], kind="stable")[:_MAX_WORDS]])
        if not len(kept):
            return None
        weights = idf(len(codes), rows_with[kept])
        words = Words([name], counter.get_feature_names_out()[kept].tolist(), weights, "scripts")
        return words, words._tf_idf(counts[:, kept])

    @property
    def notes(self) -> dict[str, str]:
        return {self.columns[0]: f"text: tf-idf of {len(self.words):,} words"}

    def raw(self, frame: pd.DataFrame) -> sp.csr_array:
        codes, texts = distinct(frame[self.columns[0]])
        from sklearn.feature_extraction.text import CountVectorizer

        counter = CountVectorizer(analyzer=_TOKENIZERS[self.tokenizer], vocabulary=self.words)
        return self._tf_idf(sp.csr_array(counter.transform(texts))[codes])

    def readable(self, frame: pd.DataFrame) -> Readable:
        texts = frame[self.columns[0]].to_numpy(object)
        return Readable(self.raw(frame).sign(), self.words, "words", self.columns[0], texts=texts)

    def scaled(self, raw: sp.csr_array) -> sp.csr_array:
        return raw

    def _tf_idf(self, counts: sp.csr_array) -> sp.csr_array:
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return sklearn.preprocessing.normalize(counts).astype(np.float32)


def _canonical(text: str) -> str:
    """The same for 1.0 and 1, and for a list and its text."""
    text = folded(text)
    if items := _LIST.fullmatch(text):
        return "; ".join(item.strip("'\"") for item in _BETWEEN_ITEMS.split(items[1]))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _unpadded(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdecimal() else _canonical(text)
