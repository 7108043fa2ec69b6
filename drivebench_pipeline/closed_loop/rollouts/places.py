"""The routes of whichever simulator, or source of logs, was asked for."""

from collections.abc import Sequence

from drivebench_pipeline.closed_loop.rollouts.highway_routes import highway_routes
from drivebench_pipeline.closed_loop.rollouts.interface import Route
from drivebench_pipeline.closed_loop.rollouts.logged_routes import logged_routes
from drivebench_pipeline.closed_loop.rollouts.synthetic_routes import synthetic_routes
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.project import Project


def routes_in(
    project: Project,
    simulator: str,
    source: str | None,
    count: int | None,
    seed: int,
    scenarios: Sequence[str],
) -> tuple[list[Route], list[Problem]]:
    """The problems say why a log gives no route."""
    if source:
        return logged_routes(project, source, count)
    routes_of = highway_routes if simulator == "highway" else synthetic_routes
    return routes_of(count, seed, list(dict.fromkeys(scenarios))), []
