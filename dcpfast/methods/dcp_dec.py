"""DCP-DEC (Zheng, Jia, Yu and Li): an autoencoder and a graph encoder that learn to agree."""

import math
from collections.abc import Iterator

from scipy.optimize import linear_sum_assignment
from torch import Generator, Tensor, nn

from dcpfast.core.memory_estimate import COLUMNS, LAYERS, Footprint, Peak, count_weights
from dcpfast.core.settings import READOUTS
from dcpfast.methods.autoencoder import autoencoder_memory
from dcpfast.methods.base import Method
from dcpfast.methods.trainable import KMeans, Part, Term, Terms
from dcpfast.nn import Batch, Decoder, Encoder, GraphEncoder


class DcpDec(Method):
    """Names that end in _a belong to the autoencoder, and those in _g to the graph encoder."""

    def build(self, generator: Generator) -> None:
        self.encoder = Encoder(self.widths(self.hparams.hidden), generator)
        self.decoder = Decoder(self.widths(self.hparams.hidden), generator)
        self.graph_encoder = GraphEncoder(self.widths(self.hparams.graph_hidden), generator)
        self.centers_a, self.centers_g = self.empty_centers(), self.empty_centers()
        self.reads_links = self.hparams.readout in ("qg", "kmeans-zg")

    def terms(self, batch: Batch) -> Terms:
        z_a, z_g = self.encoder(batch), self._encode_graph(batch)
        cluster_a, q_a = batch.ops.cluster_kl(z_a, self.centers_a)
        cluster_g, q_g = batch.ops.cluster_kl(z_g, self.centers_g)
        self.show(dict(zip(READOUTS, (q_g, q_a, z_g, z_a), strict=True)))
        return {
            "attributes": Term(self.hparams.reconstruction_weight, self.decoder(z_a, batch)),
            "cluster_a": Term(self.hparams.alpha, cluster_a),
            "adjacency": Term(1, self._adjacency_error(z_g, batch)),
            "cluster_g": Term(self.hparams.beta, cluster_g),
            "consistency": Term(self.hparams.gamma, batch.ops.kl_divergence(q_g, q_a)),
        }

    def parts(self) -> list[Part]:
        def adjacency(batch: Batch) -> Terms:
            z_g = self._encode_graph(batch)
            error = self._adjacency_error(z_g, batch)
            return {"adjacency": Term(1, error)} | self.warm_terms(z_g, batch)

        return [
            self.autoencoder_part(self.encoder, self.decoder),
            Part("graph encoder", list(self.graph_encoder), adjacency, is_warm=True),
        ]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        z_a, z_g = self.encoder(batch), self._encode_graph(batch)
        k = self.n_clusters
        centers_a, centers_g = (self.first_centers(z, batch, kmeans) for z in (z_a, z_g))
        # k-means numbers its clusters at random, but the consistency term pairs them by number.
        q_a, q_g = batch.ops.student_t(z_a, centers_a), batch.ops.student_t(z_g, centers_g)
        shared_nodes = (q_g.argmax(dim=1) * k + q_a.argmax(dim=1)).bincount(minlength=k * k)
        shared_nodes = batch.comm.all_reduce(shared_nodes).view(k, k)
        _, partners = linear_sum_assignment(shared_nodes.cpu(), maximize=True)
        self.centers_a.copy_(centers_a[partners])
        self.centers_g.copy_(centers_g)

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        if self.hparams.readout.startswith("kmeans"):
            self.center_by_kmeans(batch, kmeans)

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.reads_links:
            return self._encode_graph(batch), self.centers_g
        return self.encoder(batch), self.centers_a

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {
            "encoder": [*self.encoder.parameters()],
            "graph_encoder": [*self.graph_encoder],
            "centers": [self.centers_a, self.centers_g],
        }

    def _clusterings(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        return [(self.encoder(batch), self.centers_a), (self._encode_graph(batch), self.centers_g)]

    def _encode_graph(self, batch: Batch) -> Tensor:
        adj = batch.symmetric_normalized if self.hparams.form == "paper" else batch.row_normalized
        return self.graph_encoder.encode(batch, adj)

    def _adjacency_error(self, z_g: Tensor, batch: Batch) -> Tensor:
        if self.hparams.form == "paper":
            return batch.ops.adjacency_mse(z_g, batch.binary, link="sigmoid")
        if (c := batch.density) == 1:
            return batch.ops.adjacency_mse(z_g, batch.row_normalized)
        # A normalized row sums to 1 over a batch's few columns too, so the target is c A.
        return c**2 * batch.ops.adjacency_mse(z_g / math.sqrt(c), batch.row_normalized)

    @classmethod
    def memory(cls, fit: Footprint) -> Iterator[Peak]:
        hparams, code = fit.hparams, float(fit.hparams.embedding_dim)
        weights = 2 * count_weights(fit.f, *hparams.hidden, code)
        weights += count_weights(fit.f, *hparams.graph_hidden, code)
        graph_layers = float(sum(hparams.graph_hidden)) * (1 if fit.is_dense else 2) + 2 * code
        more = [
            fit.in_step(graph_layers, LAYERS),
            fit.rows(fit.f * (fit.is_dense and fit.stepped < 1), COLUMNS),  # A X, for all batches
            fit.pairs(3.3 if hparams.form == "code" else 4.3),
        ]
        return autoencoder_memory(fit, fit.weights(weights), 2, True, more)
