"""Replaces a file so that, whenever the process dies, it is either the old one or the new."""

import os
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil


def write_atomically(path: Path, write: Callable[[Path], object], syncs: bool = True) -> None:
    """Call `write` with a temporary path, then rename that file to `path`.

    The file has a folder of its own, since `write` may leave other files beside it. Without
    `syncs`, it does not wait for the disk.
    """
    target = path.resolve()  # a symbolic link stays one
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write to {path}, which is not a regular file: give a file's name")
    writer = f"{os.getpid()}-{threading.get_native_id()}"
    folder = target.with_name(f".{target.name}.{writer}.partial")
    partial = folder / "file"
    try:
        remove_leftovers(target)
        folder.mkdir(exist_ok=True)
        partial.touch()
        mode = partial.stat().st_mode  # by the umask; `write` may set another
        write(partial)
        if syncs:
            sync_file(partial)
        partial.chmod(mode)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if syncs:
        _sync_folder(target.parent)


def sync_file(path: Path) -> None:
    """Wait until it is on the disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def remove_leftovers(path: Path) -> None:
    """Delete the partial copies of writers that were killed."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.(\d{{1,9}})-\d+\.partial")
    for other in path.parent.glob(".*.partial"):
        if (match := pattern.fullmatch(other.name)) and not psutil.pid_exists(int(match[1])):
            shutil.rmtree(other, ignore_errors=True)


def _sync_folder(folder: Path) -> None:
    """So that the new name outlasts a power cut, on the file systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
