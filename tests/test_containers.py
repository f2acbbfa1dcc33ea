import random
import sys
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, columns
from dcpfast.containers import cell_links, expression, unpack
from dcpfast.metrics import label_scores
from dcpfast.preprocessing import attributes, undirected
from tests.support import planted

anndata = pytest.importorskip("anndata")

X, A, CLASSES = planted()
ENDS = np.array(sp.triu(A).nonzero())
NAMES = [f"n{row}" for row in range(90)]
COUNTS = np.random.default_rng(0).poisson(6 * X + 0.1).astype(np.float32)
TABLE = pd.DataFrame(
    {"size": 100 * CLASSES + np.arange(90) % 7 / 3, "color": np.array([*"rgb"])[CLASSES]}, NAMES
)
pytestmark = pytest.mark.filterwarnings(
    "ignore:Found .* clusters|The clusters have collapsed|Sparse .* beta|Sparse invariant"
)


def quick(kind=GraphClustering, **settings):
    narrow = {} if kind is GraphClustering else {"pretrain_epochs": 2}
    return kind(
        3, **{"hidden": 16, "epochs": 2, "n_init": 2, "random_state": 0} | narrow | settings
    )


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def links(x, adjacency=None):
    return undirected(unpack(x, adjacency)[1], None).toarray()


def pairs(x, adjacency=None):
    """Each link once, with its weight."""
    upper = np.triu(links(x, adjacency))
    return {(i, j): upper[i, j] for i, j in np.argwhere(upper).tolist()}


class StandIn(SimpleNamespace):
    """What the library asks of PyTorch Geometric's `Data`."""

    x = edge_index = edge_weight = edge_attr = num_nodes = None

    def __contains__(self, key):
        return key in vars(self)


@pytest.fixture
def data(monkeypatch):
    try:
        from torch_geometric.data import Data
    except ImportError:
        monkeypatch.setitem(sys.modules, "torch_geometric.data", SimpleNamespace(Data=StandIn))
        return StandIn
    return Data


def cells(matrix=COUNTS, **obsp):
    genes = pd.DataFrame(index=[f"g{column}" for column in range(matrix.shape[1])])
    return anndata.AnnData(matrix.copy(), var=genes, obsp=obsp)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.clone().requires_grad_(),
        lambda t: t.bfloat16(),
        lambda t: t.half().to_sparse(),
        lambda t: t.to_sparse().requires_grad_(),
        lambda t: t.to_sparse(1),
        lambda t: t.to_sparse_csr(),
        lambda t: t.bool(),
        lambda t: t.tolist(),
        lambda t: sp.csr_matrix(t.numpy()).todense(),
    ],
)
def test_tensors_and_lists_of_any_kind(convert, device):
    x, adjacency = (convert(torch.tensor(m, dtype=torch.float32)) for m in (X, A.toarray()))
    if isinstance(x, torch.Tensor):
        x, adjacency = x.to(device), adjacency.to(device)
    np.testing.assert_array_equal(dense(attributes(unpack(x, None)[0])), X)
    np.testing.assert_array_equal(links(x, adjacency), A.toarray())


def test_a_polars_frame_becomes_a_pandas_one():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(TABLE.to_dict("list"))
    pd.testing.assert_frame_equal(unpack(frame, None)[0], TABLE.reset_index(drop=True))


@pytest.mark.parametrize("x", [X, None], ids=["attributes", "alone"])
@pytest.mark.parametrize(
    "index",
    [
        ENDS,
        ENDS.T.astype(np.uint8),
        ENDS.T.astype(float),
        torch.from_numpy(ENDS),
        tuple(ENDS),
        [*zip(*ENDS.tolist(), strict=True)],
        {*zip(*ENDS.tolist(), strict=True)},
        pd.DataFrame(ENDS.T, columns=["source", "target"]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_an_edge_index_in_any_form(x, index):
    np.testing.assert_array_equal(links(x, index), A.toarray())


@pytest.mark.parametrize(
    ("n_rows", "adjacency", "want"),
    [
        (2, np.array([[0, 3], [3, 0]]), {(0, 1): 3}),
        (4, np.array([[0, 1], [2, 3]]), {(0, 2): 1, (1, 3): 1}),
        (4, [(0, 1), (2, 3)], {(0, 1): 1, (2, 3): 1}),
        (None, [(0, 1), (2, 3)], {(0, 1): 1, (2, 3): 1}),
        (4, [], {}),
    ],
)
def test_two_by_two_is_a_matrix_only_for_two_nodes(n_rows, adjacency, want):
    assert pairs(n_rows and X[:n_rows], adjacency) == want


def test_the_links_of_two_new_nodes_to_the_fitted_ones_are_no_edge_index():
    model, joined = quick().fit(X[:88], adjacency=A[:88, :88]), A[88:]
    np.testing.assert_array_equal(
        *(model.transform(X[88:], adjacency=form) for form in (joined, joined.toarray()))
    )


def test_an_edge_index_follows_the_rule_for_unknown_nodes():
    with pytest.warns(UserWarning, match="Dropped 2 of the 4 links.* such as '3'"):
        assert pairs(X[:3], [(0, 1), (2, 3), (1, 2), (-1, 0)]) == {(0, 1): 1, (1, 2): 1}
    with pytest.raises(ValueError, match="more than half"):
        unpack(X[:3], [(0, 1), (1, 7), (2, 8)])


@pytest.mark.parametrize("graph", [list, nx.Graph])
def test_links_name_the_rows_of_a_frame(graph):
    frame = pd.DataFrame(X[:3], index=[*"abc"])
    with pytest.warns(UserWarning, match="Dropped 1 of the 3 links.* such as 'z'"):
        assert pairs(frame, graph([("c", "b"), ("a", "b"), ("c", "z")])) == {(0, 1): 1, (1, 2): 1}
    with pytest.raises(ValueError, match=r"2 of the 3 links.*more than half"):
        unpack(frame, graph([("a", "b"), ("b", "y"), ("c", "z")]))


def test_a_frame_of_weights_is_put_in_the_order_of_the_rows():
    shuffled = pd.DataFrame(A.toarray(), NAMES, NAMES).sample(frac=1, random_state=0).iloc[:, ::-1]
    np.testing.assert_array_equal(links(TABLE, shuffled), A.toarray())


@pytest.mark.parametrize(
    ("index", "edges", "want"),
    [
        ([30, 10, 20], [(10, 30)], [(0, 1)]),
        (["30", "10", "20"], [(10, 30)], [(0, 1)]),
        ([2, 0, 1], [(0, 2)], [(0, 1)]),
        ([*"abc"], [(2, 1)], [(1, 2)]),
        (None, [(2, 1), (0, 2)], [(0, 2), (1, 2)]),
        (None, [("z", "x"), ("x", "y")], [(0, 1), (1, 2)]),
        (None, [(1, 2), (1, 3)], [(0, 1), (0, 2)]),
        (None, [((0, 0), (0, 1)), ((0, 1), (1, 1))], [(0, 1), (1, 2)]),
    ],
)
def test_a_graphs_nodes_go_by_label_then_by_number_then_by_order(index, edges, want):
    assert [*pairs(pd.DataFrame(X[:3], index), nx.Graph(edges))] == want


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_a_graph_of_any_kind_keeps_the_largest_weights(kind):
    graph = kind([(0, 1, {"weight": 2}), (1, 0, {"weight": 5}), (2, 1), (2, 1), (2, 2)])
    assert pairs(X[:3], graph) == pairs(graph) == {(0, 1): 5, (1, 2): 1}


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        (nx.Graph([("a", "b")]), "2 nodes, such as 'a', to the 90 rows"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "'weight' in the graph must be a number"),
        (nx.Graph([(0, 1, {"weight": -1})]), "negative weight -1"),
        ([("a", "b")], "must hold row numbers"),
        (ENDS + 0.5, "must hold row numbers"),
        ("edges.csv", "adjacency must be 2-D"),
    ],
)
def test_links_that_cannot_be_read_are_named(adjacency, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, adjacency=adjacency)


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        ({}, (1, 1)),
        ({"edge_weight": [2, 3], "edge_attr": [4.0, 5]}, (2, 3)),
        ({"edge_attr": [[4.0], [5]]}, (4, 5)),
        ({"edge_attr": [1, 2]}, (1, 1)),
        ({"edge_attr": [-1.0, 2]}, (1, 1)),
        ({"edge_attr": [[1.0, 2], [3, 4]]}, (1, 1)),
    ],
)
def test_the_weights_of_a_data(data, fields, want):
    tensors = {name: torch.tensor(values) for name, values in fields.items()}
    graph = data(edge_index=torch.tensor([[0, 1], [2, 3]]), **tensors)
    assert pairs(graph) == {(0, 2): want[0], (1, 3): want[1]}


def test_a_data_keeps_its_isolated_nodes_and_yields_to_explicit_links(data):
    graph = data(edge_index=torch.tensor([[0], [1]]), num_nodes=5)
    assert links(graph).shape == (5, 5)
    assert pairs(graph, [(3, 4)]) == {(3, 4): 1}
    assert unpack(data(x=torch.ones(5)), None)[0].shape == (5, 1)


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_cells_stored_dense_csr_and_csc_give_the_same_attributes(tmp_path, form, backed):
    cells(form(COUNTS[:20, :5])).write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    for part, want in [(adata, COUNTS[:20, :5]), (adata[3:9, 1:], COUNTS[3:9, 1:5])]:
        matrix, genes = expression(part)
        np.testing.assert_array_equal(dense(attributes(matrix)), want)
        assert genes.tolist() == part.var_names.tolist()


def test_cells_are_linked_by_connectivities_and_never_by_distances():
    assert cell_links(cells(distances=A)) is None
    assert cell_links(cells(distances=A, spatial_connectivities=2 * A)).max() == 2
    adata = cells(spatial_connectivities=2 * A, connectivities=3 * A)
    assert cell_links(adata[:50]).max() == 3
    assert pairs(adata, nx.Graph([("5", "2")])) == {(2, 5): 1}


@pytest.mark.parametrize("kind", [GraphClustering, DCPDEC, SCGC, SCGCStar])
def test_every_container_gives_the_same_fit(kind, data):
    want = quick(kind).fit_transform(X, adjacency=A)
    whole = data(x=torch.tensor(X), edge_index=torch.tensor(ENDS), y=torch.tensor(CLASSES))
    named = nx.Graph([(NAMES[i], NAMES[j]) for i, j in ENDS.T])
    for x, adjacency in [
        (whole, None),
        (cells(X, connectivities=A), None),
        (pd.DataFrame(X, NAMES), named),
    ]:
        model = quick(kind).fit(x, adjacency=adjacency)
        np.testing.assert_array_equal(model.embedding_, want)
        np.testing.assert_array_equal(model.predict(x, adjacency=adjacency), model.labels_)


def test_links_alone_in_any_container(data):
    want = quick().fit_predict(None, adjacency=A)
    for x, adjacency in [
        (nx.Graph(ENDS.T.tolist()), None),
        (data(edge_index=torch.tensor(ENDS)), None),
        (anndata.AnnData(obs=pd.DataFrame(index=NAMES), obsp={"connectivities": A}), None),
        (pd.DataFrame({"kind": ["same"] * 90}), ENDS),  # no column is left
    ]:
        model = quick().fit(x, adjacency=adjacency)
        np.testing.assert_array_equal(model.labels_, want)
        np.testing.assert_array_equal(model.predict(x, adjacency=adjacency), want)


def test_a_table_is_encoded_and_its_columns_are_found_by_name():
    model = quick().fit(TABLE)
    assert label_scores(CLASSES, model.labels_)["acc"] == 1
    assert [*model.columns_] == model.feature_names_in_.tolist() == ["size", "color"]
    assert model.n_features_in_ == 2
    np.testing.assert_array_equal(model.predict(TABLE.iloc[:9, ::-1]), model.labels_[:9])

    adopted = quick().fit(columns.encode(TABLE, "auto"))
    np.testing.assert_array_equal(adopted.transform(TABLE), model.transform(TABLE))

    model.fit(X)
    assert (model.columns_, model.n_features_in_) == ({}, 24)
    assert not hasattr(model, "feature_names_in_")


def test_a_gap_gets_the_median():
    gappy, filled = (pd.DataFrame({"x": [1, gap, 3, 8]}) for gap in (None, 3))
    with pytest.warns(UserWarning, match="median"):
        model = quick(SCGC).fit(gappy)
    z = model.transform(filled)
    np.testing.assert_allclose(z[[2, 2]], [z[1], model.embedding_[1]], atol=1e-6)


@pytest.mark.filterwarnings("ignore:The data shows no cluster structure")
def test_scale_decides_whether_plain_numbers_and_counts_are_rescaled():
    def unit_matters(scale):
        x = np.random.default_rng(0).normal(size=(90, 3))
        fits = (quick(SCGC, scale=scale).fit_transform(x * unit) for unit in (1, [1, 64, 1]))
        return not np.allclose(*fits, atol=1e-4)

    assert [unit_matters(scale) for scale in ("auto", False, True)] == [True, True, False]
    raw = quick(SCGC).fit(COUNTS)
    assert np.array_equal(quick(SCGC, scale=False).fit_transform(cells()), raw.embedding_)
    assert not np.allclose(quick(SCGC).fit_transform(cells()), raw.embedding_)
    assert np.array_equal(raw.transform(cells()), raw.embedding_)


def frozen(value):
    for array in (value.data, value.indices, value.indptr) if sp.issparse(value) else [value]:
        array.flags.writeable = False
    return value


def contents(value):
    """Plain Python values, which compare exactly."""
    if isinstance(value, anndata.AnnData):
        return contents([value.X, *value.obsp.values(), value.obs, [*value.obsm, *value.uns]])
    if sp.issparse(value):
        return contents([value.data, value.indices, value.indptr])
    if isinstance(value, pd.DataFrame):
        return value.to_csv(), value.dtypes.tolist()
    if isinstance(value, list | tuple):
        return [contents(part) for part in value]
    return (value.dtype, value.tolist()) if hasattr(value, "tolist") else value


def untidy(matrix):
    """A CSR matrix that scipy would like to sort and merge in place."""
    matrix = sp.csr_array(matrix, dtype=np.float64)
    columns, values = (np.repeat(part[::-1], 2) for part in (matrix.indices, matrix.data))
    return sp.csr_array((values, columns, 2 * (matrix.nnz - matrix.indptr[::-1])), matrix.shape)


@pytest.mark.filterwarnings("ignore:.*median|.*from the (links|attributes) alone")
@pytest.mark.filterwarnings("error:.*not writable")
@pytest.mark.parametrize("kind", [GraphClustering, DCPDEC, SCGC, SCGCStar])
def test_inputs_and_the_global_random_state_stay_as_they_are(kind):
    def snapshot(*inputs):
        states = np.random.get_state(), random.getstate(), torch.get_rng_state()  # noqa: NPY002
        return contents([*inputs, *states])

    adata = cells(sp.csr_matrix(COUNTS), connectivities=A)
    adata.X = untidy(COUNTS)
    for x, adjacency in [
        (frozen(X + 1), frozen(A.copy())),
        (frozen(untidy(X)), frozen(untidy(A)[::-1])),
        (TABLE.assign(gaps=[None, *range(89)]), frozen(ENDS.copy())),
        (adata, None),
        (cells(connectivities=A), None),
    ]:
        before = snapshot(x, adjacency)
        model = quick(kind, random_state=None).fit(x, adjacency=adjacency)
        model.predict(x, adjacency=adjacency)
        assert snapshot(x, adjacency) == before


@pytest.mark.parametrize("ids", [[2, 0, 1], [1, 2, 3], [1001, 7, 5], ["c", "a", "b"]], ids=str)
@pytest.mark.parametrize("has_index", [True, False])
def test_a_table_of_links_names_ids_not_places(ids, has_index):
    frame = pd.DataFrame({"id": ids, "x": 1.0})
    links = pd.DataFrame({"source": ids[:2], "target": ids[1:], "weight": [2, 5]})
    _, matrix = unpack(frame.set_index("id") if has_index else frame, links)
    np.testing.assert_array_equal(matrix.toarray(), np.diag([2, 5], 1))
