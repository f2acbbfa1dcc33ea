"""Leaves out of a step's products the units that a ReLU has silenced for every node.

They add only zeros to each sum, and in a trained wide layer they can be the majority.
"""

from typing import TypeAlias

import torch
from torch import Tensor

from dcpfast.core.workspace import empty_like

Units: TypeAlias = Tensor | None  # the numbers of those that stay; None for all

_LEAST_ROWS = 1024  # with fewer, gathering the weights takes as long as it saves
_LEAST_SAVING = 100  # multiplications for each value: about the cost of finding and moving it
_PROBED_ROWS, _MULTIPLE, _BLOCK = 128, 16, 2**17


def live_units(h: Tensor, work: int) -> Units:
    """`work` is the number of multiplications that each value of the ReLU's output `h` causes."""
    if not h.is_cpu or len(h) < _LEAST_ROWS or work <= _LEAST_SAVING:  # a GPU's shapes are captured
        return None
    for rows in (h[:_PROBED_ROWS], h):
        is_dead = rows.amax(dim=0) == 0  # so a NaN lives
        if int(is_dead.sum()) * work < _LEAST_SAVING * len(is_dead):
            return None
    count = (int((~is_dead).sum()) // _MULTIPLE + 1) * _MULTIPLE
    return is_dead.argsort(stable=True)[:count].sort().values


def narrow_(h: Tensor, units: Units) -> Tensor:
    """`h[:, units]`, in the memory of the contiguous `h`."""
    if units is None:
        return h
    out, rows = h.view(-1)[: len(h) * len(units)].view(len(h), -1), 1 + _BLOCK // h.shape[1]
    for start in range(0, len(h), rows):
        out[start : start + rows] = h[start : start + rows].index_select(1, units)
    return out


def picked(weight: Tensor, inputs: Units, outputs: Units) -> Tensor:
    if inputs is None and outputs is None:
        return weight
    if not weight.is_contiguous():
        return picked(weight.T.contiguous(), outputs, inputs).T
    weight = weight if inputs is None else weight.index_select(0, inputs)
    return weight if outputs is None else weight.index_select(1, outputs)


def spread(part: Tensor, weight: Tensor, inputs: Units, outputs: Units) -> Tensor:
    """Put what `picked` took back in its places, among zeros."""
    if inputs is None and outputs is None:
        return part
    whole = empty_like(weight).zero_()
    rows, columns = (
        torch.arange(size, device=part.device) if units is None else units
        for size, units in zip(weight.shape, (inputs, outputs), strict=True)
    )
    return whole.index_put_((rows[:, None], columns), part)
