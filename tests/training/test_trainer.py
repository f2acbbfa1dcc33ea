"""The loop, as its callbacks see it."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from dcpfast import SCGC
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.preprocessing.prepared import prepare
from dcpfast.training.callbacks import Callback
from dcpfast.training.context import FitContext
from tests.support import planted
from tests.thread_ranks import on_threads

X, A, _ = planted(60)
SMALL = {"hidden": 8, "pretrain_epochs": 1, "epochs": 2, "n_init": 1, "random_state": 0}
SMALL |= {"init": "pretrain"}
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have")


class Log(Callback):
    def __init__(self):
        self.events, self.titles = [], []

    @contextmanager
    def around(self, stage):
        self.titles.append(stage.title)
        self.events.append(f"enter {stage.number}")
        try:
            yield
        finally:
            self.events.append(f"leave {stage.number}")

    def after_step(self, stage, epoch):
        self.events.append(f"step {epoch}")

    def after_epochs(self, stage):
        self.events.append(f"done {stage.done}")


def fit(*callbacks, n_clusters=3, **settings):
    model = SCGC(n_clusters, device="cpu", **SMALL | settings)
    data = prepare(X, A, model.scale, HOST)
    return model.fit_prepared(data, FitContext(SINGLE_PROCESS, callbacks=callbacks))


def test_a_callback_follows_each_stage_and_epoch_and_changes_nothing():
    watched = fit(log := Log())
    assert ", ".join(log.events) == (
        "enter 0, step 1, done 1, leave 0, enter 1, step 1, done 1, step 2, done 2, leave 1"
    )
    np.testing.assert_array_equal(watched.embedding_, fit().embedding_)


def test_a_callback_may_shorten_a_stage():
    class Shorten(Callback):
        @contextmanager
        def around(self, stage):
            stage.epochs = min(stage.epochs, 2)
            yield

    assert fit(Shorten(), epochs=9).history_ == fit(epochs=2).history_


def test_an_error_leaves_the_stage_of_every_callback():
    class Fail(Callback):
        def after_step(self, stage, epoch):
            raise RuntimeError("stop")

    with pytest.raises(RuntimeError, match="stop"):
        fit(log := Log(), Fail())
    assert log.events == ["enter 0", "step 1", "leave 0"]


@pytest.mark.parametrize(
    ("settings", "runs"), [({}, False), ({"n_clusters": "auto"}, True), ({"init": "warm"}, True)]
)
def test_a_papers_method_runs_the_default_only_for_a_count_or_a_start(settings, runs, monkeypatch):
    if not runs:
        monkeypatch.delattr("dcpfast.auto.features.Features.fit")
    fit(log := Log(), **settings)
    assert ("training auto" in log.titles) == runs


def test_a_count_alone_takes_no_clusters_from_the_default(monkeypatch):
    monkeypatch.delattr("dcpfast.auto.readout.ReadOut.partition")
    assert fit(n_clusters="auto").candidates_[0]["n_clusters"] == 3


def test_ranks_end_with_the_same_weights_though_they_round_differently():
    class Drift(Callback):
        @torch.no_grad()
        def after_step(self, stage, epoch):
            stage.method.centers += 1e-6 * stage.step.loader.whole.comm.rank

    def centers(comm):
        own, whole = slice(30 * comm.rank, 30 * comm.rank + 30), prepare(X, A, False, HOST)
        shard = whole._replace(matrix=whole.matrix[own], links=whole.links[own])
        model = SCGC(3, device="cpu", **SMALL)
        return model.fit_prepared(shard, FitContext(comm, callbacks=[Drift()])).cluster_centers_

    np.testing.assert_array_equal(*on_threads(2, centers))
