"""Writes each experiment's table and plots, and the page that shows them all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from dcpfast.cli.run_folder.record import Checksums, Record, Writers, is_plain_file
from dcpfast.experiments.epochs import KMEANS_EPOCHS
from dcpfast.experiments.figures import FIGURE_FOR_EACH, FIGURES
from dcpfast.experiments.plan import Cell
from dcpfast.experiments.tables import TABLES, Row, markdown

PAGE = "results.md"
_TITLE = "# The papers' experiments\n"
_MOMENT = 1.0  # seconds within which the page followed the last file that it links to

_INTRODUCTION = f"""\
Scores are those of the last epoch, as the mean ± the standard deviation over the seeds. "Best epoch
by labels" is the SCGC paper's protocol: it looks at the true classes to pick an epoch, which is
impossible on unlabelled data. For it, read-outs by k-means are tried at {KMEANS_EPOCHS} evenly
spaced epochs. "Published" is from the DCP-DEC paper (Zheng, Jia, Yu and Li), except where SCGC's
(Kulatilleke, Portmann and Chandra) is named. The CSV files have all four scores of the best epoch.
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


def check_pages(folder: Path, studies: Mapping[str, Sequence[Cell]]) -> None:
    """Refuse before the runs, if their pages would replace a file that is not an earlier one's."""
    _checked(folder, [PAGE, *_possible_names(studies)])


def write_pages(folder: Path, studies: Mapping[str, Sequence[Row]], notes: Sequence[str]) -> None:
    writers: Writers = {}
    parts = [_TITLE, *(f"**{note}**\n" for note in notes), _INTRODUCTION]
    for study, rows in studies.items():
        title, remark = _HEADINGS[study]
        parts += [f"## {title}\n", f"{remark}\n"]
        if study in TABLES:
            table = TABLES[study](rows)
            writers[f"{study}.csv"] = partial(table.to_csv, index=False)
            parts.append(f"[{study}.csv]({study}.csv)\n")
            if study != "curves":  # a row for each epoch is not for reading
                parts.append(markdown(table))
        for ending, figure in FIGURES[study](rows) if study in FIGURES else ():
            writers[f"{study}{ending}.png"] = partial(figure.savefig, dpi=100)
            parts.append(f"![{title}]({study}{ending}.png)\n")
    writers[PAGE] = lambda path: path.write_text("\n".join(parts), encoding="utf-8")
    _record(folder).write(writers, {}, partial(_checked, folder, [*writers]))


def _possible_names(studies: Mapping[str, Sequence[Cell]]) -> Iterator[str]:
    for study, cells in studies.items():
        if study in TABLES:
            yield f"{study}.csv"
        if key := FIGURE_FOR_EACH.get(study):
            yield from (f"{study}-{keys[key]}.png" for keys, _ in cells)
        elif study in FIGURES:
            yield f"{study}.png"


def _record(folder: Path) -> Record:
    return Record(folder / "reproduction.json", 1, _unrecorded)


def _checked(folder: Path, names: list[str]) -> Checksums:
    record = _record(folder)
    record.require_free(names, written := record.written())
    return written


def _unrecorded(folder: Path) -> list[str]:
    """The first release kept no record. It wrote the page last, with links to its other files."""
    page = folder / PAGE
    text = page.read_text("utf-8", "replace") if is_plain_file(page) else ""
    if not text.startswith(_TITLE):
        return []
    linked = filter(is_plain_file, (folder / name for name in re.findall(r"\]\((.+)\)\n", text)))
    ages = {path.name: page.stat().st_mtime - path.stat().st_mtime for path in linked}
    if not any(abs(age) < _MOMENT for age in ages.values()):  # the page was edited
        return []
    return [PAGE, *(name for name, age in ages.items() if age > -_MOMENT)]
