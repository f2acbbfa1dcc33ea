"""Clusters to start from: where pretraining draws their codes, and where an empty one restarts."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.nn import Batch

# The distance of the anchors from the origin. Student's t tells clusters so far apart clearly, and
# Adam's steps are small beside it.
_RADIUS = 2.0
# With so many degrees of freedom the kernel is nearly Gaussian. Under the heavy tails of one, many
# clusters cannot be told apart, and a code that lies far from all anchors feels no pull.
_DOF = 100.0
# The weight of the squared distance from the anchor. The cross-entropy alone sends the codes far
# beyond their anchors, and a small cluster's mean then attracts the fringes of the others.
_PULL = 0.01
_MOST_PUSHES, _MOST_PAIRS = 100, 10**8


class WarmStart:
    """`targets` are (N, K), with a 1 at the cluster of each of this rank's nodes."""

    def __init__(self, targets: Tensor) -> None:
        self.targets = targets
        self._anchors: dict[int, Tensor] = {}

    def anchors(self, z: Tensor) -> Tensor:
        """Return (K, d) fixed points, one for each cluster, that lie evenly far apart."""
        if (width := z.shape[1]) not in self._anchors:
            self._anchors[width] = _RADIUS * _spread_out(self.targets.shape[1], width).to(z)
        return self._anchors[width]

    def loss(self, z: Tensor, batch: Batch) -> Tensor:
        """The cross-entropy of the nodes' clusters, and a slight pull towards their anchors."""
        targets = self.targets if batch.rows is None else self.targets[batch.rows]
        anchors = self.anchors(z)
        distances = (z - targets @ anchors).square().sum(dim=1)
        return batch.ops.cluster_kl(z, anchors, targets, _DOF)[0] + _PULL * distances.mean()

    def means(self, z: Tensor, batch: Batch) -> Tensor:
        """Those of the clusters in z, which has all of this rank's nodes."""
        parts = self.targets.sum(dim=0)[:, None], self.targets.T @ z
        sizes, sums = map(batch.comm.all_reduce, parts)
        return torch.where(sizes > 0, sums / sizes, self.anchors(z))

    def refilled(self, z: Tensor, centers: Tensor, batch: Batch) -> Tensor:
        """Return the centers, with those moved that are the nearest of no node.

        One goes to the mean of the nodes that it started with. If that leaves it empty, it goes to
        the node that lies farthest from its own center.
        """
        centers, comm = centers.clone(), batch.comm
        for attempt in range(len(centers) + 1):
            nearest = batch.ops.student_t(z, centers).argmax(dim=1)
            sizes = comm.all_reduce(nearest.bincount(minlength=len(centers)))
            if sizes.all():
                break
            if not attempt:
                centers = torch.where(sizes[:, None] > 0, centers, self.means(z, batch))
                continue
            gaps = comm.all_gather((z - centers[nearest]).norm(dim=1) * (sizes[nearest] > 1))
            if not gaps.any():  # there are fewer distinct codes than clusters
                break
            node = gaps.argmax().reshape(1).numpy(force=True)
            centers[sizes.argmin()] = comm.gather_rows(z, node)[0]
        return centers


def _spread_out(count: int, width: int) -> Tensor:
    """Points on the unit sphere: a simplex if there is room, and else pushed apart."""
    if width == 1:
        return torch.linspace(1 - count, count - 1, count)[:, None] / 2
    if count <= width:
        corners = torch.eye(count, width)
        return normalize(corners - corners.mean(dim=0))
    generator = torch.Generator().manual_seed(0)
    points = normalize(torch.randn(count, width, generator=generator, dtype=torch.float64))
    for _ in range(min(_MOST_PUSHES, _MOST_PAIRS // count**2)):
        squares = (2 - 2 * points @ points.T).clamp_(min=1e-12).fill_diagonal_(torch.inf)
        pushes = (-4 * squares.log()).softmax(dim=1)  # the nearest push most
        points = normalize(points + 0.2 * (points - pushes @ points))
    return points
