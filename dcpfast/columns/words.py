"""Columns of categories and of free text."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize

from dcpfast.columns.base import folded
from dcpfast.columns.spelling import distinct

MOST_LEVELS, _MOST_WORDS = 64, 20_000
_WORD = r"\w\w+|\d"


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
            counts[spellings.setdefault(folded(text), text)] += count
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
        places = {folded(level): at for at, level in enumerate(self.levels)}
        levels = np.array([places.get(folded(text), -1) for text in texts])[codes]
        known = levels >= 0
        parts = np.ones(known.sum(), np.float32), levels[known], np.r_[0, known.cumsum()]
        return sp.csr_array(parts, shape=(len(codes), len(self.levels)))


@dataclass(frozen=True)
class Words:
    """tf-idf, with damped counts and rows of unit length."""

    columns: list[str]  # one
    words: list[str]
    weights: np.ndarray
    is_bag: ClassVar[bool] = True

    @staticmethod
    def fit(name: str, codes: np.ndarray, texts: list[str]) -> tuple[Words, sp.csr_array] | None:
        """Also return what `raw` would. Return None if no word tells anything."""
        counter = CountVectorizer(token_pattern=_WORD, stop_words=[*ENGLISH_STOP_WORDS])
        try:
            counts = sp.csr_array(counter.fit_transform(texts))[codes]
        except ValueError:  # for an empty vocabulary
            return None
        rows_with = np.bincount(counts.indices)
        telling = np.flatnonzero((rows_with > 1) & (rows_with < len(codes)))
        kept = np.sort(telling[np.argsort(-rows_with[telling], kind="stable")[:_MOST_WORDS]])
        if not len(kept):
            return None
        weights = 1 + np.log((1 + len(codes)) / (1 + rows_with[kept]))
        words = Words([name], counter.get_feature_names_out()[kept].tolist(), weights)
        return words, words._weighted(counts[:, kept])

    @property
    def names(self) -> list[str]:
        return [f"{self.columns[0]}: {word}" for word in self.words]

    @property
    def notes(self) -> dict[str, str]:
        return {self.columns[0]: f"text: tf-idf of {len(self.words):,} words"}

    def raw(self, frame: pd.DataFrame) -> sp.csr_array:
        codes, texts = distinct(frame[self.columns[0]])
        counter = CountVectorizer(token_pattern=_WORD, vocabulary=self.words)
        return self._weighted(sp.csr_array(counter.transform(texts))[codes])

    def scaled(self, raw: sp.csr_array) -> sp.csr_array:
        return raw

    def _weighted(self, counts: sp.csr_array) -> sp.csr_array:
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return normalize(counts).astype(np.float32)
