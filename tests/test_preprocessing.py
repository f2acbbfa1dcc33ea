import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.preprocessing import attributes, nearest_neighbors, undirected

node = st.integers(0, 5)


@given(st.lists(st.tuples(node, node, st.integers(0, 9)), min_size=1))
def test_a_pair_gets_its_largest_weight_and_loops_go(listed):
    want = np.zeros((6, 6))
    for i, j, weight in listed:
        want[i, j] = want[j, i] = max(want[i, j], weight) * (i != j)
    rows, columns, weights = zip(*listed, strict=True)
    links = undirected(sp.coo_array((weights, (rows, columns)), shape=(6, 6)), 6)
    np.testing.assert_array_equal(links.toarray(), want)
    assert links.nnz == np.count_nonzero(want)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix, sp.csc_array])
def test_the_values_decide_what_stays_sparse(container):
    assert sp.issparse(attributes(container(np.eye(10))))
    assert not sp.issparse(attributes(container(np.ones((10, 10)))))


def test_identical_rows_are_linked_to_each_other_not_to_themselves():
    x = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
    x[:4] = 50
    links = nearest_neighbors(x, 3, "auto").toarray()
    assert (links.sum(axis=1) >= 3).all()
    assert not links.diagonal().any()
    np.testing.assert_array_equal(links[:4, :4], 1 - np.eye(4))


def test_a_zero_row_has_cosine_neighbors():
    links = nearest_neighbors(np.float32([[0, 0], [1, 0], [0, 1], [1, 1]]), 1, "cosine").toarray()
    assert links[1, 3] == links[2, 3] == links[0].sum() == 1


def test_few_rows_are_all_linked():
    np.testing.assert_array_equal(nearest_neighbors(np.eye(3), 10, "auto").toarray(), 1 - np.eye(3))
