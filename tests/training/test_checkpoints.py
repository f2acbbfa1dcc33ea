import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar
from dcpfast.auto.settings import Settings
from dcpfast.estimators import base, deep
from dcpfast.training import trainer
from dcpfast.training.checkpoints import interval
from dcpfast.training.checkpoints.file import CHECKPOINT
from tests.stopping import Steps, checkpoint_at, fit_under
from tests.stored import cases
from tests.support import ROOT, planted

X, A, _ = planted(60)
SMALL = {"n_clusters": 3, "hidden": 8, "epochs": 4, "n_init": 1, "random_state": 0}
PAPER = SMALL | {"init": "pretrain", "embedding_dim": 4, "pretrain_epochs": 3}
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have|The best count")


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.safetensors"


def fit(model, path, x=X, identity=None, **options):
    fit_under(checkpoint := checkpoint_at(path, identity, **options), model, x, A)
    return checkpoint


def stop(model, path, x=X, identity=None):
    """Return where the checkpoint is at."""
    with pytest.raises(KeyboardInterrupt):
        fit_under(checkpoint_at(path, identity, verbose=False), model, x, A)
    return checkpoint_at(path, identity, verbose=False).resumed_at


def results(model):
    arrays = model.labels_, model.confidence_, model.embedding_, model.cluster_centers_
    return [array.tobytes() for array in arrays], list(model.history_.items()), model.quality_


AUTOENCODER, GRAPH_ENCODER = "pretraining the autoencoder", "pretraining the graph encoder"
# Each stop is the steps since the last one, and the epoch and stage that the checkpoint then has.
STOPS = {
    "dcp-dec": (
        DCPDEC(**PAPER, graph_hidden=8, pretrain_batch_size=40, readout="kmeans-zg"),
        [
            (1, 1, AUTOENCODER),  # between two batches
            (4, 3, AUTOENCODER),
            (2, 2, GRAPH_ENCODER),
            (1, 3, GRAPH_ENCODER),
            (2, 2, "training"),
            (2, 4, "training"),
        ],
    ),
    "scgc": (SCGC(**PAPER, backend="reference"), [(2, 2, AUTOENCODER), (3, 2, "training")]),
    "warm": (
        SCGCStar(**PAPER | {"init": "warm"}),
        [(30, 30, "training auto"), (22, 2, AUTOENCODER), (2, 1, "training")],
    ),
    # It keeps the weights of its middle epoch.
    "auto": (GraphClustering(**SMALL), [(1, 1, "training"), (2, 3, "training")]),
}


@pytest.mark.parametrize("case", STOPS)
def test_a_run_stopped_in_each_stage_ends_as_one_left_alone(steps, path, case, capsys):
    model, stops = STOPS[case]
    expected, needed = results(model.fit(X, adjacency=A)), steps.taken
    for step, epoch, title in stops:
        steps.signal_at(step)
        assert stop(model, path) == f"epoch {epoch} of {title}"
    capsys.readouterr()
    assert fit(model, path).resumed_at == f"epoch {epoch} of {title}"
    assert capsys.readouterr().err == f"Resuming after epoch {epoch} of {title}.\n"
    assert results(model) == expected
    assert steps.taken == 2 * needed


def test_a_count_that_takes_two_trainings_resumes_in_the_second(steps, path, monkeypatch):
    monkeypatch.setattr(GraphClustering, "_SETTINGS", Settings(code_range=(2, 128)))  # 3 is many
    model = GraphClustering(**SMALL | {"n_clusters": "auto", "max_clusters": 4})
    expected, needed = results(model.fit(None, adjacency=A)), steps.taken
    assert needed > model.epochs
    steps.signal_at(model.epochs + 1)
    assert stop(model, path, None) == "epoch 1 of training"
    fit(model, path, None)
    assert (results(model), steps.taken) == (expected, 2 * needed)


@pytest.mark.cuda
def test_training_resumes_under_capture(gpu, steps, path):
    model = SCGC(**PAPER | {"epochs": 12, "pretrain_epochs": 0}, device=gpu)
    expected = model.fit_transform(X, adjacency=A)
    steps.signal_at(5)
    assert stop(model, path) in {f"epoch {epoch} of training" for epoch in range(5, 9)}
    fit(model, path)
    assert steps.taken == 24
    np.testing.assert_allclose(model.embedding_, expected, rtol=1e-4, atol=1e-6)


def test_a_run_without_a_seed_resumes_with_its_own_random_numbers(steps, path, tmp_path):
    model, early = GraphClustering(**SMALL | {"random_state": None}), tmp_path / "early"
    steps.at(2, lambda: shutil.copy(path, early))
    fit(model, path, interval=0)
    expected = results(model)
    assert fit(model, early).resumed_at == "epoch 1 of training"
    assert results(model) == expected


_KILLED = """
import os, pathlib, signal, sys
from tests.stopping import checkpoint_at, fit_under
from tests.stored.cases import A, X, resumable

def replace(*names, replace=os.replace, left=iter(range(23, -1, -1))):
    if not next(left):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*names)

pathlib.Path.replace = replace
fit_under(checkpoint_at(sys.argv[1], interval=0), resumable(), X, A)
"""


def test_a_process_killed_while_it_writes_resumes_from_the_write_before(path):
    killed = subprocess.run([sys.executable, "-c", _KILLED, path], cwd=ROOT, capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr.decode()
    assert len(list(path.parent.iterdir())) == 2

    resumed = fit_under(checkpoint := checkpoint_at(path), cases.resumable(), cases.X, cases.A)
    assert checkpoint.resumed_at == "epoch 3 of training"
    assert results(resumed) == results(cases.resumable().fit(cases.X, adjacency=cases.A))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("module", "name", "position"),
    [
        (deep, "Graph", None),
        (trainer, "kmeans", f"epoch 3 of {AUTOENCODER}"),
        (base, "quality", "epoch 4 of training"),
    ],
)
def test_outside_the_epochs_it_stops_at_once_and_keeps_the_finished_stages(
    steps, path, monkeypatch, module, name, position
):
    def interrupted(*_):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("it went on")

    model = SCGCStar(**PAPER)
    expected, needed = results(model.fit(X, adjacency=A)), steps.taken
    with monkeypatch.context() as patch:
        patch.setattr(module, name, interrupted)
        assert stop(model, path) == position
    assert fit(model, path).resumed_at == position
    assert (results(model), steps.taken) == (expected, 2 * needed)


@pytest.mark.parametrize(
    ("second", "position"), [(signal.SIGINT, None), (signal.SIGTERM, f"epoch 2 of {AUTOENCODER}")]
)
def test_only_ctrl_c_cuts_the_wait_for_the_epoch_short(steps, path, second, position):
    steps.signal_at(2, signal.SIGTERM, second)
    assert stop(SCGC(**PAPER), path) == position
    assert path.exists() == bool(position)


def test_handlers_are_restored_and_left_alone_by_threads_and_when_ignored(path):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    def handlers_inside():
        with checkpoint_at(path).on_signals():
            return handlers()

    before = handlers()
    assert not set(handlers_inside()) & set(before)
    assert handlers() == before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(handlers_inside).result() == before
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    assert handlers_inside()[0] == signal.SIG_IGN


def test_another_run_is_refused_with_what_differs(steps, path):
    identity = {"data": "a1", "settings": {"hidden": (8,), "epochs": 4, "tau": None}}
    steps.signal_at(1)
    stop(SCGC(**PAPER), path, identity=identity)
    assert CHECKPOINT.read(path)["identity"] == json.loads(json.dumps(identity))

    other = {"data": "b2", "settings": {"hidden": (8,), "epochs": 5}}
    message = (
        "data was 'a1' and is now 'b2'; settings.epochs was 4 and is now 5; "
        "settings.tau was None and is now not set$"
    )
    with pytest.raises(ValueError, match=message):
        fit(SCGC(**PAPER), path, identity=other)
    assert checkpoint_at(path, other, resume=False).resumed_at is None


@pytest.mark.parametrize(("x", "hidden"), [(-X - 1, 8), (X + 1, 9)], ids=["values", "shapes"])
def test_weights_trained_on_other_inputs_are_not_taken_up(steps, path, x, hidden):
    steps.signal_at(5)
    stop(SCGC(**PAPER), path, X + 1)
    model = SCGC(**PAPER | {"hidden": hidden})
    with pytest.warns(UserWarning, match="this training starts over"):
        fit(model, path, x)
    assert results(model) == results(model.fit(x, adjacency=A))


def test_resumed_training_does_not_search_for_its_first_centers_again(steps, path, monkeypatch):
    steps.signal_at(5)
    assert stop(SCGC(**PAPER), path) == "epoch 2 of training"
    monkeypatch.delattr(trainer, "kmeans")
    assert fit(SCGC(**PAPER), path).resumed_at == "epoch 2 of training"


def test_a_failed_write_warns_and_training_goes_on(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(UserWarning, match="checkpoint was not written.*No space left"):
        fit(model := SCGC(**PAPER), path, interval=0)
    assert len(model.history_["total"]) == model.epochs
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("cost", "expected"), [(0, [2, 6, 14, 30, 60, 90, 120]), (1, [2, 52, 102])]
)
def test_writes_grow_rarer_and_take_a_fiftieth_of_the_time_at_most(monkeypatch, cost, expected):
    now, written = 0, []
    monkeypatch.setattr(interval, "perf_counter", lambda: now)
    clock = interval.SaveInterval(None)
    clock.start()
    for now in range(1, 121):
        if clock.is_due(ends_stage=False):
            clock.wrote(cost)
            written.append(now)
    assert written == expected


@pytest.mark.parametrize("case", ["warm", "auto"])
def test_the_trainings_that_version_1_lists_get_their_names(steps, path, case):
    model, stops = STOPS[case]
    expected, needed = results(model.fit(X, adjacency=A)), steps.taken
    steps.signal_at(sum(step for step, *_ in stops))
    stop(model, path)
    new = CHECKPOINT.read(path)
    old = {"identity": {}, "seeds": [new["rng"]], "steps": [new["step_nodes"]]}
    CHECKPOINT._replace(version=1).write(path, old | {"trainings": [*new["trainings"].values()]})
    fit(model, path)
    assert (results(model), steps.taken) == (expected, 2 * needed)


def test_a_warm_run_of_version_1_keeps_its_start_and_trains_again(steps, path):
    model, identity = STOPS["warm"][0], {"init": "warm"}
    expected, needed = results(model.fit(X, adjacency=A)), steps.taken
    steps.signal_at(needed - 1)
    with pytest.raises(KeyboardInterrupt):
        fit_under(checkpoint_at(path, identity), model, X, A)
    new = CHECKPOINT.read(path)
    old = {"identity": identity, "seeds": [new["rng"]], "trainings": [*new["trainings"].values()]}
    CHECKPOINT._replace(version=1).write(path, old)
    fit_under(checkpoint := checkpoint_at(path, identity), model, X, A)
    assert (checkpoint.resumed_at, results(model)) == ("epoch 50 of training auto", expected)


@pytest.mark.parametrize("rate", [1e-9, 0.03], ids=["no gain", "learned"])
def test_pretraining_that_ends_early_ends_there_after_a_stop_too(steps, path, rate):
    model = SCGCStar(**SMALL, pretrain_learning_rate=rate)
    expected, needed = results(model.fit(X, adjacency=A)), steps.taken
    assert needed < 50 + 300
    for step in (needed - 5, 1, 1):
        steps.signal_at(step)
        stop(model, path)
    fit(model, path)
    assert (results(model), steps.taken) == (expected, 2 * needed)


@pytest.mark.parametrize("version", range(1, CHECKPOINT.version + 1))
def test_a_stored_checkpoint_resumes_and_a_newer_one_is_refused(steps, path, version):
    stored = cases.FOLDER / f"checkpoint-{version}.safetensors"
    recorded = json.loads(stored.with_suffix(".json").read_text())
    checkpoint = checkpoint_at(shutil.copy(stored, path), cases.IDENTITY)
    model = fit_under(checkpoint, cases.resumable(), cases.X, cases.A)
    assert steps.taken == 6
    same = np.equal.outer  # the clusters of that release had other numbers
    np.testing.assert_array_equal(*(same(c, c) for c in (model.labels_, recorded["labels"])))
    np.testing.assert_allclose(model.history_["total"], recorded["total"], rtol=1e-4)

    CHECKPOINT._replace(version=3).write(path, CHECKPOINT.read(stored))
    with pytest.raises(ValueError, match="checkpoint of format version 3, newer than"):
        fit(model, path, identity=cases.IDENTITY)
