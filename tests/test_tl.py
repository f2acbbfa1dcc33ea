"""`tl.cluster`, and the copy of an .h5ad file that the commands write with the same code."""

import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from anndata import ImplicitModificationWarning
from sklearn.metrics import adjusted_rand_score

from dcpfast import GraphClustering, tl
from dcpfast.explanation import node_map
from tests.commands import QUICK, cut, predict, table, train
from tests.people import cells

SETTINGS = {"epochs": 5, "hidden": 32, "n_init": 3}  # those of QUICK
pytestmark = pytest.mark.usefixtures("here")


def cluster(adata, n_clusters=3, **options):
    return tl.cluster(adata, n_clusters, **SETTINGS | options)


def levels_of(adata):
    return [name for name in adata.obs if name.startswith("dcpfast_k")]


def assert_same_results(first, second):
    pd.testing.assert_frame_equal(*(a.obs.astype({"cell_type": str}) for a in (first, second)))
    for key in ("X_dcpfast", "X_dcpfast_map"):
        np.testing.assert_array_equal(first.obsm[key], second.obsm[key])


def test_it_is_imported_on_first_use():
    code = "import sys, dcpfast; assert 'numpy' not in sys.modules; dcpfast.tl.cluster"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_it_stores_the_models_results_under_the_key():
    adata, before = cells(), cells()
    model = GraphClustering(12, random_state=0, **SETTINGS).fit(adata)
    assert cluster(adata, 12, key_added="types") is None

    levels = [f"types_k{k}" for k in model.levels_]
    assert [*adata.obs] == ["cell_type", "types", "types_confidence", *levels]
    for name, labels in zip(
        ["types", *levels], [model.labels_, *model.levels_.values()], strict=True
    ):
        assert adata.obs[name].tolist() == [*map(str, labels)]
        assert [*adata.obs[name].cat.categories] == [*map(str, range(labels.max() + 1))]
    np.testing.assert_array_equal(adata.obs["types_confidence"], model.confidence_)
    np.testing.assert_array_equal(adata.obsm["X_types"], model.embedding_)
    assert adata.obsm["X_types_map"].shape == (90, 2)
    assert adata.uns["types"]["params"].items() >= {"n_clusters": 12, "random_state": 0}.items()
    assert (adata.X != before.X).nnz == 0


def test_the_choice_of_values_reaches_the_model():
    adata = cells()
    adata.obs["donor"] = [*"ab"] * 45
    adata.layers["counts"], adata.obsm["X_few"] = adata.X, adata.X[:, :6].toarray()
    adata.X = sp.csr_matrix(adata.shape, dtype=np.float32)
    for options in [
        {"layer": "counts", "batch_key": "donor"},
        {"use_rep": "X_few", "spatial": True},
    ]:
        model = GraphClustering(3, random_state=1, **SETTINGS, **options).fit(adata)
        cluster(adata, random_state=1, **options)
        np.testing.assert_array_equal(adata.obsm["X_dcpfast"], model.embedding_)
        assert adata.uns["dcpfast"]["params"].items() >= options.items()


def test_a_copy_gets_the_same_results_and_leaves_the_cells_alone():
    copy = cluster(adata := cells(), copy=True)
    assert ([*adata.obs], [*adata.obsm], [*adata.uns]) == (["cell_type"], ["spatial"], [])
    cluster(adata)
    assert_same_results(adata, copy)


def test_a_view_becomes_its_own_data_and_its_parent_stays():
    cluster(parent := cells(), 7)
    parent.uns["dcpfast_colors"], parent.obsp["spatial_connectivities"] = (
        ["red"],
        sp.eye(90).tocsr(),
    )
    before, view = parent.copy(), parent[:60]
    with pytest.warns(ImplicitModificationWarning):
        cluster(view)
    assert_same_results(view, cluster(cells()[:60], copy=True))
    assert_same_results(parent, before)
    assert (parent.uns["dcpfast_colors"], parent.uns["dcpfast"]) == (["red"], before.uns["dcpfast"])


def test_a_backed_file_is_annotated_in_memory():
    (adata := cells()).obsp["spatial_connectivities"] = sp.eye(90).tocsr()
    adata.write_h5ad(path := Path("cells.h5ad"))
    before, backed = path.read_bytes(), anndata.read_h5ad(path, backed="r")
    cluster(backed)
    assert_same_results(backed, cluster(adata, copy=True))
    with pytest.raises(ValueError, match="to_memory"):
        cluster(backed, copy=True)
    with pytest.raises(ValueError, match="a view of a backed"):
        cluster(backed[:50])
    assert backed.X[:2].shape == (2, 30)
    backed.file.close()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("graph", "spatial", "is_used"),
    [
        ("spatial_connectivities", False, False),
        ("spatial_connectivities", True, True),
        ("connectivities", False, True),
        ("connectivities", True, False),
    ],
)
def test_a_graph_is_used_only_for_its_purpose(graph, spatial, is_used):
    plain, linked = cells(), cells()
    linked.obsp[graph] = sp.csr_matrix(sp.eye(90, k=3) + sp.eye(90, k=-3))
    for adata in (plain, linked):
        cluster(adata, spatial=spatial)
    assert np.array_equal(plain.obsm["X_dcpfast"], linked.obsm["X_dcpfast"]) != is_used
    assert graph in linked.obsp


def test_a_second_call_leaves_nothing_of_the_first_also_after_a_file():
    cluster(adata := cells(), 7)
    for name in ["dcpfast", "dcpfast_k7", "cell_type"]:
        adata.uns[f"{name}_colors"], adata.uns[f"dendrogram_{name}"] = ["red"], {"of": name}
    adata.write_h5ad("cells.h5ad")
    cluster(adata := anndata.read_h5ad("cells.h5ad"))
    assert "dcpfast_k7" not in adata.obs
    assert_same_results(adata, cluster(cells(), copy=True))
    assert {*adata.uns} == {"dcpfast", "cell_type_colors", "dendrogram_cell_type"}


def test_the_results_of_the_first_release_are_replaced():
    adata = cells()
    adata.obs["dcpfast"], adata.obs["dcpfast_confidence"] = "0", 0.5
    cluster(adata)
    assert_same_results(adata, cluster(cells(), copy=True))


@pytest.mark.parametrize("way", ["copied", "named", "a result"])
def test_a_column_that_the_user_made_their_own_stays(way):
    cluster(adata := cells(), 7)
    name = "dcpfast_k70" if way == "copied" else "dcpfast_k7"
    if way == "a result":
        cluster(adata, 2, key_added=name)
    elif way == "named":
        adata.obs[name] = adata.obs[name].cat.rename_categories({"0": "B cells"})
    else:
        adata.obs[name] = adata.obs["dcpfast"]
    own, adata.uns[f"{name}_colors"] = adata.obs[name].copy(), ["red"]
    cluster(adata)
    pd.testing.assert_series_equal(adata.obs[name], own)
    assert f"{name}_colors" in adata.uns


def test_a_result_makes_way_for_the_users_column_of_its_name():
    adata = cells()
    adata.obs["dcpfast_k3"] = adata.obs["dcpfast_confidence"] = 7
    for _ in range(2):
        with pytest.warns(UserWarning, match="is taken"):
            cluster(adata)
        assert (adata.obs[["dcpfast_k3", "dcpfast_confidence"]] == 7).all(axis=None)
        assert adata.obs["dcpfast_k3_new"].equals(adata.obs["dcpfast"])
        assert "dcpfast_k3_new_new" not in adata.obs


def test_any_parameters_can_be_written():
    odd = {
        "hidden": (8, 4),
        "device": torch.device("cpu"),
        "random_state": np.random.default_rng(0),
    }
    cluster(cells(), np.int64(3), copy=True, **odd).write_h5ad("cells.h5ad")
    params = anndata.read_h5ad("cells.h5ad").uns["dcpfast"]["params"]
    assert (params["n_clusters"], [*params["hidden"]], params["device"]) == (3, [8, 4], "cpu")


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"key_added": "spatial"}, ValueError, "would replace uns"),
        ({"key_added": None}, ValueError, "must be a name"),
        ({"layer": "counts"}, ValueError, "'counts' is not in the layers"),
        ({"resolution": 1}, TypeError, "resolution"),
    ],
)
def test_a_refused_call_changes_nothing(options, error, said):
    cluster(adata := cells())
    adata.uns["spatial"] = {"slide": {"images": {}}}
    before = adata.copy()
    with pytest.raises(error, match=said):
        cluster(adata, 5, **options)
    assert_same_results(adata, before)
    assert adata.uns == before.uns


def test_other_data_is_refused():
    with pytest.raises(TypeError, match="must be an AnnData, got ndarray"):
        cluster(np.eye(9))


def test_the_commands_write_the_same_and_lay_out_one_map(monkeypatch):
    layouts, layout = [], node_map.neighbor_layout
    monkeypatch.setattr(node_map, "neighbor_layout", lambda z: layouts.append(z) or layout(z))
    cells().write_h5ad("cells.h5ad")
    train("cells.h5ad", "-k7", "--out=out", "--quiet", *QUICK)
    assert len(layouts) == 1
    written, expected = anndata.read_h5ad("out/clustered.h5ad"), cluster(cells(), 7, copy=True)
    assert_same_results(written, expected)
    assert written.uns["dcpfast"]["params"] == expected.uns["dcpfast"]["params"]

    cut("out", "-k5", "--out=five")
    written, (header, *rows) = anndata.read_h5ad("five/clustered.h5ad"), table("five", "levels.csv")
    assert levels_of(written) == [f"dcpfast_{name}" for name in header[1:]]
    assert written.obs[levels_of(written)].to_numpy().tolist() == [row[1:] for row in rows]
    assert written.uns["dcpfast"]["params"]["n_clusters"] == 5

    predict("out", "five/clustered.h5ad", "--out=new")
    written = anndata.read_h5ad("new/clustered.h5ad")
    assert [*written.obs] == ["cell_type", "dcpfast", "dcpfast_confidence"]
    assert written.uns["dcpfast"]["params"]["n_clusters"] == 7
    np.testing.assert_allclose(
        written.obsm["X_dcpfast_map"],
        node_map.NodeMap(np.load("new/embedding.npy"), np.zeros(90, int)).places,
    )


@pytest.mark.large
def test_scanpy_plots_the_results_and_ranks_their_genes():
    sc = pytest.importorskip("scanpy")
    adata = cells(6000)
    adata.layers["counts"], adata.X = adata.X, adata.X.toarray()  # scanpy's dendrogram needs that
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    for k in (2, 3):
        tl.cluster(adata, k, layer="counts")
        sc.pl.embedding(adata, "dcpfast_map", color=[*adata.obs][1:], show=False)
        sc.tl.rank_genes_groups(adata, "dcpfast")
        sc.pl.rank_genes_groups_dotplot(adata, n_genes=2, show=False)
        assert len(adata.uns["dcpfast_colors"]) == k
    adata.write_h5ad("cells.h5ad")

    assert adjusted_rand_score(adata.obs["cell_type"], adata.obs["dcpfast"]) > 0.99
    for name, kind in adata.obs.groupby("dcpfast", observed=True)["cell_type"].first().items():
        genes = sc.get.rank_genes_groups_df(adata, name)["names"][:10]
        assert {"BTM"[int(gene[1:]) % 3] for gene in genes} == {kind}
