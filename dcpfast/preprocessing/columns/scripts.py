"""Cuts text into words, in any script."""

import re
import unicodedata
from functools import cache

from dcpfast.preprocessing.columns.base import folded

_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA = "\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff"
_HANGUL = "\uac00-\ud7a3"  # has spaces, but its particles are joined to the words
# Thai, Lao, Burmese, Khmer and the Tai scripts, less their digits and punctuation
_ABUGIDAS = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1050-\u108f\u1780-\u17d3"
    "\u1950-\u19c9\u1a20-\u1a7c"
)
_UNSPACED = re.compile(f"([{_HAN}{_KANA}{_HANGUL}]+)|([{_ABUGIDAS}]+)")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_LETTERS_IN_A_WORD = [
    (re.compile(f"[{letters}]"), count)
    for letters, count in [(_HAN + _HANGUL, 2.5), (_KANA, 5), (_ABUGIDAS, 7.5)]
]
# What writers may leave out: Hebrew and Arabic vowel marks, joiners, variation selectors
_OPTIONAL = re.compile(
    "[\u00ad\u0307\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u06d6-\u06ed\u200c\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_SEPARATORS = re.compile(r"[\s,;|\u060c\u061b\u0f0b\u1361\u200b\u3001\u3002]+")
_COUNTED_CHARACTERS = 200
_WORD, _LETTER = re.compile(r"\w\w+|\d"), re.compile(r"\w")


def spaced_words(text: str) -> list[str]:
    """What spaces and punctuation separate. A combining mark ends a word too."""
    return _WORD.findall(text.lower())


def words(text: str) -> list[str]:
    """Tokenize a text. Scripts that have no spaces give character n-grams in place of words."""
    if text.isascii():
        return spaced_words(text)
    text, (word, letter) = _OPTIONAL.sub("", folded(text)), _with_marks()
    found = word.findall(_UNSPACED.sub(" ", text))
    for syllables, abugida in _UNSPACED.findall(text):
        letters = letter.findall(abugida) if abugida else [*syllables]
        found += _IDEOGRAPH.findall(syllables) if len(letters) > 1 else letters
        for n in (2, 3) if abugida else (2,):
            found += ["".join(letters[at : at + n]) for at in range(len(letters) - n + 1)]
    return found


def word_count(text: str) -> float:
    """Count the words at a text's start. Without spaces, estimate: a person's name is under 2."""
    text = folded(text[:_COUNTED_CHARACTERS])
    spaced = sum(bool(_LETTER.search(part)) for part in _SEPARATORS.split(text))
    return max(spaced, sum(len(form.findall(text)) / n for form, n in _LETTERS_IN_A_WORD))


@cache
def _with_marks() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for a word and for a letter. `\\w` lacks the marks that write Indic vowels."""
    marks = "".join(c for c in map(chr, range(0x1F000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"\w[\w{marks}]+|\d"), re.compile(f".[{marks}]*")
