"""The results as tables: long ones with all digits for CSV, and wide ones for Markdown."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcpfast.experiments import published
from dcpfast.experiments.runs import Result

METRICS = ("acc", "nmi", "ari", "f1")
LAST, BEST = "last_epoch", "best_epoch_by_labels"
_SCORES = ["metric", "seeds", LAST, f"{LAST}_sd", BEST, "published"]
_SCORES += ["defaults", "defaults_sd", "start"]
_LEFT_ALIGNED = ("Dataset", "Method", "Layers", "Setting")


class ResultRow(NamedTuple):
    keys: dict[str, Any]
    results: list[Result]  # one for each seed
    defaults: Sequence[Result] = ()
    starts: Sequence[Result] = ()


def scores(
    rows: Sequence[ResultRow], paper: pd.DataFrame | None = None, read_outs: Sequence[str] = ()
) -> pd.DataFrame:
    """The methods in `read_outs` get a row for each of their other ones too, as METHOD:NAME."""
    records: list[dict[str, Any]] = []
    for row in rows:
        records += _score_records(row)
        for name in row.results[0]["read_outs"] if row.keys["method"] in read_outs else ():
            records += _score_records(row, name)
    table = pd.DataFrame(records)
    return table.assign(published=np.nan) if paper is None else table.merge(paper, how="left")


def _score_records(row: ResultRow, name: str | None = None) -> Iterator[dict[str, Any]]:
    """One record for each metric, of the read-out `name` or else of the method's own."""

    def last(results: Sequence[Result], metric: str, name: str | None) -> pd.Series:
        found = (r["read_outs"][name] if name else r["last"] for r in results)
        return pd.Series([scores[metric] for scores in found], dtype=float)

    keys, results, defaults, starts = row
    keys = keys | {"method": f"{keys['method']}:{name}"} if name else keys
    best = [r["best"][name] if name else next(iter(r["best"].values()), {}) for r in results]
    for metric in METRICS:
        values, by_default = last(results, metric, name), last(defaults, metric, name)
        record = keys | {
            "metric": metric,
            "seeds": len(values),
            LAST: values.mean(),
            f"{LAST}_sd": values.std(),
            BEST: np.mean([found.get(metric, np.nan) for found in best]),
        }
        if defaults:
            record |= {"defaults": by_default.mean(), "defaults_sd": by_default.std()}
            record["start"] = last(starts, metric, None).mean()
        yield record


def ablation(rows: Sequence[ResultRow]) -> pd.DataFrame:
    """The published figures are those with the consistency term."""
    table = scores(rows, published.real())
    return table.assign(published=table["published"].where(table["gamma"] > 0))


def _seconds(rows: Sequence[ResultRow], *stages: str) -> pd.DataFrame:
    return pd.DataFrame(
        keys
        | {
            "device": results[0]["settings"]["device"],
            "threads": "/".join(sorted({str(result["threads"]) for result in results})),
            "seeds": len(results),
        }
        | {f"{s}_seconds": np.median([result["seconds"][s] for result in results]) for s in stages}
        for keys, results, *_ in rows
    )


def times(rows: Sequence[ResultRow]) -> pd.DataFrame:
    return _seconds(rows, "pretrain", "train").merge(published.seconds(), how="left")


def costs(rows: Sequence[ResultRow]) -> pd.DataFrame:
    table = _seconds(rows, "train", "inference")
    table["parameters"] = [row.results[0]["n_parameters"] for row in rows]
    for stage in ("train", "inference"):
        seconds = table[f"{stage}_seconds"]
        for rival in ("sdcn", "agcn"):
            theirs = seconds.where(table["method"] == rival).groupby(table["dataset"])
            table[f"{stage}_saved_on_{rival}"] = 1 - seconds / theirs.transform("max")
        table[f"published_{stage}_saved_on_agcn"] = [
            published.SAVED.get(method, {}).get(stage, np.nan) for method in table["method"]
        ]
    return table


def curves(rows: Sequence[ResultRow]) -> pd.DataFrame:
    records = (
        (keys["dataset"], keys["method"], term, epoch, value)
        for keys, results, *_ in rows
        for term, values in results[0]["history"].items()
        for epoch, value in enumerate(values, start=1)
    )
    return pd.DataFrame(records, columns=["dataset", "method", "term", "epoch", "value"])


def markdown(table: pd.DataFrame) -> str:
    wide = _wide_scores(table) if "metric" in table else table.apply(_text).rename(columns=_heading)
    alignments = ["---" if name in _LEFT_ALIGNED else "--:" for name in wide]
    lines = [wide.columns, alignments, *wide.itertuples(index=False)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _wide_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Put the metrics side by side, as text, and drop the columns that are empty."""
    of = {m: table[table["metric"] == m].reset_index(drop=True) for m in METRICS}
    keys = [*table.columns.difference(_SCORES, sort=False), "seeds"]
    columns = [_text(of["acc"][key]).rename(_heading(key)) for key in keys]
    for metric, part in of.items():
        columns += [_spread(part, LAST).rename(metric.upper()), _text(part["published"], "{:.3f}")]
        if metric == "acc" and "defaults" in part:
            columns.append(_spread(part, "defaults").rename("ACC, defaults"))
            columns.append(_text(part["start"], "{:.3f}").rename("ACC, their start"))
    columns.append(_text(of["acc"][BEST], "{:.3f}").rename("ACC, best epoch by labels"))
    wide = pd.concat(columns, axis=1).rename(columns={"published": "Published"})
    return wide.loc[:, (wide != "").any().to_numpy()]


def _spread(table: pd.DataFrame, column: str) -> pd.Series:
    return _text(table[column], "{:.3f}") + _text(table[f"{column}_sd"], " ± {:.3f}")


def _heading(column: str) -> str:
    words = column.capitalize().split("_")
    return " ".join(word.upper() if word in ("sdcn", "agcn") else word for word in words)


def _text(column: pd.Series, pattern: str | None = None) -> pd.Series:
    pattern = pattern or _default_pattern(column)
    return column.map(lambda value: "" if pd.isna(value) else pattern.format(value))


def _default_pattern(column: pd.Series) -> str:
    if "saved" in column.name:
        return "{:.0%}"
    return {"f": "{:.4g}", "i": "{:,}"}.get(column.dtype.kind, "{}")


TABLES: dict[str, Callable[[Sequence[ResultRow]], pd.DataFrame]] = {
    "real": lambda rows: scores(rows, published.real(), ["dcp-dec"]),
    "times": times,
    "costs": costs,
    "curves": curves,
    "ablation": ablation,
    "lfr": lambda rows: scores(rows, published.lfr(), ["dfcn", "dcp-dec"]),
    "layers": lambda rows: scores(rows, published.layers()),
    "sweeps": scores,
}
