"""Counts and long lists in messages."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Such as `1 run` and `1,200 runs`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Such as `a, b and 7 more`."""
    return separator.join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def capitalised(text: str) -> str:
    """The text with its first letter in upper case, and the rest unchanged."""
    return text[:1].upper() + text[1:]
