"""Names, members, the network and compared columns."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from dcpfast.explanation import network, tables
from dcpfast.explanation.profiles import Profiles
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.columns.compared import compared
from tests.findings import findings_of
from tests.support import links_of

NODES = np.arange(600)
THIRDS = NODES % 3


def names(columns, kind, clusters=THIRDS, **fields):
    values = np.column_stack([*columns.values()]).astype(float)
    attributes = [Readable(values, [*columns], kind, "country:string", **fields)]
    return Profiles(findings_of(clusters, attributes=attributes)).chosen.names


def test_a_name_has_no_two_forms_of_a_word_and_nothing_that_is_lacking():
    words = {"film": THIRDS == 0, "films": NODES % 6 == 0, "actor": NODES % 9 == 0}
    words |= {"economy": THIRDS == 1, "economic": NODES % 6 == 1}
    assert names(words, "words") == ["film, actor", "economy", "no film, no economy, no actor"]


def test_a_name_says_high_or_low_and_joins_the_values_of_a_category():
    columns = {"mass": 5.0 * (THIRDS == 0), "joined": 2020.0 - (THIRDS == 1)}
    assert names(columns, "numbers", units=["", "date"])[:2] == [
        "high mass, late joined",
        "early joined, low mass",
    ]
    countries = {"FR": NODES % 6 == 0, "UK": NODES % 6 == 3, "US": NODES % 12 == 1}
    assert names(countries, "category")[:2] == ["country = FR or UK", "country = US etc."]


def test_a_cluster_that_differs_only_in_rare_gaps_still_has_a_name():
    assert names({"": NODES % 12 == 0}, "category")[0] == "around 0, 3, 6"


def test_a_gene_that_all_cells_have_does_not_lead_a_name():
    genes = {"RPS12": 2 + (THIRDS == 0), "CD3D": NODES % 6 == 0}
    assert names(genes, "counts")[0] == "CD3D, RPS12"


def test_no_two_clusters_have_one_name():
    found = names({"flag": THIRDS < 2}, "numbers")
    assert found == ["flag (0)", "flag (1)", "no flag"]
    assert names({"noise": NODES % 2}, "numbers", NODES // 300) == [
        "around 0, 1, 2",
        "around 300, 301, 302",
    ]


def test_typical_members_are_central_and_read_differently_and_outliers_are_others():
    texts = np.array(["same", "same", *(f"text\n {i}" for i in range(8))], object)
    findings = findings_of(
        [0] * 10,
        {"links_from": "neighbors"},
        embedding=np.array([0, 0, 1, -1, 2, -2, 3, -3, 4, -4.0])[:, None],
        typicality=1 - np.arange(10) / 20,
        attributes=[Readable(np.zeros((10, 1)), ["w"], "words", "about", texts=texts)],
    )
    (row,) = tables.clusters(Profiles(findings)).itertuples()
    assert row.typical.split(" | ") == [
        "row 0: same",
        *(f"row {i + 2}: text {i}" for i in range(4)),
    ]
    assert [item[:5] for item in row.outliers.split(" | ")] == [f"row {i}" for i in (9, 8, 7, 6, 1)]
    assert not hasattr(row, "hubs")


@pytest.mark.parametrize("k", [4, 600])
def test_hubs_bridges_and_shares_are_those_of_the_graph(k, monkeypatch):
    monkeypatch.setattr(network, "_BLOCK", 100)
    rng = np.random.default_rng(0)
    links = links_of(rng.integers(1150, size=(3000, 2)), 1200, 1e305 * rng.random(3000))
    graph, clusters = nx.from_scipy_sparse_array(links / 1e305), np.arange(1200) % k
    profiles = Profiles(findings_of(clusters, links=links))
    for cluster in range(4):
        own = {*np.flatnonzero(clusters == cluster).tolist()}
        weights = np.zeros((1200, k))
        for node in own:
            for other, link in graph[node].items():
                weights[node, clusters[other]] += link["weight"]
        hubs = np.argsort(-weights.sum(axis=1))[: min(5, len(own))]
        assert profiles.chosen.hubs[cluster] == hubs.tolist()
        inside = 1 - nx.cut_size(graph, own, weight="weight") / nx.volume(graph, own, "weight")
        assert profiles.flows.shares(cluster, 1)[0] == pytest.approx(inside)
        weights[:, cluster] = 0
        bridges = np.argsort(-weights.sum(axis=1))[: min(5, len(own))]
        assert profiles.bridges(cluster) == [(node, weights[node].argmax()) for node in bridges]


def test_an_empty_cluster_and_a_lone_node_get_their_rows():
    findings = findings_of([0, 0, 2], {"n_clusters": 4}, links=sp.csr_array((3, 3)))
    table = tables.clusters(Profiles(findings))
    assert table["size"].tolist() == [2, 0, 1, 0]
    assert table["name"].tolist() == [f"cluster {cluster}" for cluster in range(4)]


@pytest.mark.parametrize(
    ("cells", "values", "gist"),
    [
        (
            np.array(["b", "A", "a ", "", "a"])[NODES % 5],
            ["A", "b", "(empty)"],
            "A 60%, b 20%, (empty) 20%",
        ),
        (101 + NODES % 14, [*map(str, range(101, 115))], "101 8%, 104 8%, 107 8%"),
        (NODES % 20, [*map(str, range(20))], "0 5%, 1 5%, 2 5%"),
        (pd.Categorical(10 * (NODES % 20)), [*map(str, range(0, 200, 10))], "0 5%, 10 5%, 20 5%"),
        (
            np.where(NODES < 500, np.char.add("€", (NODES + 1000).astype(str)), ""),
            [*(f"€1{i}00 to €1{i}99" for i in range(5)), "(empty)"],
            "median €1249",
        ),
        (
            (pd.Timestamp("2024-01-01") + pd.to_timedelta(NODES // 24, "D")).strftime("%d.%m.%Y"),
            [f"2024-01-{day:02} to 2024-01-{day + 4:02}" for day in range(1, 25, 5)],
            "median 2024-01-13",
        ),
    ],
    ids=["words", "stores", "codes", "categories", "amounts", "dates"],
)
def test_a_compared_column_is_counted_by_value_or_by_range(cells, values, gist):
    profiles = Profiles(findings_of(THIRDS, compared=[compared(pd.Series(cells, name="size"))]))
    table = tables.comparison(profiles)
    assert table["value"][table["cluster"] == 0].tolist() == values
    assert table.groupby("cluster")["count"].sum().tolist() == [200] * 3
    np.testing.assert_allclose(table["share"], table["count"] / 200)
    assert tables.clusters(profiles)["compared_size"][0] == gist
