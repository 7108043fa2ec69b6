"""The tables of fault audits.

A case is a route or a question, and the subject is who drove or answered. `source` is a route audit's name,
or the benchmark whose questions were audited.
"""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import BY_SOURCE, Check, Row, Table

Verdict = Literal["caught", "missed", "not_delivered", "undecided", "set_aside"]
Baseline = Literal["passes", "flaky", "fails", "unscored"]
RunOutcome = Literal["passed", "failed", "unscored"]
Purpose = Literal["clean", "trial", "search"]


class _AuditRow(Row):
    kind: Literal["routes", "questions"] = Field(description="What the cases are.")
    subject: str = Field(description="The policy or model that was degraded.")


class AuditVerdict(_AuditRow):
    """Whether one case catches one fault."""

    case_id: str = Field(description="The route, or the question's key joined by slashes.")
    fault: str = Field(description="The fault's name.")
    verdict: Verdict = Field(description="`caught`: it passes clean, and most trials with the fault fail.")
    reason: str | None = Field(description="Why it is set aside or undecided.")
    n_trials: int = Field(description="Trials with the fault, unscored ones included.")
    n_unscored: int = Field(description="Trials that never finished, and so neither pass nor fail.")
    n_delivered: int = Field(description="Scored trials in which the fault changed something.")
    n_failed: int = Field(description="Delivered trials that failed.")
    checks: list[str] = Field(description="If it is caught, the checks that failed, the most frequent first.")
    actor: str | None = Field(description="If it is caught, what was hit first in most trials.")


class AuditCase(_AuditRow):
    """What one case catches."""

    case_id: str = Field(description="The route, or the question's key joined by slashes.")
    baseline: Baseline = Field(description="Its clean runs. Unless it `passes`, it catches nothing.")
    n_clean: int = Field(description="Scored clean runs.")
    n_clean_failed: int = Field(description="Those of them that failed.")
    catches: list[str] = Field(description="The faults that it catches.")
    is_duplicate: bool = Field(description="It catches something, and nothing that no other case does.")
    in_minimal_suite: bool = Field(description="It is among the fewest cases that keep every caught fault.")


class AuditFault(_AuditRow):
    """How many cases catch one fault."""

    fault: str = Field(description="The fault's name.")
    position: int = Field(description="Its place in the catalogue.")
    verdict: Verdict = Field(description="`caught` by any case; `missed` only if no pair is undecided.")
    n_caught: int = Field(description="Cases that catch it.")
    n_missed: int = Field(description="Cases that it reached, and that never failed.")
    n_not_delivered: int = Field(description="Cases in which it changed nothing.")
    n_undecided: int = Field(description="Cases whose trials disagree, or were mostly unscored.")


class AuditRecording(Row):
    """Where a route audit's runs are kept."""

    folder: str = Field(description="Where every run is kept, from the project's folder.")
    digest: str = Field(description="A hash of its campaign and runs.")


class AuditCampaign(Row):
    """What a route audit consists of."""

    policy: str = Field(description="Who drove.")
    simulator: str = Field(description="The simulator, in words.")
    n_baselines: int = Field(description="Clean runs of each route.")
    n_trials: int = Field(description="Runs of each route with each fault.")
    faults: list[str] = Field(description="The catalogue's names, in order.")
    n_runs: int = Field(description="The runs that it rests on, searches included.")
    n_unscored: int = Field(description="Those that crashed, hung or are absent.")
    n_absent: int = Field(description="Those that the recording lacks.")
    silent_checks: list[str] = Field(description="Checks that failed in no run.")
    absent_checks: list[str] = Field(description="Checks that the simulator does not have.")


class AuditRun(Row):
    """One recorded run, clean or with a fault."""

    run_id: str = Field(description="Its key in the recording.")
    route_id: str = Field(description="The route.")
    scenario_type: str | None = Field(description="The route's scenario type, if known.")
    purpose: Purpose = Field(
        description="A clean run, a trial of a catalogued fault, or a threshold's probe."
    )
    fault: str | None = Field(description="The fault's name; for a probe, its kind. Null when clean.")
    fault_kind: str | None = Field(description="What the fault does.")
    strength: float | None = Field(description="In the unit of its kind.")
    trial: int = Field(description="Counts from 0.")
    outcome: RunOutcome = Field(
        description="`passed` is Bench2Drive's success. A crash or hang is `unscored`."
    )
    error: str | None = Field(description="Why it is unscored.")
    status: str | None = Field(description="As in its result file.")
    driving_score: float | None = Field(description="0 to 100.")
    n_changed_ticks: int = Field(description="Ticks on which the fault changed what was seen or commanded.")
    checks: list[str] = Field(description="The checks that failed.")
    actor: str | None = Field(description="What was hit; the first, where the simulator tells.")
    playback: str | None = Field(description="Names its tracks in the recording's `playback` folder.")


class AuditThreshold(Row):
    """The strength at which a route first notices a kind of fault."""

    route_id: str = Field(description="The route.")
    fault_kind: str = Field(description="The kind of fault whose strength was searched.")
    unit: str = Field(description="The unit of the strengths.")
    outcome: Literal["found", "never", "always", "not_delivered", "undecided"] = Field(
        description="`never`: it passes at the harshest strength. `always`: it fails at the mildest."
    )
    noticed_at: float | None = Field(description="The mildest strength found at which the route catches it.")
    unnoticed_at: float | None = Field(description="The nearest milder strength at which it does not.")
    n_strengths: int = Field(description="Strengths tried, those of the catalogue included.")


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
    "The recorded runs that a route audit uses. They count towards no leaderboard.",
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
    "Whether each route or question catches each fault.",
    key=("subject", "case_id", "fault"),
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "catches_have_a_majority",
            "A fault counts as caught only if most trials fail. Unscored trials never count.",
            lambda row: row.verdict != "caught" or 2 * row.n_failed > row.n_trials,
        ),
    ),
)
AUDIT_CASES = Table(
    "audit_cases",
    AuditCase,
    "Which faults each route or question catches, and whether the others catch them too.",
    key=("subject", "case_id"),
    partition_by=BY_SOURCE,
)
AUDIT_FAULTS = Table(
    "audit_faults",
    AuditFault,
    "Whether any route or question notices each fault.",
    key=("subject", "position"),
    partition_by=BY_SOURCE,
)
