"""The results as plots. Each function yields figures with the ends of their files' names."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcpfast.core.metrics import UNLABELLED
from dcpfast.experiments.tables import BEST, LAST, TABLES, Row
from dcpfast.report.layout import neighbor_layout

Figures = Iterator[tuple[str, Figure]]

_MARKS = {
    LAST: ("o", "last epoch"),
    BEST: ("+", "best epoch by labels"),
    "published": ("d", "published"),
}


def _panels(
    count: int, title: str, most_columns: int = 4, height: float = 2.8
) -> tuple[Figure, list[Axes]]:
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(3.2 * columns, 6), height * rows + 0.7), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, at) for at in range(1, count + 1)]


def _legend(figure: Figure) -> None:
    named = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(
        named.values(), map(str, named), loc="outside lower center", ncols=4, frameon=False
    )


def _acc(study: str, rows: Sequence[Row]) -> pd.DataFrame:
    return TABLES[study](rows).query("metric == 'acc'")


def _dots(table: pd.DataFrame, panel: str, label: str, title: str) -> Figures:
    groups = table.groupby(panel, sort=False)
    figure, panels = _panels(len(groups), title, height=1.2 + 0.2 * groups.size().max())
    for axes, (name, part) in zip(panels, groups, strict=True):
        for column, (mark, meaning) in _MARKS.items():
            axes.plot(part[column], part[label].astype(str), mark, fillstyle="none", label=meaning)
        axes.set(title=name, xlabel="ACC", ylim=(len(part) - 0.5, -0.5))
        axes.set_yticks(range(len(part)), part[label].astype(str))
        axes.grid(color="0.9")
    _legend(figure)
    yield "", figure


def _lfr(rows: Sequence[Row]) -> Figures:
    groups = _acc("lfr", rows).groupby("mu")
    figure, panels = _panels(len(groups), "LFR graphs, at the last epoch")
    for axes, (mu, part) in zip(panels, groups, strict=True):
        for method, own in part.groupby("method", sort=False):
            (line,) = axes.plot(own["noise"], own[LAST], "o-", label=method)
            if own["published"].notna().any():
                color, label = line.get_color(), f"{method}, published"
                axes.plot(own["noise"], own["published"], ":", c=color, label=label)
        axes.set(title=f"Mixing {mu}", xlabel="Attribute noise", ylabel="ACC", ylim=(0, 1.02))
    _legend(figure)
    yield "", figure


def _sweeps(rows: Sequence[Row]) -> Figures:
    for method, table in _acc("sweeps", rows).groupby("method", sort=False):
        groups = table.groupby("setting", sort=False)
        figure, panels = _panels(len(groups), f"{method}, at the last epoch")
        for axes, (setting, part) in zip(panels, groups, strict=True):
            values = sorted(part["value"].unique())
            for dataset, own in part.groupby("dataset", sort=False):
                axes.plot(np.searchsorted(values, own["value"]), own[LAST], "o-", label=dataset)
            axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
            axes.set(xlabel=setting, ylabel="ACC")
        _legend(figure)
        yield f"-{method}", figure


def _by_method(rows: Sequence[Row], title: str, draw: Callable[[Axes, Row], None]) -> Figures:
    for dataset, group in groupby(rows, lambda row: row.keys["dataset"]):
        own = list(group)
        figure, panels = _panels(len(own), f"{dataset}: {title}")
        for axes, row in zip(panels, own, strict=True):
            axes.set_title(row.keys["method"])
            draw(axes, row)
        yield f"-{dataset}", figure


def _curves(rows: Sequence[Row]) -> Figures:
    def draw(axes: Axes, row: Row) -> None:
        for term, values in row.results[0]["history"].items():
            axes.plot(range(1, len(values) + 1), values, label=term)
        axes.set_yscale("log", nonpositive="mask")
        axes.set_xlabel("Epoch")
        axes.legend(fontsize="x-small")

    trained = [row for row in rows if row.results[0]["history"]["total"]]
    return _by_method(trained, "the loss, and its terms without their weights", draw)


def _maps(rows: Sequence[Row]) -> Figures:
    def draw(axes: Axes, row: Row) -> None:
        sample = row.results[0]["sample"]
        known = sample["labels"] != UNLABELLED
        (x, y), classes = neighbor_layout(sample["embedding"])[known].T, sample["labels"][known]
        colors = "tab10" if classes.max() < 10 else "turbo"
        axes.scatter(x, y, s=3, c=classes, cmap=colors, vmin=0, vmax=max(9, classes.max()))
        axes.set(xticks=[], yticks=[])

    return _by_method(rows, "the embeddings, colored by the true classes", draw)


FIGURES: dict[str, Callable[[Sequence[Row]], Figures]] = {
    "real": lambda rows: _dots(_acc("real", rows), "dataset", "method", "Real data"),
    "ablation": lambda rows: _dots(_acc("ablation", rows), "dataset", "gamma", "DCP-DEC by gamma"),
    "layers": lambda rows: _dots(_acc("layers", rows), "dataset", "layers", "DCP-DEC by layers"),
    "lfr": _lfr,
    "sweeps": _sweeps,
    "curves": _curves,
    "maps": _maps,
}
# These studies have a figure for each value of a key, which ends its name.
FIGURE_FOR_EACH = {"sweeps": "method", "curves": "dataset", "maps": "dataset"}
