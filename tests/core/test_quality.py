import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.quality import quality, size_warnings, stability_on_halves
from tests.support import block_model, links_of

X, A, CLASSES = block_model(n=200)


def scores(clusters, links=A):
    x, links = X[: len(clusters)], Adjacency.of(links, SINGLE_PROCESS)
    return quality(x, links, clusters, np.random.default_rng(0))


def test_stability_compares_partitions():
    rng = np.random.default_rng(0)
    assert stability_on_halves(lambda nodes: 3 - CLASSES[nodes], 4, rng, CLASSES) == 1
    assert abs(stability_on_halves(lambda nodes: nodes // 50, 4, rng, CLASSES)) < 0.05


def test_the_silhouette_is_scikit_learns():
    assert scores(CLASSES)["silhouette"] == pytest.approx(silhouette_score(X, CLASSES))


@pytest.mark.parametrize(
    ("clusters", "conductance"),
    [
        ([0, 0, 1, 1, 1, 1], 1 / 3),
        ([0, 1, 1, 1, 2, 3], (1 / 1 + 2 / 2 + 1 / 1) / 3),
        ([0, 0, 0, 0, 0, 1], 0),
    ],
)
def test_conductance_on_a_path_and_an_isolated_node(clusters, conductance):
    path = links_of([(0, 1), (1, 2), (2, 3), (3, 4)], 6)
    assert scores(np.array(clusters), path)["conductance"] == pytest.approx(conductance)


def test_modularity_of_two_joined_triangles():
    links = links_of([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5), (3, 5)], 6)
    for clusters, want in [([0, 0, 0, 1, 1, 1], 5 / 14), ([0] * 6, 0)]:
        assert scores(np.array(clusters), links)["modularity"] == pytest.approx(want)


@pytest.mark.parametrize(
    ("sizes", "beginnings"),
    [
        ([1000], []),
        ([900, 100], []),
        ([500, 0, 500], ["Found 2 of the 3"]),
        ([960, 20, 20], ["The clusters have collapsed: one holds 960"]),
        ([1000, 0], ["Found 1 of the 2", "The clusters have collapsed"]),
        ([500, 498, 2], ["Nearly empty clusters: 1 of the 3"]),
    ],
)
def test_size_warnings(sizes, beginnings):
    messages = size_warnings(np.repeat(np.arange(len(sizes)), sizes), len(sizes))
    assert all(m.startswith(b) for m, b in zip(messages, beginnings, strict=True))
