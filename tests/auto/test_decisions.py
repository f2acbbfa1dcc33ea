"""What the default decides from its evidence, which these tests make up."""

from types import SimpleNamespace

import pytest

from dcpfast.auto.count import best_first, count_candidates, count_doubts, levels_around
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
    restarts = [Smoothing.suited_to(a, 1, False, settings).restart for a in (0, 0.5, 0.6, 1)]
    assert restarts == pytest.approx([0.3, 0.2, 0.1, 0.01])
    assert Smoothing.suited_to(0, 5, False, settings).restart == settings.sure_restart / 25
    borrowed = [Smoothing.suited_to(0.5, 1, noisy, settings).borrowed for noisy in (False, True)]
    assert borrowed == [0.2, 0.9]


@pytest.mark.parametrize(
    ("found", "rooms"), [([16], [16]), ([17, 20], [16, 34]), ([30, 70, 70], [16, 60, 140])]
)
def test_many_clusters_are_counted_again_with_more_room(found, rooms):
    asked = []

    def ranked(room):
        asked.append(room)
        return [{"n_clusters": found[len(asked) - 1]}]

    assert count_candidates(ranked, SETTINGS) == ([{"n_clusters": found[-1]}], rooms[-1])
    assert asked == rooms


@pytest.mark.parametrize(
    ("tried", "doubt"),
    [
        ([3, 2, 4], ""),
        ([3], ""),
        ([4, 2, 3], "give a count"),
        ([9, 2], "raise max_clusters from 9"),
    ],
)
def test_a_count_is_doubted_at_the_edge(tried, doubt):
    doubts = count_doubts(tried[0], [{"n_clusters": k} for k in tried], Settings(max_clusters=9))
    assert [doubt in text for text in doubts] == [True] * bool(doubt)


@pytest.mark.parametrize(
    ("chosen", "levels"), [(6, [4, 6, 12]), (30, [4, 6, 30]), (5, [5, 12]), (1, [1, 4, 6])]
)
def test_levels_differ_enough_and_score_well(chosen, levels):
    scores = {6: 1, 7: 0.95, 4: 0.9, 12: 0.8, 2: 0.1}
    candidates = [{"n_clusters": k, "score": score} for k, score in scores.items()]
    assert levels_around(chosen, candidates, SETTINGS) == levels


@pytest.mark.parametrize(
    ("change", "first"), [({}, 4), ({"gap": 0.3}, 2), ({"score": 0.5}, 2), ({"modularity": 0.7}, 2)]
)
def test_a_count_that_only_adds_rare_clusters_with_gaps_goes_first(change, first):
    coarse = {"n_clusters": 2, "score": 1, "gap": 1, "modularity": 0.5}
    fine = {"n_clusters": 4, "score": 0.9, "gap": 0.9, "modularity": 0.51} | change
    assert best_first([fine, coarse], SETTINGS)[0]["n_clusters"] == first
