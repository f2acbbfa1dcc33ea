"""The attention-driven graph clustering network (Peng, Liu, Jia and Hou 2021)."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from dcpfast.estimators.baselines.base import presets
from dcpfast.estimators.baselines.sdcn import SDCN, Sdcn
from dcpfast.nn.layers import InputLinear
from dcpfast.nn.stack import Layer, run_stack


class Agcn(Sdcn):
    activations = 8

    def build(self, generator: Generator) -> None:
        super().build(generator)
        widths = self._widths(self.hparams.hidden)
        shapes = [*((2 * w, 2) for w in widths[1:-1]), (self._last_inputs(widths), len(widths))]
        self.attention = nn.ModuleList(InputLinear(*shape, generator) for shape in shapes)

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return super().stored() | {"attention": [*self.attention.parameters()]}

    def _mix(self, level: int, of_graph: Tensor, of_autoencoder: Tensor) -> Tensor:
        weight, bias = self.attention[level].parameters()
        shares = _shares(_products([of_autoencoder, of_graph], weight).sum(dim=1) + bias)
        return torch.addcmul(shares[:, :1] * of_graph, shares[:, 1:], of_autoencoder)

    def _last_layer(self, outputs: list[Tensor], z: Tensor) -> Tensor:
        """A node's share scales its row of a product just as it would scale the wide input."""
        weight, bias = self.attention[-1].parameters()
        products = _products([*outputs, z], torch.cat([weight, self.graph_encoder[-1]], dim=1))
        shares = _shares(products[..., : len(bias)].sum(dim=1) + bias)
        return (shares[..., None] * products[..., len(bias) :]).sum(dim=1)

    @staticmethod
    def _last_inputs(widths: Sequence[int]) -> int:
        return sum(widths[1:]) + widths[-1]


def _products(inputs: list[Tensor], weight: Tensor) -> Tensor:
    """(N, inputs, columns): the terms of `cat(inputs, 1) @ weight`, without the joined copy."""
    pairs = zip(inputs, weight.split([h.shape[1] for h in inputs]), strict=True)
    return torch.stack([run_stack(h, [Layer(rows)]) for h, rows in pairs], dim=1)


def _shares(scores: Tensor) -> Tensor:
    return normalize(leaky_relu(scores).softmax(dim=1))


class AGCN(SDCN):
    """SDCN with learned attention between its two networks and over its layers."""

    _NAME, _METHOD = "agcn", Agcn
    _PRESETS = presets(
        SDCN._PRESETS,
        usps={"alpha": 1000, "beta": 1000},
        hhar={"alpha": 1, "beta": 0.1},
        reuters={"alpha": 10, "beta": 10},
    )
