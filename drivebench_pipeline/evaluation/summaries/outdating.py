"""A stored summary row that has gone stale since the last run is partial, and claims nothing."""

from collections.abc import Collection
from typing import Any

EVERY_MODEL = ""
_CLAIMS = ("rank", "beats_blind_baselines", "p_value", "p_holm", "significant")


def as_of_now(row: dict[str, Any], unfinished: Collection[str]) -> dict[str, Any]:
    """A row without a model is about them all."""
    if "partial" in row and any(
        row["model"] is None or model in (row["model"], row.get("versus"), EVERY_MODEL)
        for model in unfinished
    ):
        return row | {"partial": True} | {name: None for name in _CLAIMS if name in row}
    return row
