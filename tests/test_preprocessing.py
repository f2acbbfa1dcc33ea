import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.preprocessing import attributes, undirected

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
