from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.ids import IdColumn, link_matrix
from dcpfast.preprocessing.links import undirected

node = st.integers(0, 5)


@given(st.lists(st.tuples(node, node, st.integers(0, 9)), min_size=1), st.sampled_from([0, 200]))
def test_a_pair_gets_its_largest_weight_and_loops_go(listed, n_light):
    listed = listed + [(0, 1, 1)] * n_light
    want = np.zeros((6, 6))
    for i, j, weight in listed:
        want[i, j] = want[j, i] = max(want[i, j], weight) * (i != j)
    rows, columns, weights = zip(*listed, strict=True)
    links = undirected(sp.coo_array((weights, (rows, columns)), shape=(6, 6)), 6)
    np.testing.assert_array_equal(links.toarray(), want)
    assert links.nnz == np.count_nonzero(want)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix, sp.csc_array])
def test_the_values_decide_what_stays_sparse(container):
    assert sp.issparse(as_attributes(container(np.eye(10))))
    assert not sp.issparse(as_attributes(container(np.ones((10, 10)))))


@given(
    st.lists(st.tuples(node, node), max_size=40),
    st.sampled_from([1, 0.1, True]),
    st.sampled_from([1, 3, 2**16]),
)
def test_equal_weights_give_the_same_matrix_in_blocks_of_any_size(pairs, weight, block):
    ends = np.array(pairs, int).reshape(-1, 2).T
    want = np.zeros((6, 6))
    want[ends[0], ends[1]] = want[ends[1], ends[0]] = weight
    np.fill_diagonal(want, 0)
    with mock.patch("dcpfast.preprocessing.links._BLOCK", block):
        links = undirected(sp.coo_array((np.full(len(pairs), weight), tuple(ends)), (6, 6)), 6)
    assert_same(links, sp.csr_array(want))


@pytest.mark.parametrize(
    ("data", "indices", "indptr", "want"),
    [
        ([2, 3, 2, 3], [1, 2, 0, 0], [0, 2, 3, 4], (2, 3)),  # as undirected leaves it
        ([3, 2, 2, 3], [2, 1, 0, 0], [0, 2, 3, 4], (2, 3)),  # out of order
        ([2, 3, 5, 3], [1, 2, 0, 0], [0, 2, 3, 4], (5, 3)),  # symmetric but for a weight
        ([2, 3, 2, 3], [1, 1, 0, 0], [0, 2, 4, 4], (3, 0)),  # with repeats
        ([7, 2, 2], [0, 1, 0], [0, 2, 3, 3], (2, 0)),  # with a loop
        ([2, 0, 2, 0], [1, 2, 0, 0], [0, 2, 3, 4], (2, 0)),  # with stored zeros
    ],
)
def test_a_symmetric_matrix_is_copied_and_one_that_only_looks_so_is_mended(
    data, indices, indptr, want
):
    given = sp.csr_array((np.array(data, float), indices, indptr), (3, 3))
    links = undirected(given, 3)
    a, b = want
    assert_same(links, sp.csr_array(np.array([[0.0, a, b], [a, 0, 0], [b, 0, 0]])))
    assert not np.shares_memory(links.data, given.data)
    assert (given.data.tolist(), given.indices.tolist()) == (data, indices)


def test_pairs_of_large_node_numbers_do_not_wrap():
    n = 100_000  # its square is beyond 32 bits
    ends = np.array([[n - 1, n - 3], [n - 2, n - 1]], np.int32)
    for weights in ([1, 1], [1, 2]):
        links = undirected(sp.coo_array((weights, tuple(ends)), (n, n)), n)
        assert (links.nnz, links[n - 2, n - 1], links[n - 1, n - 3]) == (4, *weights)


def test_unknown_ends_are_counted_once_and_named():
    ends = np.array([[0, 1, -1, 2], [1, -1, -1, 0]])
    columns = [IdColumn(pd.Series([*ids])) for ids in ("abxc", "byza")]
    with pytest.warns(UserWarning, match="Dropped 2 of the 4 links in f.csv.*'y'") as caught:
        links = link_matrix(ends, np.arange(1, 5), 3, "f.csv", columns)
    assert (links.toarray().tolist(), len(caught)) == ([[0, 1, 0], [0, 0, 0], [4, 0, 0]], 1)
    with pytest.raises(ValueError, match=r"2 of the 3 links in f\.csv name unknown .*than half"):
        link_matrix(ends[:, :3], np.ones(3), 3, "f.csv")


def assert_same(links, want):
    assert links.dtype == np.float64
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(links, part), getattr(want, part))
