"""Fault audits. `source` is a route audit's name, or the benchmark whose questions were audited."""

from drivebench_pipeline.domain.audits import (
    AuditCampaign,
    AuditCase,
    AuditFault,
    AuditRecording,
    AuditRun,
    AuditThreshold,
    AuditVerdict,
)
from drivebench_pipeline.storage.table import BY_SOURCE, Check, Table

AUDIT_RECORDINGS = Table(
    "audit_recordings",
    AuditRecording,
    "A row for each route audit that was driven in this project.",
    key=("folder",),
    partition_by=BY_SOURCE,
)
AUDIT_CAMPAIGNS = Table(
    "audit_campaigns",
    AuditCampaign,
    "What a route audit's recording consists of, and which checks never fired.",
    key=("policy",),
    partition_by=BY_SOURCE,
)
AUDIT_RUNS = Table(
    "audit_runs",
    AuditRun,
    "The recorded runs that a route audit rests on. They count towards no leaderboard.",
    key=("route_id", "purpose", "fault", "strength", "trial"),
    partition_by=BY_SOURCE,
)
AUDIT_THRESHOLDS = Table(
    "audit_thresholds",
    AuditThreshold,
    "For each route and kind of fault, the strength at which the route first notices.",
    key=("fault_kind", "route_id"),
    partition_by=BY_SOURCE,
)
AUDIT_VERDICTS = Table(
    "audit_verdicts",
    AuditVerdict,
    "The case × fault matrix, for routes and for questions.",
    key=("subject", "case_id", "fault"),
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "catches_have_a_majority",
            "A catch rests on failures in most trials, and never on unscored ones.",
            lambda row: row.verdict != "caught" or 2 * row.n_failed > row.n_trials,
        ),
    ),
)
AUDIT_CASES = Table(
    "audit_cases",
    AuditCase,
    "What each route or question catches, and whether the others would do without it.",
    key=("subject", "case_id"),
    partition_by=BY_SOURCE,
)
AUDIT_FAULTS = Table(
    "audit_faults",
    AuditFault,
    "Whether anything notices each fault.",
    key=("subject", "position"),
    partition_by=BY_SOURCE,
)
