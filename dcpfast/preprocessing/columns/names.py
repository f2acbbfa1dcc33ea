"""The names that columns usually have."""

import re
from collections.abc import Sequence

from dcpfast.preprocessing.columns.roles import bare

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
    ("follower", "followed"),
    ("caller", "callee"),
    ("ego", "alter"),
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
SIMILARITY = _words(
    r"strength score sim\w* corr\w* affinity rating stars amount intensity jaccard cosine",
    "confidence prob(ability)? gewicht poids peso",
)
STRENGTH = _words(
    SIMILARITY.pattern,
    r"count value freq\w* n num times flow volume capacity plays co\w*occur\w*",
    "total anzahl calls messages emails trips passengers interactions visits mentions pmi",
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
    "course game page post venue business topic project drug disease store repo playlist album",
    "order basket doc(ument)? term word",
)


def _spaced(name: str) -> str:
    """The words of `createdAt` or `combined_score:float`, less a last `id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]|(?i:(?<=\w{3})id$)", " ", name).lower()


def is_named(name: str, kind: re.Pattern[str]) -> bool:
    return bool(kind.search(_spaced(name)))


def name_two_kinds(ends: Sequence[str]) -> bool:
    """People at both ends, as in `user_id` and `post_author_id`, may be the same people."""
    a, b = ("people" if is_named(n, PEOPLE) else THINGS.findall(_spaced(n))[-1:] for n in ends)
    return bool(a and b) and a != b


def name_one_kind(ends: Sequence[str]) -> bool:
    """As `person1` and `person2` do, or `src_ip` and `dst_ip`, or `user` and `friend`."""
    a, b = ({*_spaced(name).split()} for name in ends)
    are_opposite = any((a - b, b - a) == ({one}, {other}) for one, other in _SURE_ENDS + _ENDS)
    return bool(a and a == b) or are_opposite or any(is_named(name, RELATION) for name in ends)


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
        if len(core) > 1 or core != bare(name) or core in ("u", "v", "i", "j"):  # "node1", not "1"
            cores.setdefault(core, name)
    pairs = [(a, b) for a, b in pairs if {"1": "3", "a": "c"}.get(a) not in cores]  # a series
    return next(((cores[a], cores[b]) for a, b in pairs if a in cores and b in cores), None)
