"""The picture of the levels: a column of blocks for each, and bands for the nodes that they share.

Heights are in percent of the picture's. Levels need not be nested, so a block may have several
bands on either side.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcpfast.core.groups import largest, pooled
from dcpfast.explanation.findings import Findings

MAX_BLOCKS, MAX_BANDS = 60, 300  # in a column, and between two columns
_GAP, _ALL_GAPS = 2.0, 20.0  # the most between two blocks, and in a column
_THINNEST = 0.0005  # as a share of the nodes; a band of less would not be seen


class Block(NamedTuple):
    cluster: int | None  # None for the small clusters, which share a block
    size: int
    top: float
    height: float


class Column(NamedTuple):
    k: int
    blocks: list[Block]  # the largest cluster first


class Band(NamedTuple):
    left: Block
    right: Block
    size: int
    left_top: float
    right_top: float
    height: float


class Picture(NamedTuple):
    columns: list[Column]
    bands: list[list[Band]]  # between each column and the next


def picture(findings: Findings) -> Picture | None:
    if len(findings.levels) < 2:
        return None
    pools = (pooled(labels, MAX_BLOCKS) for labels in findings.levels.values())
    shown, places = zip(*pools, strict=True)
    sizes = [np.bincount(place) for place in places]
    flows = [_flows(left, right) for left, right in pairwise(places)]
    gaps = [min(_GAP, _ALL_GAPS / max(len(size) - 1, 1)) for size in sizes]
    scale = (100 - gaps[-1] * (len(sizes[-1]) - 1)) / len(findings.clusters)  # the finest fills it

    columns: list[Column] = []
    for at, k in enumerate(findings.levels):
        order = _order(flows[at - 1], columns[-1]) if at else np.arange(len(sizes[at]))
        order = order[np.argsort(order >= len(shown[at]), kind="stable")]  # the small ones go last
        heights = scale * sizes[at]
        steps = heights[order] + gaps[at]
        tops = np.empty(len(order))
        tops[order] = steps.cumsum() - steps + (100 - steps.sum() + gaps[at]) / 2
        blocks = map(Block, [*shown[at], None], sizes[at].tolist(), tops.tolist(), heights.tolist())
        columns.append(Column(k, [*blocks]))
    pairs = zip(flows, pairwise(columns), strict=True)
    return Picture(columns, [_bands(flow, *sides, scale) for flow, sides in pairs])


def _flows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Count the nodes that each block on the left shares with each on the right."""
    height, width = left.max() + 1, right.max() + 1
    return np.bincount(left * width + right, minlength=height * width).reshape(height, width)


def _order(flow: np.ndarray, left: Column) -> np.ndarray:
    """Put each block beside its main source, and towards its others, so that few bands cross."""
    tops = np.array([block.top for block in left.blocks])
    pull = tops @ flow / flow.sum(axis=0)
    return np.lexsort((pull.round(6), tops[flow.argmax(axis=0)]))


def _bands(flow: np.ndarray, left: Column, right: Column, scale: float) -> list[Band]:
    """Within a block, the bands lie in the order of their other ends."""
    left_tops, right_tops = (np.array([block.top for block in c.blocks]) for c in (left, right))
    above_left = flow @ (right_tops[:, None] < right_tops)
    above_right = (left_tops < left_tops[:, None]) @ flow
    seen = np.where(flow >= _THINNEST * flow.sum(), flow, 0)
    return [
        Band(
            left.blocks[i],
            right.blocks[j],
            int(flow[i, j]),
            left_tops[i] + scale * above_left[i, j],
            right_tops[j] + scale * above_right[i, j],
            scale * flow[i, j],
        )
        for i, j in (divmod(at, flow.shape[1]) for at in largest(seen.ravel(), MAX_BANDS))
    ]
