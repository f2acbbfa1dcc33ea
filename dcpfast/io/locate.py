"""Finds the files of the data set that a file, a folder or a shared prefix stands for."""

import os
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from dcpfast.io.files import PARQUET, plain_name, suffix_of
from dcpfast.io.formats import READERS, graphs, ranger_files
from dcpfast.io.formats.arrays import is_complete
from dcpfast.io.formats.tabular import LINK_LISTS, PLAIN_TEXT
from dcpfast.io.tables import SPREADSHEETS
from dcpfast.preprocessing.columns.base import listed

_SUFFIXES = (*READERS, ".zip")
_FORMATS = (
    "a table (.csv, .tsv, .txt, .xlsx, .parquet), a list of links, or .npz, .npy, .mat, .mtx, "
    ".graphml, .gml, .h5ad, .h5, .content or .json"
)
EXPORTS_LIST = ".dcpfast-exports"  # names the files in a folder of data that --export wrote
_RESULTS = (
    *("assignments.csv", "levels.csv", "clusters.csv", "markers.csv", "comparison.csv"),
    *("embedding.npy", "clustered.h5ad", "run.json"),
)
# What a file is to its data set, by the end of its name. Two more roles are "whole", for a file
# that is a data set by itself, and "", for a name that tells nothing.
_ROLES = {
    "nodes": r"node_feature_label|node[-_]?(list|features?)|nodes?|vertices|feat(ures?|s)?"
    r"|attr(ibutes)?|att\d*|x",
    "links": r"graph_edges|edge[-_]?(list|index)|edges?|links|graph|adj(acency)?|relationships",
    "labels": r"node_labels?|labels?|targets?|classes|y",
    # Of Cell Ranger's or Space Ranger's output, whose reader finds what it needs.
    "part": rf"barcodes|genes|scalefactors_json|{ranger_files.POSITIONS}",
}
_NAMED = re.compile(
    r"(?:(?P<prefix>.*?)[-_. ]\[?)??(?:"
    + "|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items())
    + r")\]?"
)


class Files(NamedTuple):
    name: str
    nodes: Path | None  # None for links alone
    links: Path | None = None
    labels: Path | None = None


Group = dict[str, list[Path]]  # the files of one data set, by role


def locate(path: Path, has_links: bool = False) -> Files:
    """`has_links` says that the user has named the links."""
    if path.is_dir() and suffix_of(path) not in PARQUET:
        return _only_data_set(path)
    if not path.exists():
        if not (group := _with_prefix(path)):
            raise FileNotFoundError(f"{path} is not a file, a folder or a built-in data set")
        return _files(path.name, group, None)
    if _is_from_konect(path):
        return Files(path.name[4:], None, path)
    if suffix_of(path) not in _SUFFIXES:
        raise ValueError(f"cannot read {path}: the data must be {_FORMATS}")
    prefix, role = _role(path)
    name, group = plain_name(path).stem, _groups(path.parent).get(prefix, {})
    if suffix_of(path) in SPREADSHEETS and role == "links" and not has_links:
        return Files(name, None, path)
    # A table or a whole data set that the user names is read alone. Nor is a file without a
    # prefix joined to tables such as `nodes.csv`, which may belong to another data set.
    is_alone = suffix_of(path) in SPREADSHEETS or role == "whole"
    is_generic = not prefix and suffix_of(path) != ".json"
    for part, files in group.items():
        unrelated = [f for f in files if is_alone or (is_generic and suffix_of(f) in SPREADSHEETS)]
        unrelated += [file for file in files if _is_copy(file, path) or _is_copy(path, file)]
        group[part] = [file for file in files if file not in unrelated]
        if part == "links" and unrelated and role not in ("links", "whole") and not has_links:
            warnings.warn(f"To use the links in {unrelated[0]}, pass --edges.", stacklevel=1)
    if has_links and role != "links":
        group = {part: files for part, files in group.items() if part != "links"}
    if not any(file.name == path.name for files in group.values() for file in files):
        return Files(name, path)
    return _files(name[: len(prefix)] or name, group, path)


def holds_data(path: Path) -> bool:
    """Whether there is more to read than the results of runs, labels alone, or empty files."""
    if path.is_dir() and suffix_of(path) not in PARQUET:
        groups, inner = _contents(path)
        return bool(groups) or any(map(holds_data, inner))
    beside = (files for role, files in _with_prefix(path).items() if role != "labels")
    return path.exists() or any(file.stat().st_size for files in beside for file in files)


def _is_copy(file: Path, links: Path) -> bool:
    """`net.txt` beside `net.sif` is more often the same links, or a read-me, than the nodes."""
    is_text = suffix_of(file) in (*PLAIN_TEXT, *SPREADSHEETS, ".json")
    is_list = suffix_of(links) in LINK_LISTS and suffix_of(links) != ".cites"
    return is_text and is_list and plain_name(file).stem == plain_name(links).stem


def _is_from_konect(file: Path) -> bool:
    return file.name.startswith("out.") and suffix_of(file) not in _SUFFIXES and file.is_file()


def _with_prefix(path: Path) -> Group:
    return _groups(path.parent).get(path.name.lower(), {}) if path.parent.is_dir() else {}


def _role(file: Path) -> tuple[str, str]:
    """Return the name of a file's data set, and what the file is to it."""
    stem, suffix = plain_name(file).stem.lower(), suffix_of(file)
    if _is_from_konect(file):
        return file.name.lower(), "links"
    if suffix in LINK_LISTS:
        return stem, "links"
    if suffix == ".mtx" and stem.endswith("matrix"):
        return stem.removesuffix("matrix").rstrip("-_. "), "whole"
    if suffix in (*graphs.SUFFIXES, ".h5ad", ".h5", ".zip", ".mat"):
        return stem, "whole"
    match = _NAMED.fullmatch(stem)
    role = next((role for role in _ROLES if match and match[role]), "")
    if suffix == ".npz" and (
        is_complete(file) or not (role in ("nodes", "labels") or _has_attributes(file, match))
    ):
        return stem, "whole"
    return (match["prefix"] or "", role) if match else (stem, "")


def _has_attributes(file: Path, match: re.Match[str] | None) -> bool:
    """`cora_graph.npz` is a whole data set, unless a file of attributes goes with it."""
    if match is None:
        return False
    others = (_NAMED.fullmatch(plain_name(other).stem.lower()) for other in file.parent.iterdir())
    return any(other and other["nodes"] and other["prefix"] == match["prefix"] for other in others)


def _groups(folder: Path) -> dict[str, Group]:
    """A folder's files by their data set's name."""
    groups: dict[str, Group] = defaultdict(lambda: defaultdict(list))
    listing = folder / EXPORTS_LIST
    exports = os.fsdecode(listing.read_bytes()).split("\n") if listing.is_file() else []
    for file in sorted(folder.iterdir()):
        is_result = file.name in _RESULTS and (folder / "run.json").exists()
        is_hidden = is_result or file.name in exports or file.name.startswith((".", "~$"))
        if not is_hidden and (suffix_of(file) in _SUFFIXES or _is_from_konect(file)):
            prefix, role = _role(file)
            groups[prefix][role].append(file)
    return groups


def _contents(folder: Path) -> tuple[dict[str, Group], list[Path]]:
    """Return a folder's data sets, and the folders in it."""
    groups = _groups(folder)
    # Beside a certain data set, a lone text or JSON file is more likely to be a read-me.
    certain = {
        prefix: group
        for prefix, group in groups.items()
        if [*group] != [""] or any(suffix_of(f) not in (*PLAIN_TEXT, ".json") for f in group[""])
    }
    inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and path.name[0] != "."]
    return certain or groups, inner


def _only_data_set(folder: Path) -> Files:
    groups, inner = _contents(folder)
    if matrices := ranger_files.best_matrices(folder):
        # The pipelines write many tables and .h5 files, but no .h5ad file: that one is the user's.
        whole = (file for group in groups.values() for file in group.get("whole", []))
        if len(found := matrices + [file for file in whole if suffix_of(file) == ".h5ad"]) > 1:
            raise _several(folder, found)
        run = folder.resolve()
        return Files(run.parent.name if run.name == "outs" else run.name, found[0])
    if not groups and len(inner) == 1:
        return _only_data_set(inner[0])
    if not groups and not inner:
        raise ValueError(f"{folder} holds no data set, which is {_FORMATS}")
    if len(groups) != 1:
        raise _several(folder, [_main(group) for group in groups.values()] or inner)
    ((prefix, group),) = groups.items()
    return _files(_main(group).name[: len(prefix)] or folder.resolve().name, group, None)


def _several(folder: Path, found: list[Path]) -> ValueError:
    names = listed([path.relative_to(folder) for path in found], 20)
    return ValueError(f"{folder} holds several data sets; name one of them: {names}")


def _main(group: Group) -> Path:
    return next(group[r][0] for r in ("whole", "nodes", "", *_ROLES) if group.get(r))


def _files(name: str, group: Group, given: Path | None) -> Files:
    """Pick one file for each role. `given` is the one that the user named."""

    def one(role: str, what: str) -> Path | None:
        files = group.get(role, [])
        if given is not None:  # of several, that which was named, or those in its format
            files = [file for file in files if file.name == given.name] or files
            files = [file for file in files if suffix_of(file) == suffix_of(given)] or files
        if len(files) > 1:
            names = ", ".join(file.name for file in files)
            raise ValueError(
                f"{files[0].parent / name} has several {what}; name one of them: {names}"
            )
        return files[0] if files else None

    if group.get("whole") and (given is None or _role(given)[1] in ("whole", "part")):
        return Files(name, one("whole", "files"))
    is_named = given is not None and _role(given)[1] == ""
    nodes, plain = one("nodes", "sets of attributes"), one("", "files")
    links, labels = one("links", "lists of links"), one("labels", "lists of labels")
    if nodes and plain and not links and suffix_of(plain) == suffix_of(nodes) == ".txt":
        return Files(name, nodes, plain, labels)  # the LFR graphs: NAME.txt holds the links
    nodes = (plain or nodes) if is_named or re.search(r"_att\d*\.", str(nodes)) else nodes or plain
    if not nodes and not links:
        raise FileNotFoundError(f"{_main(group)} has no attributes or links beside it")
    return Files(name, nodes, links, labels)
