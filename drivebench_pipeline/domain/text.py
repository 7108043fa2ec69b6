"""Counts and long lists in messages."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Put a number before its noun, such as `1 run` and `1,200 runs`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """List the first items and count the rest, such as `a, b and 7 more`."""
    listed = separator.join(items[:most])
    return f"{listed} and {len(items) - most:,} more" if len(items) > most else listed


def capitalised(text: str) -> str:
    """The text with its first letter in upper case, and the rest unchanged."""
    return text[:1].upper() + text[1:]
