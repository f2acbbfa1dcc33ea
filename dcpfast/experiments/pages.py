"""Writes each experiment's table and plots, and the page that shows them all."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from dcpfast.cli.run_folder.manifest import Manifest, Writers, is_plain_file
from dcpfast.experiments.epochs import KMEANS_EPOCHS
from dcpfast.experiments.figures import FIGURES, draw_figures, figure_file
from dcpfast.experiments.plan import PlannedRow
from dcpfast.experiments.tables import TABLES, ResultRow, markdown

PAGE = "results.md"
_TITLE = "# The papers' experiments\n"
_WRITING_SECONDS = 1.0  # at most between the last linked file and the page, if it is unedited

_INTRODUCTION = f"""\
Scores are those of the last epoch, as the mean ± the standard deviation over the seeds. "Best epoch
by labels" is the SCGC paper's protocol: it looks at the true classes to pick an epoch, which is
impossible on unlabelled data. For it, read-outs by k-means are tried at {KMEANS_EPOCHS} evenly
spaced epochs. "Published" is from the DCP-DEC paper (Zheng, Jia, Yu and Li), except where SCGC's
(Kulatilleke, Portmann and Chandra) is named. The CSV files have all four scores of the best epoch.

The scores follow each paper's procedure. "Defaults" is the same method with no preset, so it starts
from the clusters of `auto`, whose own score is "their start".
"""
_HEADINGS = {
    "real": ("Real data", "METHOD:NAME is another read-out of the same runs."),
    "times": ("Running times", "Medians. The published ones are from the authors' own hardware."),
    "costs": (
        "SCGC against SDCN and AGCN",
        "Training is without pretraining, and inference is `predict` on all nodes. The published "
        "savings are the SCGC paper's, over all its data sets.",
    ),
    "curves": ("Loss curves", "Of the first seed."),
    "maps": ("Maps", "Of the first seed. The layout never sees classes or clusters."),
    "ablation": ("Without the consistency term", "That is gamma = 0."),
    "lfr": ("LFR graphs", "Each seed has its own graph."),
    "layers": ("The autoencoder's layers", "Widths run from the attributes to the code."),
    "sweeps": ("Sweeps", "One setting changes at a time, with the first seed."),
}


def check_pages(folder: Path, plans: Mapping[str, Sequence[PlannedRow]]) -> None:
    """Refuse, before any run, to replace a file that no earlier `reproduce` wrote."""
    names = [PAGE]
    for study, rows in plans.items():
        if study in TABLES:
            names.append(f"{study}.csv")
        if study in FIGURES:
            names += (figure_file(study, row.keys) for row in rows)
    _manifest(folder).require_free(names)


def write_pages(folder: Path, results: Mapping[str, Sequence[ResultRow]], notes: list[str]) -> None:
    writers: Writers = {}
    parts = [_TITLE, *(f"**{note}**\n" for note in notes), _INTRODUCTION]
    for study, rows in results.items():
        title, remark = _HEADINGS[study]
        parts += [f"## {title}\n", f"{remark}\n"]
        if study in TABLES:
            table = TABLES[study](rows)
            writers[f"{study}.csv"] = partial(table.to_csv, index=False)
            parts.append(f"[{study}.csv]({study}.csv)\n")
            if study != "curves":  # a row for each epoch is not for reading
                parts.append(markdown(table))
        if study in FIGURES:
            for name, figure in draw_figures(study, rows).items():
                writers[name] = partial(figure.savefig, dpi=100)
                parts.append(f"![{title}]({name})\n")
    writers[PAGE] = lambda path: path.write_text("\n".join(parts), encoding="utf-8")
    _manifest(folder).write(writers, {})


def _manifest(folder: Path) -> Manifest:
    return Manifest(folder / "reproduction.json", 1, _files_of_first_release)


def _files_of_first_release(folder: Path) -> list[str]:
    """That release kept no manifest. It wrote the page last, with links to its other files."""
    page = folder / PAGE
    text = page.read_text("utf-8", "replace") if is_plain_file(page) else ""
    if not text.startswith(_TITLE):
        return []
    linked = filter(is_plain_file, (folder / name for name in re.findall(r"\]\((.+)\)\n", text)))
    ages = {path.name: page.stat().st_mtime - path.stat().st_mtime for path in linked}
    if not any(abs(age) < _WRITING_SECONDS for age in ages.values()):  # the page was edited
        return []
    return [PAGE, *(name for name, age in ages.items() if age > -_WRITING_SECONDS)]
