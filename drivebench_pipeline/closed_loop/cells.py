"""Figures as the closed-loop sheets show them."""

ABSENT = "–"


def number(value: float | None, scale: float = 1, decimals: int = 2) -> str:
    return ABSENT if value is None else f"{value * scale:.{decimals}f}"


def span(low: float | None, high: float | None, scale: float = 1, decimals: int = 2) -> str:
    return " to ".join(dict.fromkeys(number(end, scale, decimals) for end in (low, high)))
