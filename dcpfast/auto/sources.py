"""Decides whether to go by the attributes, the links, or both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dcpfast.auto.attribute_tests import a_column_has_gaps, columns_form_clusters
from dcpfast.auto.link_tests import Communities, link_strength
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.graph import Attributes
from dcpfast.core.sampling import gather_sample


class Sources(NamedTuple):
    uses_attributes: bool
    link_share: float  # of the graph's weight. Nearest neighbors have the rest

    @property
    def name(self) -> str:
        return "links" if not self.uses_attributes else "both" if self.link_share else "attributes"


ONLY = {"both": Sources(True, 1), "attributes": Sources(True, 0), "links": Sources(False, 1)}


@dataclass
class Evidence:
    """What the data says about itself, alike on all ranks. A test runs only if it is asked for."""

    x: Attributes | None
    h: Tensor | None  # the reduced unit rows. None if the attributes are missing or constant
    links: Adjacency | None  # those that the user gave, with damped weights
    n_clusters: int
    rngs: list[np.random.Generator]  # one for each of the four tests
    settings: Settings
    comm: Communicator

    @cached_property
    def is_small(self) -> bool:
        n_rows = self.links.n_rows if self.links else 0 if self.h is None else len(self.h)
        return self.comm.total_rows(n_rows) < self.settings.few_nodes

    @cached_property
    def link_strength(self) -> float | None:
        if self.h is None or self.links is None:
            return None
        return self.comm.broadcast(link_strength(self.h, self.links, self.rngs[0], self.settings))

    @cached_property
    def columns_form_clusters(self) -> bool:
        return self._on_sample(columns_form_clusters, self.rngs[1])

    @cached_property
    def attributes_have_clusters(self) -> bool:
        return self.columns_form_clusters or self._on_sample(a_column_has_gaps, self.rngs[3])

    @cached_property
    def communities(self) -> Communities | None:
        if self.links is None:
            return None
        found = Communities.of(self.links, self.n_clusters, self.rngs[2], self.settings)
        is_clear = self.comm.broadcast(found.strength >= self.settings.clear_communities)
        return found if is_clear else None

    @cached_property
    def communities_explain_agreement(self) -> bool:
        if self.h is None or self.links is None or self.communities is None:
            return False
        return self.comm.broadcast(self.communities.explain(self.h, self.links, self.settings))

    def _on_sample(self, test: Callable[..., bool], rng: np.random.Generator) -> bool:
        if self.h is None:
            return False
        some = gather_sample(self.x, self.settings.probe_rows, rng, self.comm)
        return self.comm.broadcast(test(some, rng, self.h.device, self.settings))


def choose_sources(evidence: Evidence, settings: Settings) -> Sources:
    if settings.use in ("both", "attributes") and evidence.h is None:
        raise ValueError(f"use={settings.use!r} needs attributes that differ between nodes")
    if settings.use in ("both", "links") and evidence.links is None:
        raise ValueError(f"use={settings.use!r} needs links")
    if settings.use != "auto":
        return ONLY[settings.use]
    if (strength := evidence.link_strength) is None:
        return ONLY["attributes" if evidence.links is None else "links"]
    weak, strong = settings.weak_links, settings.strong_links
    if strength >= strong or evidence.is_small:
        return ONLY["both"]
    if not evidence.columns_form_clusters and evidence.communities:
        return ONLY["links" if evidence.communities_explain_agreement else "both"]
    if not evidence.attributes_have_clusters and strength > weak:
        return ONLY["both"]  # since their nearest neighbors would be noise
    return Sources(True, max(0, strength - weak) / (strong - weak))


def shows_clusters(evidence: Evidence, settings: Settings) -> bool:
    return (
        evidence.is_small
        or (evidence.link_strength or 0) > settings.weak_links
        or evidence.attributes_have_clusters
        or evidence.communities is not None
    )
