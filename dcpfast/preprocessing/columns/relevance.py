"""Weights the discrete columns of a table, so that a year or a flag does not decide the clusters.

Any such column splits the rows into well separated groups, which is what a clustering looks for.
So its weight is high only if the other columns predict it, or if linked nodes share its value.

A table's column may be encoded as several, such as one-hot. `owners` names the table's column for
each encoded one.
"""

from itertools import combinations

import numpy as np
import scipy.sparse as sp

_SAMPLE, _MAX_COLUMNS = 10_000, 2000
_MIN_WEIGHT = 0.1
_REDUNDANT = 0.95  # the share of a column's variance that one other column explains
_MAX_PAIRED = 50  # columns, up to which all pairs are compared


def column_weights(
    x: np.ndarray, owners: np.ndarray, is_tested: np.ndarray, links: sp.csr_array | None
) -> np.ndarray:
    """Return a weight for each column of x: 1 unless it is tested, and the same for one owner."""
    weights = np.ones(x.shape[1], np.float32)
    if not is_tested.any() or x.shape[1] > _MAX_COLUMNS:
        return weights
    rows = x[:: 1 + len(x) // _SAMPLE].astype(np.float64)
    origin = rows.mean(axis=0)
    covariance = (rows - origin).T @ (rows - origin) / len(rows)
    sources = _redundant(covariance, owners, is_tested, len(rows))
    is_kept = np.isin(owners, [*sources], invert=True)
    by_all = _explained(covariance, owners, is_kept, is_kept & is_tested, len(rows))
    by_tested = _explained(covariance, owners, is_kept & is_tested, is_kept & is_tested, len(rows))
    along_links = _link_covariances(x, origin, links)
    for owner in np.unique(owners[is_tested]):
        own, source = owners == owner, owner
        while source in sources:
            source = sources[source]
        by_links = 2 * along_links[own].sum() / (covariance.diagonal()[own].sum() + 1e-9)
        # Squared, because untested columns that predict this one already carry its information.
        support = max(by_all[source] ** 2, 2 * np.sqrt(by_tested[source]), by_links)
        weights[own] = np.clip(support, _MIN_WEIGHT, 1)
    return weights


def _redundant(
    covariance: np.ndarray, owners: np.ndarray, is_tested: np.ndarray, n_rows: int
) -> dict[str, str]:
    """Map each column that another one determines (a currency) to that other (a country)."""
    sources: dict[str, str] = {}
    tested = np.unique(owners[is_tested])
    for one, other in combinations(tested if len(tested) <= _MAX_PAIRED else [], 2):
        if one not in sources and other not in sources:
            pair = np.isin(owners, [one, other])
            shares = _explained(covariance, owners, pair, pair, n_rows)
            if max(shares.values()) > _REDUNDANT:
                source, copy = sorted(shares, key=shares.__getitem__)
                sources[copy] = source
    return sources


def _explained(
    covariance: np.ndarray, owners: np.ndarray, among: np.ndarray, wanted: np.ndarray, n_rows: int
) -> dict[str, float]:
    """The share of each `wanted` owner's variance that the other columns in `among` explain."""
    names, owners = np.unique(owners[wanted]), owners[among]
    covariance = covariance[np.ix_(among, among)]
    variances = covariance.diagonal() + 1e-9
    precision = np.linalg.inv(covariance + np.diag(1e-4 * variances))  # one-hot rows sum to 1
    shares = {}
    for owner in names:
        own = np.flatnonzero(owners == owner)
        dof = n_rows - 1 - (n_others := len(owners) - len(own))
        residual = np.linalg.inv(precision[np.ix_(own, own)]).trace() / variances[own].sum()
        # The adjusted R squared, less three of its standard errors.
        share = 1 - residual * (n_rows + 3 * np.sqrt(2 * n_others)) / max(dof, 1)
        shares[owner] = max(share, 0) if 2 * dof > n_rows else 0
    return shares


def _link_covariances(x: np.ndarray, origin: np.ndarray, links: sp.csr_array | None) -> np.ndarray:
    """Each column's covariance between the two ends of a link."""
    if links is None or not links.nnz:
        return np.zeros(x.shape[1])
    some = np.arange(0, links.nnz, 1 + links.nnz // _SAMPLE)
    sources = x[np.searchsorted(links.indptr, some, side="right") - 1] - origin
    targets = x[links.indices[some]] - origin
    return (sources * targets).mean(axis=0) - sources.mean(axis=0) * targets.mean(axis=0)
