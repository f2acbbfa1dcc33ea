"""A data set as training takes it."""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.sparse import SparseMatrix, balanced

Attributes: TypeAlias = np.ndarray | sp.csr_array


class Graph(NamedTuple):
    """Checked attributes and links. With several ranks, both are this rank's rows."""

    attributes: Attributes | Tensor  # (N, F), in the dtype that training runs in
    links: Adjacency  # with an empty diagonal
    loops: np.ndarray | None = None  # the weights of the self-loops to add, if they are not 1

    @staticmethod
    def unlinked(attributes: Attributes | Tensor) -> "Graph":
        """Rows that stand alone, in this process."""
        n = attributes.shape[0]
        offsets, no_entries = torch.zeros(n + 1, dtype=torch.int32), torch.zeros(0).double()
        return Graph(attributes, Adjacency(offsets, offsets[:0], no_entries, n, SINGLE_PROCESS))

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, str(self.attributes.dtype).removeprefix("torch."))

    def normalized(self, kind: str, device: torch.device = HOST) -> SparseMatrix:
        """Return this rank's rows of what `SparseMatrix.normalized` gives for the links."""
        links, own = self.links.to(device), self.links.own_rows()
        loops = to_device(np.ones(links.n_rows) if self.loops is None else self.loops, device)
        degrees = links.comm.all_gather(links.row_sums(links.weights) + loops)
        if not (is_finite := degrees.isfinite()).all():
            row = int(is_finite.byte().argmin())
            raise ValueError(
                f"the weights of the links of node {row} add up to {float(degrees[row])}"
            )
        nodes, size = torch.arange(own.start, own.stop, device=device), links.nnz + links.n_rows
        values = torch.empty(size, dtype=self.dtype, device=device)
        columns = torch.empty(size, dtype=torch.int32, device=device)
        for rows, at, block in links.blocks():
            block = block.looped(nodes[rows], loops[rows])
            divisors = block.by_entry(degrees[own][rows])
            if kind == "symmetric":
                divisors = divisors.sqrt_().mul_(block.by_column(degrees).sqrt_())
            at = slice(at.start + rows.start, at.stop + rows.stop)
            values[at], columns[at] = block.weights / divisors, block.columns
        offsets = links.offsets + torch.arange(links.n_rows + 1, device=device)
        looped = links._replace(offsets=offsets, columns=columns, weights=values)
        balance = to_host(degrees) if kind == "row" else None
        return balanced(looped, np.arange(own.start, own.stop), balance, self.dtype)
