"""A tree of values in one safetensors file, with a version and a checksum. See docs/models.md."""

import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from dcpfast.core.storage.atomic import write_atomically
from dcpfast.core.storage.tree import Arrays, flattened, rebuilt

Location = str | PathLike[str]


class Format(NamedTuple):
    kind: str  # as messages and the file's metadata name it
    version: int  # the one that is written, and the newest that is read
    upgrades: tuple[Callable[[dict[str, Any]], None], ...] = ()  # from version 1 to 2, 2 to 3, ...

    def write(self, path: Location, tree: dict[str, Any], is_staged: bool = False) -> None:
        """The caller syncs a file that `is_staged`, and moves it into place."""
        arrays = flattened(tree)
        metadata = {
            "kind": self.kind,
            "format_version": str(self.version),
            "crc32": _checksum(arrays),
        }
        try:
            write_atomically(
                Path(path),
                lambda partial: save_file(arrays, partial, metadata),
                syncs=not is_staged,
            )
        except SafetensorError as error:  # such as a full disk
            raise OSError(f"cannot write {path}: {error}") from None

    def read(self, path: Location) -> dict[str, Any]:
        """Return the tree in the form of the newest version."""
        Path(path).open("rb").close()  # for the system's own errors, which name the file
        try:
            with safe_open(path, framework="numpy") as file:
                metadata = file.metadata() or {}
                self._check(path, metadata)
                arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
            if _checksum(arrays) != metadata.get("crc32"):
                raise ValueError(f"{path} is damaged: its contents do not match their checksum")
            tree = rebuilt(arrays)
            for upgrade in self.upgrades[int(metadata["format_version"]) - 1 :]:
                upgrade(tree)
            return tree
        except (SafetensorError, LookupError, TypeError, UnicodeError) as error:
            raise ValueError(
                f"{path} is truncated or damaged, or is not a {self.kind} ({error})"
            ) from error

    def _check(self, path: Location, metadata: dict[str, str]) -> None:
        kind, version = metadata.get("kind", ""), metadata.get("format_version", "")
        if kind != self.kind:
            found = kind if kind.startswith("dcpfast ") else "safetensors file of another program"
            raise ValueError(f"{path} is not a {self.kind}, but a {found}")
        if not version.isdecimal() or not int(version):
            raise ValueError(f"{path} is damaged: its format version is {version!r}")
        if int(version) > self.version:
            raise ValueError(
                f"{path} is a {kind} of format version {version}, newer than the version "
                f"{self.version} that this release reads. Upgrade dcpfast to open it."
            )


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
