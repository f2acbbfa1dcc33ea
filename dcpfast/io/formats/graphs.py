"""GraphML, GML, SIF and networkx's own lists of links."""

import ast
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from dcpfast.io.dataset import Found, Request
from dcpfast.io.files import PARQUET, parsing, require_room, suffix_of, unpacked
from dcpfast.io.tables import Table, read_table
from dcpfast.io.text.dialect import NO_SEPARATOR, Dialect
from dcpfast.preprocessing.columns.roles import CLASSES
from dcpfast.preprocessing.ids import as_text

SUFFIXES = (".graphml", ".gml")
_GROWTH = 20  # networkx's dicts, over the size of the file
_TYPES: dict[Any, Any] = {"int": int, "long": int, "float": float, "double": float}
_TYPES |= {"integer": int, "boolean": lambda text: text.strip().lower() in ("true", "1")}
_WRITER = rb'(?:Created by |Creator ")(igraph)|id="(edgelabel)"'
_WITH_FIELDS = re.compile(r"[^{]+?([ ,;\t])[^{]+?\1\{('.*)?\}\s*")  # a b {'weight': 2}
# Drawing programs add fields that are no attributes. Each key lists the fields, or matches of
# _WRITER, by which a program is known. Its value matches the fields that this program adds.
_DRAWN = {
    "edgelabel": "[xyzrgb]|size",  # Gephi
    "x y r g b size": "[xyzrgb]|size",
    "shape_type x y": "shape_type|[xy]",  # yEd, by way of networkx
    "SUID": "SUID|selected|shared.?name",  # Cytoscape
    "cluster_name typicality x y color": "[xyrgb]|color",  # dcpfast
    "root_index": "root_index",
    "igraph": "id|color|(label|frame)[._]?(cex|color|dist|degree|family|font|size|width)",
    "igraph color x y": "[xyz]|size|shape",
}


def read_graph(path: Path, request: Request) -> Found:
    with unpacked(path) as plain, parsing(path, f"a {suffix_of(path)} file"):
        require_room(path, _GROWTH * plain.stat().st_size)
        data = plain.read_bytes()
        graph = _graphml(data) if suffix_of(path) == ".graphml" else _gml(data)

    nodes = pd.DataFrame([_plain(fields) for _, fields in graph.nodes(data=True)])
    signs = {*nodes, *(b"".join(mark).decode() for mark in re.findall(_WRITER, data[:2000]))}
    drawn = "|".join(added for sign, added in _DRAWN.items() if signs >= {*sign.split()})
    notes = {n: "left out: a drawing program added it" for n in nodes if re.fullmatch(drawn, n)}
    ids = as_text(pd.Series(list(graph), dtype=object))
    classes, key = CLASSES, None
    if suffix_of(path) == ".gml":
        if "label" in nodes and nodes["label"].is_unique and not nodes["label"].hasnans:
            key, ids = "label", as_text(nodes["label"])  # GML's own ids only number the nodes
        if {*nodes} - {key, *notes} == {"value"}:  # Newman's files keep the class there
            classes = CLASSES | {"value"}
    table = Table(str(path), nodes)
    links = _links(graph, dict(zip(graph, ids, strict=True)), path)
    return Found(table=table, ids=ids, id_column=key, links=links, notes=notes, label_names=classes)


def _graphml(data: bytes) -> Any:
    """networkx's reader refuses mixed links, and lets yEd's drawing replace a node's own fields."""
    import networkx as nx

    root, graph = ElementTree.fromstring(data), nx.MultiDiGraph()
    if len(root.findall("{*}graph")) != 1 or root.find(".//{*}hyperedge") is not None:
        raise ValueError("it must hold one graph, with no hyperedges")
    keys = {key.get("id"): key for key in root.iterfind("{*}key")}
    names = {at: key.get("attr.name", at) for at, key in keys.items()}
    types = {at: _TYPES.get(key.get("attr.type")) for at, key in keys.items()}
    shown = "display name" if "label" in names.values() else "label"  # the text that yEd draws
    for kind, add in (("node", graph.add_nodes_from), ("edge", graph.add_edges_from)):
        own = [at for at, key in keys.items() if key.get("for", "all") in (kind, "all")]
        defaults = {at: text for at in own if (text := keys[at].findtext("{*}default"))}
        for item in root.iterfind(f".//{{*}}{kind}"):
            texts = {shown: item.findtext("{*}data/*/{*}NodeLabel")} | defaults
            texts |= {cell.get("key"): cell.text for cell in item.iterfind("{*}data")}
            given = ((at, text) for at, text in texts.items() if text and text.strip())
            fields = {names.get(at, at): (types.get(at) or str)(text) for at, text in given}
            ends = ["id"] if kind == "node" else ["source", "target"]
            if "yfiles.foldertype" not in item.attrib:  # a frame that is drawn around nodes
                add([(*(item.attrib[end] for end in ends), fields)])
    return graph


def _gml(data: bytes) -> Any:
    """networkx's reader splits `5e-05` into 5 and a field `e`, and refuses repeated links."""
    import networkx as nx

    def respelled(token: re.Match[str]) -> str:
        forms = " ".join(token[0].splitlines()), f"{token[0]}.", token[0].upper()
        return (f"{token[0]} directed 1 multigraph 1 ", *forms)[token.lastindex or 0]

    text = data.decode("utf-8-sig")
    if re.search(r'Creator "?Gephi', text[:100]):  # it writes `id Jon Snow` and `In-Degree "2"`
        text = re.sub(r'(?m)^( *(?:Creator|id|source|target)) ([^"\r\n]+)', r'\1 "\2"', text)
        text = re.sub(r"(?m)^ *\w\S*", lambda key: re.sub(r"[^\w ]", "_", key[0]), text)
    tokens = r'\bgraph\s*\[|("[^"]*"|#.*)|(?<![\w.])(\d+)(?=[eE][+-]?\d)|\b(Inf|NaN)\b'
    return nx.parse_gml(re.sub(tokens, respelled, text), None)


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out nested fields, such as how to draw a node."""
    return {str(name): v for name, v in fields.items() if not isinstance(v, dict | list)}


def _links(graph: Any, names: dict[Any, str], path: Path) -> Table:
    links, columns = [*graph.edges(data=True)], ["source", "target"]
    ends = pd.DataFrame([(names[a], names[b]) for a, b, _ in links], columns=columns)
    fields = pd.DataFrame([_plain(fields) for *_, fields in links])
    return Table(str(path), ends.join(fields, rsuffix=" (2)"))


def read_link_table(path: Path, dialect: Dialect) -> Table:
    """Read a table, Cytoscape's `a kind b c`, or networkx's `a b {'weight': 2}`."""
    first = ""
    if suffix_of(path) not in PARQUET:
        with unpacked(path) as plain, plain.open("rb") as file:
            first = file.readline(1000).decode(errors="replace")
    if not (form := _WITH_FIELDS.fullmatch(first)) and suffix_of(path) != ".sif":
        return read_table(path, dialect)
    table = read_table(path, Dialect(NO_SEPARATOR, encoding=dialect.encoding, header=False))
    lines = table.text("1").tolist() if table.names else []
    with parsing(path, "a list of links"):
        if not form:
            sep = "\t" if any("\t" in line for line in lines) else None
            cells = (line.split(sep) for line in lines)  # a node alone on its line has no link
            rows = [
                {"source": a, "kind": "".join(rest[:1]), "target": b}
                for a, *rest in cells
                for b in rest[1:] or [a]
            ]
        else:
            cells = (re.sub(r"np\.\w+\(", "(", line).split(form[1], 2) for line in lines)
            rows = [_plain(ast.literal_eval(c)) | {"source": a, "target": b} for a, b, c in cells]
    skipped = table.note.partition("no header")[2].lstrip("; ")
    return Table(table.source, pd.DataFrame(rows), note=skipped)
