"""The map and the markers as matplotlib figures. Users' text is never read as mathematics."""

from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from dcpfast.core.groups import largest
from dcpfast.explanation.formats import clip
from dcpfast.explanation.profiles import Profiles
from dcpfast.preprocessing.columns.base import listed
from dcpfast.report.colorings import Coloring, colorings
from dcpfast.report.drawing import color
from dcpfast.report.map import Map

_PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False}
_LISTED, _ROWS, _COLUMNS = 25, 60, 120  # clusters in a legend; clusters and markers in the grid


@mpl.rc_context(_PLAIN_TEXT)
def map_figure(profiles: Profiles, by: str, ax: Any) -> Figure:
    if not isinstance(by, str):
        raise TypeError("color must be a name. To color by other values, pass them as compare=")
    map, level = Map(profiles.findings), profiles.chosen
    nodes, x, y = np.array([dot for _, dots in map.clouds for dot in dots]).T
    if by == "cluster":
        colors = [color(cluster) for cluster in level.clusters[nodes].tolist()]
        legend = [(f"{c} {level.names[c]}", color(c)) for c in largest(level.sizes, _LISTED)]
    else:
        _, _, legend, codes = _coloring(profiles, by, nodes)
        colors = [legend[code][1] for code in codes]
    ax = ax or _new_axes(10, 5.5)
    lines: Any = np.reshape(map.lines, (-1, 2, 2))
    ax.add_collection(LineCollection(lines, colors="#7d8794", linewidths=0.3, alpha=0.3, zorder=0))
    ax.scatter(x, y, s=np.clip(20_000 / len(nodes), 5, 30), c=colors, linewidths=0)
    halo = [withStroke(linewidth=3, foreground="white")]
    for cluster, *place in map.tags(level):
        ax.text(*place, cluster, ha="center", va="center", weight="bold", path_effects=halo)
    ax.set(xlim=(0, map.width), ylim=(map.height, 0), aspect="equal")
    ax.set_axis_off()
    dots = [Line2D([], [], marker="o", linestyle="", color=ink) for _, ink in legend]
    texts = [clip(text, 60) for text, _ in legend]
    beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
    ax.legend(dots, texts, title=clip(by), fontsize=8, **beside)
    return ax.figure


@mpl.rc_context(_PLAIN_TEXT)
def markers_figure(profiles: Profiles, each: int, ax: Any) -> Figure:
    level, finder = profiles.chosen, profiles.finder
    clusters = sorted(largest(level.sizes, _ROWS))
    found = {m.number: m.attribute.name for c in clusters for m in level.markers(c, each)}
    if not (finder and found):
        raise ValueError("no attribute sets a cluster apart, so there are no markers to draw")
    numbers = [*found][:_COLUMNS]
    overall = finder.means(np.zeros_like(level.clusters), 1, numbers)
    scores = (finder.means(level.clusters, level.k, numbers) - overall) / finder.spreads(numbers)
    ax = ax or _new_axes(5.5 + 0.2 * len(numbers), 2.2 + 0.25 * len(clusters))
    image = ax.imshow(scores[clusters], cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto")
    ax.set_xticks(range(len(numbers)), [clip(found[n], 30) for n in numbers], rotation=90, size=8)
    ax.set_yticks(range(len(clusters)), [f"{c} {level.names[c]}" for c in clusters], size=8)
    ax.figure.colorbar(image, ax=ax, extend="both", label="Standard deviations\nfrom the mean")
    return ax.figure


def _coloring(profiles: Profiles, by: str, nodes: np.ndarray) -> Coloring:
    catalog = profiles.catalog
    wanted = next(([at] for at in range(len(catalog)) if catalog[at].name == by), [])
    offered = {coloring.name: coloring for coloring in colorings(profiles, nodes, wanted)}
    if by not in offered:
        others = listed(["cluster", *offered], 20)
        raise ValueError(
            f"color must be one of {others}, or an attribute as the markers name it; got {by!r}"
        )
    return offered[by]


def _new_axes(width: float, height: float) -> Any:
    """pyplot sets a notebook up to show figures, but would show one that it holds twice."""
    figure, ax = plt.subplots(figsize=(width, height), layout="constrained")
    plt.close(figure)
    return ax
