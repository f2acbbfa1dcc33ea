import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from dcpfast.explanation import sums, tables
from dcpfast.explanation.profiles import Profiles
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.study import Groups, Study
from tests.findings import findings_of


def markers_of(clusters, columns, form=np.asarray, kind="numbers", **fields):
    attributes = [Readable(form(np.column_stack(list(columns.values()))), list(columns), kind)]
    level = Profiles(findings_of(clusters, attributes=attributes, **fields)).chosen
    return [level.markers(cluster, None) for cluster in range(level.k)]


def names(markers):
    return [marker.attribute.name for marker in markers]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csc_matrix])
def test_markers_rank_by_effect_in_the_attributes_own_units(form, monkeypatch):
    monkeypatch.setattr(sums, "_BLOCK", 100)
    rng, clusters = np.random.default_rng(0), np.arange(300) % 3
    inside = clusters == 0
    columns = {
        "noise": 1e6 * rng.normal(size=300),
        "constant": np.full(300, 0.1),
        "huge": 1e300 * (rng.normal(size=300) + inside),
        "flag": inside & (rng.random(300) < 0.6),
        "low": 1e-3 * (rng.normal(size=300) - 9 * inside),
    }
    found = markers_of(clusters, columns, form)[0]

    assert names(found) == ["low", "flag", "huge"]
    assert [marker.is_flag for marker in found] == [False, True, False]
    for marker in found:
        x = columns[marker.attribute.name]
        assert (marker.inside, marker.outside) == pytest.approx(
            (x[inside].mean(), x[~inside].mean())
        )
    low = found[0]
    assert low.effect == pytest.approx((low.inside - low.outside) / columns["low"].std())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_word_of_two_members_is_no_marker(form):
    nodes = np.arange(1000)
    found = markers_of((nodes < 10).astype(int), {"two": nodes < 2, "three": nodes < 3}, form)
    assert names(found[1]) == ["three"]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_markers_are_found_within_batches_unless_a_cluster_is_its_batches(form):
    rng, batch = np.random.default_rng(0), np.arange(900) // 300
    clusters = np.where(batch == 2, 2, (rng.random(900) < 0.2) ^ batch % 2)
    values = np.c_[3 * (clusters == 1), 50 * (batch == 1), 9 * (batch == 2)]
    columns = dict(
        zip(["type", "drift", "own"], (values + rng.normal(size=(900, 3))).T, strict=True)
    )
    found = markers_of(
        clusters, columns, form, study=Study(batches=Groups("site", batch, [*"abc"]))
    )
    assert (names(found[1]), names(found[2])[0]) == (["type"], "own")
    assert (found[1][0].inside, found[1][0].outside) == pytest.approx((3, 0), abs=0.3)
    assert found[1][0].effect > 1.5


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_every_level_has_the_figures_of_a_plain_computation_without_the_gaps(form, monkeypatch):
    monkeypatch.setattr(sums, "_BLOCK", 500)
    rng = np.random.default_rng(0)
    levels = {k: rng.integers(k, size=900) for k in (2, 3, 5)}
    x = sum(2 * rng.normal(size=(k, 6))[labels] for k, labels in levels.items())
    x = np.where(rng.random(x.shape) < 0.3, 0, x + rng.normal(size=x.shape))
    frame = pd.DataFrame(np.where(rng.random(x.shape) < 0.2, np.nan, x))
    attributes = [Readable(form(frame.to_numpy()[:, at : at + 3]), [*"abc"]) for at in (0, 3)]
    profiles = Profiles(findings_of(levels[3], levels=levels, attributes=attributes))

    for k, level in profiles.levels.items():
        for cluster in range(k):
            assert level.markers(cluster)
            for marker in level.markers(cluster, None):
                column = frame[marker.number].dropna()
                inside, outside = (
                    column[(levels[k] == cluster)[column.index] == b] for b in (1, 0)
                )
                effect = (inside.mean() - outside.mean()) / column.std(ddof=0)
                shares = (inside != 0).mean(), (outside != 0).mean()
                assert marker[3:] == pytest.approx((effect, inside.mean(), outside.mean(), *shares))
    np.testing.assert_allclose(tables.means(profiles), frame.groupby(levels[3]).mean())


def test_a_cluster_without_values_in_a_column_has_no_marker_there():
    nodes = np.arange(300)
    found = markers_of(nodes % 3, {"runways": np.choose(nodes % 3, [np.nan, 1, 5])})
    assert [[(round(m.inside, 9), round(m.outside, 9)) for m in own] for own in found] == [
        [],
        [(1, 5)],
        [(5, 1)],
    ]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_gaps_do_not_let_the_batches_pass_for_a_marker(form):
    rng, nodes = np.random.default_rng(0), np.arange(2000)
    clusters, sites = nodes % 2, nodes // 1000
    gaps = np.where((clusters == 0) & (sites == 1) & (rng.random(2000) < 0.6), np.nan, 0)
    columns = {str(gap): rng.normal(20 * sites + gap * clusters) + gaps for gap in (0, 1)}
    found = markers_of(clusters, columns, form, study=Study(batches=Groups("s", sites, [*"ab"])))
    assert [(m.attribute.name, m.inside - m.outside) for m in found[1]] == [
        ("1", pytest.approx(1, 0.15))
    ]


def test_raised_genes_come_before_lowered_ones_but_a_low_measure_may_lead():
    rng, clusters = np.random.default_rng(0), np.arange(400) % 2
    columns = {"off": 9.0 * clusters, "up": rng.poisson(3 - 2 * clusters)}
    assert names(markers_of(clusters, columns, kind="counts")[0]) == ["up", "off"]
    assert names(markers_of(clusters, columns)[0]) == ["off", "up"]


def test_neither_noise_nor_a_trifle_among_many_nodes_is_a_marker():
    rng, clusters = np.random.default_rng(0), np.arange(200_000) % 2
    columns = {str(gap): rng.normal(size=200_000) + gap * clusters for gap in (0, 0.05, 0.2)}
    assert names(markers_of(clusters, columns)[1]) == ["0.2"]
