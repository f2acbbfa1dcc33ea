"""Whether a fit is long enough to repay starting CUDA. Only sizes decide, so a run repeats."""

from dcpfast.core.memory_estimate import Sizes

# In multiply-adds of a forward pass. `python -m bench.commands` times jobs on both sides of it.
_ENOUGH = 5e10
_ENTRY = 500  # what an entry of the links costs in an epoch, since its rows lie far apart
_SEARCHED = 0.25  # what a value of a pair costs in the neighbor search, which runs once


def values_per_row(sizes: Sizes) -> float:
    return sizes.attributes if sizes.nonzeros is None else sizes.nonzeros / sizes.nodes


def work_of(sizes: Sizes, inputs: float, epochs: float, weights: float, pair_width: float) -> float:
    """Count a search among rows of so many inputs, and epochs that visit pairs of this width."""
    n = float(sizes.nodes)
    epoch = _ENTRY * float(sizes.link_entries or 0) + n * weights + n * n * pair_width
    return epochs * epoch + _SEARCHED * n * n * inputs * (sizes.link_entries is None)


def repays_a_gpu(work: float) -> bool:
    return work >= _ENOUGH
