"""The steps that take a bounded sample. The bounds are lowered, so that small graphs pass them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dcpfast import GraphClustering
from dcpfast.auto.network import AutoNetwork
from dcpfast.auto.pieces import Pieces
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.metrics import accuracy
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.training.context import FitContext
from tests.support import block_model, links_of
from tests.thread_ranks import on_threads

X, LINKS, CLASSES = block_model(2000, signal=0.6)
BOUNDED = replace(GraphClustering._SETTINGS, trained_nodes=200, fitted_rows=500, probe_entries=4000)


@pytest.fixture(autouse=True)
def bounded(monkeypatch):
    monkeypatch.setattr(GraphClustering, "_SETTINGS", BOUNDED)


def small(k=4, **settings):
    return GraphClustering(k, hidden=16, n_init=3, random_state=0, **settings)


@pytest.mark.parametrize(
    ("settings", "epochs", "steps", "nodes"),
    [
        ({}, 50, 50, 200),
        ({"epochs": 3}, 3, 3, 2000),
        ({"batch_size": 500}, 50, 200, 500),
        ({"batch_size": 500, "epochs": 3}, 3, 12, 500),
    ],
    ids=str,
)
def test_only_given_epochs_or_batches_visit_all_nodes(settings, epochs, steps, nodes, monkeypatch):
    sizes, terms = [], AutoNetwork.terms
    monkeypatch.setattr(AutoNetwork, "terms", lambda s, b: sizes.append(b.n_nodes) or terms(s, b))
    model = small(**settings).fit(X, adjacency=LINKS)
    assert len(model.history_["total"]) == epochs
    assert len(sizes) == steps
    assert nodes <= np.median(sizes) <= 1.1 * nodes  # a tree that is cut brings some partners along
    assert accuracy(CLASSES, model.labels_) > 0.98


@pytest.mark.parametrize("x", [X, None], ids=["both", "links"])
def test_ranks_draw_the_same_samples(x):
    def fit(comm):
        own = slice(*np.linspace(0, 2000, comm.size + 1, dtype=int)[comm.rank : comm.rank + 2])
        matrix = np.empty((2000, 0)) if x is None else x
        return small().fit_prepared(Prepared(None, matrix[own], LINKS[own]), FitContext(comm))

    one, three = fit(SINGLE_PROCESS), on_threads(3, fit)[0]
    assert accuracy(one.labels_, three.labels_) > 0.995
    for name in ("link_strength", "agreement"):
        assert (three.signals_[name] or 0) == pytest.approx(one.signals_[name] or 0, rel=1e-3)
    assert three.history_["total"] == pytest.approx(one.history_["total"], rel=1e-3)


def test_a_rare_cluster_outlasts_the_samples():
    x, classes = X.copy(), CLASSES.copy()
    x[:12], classes[:12] = x[:12] / 4 + np.arange(32) % 2 * 4, 4
    assert accuracy(classes, (labels := small(5).fit_predict(x))) > 0.9
    assert np.flatnonzero(labels == 4).tolist() == [*range(12)]


def test_a_sample_of_nodes_stands_for_all_and_misses_no_small_piece():
    z = torch.zeros(100_000, 1).index_fill_(0, torch.arange(5), 1)
    no_links = Adjacency.of(links_of([(0, 1)], len(z)), SINGLE_PROCESS)
    pieces = Pieces.around(np.array([[0], [1]], "f"), z, no_links)
    nodes, sizes = pieces.sample(1000, np.random.default_rng(0))
    assert (nodes[:5].tolist(), sizes[:5].tolist()) == ([0, 1, 2, 3, 4], [1] * 5)
    assert (len(nodes), sizes.sum()) == pytest.approx((1000, 100_000), rel=0.1)


def test_a_sample_of_entries_favors_no_place_in_a_row():
    ring = links_of([(i, (i + 1) % 3000) for i in range(3000)], 3000)
    some = Adjacency.of(ring, SINGLE_PROCESS).sampled(3000, np.random.default_rng(0)).to_scipy()
    rows, columns = some.nonzero()
    assert ring[rows, columns].all()
    assert (len(rows), np.mean(rows < columns)) == pytest.approx((3000, 0.5), rel=0.05)
