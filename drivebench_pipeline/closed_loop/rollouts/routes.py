"""List the routes of a simulator, or of a source of logs."""

from collections.abc import Sequence
from functools import partial
from importlib import metadata

from drivebench_pipeline.closed_loop.rollouts.interface import Route, World
from drivebench_pipeline.closed_loop.rollouts.replay import logged_routes, synthetic_routes
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project

SCENARIOS = ("highway", "merge", "intersection")
_ROUTES_EACH = 2


def highway_routes(count: int | None, seed: int, scenarios: Sequence[str] = ()) -> list[Route]:
    """Make routes of highway-env's scenarios in turn, without importing it."""
    try:
        version = metadata.version("highway-env")
    except metadata.PackageNotFoundError:
        remedy = "Install the `highway` extra: pip install 'drivebench-pipeline[highway]'"
        raise InputError("--simulator highway", "needs highway-env", remedy) from None
    for scenario in scenarios:
        if scenario not in SCENARIOS:
            raise InputError("--scenario", f"{scenario!r} is unknown", suggest(scenario, SCENARIOS))
    scenarios = scenarios or SCENARIOS
    routes = []
    for number in range(count or _ROUTES_EACH * len(scenarios)):
        turn, scenario = number // len(scenarios), scenarios[number % len(scenarios)]
        route_id = f"{scenario}-{seed}-{turn}"
        start = partial(_start, scenario, stable_int(route_id))
        routes.append(Route("highway-env", route_id, scenario.title(), "highway-env", version, start))
    return routes


def routes_in(
    project: Project,
    simulator: str,
    source: str | None,
    count: int | None,
    seed: int,
    scenarios: Sequence[str],
) -> tuple[list[Route], list[Problem]]:
    """List the routes of a source of logs, or else of a simulator, and why any log gives none."""
    if source:
        return logged_routes(project, source, count)
    routes_of = highway_routes if simulator == "highway" else synthetic_routes
    return routes_of(count, seed, list(dict.fromkeys(scenarios))), []


def _start(scenario: str, seed: int) -> World:
    from drivebench_pipeline.closed_loop.rollouts.highway import Highway

    return Highway(scenario, seed)
