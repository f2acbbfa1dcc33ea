"""A data set as methods see it."""

from __future__ import annotations

from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.sparse import SparseMatrix, from_checked, to_dense

Attributes: TypeAlias = np.ndarray | sp.csr_array


class Graph:
    """Checked attributes and links. Each form of them is built on first use, and kept.

    Args:
        attributes: (N, F). Their dtype is the one that training runs in.
        links: (N, N) symmetric weights with an empty diagonal, or None for no links.
    """

    def __init__(
        self,
        attributes: Attributes,
        links: sp.csr_array | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self._attributes, self._links, self._device = attributes, links, device
        self.n_nodes, self.n_attributes = attributes.shape

    def batch(self, rows: np.ndarray) -> Graph:
        """These nodes, without their links."""
        return Graph(self._attributes[rows], None, self._device)

    @cached_property
    def x(self) -> Tensor | SparseMatrix:
        if sp.issparse(self._attributes):
            return from_checked(self._attributes).to(self._device)
        # A copy, because how a matrix product rounds can depend on the alignment of its buffers.
        return torch.tensor(self._attributes, device=self._device)

    @cached_property
    def dense_x(self) -> Tensor:
        if isinstance(self.x, Tensor):
            return self.x
        return to_dense(self.x, getattr(torch, self._attributes.dtype.name))

    @cached_property
    def row_normalized(self) -> SparseMatrix:
        return from_checked(self._weights).normalized("row").to(self._device)

    @cached_property
    def symmetric_normalized(self) -> SparseMatrix:
        return from_checked(self._weights).normalized("symmetric").to(self._device)

    @cached_property
    def binary(self) -> SparseMatrix:
        return from_checked(self._weights.sign()).to(self._device)

    @property
    def _weights(self) -> sp.csr_array:
        return sp.csr_array((self.n_nodes, self.n_nodes)) if self._links is None else self._links
