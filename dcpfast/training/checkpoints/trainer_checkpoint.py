"""The trainer's side: what an entry of the checkpoint holds, and how training goes on from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from dcpfast.core.graph import Graph
from dcpfast.training.adam import Adam
from dcpfast.training.checkpoints.file import Entry, active

History = dict[str, list[float]]

_PROBED_ROWS, _PROBED_COLUMNS, _ROUNDING = 16, 128, 0.01


class TrainerCheckpoint:
    """One call of the trainer, whose stages count from 0. Outside `checkpointing` it is idle."""

    def __init__(self, method: nn.Module, graph: Graph, rng: np.random.Generator) -> None:
        self._method, self._rng, self._checkpoint = method, rng, active.get()
        self._comm = graph.comm
        self._saved: Entry | None = None
        if self._checkpoint:
            self._inputs = _inputs(method, graph)
            self._saved = self._checkpoint.next_training(
                lambda entry: _are_alike(entry["inputs"], self._inputs)
            )

    def had_reached(self, stage: int) -> bool:
        return self._saved is not None and self._saved["stage"] >= stage

    @contextmanager
    def stage(
        self, stage: int, title: str, epochs: int, adam: Adam
    ) -> Iterator[tuple[History, Callable[[], None]]]:
        """Yield the history so far, and a function to call whenever it has grown by whole epochs.

        The saved values are copied in place, and before any step, so a capture sees them.
        """
        history, checkpoint = self._restore(stage, adam), self._checkpoint
        if checkpoint is None or len(history["total"]) >= epochs:
            yield history, lambda: None
            return

        def after_epochs() -> None:
            is_last = len(history["total"]) == epochs
            is_due = checkpoint.pace.is_due(is_last)
            is_stopping = self._comm.all_max(int(checkpoint.interrupts.is_waiting))
            if is_due or is_last or is_stopping:
                began = perf_counter()
                checkpoint.keep(self._entry(stage, title, history, None if is_last else adam))
                if is_stopping:
                    raise KeyboardInterrupt
                if is_due:
                    checkpoint.write()
                    checkpoint.pace.wrote(perf_counter() - began)

        checkpoint.pace.start()
        with checkpoint.interrupts.deferred():
            yield history, after_epochs

    def _entry(self, stage: int, title: str, history: History, adam: Adam | None) -> Entry:
        return {
            "inputs": self._inputs,
            "stage": stage,
            "title": title,
            "weights": {name: _copied(value) for name, value in self._method.state_dict().items()},
            "adam": adam and {name: [*map(_copied, part)] for name, part in adam.state().items()},
            "rng": self._rng.bit_generator.state,
            "history": {name: np.array(values) for name, values in history.items()},
        }

    def _restore(self, stage: int, adam: Adam) -> History:
        if (saved := self._saved) is None or saved["stage"] != stage:
            return {"total": []}
        self._method.load_state_dict({k: torch.from_numpy(v) for k, v in saved["weights"].items()})
        if saved["adam"]:
            adam.restore({k: [*map(torch.from_numpy, v)] for k, v in saved["adam"].items()})
        self._rng.bit_generator.state = saved["rng"]
        return {name: values.tolist() for name, values in saved["history"].items()}


def _copied(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", copy=True).numpy()


def _inputs(method: nn.Module, graph: Graph) -> dict[str, Any]:
    """Enough to notice another count of clusters, or eigenvectors that came out turned."""
    probe, n = np.zeros(0, np.float32), graph.comm.total_rows(graph.n_nodes)
    if not sp.issparse(graph.attributes):
        rows = np.arange(0, n, 1 + n // _PROBED_ROWS)
        picked = graph.comm.gather_rows(graph.attributes[:, :_PROBED_COLUMNS], rows)
        probe = _copied(torch.as_tensor(picked))
    shapes = {name: list(value.shape) for name, value in method.state_dict().items()}
    return {"shapes": shapes, "probe": probe}


def _are_alike(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if old["shapes"] != new["shapes"] or old["probe"].shape != new["probe"].shape:
        return False
    gap = np.abs(old["probe"] - new["probe"]).max(initial=0)
    return bool(gap <= _ROUNDING * np.abs(old["probe"]).max(initial=0))
