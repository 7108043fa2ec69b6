"""Values as the text of a sheet's cells."""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]
ABSENT = "–"


def model_name(row: Record) -> str:
    return str(row["model"]) + " (baseline)" * bool(row.get("baseline")) + " (partial)" * bool(row["partial"])


def text(value: object) -> str:
    return ABSENT if value is None else str(value)


def yes_or_no(value: bool | None) -> str:
    return ABSENT if value is None else "yes" if value else "no"


def percent(share: float | None) -> str:
    return ABSENT if share is None else f"{100 * share:.1f}"


def decimal(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def span(low: float | None, high: float | None, scale: float, decimals: int) -> str:
    if low is None or high is None:
        return ABSENT
    return f"({scale * low:.{decimals}f}, {scale * high:.{decimals}f})"
