"""The map in the whole numbers of a picture: its dots, its links and the clusters' tags."""

from functools import cached_property
from math import dist

import numpy as np

from dcpfast.core.groups import largest, members_of
from dcpfast.explanation.findings import Findings
from dcpfast.explanation.profiles import Level

_MARGIN = 45
_TAGS, _TAG_SIZE, _TAG_CANDIDATES = 40, 28, 300  # a tag is a cluster's number on the map
MAX_LINES = 3000

Spot = tuple[int, int, int]  # a node or a cluster, x and y


class Map:
    """y grows downwards."""

    width, height = 1000, 700

    def __init__(self, findings: Findings) -> None:
        self._findings, self._sample = findings, findings.map.sample
        places = findings.map.sample_places
        self._frame = np.array([self.width, self.height])
        self._middle = (places.min(axis=0) + places.max(axis=0)) / 2
        self._scale = (np.ptp(places, axis=0) / (self._frame - 2 * _MARGIN)).max() or 1
        self._places = self.places_of(self._sample)

    def places_of(self, nodes: np.ndarray) -> np.ndarray:
        centered = self._findings.map.places_of(nodes) - self._middle
        return np.rint(centered * [1, -1] / self._scale + self._frame / 2).astype(int)

    @cached_property
    def clouds(self) -> list[tuple[int, list[Spot]]]:
        """Each cluster's dots. The largest comes first, so that it hides no small one."""
        clusters = self._findings.clusters
        sizes = np.bincount(clusters)
        dots = np.c_[self._sample, self._places]
        own = members_of(clusters[self._sample], len(sizes))
        shown = (cluster for cluster in largest(sizes, len(sizes)) if len(own[cluster]))
        return [(cluster, [*map(tuple, dots[own[cluster]].tolist())]) for cluster in shown]

    @cached_property
    def lines(self) -> list[list[int]]:
        """The x and y of both ends of a network's links, or of a random sample of them."""
        links = self._findings.links
        if not self._findings.is_network:
            return []
        entries = np.random.default_rng(0).choice(links.nnz, min(links.nnz, 2 * MAX_LINES), False)
        ends = np.c_[links.indptr.searchsorted(entries, "right") - 1, links.indices[entries]]
        ends = ends[ends[:, 0] < ends[:, 1]][:MAX_LINES]
        return self.places_of(ends.ravel()).reshape(-1, 4).tolist()

    def tags(self, level: Level) -> list[Spot]:
        """For the largest clusters, where there is room."""
        clusters = level.clusters[self._sample]
        found: list[Spot] = []
        for cluster in largest(level.sizes, _TAGS):
            if (own := clusters == cluster).any():
                place = _tag_place(self._places[own])
                if all(dist(place, other) >= _TAG_SIZE for _, *other in found):
                    found.append((cluster, *place))
        return found


def _tag_place(places: np.ndarray) -> tuple[int, int]:
    """Take the medoid, which is on the cloud even if that is split. Go above a small cloud."""
    some = places[:: 1 + len(places) // _TAG_CANDIDATES]
    points = some @ [1, 1j]
    x, y = some[abs(points[:, None] - points).sum(axis=1).argmin()].tolist()
    is_small = np.median(abs(points - complex(x, y))) < _TAG_SIZE / 2
    return x, y - _TAG_SIZE * int(is_small)
