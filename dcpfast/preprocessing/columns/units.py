"""The unit of a column of numbers, as its cells or its name show it."""

import re
from typing import Any

DATE = "date"  # the values are then years with a fraction
CURRENCIES = "$€£¥"
_SAMPLE = 20  # cells
_PLAIN = "mm|cm|km|ft|mg|kg|g|lbs?|ml|ms|sec|kwh|kw|mph|kph|bpm|mmhg|kcal|usd|eur|gbp|chf|jpy"
_PLAIN += "|seconds|minutes|hours|days|weeks|months|years"
# Outside of brackets, these may mean something else, as "min" does.
_BRACKETED = rf"{_PLAIN}|[µnk]?[mgsl]|h|min|in|mi|°[cf]|[%‰{CURRENCIES}]"
_IN_A_NAME = re.compile(
    rf".*[(\[](?:in )?((?:{_BRACKETED})(?:/\w{{1,3}})?)[)\]]|.*(?<!per)[_ ]({_PLAIN}|%)",
    re.IGNORECASE,
)


def unit_of(column: Any) -> str:
    """The unit of a pandas column as it is read, or "" if it shows none."""
    if column.dtype.kind == "m":
        return "s"
    if column.dtype.kind == "O":
        cells = [
            str(cell) for cell in column.dropna().iloc[:_SAMPLE] if re.search(r"\d", str(cell))
        ]
        for sign, unit in {" days": "s", **{sign: sign for sign in f"%{CURRENCIES}"}}.items():
            if 2 * sum(sign in cell for cell in cells) > len(cells):
                return unit
    named = _IN_A_NAME.fullmatch(str(column.name)[-30:])
    return named[1] or named[2] if named else ""
