import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from dcpfast.explanation.layout import neighbor_layout, principal_plane
from dcpfast.explanation.node_map import MAP_NODES, NodeMap


def blobs(sizes, width=32):
    clusters, rng = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(0)
    points = 2 * rng.normal(size=(len(sizes), width))[clusters]
    return NodeMap((points + rng.normal(size=points.shape)).astype("f4"), clusters)


def test_the_layout_parts_clusters_that_principal_components_mix():
    clusters = np.arange(600) % 20
    points = 8 * np.eye(20)[clusters] + np.random.default_rng(0).normal(size=(600, 20))
    assert silhouette_score(principal_plane(points), clusters) < 0.1
    assert silhouette_score(neighbor_layout(points), clusters) > 0.7


@pytest.mark.parametrize("repeats", [15, 300])
def test_equal_points_share_a_place(repeats):
    points = np.tile(np.random.default_rng(0).normal(size=(30, 4)).astype("f4"), (repeats, 1))
    places = NodeMap(points, np.zeros(len(points), int)).places
    assert np.array_equal(places, np.tile(places[:30], (repeats, 1)))
    assert len(np.unique(places, axis=0)) == 30


def test_the_sample_keeps_small_clusters_and_the_proportions():
    found = blobs([30_000, 10_000, 0, 7], width=2)
    assert len(set(found.sample)) == MAP_NODES
    assert np.bincount(found.clusters[found.sample]) == pytest.approx([3745, 1248, 0, 7], rel=0.01)


def test_the_other_nodes_join_their_like_in_the_sample_however_rare():
    found = blobs([30_000, 10_000, *[100] * 10])
    places, sample, clusters = found.places, found.sample, found.clusters
    assert np.array_equal(places[sample], found.sample_places.astype("f4"))
    assert len(np.unique(places, axis=0)) > 0.99 * len(places)
    is_right = (
        KNeighborsClassifier().fit(places[sample], clusters[sample]).predict(places) == clusters
    )
    assert (np.bincount(clusters, is_right) / np.bincount(clusters)).min() > 0.97


def test_the_other_nodes_keep_their_neighbors_within_a_cluster():
    sheet = np.random.default_rng(0).random((20_000, 2)).astype("f4")
    places = NodeMap(1000 + sheet, np.zeros(len(sheet), int)).places
    beside = NearestNeighbors(n_neighbors=1).fit(places).kneighbors()[1][:, 0]
    assert np.median(np.linalg.norm(sheet - sheet[beside], axis=1)) < 0.02  # chance gives 0.5


def test_placing_all_nodes_takes_less_memory_than_their_embedding():
    found = blobs([100_000] * 2)
    assert len(found.sample_places) == MAP_NODES
    tracemalloc.start()
    places = found.places
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(places).all()
    assert peak < found.embedding.nbytes / 2
