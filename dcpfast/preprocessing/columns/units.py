"""The unit of a column of numbers, as its cells or its name show it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

DATE, DURATION = "date", "duration"  # the values are then years with a fraction, or seconds
CURRENCIES = "$€£¥"
_SAMPLE = 200  # cells
_PLAIN = "mm|cm|km|ft|mg|kg|g|lbs?|ml|ms|sec|kwh|kw|mph|kph|bpm|mmhg|kcal|usd|eur|gbp|chf|jpy"
_PLAIN += "|seconds|minutes|hours|days|weeks|months|years"
# Outside of brackets, these may mean something else, as "min" does.
_BRACKETED = rf"{_PLAIN}|[µnk]?[mgsl]|h|min|in|mi|°[cf]|[%‰{CURRENCIES}]"
_IN_A_NAME = re.compile(
    rf".*[(\[](?:in )?((?:{_BRACKETED})(?:/\w{{1,3}})?)[)\]]|.*(?<!per)[_ ]({_PLAIN}|%)",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
# pandas' "3 days" is a duration. Without a space, a single letter is more often part of a code.
_IN_A_CELL = re.compile(
    rf"[+-]?[\d.,]*\d(?:\s|(?=\D\D))(?!days)((?:{_BRACKETED})(?:/\w{{1,3}})?)", re.IGNORECASE
)


def shared_unit(texts: Sequence[str]) -> str:
    """What follows the number in nearly all of these cells, as in "39.1 mm", or else ""."""
    some = [text for text in texts[:: 1 + len(texts) // _SAMPLE] if _DIGIT.search(text)]
    found = Counter(match[1] for match in map(_IN_A_CELL.fullmatch, some) if match)
    return next((unit for unit, count in found.items() if count >= 0.9 * len(some)), "")


def unit_of(column: Any) -> str:
    """The unit of a pandas column as it is read, or "" if it shows none."""
    if column.dtype.kind == "m":
        return DURATION
    if column.dtype.kind == "O":
        texts = (str(cell).strip() for cell in column.dropna().iloc[:_SAMPLE])
        cells = [*filter(_DIGIT.search, texts)]
        for sign, unit in {" days": DURATION, **{sign: sign for sign in f"%{CURRENCIES}"}}.items():
            if 2 * sum(sign in cell for cell in cells) > len(cells):
                return unit
        if unit := shared_unit(cells):
            return unit
    named = _IN_A_NAME.fullmatch(str(column.name)[-30:])
    return named[1] or named[2] if named else ""
