"""highway-env's scenes as routes. Listing them does not import it."""

from collections.abc import Sequence
from functools import partial
from importlib import metadata

from drivebench_pipeline.closed_loop.rollouts.interface import Route, World
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError, suggest

SCENARIOS = ("highway", "merge", "intersection")
_ROUTES_EACH = 2


def highway_routes(count: int | None, seed: int, scenarios: Sequence[str] = ()) -> list[Route]:
    """The scenarios in turn."""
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


def _start(scenario: str, seed: int) -> World:
    from drivebench_pipeline.closed_loop.rollouts.highway import Highway

    return Highway(scenario, seed)
