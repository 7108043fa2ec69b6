"""What the closed-loop pages load."""

from collections import defaultdict
from typing import Any

from drivebench_pipeline.closed_loop.routes.fields import Field, fields
from drivebench_pipeline.closed_loop.routes.rules import SPEED_CHECKS
from drivebench_pipeline.closed_loop.routes.sheets import sheets
from drivebench_pipeline.domain.routes import RUN_KEY
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables import routes
from drivebench_pipeline.web.report.tables import packed, rows_of

_TABLES: dict[str, Table[Any]] = {
    "abilities": routes.ROUTE_ABILITIES,
    "losses": routes.ROUTE_LOSSES,
}
_RUN_COLUMNS = (
    *RUN_KEY,
    *("scenario_type", "outcome", "status", "driving_score", "completion_percent", "penalty"),
    *("unfinished_because", "recomputed_penalty", "scores_disagree", "n_duplicates"),
)


def route_section(project: Project) -> Json | None:
    found = fields(project)
    sources = [source for field in found for source in field.rows]
    if not sources:
        return None
    tables = {
        name: packed(
            row | {"source": source}
            for source in sources
            for row in rows_of(project, table, Partition(source))
        )
        for name, table in _TABLES.items()
    }
    runs = packed(run for source in sources for run in _runs(project, source))
    return tables | {"fields": [_field(project, field) for field in found], "runs": runs}


def _field(project: Project, field: Field) -> Json:
    return {
        "name": field.name,
        "title": field.title,
        "rows": [row.model_dump() | {"source": s, "rank": field.rank(s)} for s, row in field.rows.items()],
        "caveats": field.caveats,
        "comparisons": [
            row.model_dump() | {"source": s} for s in field.rows for row in field.comparisons(project, s)
        ],
        "sheets": {name: vars(sheet) for name, sheet in sheets(project, field)},
    }


def _runs(project: Project, source: str) -> list[Json]:
    """Those that count, each with its events. Speed checkpoints would be nine tenths of the file."""
    within, events = Partition(source), defaultdict(list)
    for event in rows_of(project, routes.INFRACTIONS, within, *RUN_KEY, "kind", "object_type", "points_lost"):
        if event["kind"] != SPEED_CHECKS:
            events[tuple(event.pop(name) for name in RUN_KEY)].append(event)
    return [
        run | {"source": source, "events": events[tuple(run[name] for name in RUN_KEY)]}
        for run in rows_of(project, routes.ROUTE_RUNS, within, *_RUN_COLUMNS)
        if run["fault"] is None
    ]
