"""The graph that was clustered, with the map's positions and colors."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.auto.settings import Settings
from dcpfast.cli.export import rows
from dcpfast.core import memory
from dcpfast.explanation.profiles import Profiles
from dcpfast.explanation.tables import free_names
from dcpfast.io.dataset import Dataset
from dcpfast.report.drawing import color

_ITEM_BYTES = 1600  # of a link or of a node's field, in networkx and then in the XML tree
_NODE_SIZE, _SPACING = 10.0, 60  # the map's long side is _SPACING √N
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The fields that each format, its writer or Gephi takes for its own.
_GRAPHML = ("id", "label", "x", "y", "z", "r", "g", "b", "color", "size")
_GEXF = ("id", "label", "viz", "pid", "parents", "start", "end", "slices", "spells", "key")

_Drawing = Callable[[float, float, str], dict[str, Any]]


def check(path: Path, data: Dataset) -> None:
    n, width = len(data.nodes), len(data.table.names) if data.table else 0
    n_links = Settings.knn * n if data.links is None else sp.coo_array(data.links).nnz
    size = _ITEM_BYTES * (n_links + n * (width + rows.MOST_ADDED) // 2)
    memory.require(size, f"Writing {path}", "Export to .csv or .parquet instead.")


def write_graphml(path: Path, data: Dataset, profiles: Profiles) -> None:
    import networkx as nx

    def drawn(x: float, y: float, ink: str) -> dict[str, Any]:
        return {"x": x, "y": y, "color": ink, **_channels(ink)}

    graph = _graph(data, profiles, _GRAPHML, drawn)
    nx.write_graphml_xml(graph, path)


def write_gexf(path: Path, data: Dataset, profiles: Profiles) -> None:
    import networkx as nx

    def drawn(x: float, y: float, ink: str) -> dict[str, Any]:
        position = {"x": x, "y": y, "z": 0.0}
        return {"viz": {"position": position, "color": _channels(ink), "size": _NODE_SIZE}}

    nx.write_gexf(_graph(data, profiles, _GEXF, drawn), path)


def _graph(data: Dataset, profiles: Profiles, reserved: tuple[str, ...], drawn: _Drawing) -> Any:
    import networkx as nx

    findings, graph = profiles.findings, nx.Graph()
    table = rows.with_results(data, profiles)
    names = free_names(map(_xml, table.columns), reserved, "data_")
    columns = dict(zip(names, (_of_one_type(cells) for _, cells in table.items()), strict=True))
    keys = [_xml(str(node)) for node in findings.ids.tolist()]
    keys = keys if len({*keys}) == len(keys) else [*map(str, range(len(keys)))]
    places = findings.map.places.astype(np.float64)
    places *= _SPACING * np.sqrt(len(keys)) / (np.ptp(places, axis=0).max() or 1)
    for node, (key, (x, y)) in enumerate(zip(keys, places.round(2).tolist(), strict=True)):
        fields = {name: cells[node] for name, cells in columns.items() if cells[node] is not None}
        fields |= drawn(x, y, color(int(findings.clusters[node])))
        graph.add_nodes_from([(key, {"label": _xml(findings.label(node)), **fields})])
    links = sp.triu(findings.links, format="coo")
    ends = ([keys[node] for node in side.tolist()] for side in links.coords)
    graph.add_weighted_edges_from(zip(*ends, links.data.tolist(), strict=True))
    return graph


def _of_one_type(cells: pd.Series) -> list[Any]:
    values = [*map(rows.plain, cells.to_numpy() if cells.dtype == np.float32 else cells)]
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}):
        return values
    convert = float if kinds <= {int, float} else lambda value: _xml(rows.cell_text(value))
    return [None if value is None else convert(value) for value in values]


def _xml(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", text)


def _channels(ink: str) -> dict[str, int]:
    return dict(zip("rgb", bytes.fromhex(ink[1:]), strict=True))
