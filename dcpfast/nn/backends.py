"""The ops that a method computes with: the kernels, their dense formulas, or a rank's share."""

from typing import Protocol

from torch import Tensor

from dcpfast import ops, reference
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._sharded import ShardedOps


class Ops(Protocol):
    """`dcpfast.ops` documents each."""

    def student_t(self, z: Tensor, centers: Tensor, dof: float = ...) -> Tensor: ...
    def target_distribution(self, q: Tensor) -> Tensor: ...
    def kl_divergence(self, p: Tensor, q: Tensor) -> Tensor: ...
    def cluster_kl(
        self, z: Tensor, centers: Tensor, target: Tensor | None = ..., dof: float = ...
    ) -> tuple[Tensor, Tensor]: ...
    def spmm(self, adj: SparseMatrix, x: Tensor, values: Tensor | None = ...) -> Tensor: ...
    def adjacency_mse(self, z: Tensor, adj: SparseMatrix, link: str = ...) -> Tensor: ...
    def adjacency_bce(self, z: Tensor, adj: SparseMatrix, pos_weight: float = ...) -> Tensor: ...
    def dual_adjacency_mse(self, z: Tensor, w: Tensor, adj: SparseMatrix) -> Tensor: ...
    def neighbor_contrast(
        self,
        z: Tensor,
        adj: SparseMatrix,
        tau: float | Tensor,
        hops: int = ...,
        cumulative: bool = ...,
        algorithm: str = ...,
        degree: int | None = ...,
        reduction: str = ...,
    ) -> Tensor: ...


BACKENDS: dict[str, Ops] = {"native": ops, "reference": reference}


def ops_for(backend: str, comm: Communicator) -> Ops:
    return BACKENDS[backend] if comm.size == 1 else ShardedOps(comm)
