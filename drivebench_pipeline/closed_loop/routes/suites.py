"""The routes that a driver is expected to drive, and the abilities that they test."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from drivebench_pipeline.closed_loop.routes.result_files import route_and_trial
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_NESTING, read_json, read_text
from drivebench_pipeline.files.tables import (
    BINARY_SUFFIXES,
    MAX_SMALL_TABLE_BYTES,
    ColumnAliases,
    is_total,
    number,
    plain,
    read_table,
    their_names,
)

_OBSTACLES = ("Accident", "ConstructionObstacle", "HazardAtSideLane", "ParkedObstacle")
_MERGING_AT_JUNCTIONS = {
    "CrossingBicycleFlow",
    "EnterActorFlow",
    *(
        f"{junction}SignalizedJunction{turn}"
        for junction in ("", "Non")
        for turn in ("LeftTurn", "RightTurn", "LeftTurnEnterFlow")
    ),
}
_BRAKING_AT_JUNCTIONS = {
    *("BlockedIntersection", "OppositeVehicleRunningRedLight", "OppositeVehicleTakingPriority"),
    *("PedestrianCrossing", "VehicleTurningRoute", "VehicleTurningRoutePedestrian"),
}

TRAFFIC_SIGNS = "Traffic_Signs"
ABILITIES = {
    "Overtaking": {*_OBSTACLES, *(f"{name}TwoWays" for name in (*_OBSTACLES, "VehicleOpensDoor"))},
    "Merging": {
        *_MERGING_AT_JUNCTIONS,
        *("HighwayCutIn", "HighwayExit", "InterurbanActorFlow", "InterurbanAdvancedActorFlow"),
        *("MergerIntoSlowTraffic", "MergerIntoSlowTrafficV2", "ParkingExit", "SequentialLaneChange"),
    },
    "Emergency_Brake": {
        *_BRAKING_AT_JUNCTIONS,
        *("ControlLoss", "DynamicObjectCrossing", "HardBreakRoute", "ParkingCrossingPedestrian"),
        *("ParkingCutIn", "StaticCutIn"),
    },
    "Give_Way": {"InvadingTurn", "YieldToEmergencyVehicle"},
    TRAFFIC_SIGNS: {
        *_MERGING_AT_JUNCTIONS,
        *_BRAKING_AT_JUNCTIONS,
        *("T_Junction", "VanillaNonSignalizedTurn", "VanillaNonSignalizedTurnEncounterStopsign"),
        *("VanillaSignalizedTurnEncounterGreenLight", "VanillaSignalizedTurnEncounterRedLight"),
    },
}
"""The scenario types that test each of Bench2Drive's five abilities."""


CLASSIC, RELEASE_4 = "bench2drive220", "bench2drive-0.0.4"
SUITE_NAMES = {CLASSIC: CLASSIC, "220": CLASSIC, "0.0.3": CLASSIC, RELEASE_4: RELEASE_4, "0.0.4": RELEASE_4}
MAX_XML_BYTES = 64 * 2**20

_COLUMNS = {"scenario_type": ("scenario", "scenario_name", "type")}
_SPELLINGS = {name.casefold(): name for names in ABILITIES.values() for name in names}
WAYPOINTS_INTO_JUNCTION = 8
_THRESHOLD_COLUMNS = {"route_id": ("route", "id"), "threshold": ("junction_threshold",), "k": (), "n": ()}
_REMEDY = "Give a `threshold` from 0 to 1, or the waypoint counts `k` and `n` with 1 <= k <= n."


@dataclass(frozen=True)
class Suite:
    """The routes that a driver is expected to drive: one of Bench2Drive's two lists, or the user's own."""

    name: str
    routes: Mapping[str, str | None]
    """Each route's scenario type, where the suite gives one."""


def listed_route(written: str) -> str:
    """A route's id, also as records spell it and as a spreadsheet makes it a decimal."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", route_and_trial(written)[0])


def scenario_type(name: str | None) -> str | None:
    """Return a scenario's type: `ParkingCutIn_1` is of the type `ParkingCutIn`."""
    plain = re.sub(r"_\d+$", "", (name or "").strip())
    return _SPELLINGS.get(plain.casefold(), plain) or None


@cache
def packaged_suites() -> dict[str, Suite]:
    """Return Bench2Drive's suites by name."""
    listed = parse_document(Path(__file__).with_name("suites.yaml")).data
    return {
        name: Suite(name, {route: kind for kind, routes in kinds.items() for route in routes.split()})
        for name, kinds in listed.items()
    }


def likeliest_suite(route_ids: Collection[str]) -> Suite:
    """The classic suite, unless more of these routes are in the other. The two share only two ids."""
    return max(packaged_suites().values(), key=lambda suite: len(suite.routes.keys() & route_ids))


def read_suite(path: Path) -> Suite:
    """Read route XML or a table. One that lists the routes of a packaged suite is that suite."""
    elements = route_elements(path)
    routes: dict[str, str | None] = {}
    for place, cells in _route_rows(path, _COLUMNS) if elements is None else _xml_rows(path, elements):
        route_id, kind = listed_route(cells.get("route_id", "")), scenario_type(cells.get("scenario_type"))
        if not route_id:
            raise InputError(place, "has no route id", "Add it, or remove the entry.")
        if routes.setdefault(route_id, kind) != kind:
            raise InputError(place, f"gives route {route_id} a second scenario type", "Keep one.")
    if not routes:
        raise InputError(path, "lists no route", "Give route XML, or a table with `route_id`.")
    for suite in packaged_suites().values():
        if routes in (suite.routes, dict.fromkeys(suite.routes)):
            return suite
    is_taken = path.stem.lower() in (*SUITE_NAMES, "suite")
    return Suite(f"own-{path.stem.lower()}" if is_taken else path.stem, routes)


def route_elements(path: Path) -> list[ElementTree.Element] | None:
    """Parse the routes of an XML file. None if the file is not XML."""
    if path.suffix.lower() in BINARY_SUFFIXES:
        return None
    if not (text := read_text(path, MAX_XML_BYTES).lstrip()).startswith("<"):
        return None
    if "<!ENTITY" in text:
        raise InputError(
            path, "declares XML entities, which are not allowed in route files", "Write their values out."
        )
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        remedy = "If the file was cut short, copy it again."
        raise InputError(path, f"is not valid XML ({error})", remedy) from None
    level = [root]
    for _ in range(MAX_NESTING):
        level = [inner for outer in level for inner in outer]
    if level:
        problem = f"is nested more than {MAX_NESTING} levels deep"
        raise InputError(path, problem, "Check that it is the right file.")
    return root.findall(".//{*}route")


def read_thresholds(path: Path) -> dict[str, float]:
    """Read the share of each route after which Traffic_Signs counts its junction as passed.

    The file is a table, or JSON that maps each route to a number or to a row.
    """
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


def _route_rows(path: Path, columns: ColumnAliases) -> list[tuple[str, dict[str, str]]]:
    """The rows of a table by `route_id`, without those that sum it up.

    Words after the last numbered route may be a total in any language, or a note, so they are refused.
    """
    listed = read_table(path, {"route_id": ("route", "id"), **columns}, ["route_id"])
    rows = [(place, cells) for place, cells in listed if not is_total(cells.get("route_id", ""))]
    ids = [listed_route(cells.get("route_id", "")) for _, cells in rows]
    n_numbered = sum(route_id.isdecimal() for route_id in ids)
    if 0 < n_numbered < len(ids) and all(map(str.isdecimal, ids[:n_numbered])) and ids[n_numbered]:
        problem = f"has {ids[n_numbered][:40]!r} where the rows above have a route's number"
        raise InputError(rows[n_numbered][0], problem, "Remove the row or, if it is a route, move it up.")
    return rows


def _xml_rows(path: Path, elements: list[ElementTree.Element]) -> Iterator[tuple[str, dict[str, str]]]:
    for position, route in enumerate(elements, start=1):
        first = route.find(".//{*}scenario")
        name = None if first is None else first.get("type") or first.get("name")
        yield f"{path}, route {position}", {"route_id": route.get("id", ""), "scenario_type": name or ""}


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    listed = read_json(path) if _is_json_object(path) else None
    if not isinstance(listed, dict) or {"routeid", "route", "id", "data"} & {*map(plain, listed)}:
        yield from _route_rows(path, _THRESHOLD_COLUMNS)
        return
    for route_id, row in listed.items():
        values = {"threshold": row}
        if isinstance(row, dict):
            values = {ours: row[theirs] for ours, theirs in their_names(row, _THRESHOLD_COLUMNS).items()}
        yield str(path), {"route_id": route_id} | values


def _is_json_object(path: Path) -> bool:
    is_text = path.suffix.lower() not in (".jsonl", ".ndjson", *BINARY_SUFFIXES)
    return is_text and read_text(path, MAX_SMALL_TABLE_BYTES).lstrip().startswith("{")


def _threshold(row: Mapping[str, Any]) -> float | None:
    if row.get("k") is None and row.get("n") is None:
        threshold = number(row["threshold"])
        return threshold if 0 <= threshold <= 1 else None
    k, n = number(row.get("k")), number(row.get("n"))
    return (k + WAYPOINTS_INTO_JUNCTION) / n if 1 <= k <= n and k.is_integer() and n.is_integer() else None
