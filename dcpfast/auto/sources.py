"""Decides whether to go by the attributes, the links, or both."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dcpfast.auto.structure import (
    Communities,
    a_column_has_gaps,
    columns_form_clusters,
    link_strength,
)
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes

USES = ("auto", "both", "attributes", "links")
# The strengths at which links begin to count beside nearest neighbors, and then count alone.
_WEAK, _STRONG = 0.05, 0.5
_CLEAR = 0.5  # the strength from which links have communities of their own
_FEW_NODES = 50  # with fewer, no test can tell
_WEIGHED_ENTRIES = 2**20  # for the median weight


class Sources(NamedTuple):
    uses_attributes: bool
    link_share: float  # of the graph's weight. Nearest neighbors have the rest

    @property
    def name(self) -> str:
        return "links" if not self.uses_attributes else "both" if self.link_share else "attributes"


ONLY = {"both": Sources(True, 1), "attributes": Sources(True, 0), "links": Sources(False, 1)}


class Evidence:
    """What the data says about itself. Each measure is taken only if a decision needs it.

    Args:
        x, h: The attributes, and their reduced unit rows. None if they are missing or constant.
        links: Those that the user gave, if any.
    """

    def __init__(
        self,
        x: Attributes | None,
        h: Tensor | None,
        links: Adjacency | None,
        n_clusters: int,
        rng: np.random.Generator,
        comm: Communicator,
    ) -> None:
        self._x, self._h, self._n_clusters = x, h, n_clusters
        self._rngs, self._comm = rng.spawn(4), comm
        self._links = None if links is None else _tempered(links, comm)
        counts = [] if links is None else [links.n_nodes]
        counts += [] if h is None else [comm.all_reduce(len(h))]
        self._is_small = any(count < _FEW_NODES for count in counts)

    @cached_property
    def link_strength(self) -> float | None:
        if self._h is None or self._links is None:
            return None
        return self._comm.broadcast(link_strength(self._h, self._links, self._rngs[0], self._comm))

    @cached_property
    def _columns_form_clusters(self) -> bool:
        if self._x is None or self._h is None:
            return False
        found = columns_form_clusters(self._x, self._rngs[1], self._h.device, self._comm)
        return self._comm.broadcast(found)

    @cached_property
    def attributes_have_clusters(self) -> bool:
        if self._x is None or self._h is None:
            return False
        return self._columns_form_clusters or self._comm.broadcast(
            a_column_has_gaps(self._x, self._rngs[3], self._h.device, self._comm)
        )

    @cached_property
    def communities(self) -> Communities | None:
        if self._links is None:
            return None
        communities = Communities.of(self._links, self._n_clusters, self._rngs[2], self._comm)
        return communities if self._comm.broadcast(communities.strength) >= _CLEAR else None

    def sources(self) -> Sources:
        if self._links is None:
            return ONLY["attributes"]
        if self._h is None or self.link_strength is None:
            return ONLY["links"]
        if self.link_strength >= _STRONG or self._is_small:
            return ONLY["both"]
        if not self._columns_form_clusters and self.communities:
            is_explained = self.communities.explain(self._h, self._links, self._comm)
            return ONLY["links" if self._comm.broadcast(is_explained) else "both"]
        if not self.attributes_have_clusters and self.link_strength > _WEAK:
            return ONLY["both"]  # since their nearest neighbors would be noise
        return Sources(True, max(0, self.link_strength - _WEAK) / (_STRONG - _WEAK))

    def shows_clusters(self) -> bool:
        return (
            self._is_small
            or (self.link_strength or 0) > _WEAK
            or self.attributes_have_clusters
            or self.communities is not None
        )


def _tempered(links: Adjacency, comm: Communicator) -> Adjacency:
    """Put uneven weights on a log scale, or one heavy link would be all the evidence."""
    if links.is_unweighted(comm):
        return links
    entries = comm.all_reduce(links.nnz)
    some = comm.gather_rows(links.weights, np.arange(0, entries, 1 + entries // _WEIGHED_ENTRIES))
    return links.reweighted((links.weights / np.median(to_host(some))).log1p_())
