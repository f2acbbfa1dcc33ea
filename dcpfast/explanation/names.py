"""A short name for each cluster, made from its leading markers."""

from collections import Counter
from collections.abc import Callable, Sequence

from dcpfast.explanation.attributes import EMPTY
from dcpfast.explanation.formats import clip
from dcpfast.explanation.markers import Marker
from dcpfast.preprocessing.columns.roles import untyped
from dcpfast.preprocessing.columns.units import DATE

CANDIDATES = 40  # the markers of a cluster that its name may draw on
_FEWEST, _MOST = 2, 4  # terms in a name, if there are so many
_TIE_BREAKS = 2  # more terms, for names that would be the same
_LENGTH, _TERM = 48, 28  # characters: beyond which a name gets no more terms, and of one term
_WEAK = 0.4  # as a share of the first marker's effect
_NONE = 0.05  # the share of the members under which an attribute counts as absent
_MAJORITY, _COMMON = 0.5, 0.8  # shares of the nodes
_STEM = 4  # letters, beyond which a word may lose its last one in another form


def cluster_names(markers: Sequence[list[Marker]], fallback: Callable[[int], str]) -> list[str]:
    """No two are the same. `fallback` names a cluster that no marker tells anything of."""
    terms = [*map(_telling, markers)]
    counts = [*map(_count, terms)]

    def names() -> list[str]:
        return [_joined(own[: counts[at]]) or fallback(at) for at, own in enumerate(terms)]

    def are_shared() -> list[bool]:
        keys = [frozenset(name.split(", ")) for name in names()]
        seen = Counter(keys)
        return [seen[key] > 1 for key in keys]

    for _ in range(_TIE_BREAKS):
        counts = [count + is_shared for count, is_shared in zip(counts, are_shared(), strict=True)]
    pairs = enumerate(zip(names(), are_shared(), strict=True))
    return [f"{name} ({cluster})" if is_shared else name for cluster, (name, is_shared) in pairs]


def _telling(markers: list[Marker]) -> list[Marker]:
    """Leave out the weak, rare gaps, what is lacking if more is known, and a word's other forms."""
    kept: list[Marker] = []
    for marker in _specific_first(markers):
        if len(kept) == _MOST + _TIE_BREAKS:
            break
        if marker.attribute.term == EMPTY and marker.share_inside < _MAJORITY:
            continue
        if kept and abs(marker.effect) < _WEAK * abs(kept[0].effect):
            continue
        if _is_absence(marker) and not all(map(_is_absence, kept)):
            break
        if not any(_are_one_word(marker, other) for other in kept):
            kept.append(marker)
    return kept


def _specific_first(markers: list[Marker]) -> list[Marker]:
    """A gene that most other cells have too, as a ribosomal one, makes a poor name."""

    def is_specific(marker: Marker) -> bool:
        is_common = marker.attribute.kind == "counts" and marker.share_outside > _COMMON
        is_strong = abs(marker.effect) >= _WEAK * abs(markers[0].effect)
        return is_strong and not is_common and not _is_absence(marker)

    return sorted(markers, key=is_specific, reverse=True)


def _is_absence(marker: Marker) -> bool:
    return marker.effect < 0 and marker.attribute.kind != "numbers"


def _are_one_word(first: Marker, second: Marker) -> bool:
    short, long = sorted((first.attribute.term, second.attribute.term), key=len)
    are_words = first.attribute.kind == second.attribute.kind == "words"
    return are_words and (
        long.startswith(short[:-1]) if len(short) > _STEM else long == f"{short}s"
    )


def _count(terms: list[Marker]) -> int:
    fitting = (n for n in range(_MOST, _FEWEST, -1) if len(_joined(terms[:n])) <= _LENGTH)
    return next(fitting, _FEWEST)


def _joined(markers: list[Marker]) -> str:
    """The values of one category stand together, as in "country = FR or UK".

    If most members have none of them, "etc." follows.
    """

    def category(marker: Marker) -> str | int:
        is_value = marker.attribute.kind == "category" and marker.effect > 0
        return marker.attribute.column if is_value else marker.number

    alike: dict[str | int, list[Marker]] = {}
    for marker in markers:
        alike.setdefault(category(marker), []).append(marker)
    terms = []
    for key, (first, *more) in alike.items():
        values = [_term(first), *(clip(marker.attribute.term, _TERM) for marker in more)]
        is_partial = isinstance(key, str) and sum(m.share_inside for m in alike[key]) < _MAJORITY
        terms.append(" or ".join(values) + " etc." * is_partial)
    return ", ".join(terms)


def _term(marker: Marker) -> str:
    attribute, is_raised = marker.attribute, marker.effect > 0
    term = clip(" ".join(untyped(attribute.term).split()), _TERM)
    if attribute.kind == "category":
        return f"{clip(untyped(attribute.column), _TERM)} {'=' if is_raised else '≠'} {term}"
    if term.isdecimal() and attribute.kind != "words":
        term = f"column {term}"
    if attribute.kind == "numbers" and not marker.is_flag:
        low, high = ("early", "late") if attribute.unit == DATE else ("low", "high")
        return f"{high if is_raised else low} {term}"
    return term if is_raised else f"{'no' if marker.share_inside < _NONE else 'less'} {term}"
