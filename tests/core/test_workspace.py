"""Steps that reuse their memory, and the layers that run in them."""

import pytest
import scipy.sparse as sp
import torch

from dcpfast import DCPDEC, SCGC, SparseMatrix
from dcpfast.core import workspace
from dcpfast.core.workspace import Workspace
from dcpfast.nn import stack
from dcpfast.nn.dead_units import live_units
from dcpfast.nn.stack import Layer, run_stack
from dcpfast.ops import _native
from dcpfast.training.step import TrainStep
from tests.op_checks import results
from tests.support import awkward_adj, planted, randn


def test_memory_is_lent_again_only_when_nothing_holds_it():
    def borrow():
        return workspace.empty(torch.empty(0), 200, 100)

    with Workspace("fp32", reuses_memory=True).activated():
        first = borrow()
        address, view = first.data_ptr(), first.T[3:].detach()
        del first
        assert borrow().data_ptr() != address
        del view
        assert borrow().data_ptr() == address


@pytest.mark.filterwarnings("ignore:Found .* clusters")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.filterwarnings("ignore:.* no bf16 instructions")
@pytest.mark.parametrize("kind", [DCPDEC, SCGC])
def test_only_the_first_step_takes_new_memory(monkeypatch, kind, precision):
    monkeypatch.setattr(workspace, "_LEAST_BYTES", 1)
    blocks, step = [], TrainStep.step

    def counted(descent):
        losses = step(descent)
        blocks.append(len(descent._workspace._blocks))
        return losses

    monkeypatch.setattr(TrainStep, "step", counted)
    x, links, _ = planted()
    model = kind(3, hidden=32, epochs=4, pretrain_epochs=0, n_init=1, precision=precision)
    model.set_params(init="pretrain").fit(x, adjacency=links)
    assert blocks[0] > 0
    assert blocks == blocks[:1] * 4


@pytest.mark.parametrize(("precision", "least", "most"), [("fp32", 0, 1e-5), ("bf16", 1e-4, 0.1)])
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("by_kernel", [False, True])
def test_a_stack_matches_plain_torch(
    monkeypatch, by_kernel, is_sparse, rectified, precision, least, most
):
    monkeypatch.setattr(_native, "beats_blas", lambda *_: by_kernel)
    x, adj = randn(1100, 9).relu(), awkward_adj(1100)
    weights = [randn(9, 33), randn(33), randn(20, 33).T, randn(20, 17)]

    def call(_, w1, b1, w2, w3, h=None):
        h = SparseMatrix.from_scipy(sp.csr_array(x.numpy())) if is_sparse else h
        return run_stack(h, [Layer(w1, b1), Layer(w2, adj=adj), Layer(w3)], rectified)

    inputs = weights if is_sparse else [*weights, x]
    plain = results(call, None, inputs)
    with Workspace(precision, reuses_memory=True).activated():
        found = results(call, None, inputs)
    for got, want in zip(found, plain, strict=True):
        assert got.dtype == torch.float32
        assert least <= (got - want).norm() / want.norm() <= most


@pytest.mark.parametrize(("precision", "most"), [("fp32", 1e-5), ("bf16", 0.1)])
@pytest.mark.parametrize("share", [0.6, 1])
@pytest.mark.parametrize("by_kernel", [False, True])
def test_dead_units_are_skipped_and_change_no_result(
    monkeypatch, by_kernel, share, precision, most
):
    monkeypatch.setattr(_native, "beats_blas", lambda *_: by_kernel)
    x, weights = randn(1100, 150), [randn(150, 200), randn(190, 200).T, randn(190, 180)]
    x[-1, 0], weights[0][0, 0] = 1e3, 10  # so the first unit, if dead, lives for the last node
    biases = [randn(w.shape[1]) for w in weights]
    for bias, depth in zip(biases, (1e3, 1e6, 1e9), strict=True):
        bias[torch.arange(len(bias)) % 10 < 10 * share] = -depth
    widths, narrow = [], stack.narrow_
    monkeypatch.setattr(stack, "narrow_", lambda *a: widths.append(len(a[1])) or narrow(*a))

    def call(_, h, *parameters):
        return run_stack(h, [*map(Layer, parameters[:3], parameters[3:])], rectified=True)

    plain = results(call, None, [x, *weights, *biases])
    with Workspace(precision, reuses_memory=True).activated():
        found = results(call, None, [x, *weights, *biases])
    assert len(widths) == 3
    assert max(widths[1:]) <= 80
    for got, want in zip(found, plain, strict=True):
        assert (got - want).norm() <= most * want.norm()


def test_a_unit_with_a_nan_is_not_dead():
    h = torch.zeros(1024, 100)
    h[-1, -1] = torch.nan
    assert 99 in live_units(h, 1000)


@pytest.mark.parametrize("by_kernel", [False, True])
def test_a_second_backward_pass_is_refused(monkeypatch, by_kernel):
    monkeypatch.setattr(_native, "beats_blas", lambda *_: by_kernel)
    layers = [Layer(randn(5, 7).requires_grad_()), Layer(randn(7, 3))]
    with Workspace("fp32", reuses_memory=True).activated():
        total = run_stack(randn(20, 5), layers).sum()
        total.backward(retain_graph=True)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            total.backward()
