"""The default's steps, each against an independent calculation."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from dcpfast.auto import readout
from dcpfast.auto.dendrogram import Dendrogram
from dcpfast.auto.mixture import fit_mixture
from dcpfast.auto.pieces import Pieces
from dcpfast.auto.reduction import Reduction
from dcpfast.auto.rows import covering_centers, nearest, unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.spectral import spectral_coordinates
from dcpfast.auto.weights import by_nearness, damped, knee_of
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.preprocessing.neighbors import nearest_neighbors
from tests.support import block_model, links_of, planted

X, A, CLASSES = block_model(n=200)


def rng():
    return np.random.default_rng(0)


def adjacency(links):
    return Adjacency.of(sp.csr_array(links), SINGLE_PROCESS)


def pieces_of(z, links, centers=None):
    """Without centers, each node is a piece."""
    z = torch.tensor(z, dtype=torch.float32)
    return Pieces.around(z.numpy() if centers is None else centers, z, adjacency(links))


def one_hot(clusters):
    return torch.eye(clusters.max() + 1)[clusters].T


def test_new_rows_are_reduced_as_the_fitted_ones_were_whatever_their_density():
    for x in (planted()[0], X):
        reduction = Reduction.of(x.copy(), rng(), HOST, Settings())
        want = reduction.apply(x).rows[:3]
        np.testing.assert_allclose(reduction.apply(sp.csr_array(x[:3])).rows, want, atol=1e-6)


def test_spectral_coordinates_are_the_leading_eigenvectors():
    degrees = A.sum(axis=1) + A.sum(axis=1).mean()
    values, vectors = np.linalg.eigh(A.toarray() / np.sqrt(np.outer(degrees, degrees)))
    want, got = (
        (vectors * values)[:, -4:],
        spectral_coordinates(Adjacency.of(A, SINGLE_PROCESS), 4, rng()),
    )
    np.testing.assert_allclose(got @ got.T, want @ want.T, atol=1e-5)


def test_spectral_coordinates_find_repeated_eigenvalues():
    cliques = sp.csr_array(np.kron(np.eye(6), 1 - np.eye(10)))
    rows = unit(spectral_coordinates(Adjacency.of(cliques, SINGLE_PROCESS), 6, rng()))
    np.testing.assert_allclose(rows @ rows.T, np.kron(np.eye(6), np.ones((10, 10))), atol=1e-4)


def test_without_its_ridge_the_mixture_is_scikit_learns():
    z = torch.from_numpy(X[:, :8])
    ours = fit_mixture(z, torch.ones(len(z)), one_hot(CLASSES), 300, 0)
    theirs = GaussianMixture(
        4, covariance_type="tied", means_init=ours.means, tol=1e-9, max_iter=999, random_state=0
    )
    posterior = theirs.fit(X[:, :8].astype(np.float64)).predict_proba(X[:, :8])
    np.testing.assert_allclose(ours.logits(z).softmax(dim=0).T, posterior, atol=0.01)
    entropy = -(posterior * np.log(posterior)).sum(axis=1).mean()
    constant = 4 * np.log(2 * np.pi)
    want = theirs.score(X[:, :8]) + constant - entropy
    assert ours.merit(z, torch.ones(len(z))) == pytest.approx(want, abs=0.01)


def test_pieces_give_the_scores_and_the_mixture_of_their_nodes():
    z, weights = X[:, :8] / 9, sp.triu(A).multiply(rng().random(A.shape))
    pieces = pieces_of(z, links := weights + weights.T, z[:40])
    own = nearest(torch.from_numpy(z), torch.from_numpy(z[:40]))
    clusters, others = np.arange(40) % 3, np.arange(40) // 8
    members = np.eye(3)[clusters[own]]
    between = members.T @ links @ members
    shares = between / between.sum()
    cut_and_modularity = np.triu(between, 1).sum(), shares.trace() - (shares.sum(axis=0) ** 2).sum()
    assert pieces.cut_and_modularity(clusters) == pytest.approx(cut_and_modularity, abs=1e-3)
    assert pieces.counts.sum() == weights.nnz
    want = adjusted_rand_score(clusters[own], others[own])
    assert pieces.rand_index(clusters, others) == pytest.approx(want)
    on_nodes = fit_mixture(torch.from_numpy(z), torch.ones(len(z)), one_hot(clusters[own]), 0, 0.6)
    on_pieces = readout._fitted(pieces, clusters, 3, 0, 0.6)
    torch.testing.assert_close(on_pieces, on_nodes, rtol=1e-3, atol=1e-4)


def test_the_linear_silhouette_is_scikit_learns():
    clusters = np.r_[9, CLASSES[1:]]  # one stands alone
    want = silhouette_score(X, clusters, metric="cosine")
    assert pieces_of(X / 9, A).silhouette(clusters) == pytest.approx(want, abs=1e-5)


def test_the_vote_matches_numberings_and_takes_the_majority():
    voters = np.array([[0, 0, 1, 1, 1, 2, 2], [2, 2, 2, 0, 0, 1, 1], [1, 1, 1, 2, 2, 0, 0]])
    vote = readout._vote(pieces_of(X[:7] / 9, A[:7, :7]), voters, 3)
    assert vote.clusters.tolist() == vote.voters[2].tolist() == [0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("power", [0.5, 1])
def test_pieces_merge_along_links_and_without_them_by_their_cosines(power):
    def merged(links, k):
        pieces = pieces_of([[1, 0], [0.8, 0.6], [0, 1], [-0.4, 0.9]], links)
        return Dendrogram.over(np.arange(4), pieces, k, power, Settings()).cut(k).tolist()

    assert (
        merged(np.array([[9.0, 1, 4, 0], [1, 9, 0, 4], [4, 0, 9, 1], [0, 4, 1, 9]]), 2)
        == [0, 1] * 2
    )
    assert merged(np.eye(4), 3) == [0, 1, 2, 2]


def test_a_gap_compares_the_densities_between_clusters_and_within_them():
    links = np.array([[0.0, 10, 1, 0], [10, 0, 0, 1], [1, 0, 0, 10], [0, 1, 10, 0]]) + 99 * np.eye(
        4
    )
    pieces = pieces_of(np.eye(4), links)
    gaps = Dendrogram.over(np.arange(4), pieces, 1, 1, Settings()).gaps(pieces, 0)
    assert gaps[:4] == pytest.approx([0, 0, 1 - (2 / 4) / 10, 0])


def test_centers_cover_a_group_that_no_sample_would_hold():
    rows = torch.randn(200_000, 8, generator=torch.Generator().manual_seed(0))
    rows[:5] += 10
    centers = torch.from_numpy(covering_centers(rows, 64, rng(), SINGLE_PROCESS))
    assert len(centers) == 64
    assert torch.cdist(rows[:5], centers).amin(dim=1).max() < 5


def test_light_weights_keep_their_ratios_and_heavy_ones_go_on_a_log_scale():
    path = links_of(np.column_stack([np.arange(5), np.arange(1, 6)]), 6)
    upper = sp.csr_array(sp.triu(path))
    upper.data = np.array([1e-6, 2e-6, 1, 1e7, 1e300])
    links = adjacency(upper + upper.T)
    found = sp.triu(damped(links, knee_of(links, 5)).to_scipy()).data
    np.testing.assert_allclose(found, np.log1p(upper.data))


def test_neighbors_weigh_by_their_distance_over_the_scale_around_both_ends():
    points = X[:, :2].astype(np.float64)
    links = nearest_neighbors(points, 10, "euclidean").toarray()
    squares = np.square(points[:, None] - points).sum(axis=2)
    third = np.sort(squares, axis=1)[:, 3]
    scales = (third + links @ third) / (1 + links.sum(axis=1))
    scales += 1e-3 * scales.mean()
    want = links * np.exp(-np.minimum(0.8 * squares / np.sqrt(np.outer(scales, scales)), 20))
    found = by_nearness(adjacency(links), torch.from_numpy(points), 0.8, 3).to_scipy()
    np.testing.assert_allclose(found.toarray(), want / want[links > 0].mean(), rtol=1e-6)
