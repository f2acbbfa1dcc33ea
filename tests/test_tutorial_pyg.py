"""The ops beside the real PyTorch Geometric."""

import re

import pytest
import torch

from dcpfast import SparseMatrix, ops
from tests.support import ROOT, randn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from its own imports


def test_the_code_prints_what_the_page_shows(here, capsys):
    pytest.importorskip("torch_geometric")
    page = (ROOT / "docs" / "tutorial-pyg.md").read_text("utf-8")
    code, shown = (
        "".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("python", "text")
    )
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec(code, names)
    assert shown
    assert capsys.readouterr().out == shown
    for parameter in (*names["encoder"].parameters(), names["raw_tau"], names["centers"]):
        assert parameter.grad.any()


def test_products_on_a_directed_graph_are_those_of_its_layers():
    geometric = pytest.importorskip("torch_geometric")
    edges = torch.randint(19, (2, 90), generator=torch.Generator().manual_seed(0))
    edges = edges[:, edges[0] != edges[1]]  # GCNConv adds no self-loop where there is one
    x, weights = randn(20, 3), randn(edges.shape[1], seed=1).exp().requires_grad_()
    adj = SparseMatrix.from_edge_index(geometric.EdgeIndex(edges), weights.detach(), 20)

    summed = geometric.nn.SimpleConv("sum")(x, edges, weights)
    learned = ops.spmm(adj, x, adj.edge_values(edges, weights))
    torch.testing.assert_close([adj @ x, learned], [summed, summed])
    torch.testing.assert_close(*(torch.autograd.grad(y.norm(), weights) for y in (learned, summed)))

    conv = geometric.nn.GCNConv(3, 3, bias=False)
    torch.testing.assert_close(adj.normalized("symmetric") @ conv.lin(x), conv(x, edges, weights))
