"""An explanation as data frames. docs/explaining.md lists their columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.core.groups import largest
from dcpfast.explanation.findings import Findings
from dcpfast.explanation.formats import contrast
from dcpfast.explanation.markers import Marker
from dcpfast.explanation.profiles import PROFILE, Level, Profiles
from dcpfast.explanation.shift import Shift

_FIGURES = Marker._fields[-5:]
_WHOLE_PROFILE = 100  # attributes; of more, only the leading markers are in a profile
_LISTED = 12
APART = " | "  # between the items of a list in a cell


def clusters(profiles: Profiles) -> pd.DataFrame:
    findings, level = profiles.findings, profiles.chosen
    table, each = _described(findings, level), range(level.k)
    table.insert(4, "confidence", level.confidence)
    if findings.trained:
        shift = Shift.of(findings, findings.trained)
        table.insert(4, "share_then", shift.then)
        table.insert(5, "unfit", shift.unfit)
    table["outliers"] = [_listed(findings, level.outliers[c]) for c in each]
    if findings.is_network:
        table["bridges"] = [
            APART.join(f"{findings.label(n)} (to {to})" for n, to in profiles.bridges(c))
            for c in each
        ]
        table["links_inside"] = np.array([profiles.flows.shares(c, 0)[0] for c in each], float)
    for comparison in profiles.comparisons:
        (name,) = free_names([comparison.groups.column], table.columns, "compared_")
        table[name] = [*map(comparison.gist, each)]
    return table


def levels(profiles: Profiles) -> pd.DataFrame:
    tables = {k: _described(profiles.findings, level) for k, level in profiles.levels.items()}
    return pd.concat(tables, names=["level"]).reset_index("level").reset_index(drop=True)


def markers(profiles: Profiles, limit: int | None = None) -> pd.DataFrame:
    """`limit` is for each cluster."""
    level = profiles.chosen
    rows = [
        (cluster, marker.attribute.name, *marker[-len(_FIGURES) :], contrast(marker))
        for cluster in range(level.k)
        for marker in level.markers(cluster, limit)
    ]
    types = {"cluster": np.int64, "attribute": str} | dict.fromkeys(_FIGURES, float)
    return pd.DataFrame(rows, columns=[*types, "description"]).astype(types)


def means(profiles: Profiles) -> pd.DataFrame:
    """A row for each cluster, and a column for each attribute."""
    level, catalog = profiles.chosen, profiles.catalog
    numbers = [*range(len(catalog))]
    if len(numbers) > _WHOLE_PROFILE:
        numbers = level.leading(PROFILE)[: 10 * _WHOLE_PROFILE]
    values = profiles.finder and profiles.finder.means(level.clusters, level.k, numbers)
    names = [catalog[number].name for number in numbers]
    return pd.DataFrame(values, pd.RangeIndex(level.k, name="cluster"), names)


def members(profiles: Profiles) -> pd.DataFrame:
    findings, level, rows = profiles.findings, profiles.chosen, []
    for cluster in range(level.k):
        roles = {
            "typical": level.typical[cluster],
            "outlier": level.outliers[cluster],
            "hub": level.hubs[cluster],
            "bridge": [node for node, _ in profiles.bridges(cluster)],
        }
        rows += [
            (cluster, role, node, findings.ids[node], findings.label(node), findings.snippet(node))
            for role, nodes in roles.items()
            for node in nodes
        ]
    return pd.DataFrame(rows, columns=["cluster", "role", "row", "node", "name", "snippet"])


def comparison(profiles: Profiles) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for groups, _, counts, _ in profiles.comparisons:
        entries = counts.sorted_indices().tocoo()
        shares = entries.data / profiles.chosen.sizes[entries.row]
        cells = zip(entries.row, entries.col, entries.data.astype(int), shares, strict=True)
        rows += [(groups.column, int(c), groups.names[at], n, share) for c, at, n, share in cells]
    return pd.DataFrame(rows, columns=["column", "cluster", "value", "count", "share"])


def results(profiles: Profiles) -> pd.DataFrame:
    """What is said of each node."""
    findings = profiles.findings

    def names(level: Level) -> np.ndarray:
        return np.array(level.names, object)[level.clusters]

    columns = {
        "cluster": findings.clusters,
        "cluster_name": names(profiles.chosen),
        "confidence": findings.confidence.astype(np.float64).round(6),
        "typicality": findings.typicality.astype(np.float64).round(6),
    }
    for k, level in ((k, profiles.levels[k]) for k in findings.levels):
        columns[f"k{k}"] = level.clusters
        columns |= {} if level.is_chosen else {f"k{k}_name": names(level)}
    return pd.DataFrame(columns)


def listing(level: Level) -> list[str]:
    """Lines of plain text, with the size and the name of the largest clusters."""
    shown, n_found = sorted(largest(level.sizes, _LISTED)), int(np.count_nonzero(level.sizes))
    width = len(f"{level.sizes.max():,}")
    lines = [f"{c:>4}  {level.sizes[c]:>{width},}  {level.names[c]}" for c in shown]
    return lines + [f"  and {n_found - len(shown):,} smaller ones"] * (n_found > len(shown))


def free_names(names: Iterable[str], taken: Iterable[object], prefix: str) -> list[str]:
    """Put the prefix before each name that is taken, in any letter case, until it is unique."""
    wanted, reserved = [*names], {str(name).casefold() for name in taken}
    own = {*wanted}
    found: dict[str, None] = {}
    for name in wanted:
        free = name
        while free.casefold() in reserved or free in found or (free != name and free in own):
            free = prefix + free
        found[free] = None
    return [*found]


def _described(findings: Findings, level: Level) -> pd.DataFrame:
    def profile(cluster: int) -> str:
        said = ((marker.attribute.name, contrast(marker)) for marker in level.markers(cluster))
        return APART.join(f"{name}: {text[0].lower()}{text[1:]}" for name, text in said)

    each = range(level.k)
    columns = {
        "cluster": each,
        "size": level.sizes,
        "name": level.names,
        "share": level.sizes / len(level.clusters),
        "profile": [*map(profile, each)],
        "typical": [_listed(findings, level.typical[cluster]) for cluster in each],
    }
    if findings.is_network:
        columns["hubs"] = [APART.join(map(findings.label, level.hubs[c])) for c in each]
    return pd.DataFrame(columns)


def _listed(findings: Findings, nodes: list[int]) -> str:
    parts = ((findings.label(node), findings.snippet(node)) for node in nodes)
    return APART.join(": ".join(filter(None, pair)) for pair in parts)
