"""The jobs that the README and the docs walk through, as they are printed there.

Each runs on generated data, and on the real files where those are at hand.
"""

import re
import shlex
import shutil
from pathlib import Path

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests import commands
from tests.support import ROOT, public_file

SOURCES = pytest.mark.parametrize("source", ["generated", "public"])
pytestmark = pytest.mark.usefixtures("here")


def blocks(page, heading):
    text = (ROOT / page).read_text("utf-8").partition(f"{heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def follow(page, heading):
    """Return the Python variables, and what the commands printed."""
    variables, printed = {}, ""
    for kind, code in blocks(page, heading):
        if kind == "python":
            exec(code, variables)
        for _, flag, first, *words in map(shlex.split, code.splitlines() * (kind == "sh")):
            if flag == "-c":
                exec(first, {})
            else:
                printed += getattr(commands, first.removeprefix("dcpfast."))(*words).stdout
    return variables, printed


def test_the_readme_shows_what_the_command_finds():
    _, printed = follow("README.md", "# dcpfast")
    (shown,) = (code for kind, code in blocks("README.md", "# dcpfast") if kind == "text")
    sizes = r"\d+  +\d+  (\w+ \S+?),"  # they may differ by a wine on another processor
    assert shown.splitlines()[0] in printed
    assert {*re.findall(sizes, shown)} == {*re.findall(sizes, printed)}
    rows = pd.read_excel("wine.xlsx")
    assert pd.crosstab(rows["cluster"], rows["target"]).max(axis=1).sum() >= 163


def news(rng):
    topics = {
        "business": "shares profit market growth bank firm",
        "entertainment": "film actor awards album singer star",
        "politics": "labour election party minister vote tory",
        "sport": "coach cup match league champion goal",
        "tech": "users software computer digital online phone",
    }
    common, labels = [f"word{i}" for i in range(200)], rng.choice([*topics], 600)
    words = ([*rng.choice(topics[t].split(), 8), *rng.choice(common, 30)] for t in labels)
    return pd.DataFrame({"text": [" ".join(rng.permutation(w)) for w in words], "label": labels})


@SOURCES
def test_texts_become_a_workbook_whose_clusters_can_be_named(source):
    if source == "public":
        shutil.copy(public_file("suite/text/bbc_news.csv.gz"), ".")
    else:
        news(np.random.default_rng(0)).to_csv("bbc_news.csv.gz", index=False)
    follow("docs/export.md", "## Texts, to a workbook")

    telling = {"business": "shares|growth|bank|firm", "entertainment": "film|actor|singer|album"}
    telling |= {"politics": "labour|election|party|vote", "sport": "coach|cup|match|champion"}
    telling |= {"tech": "users|software|computer|digital"}
    assert "levels" in pd.ExcelFile("news.xlsx").sheet_names
    book = pd.read_excel("topics.xlsx", sheet_name=None)
    rows = book["rows"]
    for cluster in book["clusters"].itertuples():
        own = rows[rows["cluster"] == cluster.cluster]
        assert re.search(telling[own["label"].mode()[0]], cluster.name)
        snippets = re.findall(r"^row (\d+): (.{100,})…$", cluster.typical, re.MULTILINE)
        assert [own["text"][int(row)].startswith(text) for row, text in snippets] == [True] * 5


def air_routes(rng):
    Path("air-routes").mkdir()
    regions, ids = np.arange(120) % 3, np.arange(1, 121)
    codes = [chr(65 + i // 26) + chr(65 + i % 26) + "X" for i in range(120)]
    nodes = {"~id": ids, "code:string": codes, "lat:double": rng.normal(30 * regions, 5)}
    pd.DataFrame(nodes).to_csv("air-routes/nodes.csv", index=False)
    starts = rng.integers(120, size=900)
    ends = (starts + 3 * rng.integers(40, size=900) + (rng.random(900) < 0.05)) % 120
    routes = {"~id": 1000 + np.arange(900), "~from": ids[starts], "~to": ids[ends]}
    pd.DataFrame(routes).to_csv("air-routes/edges.csv", index=False)


@SOURCES
def test_a_network_becomes_a_gexf_file_and_a_report_by_its_codes(source):
    if source == "public":
        shutil.copytree(public_file("samples/property_graph_csv"), "air-routes")
    else:
        air_routes(np.random.default_rng(0))
    graph = follow("docs/export.md", "## A network, to Gephi")[0]["graph"]

    nodes = pd.read_csv(*Path("air-routes").glob("*nodes.csv"), dtype=str, keep_default_na=False)
    codes = dict(zip(nodes["~id"], nodes["code:string"], strict=True))
    assert dict(graph.nodes(data="label")) == codes
    assert {n: str(c) for n, c in graph.nodes(data="cluster")} == commands.clusters("routes")
    places = {(viz["position"]["x"], viz["position"]["y"]) for _, viz in graph.nodes(data="viz")}
    assert len(places) > 0.9 * len(codes)
    busiest = max(graph, key=nx.degree(graph))
    assert f'<bdi title="{busiest}">{codes[busiest]}</bdi>' in Path("routes/report.html").read_text(
        "utf-8"
    )


def blood(rng):
    genes = ["CD79A", "MS4A1", "CD3D", "IL7R", "LYZ", "CD14", *(f"G{i}" for i in range(200))]
    types = rng.integers(3, size=450)
    rates = rng.gamma(0.5, 2, len(genes)) * rng.lognormal(0, 0.4, (3, len(genes)))
    rates[:, :6] = 0.03 + 3 * np.eye(3).repeat(2, axis=1)
    counts = sp.csr_matrix(rng.poisson(rates[types] * rng.uniform(0.5, 2, (450, 1))), dtype="f4")
    obs = pd.DataFrame(
        {"label": np.array(["B", "T", "Mono"])[types]}, [f"c{i}" for i in range(450)]
    )
    return anndata.AnnData(counts, obs, pd.DataFrame(index=genes))


@SOURCES
def test_a_notebook_finds_the_markers_of_b_cells(source):
    if source == "public":
        shutil.copy(public_file("suite/cells/pbmc3k.h5ad"), ".")
    else:
        blood(np.random.default_rng(0)).write_h5ad("pbmc3k.h5ad")
    made = follow("docs/explaining.md", "## In a notebook")[0]

    b_cells = np.bincount(made["model"].labels_[made["cells"].obs["label"] == "B"]).argmax()
    assert {"CD79A", "MS4A1"} <= {*made["top"].groupby("cluster").get_group(b_cells)["attribute"]}
    assert "CD79A" in made["found"]._repr_html_()
    assert Path("markers.png").read_bytes().startswith(b"\x89PNG")
