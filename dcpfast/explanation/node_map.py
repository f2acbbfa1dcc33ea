"""A place in two dimensions for every node. A sample is laid out, and the rest follow it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcpfast.core.groups import members_of
from dcpfast.core.mapped import slices
from dcpfast.explanation.layout import neighbor_layout, principal_plane

MAP_NODES = 5000
_MIN_PER_CLUSTER = 20  # so that a small cluster does not vanish from the sample
_ANCHORS, _LISTS = 128, 3  # a sampled node is on the lists of this many anchors, the nearest
_NEIGHBORS = 4
_BLOCK = 2**10  # nodes at a time


@dataclass(frozen=True)
class NodeMap:
    """Each part is computed when it is first needed. The clusters only choose samples."""

    embedding: np.ndarray  # (N, d)
    clusters: np.ndarray  # (N,) from 0

    @cached_property
    def sample(self) -> np.ndarray:
        """A few nodes of each cluster, and the rest in proportion to the sizes."""
        sizes, rng = np.bincount(self.clusters), np.random.default_rng(0)
        if sizes.sum() <= MAP_NODES:
            return np.arange(sizes.sum())
        least = np.minimum(sizes, min(_MIN_PER_CLUSTER, MAP_NODES // int((sizes > 0).sum())))
        rest = sizes - least
        bounds = np.cumsum(rest) * (MAP_NODES - least.sum()) // rest.sum()  # for an exact total
        counts = least + np.diff(bounds, prepend=0)
        pairs = zip(members_of(self.clusters, len(sizes)), counts, strict=True)
        return np.sort(np.concatenate([rng.choice(nodes, n, replace=False) for nodes, n in pairs]))

    @cached_property
    def sample_places(self) -> np.ndarray:
        """Turned so that their long side lies along the first axis."""
        return principal_plane(neighbor_layout(self.embedding[self.sample]))

    @cached_property
    def places(self) -> np.ndarray:
        """(N, 2) in float32, in time and memory linear in N."""
        return self.places_of(np.arange(len(self.clusters), dtype=np.int32))

    def places_of(self, nodes: np.ndarray) -> np.ndarray:
        is_sampled = np.isin(nodes, self.sample)
        places = (
            np.empty((len(nodes), 2), np.float32) if is_sampled.all() else self._following(nodes)
        )
        places[is_sampled] = self.sample_places[self.sample.searchsorted(nodes[is_sampled])]
        return places

    def _following(self, nodes: np.ndarray) -> np.ndarray:
        """Put each node among its nearest sampled ones, found on the list of its nearest anchor."""
        center = np.median(self.embedding[self.sample], axis=0)
        points = self.embedding[self.sample] - center
        drawn = np.random.default_rng(0).permutation(len(points))[:_ANCHORS]
        rare = np.unique(self.clusters[self.sample], return_index=True)[1][-_ANCHORS:]
        anchors = np.unique(points[np.r_[drawn, rare]], axis=0)  # or a small cluster may have none
        lists = _nearest(anchors, points, _LISTS)
        anchors = anchors[np.unique(lists)]  # rounding can leave one of two alike with no list
        lists = np.unique(lists, return_inverse=True)[1].reshape(lists.shape)
        parts = (self.embedding[nodes[part]] - center for part in slices(len(nodes), _BLOCK))
        homes = np.concatenate([_nearest(anchors, part, 1)[:, 0] for part in parts])
        places = np.empty((len(nodes), 2), np.float32)
        for anchor, own in enumerate(members_of(homes, len(anchors))):
            listed = (lists == anchor).any(axis=1)
            known, known_places = points[listed], self.sample_places[listed]
            for part in slices(len(own), _BLOCK):
                queries = self.embedding[nodes[own[part]]] - center
                places[own[part]] = _among(known, known_places, queries)
        return places


def _among(points: np.ndarray, places: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Average the nearest points' places. Those far from the nearest's would lead into a gap."""
    found = _nearest(points, queries, _NEIGHBORS)
    gaps, near = points[found] - queries[:, None], places[found]
    squares = np.einsum("ijk,ijk->ij", gaps, gaps, dtype=np.float64) + np.finfo(np.float32).tiny
    weights = (squares * (1 + ((near - near[:, :1]) ** 2).sum(axis=2))) ** -2
    return np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), near)


def _nearest(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Number the k nearest points of each query in order, or all if they are fewer."""
    scores = queries @ points.T
    scores -= np.einsum("ij,ij->i", points, points) / 2
    rows, found = np.arange(len(queries)), []
    for _ in range(min(k, len(points))):  # for so few, faster than a partition
        found.append(scores.argmax(axis=1))
        scores[rows, found[-1]] = -np.inf
    return np.stack(found, axis=1)
