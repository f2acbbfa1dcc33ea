"""Confidence, stability and typicality."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

from dcpfast import GraphClustering
from dcpfast.preprocessing.neighbors import nearest_among
from tests.support import block_model, rewired

NOISE, LINKS, _ = block_model(signal=0)
X = make_blobs(900, n_features=4, center_box=(5, 25), random_state=0)[0]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fit(x, links=None, k=3):
    return GraphClustering(k, epochs=10, random_state=0).fit(x, adjacency=links)


def assert_doubts_only(model, x, is_strange):
    with pytest.warns(UserWarning, match=f"^{is_strange.sum()} of the {len(is_strange)} rows are"):
        confidence = model._assigned(x, None).confidence
    np.testing.assert_array_equal(model.score_samples(x) < 0.4, is_strange)
    assert confidence[is_strange].max() < 0.3
    assert confidence[~is_strange].mean() > 0.8


def test_confidence_ranks_right_assignments_first():
    x, links, classes = block_model(signal=0.3, mixing=0.5, degree=5)
    model = fit(x, links, 4)
    names = [np.bincount(classes[model.labels_ == k]).argmax() for k in range(4)]
    right = np.take(names, model.labels_) == classes
    assert 0.6 < right.mean() < 0.97
    assert roc_auc_score(right, model.confidence_.round(6)) > 0.75


def test_an_arbitrary_split_is_less_sure_and_less_stable_than_real_clusters():
    x, links, _ = block_model(signal=1)
    model = fit(x, links, 4)
    split = model.cut(3, within=0)
    parted = model.labels_ == 0
    assert split.confidence_[parted].mean() < 0.8 < 0.9 < split.confidence_[~parted].mean()
    assert split.quality_["stability"] < 0.9 < model.quality_["stability"]


@pytest.mark.parametrize("k", ["auto", 2, 6])
@pytest.mark.parametrize(
    ("x", "links"),
    [
        (NOISE, None),
        (NOISE[:, :1], None),
        (NOISE[:, :2], None),
        (np.random.default_rng(0).random((600, 2)), None),
        (NOISE, rewired(LINKS)),
        (None, rewired(LINKS)),
        (NOISE > 1.3, None),
        (np.exp(NOISE / 2), None),
    ],
    ids=["attributes", "line", "plane", "square", "both", "links", "sparse", "skewed"],
)
def test_noise_warns_and_is_neither_sure_nor_stable(x, links, k):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)  # noise may draw others too
        model = fit(x, links, k)
        cut = model.cut(3)
    assert any("no cluster structure" in str(warning.message) for warning in caught)
    assert max(model.confidence_.mean(), cut.confidence_.mean()) < 0.6
    assert model.quality_["stability"] == cut.quality_["stability"] == 0


@pytest.mark.parametrize("factor", [1000, 2.54, 0.001, -1])
def test_rows_in_another_unit_are_doubted_and_counted(factor):
    model = fit(X[:800])
    rows = np.vstack([X[800:], factor * X[:7]])
    assert_doubts_only(model, rows, np.arange(107) >= 100)
    for method in (model.predict, model.predict_proba):
        with pytest.warns(UserWarning, match="7 of the 107 rows") as caught:
            found = method(rows)
        assert caught[0].filename == __file__
    assert found[100:].max() < 0.55


def test_typicality_falls_with_the_distance_and_is_a_half_for_the_last_hundredth():
    model = fit(X)
    assert np.mean(model.score_samples(X) < 0.5) == pytest.approx(0.01, abs=0.003)
    scores = model.score_samples(X[0] + np.outer([0, 5, 10, 20], [0, 0, 0, -1]))
    assert np.all(np.diff(scores) < 0)


def test_a_stray_fitted_row_is_doubted_too():
    model = fit(np.vstack([X, [60, 60, 0, 0]]))
    assert model.confidence_[-1] < 0.3 < np.quantile(model.confidence_, 0.01)


@pytest.mark.parametrize("empty", [None, "", " "])
def test_a_blank_row_is_doubted_though_its_gaps_are_filled(empty):
    warnings.filterwarnings("ignore", ".* empty cells get")
    table = pd.DataFrame(X).add_prefix("size ").assign(kind=np.where(X[:, 0] > 17, "big", "small"))
    table.loc[900] = [*[np.nan] * 4, empty]
    table.loc[1, "size 0"] = np.nan
    model = fit(table)
    assert model.confidence_[900] == 0
    assert_doubts_only(model, table.loc[[0, 2, 3, 900]], np.array([False] * 3 + [True]))


def test_a_text_on_another_subject_is_doubted():
    rng, words = np.random.default_rng(0), [f"w{number}x" for number in range(3000)]
    odds = 1 / np.arange(1, 1001)
    texts = [
        " ".join(rng.choice(words[row % 3 :: 3], 60, p=odds / odds.sum())) for row in range(630)
    ]
    recipe = "beat the eggs with sugar and bake " + " ".join(words[-9:])
    model = fit(pd.DataFrame({"text": texts[:600]}))
    new = pd.DataFrame({"text": [*texts[600:], recipe, "flour and butter", ""]})
    assert_doubts_only(model, new, np.arange(33) >= 30)


def test_among_many_points_the_search_finds_equal_ones_and_most_of_the_nearest():
    points = block_model(12_000, k=20, signal=1, f=16)[0].astype(np.float64)
    distances, found = nearest_among(points, points[:300].astype(np.float32), 20)
    np.testing.assert_array_equal(found[:, 0], np.arange(300))
    assert distances[:, 0].max() == 0
    exact = np.linalg.norm(points[:300, None] - points, axis=2).argsort(axis=1)[:, :20]
    assert np.mean([np.isin(*pair).mean() for pair in zip(found, exact, strict=True)]) > 0.95
    np.testing.assert_array_equal(nearest_among(points, points[:1].astype("f"), 20)[1], found[:1])


@pytest.mark.parametrize(("columns", "spreads"), [(2, 1), (10, [0.3, 2])])
def test_a_rare_cluster_is_real_and_its_rows_are_no_strays(columns, spreads):
    warnings.filterwarnings("ignore", "The clusters have collapsed")
    centers = 30 * np.eye(2, columns, -1) + 5
    x, classes = make_blobs([2000, 18], centers=centers, cluster_std=spreads, random_state=0)
    model = fit(x, k="auto")
    np.testing.assert_array_equal(model.predict(x[classes == 1]), 1)
    assert model.n_clusters_ == 2
    assert model.confidence_[classes == 1].mean() > 0.8


def test_a_gap_that_the_tests_of_the_attributes_miss_counts_as_structure():
    x, _ = make_blobs(600, centers=4 * np.eye(2, 10, -1), random_state=0)
    assert fit(x, k=2).confidence_.mean() > 0.8


def test_links_without_communities_get_few_clusters():
    warnings.filterwarnings("ignore", ".* have no links")
    with pytest.warns(UserWarning, match="no cluster structure"):
        assert fit(None, rewired(block_model(1000, degree=8)[1]), "auto").n_clusters_ <= 16
