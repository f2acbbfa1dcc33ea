"""Recognizes the rows of a fit again, from eight bytes for each."""

import numpy as np
import scipy.sparse as sp

from dcpfast.core.graph import Attributes

_BLOCK = 2**20  # values at a time
_ODD = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's multipliers


def fingerprints(x: Attributes) -> np.ndarray:
    """Hash each float32 row, alike for dense and sparse ones. Model files hold the results."""
    step = 1 + _BLOCK * x.shape[0] // (x.size + 1)
    blocks = (sp.csr_array(x[at : at + step]) for at in range(0, x.shape[0], step))
    return np.concatenate([_hashed(block) for block in blocks]).view(np.int64)


def matches_among(fitted: np.ndarray, x: Attributes) -> np.ndarray:
    """Return for each row the first one with its fingerprint in `fitted`, or -1."""
    known, firsts = np.unique(fitted, return_index=True)
    wanted = fingerprints(x)
    at = known.searchsorted(wanted).clip(max=len(known) - 1)
    return np.where(known[at] == wanted, firsts[at], -1)


def _hashed(rows: sp.csr_array) -> np.ndarray:
    keys = rows.indices.astype(np.uint64) << np.uint64(32) | rows.data.view(np.uint32)
    for multiplier in _ODD:
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(multiplier)
    sums = np.zeros(len(keys) + 1, np.uint64)
    np.cumsum(keys ^ keys >> np.uint64(31), out=sums[1:])
    return np.diff(sums[rows.indptr])
