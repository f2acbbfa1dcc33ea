"""How new nodes are spread over the clusters, beside the fitted ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from dcpfast.estimators.inspection import UNFIT
from dcpfast.explanation.findings import Findings, Trained

_FALSE_ALARMS = 0.01  # the chance, at most, that any cluster is marked though nothing has changed


class Shift(NamedTuple):
    """All but the last are (K,)."""

    then: np.ndarray  # shares
    counts: np.ndarray  # of the new nodes
    now: np.ndarray
    is_clear: np.ndarray  # whether the two differ by more than chance would make them
    unfit: np.ndarray  # how many of its new nodes fit no cluster
    strays: np.ndarray  # those nodes, the least typical first

    @staticmethod
    def of(findings: Findings, trained: Trained) -> Shift:
        before = trained.sizes
        after = np.bincount(findings.clusters[trained.is_new], minlength=len(before))
        n, m = before.sum(), after.sum()
        # Without a change, each of a cluster's members is a new one with the same chance.
        both, chance = before + after, m / (n + m)
        tails = (
            scipy.special.bdtr(after, both, chance),
            scipy.special.bdtr(before, both, 1 - chance),
        )
        is_clear = 2 * len(before) * np.minimum(*tails) < _FALSE_ALARMS
        strays = np.flatnonzero((findings.typicality < UNFIT) & trained.is_new)
        strays = strays[np.argsort(findings.typicality[strays], kind="stable")]
        unfit = np.bincount(findings.clusters[strays], minlength=len(before))
        return Shift(before / n, after, after / max(m, 1), is_clear, unfit, strays)
