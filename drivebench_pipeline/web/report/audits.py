"""What the page on route audits loads: the tables, and a clean and a faulty run for each catch."""

import contextlib
from collections import defaultdict

from drivebench_pipeline.audits.routes.playback import read_playback
from drivebench_pipeline.audits.routes.results import Results, route_audits
from drivebench_pipeline.audits.routes.stages import recording_of
from drivebench_pipeline.domain.audits import AuditRun, AuditVerdict
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.privacy import scrubber
from drivebench_pipeline.project import Project


def audit_section(project: Project) -> Json | None:
    audits = [_audit(project, results) for results in route_audits(project)]
    return {"audits": audits} if audits else None


def _audit(project: Project, results: Results) -> Json:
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
        "fault_sheet": results.fault_sheet(),
        "threshold_sheet": results.threshold_sheet(),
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
