"""The verdict engine: cases × faults × trials, for routes and for questions. See docs/audits.md."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from drivebench_pipeline.audits.covers import minimal_suite
from drivebench_pipeline.domain.audits import AuditCase, AuditFault, AuditVerdict, Baseline, Verdict

_UNFIT: dict[Baseline, tuple[Verdict, str]] = {
    "fails": ("set_aside", "It fails without a fault."),
    "flaky": ("set_aside", "It sometimes fails without a fault."),
    "unscored": ("undecided", "Too few of its clean runs were scored."),
}


class Trial(NamedTuple):
    passed: bool | None
    """None if it is unscored: it crashed, hung or got no reply."""
    delivered: bool = True
    """Whether the fault changed anything. Clean runs leave it True."""
    checks: Sequence[str] = ()
    actor: str | None = None


@dataclass(frozen=True)
class Evidence:
    """One subject's trials. Every case in `clean` gets a verdict on every fault."""

    kind: Literal["routes", "questions"]
    subject: str
    faults: Sequence[str]
    clean: Mapping[str, Sequence[Trial]]
    faulty: Mapping[tuple[str, str], Sequence[Trial]]
    """By case and fault."""


@dataclass(frozen=True)
class Findings:
    verdicts: list[AuditVerdict]
    cases: list[AuditCase]
    faults: list[AuditFault]


def baseline_of(clean: Sequence[Trial]) -> Baseline:
    """One clean failure is enough: later failures could no longer be put down to a fault."""
    scored = [trial.passed for trial in clean if trial.passed is not None]
    if not all(scored):
        return "flaky" if any(scored) else "fails"
    return "passes" if 2 * len(scored) > len(clean) else "unscored"


def verdict_of(trials: Sequence[Trial]) -> tuple[Verdict, str | None]:
    """For a case that passes clean. Majorities are of all trials, so an unscored one helps no verdict."""
    scored = [trial for trial in trials if trial.passed is not None]
    failed = [trial for trial in scored if not trial.passed]
    if 2 * len(scored) <= len(trials) or not trials:
        return "undecided", "Too few of its trials were scored."
    if not all(trial.delivered for trial in failed):
        return "undecided", "It failed in a trial that the fault never reached."
    if 2 * len(failed) > len(trials):
        return "caught", None
    if failed:
        return "undecided", f"Only {len(failed)} of {len(trials)} trials failed."
    return "missed" if any(trial.delivered for trial in scored) else "not_delivered", None


def judge(evidence: Evidence) -> Findings:
    whose: dict[str, Any] = {"kind": evidence.kind, "subject": evidence.subject}
    baselines = {case: baseline_of(clean) for case, clean in sorted(evidence.clean.items())}
    verdicts = [
        _pair(baseline, evidence.faulty.get((case, fault), ()), case_id=case, fault=fault, **whose)
        for case, baseline in baselines.items()
        for fault in evidence.faults
    ]
    counts = Counter((row.fault, row.verdict) for row in verdicts)
    catches: dict[str, list[str]] = {case: [] for case in baselines}
    for row in verdicts:
        if row.verdict == "caught":
            catches[row.case_id].append(row.fault)
    suite = set(minimal_suite(catches))
    cases = [
        AuditCase(
            **whose,
            case_id=case,
            baseline=baselines[case],
            n_clean=sum(trial.passed is not None for trial in evidence.clean[case]),
            n_clean_failed=sum(trial.passed is False for trial in evidence.clean[case]),
            catches=caught,
            is_duplicate=bool(caught) and all(counts[fault, "caught"] > 1 for fault in caught),
            in_minimal_suite=case in suite,
        )
        for case, caught in catches.items()
    ]
    precedence: tuple[Verdict, ...] = ("caught", "undecided", "missed", "not_delivered")
    faults = [
        AuditFault(
            **whose,
            fault=fault,
            position=position,
            verdict=next((verdict for verdict in precedence if counts[fault, verdict]), "undecided"),
            n_caught=counts[fault, "caught"],
            n_missed=counts[fault, "missed"],
            n_not_delivered=counts[fault, "not_delivered"],
            n_undecided=counts[fault, "undecided"],
        )
        for position, fault in enumerate(evidence.faults)
    ]
    return Findings(verdicts, cases, faults)


def _pair(baseline: Baseline, trials: Sequence[Trial], **labels: Any) -> AuditVerdict:
    verdict, reason = _UNFIT.get(baseline) or verdict_of(trials)
    delivered = [trial for trial in trials if trial.passed is not None and trial.delivered]
    failed = [trial for trial in delivered if not trial.passed]
    telling = failed if verdict == "caught" else []
    return AuditVerdict(
        **labels,
        verdict=verdict,
        reason=reason,
        n_trials=len(trials),
        n_unscored=sum(trial.passed is None for trial in trials),
        n_delivered=len(delivered),
        n_failed=len(failed),
        checks=_by_frequency(check for trial in telling for check in trial.checks),
        actor=next(iter(_by_frequency(trial.actor for trial in telling if trial.actor)), None),
    )


def _by_frequency(names: Iterable[str]) -> list[str]:
    counts = Counter(names)
    return sorted(counts, key=lambda name: (-counts[name], name))
