import sys

import numpy as np
import pytest
import torch

from dcpfast.datasets import load, make_lfr
from tests.support import public_file

networkit = pytest.importorskip("networkit")


def mixing(graph):
    """The share of each node's links that leave its cluster."""
    rows, columns = graph.adjacency.nonzero()
    return np.bincount(rows, graph.labels[rows] != graph.labels[columns]) / np.bincount(rows)


def flipped(graph):
    """The attributes that differ from those of most nodes in the cluster."""
    x, _, labels = graph
    x = x if isinstance(x, np.ndarray) else x.toarray()
    patterns = np.array([x[labels == k].mean(axis=0) > 0.5 for k in range(labels.max() + 1)])
    return x != patterns[labels]


def are_equal(a, b):
    same_links = not (a.adjacency != b.adjacency).nnz
    return same_links and (a.attributes == b.attributes).all() and (a.labels == b.labels).all()


@pytest.mark.parametrize(
    ("mu", "least", "most"), [(0, 20, 100), (0.6, 20, 100), (0.7, 20, 100), (0.8, 10, 50)]
)
@pytest.mark.parametrize("seed", range(2))
def test_the_graph_has_the_settings_of_the_paper(mu, least, most, seed):
    x, adjacency, labels = graph = make_lfr(mu, random_state=seed)
    assert (x.shape, x.dtype, adjacency.format) == ((1000, 100), np.float32, "csr")
    assert not (adjacency != adjacency.T).nnz
    assert not adjacency.diagonal().any()
    assert {*adjacency.data} == {1}
    degrees, sizes = adjacency.sum(axis=1), np.bincount(labels)
    assert mixing(graph).mean() == pytest.approx(mu, abs=0.004)
    assert degrees.mean() == pytest.approx(20, abs=1)
    assert 45 < degrees.max() <= 50
    assert least <= sizes.min() < sizes.max() <= most


@pytest.mark.parametrize("noise", [0.1, 0.4, 1])
def test_noise_flips_half_its_share_of_attributes_and_nothing_else(noise):
    clean, noisy = make_lfr(noise=0, random_state=0), make_lfr(noise=noise, random_state=0)
    assert (clean.attributes.sum(axis=1) == 10).all()
    assert not flipped(clean).any()
    assert len(np.unique(clean.attributes, axis=0)) == clean.labels.max() + 1
    assert (noisy.attributes != clean.attributes).mean() == pytest.approx(noise / 2, abs=0.005)
    assert are_equal(clean, noisy._replace(attributes=clean.attributes))


@pytest.mark.parametrize(("name", "mu"), [("lfr_mu60", 0.6), ("lfr_mu80", 0.8)])
def test_it_resembles_the_graphs_of_the_authors(name, mu, monkeypatch):
    monkeypatch.setenv("DCPFAST_DATA", str(public_file(f"data/{name}.npz").parent))
    ours, theirs = make_lfr(mu, random_state=0), load(name)
    assert mixing(ours).mean() == pytest.approx(mixing(theirs).mean(), abs=0.005)
    assert mixing(ours).std() == pytest.approx(mixing(theirs).std(), abs=0.01)
    assert ours.adjacency.nnz == pytest.approx(theirs.adjacency.nnz, rel=0.05)
    assert ours.labels.max() == pytest.approx(theirs.labels.max(), rel=0.25)
    assert flipped(ours).mean() == pytest.approx(flipped(theirs).mean(), abs=0.01)


def test_a_seed_gives_one_graph_on_any_number_of_threads_and_leaves_that_number():
    before, graphs = (torch.get_num_threads(), networkit.getMaxNumberOfThreads()), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            networkit.setNumberOfThreads(threads)
            graphs.append(make_lfr(random_state=7))
            assert torch.get_num_threads() == networkit.getMaxNumberOfThreads() == threads
    finally:
        torch.set_num_threads(before[0])
        networkit.setNumberOfThreads(before[1])
    assert are_equal(*graphs)
    assert are_equal(graphs[0], make_lfr(random_state=np.random.RandomState(7)))
    assert not are_equal(graphs[0], make_lfr(random_state=8))


def test_without_a_seed_each_graph_is_new():
    assert not are_equal(make_lfr(n_nodes=300), make_lfr(n_nodes=300))


@pytest.mark.parametrize("n_nodes", [100, 101, np.int32(257)])
@pytest.mark.parametrize("mu", [0.6, 1])
def test_small_graphs_keep_their_mixing(n_nodes, mu):
    for seed in range(5):
        graph = make_lfr(mu, n_nodes=n_nodes, random_state=seed)
        assert len(graph.labels) == n_nodes
        assert mixing(graph).mean() == pytest.approx(mu, abs=0.015)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mu": 60}, "mu must be a number from 0 to 1, got 60"),
        ({"mu": float("nan")}, "mu must be"),
        ({"mu": "0.6"}, "mu must be"),
        ({"noise": -0.1}, "noise must be"),
        ({"noise": True}, "noise must be"),
        ({"n_nodes": 99}, "n_nodes must be an integer of 100 or more, got 99"),
        ({"n_nodes": 1e3}, "n_nodes must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"random_state": "a"}, "random_state must be"),
        ({"mu": 0, "n_nodes": 100, "random_state": 0}, "too small for that: raise mu or n_nodes"),
    ],
)
def test_impossible_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_lfr(**arguments)


def test_a_graph_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(MemoryError, match="Lower n_nodes"):
        make_lfr(n_nodes=10**12)


def test_a_missing_extra_gives_the_pip_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkit", None)
    with pytest.raises(ImportError, match=r"make_lfr needs networkit: pip install .*\[lfr\]"):
        make_lfr()
