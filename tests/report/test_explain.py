"""`dcpfast.explain`, on each method and kind of input."""

import io
import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import scale

from dcpfast import GraphClustering, explain, load
from dcpfast.estimators.catalog import METHODS
from tests.commands import QUICK, train
from tests.findings import MARKUP
from tests.people import cells, people
from tests.small_baselines import small
from tests.stored.cases import CASES, FOLDER
from tests.support import planted

X, A, CLASSES = planted()
NODES, LINKS = people()
pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("here")]


def quick(k=3, **settings):
    return GraphClustering(k, epochs=5, hidden=32, n_init=3, random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(NODES.drop(columns="group"), adjacency=LINKS)


def leading(found):
    return found.markers.groupby("cluster")["attribute"].first().tolist()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_explained_and_knows_its_rows_and_links(method):
    small(method).fit(X, adjacency=A).save("model")
    found = explain(model := load("model"), X)
    assert found.clusters["size"].tolist() == np.bincount(model.labels_).tolist()
    assert "hubs" in found.clusters
    for row in found.markers.itertuples():
        values, own = X[:, int(row.attribute.split()[1])], model.labels_ == row.cluster
        assert (row.inside, row.outside) == pytest.approx((values[own].mean(), values[~own].mean()))
    assert (found.nodes["typicality"] >= 0.45).mean() > 0.9
    found.to_html("report.html")
    with pytest.raises(ValueError, match="another order"):
        explain(model, X[::-1])


def test_the_command_writes_the_same_tables(model):
    NODES.to_csv("people.csv", index=False)
    LINKS.to_csv("ties.csv", index=False)
    train("people.csv", "--edges=ties.csv", "-k3", "--compare=group", "--out=out", *QUICK)
    found = explain(model, NODES, compare="group")
    for name in ("clusters", "markers", "comparison"):
        written = pd.read_csv(f"out/{name}.csv", keep_default_na=False)
        pd.testing.assert_frame_equal(written, getattr(found, name), check_dtype=False)
    assert found.nodes.index.tolist() == NODES["id"].tolist()
    assert found.nodes["cluster"].tolist() == model.labels_.tolist()
    assert {*found.members["role"]} == {"typical", "outlier", "hub"}
    assert found.members["node"].tolist() == NODES["id"][found.members["row"]].tolist()
    assert found.levels.groupby("level")["size"].sum().to_dict() == dict.fromkeys(model.levels_, 90)


def test_a_table_is_described_in_its_own_terms(model):
    found = explain(model, NODES)
    cluster, rest = model.labels_[1], NODES["group"] != "hills"
    said = found.markers[found.markers["cluster"] == cluster].set_index("attribute")["description"]
    assert said["city = New York"] == "In 100% of these, 0% of the rest"
    share = NODES["bio"][~rest].str.contains("goats").mean()
    assert said["bio: goats"] == f"In {share:.0%} of these, 0% of the rest"
    means = NODES["income"].groupby(rest).mean()
    assert said["income"] == f"Mean {means[False]:,.0f} in these, {means[True]:,.0f} in the rest"
    assert re.match(r"p0-\d+: likes (goats|peaks|snow)", found.clusters["typical"][cluster])


@pytest.mark.parametrize("form", [np.array, sp.coo_matrix, torch.tensor, np.ndarray.tolist])
def test_any_matrix_takes_the_names_of_its_columns(form):
    words = [f"{'abc'[j % 3]}{j}" for j in range(X.shape[1])]
    found = explain(quick().fit(form(X)), form(X), feature_names=words)
    assert sorted(word[0] for word in leading(found)) == ["a", "b", "c"]
    assert (repr(found).splitlines()[0], "hubs" in found.clusters) == (
        "3 clusters of 90 rows",
        False,
    )


def test_a_geometric_graph_is_a_network():
    data = pytest.importorskip("torch_geometric.data")
    graph = data.Data(torch.tensor(X), torch.tensor(np.array(A.nonzero())))
    assert "hubs" in explain(quick().fit(graph), graph).clusters


@pytest.mark.parametrize(
    "settings", [{}, {"use_rep": "spatial"}, {"spatial": True}, {"batch_key": "b"}]
)
def test_cells_have_genes_for_markers_and_columns_in_obs(settings):
    adata = cells()
    adata.obs["b"] = np.arange(90) % 2
    found = explain(quick(**settings).fit(adata), adata, compare=["Cell_Type"])
    assert repr(found).startswith("3 clusters of 90 cells")
    types = ["BTM"[int(gene[1:]) % 3] + " 100%" for gene in leading(found)]
    assert found.clusters["cell_type"].tolist() == types
    for _, own in found.markers.groupby("cluster"):
        assert (own["effect"] > 0).tolist() == [True] * 10 + [False] * max(len(own) - 10, 15)


def test_scaled_genes_keep_their_means_and_the_shares_of_their_counts():
    adata = cells(300)
    adata.raw, counts = adata, adata.X.toarray()
    adata.X = scale(np.log1p(counts))
    model = quick().fit(adata)
    for row in explain(model, adata).markers.query("share_outside < 0.9").itertuples():
        own, gene = model.labels_ == row.cluster, int(row.attribute[1:])
        assert row.outside == pytest.approx(adata.X[~own, gene].mean(), abs=1e-5)
        assert row.share_outside == pytest.approx((counts[~own, gene] > 0).mean())
    assert row.cluster == 2
    assert explain(model, adata, attributes=adata.raw).markers["inside"].min() >= 0


@pytest.mark.parametrize("form", [pd.Series, list, np.array])
def test_the_texts_behind_an_embedding_give_words(form):
    model = quick().fit(X)
    found = explain(model, X, attributes=form(NODES["bio"].tolist()))
    assert found.clusters["name"].str.contains("goats").sum() == 1
    with pytest.warns(UserWarning, match="Without X"):
        explain(model)


@pytest.mark.parametrize("labels", [str, int])
def test_a_graph_alone_is_described_by_its_hubs(labels):
    stars = [(hub, hub + leaf) for hub in (20, 0) for leaf in range(1, 20)]
    rings = [(hub + leaf, hub + leaf % 19 + 1) for hub in (0, 20) for leaf in range(1, 20)]
    graph = nx.Graph((labels(a), labels(b)) for a, b in [*stars, *rings, (7, 27)])
    nx.set_node_attributes(graph, {node: f"#{node}" for node in graph}, "nick")
    found = explain(quick(2).fit(graph), graph, name="nick")
    assert sorted(name.split(",")[0] for name in found.clusters["name"]) == [
        "around #0",
        "around #20",
    ]
    assert sorted(bridge.split()[0] for bridge in found.clusters["bridges"]) == ["#27", "#7"]
    assert (found.markers.empty, found.means.shape) == (True, (2, 0))
    with pytest.raises(ValueError, match="no markers"):
        found.plot_markers()


def test_a_model_of_links_takes_its_own_links_or_any_attributes():
    graph = nx.relabel_nodes(nx.from_scipy_sparse_array(A), str)
    model = quick().fit(graph)
    assert explain(model, A).markers.empty
    assert explain(model, NODES).clusters["name"].str.contains("city = ").all()
    reordered = nx.Graph()
    reordered.add_nodes_from(sorted(graph))
    reordered.add_edges_from(graph.edges)
    with pytest.raises(ValueError, match="same order"):
        explain(model, reordered)


def test_other_attributes_of_the_same_nodes_give_the_markers():
    scaled = scale(NODES[["age", "income"]])
    model = quick().fit(scaled)
    with pytest.raises(ValueError, match="attributes="):
        explain(model, NODES[["age", "income"]].to_numpy())
    found = explain(model, scaled, attributes=NODES, name="city")
    assert found.means["income"].tolist() == pytest.approx(
        NODES.groupby(model.labels_)["income"].mean().tolist()
    )
    assert {*found.members["name"]} == {*NODES["city"]}


def test_values_to_compare_go_by_their_labels_or_else_by_their_order():
    shuffled = NODES.sample(frac=1, random_state=0)
    model = quick().fit(shuffled.drop(columns="group"))
    groups = shuffled["group"]
    forms = [
        groups.sort_index(),
        groups.tolist(),
        groups.to_numpy(),
        {"g": groups},
        NODES[["group"]],
    ]
    assert len(explain(model, shuffled, compare=groups[:50]).comparison) == 6  # with "(empty)"
    for form in [*forms, groups.sort_index().to_dict()]:
        assert explain(model, shuffled, compare=form).comparison["share"].tolist() == [1, 1, 1]
    described = explain(model, shuffled, attributes=NODES[["group", "age"]], compare="group")
    assert leading(described) == [
        f"group = {gist.split()[0]}" for gist in described.clusters["group"]
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": NODES[:50]}, "X must cover the 90 fitted nodes, but it has 50"),
        ({"X": NODES.drop(columns="age")}, "lacks columns that the model needs: age"),
        ({"X": NODES.sort_values("age")}, "another order"),
        ({"X": NODES, "name": "nick"}, "name: there is no column 'nick'; there are id, age"),
        ({"X": NODES, "compare": np.arange(7)}, "compare must cover the 90"),
        ({"X": NODES, "attributes": X[:5]}, "attributes must cover the 90"),
        ({"X": NODES, "feature_names": ["a"]}, "no matrix with so many columns"),
    ],
)
def test_a_mistake_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        explain(model, **arguments)


def test_the_model_must_be_ours_and_fitted():
    with pytest.raises(NotFittedError):
        explain(quick(), X)
    with pytest.raises(TypeError, match="got ndarray"):
        explain(X, quick())


@pytest.mark.parametrize("stored", sorted(FOLDER.glob("*-1.safetensors")), ids=lambda p: p.stem)
def test_a_model_of_the_last_release_is_explained(stored):
    if (case := CASES.get(stored.stem[:-2])) is not None:
        found = explain(model := load(stored), case.x, adjacency=case.links)
        assert len(found.clusters) == model.n_clusters_
        found.to_html("report.html")
    else:
        assert stored.stem in ("checkpoint-1", "result-1")


def test_the_report_and_the_notebook_keep_the_fits_warnings(tab, here):
    noise = np.random.default_rng(0).normal(size=(200, 8))
    quick().fit(noise).save("model")
    found = explain(load("model"), noise)
    found.to_html(here / "report.html")
    tab.open(here / "report.html")
    assert "no cluster structure" in tab.each("#warnings li")[0].lower()
    assert "no cluster structure" in found._repr_html_().lower()
    assert (tab.each("#repeat h2"), tab.complaints) == (["Settings"], [])


def test_users_text_stays_text_in_a_notebook_and_in_figures(tab, here):
    texts = [*MARKUP[:2], r"$\nonsense$"]
    frame = pd.DataFrame(X[:, :3] / 9 + np.eye(3)[CLASSES], columns=texts)
    found = explain(quick().fit(frame), frame, name=np.array(texts)[CLASSES])
    (here / "cell.html").write_text(found._repr_html_(), "utf-8")
    tab.open(here / "cell.html")
    assert {*texts} <= {*tab.each("td bdi")}
    assert tab.each("script, style, h6") == []
    assert (tab.each("img", "e.naturalWidth > 0"), tab.complaints) == ([True], [])
    for figure in (found.plot_map(), found.plot_map(texts[2]), found.plot_markers()):
        figure.savefig(io.BytesIO(), format="png")


def test_the_figures_show_each_node_and_each_leading_marker(model):
    found = explain(model, NODES, compare="group")
    lines, dots = (axes := found.plot_map().axes[0]).collections
    assert (len(dots.get_offsets()), len(lines.get_segments())) == (90, model.adjacency_.nnz // 2)
    names = [f"{cluster} {name}" for cluster, name in enumerate(found.clusters["name"])]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == names
    grid = found.plot_markers(1).axes[0]
    assert [label.get_text() for label in grid.get_xticklabels()] == leading(found)
    assert grid.images[0].get_array().argmax(axis=0).tolist() == [0, 1, 2]
    assert plt.get_fignums() == []

    figure, axes = plt.subplots()
    assert found.plot_map("group", axes) is figure
    assert {text.get_text() for text in axes.get_legend().get_texts()} == {*NODES["group"]}
    plt.close(figure)
    with pytest.raises(ValueError, match="cluster, confidence, typicality, group"):
        found.plot_map("nothing")
    assert len(found.plot_map("joined").axes[0].get_legend().get_texts()) == 5  # it is no marker
