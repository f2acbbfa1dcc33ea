"""GraphML, GML and networkx's own lists of links."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from dcpfast.io.dataset import Found
from dcpfast.io.files import parsing, require_room, suffix_of, unpacked
from dcpfast.io.names import CLASSES, WEIGHTS, bare
from dcpfast.io.tables import Table, as_text, from_unpacked

SUFFIXES = (".graphml", ".gml")
_GROWTH = 20  # networkx's dicts, over the size of the file


def read_graph(path: Path) -> Found:
    import networkx as nx

    with unpacked(path) as plain, parsing(path, f"a {suffix_of(path)} file"):
        require_room(path, _GROWTH * plain.stat().st_size)
        if suffix_of(path) == ".graphml":
            graph = nx.read_graphml(plain)
        else:  # published files repeat links, which networkx takes only from a multigraph
            text = plain.read_text("utf-8-sig")
            text = re.sub(r"(?m)^\s*multigraph\s+\d", "", text)
            graph = nx.parse_gml(
                re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), None
            )

    defaults = graph.graph.get("node_default", {})
    nodes = pd.DataFrame([defaults | _plain(fields) for _, fields in graph.nodes(data=True)])
    ids = as_text(pd.Series(list(graph), dtype=object))
    classes, key = CLASSES, None
    if suffix_of(path) == ".gml":
        if "label" in nodes and nodes["label"].is_unique and not nodes["label"].hasnans:
            key, ids = "label", as_text(nodes["label"])  # GML's own ids only number the nodes
        if {*nodes.columns} - {key} == {"value"}:  # Newman's files keep the class there
            classes = CLASSES | {"value"}
    table = Table(str(path), nodes, class_names=classes)
    return Found(
        table=table,
        ids=ids,
        id_column=key,
        links=_links(graph, dict(zip(graph, ids, strict=True)), path),
    )


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out nested fields, such as how to draw a node."""
    return {str(name): v for name, v in fields.items() if not isinstance(v, dict | list)}


def _links(graph: Any, names: dict[Any, str], path: Path) -> Table:
    default = graph.graph.get("edge_default", {})
    rows = [
        {name: value for name, value in (default | fields).items() if bare(name) in WEIGHTS}
        | {"source": names[source], "target": names[target]}
        for source, target, fields in graph.edges(data=True)
    ]
    return Table(str(path), pd.DataFrame(rows))


def read_link_table(path: Path) -> Table:
    """Read text, Parquet, or the lines of `networkx.write_edgelist`: `a b {'weight': 2}`."""
    with unpacked(path) as plain:
        with plain.open("rb") as file:
            first = file.readline(1000)
        if not re.fullmatch(rb"\S+ \S+ \{.*\}\s*", first):
            return from_unpacked(plain, path)
        import networkx as nx

        with parsing(path, "a list of links"):
            require_room(path, _GROWTH * plain.stat().st_size)
            graph = nx.read_edgelist(plain, comments=None, create_using=nx.MultiDiGraph)
    return _links(graph, {node: node for node in graph}, path)
