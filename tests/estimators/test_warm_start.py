"""The papers' methods with their defaults, which must keep the clusters that they start from."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.datasets import make_moons

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, datasets
from dcpfast.auto.warm_start import loop_weight
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.metrics import accuracy
from dcpfast.methods.warm_start import WarmStart
from dcpfast.preprocessing.rescaling import Rescaling
from tests.support import batch_of, block_model, links_of, randn, rewired

X, A, CLASSES = block_model(n=200, signal=1)
WORDS = sp.csr_array(np.maximum(X - 2, 0))
UNITS = 10.0 ** np.linspace(-6, 6, X.shape[1])
KINDS = pytest.mark.parametrize("kind", [DCPDEC, SCGC, SCGCStar])


def fit(kind, x=X, links=A, count=4, **settings):
    narrow = {"hidden": 64} if kind in (SCGC, SCGCStar) else {}
    return kind(count, random_state=0, **narrow | settings).fit(x, adjacency=links)


def kept(kind, x, links, count=4):
    model = fit(kind, x, links, count)
    assert model.n_clusters_ == count
    return accuracy(fit(GraphClustering, x, links, count).labels_, model.labels_)


@KINDS
@pytest.mark.parametrize(
    "x", [X * 1e-12, X * 1e12, X + 1e4, X * UNITS], ids=["small", "large", "far", "mixed"]
)
def test_the_start_is_kept_in_any_units(kind, x):
    assert kept(kind, x, A) > 0.97


@pytest.mark.parametrize("kind", [DCPDEC, SCGCStar])
def test_the_start_is_kept_on_curved_clusters(kind):
    x, classes = make_moons(400, noise=0.06, random_state=0)
    assert accuracy(classes, kind(2, random_state=0).fit_predict(x)) > 0.97


def test_the_start_is_kept_where_most_links_lead_to_other_clusters():
    x, links, classes = block_model(n=400, degree=60, mixing=0.95, signal=1)
    assert accuracy(classes, fit(DCPDEC, x, links).labels_) > 0.97


def test_the_centers_stay_on_many_small_clusters():
    x, links, classes = datasets.make_lfr(0.8, 0.2, random_state=0)
    model = fit(DCPDEC, x, links, classes.max() + 1)
    assert model.n_clusters_ == classes.max() + 1
    assert accuracy(classes, model.labels_) > 0.95


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_start_is_the_default_methods_result_for_the_seed(monkeypatch):
    x, links, _ = block_model(n=200, signal=0.2, mixing=0.6)
    targets = []
    monkeypatch.setattr(
        "dcpfast.auto.warm_start.WarmStart", lambda t: targets.append(t) or WarmStart(t)
    )
    fit(SCGCStar, x, links, epochs=0, pretrain_epochs=0)
    assert accuracy(fit(GraphClustering, x, links).labels_, targets[0].argmax(dim=1).numpy()) == 1


def test_noise_is_not_called_stable():
    with pytest.warns(UserWarning, match="structure"):
        model = fit(DCPDEC, randn(200, 32).numpy(), rewired(A))
    assert model.quality_["stability"] == 0


@pytest.mark.filterwarnings("error")
def test_a_read_out_that_renumbers_the_clusters_has_not_lost_them():
    assert accuracy(CLASSES, fit(DCPDEC, readout="kmeans-zg").labels_) > 0.97


@pytest.mark.parametrize("settings", [{}, {"epochs": 5}])
def test_a_method_that_cannot_hold_its_start_says_so(settings):
    some_blank = X * (np.arange(len(X)) % 3 > 0)[:, None]
    with pytest.warns(UserWarning, match="left the clusters that they started in"):
        fit(SCGCStar, some_blank, **settings)


@KINDS
def test_the_papers_start_brings_the_papers_schedule(kind):
    preset = "citeseer" if kind is DCPDEC else "acm"
    settings = {"n_clusters": 4, "hidden": 8, "random_state": 0}
    models = kind(init="pretrain", **settings), kind.from_preset(preset, **settings)
    first, second = (model.fit(X[:40], adjacency=A[:40, :40]) for model in models)
    assert len(first.history_["total"]) == 200
    assert first.history_ == second.history_
    assert {kind.from_preset(name).init for name in kind._PRESETS} == {"pretrain"}


@KINDS
@pytest.mark.parametrize("x", [X, WORDS], ids=["dense", "sparse"])
def test_new_rows_are_rescaled_as_the_fitted_ones_were(kind, x):
    model = fit(kind, x, epochs=1, pretrain_epochs=1)
    np.testing.assert_allclose(model.transform(x, adjacency=A), model.embedding_, atol=1e-5)
    if kind is not DCPDEC:
        np.testing.assert_allclose(model.transform(x[:3]), model.embedding_[:3], atol=1e-5)


@pytest.mark.parametrize("x", [X, WORDS], ids=["dense", "sparse"])
def test_rescaling_forgets_the_unit_of_each_column(x):
    other = x @ sp.diags_array(UNITS)
    first, second = (Rescaling.of(m, SINGLE_PROCESS).apply(m) for m in (x, other))
    first, second = (sp.csr_array(m).toarray() for m in (first, second))
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert set(np.linalg.norm(first, axis=1).round(3)) - {0} == {4}


def test_a_few_wild_rows_do_not_shrink_the_others():
    wild = np.r_[X, 1e9 * X[:4]]
    usual, beside = (Rescaling.of(m, SINGLE_PROCESS).apply(X) for m in (X, wild))
    assert np.abs(usual - beside).mean() < 0.1 * np.abs(usual).mean()


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_loop_outweighs_the_links_to_other_clusters(unit):
    pairs = np.transpose(np.triu_indices(10, 1))
    links = Adjacency.of(links_of(pairs, 10, np.full(len(pairs), unit)), SINGLE_PROCESS)
    assert loop_weight(links, np.arange(10) % 5) == pytest.approx((8 - 1) * unit)
    assert loop_weight(links, np.zeros(10, int)) == pytest.approx(unit)


def test_an_empty_cluster_restarts_where_it_began_or_else_at_the_farthest_node():
    z, centers = torch.tensor([[0.0], [1], [5], [6]]), torch.tensor([[0.5], [99]])
    batch = batch_of(z.numpy())
    start = WarmStart(torch.eye(2)[[0, 0, 1, 1]])
    assert start.refilled(z, centers, batch).tolist() == [[0.5], [5.5]]
    start = WarmStart(torch.eye(2)[[0, 0, 0, 0]])
    assert start.refilled(z + 50, centers + 50, batch).tolist() == [[50.5], [56]]


@KINDS
def test_no_cluster_ends_empty_at_a_rate_that_empties_them(kind, monkeypatch):
    assert fit(kind, count=12, learning_rate=0.3).n_clusters_ == 12
    monkeypatch.setattr(kind._METHOD, "restart_empty", lambda *_: None)
    with pytest.warns(UserWarning, match="the rest are empty"):
        fit(kind, count=12, learning_rate=0.3)
