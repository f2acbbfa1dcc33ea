"""The plots in docs/results/."""

import matplotlib
from matplotlib.figure import Figure

# Text stays text, which keeps the files small, and equal results give equal files.
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dcpfast", "font.size": 9})


def _plain_ticks(*axes):
    for axis in axes:
        axis.set_major_formatter("{x:,.10g}")
        axis.axes.minorticks_off()
        axis.grid(color="0.9")


def _save(figure, path, columns):
    labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(*labels, loc="outside lower center", ncols=columns, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def rivals(cases, contenders, path):
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for (contender, label), marker in zip(contenders.items(), "osD^vx", strict=True):
        seconds = enumerate(entries.figure(contender) for entries in cases.values())
        if points := [(1000 * value, place) for place, value in seconds if value]:
            axes.plot(*zip(*points, strict=True), marker, label=label)
    axes.set_yticks(range(len(cases)), [entries.title for entries in cases.values()])
    axes.set(xscale="log", xlabel="Forward and backward, ms")
    axes.invert_yaxis()
    axes.grid(color="0.9")
    _plain_ticks(axes.xaxis)
    _save(figure, path, 3)


def growth(cases, path):
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = [("seconds", 1000, "Time, ms"), ("megabytes", 1, "Added memory, MB")]
    for axes, (name, scale, label) in zip(figure.subplots(1, 2), panels, strict=True):
        for entries in cases.values():
            sizes = [n for n in entries if entries.figure(n, name)]
            axes.plot(sizes, [scale * entries[n][name] for n in sizes], "o-", label=entries.title)
        axes.set(xscale="log", yscale="log", xlabel="Nodes", ylabel=label)
        _plain_ticks(axes.xaxis, axes.yaxis)
    _save(figure, path, 4)
