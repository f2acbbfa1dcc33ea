"""The memory of a method that does not state its own, from the shapes of its weights."""

from collections.abc import Iterator

from torch import nn

from dcpfast.core.memory_estimate import CLUSTERS, COLUMNS, LAYERS, Allocation, Footprint, Peak


def memory_of(networks: nn.Module, fit: Footprint) -> Iterator[Peak]:
    """Each side of a matrix stands for an array with a row per node. No loss is looked into."""
    weights = fit.weights(sum(parameter.numel() for parameter in networks.parameters()))
    sides = [side for p in networks.parameters() if p.ndim == 2 for side in p.shape]
    widths = [side for side in sides if side not in (fit.f, fit.all_nodes)] or [int(fit.f)]
    has_dense_layer = any(getattr(m, "in_features", None) == fit.f for m in networks.modules())
    is_dense = fit.is_dense or fit.is_reference or has_dense_layer
    held = [
        weights,
        Allocation(16 * fit.values * (not fit.is_dense), COLUMNS, True),
        fit.links(24, True),
    ]
    yield [
        *held,
        fit.in_step(2 * sum(widths), LAYERS),
        fit.in_step(is_dense * sides.count(int(fit.f)) * fit.f, COLUMNS),
        fit.in_step(4 * fit.k, CLUSTERS),
        fit.pairs(5),
    ]
    yield [  # the read-out, which takes all nodes at once
        *held,
        fit.rows(2 * max(widths), LAYERS, True),
        fit.rows(has_dense_layer * fit.f, COLUMNS, True),
        fit.rows(2 * fit.k, CLUSTERS, True),
    ]
