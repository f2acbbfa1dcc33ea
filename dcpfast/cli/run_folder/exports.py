"""Where the files of `--export` may go. They can lie anywhere, so they have rules of their own."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from dcpfast.cli.run_folder.manifest import Checksums, file_checksum
from dcpfast.core.storage.atomic import write_atomically


def check_place(
    path: Path, inputs: Iterable[Path], results: Iterable[Path], may_replace: bool
) -> None:
    """`results` are the files that a run may write in its folder."""
    if path.resolve() in {result.resolve() for result in results}:
        raise FileExistsError(
            f"--export: {path} is one of the run's own files; choose another name"
        )
    if path.exists():
        if any(given.exists() and given.samefile(path) for given in inputs):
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


def write_export(
    path: Path, write: Callable[[Path], object], earlier: Mapping[str, str]
) -> Checksums:
    """Return its record. A file in its place is kept, unless `earlier` has it as it is now."""
    target = path.resolve()

    def write_and_make_room(partial: Path) -> None:
        write(partial)
        if target.exists() and file_checksum(target) != earlier.get(str(target)):
            names = (target.with_stem(f"{target.stem}.old{number}") for number in count(1))
            kept = target.rename(next(name for name in names if not name.exists()))
            warnings.warn(
                f"{path} was not this folder's unchanged export, so it is kept as {kept.name}.",
                stacklevel=1,
            )

    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, write_and_make_room)
    return {str(target): file_checksum(target)}
