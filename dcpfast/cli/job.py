"""What the options of `train` ask for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dcpfast.cli.options import as_typed
from dcpfast.cli.own_method import imported_method
from dcpfast.core.metrics import UNLABELLED
from dcpfast.datasets import read_named
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.custom import CustomEstimator, estimator_class
from dcpfast.estimators.deep import AttributeEstimator
from dcpfast.io.dataset import Dataset, Request
from dcpfast.preprocessing.columns.base import is_frame


@dataclass(frozen=True)
class Job:
    data: str
    request: Request  # less what the estimator's settings decide
    method: str
    preset: str | None
    settings: dict[str, Any]  # the estimator parameters that the user gave
    assignments: tuple[str, ...]  # those of --set, as they were typed
    out: Path | None
    resume: bool
    overwrite: bool
    report: bool
    exports: tuple[Path, ...]
    quiet: bool
    command: str  # the line that repeats the run

    def estimator(self) -> Estimator:
        """It imports a user's method, so it is not for a job that a run has recorded."""
        kind = class_of_method(self.method)
        known = kind().get_params()
        given = self.settings
        if issubclass(kind, CustomEstimator):
            given = as_typed(given, self.assignments, kind._OWN)
        for name in sorted(given.keys() - known.keys()):
            owners = [method for method, other in METHODS.items() if name in other().get_params()]
            hint = f". It belongs to --method {', '.join(owners)}" if owners else ""
            raise ValueError(
                f"{self.method} has no setting {name!r}; it has {', '.join(known)}{hint}"
            )
        settings: dict[str, Any] = {"random_state": 0, "verbose": not self.quiet} | given
        kind._check_settings(settings)
        if self.preset is None:
            return kind(**settings)
        if not issubclass(kind, AttributeEstimator):
            raise ValueError(f"{self.method} has no presets; choose a paper's method with --method")
        return kind.from_preset(self.preset, **settings)

    def read(self, model: Estimator, n_ranks: int) -> Dataset:
        takes_batches = model._takes_batches and model.get_params()["batch_size"]
        mapped = n_ranks > 1 or bool(takes_batches)
        request = replace(self.request, knn=model.knn, study=model._study_options, mapped=mapped)
        return read_named(self.data, request)

    def estimator_for(self, data: Dataset) -> Estimator:
        """With the settings that the options leave to the data."""
        model = self.estimator()
        if is_frame(data.attributes) and model.scale == "auto":
            model.scale = True  # the same for a table, and what its checkpoints and run.json have
        if "n_clusters" not in self.settings:
            model.n_clusters = _count_classes(data) or "auto"
        return model


def class_of_method(method: str) -> type[Estimator]:
    if ":" in method:
        return estimator_class(imported_method(method))
    return METHODS[method]


def _count_classes(data: Dataset) -> int | None:
    """This count is all that training takes from the labels."""
    if data.labels is None or not data.labels_set_k or (data.labels == UNLABELLED).all():
        return None
    if data.labels.max() == 0:
        raise ValueError(
            f"the labels of {data.name} have one class (-1 means no label): give the number of "
            "clusters with -k"
        )
    return int(data.labels.max()) + 1
