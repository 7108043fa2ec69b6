"""The stage that has the simulator, and an auditor if there is one, check each cleaned graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.model_author.results import result_of
from drivebench_pipeline.construction.model_author.shown import Shown, show, shown_settings
from drivebench_pipeline.construction.model_author.structured import ask_structured
from drivebench_pipeline.construction.samples import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.verification import audit
from drivebench_pipeline.construction.verification.crosscheck import cross_check, own_doubts, try_sample
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.engine.stage import BlockStage, Deferral, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.verification import CLEANED_GRAPHS, GRAPH_CHECKS


@dataclass(frozen=True)
class _Checked:
    graph: Graph
    to_simulate: Sample | None
    to_audit: Shown | None


class ChecksStage(BlockStage[_Checked]):
    name = "graph_checks"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the findings."""
    reads = (CLEANED_GRAPHS, *SAMPLE_TABLES)
    writes = (GRAPH_CHECKS,)
    unit_columns = SAMPLE_KEY
    sends_requests = True

    def may_send(self, project: Project, partition: Partition) -> bool:
        return audit.auditor(project, partition.source) is not None

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        simulated = {"cross-check": model_author(project, partition.source) is not None}
        if entry := audit.auditor(project, partition.source):
            prompt = project.prompt(audit.PROMPT), project.prompt(audit.DEFINITIONS)
            return {**simulated, **shown_settings(project, partition, entry), "audit prompt": prompt}
        return simulated

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[_Checked]]:
        graphs = {graph.sample_key: graph for graph in project.lake.read(CLEANED_GRAPHS, partition)}
        entry, is_simulated = (
            audit.auditor(project, partition.source),
            model_author(project, partition.source),
        )
        read = read_samples(project, partition) if graphs and (entry or is_simulated) else []
        samples = {s.record.sample_key: s for s in read if s.record.sample_key in graphs}
        shown = show(project, partition, entry, list(samples.values())) if entry else {}
        for key, graph in graphs.items():
            checked = _Checked(graph, samples.get(key) if is_simulated else None, shown.get(key))
            made_from: dict[str, object] = {"graph": graph, "sample": checked.to_simulate}
            if checked.to_audit:
                made_from |= {**checked.to_audit.made_from, "audit prompt": audit.system_prompt(project)}
            yield Unit(key, made_from, checked)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[_Checked]) -> Result:
        graph, sample, shown = unit.payload.graph, unit.payload.to_simulate, unit.payload.to_audit
        found = cross_check(graph, try_sample(sample)) if sample else own_doubts(graph)
        problems = (
            [unit.problem("error", f"It cannot be audited: {shown.fault}")] if shown and shown.fault else []
        )
        return Result(unit.key, {GRAPH_CHECKS: found}, problems)

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[_Checked]]
    ) -> Iterable[Result | Deferral]:
        """The simulator's findings are stored while an audit waits in a batch."""
        results = {result.key: result for result in super().compute(project, partition, units)}
        entry = audit.auditor(project, partition.source)
        asked = [(u, shown) for u in units if (shown := u.payload.to_audit) and not shown.fault]
        if entry is None:
            return results.values()
        errands = [audit.errand(project, unit.payload.graph, shown) for unit, shown in asked]
        outcomes = ask_structured(
            project, entry, errands, name=audit.AUDITOR, stage=self.name, source=partition.source
        )
        for (unit, _), outcome in zip(asked, outcomes, strict=True):
            simulated, audited = results[unit.key], result_of(unit, {"the audit": outcome}, {})
            if isinstance(simulated, Result) and isinstance(audited, Result):
                found = [
                    *simulated.rows.get(GRAPH_CHECKS, ()),
                    *audit.findings_of(unit.payload.graph, outcome),
                ]
                audited = replace(
                    audited, rows={GRAPH_CHECKS: found}, problems=[*simulated.problems, *audited.problems]
                )
            results[unit.key] = audited
        return results.values()
