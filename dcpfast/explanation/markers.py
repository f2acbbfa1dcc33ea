"""Markers: the attributes that set a cluster apart from the other nodes.

docs/explaining.md#markers gives the formula.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core.groups import indicator, members_of
from dcpfast.explanation.attributes import Attribute, Catalog
from dcpfast.explanation.sums import Sums

_ROUNDING = 1e-12  # a variance under this share of the mean square is rounding error
_FALSE_POSITIVES = 0.1  # the chance, at most, that noise gives a marker, if its means are normal
_LEAST_EFFECT = 0.1  # among many nodes, less is beyond chance too, but tells nobody anything
_APART = 0.05  # with less of its evidence within batches, a cluster is compared across them
_MIN_SUPPORT = 3  # a rare word's mean is not normal, so this many members must have the word


class Marker(NamedTuple):
    number: int  # in the catalog
    attribute: Attribute
    is_flag: bool  # whether all of its values are 0 or 1
    effect: float  # the difference of the means, in standard deviations of all nodes
    inside: float  # the cluster's mean
    outside: float  # that of all other nodes
    share_inside: float  # of the members, that have a value other than 0
    share_outside: float


class Ranking(NamedTuple):
    """A cluster's markers, the most telling first."""

    numbers: np.ndarray  # (M,)
    figures: np.ndarray  # (M, 5), the last fields of `Marker`


class _Strata(NamedTuple):
    """Groups of nodes, within which a cluster is compared with the rest. The sums are (S, F)."""

    of_parts: np.ndarray
    sizes: np.ndarray
    known: np.ndarray  # the nodes with a value. It is (S, 1) if there are no gaps
    totals: np.ndarray
    nonzero: np.ndarray
    variances: np.ndarray

    @staticmethod
    def of(sums: Sums, of_parts: np.ndarray, part_sizes: np.ndarray) -> _Strata:
        adder = indicator(of_parts, of_parts.max() + 1)
        sizes, totals = adder @ part_sizes, _dense(adder @ sums.totals)
        known = sizes[:, None] - (_dense(adder @ sums.gaps) if sums.gaps.sum() else 0)
        squares = _dense(adder @ sums.squares) / known.clip(min=1)
        variances = squares - (totals / known.clip(min=1)) ** 2
        variances *= variances > _ROUNDING * squares
        return _Strata(of_parts, sizes, known, totals, _dense(adder @ sums.nonzero), variances)

    @property
    def has_gaps(self) -> bool:
        return self.known.shape[1] > 1 or bool((self.known[:, 0] < self.sizes).any())

    def evidence(self, parts: np.ndarray, part_sizes: np.ndarray) -> float:
        """What the strata tell of the difference between these parts and the rest."""
        counts = np.bincount(self.of_parts[parts], part_sizes[parts], len(self.sizes))
        return float(counts @ (1 - counts / self.sizes))


class MarkerFinder:
    """Sums the attributes once, over the parts that all levels and batches cut the nodes into.

    Cost:
        Two passes over the stored values, and then O(F) for each cluster and batch.
    """

    def __init__(
        self, catalog: Catalog, levels: Iterable[np.ndarray], batches: np.ndarray | None
    ) -> None:
        self.catalog, parts = catalog, np.zeros((), np.int64)
        for groups in (*levels, *([] if batches is None else [batches])):
            parts = pd.factorize(parts * (int(groups.max()) + 1) + groups)[0]
        self._sizes = np.bincount(parts)
        self._nodes = np.empty(len(self._sizes), np.intp)  # one of each part
        self._nodes[parts] = np.arange(len(parts))
        sums = self._sums = Sums.of(catalog.blocks, parts, len(self._sizes))
        whole = self._whole = _Strata.of(sums, np.zeros_like(self._nodes), self._sizes)
        self._by_batch = (
            whole if batches is None else _Strata.of(sums, batches[self._nodes], self._sizes)
        )
        self.are_flags = (sums.origin == 0) & (sums.unit == 1) & (whole.totals == whole.nonzero)[0]
        self._are_numbers = catalog.are_numbers()
        # In standard errors.
        self._threshold = np.sqrt(2 * np.log(2 * len(catalog) / _FALSE_POSITIVES))

    def rankings(self, clusters: np.ndarray, n_clusters: int) -> list[Ranking]:
        """`clusters` must be one of the levels."""
        return [*map(self._ranking, members_of(clusters[self._nodes], n_clusters))]

    def markers(self, ranking: Ranking, limit: int | None = None) -> Iterator[Marker]:
        numbers, figures = (part[:limit].tolist() for part in ranking)
        for number, row in zip(numbers, figures, strict=True):
            yield Marker(number, self.catalog[number], bool(self.are_flags[number]), *row)

    def means(self, clusters: np.ndarray, n_clusters: int, numbers: list[int]) -> np.ndarray:
        """(K, numbers) plain means, whatever the batches. NaN where no member has a value."""
        adder, sums = indicator(clusters[self._nodes], n_clusters), self._sums
        totals, gaps = (_dense(adder @ part[:, numbers]) for part in (sums.totals, sums.gaps))
        known = (adder @ self._sizes)[:, None] - gaps
        return self._unscaled(totals / np.where(known > 0, known, np.nan), numbers)

    def spreads(self, numbers: list[int]) -> np.ndarray:
        """The standard deviations of all nodes."""
        return np.sqrt(self._whole.variances[0, numbers]) * self._sums.unit[numbers]

    def _ranking(self, parts: np.ndarray) -> Ranking:
        size, n = self._sizes[parts].sum(), self._sizes.sum()
        if size in (0, n):
            return Ranking(np.empty(0, np.intp), np.empty((0, 5)))
        within, overall = (s.evidence(parts, self._sizes) for s in (self._by_batch, self._whole))
        strata = self._by_batch if within > _APART * overall else self._whole
        own = strata.of_parts[parts]

        # The nodes with a value on each side, and each stratum's weight for them (Cochran, 1954).
        adder = indicator(own, len(strata.sizes))
        counts = (adder @ self._sizes[parts])[:, None]
        counts = counts - (_dense(adder @ self._sums.gaps[parts]) if strata.has_gaps else 0)
        weights = counts * (1 - counts / strata.known.clip(min=1))
        evidence = weights.sum(axis=0).clip(min=_ROUNDING)
        shares = weights / evidence
        inside, outside = (shares / side.clip(min=1) for side in (counts, strata.known - counts))

        def sides(of_parts: Any, of_strata: np.ndarray) -> np.ndarray:
            rows = of_parts[parts]
            rest = _weighted(outside, of_strata) - _weighted(outside[own], rows)
            return np.stack([_weighted(inside[own], rows), rest])

        means, variances = (
            sides(self._sums.totals, strata.totals),
            _weighted(shares, strata.variances),
        )
        effects = (means[0] - means[1]) / np.sqrt(np.where(variances > 0, variances, np.inf))
        is_marker = abs(effects) > np.maximum(self._threshold / np.sqrt(evidence), _LEAST_EFFECT)
        support = self._sums.nonzero[parts].sum(axis=0)
        is_marker &= (support >= min(size, _MIN_SUPPORT)) | (abs(means[0]) <= abs(means[1]))

        found = np.flatnonzero(is_marker)
        is_absence = (effects[found] < 0) & ~self._are_numbers[found]
        found = found[np.lexsort((-abs(effects[found]), is_absence))]
        having = sides(self._sums.nonzero, strata.nonzero)[:, found].round(12)
        means = np.where(self.are_flags[found], having, self._unscaled(means[:, found], found))
        return Ranking(found, np.c_[effects[found], means.T, having.T] + 0.0)  # no -0

    def _unscaled(self, means: np.ndarray, numbers: Any) -> np.ndarray:
        means = means + self._sums.origin[numbers]
        return np.where(abs(means) <= _ROUNDING, 0, means) * self._sums.unit[numbers]


def _weighted(weights: np.ndarray, rows: Any) -> np.ndarray:
    """Add up the rows, with a weight for each row or for each value."""
    return weights[:, 0] @ rows if weights.shape[1] == 1 else (rows * weights).sum(axis=0)


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix
