"""The default's steps, each against an independent calculation."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from dcpfast.auto import consensus, count
from dcpfast.auto.reduction import Reduction
from dcpfast.auto.rows import unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.spectral import spectral_coordinates
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from tests.support import block_model, planted

X, A, CLASSES = block_model(n=200)


def rng():
    return np.random.default_rng(0)


def test_new_rows_are_reduced_as_the_fitted_ones_were_whatever_their_density():
    for x in (planted()[0], X):
        reduction = Reduction.of(x.copy(), rng(), HOST, Settings())
        want = reduction.apply(x)[:3]
        np.testing.assert_allclose(reduction.apply(sp.csr_array(x[:3])), want, atol=1e-6)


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
    ours = consensus._fitted(z, CLASSES, 4, 300, ridge=0)
    theirs = GaussianMixture(
        4, covariance_type="tied", means_init=ours.means, tol=1e-9, max_iter=999, random_state=0
    )
    posterior = theirs.fit(X[:, :8].astype(np.float64)).predict_proba(X[:, :8])
    np.testing.assert_allclose(ours.logits(z).softmax(dim=0).T, posterior, atol=0.01)
    entropy = -(posterior * np.log(posterior)).sum(axis=1).mean()
    constant = 4 * np.log(2 * np.pi)
    assert ours.merit(z) == pytest.approx(theirs.score(X[:, :8]) + constant - entropy, abs=0.01)


def test_the_vote_matches_numberings_and_takes_the_majority():
    voters = np.array([[0, 0, 1, 1, 1, 2, 2], [2, 2, 2, 0, 0, 1, 1], [1, 1, 1, 2, 2, 0, 0]])
    assert consensus._vote(voters, 3).tolist() == [0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("power", [0.5, 1])
def test_pieces_merge_along_links_and_without_them_by_their_cosines(power):
    centers = np.array([[1, 0], [0.8, 0.6], [0, 1], [-0.4, 0.9]])
    links = np.array([[9, 1, 4, 0], [1, 9, 0, 4], [4, 0, 9, 1], [0, 4, 1, 9]]) / 56
    assert consensus._merged(links, centers, 2, power).tolist() == [0, 1, 0, 1]
    assert consensus._merged(np.eye(4) / 4, centers, 3, power).tolist() == [0, 1, 2, 2]


def test_the_linear_silhouette_is_scikit_learns():
    clusters = np.r_[9, CLASSES[1:]]  # one stands alone
    want = silhouette_score(X, clusters, metric="cosine")
    directions = unit(torch.from_numpy(X))
    assert count._cosine_silhouette(directions, clusters) == pytest.approx(want, abs=1e-6)
