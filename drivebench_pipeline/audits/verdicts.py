"""Decide which cases catch which faults, for routes and for questions. See docs/closed-loop/audits.md."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from drivebench_pipeline.audits.tables import (
    AUDIT_CASES,
    AUDIT_FAULTS,
    AUDIT_VERDICTS,
    AuditCase,
    AuditFault,
    AuditVerdict,
    Baseline,
    Verdict,
)
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Rows, Stage, Unit, per_name
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Context, ProjectReader

_ROUNDING = 1e-9
_FEW_FAULTS, _FEW_CASES = 20, 5
"""With no more of either the search is quick. Past both, an integer programme is quicker."""


_UNFIT: dict[Baseline, tuple[Verdict, str]] = {
    "fails": ("set_aside", "It fails without a fault."),
    "flaky": ("set_aside", "It sometimes fails without a fault."),
    "unscored": ("undecided", "Too few of its clean runs were scored."),
}


class Trial(NamedTuple):
    """One run of a route, or one answer to a question."""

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
class AuditFindings:
    """One subject's rows of the three verdict tables."""

    verdicts: list[AuditVerdict]
    cases: list[AuditCase]
    faults: list[AuditFault]


def baseline_of(clean: Sequence[Trial]) -> Baseline:
    """Say how a case does clean. One failure is enough: later ones could not be put down to a fault."""
    scored = [trial.passed for trial in clean if trial.passed is not None]
    if not all(scored):
        return "flaky" if any(scored) else "fails"
    return "passes" if 2 * len(scored) > len(clean) else "unscored"


def judge(evidence: Evidence) -> AuditFindings:
    """Give every case a verdict on every fault, and sum those up by case and by fault."""
    whose: dict[str, Any] = {"kind": evidence.kind, "subject": evidence.subject}
    baselines = {case: baseline_of(clean) for case, clean in sorted(evidence.clean.items())}
    verdicts = [
        _verdict_row(baseline, evidence.faulty.get((case, fault), ()), case_id=case, fault=fault, **whose)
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
    return AuditFindings(verdicts, cases, faults)


def minimal_suite(catches: Mapping[str, Collection[str]]) -> list[str]:
    """Find the fewest cases that keep every caught fault: an exact set cover, on bit masks of faults.

    Ties go to cases that catch more, then to the first name: the order of the input never matters.
    """
    caught = sorted({fault for faults in catches.values() for fault in faults})
    bits = {fault: 1 << number for number, fault in enumerate(caught)}
    names: dict[int, str] = {}
    for case in sorted(catches):
        names.setdefault(sum(bits[fault] for fault in set(catches[case])), case)
    everything, size = sum(bits.values()), 0
    masks = _undominated(names, everything)
    while (cover := _cover(everything, masks, size)) is None:
        size += 1
        if size > _FEW_CASES and len(caught) > _FEW_FAULTS:
            cover = _solved(list(bits.values()), masks, size)
            break
    return sorted(names[mask] for mask in cover)


class Auditor(Protocol):
    """A kind of audit."""

    @property
    def reads(self) -> tuple[Table[Any], ...]:
        """The tables that hold its trials, under `Partition(name)`."""

    def names(self, project: Context) -> list[str]:
        """Its audits within this run's scope. Asked on every command: keep it cheap."""

    def settings(self, project: Context, name: str) -> Mapping[str, object]:
        """Whatever else its evidence depends on."""

    def evidence(self, project: ProjectReader, name: str) -> Iterable[Evidence]:
        """One for each subject."""


class VerdictsStage(Stage[Evidence]):
    """Gives the verdicts, whichever kind of audit supplies the trials."""

    name = "audit_verdicts"
    version = 1
    writes = (AUDIT_VERDICTS, AUDIT_CASES, AUDIT_FAULTS)
    unit_columns = ("subject",)

    def __init__(self, auditors: Sequence[Auditor]) -> None:
        self._auditors = auditors
        self.reads = tuple(table for auditor in auditors for table in auditor.reads)
        self.partitioning = per_name("audit", self._names)

    def _names(self, project: Context) -> list[str]:
        """List the audits. A source may give more names than its own, unknown to the configuration."""
        names = [name for auditor in self._auditors for name in auditor.names(project)]
        if clashing := [name for name, count in Counter(names).items() if count > 1]:
            remedy = "Rename it under `audits:`, and its folder in audits/ with it."
            raise InputError(f"the audit {clashing[0]!r}", "has the name of an audited benchmark", remedy)
        return names

    def _auditor(self, inputs: Inputs) -> Auditor:
        return next(auditor for auditor in self._auditors if inputs.source in auditor.names(inputs))

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return self._auditor(inputs).settings(inputs, inputs.source)

    def units(self, inputs: Inputs) -> Iterable[Unit[Evidence]]:
        for evidence in self._auditor(inputs).evidence(inputs, inputs.source):
            trials = [
                sorted((key, [tuple(trial) for trial in found]) for key, found in keyed.items())
                for keyed in (evidence.clean, evidence.faulty)
            ]
            yield Unit((evidence.subject,), {"faults": list(evidence.faults), "trials": trials}, evidence)

    def compute_one(self, inputs: Inputs, unit: Unit[Evidence]) -> Result:
        found = judge(unit.payload)
        rows: Rows = {AUDIT_VERDICTS: found.verdicts, AUDIT_CASES: found.cases, AUDIT_FAULTS: found.faults}
        return Result(unit.key, rows)


def _solved(bits: list[int], masks: list[int], fewest: int) -> list[int]:
    """Cover by an integer programme. Ties fall the same way each time: there is no time limit."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    ones = [1] * len(masks)
    holders = [[int(bool(mask & bit)) for mask in masks] for bit in bits]
    needs = LinearConstraint([*holders, ones], lb=[*[1] * len(bits), fewest])
    found = milp(ones, constraints=needs, integrality=ones, bounds=Bounds(0, 1), options={"mip_rel_gap": 0})
    if not found.success:
        raise RuntimeError(f"No minimal suite was found: {found.message}")
    return [mask for mask, share in zip(masks, found.x, strict=True) if round(share)]


def _undominated(masks: Iterable[int], faults: int) -> list[int]:
    """Widest first, and without those whose part of these faults another has too."""
    kept: list[int] = []
    for mask in sorted(masks, key=lambda mask: -(mask & faults).bit_count()):
        part = mask & faults
        if part and all(part & other != part for other in kept):
            kept.append(mask)
    return kept


def _cover(faults: int, masks: list[int], size: int) -> list[int] | None:
    """At most `size` of these masks. It branches on the fault that the fewest of them hold."""
    if not faults:
        return []
    if not _may_suffice(faults, masks, size):
        return None
    masks = _undominated(masks, faults)
    bits = (1 << number for number in range(faults.bit_length()) if faults >> number & 1)
    for chosen in min(([mask for mask in masks if mask & bit] for bit in bits), key=len):
        masks.remove(chosen)  # Later branches need not try it again.
        if (rest := _cover(faults & ~chosen, masks, size - 1)) is not None:
            return [chosen, *rest]
    return None


def _may_suffice(faults: int, masks: list[int], size: int) -> bool:
    """A fault costs at least its share of the widest mask that holds it."""
    least, left = 0.0, faults
    for part in sorted((mask & faults for mask in masks), key=int.bit_count, reverse=True):
        if part & left:
            least += (part & left).bit_count() / part.bit_count()
            left &= ~part
    return not left and least <= size + _ROUNDING


def _verdict_of(trials: Sequence[Trial]) -> tuple[Verdict, str | None]:
    """Judge a case that passes clean. Majorities are of all trials, so an unscored one helps no verdict."""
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


def _verdict_row(baseline: Baseline, trials: Sequence[Trial], **labels: Any) -> AuditVerdict:
    verdict, reason = _UNFIT.get(baseline) or _verdict_of(trials)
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
