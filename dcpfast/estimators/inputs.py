"""From what `fit` and `predict` are given to checked attributes and links."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.graph import Attributes
from dcpfast.preprocessing import columns
from dcpfast.preprocessing.attributes import as_attributes, checked_entries
from dcpfast.preprocessing.columns.base import Encoded, Encoding, Expression, listed

_DESCRIPTIONS = ("n_features_in_", "feature_names_in_")


class Prepared(NamedTuple):
    """What the command passes as X: one rank's rows of the attributes and of undirected links."""

    encoded: Encoded
    links: sp.csr_array | None
    comm: Communicator = SINGLE_PROCESS


class Inputs:
    """The part of an estimator that knows the user's columns. It takes unpacked containers."""

    _encoding: Encoding | None = None

    def _fit_columns(self, X: Any, scale: str | bool, links: sp.csr_array | None) -> Any:
        """Return the matrix of X, if it has one, and keep what new rows need to be made alike."""
        for name in _DESCRIPTIONS:
            self.__dict__.pop(name, None)
        if X is None or isinstance(X, Encoded):
            self._encoding, matrix = X or (None, None)
        elif has_no_columns(X):
            self._encoding, matrix = None, X
        else:
            self._encoding, matrix = columns.encode(_sound(X), scale, links, find_roles=True)
        self.columns_ = {} if self._encoding is None else self._encoding.notes
        if self._encoding is None:
            return self._as_fitted(matrix, reset=True)
        if isinstance(X, Expression):
            self.n_features_in_, self.feature_names_in_ = len(X.genes), X.genes.astype(object)
        elif not isinstance(X, Encoded):
            self.n_features_in_ = X.shape[1]
            names = np.asarray(getattr(X, "columns", [0]), object)
            if all(isinstance(name, str) for name in names):  # scikit-learn's rule
                self.feature_names_in_ = names.copy()
        return matrix

    def _new_columns(self, X: Any) -> Any:
        if getattr(X, "shape", ())[:1] == (0,):
            raise ValueError("X has no rows")
        if self._encoding is None or X is None or has_no_columns(X):
            return self._as_fitted(X, reset=False)
        return self._encoding.apply(_sound(X))

    def _as_fitted(self, X: Any, reset: bool) -> Any:
        """Check a matrix that is used as it is, the way scikit-learn does."""
        if isinstance(X, Expression):
            if not np.array_equal(X.genes, getattr(self, "feature_names_in_", X.genes)):
                raise ValueError("X must have the fitted columns as its genes, in their order")
            X = X.matrix
        if X is None or has_no_columns(X):
            return X
        return validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)


def _sound(X: Any) -> Any:
    """scipy trusts the indices of a sparse matrix, so they are checked before anything else."""
    return checked_entries(X, "X") if sp.issparse(X) else X


def has_no_columns(matrix: Any) -> bool:
    return getattr(matrix, "shape", ())[1:] == (0,)


def attributes_of(matrix: Any, comm: Communicator = SINGLE_PROCESS) -> Attributes | None:
    if matrix is None or has_no_columns(matrix):
        return None
    return as_attributes(matrix, comm)


def given_links(
    matrix: Any, links: sp.csr_array | None, notes: dict[str, str], comm: Communicator
) -> Any:
    """Return None if there are attributes and no links."""
    if links is not None and comm.all_reduce(links.nnz):
        return links
    if matrix is None or has_no_columns(matrix):
        if notes:
            reasons = listed([f"{name} ({note})" for name, note in notes.items()])
            raise ValueError(f"there are no links, and no column to cluster by: {reasons}")
        shape = "" if matrix is None else f" (shape={matrix.shape})"
        raise ValueError(
            f"there are neither attributes nor links to cluster by: X has 0 feature(s){shape} "
            "while a minimum of 1 is required without links"
        )
    if links is not None:
        warnings.warn("No link joins two nodes, so nearest neighbors are linked.", stacklevel=3)
    return None
