"""Checks that a device's steps give the host's results. They serve a GPU and the second device."""

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast import GraphClustering
from dcpfast.auto.settings import Settings
from dcpfast.core import devices
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.metrics import accuracy
from dcpfast.ops._distances import link_lengths, nearest_centers
from dcpfast.preprocessing import neighbors
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.neighbors import nearest_neighbors
from dcpfast.training.kmeans import lloyd
from tests.support import awkward_links, block_model

X, LINKS, CLASSES = block_model(200, signal=1)


def undirected_links(device, _):
    rng = np.random.default_rng(0)
    listed = sp.coo_array((rng.integers(4, size=500), rng.integers(30, size=(2, 500))), (40, 40))
    for links in (listed, LINKS, sp.csr_array((5, 5))):
        got, want = undirected(links, None, device), undirected(links, None)
        assert got.has_canonical_format
        assert (got.nnz, (got != want).nnz) == (want.nnz, 0)


def exact_neighbors(device, _):
    for x in (dense := block_model(700)[0], sp.csr_array(dense)):
        got, want = nearest_neighbors(x, 5, "auto", device=device), nearest_neighbors(x, 5, "auto")
        assert not (got != want).nnz


def very_wide_rows_are_searched_as_on_the_host(device, monkeypatch):
    monkeypatch.setattr(neighbors.exact, "_DENSE_WIDTH", 10)
    monkeypatch.setattr(neighbors.exact, "by_all_pairs", lambda x, k, device: device)
    assert neighbors._search(sp.csr_array(X), 5, device) == devices.HOST


def the_default_in_many_blocks(device, monkeypatch):
    monkeypatch.setattr(devices, "GPU_BLOCK", 1000)
    links, settings = LINKS + awkward_links(200) / 20, {"epochs": 3, "hidden": 8, "n_init": 2}
    got = GraphClustering(4, **settings, cuda_graph=False, device=device, random_state=0)
    got.fit(X, adjacency=links)
    with monkeypatch.context() as patch:
        patch.setattr("dcpfast.estimators.base.choose_device", lambda *_, **__: devices.HOST)
        want = GraphClustering(4, **settings, cuda_graph=False, device="cpu", random_state=0)
        want.fit(X, adjacency=links)
    assert accuracy(want.labels_, got.labels_) == 1
    # The axes' signs may differ, and with them the network's first steps.
    for name, tolerance in [("modularity", 1e-9), ("conductance", 1e-9), ("silhouette", 0.05)]:
        assert abs(got.quality_[name] - want.quality_[name]) < tolerance
    assert abs(got.signals_["agreement"] - want.signals_["agreement"]) < 1e-4


def the_default_on_samples(device, monkeypatch):
    bounds = {"epochs": 3, "trained_nodes": 60, "fitted_rows": 100, "probe_entries": 500}
    monkeypatch.setattr(GraphClustering, "_SETTINGS", Settings(**bounds))
    model = GraphClustering(4, hidden=8, n_init=2, cuda_graph=False, device=device, random_state=0)
    assert accuracy(CLASSES, model.fit_predict(X, adjacency=LINKS)) == 1


def distances(device, _):
    x, links = torch.from_numpy(X), Adjacency.of(LINKS, SINGLE_PROCESS)

    def measured(x):
        scales = 1 + x[:9, 0].square()
        lengths = link_lengths(links.to(x.device), x, x)
        return *nearest_centers(x, x[:9], scales), lengths, lloyd(x, x[:18].view(2, 9, -1), 5)

    for got, want in zip(measured(x.to(device)), measured(x), strict=True):
        torch.testing.assert_close(got.cpu(), want)


CHECKS = [
    the_default_on_samples,
    distances,
    undirected_links,
    exact_neighbors,
    very_wide_rows_are_searched_as_on_the_host,
    the_default_in_many_blocks,
]
