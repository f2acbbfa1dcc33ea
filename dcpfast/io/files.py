"""Opens users' files, compressed or not, and names the file in each error."""

import bz2
import errno
import gzip
import importlib
import lzma
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from types import ModuleType
from typing import Any

from dcpfast.core import memory

PARQUET = (".parquet", ".pq")
# The name of one part of a Parquet table.
_PART = re.compile(r"(part|data|chunk|train)[-_.]?\d.*|[-_\da-f]+|.*=.*")


@contextmanager
def _only_member(path: Path) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive, archive.open(path.stem) as member:
        yield member


_PACKED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _is_packed(path: Path) -> bool:
    """`edges.csv.zip` is one packed file, and `cora.zip` a folder."""
    suffixes = [suffix.lower() for suffix in ("", "", *path.suffixes)]
    return suffixes[-1] in _PACKED and (suffixes[-1] != ".zip" or suffixes[-2] in (".csv", ".tsv"))


def plain_name(path: Path) -> Path:
    """The file's name as it is when unpacked."""
    return Path(path.stem if _is_packed(path) else path.name)


def suffix_of(path: Path) -> str:
    """A folder with the parts of one Parquet table counts as a file."""
    if path.is_dir() and path.suffix.lower() not in PARQUET:
        parts = [*path.glob("[!._]*")]
        is_table = all(_PART.fullmatch(part.stem) and suffix_of(part) in PARQUET for part in parts)
        return ".parquet" if parts and is_table else ""
    return plain_name(path).suffix.lower()


@contextmanager
def parsing(path: Path, what: str) -> Iterator[None]:
    """Guard a call to a format's library. Those raise nearly anything for a damaged file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old versions of the format, or the library
            yield
    except (MemoryError, ImportError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise OSError(f"unpacking {path} needs more room in {gettempdir()} (TMPDIR)") from None
        if getattr(error, "errno", None) == errno.ENOMEM:
            raise MemoryError(f"{path} is too large for the address space (ulimit -v)") from None
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise ValueError(f"{path} is damaged, or is not {what}: {cause}") from None


@contextmanager
def errors_in(source: Path | str) -> Iterator[None]:
    """Put the name of a file before the message of a ValueError."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{source} is in another encoding than it was read in. Save it as UTF-8, or name its "
            "own, as in --encoding cp1252"
        ) from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield the file itself, or for a compressed one a plain copy."""
    if not _is_packed(path):
        path.stat()
        yield path
        return
    with TemporaryDirectory() as folder:
        plain = Path(folder, plain_name(path))
        with (
            parsing(path, "a compressed file"),
            _PACKED[path.suffix.lower()](path) as packed,
            plain.open("wb") as copy,
        ):
            while block := packed.read(2**26):
                copy.write(block)
                require_room(path, copy.tell())
        yield plain


@contextmanager
def extracted(path: Path) -> Iterator[Path]:
    """Yield a folder with the files of a zip archive."""
    with TemporaryDirectory() as parent:
        folder = Path(parent, path.stem)
        with parsing(path, "a zip archive"), zipfile.ZipFile(path) as archive:
            require_room(path, sum(member.file_size for member in archive.infolist()))
            archive.extractall(folder)
        shutil.rmtree(folder / "__MACOSX", ignore_errors=True)
        yield folder


def require_room(path: Path, n_bytes: float) -> None:
    """Refuse to read a file that needs more memory than is free."""
    memory.require(n_bytes, f"Reading {path}", "Use fewer rows or columns, or a larger machine.")


def extra(module: str, name: str, user: Path | str) -> ModuleType:
    """Import an optional library, of the extra `name`. `user` is the file or step that needs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        what = f"reading {user}" if isinstance(user, Path) else user
        raise ImportError(
            f"{what} needs {module}: pip install {module} (or, in a clone of dcpfast, "
            f'pip install ".[{name}]")'
        ) from None
