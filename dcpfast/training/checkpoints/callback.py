"""The trainer's side: what an entry of the checkpoint holds, and how training goes on from it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.training.callbacks import Callback, Stage
from dcpfast.training.checkpoints.file import Checkpoint, Entry

_PROBED_ROWS, _PROBED_COLUMNS, _ROUNDING = 16, 128, 0.01


class TrainerCheckpoint(Callback):
    """Keeps one training in the checkpoint, under its name, and skips what that already has."""

    def __init__(self, checkpoint: Checkpoint, name: str, rng: np.random.Generator) -> None:
        self._checkpoint, self._name, self._rng = checkpoint, name, rng
        self._saved: Entry | None = None

    def restores(self, number: int) -> bool:
        return self._saved is not None and self._saved["stage"] == number

    @contextmanager
    def around(self, stage: Stage) -> Iterator[None]:
        if stage.number == 0:
            self._inputs = _inputs(stage)
            self._saved = self._matching_entry()
        if self._saved and self._saved["stage"] > stage.number:
            stage.epochs = 0
        elif self._saved and self._saved["stage"] == stage.number:
            self._restore(stage, self._saved)
        self._checkpoint.interval.start()
        with self._checkpoint.interrupts.deferred():
            yield

    def after_epochs(self, stage: Stage) -> None:
        checkpoint, is_last = self._checkpoint, stage.done == stage.epochs
        is_due = checkpoint.interval.is_due(is_last)
        is_stopping = stage.step.loader.whole.comm.all_max(int(checkpoint.interrupts.is_waiting))
        if is_due or is_last or is_stopping:
            began = perf_counter()
            checkpoint.keep(self._name, self._entry(stage, is_last))
            if is_stopping:
                raise KeyboardInterrupt
            if is_due:
                checkpoint.write()
                checkpoint.interval.wrote(perf_counter() - began)

    def _matching_entry(self) -> Entry | None:
        trainings = self._checkpoint.trainings
        if self._name in trainings and not _are_alike(
            trainings[self._name]["inputs"], self._inputs
        ):
            warnings.warn(
                "The steps before training give other results than when the checkpoint was "
                "written, as they can on another machine, so this training starts over.",
                stacklevel=1,
            )
            while self._name in trainings:  # and so do those that followed from it
                trainings.popitem()
        return trainings.get(self._name)

    def _entry(self, stage: Stage, is_last: bool) -> Entry:
        adam = {} if is_last else stage.step.adam.state()
        return {
            "inputs": self._inputs,
            "stage": stage.number,
            "title": stage.title,
            "weights": {name: _copied(value) for name, value in stage.method.state_dict().items()},
            "adam": {name: [*map(_copied, part)] for name, part in adam.items()},
            "rng": self._rng.bit_generator.state,
            "history": {name: np.array(values) for name, values in stage.history.items()},
        }

    def _restore(self, stage: Stage, saved: Entry) -> None:
        """The values are copied in place, and before any step, so a CUDA graph sees them."""
        weights = {name: torch.from_numpy(values) for name, values in saved["weights"].items()}
        known, device = stage.method.state_dict(), stage.step.loader.whole.device
        for name, tensor in weights.items():
            if name not in known or known[name].shape != tensor.shape:  # training has made it so
                path, _, leaf = name.rpartition(".")
                stage.method.get_submodule(path).register_buffer(leaf, tensor.to(device, copy=True))
        stage.method.load_state_dict(weights)
        if adam := saved["adam"]:
            stage.step.adam.restore({k: [*map(torch.from_numpy, v)] for k, v in adam.items()})
        self._rng.bit_generator.state = saved["rng"]
        stage.history = {name: values.tolist() for name, values in saved["history"].items()}


def _copied(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", copy=True).numpy()


def _inputs(stage: Stage) -> dict[str, Any]:
    """Enough to notice another count of clusters, or eigenvectors that came out turned."""
    probe, (x, links, _) = np.zeros(0, np.float32), stage.step.loader.whole.graph
    if not sp.issparse(x):
        rows = np.arange(0, links.n_nodes, 1 + links.n_nodes // _PROBED_ROWS)
        probe = _copied(torch.as_tensor(links.comm.gather_rows(x[:, :_PROBED_COLUMNS], rows)))
    shapes = {name: list(value.shape) for name, value in stage.method.state_dict().items()}
    return {"shapes": shapes, "probe": probe}


def _are_alike(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if old["shapes"] != new["shapes"] or old["probe"].shape != new["probe"].shape:
        return False
    gap = np.abs(old["probe"] - new["probe"]).max(initial=0)
    return bool(gap <= _ROUNDING * np.abs(old["probe"]).max(initial=0))
