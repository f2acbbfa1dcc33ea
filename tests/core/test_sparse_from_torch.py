"""A SparseMatrix from an edge index or a sparse tensor, and what it gives back to torch."""

import math

import numpy as np
import pytest
import torch

from dcpfast import SparseMatrix, ops
from dcpfast.core.sparse import transposed
from tests.support import randn

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

EDGES = torch.tensor([[2, 0, 1, 0, 3], [0, 2, 2, 2, 3]])  # 0 -> 2 is there twice
WEIGHTS = torch.tensor([1.0, 2.0, 4.0, 8.0, 0.0])
DENSE = torch.tensor([[0, 0, 1, 0], [0, 0, 0, 0], [10, 4, 0, 0], [0, 0, 0, 0.0]])


def dense(adj):
    """Its stored transpose must hold the same."""
    matrix = adj.to_scipy().toarray()
    np.testing.assert_array_equal(transposed(adj).to_scipy().toarray(), matrix.T)
    return matrix.tolist()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_messages_flow_from_source_to_target_and_repeats_add_up(device, dtype):
    adj = SparseMatrix.from_edge_index(EDGES.to(device, dtype), WEIGHTS.to(device))
    assert (adj.device.type, adj.nnz, dense(adj)) == (device.type, 4, DENSE.tolist())
    x = randn(4, 3).to(device)
    sources, targets = EDGES.to(device)
    sums = torch.zeros_like(x).index_add(0, targets, WEIGHTS.to(device)[:, None] * x[sources])
    torch.testing.assert_close(adj @ x, sums)


def test_entries_are_listed_in_csr_order_as_copies():
    adj = SparseMatrix.from_edge_index(EDGES)
    assert adj.indices().tolist() == [[0, 2, 2, 3], [2, 0, 1, 3]]
    assert adj.values().tolist() == [1, 2, 1, 1]
    again = SparseMatrix.from_edge_index(adj.indices().flip(0), adj.values())
    adj.indices().zero_(), adj.values().zero_()
    assert dense(adj) == dense(again)


def test_it_shares_no_memory_with_its_input():
    edges, weights = torch.tensor([[0], [1]]), torch.ones(1)
    adj = SparseMatrix.from_edge_index(edges, weights)
    edges.zero_(), weights.zero_()
    assert dense(adj) == [[0, 0], [1, 0]]


def test_isolated_last_nodes_need_num_nodes():
    assert SparseMatrix.from_edge_index(EDGES).shape == (4, 4)
    adj = SparseMatrix.from_edge_index(EDGES, num_nodes=6)
    assert (adj @ torch.ones(6)).tolist() == [1, 0, 3, 1, 0, 0]


def test_no_edges():
    assert SparseMatrix.from_edge_index(EDGES[:, :0]).shape == (0, 0)
    for adj in (
        SparseMatrix.from_edge_index(EDGES[:, :0], num_nodes=3),
        SparseMatrix.from_torch(torch.zeros(3, 3).to_sparse_csr()),
    ):
        assert (adj @ torch.ones(3, 1)).tolist() == [[0]] * 3
        assert adj.indices().shape == (2, 0)
        assert adj.edge_values(EDGES[:, :0], WEIGHTS[:0]).shape == (0,)


def test_places_past_two_to_the_31_do_not_wrap():
    edges = torch.tensor([[69_999, 1], [69_998, 69_999]], dtype=torch.int32)
    assert SparseMatrix.from_edge_index(edges).indices().equal(edges.flip(0).long())


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.float64], ids=str)
def test_weights_of_any_real_type_add_up_without_overflow(dtype):
    weights = torch.full((301,), 1 + 2**-40, dtype=torch.float64).to(dtype)
    adj = SparseMatrix.from_edge_index(torch.zeros(2, 301, dtype=torch.int64), weights)
    assert adj.values(torch.float64).item() == 301 * weights[0].item()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EDGES, None, 3), "edge 4 has the source 3, .* num_nodes is 3"),
        ((torch.tensor([[0], [-1]]),), "edge 0 has the target -1"),
        ((torch.tensor([[0], [2**31]]),), "number of nodes must be from 0 to"),
        ((EDGES, None, 4.0), "num_nodes must be a whole number"),
        ((EDGES.T,), r"shape \(2, E\), got \(5, 2\)"),
        ((EDGES.float(),), "must hold integers"),
        ((EDGES.numpy(),), "must be a torch.Tensor"),
        ((DENSE.to_sparse(),), "from_torch"),
        ((EDGES, WEIGHTS[1:]), r"edge_weight must have shape \(5,\)"),
        ((EDGES, WEIGHTS.to("meta")), "on meta"),
        ((EDGES, WEIGHTS * 1j), "real numbers"),
        ((EDGES, 1 / WEIGHTS), "finite, but gives inf at row 3, column 3"),
        ((EDGES, WEIGHTS.clone().requires_grad_()), r"requires a gradient.*adj\.edge_values"),
    ],
)
def test_a_bad_edge_list_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SparseMatrix.from_edge_index(*arguments)


def test_the_gradient_reaches_edge_weights_as_the_error_says():
    weights, x = WEIGHTS.clone().requires_grad_(), randn(4, 3)
    adj = SparseMatrix.from_edge_index(EDGES).normalized()  # it has entries that are no edges
    y = ops.spmm(adj, x, values=adj.edge_values(EDGES, weights))
    y.sum().backward()
    torch.testing.assert_close(y, DENSE @ x)
    torch.testing.assert_close(weights.grad, x[EDGES[0]].sum(dim=1))
    with pytest.raises(ValueError, match="no entry for edge 2, from node 2 to node 1"):
        adj.edge_values(EDGES.flip(0), weights)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_a_sparse_tensor_keeps_its_orientation(device, layout):
    tensor = DENSE[:3].to(device).to_sparse(layout=layout)
    adj = SparseMatrix.from_torch(tensor)
    assert (adj.device.type, dense(adj)) == (device.type, DENSE[:3].tolist())


def test_uncoalesced_and_unsorted_tensors():
    offsets, columns = torch.tensor([0, 1, 1, 4, 5]).int(), torch.tensor([2, 0, 1, 0, 3]).int()
    for tensor in (
        torch.sparse_coo_tensor(EDGES.flip(0), WEIGHTS),
        torch.sparse_csr_tensor(offsets, columns, WEIGHTS, (4, 4), check_invariants=False),
    ):
        assert dense(SparseMatrix.from_torch(tensor)) == DENSE.tolist()


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_the_gradient_reaches_a_sparse_tensor_as_the_error_says(layout):
    source, x = DENSE.clone().requires_grad_(), randn(4, 3)
    tensor = source.to_sparse(layout=layout)
    with pytest.raises(ValueError, match=r"requires a gradient.*to_sparse_coo\(\)\.coalesce\(\)"):
        SparseMatrix.from_torch(tensor)
    adj = SparseMatrix.from_torch(tensor.detach())
    ops.spmm(adj, x, values=tensor.to_sparse_coo().coalesce().values()).sum().backward()
    torch.testing.assert_close(source.grad, (DENSE != 0) * x.sum(dim=1))


def unchecked_csr(offsets, columns):
    return torch.sparse_csr_tensor(offsets, columns, [1.0, 1.0], (2, 2), check_invariants=False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DENSE, "COO, CSR or CSC layout .* got layout torch.strided"),
        (lambda: DENSE.numpy(), "got ndarray"),
        (lambda: DENSE[None].to_sparse(), "must be 2-D"),
        (lambda: DENSE.to_sparse(1), "one is dense"),
        (lambda: (DENSE * math.nan).to_sparse(), "finite, but gives nan"),
        (lambda: unchecked_csr([0, 1, 2], [0, 2]), "out of range: row 1, column 2"),
        (lambda: unchecked_csr([0, 3, 2], [0, 1]), "must rise from 0 to 2"),
    ],
)
def test_a_bad_sparse_tensor_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SparseMatrix.from_torch(make())


def test_the_operator_is_spmm_also_when_compiled():
    adj, x = SparseMatrix.from_edge_index(EDGES, WEIGHTS), randn(4, 3).requires_grad_()
    compiled = torch.compile(lambda x: adj @ x, backend="aot_eager")
    assert (adj @ x).equal(ops.spmm(adj, x))
    assert compiled(x).equal(adj @ x)
    assert torch.autograd.grad((adj @ x).sum(), x)[0][:, 0].equal(DENSE.sum(dim=0))
    with pytest.raises(TypeError, match=r"x must be a torch\.Tensor, got ndarray"):
        adj @ np.ones((4, 1))


def test_without_self_loops_normalizing_keeps_the_entries():
    adj = SparseMatrix.from_edge_index(EDGES, WEIGHTS)
    row, symmetric = (adj.normalized(kind, self_loops=False) for kind in ("row", "symmetric"))
    assert row.indices().equal(adj.indices())
    assert row.values().tolist() == pytest.approx([1, 10 / 14, 4 / 14, 0])
    assert symmetric.values().tolist() == pytest.approx([14**-0.5, 10 * 14**-0.5, 0, 0])
    with pytest.raises(ValueError, match="row 0 of M sums to -1"):
        SparseMatrix.from_edge_index(EDGES, -WEIGHTS).normalized(self_loops=False)


def test_an_edge_of_weight_0_keeps_its_entry_when_loops_are_added():
    edges, weights = torch.tensor([[0, 1, 2], [1, 0, 2]]), torch.tensor([0.0, 3, 1])
    adj = SparseMatrix.from_edge_index(edges, weights).normalized()
    assert adj.indices().tolist() == [[0, 0, 1, 1, 2], [0, 1, 0, 1, 2]]
    assert adj.values().tolist() == [0.25, 0.75, 0, 1, 1]
