"""Bring one partition up to date: redo the units whose fingerprint changed, keep the rest, commit once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from drivebench_pipeline.domain.tables import PROBLEMS, Problem, Row, StoredProblem, Table, values_of
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.memory import collecting_often
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.engine.staleness import LAYOUT, changed, unit_hashes, why_stale
from drivebench_pipeline.engine.trial import within_trial
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Ledger, LedgerEntry, Manifest, Partition
from drivebench_pipeline.storage.store import ConflictError

Compute = Callable[[Inputs, Sequence[Unit[Any]]], Iterable[Result | Deferral]]
_ATTEMPTS = 20


@dataclass
class RefreshCounts:
    """What a refresh did, in units, and why it redid them."""

    computed: int = 0
    dropped: int = 0
    waiting: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, other: "RefreshCounts") -> None:
        """Add the counts of another refresh to these."""
        self.computed += other.computed
        self.dropped += other.dropped
        self.waiting += other.waiting
        self.reasons += other.reasons


@dataclass(frozen=True)
class PartitionDraft:
    """A partition whose files are stored, and which no reader sees until it is committed."""

    manifest: Manifest
    outcome: RefreshCounts


def refresh(
    project: Project, stage: Stage[Any], partition: Partition, compute: Compute | None = None
) -> RefreshCounts:
    """Bring a partition up to date, and count what was done.

    The caller holds the lake's writer lock, alone or shared. `compute` stands in for the stage's.
    """
    for _ in range(_ATTEMPTS):
        made = draft(project, stage, partition, compute)
        if made is None or commit(project, made):
            return made.outcome if made else RefreshCounts()
    raise InputError(f"{stage.name} {partition}", "other runs keep changing it", "Run again when they end.")


def commit(project: Project, made: PartitionDraft) -> bool:
    """Commit a draft. False if another run committed the partition first: the lake then shows its work."""
    try:
        project.lake.commit(made.manifest)
    except ConflictError:
        project.lake.reload()
        return False
    return True


def draft(
    project: Project, stage: Stage[Any], partition: Partition, compute: Compute | None = None
) -> PartitionDraft | None:
    """Redo a partition's stale units and store its files, uncommitted. None if it is up to date."""
    outcome, lake = RefreshCounts(), project.lake
    if not why_stale(project, stage, partition):
        return None
    inputs = stage.inputs(project, partition)
    inputs.tell_progress()
    input_hashes, old = inputs.hashes(), inputs.manifest()
    old = old if old and lake.is_intact(old) and stage.has_its_files(inputs) else None
    ledger = lake.ledger(old) if old else {}
    units = {unit.key: unit for unit in stage.units(inputs)}
    hashes = unit_hashes(project, stage, partition, units.values())
    stale = {key: why for key in units if (why := _why_redo(project, ledger.get(key), hashes[key]))}
    gone = ledger.keys() - units.keys()

    is_narrowed = stage.narrowable and partition.block
    scenes = catalog(project).scenes_in_scope(partition.source) if is_narrowed else None
    to_do = [units[key] for key in stale if scenes is None or key[0] in scenes]
    to_do = within_trial(project, stage, inputs, to_do)
    to_drop = {key for key in gone if scenes is None or key[0] in scenes}
    if to_do and partition.block and not stage.reads:
        lake.let_go_of_rows()
    with collecting_often() if to_do and stage.may_send(inputs) else nullcontext():
        returned = list((compute or stage.compute)(inputs, to_do)) if to_do else []
    if sorted(item.key for item in returned) != sorted(unit.key for unit in to_do):
        raise RuntimeError(f"{stage.name} must return exactly one result for each unit")
    results = [item for item in returned if isinstance(item, Result)]

    for key in to_drop:
        del ledger[key]
    for result in results:
        failed = any(problem.severity == "error" for problem in result.problems)
        state = result.state or ("failed" if failed else "done")
        ledger[result.key] = LedgerEntry(hashes[result.key], state, list(result.problems))
        outcome.reasons.update(stale[result.key])
    outcome.computed, outcome.dropped = len(results), len(to_drop)
    outcome.waiting = len(stale) - len(results) + len(gone) - len(to_drop)

    problems = _problems(partition, ledger, [item for item in returned if isinstance(item, Deferral)])
    rows: dict[Table[Any], Sequence[Row]] = {}
    if old and not (results or to_drop) and old.inputs.get(LAYOUT) == input_hashes[LAYOUT]:
        files = {name: file for name, file in old.files.items() if name != PROBLEMS.name}
    else:
        files, rows = {}, {t: _merged(project, stage, t, old, ledger, results) for t in stage.tables}
    rows[PROBLEMS] = problems
    files |= {t.name: lake.write_file(t, found, stage.name, partition) for t, found in rows.items() if found}
    counts: Counter[str] = Counter(entry.state for entry in ledger.values())
    counts.update(waiting=outcome.waiting, errors=sum(problem.severity == "error" for problem in problems))
    manifest = Manifest(stage.name, partition, input_hashes, files, lake.write_ledger(ledger), dict(+counts))
    return PartitionDraft(manifest, outcome)


def _why_redo(project: Project, entry: LedgerEntry | None, made_from: dict[str, str]) -> list[str]:
    if entry is None:
        return ["new"]
    if entry.made_from != made_from:
        return changed(entry.made_from, made_from)
    if entry.state == "pending":
        return ["waiting in a batch"]
    if entry.state == "retry" or (entry.state == "failed" and project.options.retry_failed):
        return ["failed before"]
    return []


def _merged(
    project: Project,
    stage: Stage[Any],
    table: Table[Any],
    old: Manifest | None,
    ledger: Ledger,
    results: list[Result],
) -> list[Row]:
    """The stored rows of the units that stand, and the new rows of those redone."""
    unit_of = values_of(stage.unit_columns)
    standing = ledger.keys() - {result.key for result in results}
    file = old.files.get(table.name) if old and standing else None
    rows = [row for row in project.lake.read_file(table, file) if unit_of(row) in standing] if file else []
    for result in results:
        new = result.rows.get(table, ())
        if any(unit_of(row) != result.key for row in new):
            raise RuntimeError(f"{stage.name} gave {result.key} a row of another unit")
        rows += new
    return rows


def _problems(partition: Partition, ledger: Ledger, deferrals: list[Deferral]) -> list[StoredProblem]:
    problems = {problem for entry in ledger.values() for problem in entry.problems}
    for (severity, reason), count in Counter((d.severity, d.reason) for d in deferrals).items():
        message = f"{count} left undone: {reason}"
        problems.add(Problem(item=partition.block or partition.source, severity=severity, message=message))
    return [StoredProblem(model=partition.model or None, **dict(problem)) for problem in problems]
