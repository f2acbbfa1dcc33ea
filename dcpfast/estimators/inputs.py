"""From what `fit` and `predict` are given to checked attributes and links."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.validation import validate_data

from dcpfast.core.communicator import Communicator
from dcpfast.core.graph import Attributes
from dcpfast.preprocessing.attributes import checked_entries, rows_as_attributes
from dcpfast.preprocessing.batches import Correction
from dcpfast.preprocessing.columns.base import Encoding, Expression, listed
from dcpfast.preprocessing.containers import Unpacked
from dcpfast.preprocessing.prepared import Prepared, prepare
from dcpfast.preprocessing.study import BATCHES_NOTE, Study


class Inputs:
    """The part of an estimator that knows the user's columns. It takes unpacked containers."""

    _encoding: Encoding | None = None
    _correction: Correction | None = None
    batch_key: str | None
    spatial: bool

    def _encode(self, given: Unpacked, scale: str | bool, device: torch.device) -> Prepared:
        """Encode X, and keep what scikit-learn asks of a fit: its columns' number and names."""
        X, links, study = given
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if has_no_columns(X):
            X, scale = np.empty(X.shape), False
        data = prepare(_sound(X), links, scale, device, study, find_roles=True)
        if data.encoding is not None:
            names = X.genes if isinstance(X, Expression) else getattr(X, "columns", [0])
            self.n_features_in_ = X.shape[1]
            if all(isinstance(name, str) for name in names):  # scikit-learn's rule
                self.feature_names_in_ = np.array(names, object)
        return data

    def _fit_columns(self, data: Prepared) -> Any:
        """Return the matrix, and keep what new rows need to be made alike."""
        self._encoding, self._correction = data.encoding, data.correction
        self.columns_ = {} if data.encoding is None else data.encoding.notes
        if data.correction and data.study.batches:
            self.columns_ = self.columns_ | {data.study.batches.column: BATCHES_NOTE}
        return self._as_fitted(data.matrix, reset=True) if data.encoding is None else data.matrix

    def _new_columns(
        self, X: Any, study: Study, are_fitted: bool = False
    ) -> tuple[Any, np.ndarray | None]:
        """Return the matrix, and which rows of a table are blank."""
        if getattr(X, "shape", ())[:1] == (0,):
            raise ValueError("X has no rows")
        if (
            self.batch_key is not None
            and not self._correction
            and X is not None
            and not has_no_columns(X)
        ):
            raise ValueError(
                "this model cannot correct new batches: train it again with --batch-key (batch_key)"
            )
        if self._encoding is None or X is None or has_no_columns(X):
            return self._as_fitted(X, reset=False), None
        matrix, correction = self._encoding.apply(X := _sound(X)), self._correction
        if correction and (self.batch_key is not None or self.spatial or correction.names):
            if self.batch_key is not None and not study.batches:
                warnings.warn(
                    f"The new rows have no column {self.batch_key!r}, so they are taken as one "
                    "batch.",
                    stacklevel=1,
                )
            matrix = correction.apply(matrix, study.batches, self._encoding.gaps(X), are_fitted)
        return matrix, self._encoding.blank_rows(X)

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


def attributes_of(matrix: Any, comm: Communicator) -> Attributes | None:
    if matrix is None or has_no_columns(matrix):
        return None
    return rows_as_attributes(matrix, comm)


def links_source(is_spatial: bool, are_given: bool) -> str:
    """Where a fit's links come from, as run.json and a model file name it."""
    return "spatial" if is_spatial else "given" if are_given else "neighbors"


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
