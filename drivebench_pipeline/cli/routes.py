"""What `run` prints of closed-loop results."""

from dataclasses import replace

from drivebench_pipeline.cli.output import print_sheet, say
from drivebench_pipeline.closed_loop.routes.fields import Field, fields
from drivebench_pipeline.closed_loop.routes.sheets import sheets
from drivebench_pipeline.domain.route_summaries import RouteStanding
from drivebench_pipeline.domain.wording import first_few
from drivebench_pipeline.project import Project

MOST_ROUTES_SHOWN = 12


def print_routes(project: Project) -> None:
    found = fields(project, project.options.sources)
    for field in found:
        for name, sheet in sheets(project, field):
            if not _is_worth_printing(name, field):
                continue
            said_already = () if name == "route_leaderboard" else field.caveats
            print_sheet(replace(sheet, notes=[note for note in sheet.notes if note not in said_already]))
            if name == "route_leaderboard":
                for source, row in field.rows.items():
                    _print_lists(source, row)
    if found:
        say("Lost points, paired comparisons and scores by style or driver: drivebench report")


def _is_worth_printing(name: str, field: Field) -> bool:
    """The report and `export` hold every sheet."""
    if name == "route_first_collision":
        return any(row.protocol == "first_collision" for row in field.rows.values())
    return name in ("route_leaderboard", "route_abilities", "route_motion")


def _print_lists(source: str, row: RouteStanding) -> None:
    lists = {
        "missing": row.missing_routes,
        "crashed": row.crashed_routes,
        "duplicate": row.duplicate_routes,
        "stored scores disagree": row.disagreeing_routes,
    }
    for what, routes in lists.items():
        if routes:
            say(f"{source}, {what}: {first_few(routes, MOST_ROUTES_SHOWN)}")
