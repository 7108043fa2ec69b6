"""Values as the text of a sheet's cells."""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]
ABSENT = "–"


def model_name(row: Record) -> str:
    """Such as `mine (partial) (cut off)`."""
    labels = [label for label in ("baseline", "partial") if row.get(label)] + (row.get("flags") or [])
    return " ".join([row["model"], *(f"({label.replace('_', ' ')})" for label in labels)])


def text(value: object) -> str:
    return ABSENT if value is None else str(value)


def yes_or_no(value: bool | None) -> str:
    return ABSENT if value is None else "yes" if value else "no"


def number(value: float | None, scale: float = 1, decimals: int = 2) -> str:
    return ABSENT if value is None else f"{value * scale:.{decimals}f}"


def percent(share: float | None) -> str:
    return number(share, 100, 1)


def p_value(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2g}"


def span(low: float | None, high: float | None, scale: float = 1, decimals: int = 2) -> str:
    """`low to high`, or one figure where both read the same."""
    return " to ".join(dict.fromkeys(number(end, scale, decimals) for end in (low, high)))


def bracketed(low: float | None, high: float | None, scale: float, decimals: int) -> str:
    """`(low, high)`, as papers print an interval."""
    if low is None or high is None:
        return ABSENT
    return f"({number(low, scale, decimals)}, {number(high, scale, decimals)})"
