"""Bring one partition up to date: redo the units whose fingerprint changed, keep the rest, commit once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from drivebench_pipeline.domain.tables import (
    PROBLEMS,
    SAMPLE_KEY,
    Problem,
    Row,
    SampleKey,
    StoredProblem,
    values_of,
)
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.memory import collecting_often
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.engine.staleness import LAYOUT, changed, changed_samples, unit_hashes, why_stale
from drivebench_pipeline.engine.trial import within_trial
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.lake import EarlierFiles, Lake
from drivebench_pipeline.storage.manifests import DataFile, Ledger, LedgerEntry, Manifest, Partition, UnitKey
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
    earlier: EarlierFiles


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
    project.lake.earlier |= made.earlier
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
    samples = changed_samples(project, stage, old, input_hashes) if old else None
    units, gone = _listed(project, stage, partition, ledger, samples)
    hashes = unit_hashes(project, stage, partition, units.values())
    stale = {key: why for key in units if (why := _why_redo(project, ledger.get(key), hashes[key]))}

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
    standing = ledger.keys() - {result.key for result in results}
    is_alike = bool(old and old.inputs.get(LAYOUT) == input_hashes[LAYOUT])
    if old and is_alike and not (results or to_drop):
        files = {name: file for name, file in old.files.items() if name != PROBLEMS.name}
    else:
        files = dict(_merged(lake, stage, partition, old if standing else None, is_alike, standing, results))
    earlier: EarlierFiles = {}
    if old and is_alike and standing and stage.unit_columns[:2] == SAMPLE_KEY:
        touched = _samples_of([*to_drop, *(result.key for result in results)])
        keys = ((files[name].key, old.files[name].key) for name in files.keys() & old.files.keys())
        earlier = {new: (before, touched) for new, before in keys if new != before}
    if problems:
        files[PROBLEMS.name] = lake.write_file(PROBLEMS, problems, stage.name, partition)
    counts: Counter[str] = Counter(entry.state for entry in ledger.values())
    counts.update(waiting=outcome.waiting, errors=sum(problem.severity == "error" for problem in problems))
    manifest = Manifest(stage.name, partition, input_hashes, files, lake.write_ledger(ledger), dict(+counts))
    return PartitionDraft(manifest, outcome, earlier)


def _listed(
    project: Project, stage: Stage[Any], partition: Partition, ledger: Ledger, changed: set[SampleKey] | None
) -> tuple[dict[UnitKey, Unit[Any]], set[UnitKey]]:
    """The units that may be stale, and the keys of those that are gone.

    Where only some samples have `changed`, they are theirs, the whole block's and any that did not succeed.
    """
    if changed is None:
        units = {unit.key: unit for unit in stage.units(stage.inputs(project, partition))}
        return units, ledger.keys() - units.keys()
    samples = _samples_of(
        [*changed, *(k for k, entry in ledger.items() if entry.state != "done" or not k[1])]
    )
    listed = stage.units(Inputs(project, stage, partition, samples))
    units = {unit.key: unit for unit in listed if unit.key[:2] in samples or not unit.key[1]}
    return units, {key for key in ledger if key[:2] in samples and key not in units}


def _samples_of(keys: Iterable[UnitKey]) -> frozenset[SampleKey]:
    return frozenset((str(key[0]), str(key[1])) for key in keys)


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
    lake: Lake,
    stage: Stage[Any],
    partition: Partition,
    old: Manifest | None,
    is_alike: bool,
    standing: set[UnitKey],
    results: list[Result],
) -> Iterator[tuple[str, DataFile]]:
    """Store each table: the `old` rows of the units that stand, and the new rows of those redone.

    `is_alike` says that the old files have today's layout.
    """
    unit_of = values_of(stage.unit_columns)
    for table in stage.tables:
        rows: list[Row] = []
        for result in results:
            new = result.rows.get(table, ())
            if any(unit_of(row) != result.key for row in new):
                raise RuntimeError(f"{stage.name} gave {result.key} a row of another unit")
            rows += new
        file = old.files.get(table.name) if old else None
        if old and file and is_alike and not file.violations and {*stage.unit_columns} <= {*table.key}:
            file = lake.rewrite_file(table, old, stage.unit_columns, standing, rows)
        else:
            rows[:0] = (
                [row for row in lake.read_file(table, file) if unit_of(row) in standing] if file else []
            )
            file = lake.write_file(table, rows, stage.name, partition) if rows else None
        if file:
            yield table.name, file


def _problems(partition: Partition, ledger: Ledger, deferrals: list[Deferral]) -> list[StoredProblem]:
    problems = {problem for entry in ledger.values() for problem in entry.problems}
    for (severity, reason), count in Counter((d.severity, d.reason) for d in deferrals).items():
        message = f"{count} left undone: {reason}"
        problems.add(Problem(item=partition.block or partition.source, severity=severity, message=message))
    return [StoredProblem(model=partition.model or None, **dict(problem)) for problem in problems]
