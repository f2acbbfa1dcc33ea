"""The lines that a finished run prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dcpfast.io.dataset import Dataset
from dcpfast.metrics import UNLABELLED

_SOURCES = {"given": "as asked", "labels": "the number of label classes", "auto": "by -k auto"}
_LABEL_SCORES = ("acc", "nmi", "ari", "f1")
_RUNNERS_UP = 4


def describe(data: Dataset, summary: dict[str, Any], folder: Path) -> str:
    links = " to nearest neighbors" if data.links is None else ""
    lines = [
        f"{data.name}: {summary['n_nodes']:,} nodes, {summary['n_attributes']:,} attributes, "
        f"{summary['n_edges']:,} links{links}",
        f"{summary['method']}: {summary['n_clusters']} clusters "
        f"({_SOURCES[summary['n_clusters_from']]}) in {summary['seconds']['total']:.1f} s on "
        f"{summary['device']} ({summary['kernels']})",
        *_candidates(summary["candidates"]),
        *_scores(data, summary["metrics"]),
        f"Results are in {folder}",
    ]
    return "\n".join(lines)


def _candidates(candidates: list[dict[str, Any]]) -> Iterator[str]:
    if candidates:
        yield "  clusters   score  silhouette  modularity"
    for place, row in enumerate(candidates[: 1 + _RUNNERS_UP]):
        yield (
            f"{row['n_clusters']:>10}{row['score']:>8.3f}{row['silhouette']:>12.3f}"
            f"{row['modularity']:>12.3f}  {'runner-up' if place else 'chosen'}"
        )


def _scores(data: Dataset, metrics: dict[str, float]) -> Iterator[str]:
    yield "  ".join(f"{name} {v:.4f}" for name, v in metrics.items() if name not in _LABEL_SCORES)
    if data.labels is not None and "acc" in metrics:
        unscored = (data.labels == UNLABELLED).sum()
        left_out = f"  (leaving out {unscored:,} nodes without a label)" if unscored else ""
        yield "  ".join(f"{name.upper()} {metrics[name]:.4f}" for name in _LABEL_SCORES) + left_out
