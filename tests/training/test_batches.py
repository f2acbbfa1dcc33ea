"""Training in batches, and the passes that take the nodes a block at a time."""

import signal

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, load, ops
from dcpfast.core import memory
from dcpfast.core.metrics import label_scores
from dcpfast.core.sparse import SparseMatrix, to_dense
from dcpfast.nn import batch as batch_module
from dcpfast.training import trainer
from dcpfast.training.batches import NeighborLoader, UniformLoader
from tests.commands import QUICK, summary, train
from tests.support import (
    awkward_links,
    batch_of,
    block_model,
    links_of,
    planted,
    public_file,
    randn,
)

N = 600
X, A, CLASSES = block_model(N, signal=1)
SMALL = {"hidden": 32, "epochs": 6, "n_init": 3, "random_state": 0}
PAPER = SMALL | {"pretrain_epochs": 10, "pretrain_learning_rate": 0.01}
MODELS = [
    (GraphClustering, SMALL),
    (DCPDEC, PAPER | {"graph_hidden": (40, 9), "readout": "qa"}),
    (SCGC, PAPER),
    (SCGCStar, PAPER | {"hops": 2}),
    (SCGCStar, PAPER | {"sampling": "uniform"}),
]


def epoch(kind, x, links, size, seed=0):
    return kind(batch_of(x, links), size).batches(np.random.default_rng(seed))


def test_an_epoch_visits_every_node_with_a_neighbor_and_keeps_the_links_among_them():
    links, visits = awkward_links(N), np.zeros(N, int)
    for batch in epoch(NeighborLoader, X, links, 50):
        nodes = batch.rows.numpy()
        visits[nodes] += 1
        np.testing.assert_array_equal(batch.graph.attributes, X[nodes])
        own = batch.graph.links.to_scipy()
        assert (own != links[nodes][:, nodes]).nnz == 0
        np.testing.assert_array_equal(own.sum(axis=1) > 0, links[nodes].sum(axis=1) > 0)
        assert 50 <= len(nodes) <= 100
    assert visits.min() == 1


def test_on_a_large_graph_such_batches_have_links_where_random_nodes_have_next_to_none():
    x, links, _ = block_model(20_000, f=2)
    near, far = (
        next(epoch(kind, x, links, 200)).rows.numpy() for kind in (NeighborLoader, UniformLoader)
    )
    assert len(near) < 260
    assert links[near][:, near].nnz > 1.5 * len(near)
    assert links[far][:, far].nnz < 0.2 * len(far)


def test_a_node_draws_its_links_by_their_weights():
    batches = NeighborLoader(batch_of(X[:4], links_of([(0, 1), (0, 2)], 4, [3e-30, 1e-30])), 2)
    drawn = np.array([batches._drawn(np.full(4, draw)) for draw in np.arange(0.5, 100) / 100])
    assert np.bincount(drawn[:, 0]).tolist() == [0, 75, 25]
    assert (drawn[:, 1:] == [0, 0, 3]).all()


@pytest.mark.parametrize("x", [X, sp.csr_array(planted(N)[0])], ids=["dense", "sparse"])
@pytest.mark.parametrize("form", ["row_normalized", "symmetric_normalized"])
def test_a_batch_brings_the_mean_attributes_of_all_neighbors(x, form):
    batch = next(epoch(NeighborLoader, x, A, 50))
    wanted = (getattr(batch_of(x, A), form).to_scipy() @ sp.csr_array(x)).toarray()[batch.rows]
    found, _ = batch.first_input(getattr(batch, form))
    found = to_dense(found, torch.float32) if sp.issparse(x) else found
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(("hops", "cumulative"), [(1, False), (3, False), (3, True)])
def test_the_uniform_form_takes_rows_and_columns_of_the_whole_influence(hops, cumulative):
    links = awkward_links(N)
    adj = SparseMatrix.from_scipy(links).normalized().to_scipy().toarray()
    powers = [np.linalg.matrix_power(adj, power) for power in range(1, hops + 1)]
    g, batches = sum(powers) if cumulative else powers[-1], UniformLoader(batch_of(X, links), 100)
    visits = []
    for batch in batches.batches(np.random.default_rng(0)):
        visits += (nodes := batch.rows.tolist())
        z = randn(100, 5).requires_grad_()
        matrix, left = batch.influence(hops, cumulative)
        found = ops.neighbor_contrast(z, matrix, 0.5, left, cumulative)
        wanted = ops.neighbor_contrast(z, SparseMatrix.from_scipy(g[np.ix_(nodes, nodes)]), 0.5)
        torch.testing.assert_close(*((y, *torch.autograd.grad(y, z)) for y in (found, wanted)))
    assert sorted(visits) == [*range(N)]


@pytest.mark.parametrize(("kind", "settings"), MODELS)
def test_batches_find_the_clusters_and_no_step_holds_the_whole_graph(
    kind, settings, monkeypatch, tmp_path
):
    sizes, step = [], trainer.TrainStep.step

    def counted(train_step, part):
        sizes.append(train_step.loader.batch(part).n_nodes)
        return step(train_step, part)

    monkeypatch.setattr(trainer.TrainStep, "step", counted)
    model = kind(4, batch_size=150, **settings).fit(X, adjacency=A)
    assert label_scores(CLASSES, model.labels_)["acc"] > 0.95
    assert (len(model.history_["total"]), model.batch_size_) == (6, 150)
    assert max(sizes) <= 256
    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert loaded.batch_size_ == 150
    np.testing.assert_array_equal(loaded.predict(X, adjacency=A), model.labels_)


@pytest.mark.parametrize(("kind", "settings"), MODELS)
@pytest.mark.parametrize(("n", "size"), [(257, 256), (9, 1), (40, 2)])
def test_batches_may_be_tiny_and_without_links(kind, settings, n, size):
    model = kind(2, batch_size=size, **settings | {"epochs": 1})
    model.set_params(**{"pretrain_epochs": 1} if kind is not GraphClustering else {"use": "both"})
    model.fit(X[:n], adjacency=[(0, 1), (1, 2)])
    assert np.isfinite([*model.history_["total"], *model.embedding_.ravel()]).all()


@pytest.mark.parametrize(("kind", "settings"), MODELS[:2])
def test_a_batch_that_holds_all_nodes_is_the_whole_graph(kind, settings):
    whole, one = (kind(4, batch_size=size, **settings).fit(X, adjacency=A) for size in (None, N))
    assert (whole.batch_size_, one.batch_size_, one.history_) == (None, None, whole.history_)


@pytest.mark.parametrize(("kind", "settings"), [*MODELS[:3], (DCPDEC, PAPER | {"form": "paper"})])
@pytest.mark.parametrize("x", [X, planted(N, k=4)[0]], ids=["dense", "sparse"])
def test_blocks_of_rows_give_the_start_and_the_predictions_of_one_pass(
    kind, settings, x, monkeypatch
):
    whole = kind(4, **settings).fit(x, adjacency=A)
    embedding = whole.transform(x, adjacency=A)
    monkeypatch.setattr(batch_module, "_BLOCK", 2000)
    np.testing.assert_allclose(whole.transform(x, adjacency=A), embedding, atol=1e-4)
    streamed = kind(4, **settings).fit(x, adjacency=A)
    assert streamed.history_["total"] == pytest.approx(whole.history_["total"], rel=1e-4)
    np.testing.assert_array_equal(streamed.labels_, whole.labels_)


@pytest.mark.usefixtures("here")
def test_a_graph_that_does_not_fit_is_trained_in_batches_and_the_run_says_so(monkeypatch):
    x, links, _ = block_model(3000, signal=1)
    np.savez("set.npz", x=x, edges=np.transpose(links.nonzero()))
    arguments = ["set.npz", "-k4", "--no-report", "--epochs=2", "--set=hidden=4000"]
    with monkeypatch.context() as patch:
        patch.setattr(memory, "available", lambda: 90 * 10**6)
        assert "lower batch_size" in train(*arguments, "--batch-size=2900", status=2).stderr
        patch.setattr(trainer, "_check_loss", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert "batches of 1,024 nodes" in train(*arguments, "--out=out", status=130).stderr
    # The run keeps its batches, though the whole graph would fit now.
    assert "Resuming after epoch 1" in train(*arguments, "--out=out", "--resume").stderr
    assert (summary()["batch_size"], summary()["settings"]["batch_size"]) == (1024, None)
    assert "batch_size must be" in train("set.npz", *QUICK, "--batch-size=0", status=2).stderr


@pytest.mark.cuda
@pytest.mark.parametrize(("kind", "settings"), [MODELS[0], MODELS[1], MODELS[-1]])
def test_a_gpu_trains_on_the_batches_of_the_cpu(kind, settings, gpu):
    x, links, _ = planted(40)
    short = {"epochs": 2, "n_init": 1} | ({} if kind is GraphClustering else {"pretrain_epochs": 1})
    model = kind(3, batch_size=20, **settings | short)
    found = model.set_params(device=gpu).fit(x, adjacency=links).history_["total"]
    wanted = model.set_params(device="cpu", backend="reference").fit(x, adjacency=links).history_
    assert found == pytest.approx(wanted["total"], rel=1e-3)


@pytest.mark.large
@pytest.mark.parametrize("name", ["amazon_photo", "coauthor_physics"])
@pytest.mark.usefixtures("here")
def test_an_eighth_of_the_nodes_costs_under_two_points(name):
    def accuracy(*options):
        runs = []
        for seed in range(5):
            train(data, *options, f"--seed={seed}", "--no-report", "--out=out", "--overwrite")
            runs.append(summary()["metrics"]["acc"])
        return np.mean(runs)

    data = public_file(f"data/{name}.npz")
    whole = accuracy()
    assert accuracy(f"--batch-size={-(-summary()['n_nodes'] // 8)}") > whole - 0.02
