import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.neighbors import kneighbors_graph

from dcpfast.preprocessing import neighbors
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.neighbors import nearest_neighbors


def search_exactly(monkeypatch, most_rows):
    for limit in ("EXACT_ROWS", "EXACT_SPARSE_ROWS"):
        monkeypatch.setattr(neighbors, limit, most_rows)


def table(n, width):
    return np.random.default_rng(0).normal(size=(n, width)).astype(np.float32)


def documents(n):
    """Each has 20 weighted words, out of the 60 of its topic."""
    rng = np.random.default_rng(0)
    words = 40 * rng.integers(30, size=(n, 1)) + rng.random((n, 60)).argsort()[:, :20]
    weights = rng.random(words.size).astype(np.float32)
    return sp.csr_array((weights, words.ravel(), 20 * np.arange(n + 1)))


def share_found(links, x, k, metric):
    want = undirected(kneighbors_graph(x.astype(np.float64), k, metric=metric), x.shape[0])
    return (links * want).nnz / max(links.nnz, want.nnz)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "x", [table(12, 9), table(700, 3), table(1031, 20), documents(700)], ids=lambda x: str(x.shape)
)
def test_small_inputs_get_the_exact_graph(x, metric):
    before = x.copy()
    assert share_found(nearest_neighbors(x, 5, metric), x, 5, metric) == 1
    assert abs(x - before).max() == 0


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_does_not_matter(scale):
    x = table(300, 20)
    assert share_found(nearest_neighbors(x * np.float32(scale), 5, "auto"), x, 5, "euclidean") == 1


def test_tight_groups_far_apart_get_the_exact_graph():
    x = table(300, 20) + np.float32(1e4) * (np.arange(300)[:, None] % 3).astype(np.float32)
    assert share_found(nearest_neighbors(x, 5, "auto"), x, 5, "euclidean") == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("x", [table(1500, 12), documents(1500)], ids=["dense", "sparse"])
def test_large_inputs_get_nearly_that_graph_and_always_the_same(monkeypatch, x, metric):
    search_exactly(monkeypatch, 1000)
    monkeypatch.delattr(neighbors.exact, "by_all_pairs")
    links = nearest_neighbors(x, 5, metric)
    assert share_found(links, x, 5, metric) > 0.95
    assert (links != nearest_neighbors(x, 5, metric)).nnz == 0


@pytest.mark.parametrize(("width", "exact_rows"), [(3, 100), (9, 100), (9, 5)])
def test_identical_rows_are_linked_to_each_other_not_to_themselves(monkeypatch, width, exact_rows):
    search_exactly(monkeypatch, exact_rows)
    x = table(10, width)
    x[:4] = 50
    links = nearest_neighbors(x, 3, "auto").toarray()
    assert (links.sum(axis=1) >= 3).all()
    assert not links.diagonal().any()
    np.testing.assert_array_equal(links[:4, :4], 1 - np.eye(4))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_identical_rows_make_no_hubs(container, metric):
    x = (table(3000, 3) > 0).astype(np.float32)
    links = nearest_neighbors(container(x), 5, metric)
    assert (links.sum(axis=1) == 10).all()
    np.testing.assert_array_equal(*(x[ends] for ends in links.nonzero()))


def test_rows_beside_a_crowd_keep_their_nearest():
    x = table(200, 9)
    x[::2] = 0
    distances = np.linalg.norm(x[:, None] - x, axis=2)
    linked = np.where(nearest_neighbors(x, 5, "auto").toarray(), distances, np.inf)
    np.testing.assert_array_equal(np.sort(linked)[:, :5], np.sort(distances)[:, 1:6])


def test_very_wide_rows_stay_sparse(monkeypatch):
    monkeypatch.setattr(neighbors.exact, "_DENSE_WIDTH", 100)
    monkeypatch.delattr(neighbors.exact, "_queries")
    x = documents(700)
    assert share_found(nearest_neighbors(x, 5, "euclidean"), x, 5, "euclidean") == 1


def test_a_zero_row_has_cosine_neighbors():
    links = nearest_neighbors(np.float32([[0, 0], [1, 0], [0, 1], [1, 1]]), 1, "cosine").toarray()
    assert links[1, 3] == links[2, 3] == links[0].sum() == 1


def test_few_rows_are_all_linked():
    np.testing.assert_array_equal(nearest_neighbors(np.eye(3), 10, "auto").toarray(), 1 - np.eye(3))


def test_more_neighbors_than_faiss_tracks_are_found_exactly(monkeypatch):
    search_exactly(monkeypatch, 1000)
    x = np.random.default_rng(0).normal(size=(4100, 8))
    found = neighbors._search(x, 4090, neighbors.HOST)
    nearest = np.linalg.norm(x - x[0], axis=1).argsort()[1:4091]
    assert (found.shape, {*found[0]}) == ((4100, 4090), {*nearest})
