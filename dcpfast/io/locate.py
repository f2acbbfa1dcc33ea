"""Finds the files of the data set that a file, a folder or a shared prefix stands for."""

import re
from pathlib import Path
from typing import NamedTuple

_COMPANION = re.compile(r"(.+)_(graph|label|att\d*)\.txt", re.IGNORECASE)
_FORMATS = "an .npz archive, or NAME.txt with NAME_graph.txt and NAME_label.txt beside it"


class Files(NamedTuple):
    attributes: Path
    links: Path | None = None
    labels: Path | None = None


def locate(path: Path) -> Files:
    if path.is_dir():
        path = _only_data_set(path)
    elif not path.exists():
        candidates = (path.with_name(path.name + suffix) for suffix in (".npz", ".txt"))
        found = next(filter(Path.is_file, candidates), None)
        if found is None:
            raise FileNotFoundError(
                f"{path} is not a file, a folder or a built-in data set (digits)"
            )
        path = found
    if path.suffix.lower() == ".npz":
        return Files(path)
    if path.suffix.lower() != ".txt":
        raise ValueError(f"cannot read {path}: the data must be {_FORMATS}")
    return _text_files(path)


def _data_sets(folder: Path) -> dict[Path, dict[str, Path]]:
    """Map each main file in a folder to its companions, by their roles."""
    files = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in (".npz", ".txt") and file.name[0] != "." and file.is_file()
    )
    by_name = {file.name.lower(): file for file in files}
    sets: dict[Path, dict[str, Path]] = {file: {} for file in files}
    for file in files:
        match = _COMPANION.fullmatch(file.name.lower())
        if match and (main := by_name.get(f"{match[1]}.txt")) in sets:
            sets[main][match[2]] = file
            del sets[file]
    return sets


def _only_data_set(folder: Path) -> Path:
    sets = _data_sets(folder)
    # Beside a certain data set, a lone text file is more likely to be a read-me.
    mains = [main for main in sets if sets[main] or main.suffix.lower() == ".npz"] or list(sets)
    if not mains:
        raise ValueError(f"{folder} holds no data set, which is {_FORMATS}")
    if len(mains) > 1:
        names = ", ".join(main.name for main in mains)
        raise ValueError(f"{folder} holds several data sets; name one of them: {names}")
    return mains[0]


def _text_files(path: Path) -> Files:
    for main, roles in _data_sets(path.parent).items():
        if not any(map(path.samefile, [main, *roles.values()])):
            continue
        attributes = [file for role, file in roles.items() if role.startswith("att")]
        if "graph" in roles or not attributes:
            if (match := _COMPANION.fullmatch(main.name)) and match[2].lower() in (
                "graph",
                "label",
            ):
                raise FileNotFoundError(f"{main} has no attributes beside it, in {match[1]}.txt")
            return Files(main, roles.get("graph"), roles.get("label"))
        # The LFR graphs: NAME.txt holds the links, and each NAME_att*.txt a set of attributes.
        attributes = list(filter(path.samefile, attributes)) or attributes
        if len(attributes) > 1:
            names = ", ".join(file.name for file in attributes)
            raise ValueError(f"{main} has several sets of attributes; name one of them: {names}")
        return Files(attributes[0], main, roles.get("label"))
    return Files(path)
