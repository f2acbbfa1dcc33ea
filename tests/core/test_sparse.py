import numpy as np
import pytest
import scipy.sparse as sp

from dcpfast import SparseMatrix
from tests.support import golden, links_of

M = np.array([[0, 3, 0], [1, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sp.coo_array, sp.coo_matrix])
def test_any_scipy_format_keeps_its_values(kind, layout):
    matrix = SparseMatrix.from_scipy(kind(M[:2]).asformat(layout))
    assert (matrix.shape, matrix.nnz) == ((2, 3), 2)
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), M[:2])


def test_repeated_entries_add_up():
    repeated = sp.csr_array((np.array([100, 100], np.int8), [1, 1], [0, 2]), shape=(1, 2))
    assert SparseMatrix.from_scipy(repeated).to_scipy().toarray().tolist() == [[0, 200]]


def test_shares_no_memory_with_scipy():
    source = sp.csr_array(M.astype(float))
    matrix = SparseMatrix.from_scipy(source)
    source.data[:] = matrix.to_scipy().data[:] = 9
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), M)


def test_a_move_to_its_own_device_copies_nothing(device):
    matrix = SparseMatrix.from_scipy(M).to(device)
    assert matrix.to(device.type) is matrix.to(f"{device.type}:0") is matrix
    np.testing.assert_array_equal(matrix.normalized().to_scipy().sum(axis=1), 1)


def test_normalized():
    matrix, root = SparseMatrix.from_scipy(M), 8**0.5
    np.testing.assert_allclose(
        matrix.normalized("row").to_scipy().toarray(), [[0.25, 0.75, 0], [0.5, 0.5, 0], [0, 0, 1]]
    )
    np.testing.assert_allclose(
        matrix.normalized("symmetric").to_scipy().toarray(),
        [[0.25, 3 / root, 0], [1 / root, 0.5, 0], [0, 0, 1]],
    )


def test_row_normalization_is_the_authors():
    values = golden("ops")
    adj = SparseMatrix.from_scipy(links_of(values["edges"], 61)).normalized("row")
    np.testing.assert_allclose(adj.to_scipy().toarray(), values["adj"], rtol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "kind", "message"),
    [(M, "column", "kind must be"), (M[:2], "row", "square"), (-M, "row", "row 0 of M")],
)
def test_what_cannot_be_normalized_is_named(matrix, kind, message):
    with pytest.raises(ValueError, match=message):
        SparseMatrix.from_scipy(matrix).normalized(kind)


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("indices", 3, "index out of range"),
        ("indices", -1, "index out of range"),
        ("indptr", 99, "indptr must rise"),
        ("data", np.nan, "NaN at row 1, column 0"),
        ("data", np.inf, "infinity .* at row 1, column 0"),
    ],
)
def test_a_damaged_matrix_is_refused(part, value, message):
    matrix = sp.csr_array(M.astype(float))
    getattr(matrix, part)[1] = value
    with pytest.raises(ValueError, match=message):
        SparseMatrix.from_scipy(matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(M * 1j, "real numbers"), (M[0], "2-D"), (sp.coo_array((1, 2**31)), "sides up to")],
)
def test_other_things_are_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        SparseMatrix.from_scipy(matrix)
