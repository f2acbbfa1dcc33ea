"""Whether a fit is long enough to repay starting CUDA. Only sizes decide, so a run repeats."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from dcpfast.auto.embedding import CODE_WIDTH
from dcpfast.auto.reduction import WIDTH
from dcpfast.estimators.memory_estimate import Load, Sizes
from dcpfast.estimators.settings import layer_widths

# In multiply-adds of a forward pass. `python -m bench.commands` times jobs on both sides of it.
_ENOUGH = 5e10
_ENTRY = 500  # what an entry of the links costs in an epoch, since its rows lie far apart
_SEARCHED = 0.25  # what a value of a pair costs in the neighbor search, which runs once


def repays_a_gpu(sizes: Sizes, settings: Mapping[str, Any], load: Load | None) -> bool:
    n, code = float(sizes.nodes), float(settings.get("embedding_dim", CODE_WIDTH))
    inputs = sizes.attributes if sizes.nonzeros is None else sizes.nonzeros / n
    if "use" in settings:  # the default, which reduces the attributes first
        inputs = min(sizes.attributes or code, WIDTH)
    epoch = _ENTRY * float(sizes.link_entries or 0)
    networks = [name for name in ("hidden", "graph_hidden") if name in settings]
    for name in networks:
        widths = [inputs, *map(float, layer_widths(settings[name])), code]
        epoch += n * sum(left * right for left, right in pairwise(widths))
    if (load and load.pairs) or settings.get("form") == "paper" or settings["backend"] != "native":
        epoch += n * n * code
    epochs = float(settings["epochs"]) + settings.get("pretrain_epochs", 0)
    search = _SEARCHED * n * n * inputs * (sizes.link_entries is None)
    return bool(epochs * epoch * bool(networks) + search >= _ENOUGH)
