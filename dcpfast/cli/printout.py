"""The lines that a run prints."""

import shlex
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.cli.terminal import escaped, say
from dcpfast.core.metrics import UNLABELLED
from dcpfast.estimators.inspection import UNFIT
from dcpfast.explanation.findings import noun_for
from dcpfast.explanation.formats import count, link_kind, within_sections
from dcpfast.explanation.profiles import Profiles
from dcpfast.explanation.tables import listing
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.columns.base import Expression, listed

_SOURCES = {
    "given": "as asked",
    "labels": "the number of label classes",
    "auto": "by -k auto",
    "cut": "cut with no training",
}
_LABEL_SCORES = ("acc", "nmi", "ari", "f1")
_RUNNERS_UP, _MOST_COLUMNS = 4, 60


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Print each warning on one line as it comes, and keep it."""
    messages: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in messages:
            messages.append(str(message))
            say(f"Warning: {str(message).strip()}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield messages


def describe_files(readings: dict[str, str]) -> list[str]:
    return _block("Files", [f"{name}: {reading}" for name, reading in readings.items()])


def describe_columns(notes: dict[str, str]) -> list[str]:
    """Columns that are treated alike share a line."""
    alike = defaultdict(list)
    for name, note in notes.items():
        alike[note].append(name)
    return _block("Columns", [f"{listed(v, _MOST_COLUMNS)}: {note}" for note, v in alike.items()])


def _block(heading: str, entries: list[str]) -> list[str]:
    wrap = textwrap.TextWrapper(100, "  ", "    ", break_long_words=False, break_on_hyphens=False)
    lines = [line for entry in entries for line in wrap.wrap(escaped(entry))]
    return [heading, *lines] if lines else []


def describe(
    data: Dataset,
    summary: dict[str, Any],
    profiles: Profiles | None,
    folder: Path,
    exports: Iterable[Path],
) -> list[str]:
    links = link_kind(summary["links_from"]) + within_sections(data.study)
    batches = f" in batches of {summary['batch_size']:,}" if summary["batch_size"] else ""
    ranks = f", with {summary['ranks']} ranks" if summary["ranks"] > 1 else ""
    noun = noun_for(isinstance(data.attributes, Expression), summary["links_from"])
    return [
        f"{data.name}: {count(summary['n_nodes'], noun)}, {summary['n_attributes']:,} attributes, "
        f"{summary['n_edges']:,} links{links}",
        f"{summary['method']}: {summary['n_clusters']} clusters "
        f"({_SOURCES[summary['n_clusters_from']]}) in {summary['seconds']['total']:.1f} s on "
        f"{summary['device']} ({summary['kernels']}){batches}{ranks}",
        *(listing(profiles.chosen) if profiles else ()),
        *_scores(data, summary["metrics"]),
        *_other_counts(summary, folder),
        *describe_places(folder, exports),
    ]


def describe_new(profiles: Profiles) -> list[str]:
    findings, sizes = profiles.findings, profiles.chosen.sizes
    n_unfit = int(np.count_nonzero(findings.typicality < UNFIT))
    return [
        f"{findings.name}: {count(sizes.sum(), findings.noun)} in {np.count_nonzero(sizes)} of the "
        f"model's {len(sizes)} clusters" + f"; {n_unfit:,} of them unlike any" * (n_unfit > 0),
        *listing(profiles.chosen),
    ]


def describe_places(folder: Path, exports: Iterable[Path]) -> list[str]:
    return [*(f"Exported {path}" for path in exports), f"Results are in {folder}"]


def _other_counts(summary: dict[str, Any], folder: Path) -> Iterator[str]:
    if levels := summary["levels"]:
        counts = ", ".join(
            f"{k} (chosen)" if k == summary["n_clusters"] else str(k) for k in levels
        )
        run_dir = shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder))
        yield f"Levels: {counts}. For another count: python -m dcpfast.cut {run_dir} -k N"
    elif others := summary["candidates"][1 : 1 + _RUNNERS_UP]:
        yield f"Next best counts, for -k: {', '.join(str(row['n_clusters']) for row in others)}"


def _scores(data: Dataset, metrics: dict[str, float]) -> Iterator[str]:
    yield "  ".join(f"{name} {v:.4f}" for name, v in metrics.items() if name not in _LABEL_SCORES)
    if data.labels is not None and "acc" in metrics:
        unscored = (data.labels == UNLABELLED).sum()
        left_out = f"  (leaving out {unscored:,} nodes without a label)" if unscored else ""
        yield "  ".join(f"{name.upper()} {metrics[name]:.4f}" for name in _LABEL_SCORES) + left_out
