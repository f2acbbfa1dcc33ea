from torch import Tensor

from dcpfast.core import arguments


def student_t(z: Tensor, centers: Tensor, dof: float = 1.0) -> Tensor:
    """The twin of `ops.student_t`."""
    z, centers = arguments.assignment(z, centers, dof)
    squared_distances = (z[:, None] - centers).square().sum(dim=2)  # (N, K), from (N, K, d)
    weights = (1 + squared_distances / dof) ** (-(dof + 1) / 2)
    return weights / weights.sum(dim=1, keepdim=True)
