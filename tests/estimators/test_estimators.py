import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, SparseMatrix, ops
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.metrics import label_scores
from dcpfast.estimators import numbering, resources
from dcpfast.estimators.catalog import METHODS
from dcpfast.preprocessing.columns.base import Expression
from tests import small_baselines
from tests.support import block_model, links_of, planted
from tests.thread_ranks import on_threads

X, A, CLASSES = planted()
SMALL = {"n_clusters": 3, "hidden": 32, "epochs": 10, "pretrain_epochs": 10, "n_init": 3}
without_links = pytest.mark.filterwarnings("ignore:Without adjacency")
may_lose_clusters = pytest.mark.filterwarnings(
    "ignore:Found .* clusters|The clusters have collapsed"
)


def small(kind=DCPDEC, **settings):
    return kind(**SMALL | {"random_state": 0} | settings)


def accuracy(clusters, classes=CLASSES):
    return label_scores(classes, clusters)["acc"]


@pytest.fixture(params=[DCPDEC, SCGC, SCGCStar])
def kind(request):
    return request.param


@pytest.fixture(params=[GraphClustering, DCPDEC, SCGC, SCGCStar])
def any_model(request):
    if request.param is GraphClustering:
        return GraphClustering(3, hidden=32, epochs=10, n_init=3, random_state=0)
    return small(request.param)


@without_links
@pytest.mark.parametrize("adjacency", [A, None], ids=["links", "neighbors"])
def test_finds_planted_clusters(device, kind, adjacency):
    model = small(kind, epochs=60, pretrain_epochs=60, device=device).fit(X, adjacency=adjacency)
    assert accuracy(model.labels_) > 0.95
    assert model.embedding_.shape == (90, model.embedding_dim)
    assert model.cluster_centers_.shape == (3, model.embedding_dim)
    assert {len(values) for values in model.history_.values()} == {60}
    assert model.history_["total"][-1] < model.history_["total"][0]

    q = model.predict_proba(X, adjacency=model.adjacency_)
    np.testing.assert_allclose(q.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_array_equal(q.max(axis=1), model.confidence_)
    np.testing.assert_array_equal(model.predict(X, adjacency=model.adjacency_), model.labels_)
    np.testing.assert_array_equal(model.transform(X, adjacency=model.adjacency_), model.embedding_)

    new_x, _, new_classes = planted(seed=1)
    assert accuracy(np.r_[model.labels_, model.predict(new_x)], np.r_[CLASSES, new_classes]) > 0.9


def test_the_backends_train_alike(device, kind):
    native, dense = (
        small(kind, backend=backend, device=device).fit(X, adjacency=A)
        for backend in ("native", "reference")
    )
    np.testing.assert_allclose(native.history_["total"], dense.history_["total"], rtol=1e-3)
    np.testing.assert_array_equal(native.labels_, dense.labels_)


@pytest.mark.parametrize("form", ["code", "paper"])
@pytest.mark.parametrize("readout", ["qg", "qa", "kmeans-zg", "kmeans-za"])
def test_read_outs(readout, form, recwarn):
    model = small(readout=readout, form=form, pretrain_epochs=60).fit(X, adjacency=A)
    assert accuracy(model.labels_) > 0.9
    uses_links = not np.array_equal(model.transform(X), model.embedding_)
    warned = any("isolated nodes" in str(warning.message) for warning in recwarn)
    assert uses_links == warned == readout.endswith("g")
    means = [model.embedding_[model.labels_ == k].mean(axis=0) for k in range(3)]
    assert np.allclose(means, model.cluster_centers_, atol=1e-4) == readout.startswith("kmeans")


@pytest.mark.cuda
@pytest.mark.parametrize("form", ["code", "paper"])
@pytest.mark.parametrize("readout", ["qa", "kmeans-zg"])
def test_a_gpu_reads_out_as_the_reference_does(gpu, readout, form):
    native, dense = (
        small(readout=readout, form=form, epochs=2, pretrain_epochs=5, backend=backend, device=gpu)
        for backend in ("native", "reference")
    )
    np.testing.assert_allclose(
        *(model.fit(X, adjacency=A).confidence_ for model in (native, dense)), rtol=1e-3
    )


def test_the_seed_decides_the_result_and_labels_do_not(kind):
    want = small(kind).fit_transform(X, adjacency=A)
    for y in (CLASSES, CLASSES[::-1]):
        np.testing.assert_array_equal(small(kind).fit(X, y, adjacency=A).embedding_, want)
    assert not np.array_equal(small(kind, random_state=1).fit_transform(X, adjacency=A), want)


@may_lose_clusters
def test_every_setting_reaches_the_training(kind):
    changes = {
        "epochs": 3, "learning_rate": 0.01, "pretrain_epochs": 3, "pretrain_learning_rate": 0.01,
        "pretrain_batch_size": 16, "knn": 2, "knn_metric": "euclidean", "hidden": 8,
        "graph_hidden": 8, "alpha": 3, "beta": 3, "gamma": 3, "reconstruction_weight": 3,
        "form": "paper", "tau": 3, "hops": 3, "init": "pretrain",
    }  # fmt: skip
    usual = small(kind).fit(X).history_
    for name in changes.keys() & kind().get_params().keys():
        assert small(kind, **{name: changes[name]}).fit(X).history_ != usual, name


@pytest.mark.parametrize("links", [A, A.toarray(), SparseMatrix.from_scipy(A)], ids=type)
@pytest.mark.parametrize("call", ["fit", "fit_predict", "fit_transform"])
def test_links_in_the_place_of_y_are_refused(call, links):
    with pytest.raises(ValueError, match="Pass links as adjacency="):
        getattr(small(), call)(X, links)


def test_the_callers_autocast_changes_nothing():
    with torch.autocast("cpu"):
        got = small().fit(X, adjacency=A).transform(X, adjacency=A)
    np.testing.assert_array_equal(got, small().fit_transform(X, adjacency=A))


def test_the_form_of_the_input_changes_nothing():
    want = small().fit_transform(X, adjacency=A)
    for x in (X.astype(np.int64), X.astype(bool), X.tolist(), X.T.copy().T, sp.csc_matrix(X)):
        np.testing.assert_array_equal(small().fit_transform(x, adjacency=A), want)
    for links in (A.toarray(), sp.triu(A), A + sp.eye(90), SparseMatrix.from_scipy(A)):
        np.testing.assert_array_equal(small().fit_transform(X, adjacency=links), want)


def test_fitting_leaves_inputs_and_global_state_alone():
    x, links, state = sp.csr_array(X), A.copy(), torch.get_rng_state()
    with torch.no_grad():
        small(random_state=None).fit(x, adjacency=links)
    np.testing.assert_array_equal(x.toarray(), X)
    np.testing.assert_array_equal(links.toarray(), A.toarray())
    assert torch.get_rng_state().equal(state)


def test_works_in_scikit_learn(kind):
    model = clone(small(kind)).set_params(n_clusters=2)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert set(make_pipeline(StandardScaler(), model).fit_predict(X)) == {0, 1}
    assert len(model.get_feature_names_out()) == model.embedding_dim
    with pytest.raises(ValueError, match="expecting 24 features"):
        model.predict(X[:, :5])


@pytest.mark.parametrize("batch_size", [32, 256])
def test_a_warm_start_finds_what_the_papers_start_misses(kind, batch_size):
    x, links, classes = block_model(n=200, signal=0.3, mixing=0.05)
    model = small(kind, n_clusters=4, pretrain_epochs=100, pretrain_batch_size=batch_size)
    cold = accuracy(model.set_params(init="pretrain").fit_predict(x, adjacency=links), classes)
    warm = accuracy(model.set_params(init="warm").fit_predict(x, adjacency=links), classes)
    assert warm > max(0.8, cold + 0.05)


def test_a_warm_start_without_pretraining_places_the_centers_on_the_recipes_clusters(device, kind):
    model = small(kind, init="warm", epochs=0, pretrain_epochs=0, device=device)
    z = model.fit_transform(X, adjacency=A)
    means = np.array([z[k == CLASSES].mean(axis=0) for k in range(3)])
    np.testing.assert_allclose(
        *(np.sort(c, axis=0) for c in (model.cluster_centers_, means)), atol=1e-5
    )


def test_presets():
    settings = DCPDEC.from_preset("ACM", n_clusters=3, epochs=7).get_params()
    assert (settings["hidden"], settings["beta"], settings["epochs"]) == ((512,), 0.8, 7)
    settings = SCGCStar.from_preset("hhar").get_params()
    assert [settings[name] for name in ("alpha", "hops", "tau", "beta")] == [1, 3, 2.25, 10]
    with pytest.raises(ValueError, match=r"no preset 'cora'; it has usps"):
        SCGC.from_preset("cora")


@may_lose_clusters
@pytest.mark.parametrize(
    ("n", "settings"),
    [
        (1, {"n_clusters": 1}),
        (3, {}),
        (257, {}),  # the last batch holds one node
        (30, {"epochs": 0, "pretrain_epochs": 0}),
        (30, {"hidden": (), "embedding_dim": 1}),
    ],
    ids=str,
)
def test_extremes_give_finite_results(device, kind, n, settings):
    model = small(kind, device=device, **settings).fit(planted(n)[0])
    assert model.labels_.shape == (n,)
    assert np.isfinite(model.embedding_).all()


@may_lose_clusters
def test_isolated_nodes_stay(kind):
    model = small(kind).fit(X[:5], adjacency=links_of([(0, 1), (1, 2)], 5))
    assert (model.labels_.shape, model.adjacency_.nnz) == ((5,), 4)
    assert np.isfinite(model.confidence_).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", METHODS)
def test_clusters_are_numbered_by_size_and_all_results_agree(name):
    nodes = np.flatnonzero(np.arange(90) < np.array([20, 90, 50])[CLASSES])
    x, links = X[nodes], A[nodes][:, nodes]
    model = small_baselines.small(name, n_clusters=5).fit(x, adjacency=links)
    sizes, q = np.bincount(model.labels_), model.predict_proba(x, adjacency=links)
    assert sizes.tolist() == sorted(sizes, reverse=True)
    assert len(sizes) == model.n_clusters_ == len(model.cluster_centers_) == q.shape[1]
    np.testing.assert_array_equal(q.argmax(axis=1), model.labels_)
    np.testing.assert_allclose(q.max(axis=1), model.confidence_, atol=1e-4)

    z, centers = model.embedding_, model.cluster_centers_
    assert z.shape[1] == len(model.get_feature_names_out())
    if name == "kmeans":
        np.testing.assert_allclose(z, np.linalg.norm(x[:, None] - centers, axis=2), atol=1e-3)
    elif name in ("sdcn", "agcn"):
        np.testing.assert_array_equal(z.argmax(axis=1), model.labels_)
        means = [z[model.labels_ == k].mean(axis=0) for k in range(len(sizes))]
        np.testing.assert_allclose(centers, means, atol=1e-5)
    else:
        nearest = np.linalg.norm(z[:, None] - centers, axis=2).argmin(axis=1)
        assert (nearest == model.labels_).mean() >= (0.9 if name == "auto" else 1)


@without_links
@pytest.mark.filterwarnings("ignore:The clusters have collapsed|The data shows no")
@pytest.mark.parametrize("name", [name for name in METHODS if name != "auto"])
def test_empty_clusters_are_dropped_with_a_warning_and_never_predicted(name):
    x = np.repeat(np.eye(2), [20, 40], axis=0)
    links = np.kron(np.eye(3), np.ones((20, 20)))
    with pytest.warns(UserWarning, match="Found [12] of the 6 clusters"):
        model = small_baselines.small(name, n_clusters=6, epochs=0).fit(x, adjacency=links)
    assert model.labels_.tolist() == [model.n_clusters_ - 1] * 20 + [0] * 40
    q = model.predict_proba(1000 * np.random.default_rng(0).normal(size=(50, 2)))
    assert q.shape == (50, model.n_clusters_)
    np.testing.assert_allclose(q.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("q", "kept", "labels"),
    [
        ([[0, 0, 1], [1, 0, 0], [1, 0, 0], [0, 0, 1]], [2, 0], [0, 1, 1, 0]),
        ([[0.5, 0.5], [0, 1], [0, 1]], [1], [0, 0, 0]),
    ],
    ids=["equal sizes go by their first node", "a node that ties leaves its cluster empty"],
)
def test_ties_in_the_numbering(q, kept, labels):
    found = numbering.by_size(np.array(q, float), SINGLE_PROCESS)
    assert [part.tolist() for part in found] == [kept, labels]


def test_ranks_number_the_clusters_by_all_their_nodes():
    shares = np.split(np.eye(4)[[0, 0, 1, 3, 3, 3, 1, 1, 3]], [3])
    for kept, labels in on_threads(2, lambda comm: numbering.by_size(shares[comm.rank], comm)):
        assert (kept.tolist(), labels.tolist()) == ([3, 1, 0], [2, 2, 1, 0, 0, 0, 1, 1, 0])


def rows_of(kind, n=120):
    """Rows, and what picks some of them. Each kind has repeats, and rows that are equally far."""
    rng, classes = np.random.default_rng(0), np.arange(n) % 3
    if kind == "table":
        words = np.array([["tea", "walks", "jazz"], ["cups", "hills", "horns"]])
        columns = {
            "size": classes + rng.integers(2, size=n),
            "color": np.array([*"rgb"])[(classes + (rng.random(n) < 0.2)) % 3],
            "text": [f"likes {words[rng.integers(2), c]} and {words[0, c]} a lot" for c in classes],
        }
        return lambda rows: pd.DataFrame(columns).iloc[rows]
    x = planted(n, f=40)[0]
    x[::4] = x[0]
    if kind == "cells":
        counts = rng.poisson(6 * x + 0.5).astype(np.float32)
        return lambda rows: Expression(counts[rows], np.arange(40).astype(str))
    return lambda rows: (x + (kind == "dense"))[rows]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "dense") for name in METHODS]
    + [(name, kind) for name in ("auto", "dcp-dec") for kind in ("sparse", "table", "cells")],
)
@pytest.mark.parametrize("links", [A, None], ids=["links", "neighbors"])
def test_without_links_a_row_does_not_depend_on_the_others(name, kind, links):
    pick, rng = rows_of(kind), np.random.default_rng(0)
    model = small_baselines.small(name).fit(pick(np.arange(90)), adjacency=links)
    z, _, q, *_ = model._apply(pick(np.arange(120)), None)  # the last 30 are new
    for size in (1, 1, 1, 2, 7, 50):
        some = model._apply(pick(rows := rng.choice(120, size)), None)
        np.testing.assert_allclose(some.embedding, z[rows], atol=1e-4)
        np.testing.assert_allclose(some.q, q[rows], atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", METHODS)
def test_with_links_rows_depend_only_on_those_that_links_join(name):
    model = small_baselines.small(name, learning_rate=0.01).fit(X, adjacency=A)
    (x, links, _), (others, their_links, _) = planted(30, seed=1), planted(20, k=2, seed=2)
    every = sp.block_diag([50 * their_links, sp.csr_array((5, 5)), links])
    z = model.transform(np.vstack([9 * others, x[:5], x]), adjacency=every)
    np.testing.assert_allclose(z[25:], model.transform(x, adjacency=links), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The clusters have collapsed")
def test_long_training_on_fewer_blobs_than_clusters_stays_finite(any_model, recwarn):
    x = np.repeat(np.eye(2), 30, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (60, 2))
    model = any_model.set_params(n_clusters=6, epochs=300, learning_rate=0.01).fit(x)
    assert np.isfinite(model.history_["total"]).all()
    found = len(set(model.labels_))
    warned = any(f"Found {found} of the 6" in str(warning.message) for warning in recwarn)
    assert warned == (found < 6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("largest", "rate"), [(1e6, 1e-3), (1, 1e6)], ids=["counts", "rate"])
def test_huge_counts_or_rates_end_finite_or_name_the_epoch(any_model, largest, rate):
    x = np.ceil(largest * X * np.random.default_rng(0).random(X.shape))
    try:
        model = any_model.set_params(learning_rate=rate).fit(x, adjacency=A)
    except FloatingPointError as error:
        is_sound = re.search(r"epoch \d+ of (pre)?training", str(error))
    else:
        results = model.embedding_, model.confidence_, model.history_["total"]
        is_sound = all(np.isfinite(values).all() for values in results)
    assert is_sound


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_small_table_of_whole_numbers_gives_the_same_clusters_in_any_dtype(any_model):
    x = np.random.default_rng(0).integers(9, size=(30, 7))
    want = any_model.fit_predict(x)
    assert want.shape == (30,)
    assert np.diff(any_model.adjacency_.indptr).min() >= any_model.knn
    for dtype in (np.float32, np.float64):
        np.testing.assert_array_equal(any_model.fit_predict(x.astype(dtype)), want)


def test_float64_weights_take_the_dtype_of_the_attributes():
    product = ops.spmm(SparseMatrix.from_scipy(A / 3), torch.from_numpy(X))
    assert (A.dtype, product.dtype) == (np.float64, torch.float32)
    np.testing.assert_allclose(product, A / 3 @ X, rtol=1e-5)


def test_an_empty_graph_is_replaced_with_a_warning():
    with pytest.warns(UserWarning, match="nearest neighbors are linked"):
        assert small().fit(X, adjacency=sp.eye(90)).adjacency_.nnz >= 900


@pytest.mark.parametrize(
    ("scale", "settings", "message"),
    [
        (
            1e30,
            {"init": "pretrain"},
            "'attributes' is (NaN|infinite) in epoch 1 of pretraining the autoencoder",
        ),
        (1, {"learning_rate": 1e20}, r"term '\w+' is (NaN|infinite) in epoch 2 of training"),
        (1, {"learning_rate": 1e20, "epochs": 1}, "overflows after epoch 1 of training"),
    ],
)
def test_divergence_names_the_term_and_the_epoch(device, kind, scale, settings, message):
    model = small(kind, device=device).fit(X, adjacency=A).set_params(**settings)
    with pytest.raises(FloatingPointError, match=message):
        model.fit(X * scale, adjacency=A)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_is_located(container, value):
    x = X.astype(np.float64)
    x[2, 1] = value
    with pytest.raises(ValueError, match=r"X holds (NaN|infinity.*) at row 2, column 1"):
        small().fit(container(x))


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [(A[:5], r"shape \(90, 90\)"), (-A, "negative weight"), (A * np.nan, "adjacency holds NaN")],
)
def test_bad_links_are_named(adjacency, message):
    with pytest.raises(ValueError, match=message):
        small().fit(X, adjacency=adjacency)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 91}, "more clusters than there are nodes"),
        ({"n_clusters": 0}, "n_clusters must be a whole number from 1 to .*, got 0"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"hidden": (8, 0)}, "hidden must be"),
        ({"gamma": float("nan")}, "gamma must be"),
        ({"readout": "best"}, "readout must be one of 'qg'"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        small(**settings).fit(X)


@may_lose_clusters
def test_a_large_ring_fits_but_the_reference_refuses_it():
    n = 400_000
    x = np.random.default_rng(0).random((n, 8), dtype=np.float32)
    ring = sp.eye(n, k=1) + sp.eye(n, k=1 - n)
    narrow = {"hidden": 4, "graph_hidden": 4, "embedding_dim": 2, "n_init": 1}
    model = small(init="pretrain", epochs=1, pretrain_epochs=0, **narrow)
    assert model.fit_predict(x, adjacency=ring).shape == (n,)
    with pytest.raises(
        MemoryError, match=r"400,000 nodes .* needs about [\d,]+\.\d GB.* the native"
    ):
        model.set_params(backend="reference").fit(x, adjacency=ring)


@may_lose_clusters
@pytest.mark.filterwarnings("ignore:.* no bf16 instructions")
def test_bf16_trains_much_as_fp32_does(kind):
    full, half = (small(kind, precision=p).fit(X + 1, adjacency=A) for p in ("fp32", "bf16"))
    assert half.embedding_.dtype == np.float32
    assert half.history_ != full.history_
    assert half.history_["total"] == pytest.approx(full.history_["total"], rel=0.05)


def test_bf16_warns_where_it_is_slow_and_is_refused_by_the_reference(monkeypatch):
    monkeypatch.setattr(resources, "has_bf16", lambda _: False)
    with pytest.warns(UserWarning, match="no bf16 instructions"):
        small(precision="bf16").fit(X, adjacency=A)
    with pytest.raises(ValueError, match="fp32 only"):
        small(precision="bf16", backend="reference").fit(X, adjacency=A)
