"""For Traffic_Signs: the share of each route after which its junction counts as passed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from drivebench_pipeline.closed_loop.routes.suites import listed_route, route_rows
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json, read_text
from drivebench_pipeline.files.spreadsheets import number, plain, their_names
from drivebench_pipeline.files.tables import BINARY_SUFFIXES, MAX_SMALL_TABLE_BYTES

WAYPOINTS_INTO_JUNCTION = 8
_COLUMNS = {"route_id": ("route", "id"), "threshold": ("junction_threshold",), "k": (), "n": ()}
_REMEDY = "Give a `threshold` from 0 to 1, or the waypoint counts `k` and `n` with 1 <= k <= n."


def read_thresholds(path: Path) -> dict[str, float]:
    """From a table, or from JSON that maps each route to a number or to a row."""
    thresholds: dict[str, float] = {}
    for place, row in _rows(path):
        route_id = listed_route(str(row.get("route_id") or ""))
        if not route_id:
            raise InputError(place, "has no route id", "Add it, or remove the entry.")
        if all(row.get(name) is None for name in ("threshold", "k", "n")):
            continue  # A route without a junction.
        threshold = _threshold(row)
        if threshold is None:
            raise InputError(place, f"has no usable threshold for route {route_id}", _REMEDY)
        if thresholds.setdefault(route_id, threshold) != threshold:
            raise InputError(place, f"gives route {route_id} a second threshold", "Keep one.")
    if not thresholds:
        raise InputError(path, "holds no threshold", _REMEDY)
    return thresholds


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    listed = read_json(path) if _is_json_object(path) else None
    if not isinstance(listed, dict) or {"routeid", "route", "id", "data"} & {*map(plain, listed)}:
        yield from route_rows(path, _COLUMNS)
        return
    for route_id, row in listed.items():
        values = _renamed(row) if isinstance(row, dict) else {"threshold": row}
        yield str(path), {"route_id": route_id} | values


def _is_json_object(path: Path) -> bool:
    is_text = path.suffix.lower() not in (".jsonl", ".ndjson", *BINARY_SUFFIXES)
    return is_text and read_text(path, MAX_SMALL_TABLE_BYTES).lstrip().startswith("{")


def _renamed(row: Mapping[str, Any]) -> dict[str, Any]:
    return {ours: row[theirs] for ours, theirs in their_names(row, _COLUMNS).items()}


def _threshold(row: Mapping[str, Any]) -> float | None:
    if row.get("k") is None and row.get("n") is None:
        threshold = number(row["threshold"])
        return threshold if 0 <= threshold <= 1 else None
    k, n = number(row.get("k")), number(row.get("n"))
    return (k + WAYPOINTS_INTO_JUNCTION) / n if 1 <= k <= n and k.is_integer() and n.is_integer() else None
