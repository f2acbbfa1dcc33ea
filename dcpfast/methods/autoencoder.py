"""A method that pretrains one autoencoder, and clusters its code."""

from collections.abc import Iterator

from torch import Generator, Tensor, nn

from dcpfast.core.mapped import BAND
from dcpfast.core.memory_estimate import (
    CLUSTERS,
    COLUMNS,
    LAYERS,
    NODES,
    Allocation,
    Footprint,
    Peak,
)
from dcpfast.methods.base import Method
from dcpfast.methods.trainable import KMeans, Part
from dcpfast.nn import Batch, Decoder, Encoder
from dcpfast.nn.reconstruction import stays_sparse

_BLOCK_BYTES = 80e6  # the layers of a block of rows


class AutoencoderMethod(Method):
    reads_links = False

    def build(self, generator: Generator) -> None:
        self.encoder = Encoder(self.widths(self.hparams.hidden), generator)
        self.decoder = Decoder(self.widths(self.hparams.hidden), generator)
        self.centers = self.empty_centers()

    def parts(self) -> list[Part]:
        return [self.autoencoder_part(self.encoder, self.decoder)]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.copy_(self.first_centers(self.encoder(batch), batch, kmeans))

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.encoder(batch), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"encoder": [*self.encoder.parameters()], "centers": [self.centers]}


def decodes_densely(fit: Footprint, hidden: list[int]) -> bool:
    """Whether a decoder compares its output with a dense copy of the attributes."""
    width = float([*hidden, fit.hparams.embedding_dim][0])
    return fit.is_dense or fit.is_reference or not stays_sparse(fit.n, fit.f, fit.values, width)


def autoencoder_memory(
    fit: Footprint, weights: Allocation, n_encoders: int, decodes: bool, more: Peak
) -> Iterator[Peak]:
    """The peaks of a method with an autoencoder, whose step also holds `more`."""
    hidden, code = fit.hparams.hidden, float(fit.hparams.embedding_dim)
    copies = n_encoders * (fit.is_dense or fit.is_reference)  # one is multiplied by A
    if decodes and decodes_densely(fit, hidden):
        copies = max(copies, 1) + 2
    differences = 3 * code * fit.is_reference  # between nodes and centers
    yield [
        weights,
        fit.in_step((1 + decodes) * float(sum(hidden)) + 3 * code, LAYERS),
        fit.in_step(copies * fit.f, COLUMNS),
        fit.gathered(fit.stepped * BAND),
        Allocation(16 * fit.stepped * fit.values * (not fit.is_dense), COLUMNS, True),
        fit.in_step(n_encoders * (2 + differences) * fit.k, CLUSTERS),
        fit.links(24, fit.stepped == 1),
        *more,
    ]
    yield [  # k-means, which takes the codes of all nodes, and the read-out
        weights,
        Allocation(_BLOCK_BYTES, LAYERS, True),
        fit.rows((n_encoders + 1) * code / fit.share, LAYERS, True),
        fit.rows(n_encoders * fit.k, CLUSTERS, True),
        fit.links(24, True),
        Allocation(fit.link_block * fit.on_gpu, NODES, True),
    ]
    yield fit.model_file(code)
