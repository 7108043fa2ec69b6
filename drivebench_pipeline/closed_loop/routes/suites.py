"""The routes that a driver is expected to drive: Bench2Drive's two suites, or the user's own."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from drivebench_pipeline.closed_loop.routes.abilities import ABILITIES
from drivebench_pipeline.closed_loop.routes.records import route_and_trial
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_NESTING, read_text
from drivebench_pipeline.files.spreadsheets import Columns
from drivebench_pipeline.files.tables import BINARY_SUFFIXES, is_total, read_table

CLASSIC, RELEASE_4 = "bench2drive220", "bench2drive-0.0.4"
SUITE_NAMES = {CLASSIC: CLASSIC, "220": CLASSIC, "0.0.3": CLASSIC, RELEASE_4: RELEASE_4, "0.0.4": RELEASE_4}
MAX_XML_BYTES = 64 * 2**20

_COLUMNS = {"scenario_type": ("scenario", "scenario_name", "type")}
_SPELLINGS = {name.casefold(): name for names in ABILITIES.values() for name in names}


@dataclass(frozen=True)
class Suite:
    name: str
    routes: Mapping[str, str | None]
    """Each route's scenario type, where the suite gives one."""


def listed_route(written: str) -> str:
    """A route's id, also as records spell it and as a spreadsheet makes it a decimal."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", route_and_trial(written)[0])


def scenario_type(name: str | None) -> str | None:
    """`ParkingCutIn_1` is of the type `ParkingCutIn`."""
    plain = re.sub(r"_\d+$", "", (name or "").strip())
    return _SPELLINGS.get(plain.casefold(), plain) or None


@cache
def packaged_suites() -> dict[str, Suite]:
    listed = parse_document(Path(__file__).with_name("suites.yaml")).data
    return {
        name: Suite(name, {route: kind for kind, routes in kinds.items() for route in routes.split()})
        for name, kinds in listed.items()
    }


def likeliest_suite(route_ids: Collection[str]) -> Suite:
    """The classic suite, unless more of these routes are in the other. The two share only two ids."""
    return max(packaged_suites().values(), key=lambda suite: len(suite.routes.keys() & route_ids))


def read_suite(path: Path) -> Suite:
    """From route XML or a table. One that lists the routes of a packaged suite is that suite."""
    elements = route_elements(path)
    routes: dict[str, str | None] = {}
    for place, written, name in _table_routes(path) if elements is None else _xml_routes(path, elements):
        route_id, kind = listed_route(written), scenario_type(name)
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


def _table_routes(path: Path) -> Iterator[tuple[str, str, str | None]]:
    for place, cells in route_rows(path, _COLUMNS):
        yield place, cells.get("route_id", ""), cells.get("scenario_type")


def route_rows(path: Path, columns: Columns) -> list[tuple[str, dict[str, str]]]:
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


def route_elements(path: Path) -> list[ElementTree.Element] | None:
    """None if the file is not XML."""
    if path.suffix.lower() in BINARY_SUFFIXES:
        return None
    if not (text := read_text(path, MAX_XML_BYTES).lstrip()).startswith("<"):
        return None
    if "<!ENTITY" in text:
        raise InputError(path, "declares entities, which route files do not", "Write their values out.")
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


def _xml_routes(path: Path, elements: list[ElementTree.Element]) -> Iterator[tuple[str, str, str | None]]:
    for number, route in enumerate(elements, start=1):
        first = route.find(".//{*}scenario")
        name = None if first is None else first.get("type") or first.get("name")
        yield f"{path}, route {number}", route.get("id", ""), name
