"""Gene expression: normalizes raw counts, and finds the genes of new cells by name."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from dcpfast import preprocessing
from dcpfast.columns.base import Encoded, Expression, Readable, is_frame, listed


@dataclass(frozen=True)
class Genes:
    genes: list[str]
    total: float | None  # what a cell's counts are scaled to; None if they came normalized

    @staticmethod
    def fit(cells: Expression, scale: bool) -> Encoded:
        x, total = preprocessing.attributes(cells.matrix), None
        if scale and _holds_counts(x):
            totals = x.sum(axis=1, dtype=np.float64)
            total = float(np.median(totals[totals > 0]))
        genes = Genes([str(gene) for gene in cells.genes], total)
        return Encoded(genes, genes._normalized(x))

    @property
    def notes(self) -> dict[str, str]:
        if self.total is None:
            return {"X": "used as it is"}
        return {"X": f"raw counts: scaled to {self.total:,.0f} for each cell, then log(1 + x)"}

    def apply(self, x: Any) -> Any:
        if is_frame(x):
            x = Expression(x.to_numpy(), x.columns.to_numpy())
        if isinstance(x, Expression):
            x = self._aligned(preprocessing.attributes(x.matrix), [str(gene) for gene in x.genes])
        x = preprocessing.attributes(x)
        if x.shape[1] != len(self.genes):
            raise ValueError(f"X has {x.shape[1]} genes, but the model has {len(self.genes)}")
        if self.total is not None and x.max() > 1 and not _holds_counts(x):
            raise ValueError("the model was fitted on raw counts, but X holds other values")
        return self._normalized(x)

    def readable(self, x: Any) -> Readable:
        return Readable(self.apply(x), self.genes)

    def state(self) -> dict[str, Any]:
        return {"kind": "genes", "genes": self.genes, "total": self.total}

    @staticmethod
    def restore(state: dict[str, Any]) -> Genes:
        return Genes(list(state["genes"]), state["total"])

    def _normalized(self, x: Any) -> Any:
        if self.total is None:
            return x
        x = normalize(x, "l1") * np.float32(self.total)
        return x.log1p() if sp.issparse(x) else np.log1p(x)

    def _aligned(self, x: Any, genes: list[str]) -> Any:
        if genes == self.genes:
            return x
        places = {gene: at for at, gene in enumerate(_numbered(genes))}
        found = np.array([places.get(gene, -1) for gene in _numbered(self.genes)])
        if missing := [self.genes[at] for at in np.flatnonzero(found < 0)]:
            lack = f"{len(missing):,} of the model's {len(found):,} genes ({listed(missing)})"
            if 2 * len(missing) > len(found):
                raise ValueError(f"X lacks {lack}")
            warnings.warn(f"X lacks {lack}; they are taken as 0.", stacklevel=1)
        kept = np.flatnonzero(found >= 0)
        ones = np.ones(len(kept), np.float32)
        return x @ sp.csr_array((ones, (found[kept], kept)), shape=(len(genes), len(found)))


def _numbered(genes: list[str]) -> list[tuple[str, int]]:
    """Gene symbols may repeat."""
    seen: Counter[str] = Counter()
    keys = []
    for gene in genes:
        keys.append((gene, seen[gene]))
        seen[gene] += 1
    return keys


def _holds_counts(x: Any) -> bool:
    values = x.data if sp.issparse(x) else x
    return bool(values.max(initial=0) > 1 and values.min() >= 0 and not (values % 1).any())
