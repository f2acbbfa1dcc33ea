"""Describes the clusters of each level. Each part is computed when it is first needed."""

from __future__ import annotations

from functools import cached_property
from itertools import chain

import numpy as np

from dcpfast.core.groups import largest, members_of
from dcpfast.estimators.inspection import UNFIT
from dcpfast.explanation.attributes import Catalog
from dcpfast.explanation.comparison import Comparison
from dcpfast.explanation.findings import Findings
from dcpfast.explanation.formats import clip
from dcpfast.explanation.markers import Marker, MarkerFinder, Ranking
from dcpfast.explanation.members import LISTED, from_centers, lowest
from dcpfast.explanation.names import CANDIDATES, cluster_names
from dcpfast.explanation.network import Flows, bridged

PROFILE = 6  # the markers that sum a cluster up
_HUBS_IN_A_NAME = 3


class Profiles:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.catalog = findings, Catalog(findings.attributes)
        k, batches = findings.summary["n_clusters"], findings.study.batches
        levels = dict(sorted((findings.levels | {k: findings.clusters}).items()))
        self.finder = None
        if len(self.catalog):
            codes = batches.codes if batches else None
            self.finder = MarkerFinder(self.catalog, levels.values(), codes)
        self.levels = {count: Level(self, clusters, count) for count, clusters in levels.items()}
        self.chosen = self.levels[k]

    @cached_property
    def flows(self) -> Flows:
        """Between the chosen clusters."""
        return Flows.of(self.findings.links, self.chosen.clusters, self.chosen.k)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        level = self.chosen
        return [Comparison.of(column, level.clusters, level.k) for column in self.findings.compared]

    def degree(self, node: int) -> int:
        return int(np.diff(self.findings.links.indptr[node : node + 2])[0])

    def bridges(self, cluster: int) -> list[tuple[int, int]]:
        """The members with the most links to other clusters, and where each mostly leads."""
        if not self.findings.is_network:
            return []
        members = self.chosen.members[cluster]
        nodes = members[largest(self.flows.leaving[members], LISTED)].tolist()
        others = bridged(self.findings.links, self.chosen.clusters, nodes)
        return [*zip(nodes, others, strict=True)]


class Level:
    """The clusters of one count. Some may be empty, where the nodes are new to the model."""

    def __init__(self, profiles: Profiles, clusters: np.ndarray, k: int) -> None:
        self._profiles, self._findings = profiles, profiles.findings
        self.clusters, self.k, self.sizes = clusters, k, np.bincount(clusters, minlength=k)

    @property
    def is_chosen(self) -> bool:
        return self is self._profiles.chosen

    @cached_property
    def members(self) -> list[np.ndarray]:
        return members_of(self.clusters, self.k)

    @cached_property
    def names(self) -> list[str]:
        if trained := self._findings.trained:
            return [*trained.names]
        markers = [self.markers(cluster, CANDIDATES) for cluster in range(self.k)]
        return cluster_names(markers, self._plain_name)

    @cached_property
    def confidence(self) -> np.ndarray:
        """The mean of each cluster's members. It is only known for the chosen level."""
        totals = np.bincount(self.clusters, self._findings.confidence, self.k)
        return totals / np.where(self.sizes > 0, self.sizes, np.nan)

    def markers(self, cluster: int, limit: int | None = PROFILE) -> list[Marker]:
        finder = self._profiles.finder
        return [*finder.markers(self._rankings[cluster], limit)] if finder else []

    def leading(self, each: int) -> list[int]:
        """The numbers of up to so many markers of each cluster, without repeats."""
        markers = (marker for cluster in range(self.k) for marker in self.markers(cluster, each))
        return [*dict.fromkeys(marker.number for marker in markers)]

    @cached_property
    def typical(self) -> list[list[int]]:
        """Like the next two, some nodes of each cluster."""
        distances = from_centers(self._findings.embedding, self.clusters, self.sizes)
        fits = self._findings.typicality >= UNFIT
        return [lowest(self._findings, own[fits[own]], distances) for own in self.members]

    @cached_property
    def outliers(self) -> list[list[int]]:
        """The least typical members, less those that stand for a small cluster."""
        is_other = np.ones(len(self.clusters), bool)
        is_other[[*chain(*self.typical)]] = False
        findings = self._findings
        return [lowest(findings, own[is_other[own]], findings.typicality) for own in self.members]

    @cached_property
    def hubs(self) -> list[list[int]]:
        if not self._findings.is_network:
            return [[] for _ in self.members]
        strengths = self._profiles.flows.strengths
        return [own[largest(strengths[own], LISTED)].tolist() for own in self.members]

    def _plain_name(self, cluster: int) -> str:
        hubs = [clip(self._findings.label(hub), 24) for hub in self.hubs[cluster][:_HUBS_IN_A_NAME]]
        return f"around {', '.join(hubs)}" if hubs else f"cluster {cluster}"

    @cached_property
    def _rankings(self) -> list[Ranking]:
        assert self._profiles.finder is not None
        return self._profiles.finder.rankings(self.clusters, self.k)
