"""The report's script, and the page on new nodes."""

import numpy as np
import pytest

from dcpfast.explanation.findings import Trained
from dcpfast.explanation.node_map import MAP_NODES
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.columns.compared import Measured
from dcpfast.preprocessing.study import Groups
from dcpfast.report import explorer
from tests.findings import MARKUP, findings_of, with_text

NODES = np.arange(120)
FILLS = "[e.textContent, getComputedStyle(e).fill]"


@pytest.fixture
def run(page):
    """Three clusters of 60, 40 and 20, of which the last two are one at the coarse level."""
    clusters = np.digitize(NODES, [60, 100])
    return page(
        findings_of(
            clusters,
            levels={2: clusters.clip(max=1), 3: clusters},
            titles=np.array([f"Zoë {node}" for node in NODES], object),
            confidence=np.where(NODES % 2, 1, 0.3),
            attributes=[Readable(np.eye(3)[clusters], ["sea", "hill", "town"], "words", "about")],
            compared=[Groups("shop", NODES % 3, [*"abc"]), Measured("spent", 10.0 * NODES, "$")],
        )
    )


def colored_alike(tab):
    """The nodes of each color, in the order of their first ones."""
    groups = {}
    for node, fill in sorted((int(t.split()[1]), f) for t, f in tab.each(".cloud circle", FILLS)):
        groups.setdefault(fill, []).append(node)
    return groups


def ring_is_on(tab):
    place = "[e.getAttribute('cx'), e.getAttribute('cy')]"
    dots = tab.each(".cloud circle", f"[e.textContent, {place}]")
    rings = tab.each("#ring:not([hidden])", place)
    return [title for title, at in dots if [at] == rings]


@pytest.mark.parametrize("width", [1200, 360])
def test_a_level_changes_the_map_the_sizes_and_the_cards(tab, run, width):
    tab.open(run, width)
    assert tab.visible(".size") == ["60", "40", "20"]
    tab.choose("#level", "2 clusters")
    assert tab.visible(".size") == ["60", "60"]
    assert tab.visible("article h3") == ["0 sea", "1 hill, town"]
    assert sorted(tab.visible(".tag")) == ["0", "1"]
    assert [*colored_alike(tab).values()] == [[*range(60)], [*range(60, 120)]]
    tab.choose("#level", "3 clusters")
    assert [*map(len, colored_alike(tab).values())] == [60, 40, 20]
    assert tab.each("html", "e.scrollWidth - e.clientWidth") == [0]
    assert (tab.requests, tab.complaints) == ([run.as_uri()], [])


@pytest.mark.parametrize(
    ("choice", "groups", "legend"),
    [
        ("confidence", NODES % 2, ["0.300", "1"]),
        ("hill", (NODES >= 60) & (NODES < 100), ["no", "yes"]),
        ("shop", NODES % 3, ["a", "b", "c"]),
        ("spent", NODES // 24, [f"${240 * i} to ${240 * i + 230}" for i in range(5)]),
    ],
)
def test_the_map_takes_the_colors_of_its_legend(tab, run, choice, groups, legend):
    tab.open(run)
    tab.choose("#coloring", choice)
    assert tab.visible("#key .chip") == legend
    colors = tab.each("#key .chip", "getComputedStyle(e, '::before').backgroundColor")
    assert colored_alike(tab) == {c: NODES[groups == at].tolist() for at, c in enumerate(colors)}
    tab.choose("#coloring", "cluster")
    assert (tab.visible("#key"), len(colored_alike(tab))) == ([], 3)


def test_a_node_is_found_by_its_name_or_id_and_ringed(tab, run):
    tab.open(run)
    tab.type("#find", " ZOE 11")
    assert tab.each("#matches b")[0] == "Zoë 11"
    assert (tab.visible("#tally"), ring_is_on(tab)) == (["11 found."], ["Zoë 11"])
    tab.point_at("#matches li:nth-child(2) button", clicks=True)
    assert ring_is_on(tab) == [tab.each("#matches b")[1]]

    tab.type("#find", "119")
    assert tab.each("#matches button") == ["Zoë 119 1192town"]
    tab.choose("#level", "2 clusters")
    assert tab.each("#matches button") == ["Zoë 119 1191hill, town"]
    tab.type("#find", "nobody")
    assert (tab.visible("#tally"), ring_is_on(tab)) == (["None found."], [])


def test_pointing_dims_other_clusters_and_a_click_names_a_dot(tab, run):
    tab.open(run)
    tab.point_at('.sizes [href="#cluster-1"]')
    assert len(tab.each(".cloud circle:not(.dim)")) == 40
    tab.value("document.querySelectorAll('.tag').forEach(tag => tag.remove())")
    tab.point_at(".cloud:nth-of-type(3) circle:last-child", clicks=True)
    assert (tab.each("#matches b"), tab.each(".dim")) == (["Zoë 119"], [])


def test_without_scripts_the_page_shows_its_level_and_no_controls(tab, run):
    tab.open(run, scripts=False)
    assert tab.visible("select, input, #answers, #key") == []
    assert tab.visible("article h3") == ["0 sea", "1 hill", "2 town"]
    assert len(colored_alike(tab)) == 3
    assert tab.visible("#compared h2") == ["Each cluster by shop", "Each cluster by spent"]


def test_users_text_stays_text_under_every_control(tab, page):
    tab.open(path := page(with_text(MARKUP)))
    for text in MARKUP:
        tab.type("#find", text)
        assert text in " ".join(tab.each("#matches b, #matches bdi"))
        assert {*tab.each("#matches *", "e.tagName")} == {"LI", "BUTTON", "B", "BDI", "SPAN"}
        tab.choose("#coloring", text)
    tab.choose("#coloring", MARKUP[1])  # the compared column
    assert (tab.each("#key > *"), tab.each("#key * *")) == (MARKUP, [])
    assert len(tab.each("script")) == 2
    assert [url for url in tab.requests if not url.startswith("data:")] == [path.as_uri()]
    assert tab.complaints == []


def test_the_browser_runs_no_other_script_than_the_pages(tab, run):
    run.write_text(run.read_text("utf-8").replace("<main>", "<script>ran = 1</script>"), "utf-8")
    tab.open(run)
    assert (tab.value("typeof ran"), len(tab.visible("#find"))) == ("undefined", 1)


@pytest.mark.parametrize("has_room", [True, False])
def test_nodes_beyond_the_dots_are_found_if_there_is_room(tab, page, monkeypatch, has_room):
    n = MAP_NODES + 2000
    monkeypatch.setattr(explorer, "MAX_FINDABLE", n - (not has_room))
    findings = findings_of(np.arange(n) % 2, ids=np.array([f"n{i}x" for i in range(n)], object))
    tab.open(page(findings))
    for member in {*tab.each("article .members bdi", "e.textContent")}:
        tab.type("#find", member)
        assert tab.each("#matches b") == [member]
    tab.type("#find", "x")
    found = int(tab.each("#tally")[0].split()[0].replace(",", ""))
    assert found == n if has_room else MAP_NODES <= found < MAP_NODES + 50
    assert ("This page holds" in tab.each("#answers p")[0]) != has_room


@pytest.mark.parametrize("width", [1200, 360])
def test_new_nodes_get_their_shares_then_and_now_and_the_unfit_ones(tab, page, width):
    clusters, trained = np.repeat([0, 1], [60, 40]), np.array([300, 390, 305, 5])
    findings = findings_of(
        clusters,
        {"n_clusters": 4, "model": "june", "links_from": "neighbors"},
        ids=np.array([*MARKUP, *range(94)], object),
        typicality=np.r_[0.3, 0.1, 0.41, np.full(97, 0.6)],
        trained=Trained(
            trained, ["a", "b", MARKUP[0], "d"], np.ones(100, bool), knows_attributes=True
        ),
    )
    tab.open(path := page(findings), width)
    assert tab.each("h1") == ["100 new rows in nodes"]
    assert tab.each(".shift bdi") == ["a", "b", MARKUP[0], "d"]
    assert tab.each(".then") == ["30%", "39%", "30%", "0.5%"]
    assert tab.each(".now") == ["60%", "40%", "0%", "0%"]
    marks = tab.each(".shift li", "e.querySelector('.change')?.textContent ?? ''")
    assert marks == ["▲ grew", "", "▼ shrank", ""]
    assert tab.each("#unfit :is(h2, b)") == ["2 rows that fit no cluster", MARKUP[1], MARKUP[0]]
    assert tab.each("html", "e.scrollWidth - e.clientWidth") == [0]
    assert (tab.requests, tab.complaints) == ([path.as_uri()], [])
