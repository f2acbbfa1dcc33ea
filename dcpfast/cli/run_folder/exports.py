"""Where the files of `--export` may go. They can lie anywhere, so they have rules of their own."""

import os
import warnings
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from dcpfast.cli.run_folder.manifest import Checksums, file_checksum, is_among
from dcpfast.core.storage.atomic import write_atomically
from dcpfast.io.locate import EXPORTS_LIST


def check_place(
    path: Path, inputs: Iterable[Path], results: Iterable[Path], may_replace: bool
) -> None:
    """`results` are the files that a run may write in its folder."""
    if path.resolve() in {result.resolve() for result in results}:
        raise FileExistsError(
            f"--export: {path} is one of the run's own files; choose another name"
        )
    if path.exists():
        if is_among(path, inputs):
            raise FileExistsError(
                f"{path} is an input of this run, so it is never replaced; choose another --export"
            )
        if not path.is_file():
            raise FileExistsError(f"--export: {path} exists, and is not a file")
        if not may_replace:
            raise FileExistsError(f"{path} exists; pass --overwrite, or choose another --export")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"--export: cannot write to {folder}: {error.strerror}") from None


def is_on_record(path: Path, summary: dict[str, Any]) -> bool:
    """Whether the file is as the run of this run.json exported it."""
    return path.is_file() and file_checksum(path) == summary.get("exports", {}).get(
        str(path.resolve())
    )


def write_export(
    path: Path, write: Callable[[Path], object], earlier: dict[str, Any], inputs: list[Path]
) -> Checksums:
    """Return its record. A file in its place is kept, unless it is the `earlier` run's export."""
    target = path.resolve()

    def write_and_make_room(partial: Path) -> None:
        write(partial)
        written = [target]
        if target.exists() and not is_on_record(target, earlier):
            names = (target.with_stem(f"{target.stem}.old{number}") for number in count(1))
            written.append(target.rename(next(name for name in names if not name.exists())))
            warnings.warn(
                f"{path} is not on record as it stood, so it is kept as {written[1].name}.",
                stacklevel=1,
            )
        if _is_in_a_data_folder(target, [given.resolve() for given in inputs]):
            with (target.parent / EXPORTS_LIST).open("ab") as listing:
                listing.writelines(os.fsencode(f"{file.name}\n") for file in written)

    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, write_and_make_room)
    return {str(target): file_checksum(target)}


def _is_in_a_data_folder(path: Path, inputs: list[Path]) -> bool:
    """Whether it lies beside the files of a folder that was read as one data set."""
    is_beside = any(given.parent == path.parent and given.is_file() for given in inputs)
    return is_beside and any(given in path.parents for given in inputs)
