import base64
import io
import random
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from PIL import Image

from dcpfast.core.metrics import label_scores
from dcpfast.explanation.node_map import MAP_NODES
from dcpfast.explanation.profiles import Profiles
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.study import Groups, Study
from dcpfast.report import batches, drawing, grids, levels, tissue
from dcpfast.report.drawing import MAX_CARDS
from tests.findings import MARKUP, findings_of, with_text


def fetched(tab):
    return [url for url in tab.requests if not url.startswith("data:image/png;")]


def test_the_browser_notices_requests_and_errors(tab, tmp_path):
    (path := tmp_path / "faulty.html").write_text('<img src="missing.png">')
    tab.open(path)
    assert tab.requests == [path.as_uri(), (tmp_path / "missing.png").as_uri()]
    assert tab.complaints


def test_the_page_shows_the_run_offline(tab, page):
    clusters = np.repeat([0, 1, 2], [20, 50, 30])
    tried = [{"n_clusters": 3, "score": 0.5, "silhouette": 0.25, "modularity": 0.75}]
    values = np.column_stack([clusters == 1, np.where(clusters == 1, 3500, 4750)])
    findings = findings_of(
        clusters,
        {"warnings": ["Mind the gap."], "candidates": tried},
        attributes=[Readable(values, ["island = Dream", "mass"])],
        labels=(clusters + 1) % 3,
        class_names=["x", "y", "z"],
    )
    tab.open(path := page(findings))

    assert tab.each("h1") == ["3 clusters in nodes"]
    assert tab.each("#warnings li") == ["Mind the gap."]
    assert tab.each(".cloud", "e.children.length") == [50, 30, 20]
    assert len(set(tab.each(".cloud", "getComputedStyle(e).fill"))) == 3
    assert min(tab.each("circle, .bar i, .curves path", "e.getBoundingClientRect().width")) > 3
    assert "Every node, and every link" in tab.each("#overview figcaption")[0]
    assert tab.each("#lines", "e.getAttribute('d').split('M').length") == [1 + 100]
    assert tab.each(".size") == ["50", "30", "20"]
    assert sorted(tab.each("#cluster-1 .markers li")) == [
        "island = Dream In 100% of these, 0% of the rest",
        "mass Mean 3500 in these, 4750 in the rest",
    ]
    assert tab.each("#cluster-1 .bridges li") == ["20 to 0", "69 to 2"]
    assert tab.each(".score") == ["0.500", "0.250", "-0.125", "1.000"]
    assert tab.each("#candidates td") == ["3", "0.500"]
    assert tab.each("#links tr:nth-child(3) td") == ["1", "98", "1"]
    assert tab.each("#classes tr:has(td)", "e.innerText.match(/\\S+/g)") == [
        ["x", "30"],
        ["y", "20"],
        ["z", "50"],
    ]
    assert tab.each("#classes [scope=col]") == ["2", "0", "1"]
    assert tab.each(".curves h3") == ["total", "contrast"]
    assert tab.each("#columns td") == ["age", "scaled"]
    assert tab.each("pre") == ["dcpfast train nodes.csv"]
    assert all(tab.each("a", "!!document.querySelector(e.getAttribute('href'))"))
    assert (tab.requests, tab.complaints) == ([path.as_uri()], [])


@pytest.mark.parametrize("width", [1200, 360])
def test_the_levels_show_their_blocks_and_the_nodes_between_them(tab, page, width):
    nodes = np.arange(100)
    found = {2: nodes // 60, 3: np.digitize(nodes, [50, 80]), 4: nodes // 25}
    tab.open(path := page(findings_of(found[3], levels=found)), width)

    assert tab.each(".level .count") == ["2 clusters", "shown here", "3 clusters", "4 clusters"]
    heights = np.array(tab.each(".level rect", "e.getBoundingClientRect().height"))
    assert heights / heights[0] * 60 == pytest.approx([60, 40, 50, 30, 20, *[25] * 4], abs=0.1)
    colors = tab.each(".level rect", "getComputedStyle(e).fill")
    assert colors[2:5] == tab.each(".cloud", "getComputedStyle(e).fill")
    assert len({*colors}) == 4
    assert tab.each(".bands:first-child title") == [
        "50 nodes: cluster 0 of 2, cluster 0 of 3",
        "20 nodes: cluster 1 of 2, cluster 1 of 3",
        "20 nodes: cluster 1 of 2, cluster 2 of 3",
        "10 nodes: cluster 0 of 2, cluster 1 of 3",
    ]
    edges = "(box => [box.left, box.right])(e.getBoundingClientRect())"
    (frame,), texts = tab.each("#levels", edges), np.array(tab.each("#levels text", edges))
    assert frame[0] < texts.min() < texts.max() < frame[1] < width
    assert tab.each("#levels pre") == ["python -m dcpfast.cut RUN_DIR -k 4"]
    assert all(tab.each("a", "!!document.querySelector(e.getAttribute('href'))"))
    assert (tab.requests, tab.complaints) == ([path.as_uri()], [])


def test_one_level_gets_no_picture(page):
    clusters = np.arange(30) % 2
    text = page(findings_of(clusters, levels={2: clusters})).read_text(encoding="utf-8")
    assert not re.search('(id="|#)levels"', text)


def test_bands_fill_the_blocks_at_both_ends_and_never_overlap_there():
    rng = np.random.default_rng(0)
    found = {k: rng.integers(k, size=500) for k in (1, 4, 7)}
    columns, all_bands = levels.picture(findings_of(found[4], levels=found))
    for at, bands in enumerate(all_bands):
        for side, column in zip(("left", "right"), columns[at:], strict=False):
            for block in column.blocks:
                own = (band for band in bands if getattr(band, side) == block)
                tops, heights = np.array(
                    sorted((getattr(b, f"{side}_top"), b.height) for b in own)
                ).T
                assert [*tops, block.top + block.height] == pytest.approx(
                    [block.top, *tops + heights]
                )


def test_nested_levels_have_no_crossing_bands():
    fine = np.random.default_rng(0).integers(12, size=500)
    found = {2: fine % 2, 4: fine % 4, 12: fine}
    for bands in levels.picture(findings_of(fine, levels=found)).bands:
        rights = [band.right_top for band in sorted(bands, key=lambda band: band.left_top)]
        assert rights == sorted(rights)


def test_the_picture_of_many_clusters_is_bounded_and_loses_no_node():
    rng = np.random.default_rng(0)
    found = {k: rng.zipf(1.3, 200_000) % k for k in (30, 200, 900)}
    columns, all_bands = levels.picture(findings_of(found[30], levels=found))
    assert [len(column.blocks) for column in columns] == [30, *[levels.MAX_BLOCKS + 1] * 2]
    assert all(0 < len(bands) <= levels.MAX_BANDS for bands in all_bands)
    for column in columns:
        assert sum(block.size for block in column.blocks) == 200_000
        assert all(-1e-9 < block.top < 100.001 - block.height for block in column.blocks)


def test_users_text_stays_text(tab, page):
    tab.open(page(with_text([f"text {i}" for i in range(len(MARKUP))])))
    shape = "e.tagName + ' ' + e.getAttributeNames()"
    harmless = tab.each("*", shape)
    tab.open(path := page(with_text(MARKUP)))

    assert tab.each("*", shape) == harmless
    places = "#warnings li, .markers bdi, .hubs bdi, .bridges bdi, #classes bdi, #columns bdi"
    places += ", #columns td.muted, #tissue figcaption bdi, #batches .legend bdi, .make-up bdi"
    places += ", #compared [scope=col] bdi, [label=Markers] option"
    for place in places.split(", "):
        assert set(tab.each(place)) == set(MARKUP), place
    assert set(tab.each(".texts b, .texts li > bdi")) == set(MARKUP)
    assert tab.each("#repeat pre") == [" ".join(MARKUP)]
    assert tab.each("h1 bdi, #batches h2 bdi") == [MARKUP[1]] * 2
    assert tab.value("document.title") == f"{MARKUP[1]}: dcpfast report"
    assert (fetched(tab), tab.complaints) == ([path.as_uri()], [])


def test_long_names_and_many_clusters_fit_a_phone_and_paper(tab, page):
    path = page(with_text([f"{'W' * 500}{i}" for i in range(grids.SIDE + 3)]))
    for width, media in [(360, "screen"), (720, "print")]:
        tab.open(path, width, media)
        assert tab.each("html", "e.scrollWidth - e.clientWidth") == [0], media
        assert set(tab.each(".panel", "e.scrollWidth - e.clientWidth")) == {0}, media
    assert len(set(tab.each("#classes bdi"))) == grids.SIDE


@pytest.mark.parametrize(
    ("clusters", "summary", "fields", "said"),
    [
        ([0], {}, {}, "1 cluster in"),
        ([0, 1], {}, {}, "2 clusters in"),
        ([0, 0, 1], {}, {"embedding": np.array([[0.0], [1], [3e38]], "f4")}, "Every node"),
        ([0] * 30, {}, {}, "100% inside"),
        ([0, 1] * 15, {"history": {"total": []}}, {}, "No epochs"),
        ([0, 1] * 15, {"history": {"total": [0.0]}}, {}, "M0 50H100"),
        ([0, 1] * 15, {}, {"links": sp.csr_array((30, 30))}, "no links"),
        ([0, 1] * 15, {}, {"embedding": np.full((30, 4), 0.1, "f4")}, "Every node"),
        ([0, 1] * 15, {}, {"embedding": np.eye(2, dtype="f4")[[0, 1] * 15]}, "Every node"),
        ([0, 1] * 15, {"columns": {}}, {"attributes": [], "labels": None}, "Typical members"),
        ([0, 1] * 15, {}, {"attributes": [Readable(sp.csr_array((30, 1)), ["a"])]}, "No attribute"),
        ([0, 1] * 15, {}, {"labels": np.full(30, -1)}, "Links between"),
        ([0, 1] * 15, {"links_from": "neighbors"}, {}, "no independent check"),
        ([0, 1], {}, {"titles": np.array([np.nan, "Ada"], object)}, "<title>0</title>"),
        ([0], {}, {"study": Study(positions=np.ones((1, 2)))}, "<img"),
        ([0, 1] * 15, {}, {"study": Study(positions=np.zeros((30, 2)))}, "<img"),
        ([0, 1], {}, {"study": Study(positions=np.array([[-1e308, 0], [1e308, 0]]))}, "<img"),
        ([0, 1], {}, {"study": Study(positions=np.array([[0.0], [1]]))}, "<img"),
        ([0, 1], {}, {"name": "caf\udce9 北京"}, "caf? 北京"),
    ],
)
def test_degenerate_runs_get_a_page(page, clusters, summary, fields, said):
    text = page(findings_of(clusters, summary, **fields)).read_text(encoding="utf-8")
    assert said in text
    assert not re.search(
        r'\b(nan|inf|None)\b|c[xy]="-', re.sub('(?s)base64,[^"]*|<script>.*', "", text)
    )


def test_a_large_run_gives_a_small_page_and_stays_sparse(page):
    n, width, rng = 30_000, 20_000, np.random.default_rng(0)
    clusters = np.arange(n) % 300
    words = sp.csr_array((np.ones(n), clusters, np.arange(n + 1)), shape=(n, width))
    names = [f"word {j}" for j in range(width)]
    summary = {"columns": {name: f"like {name}" for name in names}}
    findings = findings_of(
        clusters, summary, attributes=[Readable(words, names)], labels=rng.integers(400, size=n)
    )
    text = page(findings).read_text(encoding="utf-8")
    assert len(text) < 2.5e6
    assert (text.count("<circle"), text.count("<article")) == (MAP_NODES, MAX_CARDS)
    assert set(re.findall('href="#(.*?)"', text)) <= set(re.findall('id="(.*?)"', text))
    for said in ["5,000 of the 30,000", "100 smaller clusters", "19,900 more columns"]:
        assert said in text

    tracemalloc.start()
    assert Profiles(findings).chosen.names[0] == "word 0"
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * width * 8  # one dense cluster, or a third of a row for each


def test_a_page_repeats_and_leaves_the_global_state_alone(page):
    def states():
        return random.getstate(), repr(np.random.get_state()), torch.get_num_threads()  # noqa: NPY002

    findings, before = findings_of([0, 1, 2] * 20), states()
    assert page(findings).read_bytes() == page(findings).read_bytes()
    assert states() == before


def tissue_of(positions, sections=None, **fields):
    return Study(positions=np.asarray(positions, float), sections=sections, **fields)


def colors_in(section):
    """(height, width) texts such as #ffffff."""
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(section.png))).convert("RGB"))
    return np.array([[f"#{bytes(pixel).hex()}" for pixel in row] for row in pixels[::8, ::8]])


def test_each_section_is_drawn_in_its_own_frame_and_the_clusters_colors():
    x, y = np.indices((40, 10)).reshape(2, -1)
    positions = np.r_[np.c_[x, y], 1000 + 7 * np.c_[y, x]]
    clusters = np.r_[x >= 30, 2 - (x >= 30)].astype(int)
    sections = Groups("slide", np.repeat([0, 1], 400), ["wide", "tall"])
    wide, tall = tissue.tissue(findings_of(clusters, study=tissue_of(positions, sections))).sections

    assert (wide.name, wide.size, tall.name, tall.size) == ("wide", 400, "tall", 400)
    for colors, first in [(colors_in(wide), 0), (colors_in(tall).T, 2)]:
        across, along = np.nonzero(colors != "#ffffff")
        assert np.ptp(along) / np.ptp(across) == pytest.approx(4, rel=0.05)
        is_late = along > along.min() + 0.75 * np.ptp(along)
        expected = np.where(is_late, drawing.color(1), drawing.color(first))
        assert np.mean(colors[across, along] == expected) > 0.98


def test_the_order_of_the_rows_does_not_decide_which_cluster_is_seen():
    positions = np.tile(np.indices((20, 20)).reshape(2, -1).T, (2, 1))
    findings = findings_of(np.repeat([0, 1], 400), study=tissue_of(positions))
    colors = colors_in(*tissue.tissue(findings).sections)
    assert np.mean(colors[colors != "#ffffff"] == drawing.color(0)) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_shows_the_tissue_and_the_batches(tab, page, width):
    codes, clusters = np.repeat([0, 1], [60, 40]), np.repeat([0, 1], [75, 25])
    slides = Groups("slide", codes, ["A", ""])
    positions = np.random.default_rng(0).random((100, 3)) * np.array([[1, 5, 1], [3, 1, 1]])[codes]
    study = tissue_of(positions, slides, batches=slides, is_spatial=True)
    tab.open(path := page(findings_of(clusters, {"links_from": "spatial"}, study=study)), width)

    assert "in space, within 2 sections (slide)" in tab.each("header p")[0]
    assert tab.each("#tissue figcaption") == ["A 60 cells", "(empty) 40 cells"]
    tall, wide = tab.each("#tissue img", "e.naturalWidth / e.naturalHeight")
    assert (tall, wide) == pytest.approx((1 / 5, 3), rel=0.25)
    assert tab.each("#tissue img", "getComputedStyle(e).objectFit") == ["contain"] * 2
    assert "first two coordinates" in tab.each("#tissue > .note")[0]
    assert "2 batches were removed" in tab.each("#batches .note")[0]
    assert tab.each(".make-up .gist") == ["60% A", "80% A", "100% (empty)"]
    shares = tab.each(".stack i", "e.offsetWidth / e.parentNode.offsetWidth")
    assert shares == pytest.approx([0.6, 0.4, 0.8, 0.2, 1], abs=0.01)
    a, b = tab.each("#batches .legend .chip", "getComputedStyle(e, '::before').backgroundColor")
    assert tab.each(".stack i", "getComputedStyle(e).backgroundColor") == [a, b, a, b, b] != [a] * 5
    assert all(tab.each("a", "!!document.querySelector(e.getAttribute('href'))"))
    assert (fetched(tab), tab.complaints) == ([path.as_uri()], [])


def test_without_a_correction_the_column_that_the_clusters_follow_is_shown(page):
    nodes = np.arange(60)
    suspects = Groups("plate", nodes % 2, [*"ab"]), Groups("donor", nodes // 30, [*"cd"])
    text = page(findings_of(nodes // 30, study=Study(suspects=suspects))).read_text("utf-8")
    assert "by <bdi>donor</bdi>" in text
    assert "were not removed" in text
    assert not re.search('"#?(tissue|batches)"', page(findings_of(nodes // 30)).read_text("utf-8"))


@pytest.mark.parametrize("n_sections", [20, 200])
def test_a_large_study_gives_a_bounded_page_that_says_what_it_leaves_out(page, n_sections):
    n, rng = 500_000, np.random.default_rng(0)
    slides = Groups("slide", np.arange(n) % n_sections, [f"s{i}" for i in range(n_sections)])
    clusters = np.where(slides.codes == n_sections - 1, 299, rng.integers(299, size=n))
    study = tissue_of(rng.random((n, 2)), slides, batches=slides)
    text = page(findings_of(clusters, study=study, attributes=[], labels=None)).read_text("utf-8")

    assert len(text) < 3e6
    assert text.count("<img") == min(n_sections, tissue.MAX_SECTIONS)
    assert ("Not drawn: 176 sections, with 440,000 nodes" in " ".join(text.split())) == (
        n_sections == 200
    )
    assert "without a card are gray" in text
    assert f"{n_sections - batches.MAX_BATCHES} more" in text
    assert f"100% <bdi>s{n_sections - 1}</bdi>" in text  # though it has no color


@pytest.mark.parametrize(("n_classes", "k"), [(3, 7), (7, 3), (5, 60), (300, 4)])
def test_the_confusion_matrix_loses_no_node_and_frames_what_acc_counts(n_classes, k):
    rng = np.random.default_rng(0)
    labels, clusters = rng.integers(-1, n_classes, 2000), 2 * rng.integers(k, size=2000)
    grid = grids.confusion_grid(findings_of(clusters, labels=labels))

    assert grid.amounts.shape == (min(n_classes, grids.SIDE + 1), min(k, grids.SIDE + 1))
    assert grid.amounts.sum() == (labels >= 0).sum()
    assert grid.amounts[1, 2] == ((labels == grid.rows[1]) & (clusters == grid.columns[2])).sum()
    if n_classes <= grids.SIDE:
        right = sum(grid.amounts[cell] for cell in grid.marked)
        assert right / grid.amounts.sum() == pytest.approx(label_scores(labels, clusters)["acc"])


def test_a_long_curve_is_thinned_but_keeps_its_spike():
    values = [1.0] * 10_000
    values[5003] = 9.0
    path = drawing.curve_path(values)
    assert " 50.0,0.0 " in path
    assert path.endswith("100.0,100.0")
    assert len(path) < 4000
