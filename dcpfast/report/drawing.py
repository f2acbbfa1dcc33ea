"""Colors, and the paths of the loss curves."""

from colorsys import hls_to_rgb

import numpy as np

MAX_CARDS = 200  # the clusters that a page describes, and that have a color in its pictures
_CURVE_SPANS = 150
# fmt: off
_COLORS = (
    "#2f6fd0", "#f08a24", "#1fa371", "#d8434e", "#8a5fd3", "#23b0cf",
    "#e06bb4", "#94b02b", "#98643c", "#e2b714", "#27476e", "#7d8794",
)
# fmt: on
REST_COLOR = "#d5d9e0"  # for what is too small to get its own


def color(cluster: int) -> str:
    if cluster < len(_COLORS):
        return _COLORS[cluster]
    hue = cluster * 0.618034 % 1  # the golden ratio keeps the hues of near numbers apart
    channels = hls_to_rgb(hue, (0.36, 0.5, 0.66)[cluster % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def curve_path(losses: list[float]) -> str:
    """An SVG path in a square of side 100, through the extremes of each span of epochs."""
    values = np.array(losses)
    if not np.ptp(values):
        return "M0 50H100"
    spans = np.array_split(np.arange(len(values)), min(len(values), _CURVE_SPANS))
    extremes = (span[[values[span].argmin(), values[span].argmax()]] for span in spans)
    epochs = np.unique(np.concatenate([[0, len(values) - 1], *extremes]))
    xs, ys = 100 * epochs / epochs[-1], 100 * (values.max() - values[epochs]) / np.ptp(values)
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
