"""What the trainer asks of anything that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast.nn import Batch


class Term(NamedTuple):
    """One term of a loss. `history_` records the value, and training minimizes the product.

    Attributes:
        weight: Its factor in the loss.
        value: A tensor with no dimensions, as a rule a mean over the nodes.
    """

    weight: float
    value: Tensor


Terms = dict[str, Term]
GUIDE = "guide"  # the name of the term that draws codes towards a warm start
Weights = dict[str, list[np.ndarray]]
# What each read-out would go by, the default first: codes if its name starts with "kmeans", and
# else soft assignments.
Views = dict[str, Tensor]
KMeans = Callable[[Tensor, int], Tensor]  # (this rank's points, K) -> the centers of all points


class Part(NamedTuple):
    """A network that is pretrained alone.

    Attributes:
        name: For the progress bar, which shows "pretraining the NAME".
        parameters: Those to train.
        terms: Gives its loss on a batch, as `Method.terms` does.
        in_batches: Whether a step takes `pretrain_batch_size` nodes, without their links.
        length: Its epochs for each of `pretrain_epochs`.
        is_warm: Whether its terms include `Method.warm_terms`.
    """

    name: str
    parameters: list[nn.Parameter]
    terms: Callable[[Batch], Terms]
    in_batches: bool = False
    length: float = 1
    is_warm: bool = False


class Trainable(nn.Module, ABC):
    """Networks and a loss.

    The trainer calls `prepare`, runs the `pretraining`, calls `start`, minimizes `terms`, and calls
    `finish`. `prepare`, `start` and `finish` get the whole graph, and run in eval mode without
    gradients. A checkpoint keeps `state_dict()`, so all that training changes must be a parameter
    or a buffer.
    """

    views: Views | None = None  # a callback that wants them sets a dictionary

    def prepare(self, batch: Batch) -> None:
        """Fit what is not learned by descent, on the whole graph and before pretraining."""

    def pretraining(self) -> list[Part]:
        """All that is pretrained, in order."""
        return []

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        """Get ready to train."""

    @abstractmethod
    def terms(self, batch: Batch) -> Terms:
        """Return a `Term` under each name, the same in every step. The loss is their sum."""

    def show(self, views: Views) -> None:
        """`terms` passes on what it has computed anyway, so that watching costs no second pass."""
        if self.views is not None:
            self.views.update({name: view.detach() for name, view in views.items()})

    def after_epoch(self, number: int) -> None:
        """Follows the steps of each epoch of training, counted from 1. It is never captured."""

    def restart_empty(self, batch: Batch) -> None:
        """Gets the whole graph every few epochs of training, and before `finish`."""

    def has_converged(self) -> bool:
        """Whether training should end before its last epoch."""
        return False

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        """Get ready to assign nodes."""

    def stored(self) -> Mapping[str, Sequence[Tensor]]:
        """Name the tensors that a model file keeps. By default, all parameters and buffers."""
        return {name: [tensor] for name, tensor in self.state_dict(keep_vars=True).items()}

    def weights(self) -> Weights:
        """What is `stored`, as arrays."""
        return {
            name: [tensor.numpy(force=True) for tensor in tensors]
            for name, tensors in self.stored().items()
        }

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        """The inverse of `weights`."""
        for name, tensors in self.stored().items():
            needed, found = ([tuple(x.shape) for x in side] for side in (tensors, weights[name]))
            if needed != found:
                raise ValueError(f"the weights of {name} have shapes {found}, but need {needed}")
            for tensor, values in zip(tensors, weights[name], strict=True):
                tensor.copy_(torch.from_numpy(values))


def shape_of(value: object) -> str:
    """Describe what a hook has returned, for an error."""
    if isinstance(value, tuple):
        return f"({', '.join(map(shape_of, value))})"
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    return type(value).__name__
