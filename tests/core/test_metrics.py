import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from dcpfast.core.metrics import label_scores


def test_one_cluster_for_three_classes():
    labels, clusters = np.array([0, 0, 1, 1, 2, 2]), np.zeros(6, int)
    scores = label_scores(labels, clusters)
    assert scores == pytest.approx({"acc": 1 / 3, "nmi": 0, "ari": 0, "f1": 1 / 6})
    assert (labels.tolist(), clusters.tolist()) == ([0, 0, 1, 1, 2, 2], [0] * 6)


def test_more_clusters_than_classes():
    scores = label_scores(np.array([0, 0, 1, 1]), np.array([5, 9, 2, 2]))
    assert scores == pytest.approx({"acc": 0.75, "nmi": 0.8, "ari": 4 / 7, "f1": 5 / 6})


def test_unlabelled_nodes_are_left_out():
    assert set(label_scores(np.array([0, -1, 1, -1]), np.array([1, 1, 0, 2])).values()) == {1}
    assert label_scores(np.array([-1, -1]), np.array([0, 1])) == {}


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), st.permutations(range(4))
)
def test_the_numbering_of_clusters_changes_no_score(pairs, renumbered):
    labels, clusters = np.transpose(pairs)
    assert label_scores(labels, np.array(renumbered)[clusters]) == pytest.approx(
        label_scores(labels, clusters)
    )


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1))
def test_nmi_and_ari_are_scikit_learns(pairs):
    scores = label_scores(*(both := np.transpose(pairs)))
    want = normalized_mutual_info_score(*both), adjusted_rand_score(*both)
    assert (scores["nmi"], scores["ari"]) == pytest.approx(want, abs=1e-12)
