"""The report's data on the whole project: route scores, driving styles and route audits."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from drivebench_pipeline.audits.routes.display import RouteAuditResults, route_audits
from drivebench_pipeline.audits.routes.recordings import read_playback
from drivebench_pipeline.audits.routes.stages import recording_of
from drivebench_pipeline.audits.tables import AuditRun, AuditVerdict
from drivebench_pipeline.closed_loop.routes import tables as routes
from drivebench_pipeline.closed_loop.routes.display import RouteRanking, route_rankings, route_tables
from drivebench_pipeline.closed_loop.routes.rules import SPEED_CHECKS
from drivebench_pipeline.closed_loop.routes.tables import RUN_KEY
from drivebench_pipeline.closed_loop.styles.display import StyleResults, style_tables
from drivebench_pipeline.closed_loop.styles.tables import (
    ALIGNMENT_SCORES,
    DRIVER_CLUSTERINGS,
    DRIVERS,
    STYLE_SUMMARIES,
)
from drivebench_pipeline.domain.tables import Json, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.privacy import scrubber
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import packed, rows_of


# MERGED What the page on route audits loads: the tables, and a clean and a faulty run for each catch.
def audit_section(project: Project) -> Json | None:
    audits = [_audit(project, results) for results in route_audits(project)]
    return {"audits": audits} if audits else None


def _audit(project: Project, results: RouteAuditResults) -> Json:
    scrub, recording = scrubber(project), recording_of(project, results.name)
    pairs: dict[tuple[str, str | None], list[AuditRun]] = defaultdict(list)
    for run in results.runs:
        if run.purpose != "search":
            pairs[run.route_id, run.fault].append(run)
    shown = [
        _shown(row, pairs[row.case_id, None], pairs[row.case_id, row.fault])
        for row in results.verdicts
        if row.verdict == "caught"
    ]
    playbacks = []
    for digest in sorted({digest for pair in shown for digest in pair[2:] if digest}):
        with contextlib.suppress(InputError):  # The page then says that there is nothing to play.
            playbacks.append((digest, read_playback(recording.playback_path(digest))))
    columns = {"trial", "outcome", "status", "driving_score", "n_changed_ticks", "checks", "actor"}
    return {
        "name": results.name,
        "setting": scrub(results.setting),
        "campaign": results.campaign.model_dump(exclude={"policy"}),
        "totals": results.totals,
        "findings": results.findings(),
        "fault_table": vars(results.fault_table()) | {"title": ""},
        "threshold_table": vars(results.threshold_table()),
        "cases": [case.model_dump(exclude={"kind", "subject"}) for case in results.cases],
        "types": sorted({run.route_id: run.scenario_type for run in results.runs}.items()),
        "verdicts": [row.model_dump(exclude={"kind", "subject"}) for row in results.verdicts],
        "runs": [
            (*pair, [run.model_dump(include=columns) | {"error": scrub(run.error)} for run in runs])
            for pair, runs in pairs.items()
        ],
        "shown": shown,
        "playbacks": playbacks,
    }


def _shown(catch: AuditVerdict, clean: list[AuditRun], faulty: list[AuditRun]) -> tuple[str | None, ...]:
    """The trial that is most like the verdict, and the clean run with its seed if there is one."""
    failed = max(
        (run for run in faulty if run.outcome == "failed" and run.playback),
        key=lambda run: (run.actor == catch.actor, run.checks == sorted(catch.checks)),
        default=None,
    )
    passed = [run for run in clean if run.outcome == "passed" and run.playback]
    if not (failed and passed):
        return catch.case_id, catch.fault, None, None
    beside = max(passed, key=lambda run: run.trial == failed.trial)
    return catch.case_id, catch.fault, beside.playback, failed.playback


# MERGED What the closed-loop pages load.
_ROUTE_TABLES: dict[str, Table[Any]] = {
    "abilities": routes.ROUTE_ABILITIES,
    "losses": routes.ROUTE_LOSSES,
}
_RUN_COLUMNS = (
    *RUN_KEY,
    *("scenario_type", "outcome", "status", "driving_score", "completion_percent", "penalty"),
    *("unfinished_because", "recomputed_penalty", "scores_disagree", "n_duplicates"),
)


def _route_section(project: Project) -> Json | None:
    found = route_rankings(project)
    sources = [source for field in found for source in field.rows]
    if not sources:
        return None
    tables = {
        name: packed(
            row | {"source": source}
            for source in sources
            for row in rows_of(project, table, Partition(source))
        )
        for name, table in _ROUTE_TABLES.items()
    }
    runs = packed(run for source in sources for run in _runs(project, source))
    return tables | {"fields": [_field(project, field) for field in found], "runs": runs}


def _field(project: Project, field: RouteRanking) -> Json:
    return {
        "name": field.name,
        "title": field.title,
        "rows": [row.model_dump() | {"source": s, "rank": field.rank(s)} for s, row in field.rows.items()],
        "caveats": field.caveats,
        "comparisons": [
            row.model_dump() | {"source": s} for s in field.rows for row in field.comparisons(project, s)
        ],
        "sheets": {name: vars(sheet) for name, sheet in route_tables(project, field)},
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


# MERGED What the page on driving styles loads. Drivers' profiles stay out of it, but for the stated style.
_STYLE_TABLES: tuple[Table[Any], ...] = (ALIGNMENT_SCORES, DRIVER_CLUSTERINGS, DRIVERS, STYLE_SUMMARIES)


def _style_section(project: Project) -> Json | None:
    results = StyleResults(project)
    sheets = {
        name: vars(sheet) | {"numeric": sheet.is_numeric}
        for name, sheet in style_tables(results, with_scores=True)
    }
    if not sheets:
        return None
    tables = {
        table.name: packed(row.model_dump() | {"source": source} for source, row in results.rows(table))
        for table in _STYLE_TABLES
    }
    return tables | {"sheets": sheets, "remarks": results.remarks()}


# MERGED Data that belongs to the whole project rather than to one source of scenes.
SECTIONS: dict[str, Callable[[Project], Json | None]] = {
    "routes": _route_section,
    "styles": _style_section,
    "audits": audit_section,
}
"""By name. None means that the project has no such results, and the section's pages are then hidden."""
