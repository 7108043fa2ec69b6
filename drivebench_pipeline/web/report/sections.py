"""The report's data on the whole project: route scores, driving styles and route audits."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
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

_RUN_COLUMNS = (
    *RUN_KEY,
    *("scenario_type", "outcome", "status", "driving_score", "completion_percent", "penalty"),
    *("unfinished_because", "recomputed_penalty", "scores_disagree", "n_duplicates"),
)
_STYLE_TABLES: tuple[Table[Any], ...] = (ALIGNMENT_SCORES, DRIVER_CLUSTERINGS, DRIVERS, STYLE_SUMMARIES)


def project_sections(project: Project) -> Iterator[tuple[str, Json]]:
    """The name and data of each section that the project has results for. The others' pages are hidden."""
    for name, make in {"routes": _route_section, "styles": _style_section, "audits": audit_section}.items():
        if (data := make(project)) is not None:
            yield name, data


def audit_section(project: Project) -> Json | None:
    """The route audits' tables, with a clean and a faulty run to play for each catch; None without audits."""
    audits = [_audit(project, results) for results in route_audits(project)]
    return {"audits": audits} if audits else None


def _route_section(project: Project) -> Json | None:
    rankings = route_rankings(project)
    if not (sources := [source for ranking in rankings for source in ranking.rows]):
        return None

    def rows(table: Table[Any]) -> Json:
        return packed(row | {"source": s} for s in sources for row in rows_of(project, table, Partition(s)))

    return {
        "abilities": rows(routes.ROUTE_ABILITIES),
        "losses": rows(routes.ROUTE_LOSSES),
        "fields": [_ranking(project, ranking) for ranking in rankings],
        "runs": packed(run for source in sources for run in _runs(project, source)),
    }


def _ranking(project: Project, ranking: RouteRanking) -> Json:
    return {
        "name": ranking.name,
        "title": ranking.title,
        "rows": [
            row.model_dump() | {"source": s, "rank": ranking.rank(s)} for s, row in ranking.rows.items()
        ],
        "caveats": ranking.caveats,
        "comparisons": [
            row.model_dump() | {"source": s} for s in ranking.rows for row in ranking.comparisons(project, s)
        ],
        "sheets": {name: vars(sheet) for name, sheet in route_tables(project, ranking)},
    }


def _runs(project: Project, source: str) -> list[Json]:
    """The runs without a fault, each with its events but for speed checks, which would fill the file."""
    within, events = Partition(source), defaultdict(list)
    for event in rows_of(project, routes.INFRACTIONS, within, *RUN_KEY, "kind", "object_type", "points_lost"):
        if event["kind"] != SPEED_CHECKS:
            events[tuple(event.pop(name) for name in RUN_KEY)].append(event)
    return [
        run | {"source": source, "events": events[tuple(run[name] for name in RUN_KEY)]}
        for run in rows_of(project, routes.ROUTE_RUNS, within, *_RUN_COLUMNS)
        if run["fault"] is None
    ]


def _style_section(project: Project) -> Json | None:
    """The tables on driving styles. Drivers' profiles stay out of them, but for the stated style."""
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


def _audit(project: Project, results: RouteAuditResults) -> Json:
    scrub, recording = scrubber(project), recording_of(project, results.name)
    pairs: dict[tuple[str, str | None], list[AuditRun]] = defaultdict(list)
    for run in results.runs:
        if run.purpose != "search":
            pairs[run.route_id, run.fault].append(run)
    shown = [
        _runs_to_play(row, pairs[row.case_id, None], pairs[row.case_id, row.fault])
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


def _runs_to_play(
    catch: AuditVerdict, clean: list[AuditRun], faulty: list[AuditRun]
) -> tuple[str | None, ...]:
    """The faulty trial that is most like the verdict, and the clean run with its seed if there is one."""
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
