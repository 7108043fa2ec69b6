"""A stored summary row that has gone stale since the last run is partial, and claims nothing."""

from collections.abc import Collection
from typing import Any

EVERY_MODEL = ""
_CLAIMS = ("rank", "beats_blind_baselines", "significant")


def as_of_now(row: dict[str, Any], unfinished: Collection[str]) -> dict[str, Any]:
    if "partial" in row and not {row["model"], row.get("versus"), EVERY_MODEL}.isdisjoint(unfinished):
        return row | {"partial": True} | {name: None for name in _CLAIMS if name in row}
    return row
