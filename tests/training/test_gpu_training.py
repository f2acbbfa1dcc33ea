"""What training does only on a GPU: CUDA graphs, batches picked there, and rare reads."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, load
from dcpfast.core.devices import matmul_precision
from dcpfast.core.workspace import Workspace
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.training import trainer
from dcpfast.training.batches import RowLoader
from dcpfast.training.capture import WARM_UP_CALLS, Captured
from tests import like_the_host
from tests.support import batch_of, method_of, planted

X, A, _ = planted()
SMALL = {"n_clusters": 3, "hidden": 16, "embedding_dim": 4, "n_init": 1, "random_state": 0}
SMALL |= {"init": "pretrain"}
METHODS = [
    (DCPDEC, {"graph_hidden": 16}),
    (DCPDEC, {"graph_hidden": 16, "form": "paper"}),
    (SCGC, {}),
    (SCGCStar, {}),
]
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have collapsed")


@pytest.fixture
def replays(monkeypatch):
    """Counts the replays of each CUDA graph."""
    counts, replay = Counter(), torch.cuda.CUDAGraph.replay

    def counted(graph):
        counts[graph] += 1
        replay(graph)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", counted)
    return counts


@pytest.mark.cuda
@pytest.mark.parametrize("x", [X, X + 1], ids=["sparse", "dense"])
@pytest.mark.parametrize(("kind", "settings"), METHODS)
def test_capture_changes_no_result(gpu, replays, kind, settings, x):
    model = kind(
        **SMALL, **settings, epochs=8, pretrain_epochs=6, pretrain_batch_size=40, device=gpu
    )
    plain = model.set_params(cuda_graph=False).fit_transform(x, adjacency=A)
    plain_history = model.history_
    assert not replays

    captured = model.set_params(cuda_graph=True).fit_transform(x, adjacency=A)
    # Each epoch of pretraining has two batches of 40 nodes and one of 10.
    steps = [12, 6, 6, 8] if kind is DCPDEC else [12, 6, 8]
    assert list(replays.values()) == [count - WARM_UP_CALLS for count in steps]
    np.testing.assert_allclose(captured, plain, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.history_, plain_history, rtol=1e-4, atol=1e-7)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (GraphClustering, {}),
        (SCGCStar, {"init": "warm", "pretrain_epochs": 3, "pretrain_batch_size": 40}),
    ],
)
def test_capture_changes_neither_the_recipe_nor_a_warm_start(gpu, replays, kind, settings):
    model = kind(3, hidden=16, epochs=10, n_init=1, random_state=0, device=gpu, **settings)
    plain = model.set_params(cuda_graph=False).fit_transform(X, adjacency=A)
    captured = model.set_params(cuda_graph=True).fit_transform(X, adjacency=A)
    assert list(replays.values())[-1] == 10 - WARM_UP_CALLS
    np.testing.assert_allclose(captured, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize(("kind", "settings"), METHODS)
def test_a_seed_repeats_a_run(gpu, kind, settings):
    model = kind(**SMALL, **settings, epochs=6, pretrain_epochs=6, device=gpu)
    np.testing.assert_array_equal(*(model.fit_transform(X, adjacency=A) for _ in range(2)))


@pytest.mark.cuda
def test_a_seed_repeats_the_default_and_its_file_predicts_alike(gpu, tmp_path):
    model = GraphClustering(3, hidden=16, epochs=5, n_init=2, random_state=0, device=gpu)
    np.testing.assert_array_equal(*(model.fit_transform(X, adjacency=A) for _ in range(2)))
    model.save(tmp_path / "model")
    both = model, load(tmp_path / "model")
    np.testing.assert_array_equal(*(one.predict_proba(X, adjacency=A) for one in both))


@pytest.mark.cuda
@pytest.mark.parametrize("check", like_the_host.CHECKS)
def test_a_step_gives_what_it_does_on_the_host(gpu, check, monkeypatch):
    if gpu.type == "cpu":
        pytest.skip("the host run has no other device to compare with")
    check(gpu, monkeypatch)


@pytest.mark.cuda
def test_a_replay_takes_new_inputs_and_leaves_earlier_results_alone(gpu):
    captured, total = Captured(gpu), torch.zeros(2, device=gpu)

    def add(x):
        return total.add_(x) * 1

    sums = [captured.call(add, torch.full((2,), x, device=gpu)) for x in range(1, 8)]
    captured.close()
    assert torch.stack(sums).tolist() == [[x * (x + 1) / 2] * 2 for x in range(1, 8)]


@pytest.mark.cuda
def test_a_step_that_cannot_be_captured_runs_plainly(gpu, replays):
    captured, total = Captured(gpu), torch.zeros(2, device=gpu)
    stream = torch.cuda.current_stream()

    def add_and_wait(x):
        return total.add_(x) * x[0].item()

    with pytest.warns(UserWarning, match="without CUDA graphs: .*not permitted") as caught:
        sums = [captured.call(add_and_wait, torch.ones(2, device=gpu)) for _ in range(7)]
    assert torch.stack(sums).tolist() == [[x] * 2 for x in range(1, 8)]
    assert (len(caught), len(replays), torch.cuda.current_stream()) == (1, 0, stream)
    assert torch.randn(3, device=gpu).isfinite().all()
    SCGC(**SMALL, epochs=5, pretrain_epochs=0, device=gpu).fit(X, adjacency=A)
    assert len(replays) == 1


@pytest.mark.cuda
def test_tf32_rounds_the_layers_on_a_gpu_and_only_if_it_is_asked_for(gpu):
    model = SCGC(**SMALL | {"hidden": 256}, epochs=6, pretrain_epochs=0, device=gpu)
    exact = model.fit(X + 1, adjacency=A).history_
    with matmul_precision(tf32=True):  # as other code in a notebook may leave it
        assert model.fit(X + 1, adjacency=A).history_ == exact
    rounded = model.set_params(precision="tf32").fit(X + 1, adjacency=A).history_
    has_tf32 = gpu.type == "cuda" and torch.cuda.get_device_capability(gpu) >= (8, 0)
    assert (rounded != exact) == has_tf32
    np.testing.assert_allclose(rounded["total"], exact["total"], rtol=0.01)
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.cuda
def test_no_graph_outlives_its_stage_even_after_an_error(gpu, replays, monkeypatch):
    def interrupt(name, value, where):
        if where == "epoch 6 of training":
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_check_loss", interrupt)
    with pytest.raises(KeyboardInterrupt):
        SCGC(**SMALL, pretrain_epochs=5, device=gpu).fit(X, adjacency=A)
    assert len(replays) == 2
    for graph in list(replays):
        with pytest.raises(RuntimeError, match="without a preceding successful capture"):
            graph.replay()


@pytest.mark.cuda
def test_losses_are_read_ever_more_rarely(gpu, monkeypatch):
    reads, tolist = [], torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: reads.append(len(x)) or tolist(x))
    monkeypatch.setattr(trainer, "_READ_SECONDS", float("inf"))
    model = SCGCStar(**SMALL, epochs=200, pretrain_epochs=0, device=gpu).fit(X[:20])
    assert reads == [1, 2, 4, 8, 16, 32, 64, 64, 9]
    assert len(model.history_["total"]) == 200


def picked_on_device(whole, rows):
    loader = RowLoader(whole, len(rows), on_host=False)
    loader.is_static = True
    return loader.batch(rows)


@pytest.mark.parametrize("x", [X, X + 1], ids=["sparse", "dense"])
@pytest.mark.parametrize(("kind", "settings"), METHODS)
def test_a_step_touches_no_other_device(kind, settings, x):
    """Tensors on "meta" have no values to read back, and do not mix with those of the CPU."""
    model = kind(**SMALL, **settings)
    method = method_of(model, 24).to("meta")
    batch = batch_of(as_attributes(x), A, "meta")
    for kind in ("row", "symmetric"):  # these are made before the first step, from the values
        setattr(batch, f"{kind}_normalized", batch.graph.normalized(kind).to("meta"))
    some = picked_on_device(batch, torch.arange(40, device="meta"))
    with Workspace("bf16", reuses_memory=False).activated():
        parts = [part.terms(some if part.in_batches else batch) for part in method.parts()]
        losses = [term.value for terms in (method.terms(batch), *parts) for term in terms.values()]
    gradients = torch.autograd.grad(losses, list(method.parameters()))
    assert {tensor.device.type for tensor in (*losses, *gradients)} == {"meta"}


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "x", [X, X * (np.arange(90) % 3 == 1)[:, None], 0 * X], ids=["full", "empty rows", "empty"]
)
def test_a_batch_holds_its_rows(device, container, x):
    rows = [89, 0, 1, 1, 40, 88]
    batch = picked_on_device(
        batch_of(container(x), device=device), torch.tensor(rows, device=device)
    )
    np.testing.assert_array_equal(batch.dense_x.cpu(), x[rows])
