"""Printing that escapes control characters, so that a name in the data cannot steer a terminal."""

import re
import sys

# Control characters, line separators, marks that turn the direction of text, and lone surrogates.
_NOT_TEXT = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escaped(text: str) -> str:
    return _NOT_TEXT.sub(lambda match: ascii(match[0])[1:-1], text)


def reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).strip() or type(error).__name__


def say(*lines: str, err: bool = False) -> None:
    """Print each as one line. Control characters, and what cannot be encoded, are escaped."""
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    for line in map(escaped, lines):
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
