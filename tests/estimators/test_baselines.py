"""The baselines as estimators, and as `--method`."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from dcpfast import baselines, datasets, load
from dcpfast.core.metrics import accuracy
from dcpfast.core.workspace import Workspace
from dcpfast.estimators.catalog import METHODS
from tests.commands import clusters, predict, summary, train
from tests.small_baselines import NAMES, TRAINED, small
from tests.stopping import Steps, checkpoint_at, fit_under
from tests.support import ROOT, batch_of, csr_parts, method_of, planted, public_file, rewired

X, A, CLASSES = planted()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_every_baseline_is_a_method():
    assert sorted(name.lower() for name in baselines.__all__) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_it_finds_planted_clusters_and_its_file_assigns_them_again(name, tmp_path):
    rates = {"learning_rate": 0.01, "pretrain_learning_rate": 0.01, "beta": 1}
    model = small(name, embedding_dim=10, epochs=30, pretrain_epochs=30, n_init=5, **rates)
    model.fit(X, adjacency=A)
    assert adjusted_rand_score(CLASSES, model.labels_) > 0.9
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert type(again) is METHODS[name]
    np.testing.assert_array_equal(again.transform(X, adjacency=A), model.embedding_)
    q = again.predict_proba(X, adjacency=A)
    np.testing.assert_array_equal(q.argmax(axis=1), model.labels_)
    np.testing.assert_allclose(q.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_and_all_but_four_read_the_links(name):
    before = torch.get_rng_state()
    z, same, other_links = (small(name).fit_transform(X, adjacency=a) for a in (A, A, rewired(A)))
    np.testing.assert_array_equal(z, same)
    assert np.array_equal(z, other_links) == (name in ("kmeans", "ae", "dec", "idec"))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("name", NAMES)
def test_the_commands_take_it(name, here):
    np.savez("graph.npz", attr_matrix=X, labels=CLASSES, **csr_parts("adj", A))
    settings = [
        f"--set={key}=2" for key in ("hidden", "pretrain_epochs") if hasattr(small(name), key)
    ]
    train(
        "graph.npz", "--method", name.upper(), "--preset=acm", "--epochs=2", *settings, "--out=out"
    )
    run = summary()
    assert (run["method"], run["epochs"]) == (name, 0 if name == "kmeans" else 2)
    assert (here / "out" / "report.html").exists()
    predict("out", "graph.npz", "--out=new")
    assert clusters("new") == clusters("out")


AWKWARD = {
    "equal rows": (np.ones((12, 9)), None),
    "zeros": (sp.csr_array((12, 9)), A[:12, :12]),
    "one column": (X[:12, :1], np.ones((12, 12))),
    "three rows": (X[:3], np.ones((3, 3))),
    "three sparse rows": (sp.eye_array(3, 50), None),
    "large values": (X[:12] * 1e4, None),
}


@pytest.mark.parametrize("name", NAMES)
def test_awkward_data_gives_finite_results(name):
    for case, (x, links) in AWKWARD.items():
        model = small(name, epochs=2).fit(x, adjacency=links)
        for values in (model.embedding_, model.confidence_, model.cluster_centers_):
            assert np.isfinite(values).all(), case


@pytest.mark.parametrize("name", NAMES)
def test_values_that_overflow_and_missing_attributes_are_named(name):
    with pytest.raises(MemoryError, match="fewer clusters"):
        small(name, n_clusters=10**6).fit(np.ones((10**6, 1), bool))
    with pytest.raises(ValueError, match="needs attributes"):
        small(name).fit(None, adjacency=A)
    if name != "daegc":  # its code has unit length
        with pytest.raises(FloatingPointError, match="Scale the attributes down"):
            small(name).fit(X * 1e30, adjacency=A)


@pytest.mark.parametrize("name", TRAINED)
def test_a_warm_start_and_bf16_change_the_result(name):
    plain = small(name).fit_transform(X, adjacency=A)
    for change in ({"init": "warm"}, {"precision": "bf16"}):
        z = small(name, **change).fit_transform(X, adjacency=A)
        assert np.isfinite(z).all()
        assert not np.array_equal(z, plain), change


def test_dec_ends_once_a_step_moves_too_few_nodes():
    def fit(**settings):
        model = small("dec", learning_rate=0.02, **settings).fit(X, adjacency=A)
        return len(model.history_["total"]), model.labels_

    count, _ = fit(epochs=100, tol=0.02)
    assert 3 <= count < 100
    # The last epoch sees what the step before it has done.
    earlier, before, after = (fit(epochs=count - back, tol=0)[1] for back in (3, 2, 1))
    assert np.mean(before != after) < 0.02 <= np.mean(earlier != before)
    assert fit(epochs=count + 5, tol=0)[0] == count + 5


def test_weight_decay_shrinks_the_weights():
    def size(decay):
        model = small("daegc", weight_decay=decay, pretrain_epochs=20).fit(X, adjacency=A)
        return model._method.layers[0].weight.norm()

    assert size(100) < 0.8 * size(0)


def test_vgae_draws_new_noise_each_epoch():
    first, second = (small("vgae", epochs=n).fit(X, adjacency=A)._method.noise for n in (1, 2))
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.2
    assert 0.8 < first.std() < 1.2


@pytest.mark.parametrize("name", ["ae", "dec", "vgae", "arga", "daegc", "agcn", "dfcn"])
def test_a_run_that_is_stopped_at_every_step_ends_as_one_left_alone(name, monkeypatch, tmp_path):
    steps, model = Steps(monkeypatch), small(name, batch_size=50, tol=0.5, epochs=4)
    want = model.fit_transform(X, adjacency=A).tobytes(), model.history_
    stops, needed = 0, steps.taken
    del model.labels_
    while not hasattr(model, "labels_") and stops <= needed:
        steps.signal_at(1)
        try:
            fit_under(checkpoint_at(tmp_path / "checkpoint", verbose=False), model, X, A)
        except KeyboardInterrupt:
            stops += 1
    assert 3 <= stops <= needed
    assert (model.embedding_.tobytes(), model.history_) == want


@pytest.mark.parametrize("name", TRAINED)
def test_a_step_reads_nothing_back_from_its_device(name):
    """Tensors on "meta" have no values, and do not mix with those of the CPU."""
    method = method_of(small(name), 24).to("meta")
    method.noise = torch.empty(90, 4, device="meta")
    method.clusters, method.moved = (torch.empty(n, device="meta") for n in (90, 1))
    batch = batch_of(X, A, "meta")
    # The forms of the links are made once, from values.
    batch.symmetric_normalized = batch.graph.normalized("symmetric").to("meta")
    batch.row_normalized = batch.graph.normalized("row").to("cpu" if name == "daegc" else "meta")
    with Workspace("bf16", reuses_memory=False).activated():
        losses = [term.value for term in method.terms(batch).values()]
    trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(losses, trained, materialize_grads=True)
    assert {tensor.device.type for tensor in (*losses, *gradients)} == {"meta"}


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["ae", "dec", "vgae", "arga", "daegc", "agcn", "dfcn"])
def test_capture_changes_no_result(gpu, name):
    model = small(name, epochs=6, pretrain_epochs=0, batch_size=20, tol=0, device=gpu)
    plain, captured = (
        model.set_params(cuda_graph=on).fit_transform(X[:40], adjacency=A[:40, :40])
        for on in (False, True)
    )
    np.testing.assert_allclose(captured, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "name", [n if n == "kmeans" else pytest.param(n, marks=pytest.mark.large) for n in NAMES]
)
def test_passes_the_checks_of_scikit_learn(name):
    reason = "the check wants predict_proba to have the columns of a classifier"
    expected = {f"check_estimator_sparse_{kind}": reason for kind in ("array", "matrix")}
    rates = {"learning_rate": 0.01, "pretrain_learning_rate": 0.01, "beta": 1}
    model = small(name, embedding_dim=10, epochs=30, pretrain_epochs=30, n_init=2, **rates)
    results = check_estimator(model, expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_fifty_thousand_nodes_take_under_6_gb_and_about_the_estimate(name):
    job = [name, "50000", "128", "20"]
    printed = subprocess.check_output([sys.executable, "-m", "tests.fit_memory", *job], cwd=ROOT)
    estimate, added, whole = map(float, printed.split())
    assert whole < 6000
    assert 0.6 < estimate / added < 1.6


# The DCP-DEC paper's table 3, less five points; 0.5 for the methods that it lacks.
ON_ACM = {"ae": 0.8268, "dec": 0.7885, "idec": 0.7901, "gae": 0.4907, "daegc": 0.8194}
ON_ACM |= {"sdcn": 0.8342, "dfcn": 0.8578}


@pytest.mark.large
@pytest.mark.parametrize("name", TRAINED)
def test_the_defaults_come_near_the_published_accuracy_on_acm(name, monkeypatch):
    monkeypatch.setenv("DCPFAST_DATA", str(public_file("data")))
    x, links, labels = datasets.load("acm")
    found = METHODS[name](3, random_state=0).fit_predict(x, adjacency=links)
    assert accuracy(labels, found) >= ON_ACM.get(name, 0.5)
