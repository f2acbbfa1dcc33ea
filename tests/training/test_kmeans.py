import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from dcpfast.training.kmeans import kmeans
from tests.support import randn


def inertia(points, centers):
    return torch.cdist(points.double(), centers.double()).amin(dim=1).square().sum().item()


def blobs(sizes, width=10):
    """Far-apart blobs in order, and their means."""
    places = 100 * randn(len(sizes), width, seed=1)
    points = randn(sum(sizes), width) + places.repeat_interleave(torch.tensor(sizes), dim=0)
    return points, torch.stack([blob.double().mean(dim=0) for blob in points.split(sizes)])


def assert_same_rows(got, want, **tolerance):
    got, want = (rows[rows[:, 0].argsort()].double() for rows in (got, want))
    torch.testing.assert_close(got, want, **tolerance)


@pytest.mark.parametrize("sizes", [[300, 20, 1], [40_000, 3000, 200, 10, 2], [9000]])
def test_the_centers_are_the_means_of_unequal_blobs(sizes):
    points, means = blobs(sizes)
    for seed in range(4):
        assert_same_rows(kmeans(points, len(sizes), 20, seed), means, atol=1e-3, rtol=0)


def test_the_inertia_is_that_of_scikit_learns_twenty_starts():
    digits = torch.from_numpy(load_digits().data).float()
    want = KMeans(10, n_init=20, random_state=0).fit(digits.numpy()).inertia_
    for copies in (1, 5):  # five are enough to be sampled
        assert inertia(digits, kmeans(digits.repeat(copies, 1), 10, 20, 0)) < 1.001 * want


def test_the_seed_decides_and_autocast_does_not():
    points = randn(9000, 4)
    with torch.autocast("cpu"):
        centers = kmeans(points, 6, 4, 0)
    assert torch.equal(centers, kmeans(points, 6, 4, 0))
    assert not torch.equal(centers, kmeans(points, 6, 4, 1))


def test_a_point_midway_between_two_centers_joins_only_one():
    points = torch.tensor([[-1.0], [0.0], [1.0]])
    assert {inertia(points, kmeans(points, 2, 1, seed)) for seed in range(10)} == {0.5}


@pytest.mark.parametrize(
    ("distinct", "copies", "k"), [(1, 1, 1), (7, 1, 7), (1, 9000, 3), (3, 4, 5), (3, 3000, 5)]
)
def test_with_centers_to_spare_each_point_gets_one(distinct, copies, k):
    points = randn(distinct, 3).repeat(copies, 1)
    centers = kmeans(points, k, 4, 0)
    assert centers.shape == (k, 3)
    gaps = (points[:distinct, None] - centers).norm(dim=2)
    assert gaps.amin(dim=0).max() < 1e-4
    assert gaps.amin(dim=1).max() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_scale_and_shift_carry_over_to_the_centers(dtype, scale, shift):
    points, means = blobs([50, 30, 5])
    moved = points.to(dtype) * scale + shift
    before = moved.clone()
    centers = kmeans(moved, 3, 4, 0)
    assert centers.dtype == dtype
    assert torch.equal(moved, before)
    assert_same_rows((centers.double() - shift) / scale, means, atol=0.1, rtol=0)
