"""Deep embedded clustering (Xie, Girshick and Farhadi 2016)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.base import KMeans, Term, Terms
from dcpfast.nn import Batch


class Dec(AutoencoderBaseline):
    activations, attribute_copies = 1, 1
    clusters: Tensor  # before the last step
    moved: Tensor  # the share of the nodes that the step before it gave another cluster

    def terms(self, batch: Batch) -> Terms:
        cluster, q = batch.ops.cluster_kl(self.encoder(batch), self.centers)
        self.show({"q": q})
        clusters = q.argmax(dim=1)
        self.moved.copy_((clusters != self.clusters).float().mean())
        self.clusters.copy_(clusters)
        return {"cluster": Term(1, cluster)}

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        super().start(batch, kmeans)
        del self.decoder
        self.register_buffer("clusters", torch.full((batch.n_nodes,), -1, device=batch.device))
        self.register_buffer("moved", torch.ones(1, device=batch.device))

    def has_converged(self) -> bool:
        return self.moved.item() < self.hparams.tol


@dataclass(repr=False, eq=False, kw_only=True)
class DEC(AutoencoderEstimator):
    """The pretrained encoder, trained on KL(P || Q) alone.

    Training ends early once a step moves less than a share `tol` of the nodes to another cluster.
    """

    tol: float = 1e-3

    _NAME, _METHOD = "dec", Dec
