"""For each suffix, what is checked before training and what writes the file."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dcpfast.cli.export import graph, rows, workbook
from dcpfast.cli.run_folder.csv_files import write_table
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset
from dcpfast.io.files import extra


class _Format(NamedTuple):
    check: Callable[[Path, Dataset], object]
    write: Callable[..., None]  # of a path, `data` and `profiles`


def _write_csv(path: Path, data: Dataset, profiles: Profiles) -> None:
    write_table(path, rows.with_results(data, profiles, as_written=True))


def _write_parquet(path: Path, data: Dataset, profiles: Profiles) -> None:
    table = rows.with_results(data, profiles)
    for name in table.columns[table.dtypes == "O"]:  # a column has one type
        if pd.api.types.infer_dtype(table[name]) in ("mixed", "mixed-integer"):
            are_lists = table[name].dropna().map(pd.api.types.is_list_like).all()
            table[name] = table[name] if are_lists else table[name].map(str, na_action="ignore")
    table.to_parquet(path, engine="pyarrow", index=False)


FORMATS = {
    ".xlsx": _Format(workbook.check, workbook.write),
    ".csv": _Format(lambda *_: None, _write_csv),
    ".parquet": _Format(
        lambda path, _: extra("pyarrow", "parquet", f"writing {path}"), _write_parquet
    ),
    ".graphml": _Format(graph.check, graph.write_graphml),
    ".gexf": _Format(graph.check, graph.write_gexf),
}


def check_exports(paths: Iterable[Path], data: Dataset) -> None:
    for path in paths:
        FORMATS[path.suffix.lower()].check(path, data)
        rows.require_room(path, data)


def export_writers(
    paths: Iterable[Path], data: Dataset, profiles: Profiles
) -> dict[Path, Callable[[Path], None]]:
    return {
        path: partial(FORMATS[path.suffix.lower()].write, data=data, profiles=profiles)
        for path in paths
    }
