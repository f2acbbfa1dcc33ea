"""What the baselines on SCGC's autoencoder share."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcpfast.estimators.baselines.presets import NEIGHBORS, SLOW, presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.memory_estimate import Load


@dataclass(repr=False, eq=False, kw_only=True)
class OnAutoencoder(DeepEstimator):
    hidden: int | Sequence[int] = (500, 500, 2000)

    _PRESETS, _LOAD = presets(NEIGHBORS, SLOW), Load(stacks=2, layers=2, attributes=3, pairs=0)
