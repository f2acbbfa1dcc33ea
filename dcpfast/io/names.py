"""The names that columns usually have."""

import re
from collections.abc import Sequence

from dcpfast.columns.base import folded

CLASSES = frozenset({"label", "labels", "class", "classlabel"})
TITLES = frozenset({"label", "name", "displayname", "fullname"})
WEIGHTS = ("weight", "weights", "edgeweight", "w", "strength", "value", "count", "score")
_SURE_ENDS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "tgt"),
    ("src", "dest"),
    ("source", "dest"),
    ("source", "destination"),
]
_ENDS = [
    ("origin", "destination"),
    ("origin", "dest"),
    ("start", "end"),
    ("citing", "cited"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("follower", "followee"),
    ("parent", "child"),
    ("head", "tail"),
    ("outv", "inv"),
    ("u", "v"),
    ("1", "2"),
    ("a", "b"),
]
_TYPES = r":(string|char|byte|short|int|long|float|double|bool|boolean|date|datetime)(\[\])?$"
_OF_NODES = r"node|vertex|id|name|key|user|gene|protein|paper"


def bare(name: str) -> str:
    """Without the marks of graph databases: `~id`, `:START_ID(Person)`, `runways:int`."""
    name = re.sub(_TYPES, "", re.sub(r"(?<=id)\(.*\)$", "", folded(name)))
    return re.sub(r"[\W_]", "", name)


def surely_ends(names: Sequence[str]) -> bool:
    """Unlike `user1`, which may be a node, and `start`, which may be an attribute."""
    return _end_columns(names, _SURE_ENDS) is not None


def end_columns(names: Sequence[str]) -> tuple[str, str] | None:
    """Find two columns that are named like the ends of a link, such as `from_id` and `to_id`."""
    return _end_columns(names, _SURE_ENDS + _ENDS)


def _end_columns(names: Sequence[str], pairs: list[tuple[str, str]]) -> tuple[str, str] | None:
    cores: dict[str, str] = {}
    for name in names:
        core = re.sub(_OF_NODES, "", bare(name))
        if len(core) > 1 or core != bare(name) or core in ("u", "v"):  # "node1", but not "1"
            cores.setdefault(core, name)
    return next(((cores[a], cores[b]) for a, b in pairs if a in cores and b in cores), None)
