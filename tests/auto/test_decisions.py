"""What the default decides from its evidence, which these tests make up."""

from types import SimpleNamespace

import pytest

from dcpfast.auto.count import count_candidates, count_doubts
from dcpfast.auto.settings import Settings
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import choose_sources, shows_clusters

SETTINGS = Settings(weak_links=0.1, strong_links=0.5)
CLUSTERED = {"columns_form_clusters": True, "attributes_have_clusters": True}


def evidence(**found):
    """Unless `found` says otherwise, there are attributes and links, and both are noise."""
    nothing = {
        "h": "rows",
        "links": "links",
        "is_small": False,
        "link_strength": 0,
        "columns_form_clusters": False,
        "attributes_have_clusters": False,
        "communities": None,
        "communities_explain_agreement": False,
    }
    return SimpleNamespace(**nothing | found)


@pytest.mark.parametrize(
    ("found", "name", "link_share"),
    [
        ({"links": None, "link_strength": None}, "attributes", 0),
        ({"h": None, "link_strength": None}, "links", 1),
        (CLUSTERED | {"link_strength": 0.5}, "both", 1),
        (CLUSTERED | {"link_strength": 0.2}, "both", 0.25),
        (CLUSTERED | {"link_strength": 0.1}, "attributes", 0),
        (CLUSTERED | {"communities": "some"}, "attributes", 0),
        (CLUSTERED | {"is_small": True}, "both", 1),
        ({"communities": "some", "communities_explain_agreement": True}, "links", 1),
        ({"communities": "some"}, "both", 1),
        ({"link_strength": 0.2}, "both", 1),
        ({}, "attributes", 0),
    ],
)
def test_the_sources_follow_the_evidence(found, name, link_share):
    sources = choose_sources(evidence(**found), SETTINGS)
    assert (sources.name, sources.link_share) == (name, pytest.approx(link_share))


def test_strong_links_spare_the_other_tests():
    assert choose_sources(SimpleNamespace(link_strength=0.6), SETTINGS).name == "both"


@pytest.mark.parametrize("use", ["both", "attributes", "links"])
def test_use_overrules_the_evidence(use):
    assert choose_sources(SimpleNamespace(h="rows", links="links"), Settings(use=use)).name == use


@pytest.mark.parametrize(
    ("use", "missing"), [("both", "h"), ("both", "links"), ("attributes", "h"), ("links", "links")]
)
def test_use_cannot_ask_for_what_is_missing(use, missing):
    with pytest.raises(ValueError, match=f"use='{use}' needs"):
        choose_sources(evidence(**{missing: None}), Settings(use=use))


@pytest.mark.parametrize(
    "sign", [{"is_small": True}, {"link_strength": 0.11}, CLUSTERED, {"communities": "some"}]
)
def test_any_one_sign_shows_clusters(sign):
    assert shows_clusters(evidence(**sign), SETTINGS)
    assert not shows_clusters(evidence(link_strength=0.1), SETTINGS)


def test_codes_travel_further_where_linked_nodes_agree_and_noisy_rows_borrow_more():
    settings = Settings(restart=0.7, restart_range=(0.01, 0.3), borrowed=0.2, borrowed_if_noisy=0.9)
    restarts = [Smoothing.suited_to(a, False, settings).restart for a in (0, 0.5, 0.6, 1)]
    assert restarts == pytest.approx([0.3, 0.2, 0.1, 0.01])
    borrowed = [Smoothing.suited_to(0.5, noisy, settings).borrowed for noisy in (False, True)]
    assert borrowed == [0.2, 0.9]


@pytest.mark.parametrize(("found", "widths"), [(16, [16]), (17, [16, 34]), (100, [16, 128])])
def test_many_clusters_are_counted_again_on_a_wider_code(found, widths):
    asked = []

    def ranked(width):
        asked.append(width)
        return [{"n_clusters": found, "width": width}]

    best = count_candidates(ranked, Settings(code_range=(16, 128)))[0]
    assert (asked, best["width"]) == (widths, widths[-1])


@pytest.mark.parametrize(
    ("count", "tried", "found", "doubt"),
    [
        (3, [3, 2, 4], CLUSTERED, ""),
        (3, [], CLUSTERED, ""),
        (1, [], {}, ""),
        (3, [], {}, "no cluster structure"),
        (4, [4, 2, 3], CLUSTERED, "give a count"),
        (50, [50, 2], CLUSTERED, "raise max_clusters from 50"),
    ],
)
def test_a_count_is_doubted_without_structure_or_at_the_edge(count, tried, found, doubt):
    doubts = count_doubts(count, [{"n_clusters": k} for k in tried], evidence(**found), SETTINGS)
    assert [doubt in text for text in doubts] == [True] * bool(doubt)
