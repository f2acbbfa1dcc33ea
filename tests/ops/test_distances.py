"""The kernels for distances and groups, against the same in plain arrays."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.ops import _native
from dcpfast.ops._distances import link_lengths, move_centers, nearest_centers
from dcpfast.ops._groups import best_groups, group_weights, linkage
from tests.support import awkward_links, randn

SIZES = [(1, 1, 1), (65, 7, 3), (1030, 13, 33), (200, 130, 129)]  # rows, centers, columns


@pytest.fixture(params=_native.instruction_sets, autouse=True)
def instruction_set(request, use):
    use(request.param)


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize(("n", "k", "d"), SIZES)
def test_the_nearest_center_is_found_far_from_the_origin(n, k, d, is_scaled):
    rows, centers = 1e4 + randn(n, d), 1e4 + randn(k, d, seed=1)
    scales = randn(k, seed=2).exp() if is_scaled else None
    table = (rows[:, None].double() - centers).square().sum(dim=2)
    want = (table * scales if is_scaled else table).min(dim=1)
    found, squares = nearest_centers(rows, centers, scales)
    assert found.tolist() == want.indices.tolist()
    torch.testing.assert_close(squares.double(), want.values, rtol=1e-5, atol=0)
    assert nearest_centers(rows[-1:], centers, scales)[1].equal(squares[-1:])


def test_a_tie_goes_to_the_first_center_and_so_does_a_nan():
    rows = torch.tensor([[1.0], [torch.nan]])
    assert nearest_centers(rows, torch.tensor([[5.0], *[[0.0], [2.0]] * 9]))[0].tolist() == [1, 0]


@pytest.mark.parametrize(("n", "k", "d"), SIZES)
def test_lloyds_steps_give_weighted_means_on_any_threads(n, k, d, monkeypatch):
    x, weights = randn(n, d).double(), randn(n, seed=1).exp().double()
    rows = torch.cat([x, torch.ones(n, 1), x.square().sum(dim=1, keepdim=True)], dim=1)
    starts = randn(3 * k, d, seed=2).double().view(3, k, d)
    want = starts.clone()
    for _ in range(4):
        members = torch.cdist(want, x[None]).argmin(dim=1, keepdim=True) == torch.arange(k)[:, None]
        sums = members * weights @ rows
        want = torch.where(sums[..., [d]] > 0, sums[..., :d] / sums[..., [d]], want)
    results = []
    for threads in (1, 5):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        torch.testing.assert_close(move_centers(rows, weights, moved := starts.clone(), 4, 0), sums)
        results.append(moved)
    torch.testing.assert_close(results[0], want)
    assert results[0].equal(results[1])


def test_a_run_ends_within_its_tolerance():
    rows = torch.tensor([[x, 1, x * x] for x in (0.0, 2.0, 3.0, 10.0)])
    centers = torch.tensor([[[0.0], [3.9]], [[-9.0], [9.1]]])
    move_centers(rows, torch.ones(4), centers, 9, tolerance=2)
    assert centers[..., 0].tolist() == [[0, 5], pytest.approx([5 / 3, 10])]


@pytest.mark.parametrize("d", [1, 7, 48, 150])
def test_the_lengths_of_links(d):
    links, x = awkward_links(300), 1e4 + randn(300, d)
    rows, columns = links.tocoo().coords
    found = link_lengths(Adjacency.of(links, SINGLE_PROCESS), x, x)
    torch.testing.assert_close(found, (x[rows] - x[columns]).square().sum(dim=1))


@pytest.mark.parametrize("density", [0, 0.01, 0.9])
def test_the_weights_between_groups(density):
    links = sp.csr_array(np.random.default_rng(0).random((400, 300)).clip(min=1 - density) % 1)
    links.data -= 1 - density
    of_rows, of_columns = np.arange(400) % 7, np.arange(300) // 70
    want = np.eye(7)[of_rows].T @ links @ np.eye(5)[of_columns]
    np.testing.assert_allclose(group_weights(links, of_rows, of_columns), want)
    with pytest.raises(ValueError, match="needs a group"):
        group_weights(links, of_rows, of_columns - 1)


def test_a_node_moves_where_the_modularity_is_highest():
    rng = np.random.default_rng(0)
    links = rng.random((40, 40)) * (rng.random((40, 40)) < 0.1)
    links, groups = links + links.T, rng.integers(9, size=40)
    volumes = links.sum(axis=1)
    gains = links - 1.5 * np.outer(volumes, volumes) / volumes.sum()
    for node, best in enumerate(best_groups(sp.csr_array(links), groups, volumes, 1.5)):
        moves = {g: np.where(np.arange(40) == node, g, groups) for g in groups[links[node] > 0]}
        moves[groups[node]] = groups
        assert best == max(moves, key=lambda g: gains[moves[g][:, None] == moves[g]].sum())


@pytest.mark.parametrize("power", [1, 0.5])
def test_each_merge_joins_the_densest_pair(power):
    rng = np.random.default_rng(0)
    links, sums = rng.random((30, 30)) * (rng.random((30, 30)) < 0.1), rng.normal(size=(30, 5))
    links, members = links + links.T, np.eye(30)
    merges = linkage(links.copy(), sums.copy(), 99, power, 0.05)
    assert len(merges) == 29
    for kept, gone in merges:
        left = np.flatnonzero(members.any(axis=1))
        between, directions = members[left] @ links @ members[left].T, members[left] @ sums
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        volumes = between.sum(axis=1) + 1e-9 * members[left].sum(axis=1)
        free = 0.05 * ((1 + directions @ directions.T) / 2) ** 2
        densities = np.triu((between + free) / np.outer(volumes, volumes) ** power, 1)
        assert [kept, gone] == left[[*divmod(densities.argmax(), len(left))]].tolist()
        members[kept], members[gone] = members[kept] + members[gone], 0
