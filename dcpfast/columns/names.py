"""The names that columns usually have."""

import re
from collections.abc import Sequence

from dcpfast.columns.roles import bare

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
    ("i", "j"),
    ("1", "2"),
    ("a", "b"),
]
_OF_NODES = r"node|vertex|id|name|key|user|gene|protein|paper"


def _words(*words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(words).replace(' ', '|')})s?\b")


WEIGHT = _words("weight edgeweight w wt")
STRENGTH = _words(
    r"strength count score value sim\w* corr\w* affinity freq\w* rating stars amount n num times",
    "intensity jaccard cosine confidence prob(ability)? flow volume capacity plays co\\w*occur\\w*",
    r"gewicht poids peso",
)
DISTANCE = _words(r"dist(ance)? dissim\w* cost length km miles p q e p?val adj fdr rank")
TIME = _words(r"\w*time(stamp|set)? ts date\w* year month day season when created")
KIND = _words("type kind label relation(ship)? interaction directed sign (su|uu|gu)?id key index")
RELATION = _words(
    r"friend follow\w* parent child neighbou?r other partner peer contact manager boss cit(ed|ing)",
    "ref(erence)? related linked next prev(ious)? match alter ego co(author)? reply",
)
PEOPLE = _words(
    "user customer client person member author actor student patient reader buyer visitor"
)
THINGS = _words(
    "item product movie film book song track artist article paper tag group event board company",
    "course game page post venue business topic project drug disease store repo",
)


def is_named(name: str, kind: re.Pattern[str]) -> bool:
    """Whether one of the words in `createdAt` or `combined_score:float` is of this kind."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]|(?i:(?<=\w{3})id$)", " ", name)
    return bool(kind.search(spaced.lower()))


def names_strength(name: str) -> bool:
    """Unlike `value`, which may as well be a distance."""
    return is_named(name, WEIGHT) or (is_named(name, STRENGTH) and bare(name) != "value")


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
        if (
            len(core) > 1 or core != bare(name) or core in ("u", "v", "i", "j")
        ):  # "node1", but not "1"
            cores.setdefault(core, name)
    return next(((cores[a], cores[b]) for a, b in pairs if a in cores and b in cores), None)
