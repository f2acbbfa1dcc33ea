"""Keeps a column with a few values, such as a year or a flag, from deciding the clusters alone.

Any such column cuts the rows into groups with clean gaps between them, which is what a clustering
looks for. So it counts only as far as the other columns or the links bear it out.
"""

import numpy as np
import scipy.sparse as sp

_SAMPLE, _MOST_COLUMNS = 10_000, 2000
_LEAST, _TELLING = 0.1, 0.3


def column_weights(
    x: np.ndarray, owners: np.ndarray, is_tested: np.ndarray, links: sp.csr_array | None
) -> np.ndarray:
    """Return a weight for each column of x: 1, unless it is tested.

    The columns that have one owner come from one column of the table, and get one weight.
    """
    weights = np.ones(x.shape[1], np.float32)
    if not is_tested.any() or x.shape[1] > _MOST_COLUMNS:
        return weights
    rows = x[:: 1 + len(x) // _SAMPLE].astype(np.float64)
    origin = rows.mean(axis=0)
    covariance = (rows - origin).T @ (rows - origin) / len(rows)
    by_all = _explained(covariance, owners, owners[is_tested], len(rows))
    among = covariance[np.ix_(is_tested, is_tested)]
    by_tested = _explained(among, owners[is_tested], owners[is_tested], len(rows))
    along_links = _link_covariances(x, origin, links)
    for owner in by_all:
        own = owners == owner
        by_links = 2 * along_links[own].sum() / (covariance.diagonal()[own].sum() + 1e-9)
        # What measurements explain, they also carry themselves, so that share counts for less.
        weights[own] = np.clip(max(by_all[owner] ** 2, by_tested[owner], by_links), _LEAST, 1)
    if links is not None and links.nnz and weights.max() < _TELLING:
        weights[:] = 0  # or, as the only columns, they would overrule the links
    return weights


def _explained(
    covariance: np.ndarray, owners: np.ndarray, wanted: np.ndarray, n_rows: int
) -> dict[str, float]:
    """The share of each wanted owner's variance that the others explain: an adjusted R squared."""
    variances = covariance.diagonal() + 1e-9
    precision = np.linalg.inv(covariance + np.diag(1e-4 * variances))  # one-hot rows sum to 1
    shares = {}
    for owner in np.unique(wanted):
        own = np.flatnonzero(owners == owner)
        spare = n_rows - 1 - (len(owners) - len(own))  # the regression's degrees of freedom
        left = np.linalg.inv(precision[np.ix_(own, own)]).trace() / variances[own].sum()
        shares[owner] = max(1 - left * n_rows / spare, 0) if 2 * spare > n_rows else 0
    return shares


def _link_covariances(x: np.ndarray, origin: np.ndarray, links: sp.csr_array | None) -> np.ndarray:
    """Each column's covariance between the two ends of a link."""
    if links is None or not links.nnz:
        return np.zeros(x.shape[1])
    some = np.arange(0, links.nnz, 1 + links.nnz // _SAMPLE)
    sources = x[np.searchsorted(links.indptr, some, side="right") - 1] - origin
    targets = x[links.indices[some]] - origin
    return (sources * targets).mean(axis=0) - sources.mean(axis=0) * targets.mean(axis=0)
