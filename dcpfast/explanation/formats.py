"""Numbers and names, as people read them."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

from dcpfast.explanation.markers import Marker
from dcpfast.preprocessing.columns.units import CURRENCIES, DATE, DURATION
from dcpfast.preprocessing.study import Study

_DIGITS, _MOST_DIGITS = 3, 12
_LINKS = {"given": "", "neighbors": " to nearest neighbors", "spatial": " to the nearest in space"}
_TIMES = {"days": 86_400, "h": 3600, "min": 60}  # in seconds
_ALL = 0.95  # where more of both sides have a gene, only its level tells them apart


def count(n: float, noun: str = "") -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}" if noun else f"{n:,.0f}"


def percent(share: float) -> str:
    """Keep 0% and 100% for none and all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.99 < share < 1 else f"{share:.0%}"


def number(value: float, beside: float) -> str:
    """Print three digits, or as many as it takes to tell the value from the one beside it."""
    grouping = "," if abs(value) >= 10_000 else ""  # or a year would look odd
    if value == round(value) and abs(value) < 10**_MOST_DIGITS:
        return f"{value + 0.0:{grouping}.0f}"
    size, gap = _exponent(value), abs(value / 2 - beside / 2)  # halves cannot overflow
    digits = min(max(_DIGITS, size - _exponent(gap) + 1 if gap else 0), _MOST_DIGITS)
    if -5 < size < _MOST_DIGITS:
        return f"{value:{grouping}.{max(0, digits - size - 1)}f}"
    return f"{value:.{digits - 1}e}"


def amount(value: float, beside: float, unit: str) -> str:
    """A `number` in its unit, such as $12,500, 45%, 3.5 kg or 2024-12-31."""
    if unit == DATE:
        with suppress(OverflowError):  # before the year 1, or after 9999
            minutes = round((value - 1970) * 365.2425 * 1440)
            moment = datetime(1970, 1, 1) + timedelta(minutes=minutes)
            is_near = 0 < abs(value - beside) < 2 / 365
            return moment.isoformat(" ", "minutes") if is_near else moment.date().isoformat()
        unit = ""
    if unit == DURATION:
        unit = next((name for name, size in _TIMES.items() if abs(value) >= 2 * size), "s")
        value, beside = (seconds / _TIMES.get(unit, 1) for seconds in (value, beside))
    text = number(value, beside)
    if unit and unit in CURRENCIES:
        return f"-{unit}{text[1:]}" if text[0] == "-" else f"{unit}{text}"
    return f"{text}{unit}" if unit in ("", "%") else f"{text} {unit}"


def span(low: float, high: float, unit: str) -> str:
    """Such as "2700 to 3450 g"."""
    first, last = amount(low, high, unit), amount(high, low, unit)
    return last if first == last else f"{first.removesuffix(f' {unit}')} to {last}"


def contrast(marker: Marker) -> str:
    """A sentence on how a cluster differs from the rest in this attribute."""
    shares = (
        f"In {percent(marker.share_inside)} of these, {percent(marker.share_outside)} of the rest"
    )
    if marker.is_flag:
        return shares
    inside = amount(marker.inside, marker.outside, marker.attribute.unit)
    outside = amount(marker.outside, marker.inside, marker.attribute.unit)
    if marker.attribute.kind == "counts" and min(marker.share_inside, marker.share_outside) < _ALL:
        return f"{shares}; mean {inside} against {outside}"
    return f"Mean {inside} in these, {outside} in the rest"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def clip(text: object, limit: int = 80) -> str:
    """Shorten in the middle: long names often differ only at their ends."""
    whole, tail = str(text), limit // 4
    return whole if len(whole) <= limit else f"{whole[: limit - tail - 1]}…{whole[-tail:]}"


def link_kind(source: str) -> str:
    """What to say after "links", by where they come from."""
    return _LINKS[source]


def within_sections(study: Study) -> str:
    """What to say after the links, if they keep to the sections of a tissue."""
    if not (study.is_spatial and study.sections and len(study.sections.names) > 1):
        return ""
    return f", within {len(study.sections.names):,} sections ({clip(study.sections.column)})"
