"""The stage that gives verdicts, whichever kind of audit supplies the trials."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from drivebench_pipeline.audits.verdicts import Evidence, judge
from drivebench_pipeline.engine.stage import Result, SourceStage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.audits import AUDIT_CASES, AUDIT_FAULTS, AUDIT_VERDICTS


class Auditor(Protocol):
    """A kind of audit."""

    @property
    def reads(self) -> tuple[Table[Any], ...]:
        """The tables that hold its trials, under `Partition(name)`."""

    def names(self, project: Project) -> list[str]:
        """Its audits within this run's scope. Asked on every command: keep it cheap."""

    def settings(self, project: Project, name: str) -> Mapping[str, object]:
        """Whatever else its evidence depends on."""

    def evidence(self, project: Project, name: str) -> Iterable[Evidence]:
        """One for each subject."""


class VerdictsStage(SourceStage[Evidence]):
    name = "audit_verdicts"
    version = 1
    grain = "audit"
    writes = (AUDIT_VERDICTS, AUDIT_CASES, AUDIT_FAULTS)
    unit_columns = ("subject",)

    def __init__(self, auditors: Sequence[Auditor]) -> None:
        self._auditors = auditors
        self.reads = tuple(table for auditor in auditors for table in auditor.reads)  # type: ignore[misc]

    def sources(self, project: Project) -> list[str]:
        """A source may give more names than its own, which the configuration cannot check."""
        names = [name for auditor in self._auditors for name in auditor.names(project)]
        for name in (name for name, count in Counter(names).items() if count > 1):
            remedy = "Rename it under `audits:`, and its folder in audits/ with it."
            raise InputError(f"the audit {name!r}", "has the name of an audited benchmark", remedy)
        return names

    def _auditor(self, project: Project, partition: Partition) -> Auditor:
        return next(auditor for auditor in self._auditors if partition.source in auditor.names(project))

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return self._auditor(project, partition).settings(project, partition.source)

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Evidence]]:
        for evidence in self._auditor(project, partition).evidence(project, partition.source):
            trials = [
                sorted((key, [tuple(trial) for trial in found]) for key, found in keyed.items())
                for keyed in (evidence.clean, evidence.faulty)
            ]
            yield Unit((evidence.subject,), {"faults": list(evidence.faults), "trials": trials}, evidence)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Evidence]) -> Result:
        found = judge(unit.payload)
        return Result(
            unit.key, {AUDIT_VERDICTS: found.verdicts, AUDIT_CASES: found.cases, AUDIT_FAULTS: found.faults}
        )
