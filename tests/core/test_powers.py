import numpy as np
import pytest
import scipy.sparse as sp

from dcpfast.core import powers
from dcpfast.core.communicator import SINGLE_PROCESS

pytestmark = pytest.mark.parametrize("hops", [1, 2, 3, 4, 5])


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(powers, "_BLOCK_ENTRIES", 1)


def directed(n, hubs=0):
    """With some loops, and with hubs that link to and from all nodes, each other too."""
    rng = np.random.default_rng(0)
    linked = rng.random((n, n)) < 2 / n
    linked[:hubs] = linked[:, :hubs] = True
    return linked * rng.random((n, n))


def dense_influence(a, hops, cumulative):
    return sum(np.linalg.matrix_power(a, r) for r in range(1 if cumulative else hops, hops + 1))


@pytest.mark.parametrize("cumulative", [False, True])
def test_the_influence_is_exact_or_absent(hops, cumulative):
    a = directed(60)
    want = dense_influence(a, hops, cumulative)
    entries = np.count_nonzero(want)
    got = powers.influence(sp.csr_array(a), hops, cumulative, entries, SINGLE_PROCESS)
    np.testing.assert_allclose(got.toarray(), want, rtol=1e-12)
    assert powers.influence(sp.csr_array(a), hops, cumulative, entries - 1, SINGLE_PROCESS) is None


@pytest.mark.parametrize("hubs", [0, 2])
@pytest.mark.parametrize("cumulative", [False, True])
def test_the_diagonal_is_exact(hops, cumulative, hubs):
    a = directed(100, hubs)
    got = powers.diagonal(sp.csr_array(a), hops, cumulative)
    np.testing.assert_allclose(got, dense_influence(a, hops, cumulative).diagonal(), rtol=1e-12)


def test_the_reach_of_few_nodes_is_exact(hops):
    a = directed(60)
    want = [np.count_nonzero(np.linalg.matrix_power(a, r + 1)) / 60 for r in range(hops)]
    np.testing.assert_allclose(powers.reaches(sp.csr_array(a), hops, SINGLE_PROCESS), want)


@pytest.mark.parametrize("changed", [[], [0], [-1]])
def test_known_columns_are_shared_only_if_they_are_the_same(hops, changed):
    a = sp.csr_array(directed(60))
    want = powers.influence(a, hops, True, 3600, SINGLE_PROCESS)
    known = want.indices.copy()
    known[changed] += 1
    got = powers.influence(a, hops, True, 3600, SINGLE_PROCESS, known=known)
    assert (got != want).nnz == 0
    assert np.shares_memory(got.indices, known) == (not changed)
