"""DCP-DEC (Zheng, Jia, Yu and Li): an autoencoder and a graph encoder that learn to agree."""

from collections.abc import Sequence

from scipy.optimize import linear_sum_assignment
from torch import Generator, Tensor, nn

from dcpfast.core.graph import Graph
from dcpfast.methods.base import CenterMethod, KMeans, Part, Term, Terms, empty_centers
from dcpfast.nn import Decoder, Encoder, GraphEncoder

FORMS = ("code", "paper")
READOUTS = ("qg", "qa", "kmeans-zg", "kmeans-za")


class DcpDec(CenterMethod):
    """Names that end in _a belong to the autoencoder, and those in _g to the graph encoder."""

    def __init__(
        self,
        widths_a: Sequence[int],
        widths_g: Sequence[int],
        n_clusters: int,
        *,
        alpha: float,
        beta: float,
        gamma: float,
        reconstruction_weight: float,
        form: str,
        readout: str,
        backend: str,
        generator: Generator,
    ) -> None:
        super().__init__(backend)
        self.encoder = Encoder(widths_a, generator)
        self.decoder = Decoder(widths_a, generator)
        self.graph_encoder = GraphEncoder(widths_g, generator)
        self.centers_a = empty_centers(n_clusters, widths_a[-1])
        self.centers_g = empty_centers(n_clusters, widths_g[-1])
        self.alpha, self.beta, self.gamma = alpha, beta, gamma
        self.reconstruction_weight, self.form, self.readout = reconstruction_weight, form, readout
        self.reads_links = readout in ("qg", "kmeans-zg")

    def terms(self, graph: Graph) -> Terms:
        z_a, z_g = self.encoder(graph), self._encode_graph(graph)
        cluster_a, q_a = self.ops.cluster_kl(z_a, self.centers_a)
        cluster_g, q_g = self.ops.cluster_kl(z_g, self.centers_g)
        self.show(dict(zip(READOUTS, (q_g, q_a, z_g, z_a), strict=True)))
        return {
            "attributes": Term(self.reconstruction_weight, self.decoder(z_a, graph)),
            "cluster_a": Term(self.alpha, cluster_a),
            "adjacency": Term(1, self._adjacency_error(z_g, graph)),
            "cluster_g": Term(self.beta, cluster_g),
            "consistency": Term(self.gamma, self.ops.kl_divergence(q_g, q_a)),
        }

    def parts(self) -> list[Part]:
        def adjacency(graph: Graph) -> Terms:
            z_g = self._encode_graph(graph)
            error = self._adjacency_error(z_g, graph)
            return {"adjacency": Term(1, error)} | self._guidance(z_g, graph)

        return [
            self._autoencoder_part(self.encoder, self.decoder),
            Part("graph encoder", list(self.graph_encoder), adjacency, in_batches=False),
        ]

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        z_a, z_g = self.encoder(graph), self._encode_graph(graph)
        k = len(self.centers_a)
        centers_a, centers_g = (self._first_centers(z, k, kmeans) for z in (z_a, z_g))
        # k-means numbers its clusters at random, but the consistency term pairs them by number.
        q_a, q_g = self.ops.student_t(z_a, centers_a), self.ops.student_t(z_g, centers_g)
        shared_nodes = (q_g.argmax(dim=1) * k + q_a.argmax(dim=1)).bincount(minlength=k * k)
        _, partners = linear_sum_assignment(shared_nodes.view(k, k).cpu(), maximize=True)
        self.centers_a.copy_(centers_a[partners])
        self.centers_g.copy_(centers_g)

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        if self.readout.startswith("kmeans"):
            self._center_by_kmeans(graph, kmeans)

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        if self.reads_links:
            return self._encode_graph(graph), self.centers_g
        return self.encoder(graph), self.centers_a

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {
            "encoder": [*self.encoder.parameters()],
            "graph_encoder": [*self.graph_encoder],
            "centers": [self.centers_a, self.centers_g],
        }

    def _encode_graph(self, graph: Graph) -> Tensor:
        adj = graph.symmetric_normalized if self.form == "paper" else graph.row_normalized
        return self.graph_encoder.encode(graph, adj, self.ops.spmm)

    def _adjacency_error(self, z_g: Tensor, graph: Graph) -> Tensor:
        if self.form == "paper":
            return self.ops.adjacency_mse(z_g, graph.binary, link="sigmoid")
        return self.ops.adjacency_mse(z_g, graph.row_normalized)
