from torch import Tensor

from dcpfast.core import arguments
from dcpfast.reference._kl_divergence import kl_divergence
from dcpfast.reference._student_t import student_t
from dcpfast.reference._target_distribution import target_distribution


def cluster_kl(
    z: Tensor, centers: Tensor, target: Tensor | None = None, dof: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The twin of `ops.cluster_kl`."""
    z, centers = arguments.assignment(z, centers, dof)
    q = student_t(z, centers, dof)
    p = target_distribution(q) if target is None else arguments.target(target, z, centers)
    return kl_divergence(p, q), q
