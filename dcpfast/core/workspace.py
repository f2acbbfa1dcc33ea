"""What the steps of one stage of training share: a precision, and on the CPU their memory.

Every step needs the same arrays. torch hands large ones back to the system, and to fault their
pages in again takes longer than most of the kernels that fill them. On a GPU, torch reuses them.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

# The dtype of dense products. None leaves that of the parameters alone.
PRECISIONS = {"fp32": None, "tf32": None, "bf16": torch.bfloat16}
_LEAST_BYTES = 2**16  # malloc reuses smaller arrays well enough
_NEW_ROOM, _MOST_ROOM = 1.1, 1.25
ALIGNMENT = 64  # torch's own; how a matrix product rounds can depend on it

_active: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


class _Block:
    """Memory that is free again once no tensor holds it."""

    def __init__(self, size: int) -> None:
        self.size = size
        memory = np.empty(size + ALIGNMENT, np.uint8)
        self._memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
        self._loan = weakref.ref(self._memory[:])

    @property
    def is_free(self) -> bool:
        return self._loan() is None

    def lend(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        used = self._memory[: math.prod(shape) * dtype.itemsize]
        array = used.reshape(*shape[:-1], -1)  # the tensor's storage keeps this alive
        self._loan = weakref.ref(array)
        return torch.from_numpy(array).view(dtype)


class Workspace:
    def __init__(self, precision: str, reuses_memory: bool) -> None:
        self.dense_dtype, self.reuses_memory = PRECISIONS[precision], reuses_memory
        self.takes_tf32 = precision == "tf32"
        self._blocks: list[_Block] = []

    @contextmanager
    def activated(self) -> Iterator[None]:
        """In this block it is the allocator of `empty`, which registered ops cannot be handed."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def close(self) -> None:
        self._blocks.clear()

    def free_block(self, size: int) -> _Block:
        """Batches differ a little in size, so blocks have room to spare. Unused pages are free."""
        fitting = (block for block in self._blocks if size <= block.size <= size * _MOST_ROOM)
        if not (block := next((block for block in fitting if block.is_free), None)):
            self._blocks.append(block := _Block(int(size * _NEW_ROOM)))
        return block


def reusing_memory(device: torch.device) -> AbstractContextManager[None]:
    """For a loop outside of training, which needs the same arrays in every turn."""
    return Workspace("fp32", reuses_memory=device.type == "cpu").activated()


def active() -> Workspace | None:
    return _active.get()


def empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty`, from the active workspace if there is one."""
    workspace, dtype = active(), dtype or like.dtype
    if workspace and workspace.reuses_memory:
        size = math.prod(shape) * dtype.itemsize
        if size >= _LEAST_BYTES:
            return workspace.free_block(size).lend(shape, dtype)
    return like.new_empty(shape, dtype=dtype)


def empty_like(matrix: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """That of a transposed matrix is transposed too."""
    if matrix.is_contiguous():
        return empty(matrix, *matrix.shape, dtype=dtype)
    return empty(matrix, *matrix.T.shape, dtype=dtype).T


def converted(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    return matrix if matrix.dtype == dtype else empty_like(matrix, dtype).copy_(matrix)
