"""The results as plots."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dcpfast.core.metrics import UNLABELLED
from dcpfast.experiments.tables import BEST, LAST, TABLES, ResultRow
from dcpfast.explanation.layout import neighbor_layout

_MARKS = {
    LAST: ("o", "last epoch"),
    BEST: ("+", "best epoch by labels"),
    "published": ("d", "published"),
}
_MAX_COLUMNS = 4
_FILE_SUFFIXES = {"sweeps": "-{method}", "curves": "-{dataset}", "maps": "-{dataset}"}


def figure_file(study: str, keys: dict[str, Any]) -> str:
    """The name of the figure that shows the row with these keys."""
    return f"{study}{_FILE_SUFFIXES.get(study, '').format(**keys)}.png"


def draw_figures(study: str, rows: Sequence[ResultRow]) -> dict[str, Figure]:
    """Return the figures of a study in FIGURES, by the names of their files."""
    groups = defaultdict(list)
    for row in rows:
        if study != "curves" or row.results[0]["history"]["total"]:  # k-means has no loss
            groups[figure_file(study, row.keys)].append(row)
    return {name: FIGURES[study](group) for name, group in groups.items()}


def _figure(n_panels: int, title: str, height: float = 2.8) -> Figure:
    columns = min(n_panels, _MAX_COLUMNS)
    rows = math.ceil(n_panels / columns)
    figure = Figure(figsize=(max(3.2 * columns, 6), height * rows + 0.7), layout="constrained")
    figure.suptitle(title)
    for number in range(1, n_panels + 1):
        figure.add_subplot(rows, columns, number)
    return figure


def _with_legend(figure: Figure) -> Figure:
    """Add one legend for all panels."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _acc(study: str, rows: Sequence[ResultRow]) -> pd.DataFrame:
    return TABLES[study](rows).query("metric == 'acc'")


def _dot_plot(table: pd.DataFrame, label: str, title: str) -> Figure:
    """A panel for each data set, with a line of dots for each value in the column `label`."""
    groups = table.groupby("dataset", sort=False)
    figure = _figure(len(groups), title, height=1.2 + 0.2 * groups.size().max())
    for axes, (dataset, part) in zip(figure.axes, groups, strict=True):
        for column, (mark, meaning) in _MARKS.items():
            axes.plot(part[column], part[label].astype(str), mark, fillstyle="none", label=meaning)
        axes.set(title=dataset, xlabel="ACC", ylim=(len(part) - 0.5, -0.5))
        axes.set_yticks(range(len(part)), part[label].astype(str))
        axes.grid(color="0.9")
    return _with_legend(figure)


def _lfr(rows: Sequence[ResultRow]) -> Figure:
    groups = _acc("lfr", rows).groupby("mu")
    figure = _figure(len(groups), "LFR graphs, at the last epoch")
    for axes, (mu, part) in zip(figure.axes, groups, strict=True):
        for method, own in part.groupby("method", sort=False):
            (line,) = axes.plot(own["noise"], own[LAST], "o-", label=method)
            if own["published"].notna().any():
                color, label = line.get_color(), f"{method}, published"
                axes.plot(own["noise"], own["published"], ":", c=color, label=label)
        axes.set(title=f"Mixing {mu}", xlabel="Attribute noise", ylabel="ACC", ylim=(0, 1.02))
    return _with_legend(figure)


def _sweeps(rows: Sequence[ResultRow]) -> Figure:
    groups = _acc("sweeps", rows).groupby("setting", sort=False)
    figure = _figure(len(groups), f"{rows[0].keys['method']}, at the last epoch")
    for axes, (setting, part) in zip(figure.axes, groups, strict=True):
        values = sorted(part["value"].unique())
        for dataset, own in part.groupby("dataset", sort=False):
            axes.plot(np.searchsorted(values, own["value"]), own[LAST], "o-", label=dataset)
        axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
        axes.set(xlabel=setting, ylabel="ACC")
    return _with_legend(figure)


def _curves(rows: Sequence[ResultRow]) -> Figure:
    title = f"{rows[0].keys['dataset']}: the loss, and its terms without their weights"
    figure = _figure(len(rows), title)
    for axes, (keys, results, *_) in zip(figure.axes, rows, strict=True):
        for term, values in results[0]["history"].items():
            axes.plot(range(1, len(values) + 1), values, label=term)
        axes.set_yscale("log", nonpositive="mask")
        axes.set(title=keys["method"], xlabel="Epoch")
        axes.legend(fontsize="x-small")
    return figure


def _maps(rows: Sequence[ResultRow]) -> Figure:
    title = f"{rows[0].keys['dataset']}: the embeddings, colored by the true classes"
    figure = _figure(len(rows), title)
    for axes, (keys, results, *_) in zip(figure.axes, rows, strict=True):
        sample = results[0]["sample"]
        known = sample["labels"] != UNLABELLED
        (x, y), classes = neighbor_layout(sample["embedding"])[known].T, sample["labels"][known]
        colors = "tab10" if classes.max() < 10 else "turbo"
        axes.scatter(x, y, s=3, c=classes, cmap=colors, vmin=0, vmax=max(9, classes.max()))
        axes.set(title=keys["method"], xticks=[], yticks=[])
    return figure


FIGURES: dict[str, Callable[[Sequence[ResultRow]], Figure]] = {
    "real": lambda rows: _dot_plot(_acc("real", rows), "method", "Real data"),
    "ablation": lambda rows: _dot_plot(_acc("ablation", rows), "gamma", "DCP-DEC by gamma"),
    "layers": lambda rows: _dot_plot(_acc("layers", rows), "layers", "DCP-DEC by layers"),
    "lfr": _lfr,
    "sweeps": _sweeps,
    "curves": _curves,
    "maps": _maps,
}
