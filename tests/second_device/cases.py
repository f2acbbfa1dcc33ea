"""Every method on the second device. estimators/test_second_device.py runs this file."""

import inspect
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import dcpfast
from dcpfast.auto import embedding
from dcpfast.auto.settings import Settings
from dcpfast.core import devices, graph
from dcpfast.core.metrics import accuracy
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.nn import batch
from tests import like_the_host
from tests.second_device.device import SECOND, Remote, as_the_gpu
from tests.small_baselines import small
from tests.stopping import Steps, checkpoint_at, fit_under
from tests.studies import tissue
from tests.support import awkward_links, block_model, planted, rewired

WORDS, LINKS, CLASSES = planted(60)
DENSE = block_model(60, k=3, signal=1, f=20)[0]
NOISE = block_model(60, k=3, signal=0, f=20)[0]
APPLIED = ("predict", "predict_proba", "transform")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _second_device(monkeypatch):
    monkeypatch.setattr(Estimator, "_SETTINGS", Settings(epochs=2))
    with as_the_gpu():
        yield


def build(name, **settings):
    return small(name, cuda_graph=False, pretrain_batch_size=40, device="second", **settings)


@pytest.fixture
def use(tmp_path):
    def fit_apply_and_load(model, x, links, checkpoint=None):
        model = (
            fit_under(checkpoint, model, x, links) if checkpoint else model.fit(x, adjacency=links)
        )
        model.save(tmp_path / "model")
        assert model._device.type == SECOND.type
        for method in APPLIED:
            loaded = getattr(dcpfast.load(tmp_path / "model"), method)(x, adjacency=links)
            np.testing.assert_array_equal(loaded, getattr(model, method)(x, adjacency=links))
        if x is not None:
            assert model.predict(x[:5]).shape == (5,)
        return model

    return fit_apply_and_load


def test_no_public_method_of_an_estimator_is_left_out():
    ours = {
        name
        for kind in METHODS.values()
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if method.__module__.startswith("dcpfast") and not name.startswith("_")
    }
    fits = {"fit", "fit_prepared", "fit_predict", "fit_transform"}
    assert ours == {*fits, "save", "cut", "score_samples", *APPLIED}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(()).add_(x[0]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.normal_(generator=torch.Generator()),
        np.asarray,
    ],
)
def test_the_device_refuses_what_cuda_does(mistake):
    x = torch.ones(3, device=SECOND)
    assert isinstance(x, Remote)
    with pytest.raises((RuntimeError, TypeError), match=r"mixes devices|numpy cannot"):
        mistake(x)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_resumes(use, name, tmp_path, monkeypatch):
    model = build(name)
    want = model.fit_transform(WORDS, adjacency=LINKS)
    if name != "kmeans":  # which takes no steps
        Steps(monkeypatch).signal_at(2)
        with pytest.raises(KeyboardInterrupt):
            fit_under(checkpoint_at(tmp_path / "stop"), model, WORDS, LINKS)
    resumed = use(model, WORDS, LINKS, checkpoint_at(tmp_path / "stop", verbose=False))
    np.testing.assert_array_equal(resumed.embedding_, want)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_on_dense_attributes_alone(use, name):
    use(build(name), DENSE, None)


@pytest.mark.parametrize(
    ("x", "links", "used"),
    [
        (WORDS, LINKS + awkward_links(60) / 20, "both"),
        (DENSE[:, :3] + 3 * np.eye(3)[CLASSES], None, "attributes"),
        (DENSE, rewired(LINKS), "attributes"),
        (NOISE, LINKS, "links"),
        (None, LINKS, "links"),
    ],
)
def test_the_default_finds_the_clusters(use, x, links, used):
    model = use(build("auto", n_clusters="auto", max_clusters=3, n_init=3), x, links)
    assert model.signals_["used"] == used
    assert accuracy(CLASSES, model.labels_) > 0.8
    assert np.median(model.score_samples(x, adjacency=links)) > 0.5
    finer = model.cut(2, within=0)
    assert accuracy(finer.labels_, finer.predict(x, adjacency=links)) > 0.95


def test_the_default_finds_domains_where_types_mix():
    model = build("auto", n_clusters=4, spatial=True).fit(cells := tissue(1000))
    assert model._model.features.domains is not None
    assert accuracy(model.labels_, model.predict(cells)) > 0.99


def test_the_default_takes_new_nodes_with_links_to_the_fitted_ones():
    model = build("auto").fit(WORDS[:50], adjacency=LINKS[:50, :50])
    clusters = np.r_[model.labels_, model.predict(WORDS[50:], adjacency=LINKS[50:])]
    assert accuracy(CLASSES, clusters) > 0.9


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"batch_size": 20, "init": "warm"}) for name in ("auto", "dcp-dec", "scgc-star")),
        ("scgc", {"batch_size": 20, "sampling": "uniform"}),
        ("scgc", {"precision": "bf16", "init": "warm"}),
        ("dcp-dec", {"form": "paper", "readout": "kmeans-za"}),
    ],
)
def test_other_settings(use, name, settings):
    use(build(name, **settings), DENSE, LINKS)


@pytest.mark.parametrize("name", ["auto", "dcp-dec"])
def test_a_graph_of_many_blocks(use, name, monkeypatch):
    for module, constant in [(devices, "GPU_BLOCK"), (batch, "_BLOCK")]:
        monkeypatch.setattr(module, constant, 300)
    monkeypatch.setattr(embedding, "_MOST_ON_GPU", 10)
    use(build(name), DENSE, LINKS)


def test_the_default_normalizes_its_links_only_to_train(monkeypatch):
    monkeypatch.setattr(graph, "balanced", counted := Mock(wraps=graph.balanced))
    build("auto").fit(DENSE, adjacency=LINKS)
    assert counted.call_count == 1


@pytest.mark.parametrize("check", like_the_host.CHECKS)
def test_a_step_gives_what_it_does_on_the_host(check, monkeypatch):
    check(SECOND, monkeypatch)
