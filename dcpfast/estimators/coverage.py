"""Typicality for the methods that measure none: the default method's measure, on their attributes.

A network may map a strange row into the midst of a cluster, so its embedding is a poor witness.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from dcpfast.auto.reduction import Reduction
from dcpfast.auto.settings import Settings
from dcpfast.auto.typicality import Typicality
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.core.graph import Attributes
from dcpfast.estimators.auto import GraphClustering
from dcpfast.estimators.base import Estimator, computing_on
from dcpfast.estimators.inputs import attributes_of
from dcpfast.preprocessing.study import Study

_ROWS, _VALUES, _FEWEST_ROWS = 20_000, 2**24, 500  # in the sample


class Coverage(NamedTuple):
    """The commands store these fields with a model."""

    reduction: Reduction
    balls: Typicality

    @staticmethod
    def fit(model: Estimator, x: Any, study: Study) -> tuple[Coverage | None, np.ndarray | None]:
        """From the unpacked attributes of the fitted nodes. Also return their typicality."""
        if x is None or isinstance(model, GraphClustering):
            return None, None
        try:
            values, blank = _encoded(model, x, study, are_fitted=True)
        except MemoryError:  # the fit may have held only this rank's rows
            return None, None
        step = max(
            values.shape[0] // _ROWS, min(values.size // _VALUES, values.shape[0] // _FEWEST_ROWS)
        )
        some, settings = values[:: max(step, 1)], Settings()
        with computing_on(HOST):
            reduction = Reduction.of(some.copy(), np.random.default_rng(0), HOST, settings)
            reduced = reduction.apply(some)
            balls = Typicality.of_attributes(reduction, reduced, SINGLE_PROCESS, settings)
        coverage = Coverage(reduction, balls)
        return coverage, coverage._scores(values, blank)

    def typicality(self, model: Estimator, x: Any, study: Study) -> np.ndarray:
        """Of new nodes."""
        return self._scores(*_encoded(model, x, study, are_fitted=False))

    def state(self) -> dict[str, Any]:
        return {name: part._asdict() for name, part in self._asdict().items()}

    @staticmethod
    def restore(state: dict[str, Any]) -> Coverage:
        return Coverage(Reduction(**state["reduction"]), Typicality(**state["balls"]))

    def _scores(self, values: Attributes, blank: np.ndarray | None) -> np.ndarray:
        with computing_on(HOST):
            return 1 / (1 + self.balls.remoteness(self.reduction.apply(values), blank, None))


def _encoded(
    model: Estimator, x: Any, study: Study, are_fitted: bool
) -> tuple[Any, np.ndarray | None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown when the model took these rows
        matrix, blank = model._new_columns(x, study, are_fitted)
    return attributes_of(matrix, SINGLE_PROCESS), blank
