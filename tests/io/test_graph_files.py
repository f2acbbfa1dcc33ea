"""GML and GraphML, as the programs that write them spell them."""

from pathlib import Path

import networkx as nx
import pytest

from dcpfast.io.dataset import Request
from dcpfast.io.formats.graphs import read_graph

pytestmark = pytest.mark.usefixtures("here")


def read(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return read_graph(Path(name), Request())


def graphml(body, keys="", default="undirected"):
    spaces = 'xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml"'
    graph = f'<graph edgedefault="{default}">{body}</graph>'
    return read("a.graphml", f"<graphml {spaces}>{keys}{graph}</graphml>")


def key(name, kind="double", owner="node", inner=""):
    return f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}">{inner}</key>'


def rows(table):
    return [
        [None if cell != cell else cell for cell in row] for row in table.frame.to_numpy(object)
    ]


@pytest.mark.parametrize(
    "number", ["5e-05", "1E5", "-2e3", "+12e+2", "1.5e-7", "1.0E-5", ".5e1", "3.e2", "17", "-Inf"]
)
def test_a_number_in_gml_has_its_value(number):
    nodes = f"node [ id 0 mass {number} ] node [ id 1 mass\t{number}]"
    found = read("a.gml", f"graph [ {nodes} edge [ source 0 target 1 weight {number} ] ]")
    assert rows(found.table) == [[float(number)]] * 2
    assert rows(found.links) == [["0", "1", float(number)]]


def test_strings_keys_and_comments_in_gml_stay_as_they_are():
    node = 'node [ id 0 label "1e5 # NaN" a1e5 NaN note "graph [ 2e3\n]" b 2e3 ]'
    found = read("a.gml", f'Creator "graph ["\n# graph [ a 2e3\ngraph [\n{node}\n]')
    assert found.table.names == ["label", "a1e5", "note", "b"]
    assert rows(found.table) == [["1e5 # NaN", None, "graph [ 2e3 ]", 2000]]


@pytest.mark.parametrize("creator", ['"Gephi"', "Gephi"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_gephis_gml_has_bare_ids_and_any_keys(creator, end):
    def node(name):
        return ["node", "[", f"id {name}", "graphics", "[", "x 1.0E-4", "]", 'In-Degree "2"', "]"]

    edge = ["edge", "[", "id 0", "source Jon Snow", "target 7e1", "value 1.0E-5", "]"]
    lines = ["graph", "[", f"Creator {creator}", *node("Jon Snow"), *node("7e1"), *edge, "]"]
    found = read("a.gml", f"{end}  ".join(lines))
    assert (found.ids.tolist(), found.table.names) == (["Jon Snow", "7e1"], ["In_Degree"])
    assert rows(found.links) == [["Jon Snow", "7e1", "0", 1e-5]]


def test_cytoscapes_gml_numbers_its_nodes_twice():
    nodes = (f'node\t[\n root_index\t-{n}\n id\t-{n}\n label\t"n{n}"\n]' for n in (1, 2))
    found = read("a.gml", f'Creator\t"Cytoscape"\nVersion\t1.0\ngraph\t[\n{"".join(nodes)}]')
    assert (found.ids.tolist(), [*found.notes]) == (["n1", "n2"], ["root_index"])
    assert (found.links.names, len(found.links.frame)) == (["source", "target"], 0)


@pytest.mark.parametrize("name", ["a.gml", "a.graphml"])
def test_what_networkx_writes_comes_back_with_every_link_and_field(name):
    graph = nx.MultiGraph()
    graph.add_nodes_from([("a", {"mass": 1e-20, "town": "Åre"}), ("b", {"mass": 2.0})])
    graph.add_edges_from([("a", "b", {"similarity": 5e-05, "kind": "call"})] * 2 + [("a", "b")])
    (nx.write_gml if name == "a.gml" else nx.write_graphml)(graph, name)
    found = read_graph(Path(name), Request())
    assert [row[-2:] for row in rows(found.table)] == [[1e-20, "Åre"], [2, None]]
    assert found.links.names == ["source", "target", "similarity", "kind"]
    assert rows(found.links) == [["a", "b", 5e-05, "call"]] * 2 + [["a", "b", None, None]]


@pytest.mark.parametrize("head", ["", "directed 0 multigraph 0", "directed 1"])
def test_gml_keeps_repeated_links_as_they_are_written(head):
    links = "".join(f"edge [ source {a} target {b} ]" for a, b in ("01", "01", "10"))
    found = read("a.gml", f"graph [ {head} node [ id 0 ] node [ id 1 ] {links} ]")
    assert rows(found.links) == [["0", "1"], ["0", "1"], ["1", "0"]]


@pytest.mark.parametrize("default", ["directed", "undirected"])
def test_graphml_mixes_directions_and_repeats_links(default):
    links = '<edge id="e" source="a" target="b" directed="true"/>' * 2
    links += '<edge source="b" target="a" directed="false"/>'
    found = graphml(f'<node id="a"/><node id="b"/>{links}', default=default)
    assert rows(found.links) == [["a", "b"], ["a", "b"], ["b", "a"]]


def test_a_links_field_does_not_replace_its_end():
    link = '<edge source="a" target="b"><data key="source">survey</data></edge>'
    found = graphml(f'<node id="a"/><node id="b"/>{link}', key("source", "string", "edge"))
    assert found.links.names == ["source", "target", "source (2)"]
    assert rows(found.links) == [["a", "b", "survey"]]


def test_graphml_has_types_defaults_and_nested_nodes():
    keys = key("paid", "boolean", inner="<default>false</default>") + key("age", "int")
    keys += key("town", "string", inner="<default/>")
    keys += key("weight", owner="edge", inner="<default>2</default>")
    inner = '<graph><node id="b"><data key="paid">True</data><data key="age"/></node></graph>'
    nodes = f'<node id="a"><data key="age">30</data>{inner}</node>'
    found = graphml(f'{nodes}<edge source="a" target="b"/>', keys)
    assert rows(found.table) == [[False, 30], [True, None]]
    assert rows(found.links) == [["a", "b", 2]]


@pytest.mark.parametrize("body", ["<hyperedge/>", "</graph><graph>"])
def test_graphml_that_would_be_read_in_part_is_refused(body):
    with pytest.raises(ValueError, match=r"a\.graphml.*one graph, with no hyperedges"):
        graphml(f'<node id="a"/>{body}')


@pytest.mark.parametrize(("own", "shown"), [("x", "label"), ("label", "display name")])
def test_of_yeds_drawing_only_the_text_is_read(own, shown):
    shape = '<y:Geometry x="9" y="9"/><y:NodeLabel>Ann</y:NodeLabel><y:Shape type="ellipse"/>'
    drawing = f'<data key="d">\n<y:ShapeNode>{shape}</y:ShapeNode></data>'
    node = f'<node id="n0::n0"><data key="{own}">1</data>{drawing}</node>'
    frame = f'<node id="n0" yfiles.foldertype="group"><graph>{node}</graph></node>'
    found = graphml(frame, key(own) + '<key id="d" for="node" yfiles.type="nodegraphics"/>')
    assert found.table.frame.to_dict("records") == [{shown: "Ann", own: 1}]
    assert found.ids.tolist() == ["n0::n0"]


IGRAPH, GEPHI = "<!-- Created by igraph -->", '<key id="edgelabel" for="edge"/>'


@pytest.mark.parametrize(
    ("mark", "added", "own"),
    [
        ("", "x,y,z,r,g,b,size", "age,Size,color"),
        (GEPHI, "x,y,size", "age"),
        ("", "x,y,shape_type", "size"),
        ("", "SUID,selected,shared name", "name,x,size"),
        (IGRAPH, "id,x,y,color,size,label.cex,frame_color", "name,label"),
        (IGRAPH, "color", "size,x"),
        (IGRAPH, "", "x,y,size"),
        ("", "", "x,y,z,size,color,shape,selected"),
        ("", "", "x,y,r,g,b"),
    ],
)
def test_a_drawing_programs_fields_are_set_aside_and_no_others(mark, added, own):
    added = [*filter(None, added.split(","))]
    names = added + own.split(",")
    cells = "".join(f'<data key="{name}">1</data>' for name in names)
    found = graphml(f'<node id="a">{cells}</node>', mark + "".join(map(key, names)))
    assert (found.table.names, [*found.notes]) == (names, added)
