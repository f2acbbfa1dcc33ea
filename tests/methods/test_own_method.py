"""A method of the user's own, from Python."""

import inspect
import pickle
import sys
from typing import ClassVar

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from torch import nn

import dcpfast
from dcpfast import methods
from dcpfast.auto.settings import Settings
from dcpfast.core import memory
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.stored import MODEL
from dcpfast.methods import Decoder, Encoder, GraphEncoder, Method, Part, Term
from dcpfast.training.batches import NeighborLoader
from tests.stopping import Steps, checkpoint_at, fit_under
from tests.support import batch_of, planted

X, A, Y = planted(60)
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have")


class Plain(Method):
    """Layers of torch.nn, a width of its own, and a parameter that no loss uses."""

    hidden: int = 8
    tau: float = -1.0
    sampling: str = "mine"
    constant: ClassVar[int] = 3
    reads_links: bool = False
    epochs = 4
    pretrain_epochs: int = 3
    n_init: int = 1

    def build(self, generator):
        self.idle = nn.Parameter(torch.ones(2))
        first = nn.Linear(self.n_attributes, self.hidden)
        layers = first, nn.BatchNorm1d(self.hidden), nn.Dropout(0.3), nn.Linear(self.hidden, 5)
        self.net, self.centers = nn.Sequential(*layers), self.empty_centers(5)

    def read_out(self, batch):
        return self.net(batch.dense_x), self.centers

    def terms(self, batch):
        z, centers = self.read_out(batch)
        return {
            "cluster": Term(1, batch.ops.cluster_kl(z, centers)[0]),
            "contrast": Term(1, batch.ops.neighbor_contrast(z, batch.row_normalized, -self.tau)),
        }


@pytest.fixture(autouse=True)
def _short_warm_start(monkeypatch):
    monkeypatch.setattr(DeepEstimator, "_SETTINGS", Settings(epochs=2))


def make(method=Plain, **settings):
    return dcpfast.estimator(method, 3, **{"random_state": 0, "init": "pretrain"} | settings)


def fit(method=Plain, x=X, **settings):
    return make(method, **settings).fit(x, adjacency=A)


def variant(**members):
    return type("Plain", (Plain,), members)


def test_the_public_names_have_docstrings_and_our_methods_share_the_class():
    classes = [thing for name in methods.__all__ if type(thing := getattr(methods, name)) is type]
    assert all(vars(kind)["__doc__"] for kind in [Method, *classes])
    hooks = [name for name in dir(Method) if name[0] != "_" and not hasattr(nn.Module, name)]
    functions = [f for name in hooks if inspect.isroutine(f := getattr(Method, name))]
    assert [f.__name__ for f in functions if not f.__doc__] == []
    ours = [kind._METHOD for kind in METHODS.values() if issubclass(kind, DeepEstimator)]
    assert len(ours) == 13
    assert all(issubclass(method, Method) for method in ours)


def test_class_attributes_are_parameters_under_their_own_rules():
    model = dcpfast.estimator(Plain)
    params = model.get_params()
    expected = {"tau": -1, "hidden": 8, "epochs": 4, "init": "warm", "n_clusters": "auto"}
    assert expected.items() <= params.items()
    assert not {"constant", "reads_links"} & params.keys()
    model = clone(make().set_params(tau=-2, hidden=6)).fit(X, adjacency=A)
    assert (model._method.tau, model._method.hidden, Plain.tau) == (-2, 6, -1)
    assert len(model.history_["contrast"]) == 4


def test_a_pickle_keeps_the_parameters_and_the_fit():
    again = pickle.loads(pickle.dumps(model := fit(tau=-3)))
    assert (type(again), again.get_params()) == (type(model), model.get_params())
    np.testing.assert_array_equal(again.transform(X), model.embedding_)


def test_the_seed_alone_decides_and_the_global_generator_stays():
    first = fit()
    torch.rand(1)
    state = torch.get_rng_state()
    np.testing.assert_array_equal(fit().embedding_, first.embedding_)
    assert torch.get_rng_state().equal(state)
    assert not np.allclose(fit(random_state=1).embedding_, first.embedding_)
    np.testing.assert_allclose(fit(x=sp.csr_array(X)).embedding_, first.embedding_, atol=1e-5)


def test_only_steps_run_in_train_mode_and_each_has_new_noise():
    seen = []

    def read_out(self, batch):
        seen.append((self.training, torch.is_grad_enabled(), torch.rand(()).item()))
        return Plain.read_out(self, batch)

    fit(variant(read_out=read_out), init="warm").predict(X)
    assert {entry[:2] for entry in seen} == {(True, True), (False, False)}
    assert len({noise for is_training, _, noise in seen if is_training}) == 3 + 4


@pytest.mark.parametrize("batch_size", [None, 30])
def test_a_resumed_run_with_dropout_ends_as_one_left_alone(tmp_path, monkeypatch, batch_size):
    steps, path = Steps(monkeypatch), tmp_path / "checkpoint"
    model = make(init="warm", batch_size=batch_size)
    expected = model.fit_transform(X, adjacency=A)
    assert model.batch_size_ == batch_size
    for epochs, title in [(4, "pretraining the embedding"), (3, "training")]:
        steps.signal_at(epochs * (2 if batch_size else 1))
        with pytest.raises(KeyboardInterrupt):
            fit_under(checkpoint_at(path, verbose=False), model, X, A)
        assert checkpoint_at(path, verbose=False).resumed_at == f"epoch 2 of {title}"
    fit_under(checkpoint_at(path, verbose=False), model, X, A)
    np.testing.assert_array_equal(model.embedding_, expected)


def test_a_buffer_that_training_makes_and_grows_is_resumed(tmp_path, monkeypatch):
    def after_epoch(self, number):
        seen = getattr(self, "seen", torch.zeros(0))
        self.register_buffer("seen", torch.cat([seen, torch.tensor([float(number)])]))

    model, path = make(variant(after_epoch=after_epoch), epochs=4), tmp_path / "checkpoint"
    Steps(monkeypatch).signal_at(2)
    with pytest.raises(KeyboardInterrupt):
        fit_under(checkpoint_at(path, verbose=False), model, X, A)
    fit_under(checkpoint_at(path, verbose=False), model, X, A)
    assert model._method.seen.tolist() == [1, 2, 3, 4]


def test_a_setting_without_an_annotation_is_explained():
    with pytest.raises(TypeError, match=r"no setting 'spread'\. Annotate it"):
        make(variant(spread=1.0), spread=2.0)


def _unguided_parts(self):
    def terms(batch):
        return {"size": Term(1, self.net(batch.dense_x).square().mean())}

    return [Part("net", [*self.net.parameters()], terms, length=0.1)]


@pytest.mark.parametrize("method", [Plain, variant(parts=_unguided_parts)], ids=["none", "other"])
def test_a_warm_start_reaches_a_method_whose_parts_do_not_follow_it(method):
    noise = np.random.default_rng(0).normal(size=(60, 200))  # the clusters are in the links alone
    model = fit(method, noise, init="warm", epochs=0, pretrain_epochs=40, hidden=32)
    assert adjusted_rand_score(Y, model.labels_) > 0.9
    assert adjusted_rand_score(Y, fit(method, noise, epochs=0, hidden=32).labels_) < 0.2


def test_what_the_loss_leaves_out_stays_and_its_centers_come_from_kmeans():
    def terms(self, batch):
        return {"contrast": Plain.terms(self, batch)["contrast"]}

    model = fit(variant(terms=terms), weight_decay=0.1, learning_rate=0.1)
    assert model._method.idle.tolist() == [1, 1]
    means = [model.embedding_[model.labels_ == k].mean(axis=0) for k in range(3)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-4)


def test_a_method_is_taken_to_read_links_unless_it_says_otherwise():
    assert Method.reads_links
    with pytest.warns(UserWarning, match="taken as isolated nodes"):
        fit(variant(reads_links=True)).predict(X)


def test_a_graph_layer_in_batches_gets_the_matrix_that_it_asks_for():
    whole = batch_of(X, A)
    batch = next(NeighborLoader(whole, 30).batches(np.random.default_rng(0)))
    for name in ("row_normalized", "symmetric_normalized"):
        means, adj = batch.first_input(getattr(batch, name))
        assert adj is None
        torch.testing.assert_close(means, whole.ops.spmm(getattr(whole, name), whole.x)[batch.rows])
    assert batch.first_input(batch.binary)[1] is batch.binary


def test_a_fit_that_is_too_large_is_refused_and_not_put_in_batches(monkeypatch):
    x = np.zeros((20_000, 4), np.float32)
    monkeypatch.setattr(memory, "available", lambda: 600e6)
    with pytest.raises(MemoryError, match="Or set batch_size"):
        make(hidden=2000).fit(x, adjacency=sp.eye_array(len(x), k=1))


class Layered(Method):
    """The package's layers, and a buffer that it makes late."""

    n_init: int = 1
    epochs: int = 2
    pretrain_epochs: int = 2

    def build(self, generator):
        widths = self.widths([8])
        self.encoder, self.decoder = Encoder(widths, generator), Decoder(widths, generator)
        self.graph_encoder, self.centers = GraphEncoder(widths, generator), self.empty_centers()

    def parts(self):
        return [self.autoencoder_part(self.encoder, self.decoder)]

    def prepare(self, batch):
        self.register_buffer("shift", self.encoder(batch).mean(dim=0))

    def read_out(self, batch):
        z = self.encoder(batch) + self.graph_encoder.encode(batch, batch.row_normalized)
        return z - self.shift, self.centers

    def terms(self, batch):
        return {"cluster": Term(1, batch.ops.cluster_kl(*self.read_out(batch))[0])}


@pytest.mark.parametrize("method", [Plain, Layered])
def test_a_saved_model_loads_with_its_class(tmp_path, method):
    model = fit(method)
    model.save(path := tmp_path / "model")
    state = torch.get_rng_state()
    again = dcpfast.load(path, method=method)
    assert torch.get_rng_state().equal(state)
    assert again.get_params() == model.get_params()
    np.testing.assert_array_equal(again.transform(X, adjacency=A), model.embedding_)
    np.testing.assert_array_equal(again.predict(X, adjacency=A), model.labels_)


def test_loading_refuses_another_class_and_imports_nothing(tmp_path, monkeypatch):
    def build(self, generator):
        Plain.build(self, generator)
        self.more = nn.Linear(1, 1)

    fit().save(path := tmp_path / "model")
    for method, message in [
        (Layered, "model of .*:Plain, not of Layered"),
        (variant(build=build), "differ in more.bias, more.weight"),
        (type("Plain", (Layered,), {}), "another Plain: this one has no parameter 'hidden'"),
    ]:
        with pytest.raises(ValueError, match=message):
            dcpfast.load(path, method=method)

    (tmp_path / "named_by_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    for name, method, message in [
        ("named_by_file:Plain", None, r"load\(path, method=Plain\).* --method MODULE:Plain"),
        ("scgc", Plain, "model of scgc, not of Plain"),
    ]:
        MODEL.write(path, MODEL.read(path) | {"method": name})
        with pytest.raises(ValueError, match=message):
            dcpfast.load(path, method=method)
    assert "named_by_file" not in sys.modules


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path):
    model = fit(variant(finish=lambda self, batch, kmeans: delattr(self, "idle")))
    with pytest.raises(ValueError, match="differ in idle"):
        model.save(tmp_path / "model")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (nn.Linear, "must be a subclass of dcpfast.methods.Method"),
        (type("Empty", (Method,), {}), "Empty must define build and read_out and terms"),
        (variant(build=lambda self: None), r"Plain.build must take \(self, generator\)"),
        (variant(__init__=lambda self: None), "make the networks in build"),
        (variant(__annotations__={"fit": int}, fit=1), "cannot have a setting named fit"),
    ],
)
def test_a_class_that_is_no_complete_method_is_refused(method, message):
    with pytest.raises(TypeError, match=message):
        dcpfast.estimator(method)


def _terms(make_terms):
    return {"terms": lambda self, batch: make_terms(self.net(batch.dense_x))}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (_terms(lambda z: z.sum()), "terms must return a dict"),
        (_terms(lambda z: {"a": z.sum()}), r"'a' must be Term\(weight, value\)"),
        (_terms(lambda z: {"a": Term(1, z)}), r"got \(int, a tensor of shape \(60, 5\)\)"),
        (_terms(lambda z: {"total": Term(1, z.sum())}), "other than 'total'"),
        (_terms(lambda z: {str(z[0]): Term(1, z.sum())}), "the same ones in every step"),
        (_terms(lambda z: {"a": Term(1, z.sum().detach())}), "depends on none of the parameters"),
        ({"read_out": lambda self, batch: batch.x}, r"embedding of shape \(60, d\)"),
        ({"read_out": lambda self, batch: (batch.x, self.centers)}, r"centers of shape \(3, d\)"),
        (
            {"read_out": lambda self, batch: (batch.dense_x[:, :5], 2 * self.centers)},
            "no parameter or",
        ),
        ({"soft_assignments": lambda self, z, *_: z}, r"must return the shape \(60, 3\)"),
        ({"build": lambda self, _: setattr(self, "tau", nn.ReLU())}, "a setting and a network"),
        ({"__annotations__": {"act": type}, "act": nn.ReLU}, "no setting as ClassVar"),
        ({"tau": "high"}, "tau must be a number, got 'high'"),
        ({"epochs": -1}, "epochs must be a whole number from 0"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(members, message):
    with pytest.raises(ValueError, match=message):
        fit(variant(**members))
