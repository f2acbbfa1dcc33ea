"""Deep attentional embedded graph clustering (Wang, Pan, Hu, Long, Jiang and Zhang 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Generator, Tensor, nn
from torch.nn.functional import elu, normalize

from dcpfast.estimators.baselines.base import KNN, Baseline, presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.base import KMeans, Part, Term, Terms
from dcpfast.nn import Batch
from dcpfast.nn.attention import LinkAttention


class Daegc(Baseline):
    reads_links = is_quadratic = True
    stacks, activations, attribute_copies, pair_arrays, link_bytes = 1, 9, 1, 12, 160

    def build(self, generator: Generator) -> None:
        shapes = pairwise(self._widths(self.hparams.graph_hidden))
        self.layers = nn.ModuleList(LinkAttention(*shape, generator) for shape in shapes)
        self.centers = self._empty_centers()

    def terms(self, batch: Batch) -> Terms:
        z = self._encode(batch)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return self._decoding(z, batch) | {"cluster": Term(self.hparams.alpha, cluster)}

    def parts(self) -> list[Part]:
        def terms(batch: Batch) -> Terms:
            z = self._encode(batch)
            return self._decoding(z, batch) | self._warm_terms(z, batch)

        return [Part("graph encoder", [*self.layers.parameters()], terms, in_batches=False)]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.copy_(self._first_centers(self._encode(batch), batch, kmeans))

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._encode(batch), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"layers": [*self.layers.parameters()], "centers": [self.centers]}

    def _encode(self, batch: Batch) -> Tensor:
        h = batch.first_input()[0]
        for layer in self.layers:
            h = z = elu(layer(h, batch))
        return normalize(z)

    def _decoding(self, z: Tensor, batch: Batch) -> Terms:
        return {"adjacency": Term(1, batch.ops.adjacency_bce(z, batch.looped))}


@dataclass(repr=False, eq=False, kw_only=True)
class DAEGC(DeepEstimator):
    """Attention layers whose code predicts the links, plus `alpha` KL(P || Q).

    `weight_decay` is Adam's, in pretraining too. Time is quadratic in N.
    """

    graph_hidden: int | Sequence[int] = (256,)
    embedding_dim: int = 16
    alpha: float = 10.0
    weight_decay: float = 5e-3
    epochs: int = 100
    learning_rate: float = 1e-4
    pretrain_learning_rate: float = 5e-3
    pretrain_batch_size: ClassVar[int] = 0  # type: ignore[misc]  # no parameter: it has no batches

    _NAME, _METHOD = "daegc", Daegc
    _PRESETS = presets(KNN, pubmed={"learning_rate": 1e-3})
