"""The list of the files that a run wrote in a folder. A later run may replace only those.

A manifest is a JSON file. It has the SHA-256 of each file, and of its own contents.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from dcpfast.core.storage.atomic import sync_file

Writers = dict[str, Callable[[Path], object]]  # by the name of the file
Checksums = dict[str, str]  # likewise

_WRITING_THREADS = 3  # while one waits for the disk, others format and hash
_BEFORE = "before.json"  # in a staging folder, the manifest of the files that are being replaced


@dataclass(frozen=True)
class Manifest:
    path: Path
    version: int  # the one that is written, and the newest that is read
    legacy_files: Callable[[Path], Iterable[str]]  # finds those of a release that kept no manifest

    def read(self) -> dict[str, Any]:
        """Return its contents, or nothing if the file is missing or another program's."""
        contents = read_json(self.path)
        version = contents.get("format_version")
        if isinstance(version, int) and version > self.version and "checksum" in contents:
            raise ValueError(
                f"{self.path} has format version {version}, newer than the version {self.version} "
                "that this release reads. Upgrade dcpfast, or choose another --out."
            )
        return contents

    def staging_folders(self) -> list[Path]:
        """Outside of `write`, these are left over from runs that were killed while they wrote."""
        return list(self.path.parent.glob(f"{self._staging_prefix}*"))

    def written(self) -> Checksums:
        """The files that a run wrote, and that are still as it left them."""
        folder, contents = self.path.parent, self.read()
        manifests = [contents]
        for staging in self.staging_folders():
            manifests += [read_json(staging / _BEFORE), read_json(staging / self.path.name)]
        known = {pair for one in manifests if _is_intact(one) for pair in one["files"].items()}
        trusted = {self.path.name} if _is_intact(contents) else {*self.legacy_files(folder)}
        names = {name for name, _ in known} | trusted
        present = (path for path in folder.iterdir() if path.name in names and is_plain_file(path))
        found = {path.name: file_checksum(path) for path in present}
        return {name: now for name, now in found.items() if name in trusted or (name, now) in known}

    def require_free(self, names: Iterable[str], written: Checksums | None = None) -> Checksums:
        """Refuse if a name is taken by a file that is not in `written()`, and return that."""
        written = self.written() if written is None else written
        wanted = dict.fromkeys(self.path.parent / name for name in (self.path.name, *names))
        taken = [path for path in wanted if os.path.lexists(path) and path.name not in written]
        if taken:
            others = f" Nor is {' or '.join(path.name for path in taken[1:])}." if taken[1:] else ""
            raise FileExistsError(
                f"{taken[0]} is not on record as a run's unchanged result.{others} Such a file is "
                "never replaced: move it away, or choose another --out"
            )
        return written

    def write(
        self,
        writers: Writers,
        contents: dict[str, Any],
        check: Callable[[], Checksums] | None = None,
        removes: Collection[str] = (),
    ) -> None:
        """Write to a staging folder first, so that a failed write leaves an earlier run whole.

        Args:
            check: Takes the place of `require_free`, just before the files move in.
            removes: Which of the earlier run's files go, if they are not replaced.
        """
        folder = self.path.parent
        for leftover in self.staging_folders():
            if not (leftover / _BEFORE).exists():  # nothing has moved in from it
                shutil.rmtree(leftover, ignore_errors=True)

        staging = Path(mkdtemp(prefix=self._staging_prefix, dir=folder))

        def staged(name: str) -> str:
            writers[name](staging / name)
            with ThreadPoolExecutor(1) as disk:
                synced = disk.submit(sync_file, staging / name)
                checksum = file_checksum(staging / name)
                synced.result()
            return checksum

        try:
            with ThreadPoolExecutor(_WRITING_THREADS) as pool:
                new = dict(zip(writers, pool.map(staged, writers), strict=True))
            before = check() if check else self.require_free(writers)
            kept = {k: v for k, v in before.items() if k not in (*removes, self.path.name)}
            # Whenever the process dies from here on, one of these two lists each file.
            self._dump(staging / self.path.name, contents | {"files": kept | new})
            self._dump(staging / _BEFORE, {"files": before})
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise

        self.path.unlink(missing_ok=True)  # it marks a finished run, so it moves in last
        for name in before.keys() - kept.keys() - new.keys():
            (folder / name).unlink(missing_ok=True)
        for name in (*new, self.path.name):
            (staging / name).replace(folder / name)
        for leftover in self.staging_folders():
            shutil.rmtree(leftover, ignore_errors=True)

    @property
    def _staging_prefix(self) -> str:
        return f".dcpfast-writing-{self.path.stem}-"

    def _dump(self, path: Path, contents: dict[str, Any]) -> None:
        contents = {"format_version": self.version} | contents
        contents["checksum"] = _json_checksum(contents)
        path.write_text(json.dumps(contents, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def is_plain_file(path: Path) -> bool:
    """A run writes no symbolic links, so a link is the user's."""
    return path.is_file() and not path.is_symlink()


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether one of the others is this existing file, under any name."""
    return any(other.exists() and other.samefile(path) for other in others)


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file, or an empty one if there is none."""
    try:
        contents = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        return {}
    return contents if isinstance(contents, dict) else {}


def _json_checksum(contents: dict[str, Any]) -> str:
    rest = {key: value for key, value in contents.items() if key != "checksum"}
    return sha256(json.dumps(rest).encode()).hexdigest()


def _is_intact(contents: dict[str, Any]) -> bool:
    has_files = isinstance(contents.get("files"), dict)
    return has_files and contents.get("checksum") == _json_checksum(contents)


def file_checksum(path: Path) -> str:
    digest = sha256()
    with path.open("rb") as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()
