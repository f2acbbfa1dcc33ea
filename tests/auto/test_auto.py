"""GraphClustering, on data whose answer is known."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dcpfast import GraphClustering
from dcpfast.core.metrics import label_scores
from tests.support import block_model, links_of, planted, rewired

X, A, CLASSES = planted()
DENSE, LINKS, BLOCKS = block_model(signal=0.8)
NOISE = block_model(signal=0)[0]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def quick(n_clusters=3, **settings):
    usual = {"epochs": 10, "hidden": 32, "n_init": 5, "random_state": 0}
    return GraphClustering(n_clusters, **usual | settings)


def accuracy(clusters, classes):
    return label_scores(classes, clusters)["acc"]


@pytest.mark.parametrize(
    ("x", "links", "used"),
    [(X, A, "both"), (X + 1, A, "both"), (X, None, "attributes"), (None, A, "links")],
    ids=["sparse", "dense", "attributes", "links"],
)
def test_finds_planted_clusters_and_assigns_them_again(device, x, links, used):
    model = quick(device=device).fit(x, adjacency=links)
    assert accuracy(model.labels_, CLASSES) > 0.95
    assert model.signals_["used"] == used
    assert model.history_["contrast"][-1] < model.history_["contrast"][0]
    assert model.cluster_centers_.shape == (3, model.embedding_.shape[1])
    q = model.predict_proba(x, adjacency=links)
    np.testing.assert_allclose(q.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(q.max(axis=1), model.confidence_, atol=1e-4)
    np.testing.assert_array_equal(q.argmax(axis=1), model.labels_)
    if x is not None:
        np.testing.assert_array_equal(model.predict(x), model.labels_)


def test_the_backends_train_alike():
    native, dense = (quick(backend=b).fit(X, adjacency=A) for b in ("native", "reference"))
    np.testing.assert_allclose(native.history_["total"], dense.history_["total"], rtol=1e-4)
    assert accuracy(native.labels_, dense.labels_) == 1


def test_only_the_seed_and_the_values_decide_the_result():
    want, state = quick().fit_transform(X, adjacency=A), torch.get_rng_state()
    with torch.autocast("cpu"), torch.inference_mode():
        got = quick().fit(sp.csc_matrix(X), CLASSES[::-1], adjacency=sp.triu(A) * 2.0**70)
    np.testing.assert_array_equal(got.embedding_, want)
    assert torch.get_rng_state().equal(state)
    assert not np.array_equal(quick(random_state=1).fit_transform(X, adjacency=A), want)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(("x", "classes"), [(X, CLASSES), (DENSE, BLOCKS)], ids=["sparse", "dense"])
def test_the_scale_of_the_attributes_does_not_matter(x, classes, scale):
    assert accuracy(quick(classes.max() + 1).fit_predict(x * scale), classes) > 0.95


def test_every_setting_reaches_the_result():
    changes = {
        "epochs": 3, "learning_rate": 0.01, "hidden": (8, 8), "tau": 1, "knn": 20,
        "knn_metric": "cosine",
    }  # fmt: skip
    usual = quick(4).fit(DENSE).history_
    for name, value in changes.items():
        assert quick(4, **{name: value}).fit(DENSE).history_ != usual, name


def test_the_code_joins_the_start_the_middle_and_the_end_of_training():
    def weights(epochs):
        method = quick(epochs=epochs).fit(X, adjacency=A)._model.embedder.network
        return [encoder.weight for encoder in (*method.earlier, method.encoder)]

    torch.testing.assert_close(weights(10)[:2], [weights(0)[2], weights(5)[2]], rtol=0, atol=0)


@pytest.mark.parametrize(
    "links", [rewired(LINKS), block_model(k=5, seed=1)[1]], ids=["random", "other communities"]
)
def test_links_that_mislead_are_left_out(links):
    with pytest.warns(UserWarning, match="from the attributes alone"):
        model = quick(4).fit(DENSE, adjacency=links)
    np.testing.assert_array_equal(model.labels_, quick(4).fit_predict(DENSE))
    assert accuracy(model.labels_, BLOCKS) > 0.95
    assert (model.adjacency_ != links).nnz == 0
    assert quick(4, use="both").fit(DENSE, adjacency=links).signals_["link_share"] == 1


def test_weak_links_share_the_graph_with_nearest_neighbors():
    x, links, classes = block_model(signal=0.8, mixing=0.85)
    model = quick(4).fit(x, adjacency=links)
    assert 0 < model.signals_["link_share"] < 1
    assert accuracy(model.labels_, classes) > 0.95
    np.testing.assert_allclose(model.transform(x, adjacency=links), model.embedding_, atol=1e-4)
    np.testing.assert_array_equal(model.predict(x, adjacency=links), model.labels_)


@pytest.mark.parametrize(
    "x",
    [
        NOISE,
        np.exp(NOISE),
        NOISE[:, :2] > 0,
        sp.eye_array(600),
        np.ones((600, 3)),
        np.zeros((600, 3)),
    ],
    ids=["noise", "skewed", "bits", "identity", "1", "0"],
)
def test_attributes_that_say_nothing_are_left_out(x):
    with pytest.warns(UserWarning, match="from the links alone"):
        assert accuracy(quick(4).fit_predict(x, adjacency=LINKS), BLOCKS) > 0.95


def test_one_heavy_link_does_not_discredit_the_rest():
    x, links, classes = block_model(signal=0.25)
    links.data[0] = 1000
    assert accuracy(quick(4).fit_predict(x, adjacency=links), classes) > 0.95


def test_one_wild_cell_does_not_hide_the_clusters():
    x = DENSE.copy()
    x[0, 0] = 1e5
    assert accuracy(quick(4).fit_predict(x), BLOCKS) > 0.95


def test_on_links_alone_isolated_nodes_take_no_cluster_and_are_least_sure():
    links = sp.block_diag([LINKS, sp.csr_array((200, 200))])
    with pytest.warns(UserWarning, match="200 nodes have no links"):
        model = quick(4).fit(None, adjacency=links)
    assert accuracy(model.labels_[:600], BLOCKS) > 0.95
    assert model.confidence_[600:].max() < 0.3 < model.confidence_[:600].min()
    with pytest.warns(UserWarning, match="1 of the 1 rows"):
        assert model.predict_proba(None, adjacency=sp.csr_array((1, 801))).max() < 0.3


def test_on_links_alone_stray_pairs_take_no_cluster_and_are_least_sure():
    pairs = links_of(np.arange(400).reshape(-1, 2), 400)
    with pytest.warns(UserWarning, match="400 nodes have no links, or only within tiny"):
        model = quick(4).fit(None, adjacency=sp.block_diag([block_model(degree=30)[1], pairs]))
    assert accuracy(model.labels_[:600], BLOCKS) > 0.99
    assert model.confidence_[600:].max() < 0.3


def test_on_links_alone_a_large_sparse_component_is_a_cluster():
    ring = links_of(np.column_stack([np.arange(100), np.roll(np.arange(100), 1)]), 100)
    links = sp.block_diag([block_model(k=2, degree=60)[1], ring])
    clusters = quick(3).fit_predict(None, adjacency=links)
    assert accuracy(clusters, np.r_[np.arange(600) % 2, np.full(100, 2)]) > 0.99


def test_noisy_attributes_borrow_from_their_neighbors():
    """Stripes in a plane: the links alone would cut it into tiles."""
    rng, side = np.random.default_rng(0), 40
    path = sp.eye_array(side, k=1)
    stripes = np.arange(side**2) // side // 10
    x = 0.2 * rng.standard_normal((4, 32))[stripes] + rng.standard_normal((side**2, 32))
    model = quick(4, epochs=30).fit(x, adjacency=sp.kronsum(path, path))
    assert (model.signals_["used"], model.signals_["borrowed"]) == ("both", 0.8)
    assert accuracy(model.labels_, stripes) > 0.85


@pytest.mark.parametrize(
    "centers",
    [[[0], [1], [2], [3]], [[i, j] for i in range(3) for j in range(3)]],
    ids=["line", "grid"],
)
def test_clusters_on_one_ray_stay_apart(centers):
    x, classes = make_blobs(450, centers=centers, cluster_std=0.1, random_state=0)
    assert accuracy(quick(len(centers)).fit_predict(x), classes) > 0.98


def test_clusters_may_differ_in_size():
    x, classes = make_blobs([600, 60, 30], n_features=20, cluster_std=2, random_state=0)
    assert accuracy(quick().fit_predict(x), classes) > 0.98


@pytest.mark.parametrize("x", [DENSE, None], ids=["both", "links"])
def test_new_nodes_with_their_links(x):
    old, new = (None, None) if x is None else (x[:500], 0 * x[500:])  # so only links can tell
    model = quick(4).fit(old, adjacency=LINKS[:500, :500])
    found = model.predict(new, adjacency=LINKS[500:])
    assert accuracy(np.r_[model.labels_, found], BLOCKS) > 0.97
    whole = model.predict(None if x is None else np.vstack([old, new]), adjacency=LINKS)
    np.testing.assert_array_equal(whole[500:], found)


@pytest.mark.parametrize("links", [LINKS[:500, :500], None], ids=["both", "attributes"])
def test_new_nodes_without_links_do_not_depend_on_each_other(links):
    model = quick(4).fit(DENSE[:500], adjacency=links)
    assert accuracy(np.r_[model.labels_, model.predict(DENSE[500:])], BLOCKS) > 0.98
    alone, together = (model.transform(DENSE[500:end])[0] for end in (501, 600))
    np.testing.assert_allclose(alone, together, atol=1e-4)


@pytest.mark.parametrize("sources", ["both", "links", "weak links"])
@pytest.mark.parametrize("joined", [True, False])
def test_new_nodes_with_links_do_not_depend_on_unrelated_ones(sources, joined):
    x, links, classes = block_model(signal=0.8, mixing=0.85 if sources == "weak links" else 0.2)
    old, new, others = (None,) * 3 if sources == "links" else (x[:500], x[500:], 3 * x[:130])
    model = quick(4).fit(old, adjacency=3 * links[:500, :500])
    assert (0 < model.signals_["link_share"] < 1) == (sources == "weak links")

    def applied(x, links):
        if joined or x is None:
            return model._apply(x, sp.csr_array(links)[500:] if joined else links)
        return model._apply(x, sp.csr_array(links)[500:, 500:])

    first = 500 * (new is None and not joined)
    unrelated = [40 * rewired(LINKS[:120, :120]), sp.csr_array((10, 10))]
    alone = applied(new, 3 * links)
    more = None if new is None else np.vstack([new, others])
    together = applied(more, sp.block_diag([3 * links, *unrelated]))
    np.testing.assert_allclose(together.embedding[: first + 100], alone.embedding, atol=1e-4)
    assert accuracy(np.r_[model.labels_, alone.q[first:].argmax(axis=1)], classes) > 0.97


def test_equal_fitted_rows_count_alike_whichever_of_them_a_search_finds():
    x = np.repeat(DENSE[:8], 50, axis=0)
    classes = np.arange(400) // 50 % 4
    links = np.random.default_rng(0).random((400, 400)) < 0.02 + 0.1 * (classes[:, None] == classes)
    model = quick(4, use="both").fit(x, adjacency=links)
    means = model.embedding_.reshape(8, 50, -1).mean(axis=1)
    np.testing.assert_allclose(model.transform(DENSE[:8]), means, atol=1e-5)


@pytest.mark.parametrize(
    ("fitted", "x", "links", "message"),
    [
        (X, X[:5], A[:5, :7], r"\(5, 5\).* or \(5, 95\)"),
        (X, None, A, "new nodes need them too"),
        (X, X[:, :5], None, "expecting 24 features"),
        (None, None, A[:5, :5], "need links to the fitted ones"),
        (None, X, None, "need adjacency="),
    ],
)
def test_new_nodes_that_cannot_be_placed(fitted, x, links, message):
    model = quick().fit(fitted, adjacency=A)
    with pytest.raises(ValueError, match=message):
        model.predict(x, adjacency=links)


@pytest.mark.parametrize(
    ("x", "links", "settings", "message"),
    [
        (None, None, {}, "neither attributes"),
        (None, sp.eye_array(9), {}, "neither attributes"),
        (None, A[:5], {}, r"shape \(5, 5\)"),
        (X, None, {"use": "links"}, "needs links"),
        (None, A, {"use": "both"}, "needs attributes"),
        (X, A, {"max_clusters": 1}, "max_clusters must be"),
    ],
)
def test_bad_input_is_named(x, links, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(x, adjacency=links)


@pytest.mark.parametrize("k", ["auto", 1, "all"])
@pytest.mark.parametrize(
    ("x", "links"),
    [
        (X[:1], None),
        (X[:2], None),
        (DENSE[:7, :1], None),
        (np.ones((60, 3)), None),
        (np.zeros((9, 3)), None),
        (np.repeat(np.eye(2), 30, axis=0), None),
        (X[:5], links_of([(0, 1), (1, 2)], 5)),
        (None, links_of([(0, 1)], 2)),
        (None, links_of([(0, 1)], 60)),
        (DENSE[:60], links_of([(0, 1)], 60)),
        (None, np.ones((60, 60))),
    ],
)
def test_extremes_give_finite_results(x, links, k):
    warnings.simplefilter("ignore", UserWarning)
    n = (links if x is None else x).shape[0]
    model = quick(n if k == "all" else k, epochs=2, n_init=2).fit(x, adjacency=links)
    assert model.labels_.shape == (n,)
    results = [model.embedding_, model.confidence_, model.cluster_centers_]
    assert all(np.isfinite(values).all() for values in [*results, [*model.quality_.values()]])


def test_works_in_scikit_learn():
    pipeline = make_pipeline(StandardScaler(), clone(quick(4)))
    assert accuracy(pipeline.fit(DENSE).predict(DENSE), BLOCKS) > 0.95
    assert len(pipeline.get_feature_names_out()) == 24
