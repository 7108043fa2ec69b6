"""Counts, long lists and other people's text in messages."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def counted(number: int, noun: str) -> str:
    """Put a number before its noun, such as `1 run` and `1,200 runs`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """List the first items and count the rest, such as `a, b and 7 more`."""
    listed = separator.join(items[:most])
    return f"{listed} and {len(items) - most:,} more" if len(items) > most else listed


def inert(text: str) -> str:
    """Text with its control characters written out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def capitalised(text: str) -> str:
    """The text with its first letter in upper case, and the rest unchanged."""
    return text[:1].upper() + text[1:]
