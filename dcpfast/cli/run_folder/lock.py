"""One run holds a folder at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock, Timeout

_LOCK = ".dcpfast.lock"  # the system frees it when its holder dies, so a leftover file does no harm


@contextmanager
def held_folder(folder: Path, numbered: bool = False) -> Iterator[Path]:
    """Yield a folder that is known to be writable. If the block fails, no new empty folder stays.

    If `numbered`, it is the first of FOLDER-1, FOLDER-2 and so on that does not exist.
    """
    missing = [parent for parent in folder.parents if not parent.exists()]
    try:
        with ExitStack() as stack:
            try:
                if numbered:
                    folder = _numbered_folder(folder)
                    missing.insert(0, folder)
                elif not folder.is_dir():
                    folder.mkdir(parents=True, exist_ok=True)
                    missing.insert(0, folder)
                TemporaryFile(dir=folder).close()
                stack.enter_context(FileLock(folder / _LOCK, timeout=0))
            except Timeout:
                raise FileExistsError(
                    f"another run is using {folder}; wait for its end, or choose another --out"
                ) from None
            except OSError as error:
                reason = "it is a file" if folder.is_file() else error.strerror
                raise OSError(f"cannot write to the folder {folder}: {reason}") from None
            # Delete the file before the release: afterwards it may be another run's lock.
            stack.callback((folder / _LOCK).unlink, missing_ok=True)
            yield folder
    except BaseException:
        for made in missing:
            with suppress(OSError):
                made.rmdir()
        raise


def _numbered_folder(prefix: Path) -> Path:
    prefix.parent.mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        folder = prefix.with_name(f"{prefix.name}-{next(numbers)}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
