"""A folder's record of the files that a run wrote, which alone a later run may replace.

A record is a JSON file. It has the SHA-256 of each file, and of its own contents.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

Writers = dict[str, Callable[[Path], object]]  # by the name of the file
Checksums = dict[str, str]  # likewise

_BEFORE = "before.json"


@dataclass(frozen=True)
class Record:
    path: Path
    version: int  # the one that is written, and the newest that is read
    unrecorded: Callable[[Path], Iterable[str]]  # the files of a release that kept no such list

    def read(self) -> dict[str, Any]:
        """Return its contents, or nothing if the file is missing or another program's."""
        contents = parsed(self.path)
        version = contents.get("format_version")
        if isinstance(version, int) and version > self.version and "checksum" in contents:
            raise ValueError(
                f"{self.path} has format version {version}, newer than the version {self.version} "
                "that this release reads. Upgrade dcpfast, or choose another --out."
            )
        return contents

    def stranded(self) -> list[Path]:
        """The folders of runs that were killed while they wrote."""
        return list(self.path.parent.glob(f"{self._staging}*"))

    def written(self) -> Checksums:
        """The files that a run wrote, and that are still as it left them."""
        folder, contents = self.path.parent, self.read()
        lists = [contents, *(parsed(aside / _BEFORE) for aside in self.stranded())]
        lists += (parsed(aside / self.path.name) for aside in self.stranded())
        known = {pair for one in lists if _is_intact(one) for pair in one["files"].items()}
        whole = {self.path.name} if _is_intact(contents) else {*self.unrecorded(folder)}
        names = {name for name, _ in known} | whole
        present = (path for path in folder.iterdir() if path.name in names and is_plain_file(path))
        found = {path.name: _checksum(path) for path in present}
        return {name: now for name, now in found.items() if name in whole or (name, now) in known}

    def require_free(self, names: Iterable[str], written: Collection[str]) -> None:
        wanted = dict.fromkeys(self.path.parent / name for name in (self.path.name, *names))
        taken = [path for path in wanted if os.path.lexists(path) and path.name not in written]
        if taken:
            others = f" Nor is {' or '.join(path.name for path in taken[1:])}." * (len(taken) > 1)
            raise FileExistsError(
                f"{taken[0]} is not on record as a run's unchanged result.{others} Such a file is "
                "never replaced: move it away, or choose another --out"
            )

    def write(
        self,
        writers: Writers,
        contents: dict[str, Any],
        check: Callable[[], Checksums],
        removes: Collection[str] = (),
    ) -> None:
        """Write everything aside first, so that a failed write leaves an earlier run whole.

        Args:
            check: Called just before the files move in. It refuses, or returns `written()`.
            removes: Which of the earlier run's files go, if they are not replaced.
        """
        folder = self.path.parent
        with self._aside() as aside:
            for name, write in writers.items():
                write(aside / name)
            new = {name: _checksum(aside / name) for name in writers}
            before = check()
            kept = {k: v for k, v in before.items() if k not in (*removes, self.path.name)}
            # Whenever the process dies from here on, one of these two lists each file.
            self._dump(aside / self.path.name, contents | {"files": kept | new})
            self._dump(aside / _BEFORE, {"files": before})
        self.path.unlink(missing_ok=True)  # it marks a finished run
        for name in before.keys() - kept.keys() - new.keys():
            (folder / name).unlink(missing_ok=True)
        for name in (*new, self.path.name):
            (aside / name).replace(folder / name)
        for aside in self.stranded():
            shutil.rmtree(aside, ignore_errors=True)

    @property
    def _staging(self) -> str:
        return f".dcpfast-writing-{self.path.stem}-"

    @contextmanager
    def _aside(self) -> Iterator[Path]:
        for stranded in self.stranded():
            if not (stranded / _BEFORE).exists():  # nothing has moved in from it
                shutil.rmtree(stranded, ignore_errors=True)
        aside = Path(mkdtemp(prefix=self._staging, dir=self.path.parent))
        try:
            yield aside
        except BaseException:
            shutil.rmtree(aside, ignore_errors=True)
            raise

    def _dump(self, path: Path, contents: dict[str, Any]) -> None:
        contents = {"format_version": self.version} | contents
        text = json.dumps(contents | {"checksum": _seal(contents)}, indent=1, allow_nan=False)
        path.write_text(text + "\n", encoding="utf-8")


def is_plain_file(path: Path) -> bool:
    """A run makes no links."""
    return path.is_file() and not path.is_symlink()


def parsed(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        return {}
    return contents if isinstance(contents, dict) else {}


def _seal(contents: dict[str, Any]) -> str:
    rest = {key: value for key, value in contents.items() if key != "checksum"}
    return sha256(json.dumps(rest).encode()).hexdigest()


def _is_intact(contents: dict[str, Any]) -> bool:
    return isinstance(contents.get("files"), dict) and contents.get("checksum") == _seal(contents)


def _checksum(path: Path) -> str:
    digest = sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
