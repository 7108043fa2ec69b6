"""Have the simulator, and an auditing model if there is one, check each claim of a graph.

What the simulator says is true of a driver model only, not of the person who drove.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.graphs import validity
from drivebench_pipeline.construction.graphs.validity import DISTRACTOR
from drivebench_pipeline.construction.model_author.context import (
    CONTEXT_PROMPTS,
    SampleContext,
    context_settings,
    graph_text,
    sample_contexts,
    with_room,
)
from drivebench_pipeline.construction.model_author.structured import (
    CheckedReply,
    Shape,
    StructuredRequest,
    StructuredResult,
    ask_structured,
    one_of,
    parse,
    result_of,
    schema_of,
)
from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.verification.tables import (
    CLEANED_GRAPHS,
    GRAPH_CHECKS,
    Assessment,
    GraphFinding,
    Stance,
    claims,
    edge_claims,
    edge_name,
    findings,
)
from drivebench_pipeline.domain.graphs import AFFECTED_STATE, AFFECTS, EGO_ID, SIMULATOR, EgoEdge, Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Deferral, Result, Stage, Unit
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import Context, ProjectReader
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION, Simulator
from drivebench_pipeline.simulation.verdicts import CausalVerdict, holding_up, judge
from drivebench_pipeline.sources.catalog import catalog, is_imported

_CAUSE_IN_DISPUTE, _CAUSE_OR_DORMANT, _SHADE, _DOUBT = 3.0, 2.0, 1.0, 0.25
_OWN_DOUBTS = {
    "unexplained": (1.0, "The ego slows for something that the log does not hold, such as a signal."),
    "uncertain": (0.5, "The simulator cannot tell what sets the ego's pace."),
}
_AUDITOR, _PROMPT, _DEFINITIONS = "auditor", "audit", "author_definitions"
_WEIGHTS = {"agree": 0.0, "uncertain": 0.25, "disagree": 2.0}
_FAILED_WEIGHT = 1.0
_TOKENS_PER_ELEMENT = 50


@dataclass(frozen=True)
class SimulatorVerdicts:
    """The simulator's verdict on each road user of a sample. They hold for any graph of it."""

    verdicts: dict[str, CausalVerdict]
    held_up_by: dict[str, list[str]]


def simulator_verdicts(sample: Sample) -> SimulatorVerdicts:
    """Run the simulator's interventions on a sample."""
    simulator = Simulator(sample)
    verdicts = {label: v for label, v in judge(simulator).by_label.items() if label not in simulator.signals}
    return SimulatorVerdicts(verdicts, {label: holding_up(simulator, label) for label in verdicts})


def in_words(verdict: CausalVerdict) -> str:
    """Explain a verdict in a sentence."""
    distance = f"{abs(verdict.effect_m):.1f} m"
    if verdict.effect == "steers":
        return f"The simulated ego moves {distance} aside for it."
    if verdict.may_be_redundant:
        return f"By itself it would cost the simulated ego {distance}, though something else may do so too."
    partners = f" together with {', '.join(verdict.redundant_with)}" if verdict.redundant_with else ""
    return {
        "sustaining": f"Removing it now{partners} puts the simulated ego {distance} further on by 4 s.",
        "triggering": f"Removing it 1.5 s ago{partners}, but not now, gains the simulated ego {distance}.",
        "indirect": f"It holds up {', '.join(verdict.holds_up)}, and bears on the ego only that way.",
        "dormant": f"It has no effect now, but one small change would cost the simulated ego {distance}.",
        "distractor": "Removing it changes nothing, and no small plausible change makes it matter.",
        "uncertain": "The result depends on the fitted driver, so the simulator cannot tell.",
    }[verdict.status]


def cross_check(graph: Graph, simulated: SimulatorVerdicts) -> list[GraphFinding]:
    """One finding for each edge between road users or to the ego, and each cause that has no edge."""
    return findings(graph, SIMULATOR, dict(_stances(graph, simulated)))


def vocabulary() -> dict[str, Any]:
    """The validator's own words, for the audit prompt and the editor's forms, so that neither can drift."""
    return {
        "types": validity.TYPES,
        "statuses": validity.STATUSES,
        "effect_sources": validity.SOURCE_TYPES,
        "affected_state": AFFECTED_STATE,
        "signal_effects": validity.SIGNAL_EFFECTS,
        "layers": [(*types, layer) for types, layer in validity.LAYERS.items()],
        "directions": validity.DIRECTIONS,
        "ego_words": validity.EGO_WORDS,
    }


def auditor(project: Context, source: str) -> AskedModel | None:
    """The model that audits a source's graphs. It audits a release only if its `sources` name that."""
    entry = project.config.auditor
    if entry is None or (entry.sources is None and is_imported(project, source)):
        return None
    return with_room(entry) if catalog(project).is_among(source, entry.sources) else None


@dataclass(frozen=True)
class _GraphToCheck:
    graph: Graph
    to_simulate: Sample | None
    to_audit: SampleContext | None


class GraphChecksStage(Stage[_GraphToCheck]):
    """Has the simulator check a model's graphs, and the auditor, if there is one, check any."""

    name = "graph_checks"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the findings."""
    partitioning = PER_BLOCK
    reads = (CLEANED_GRAPHS, *SAMPLE_TABLES)
    prompts = (_PROMPT, _DEFINITIONS, *CONTEXT_PROMPTS)
    reads_files = ("sources",)
    stamps = ("images",)
    writes = (GRAPH_CHECKS,)
    unit_columns = SAMPLE_KEY
    sends_requests = True

    def may_send(self, inputs: Inputs) -> bool:
        return auditor(inputs, inputs.source) is not None

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        simulated = {"cross-check": model_author(inputs, inputs.source) is not None}
        if entry := auditor(inputs, inputs.source):
            prompt = inputs.prompt(_PROMPT), inputs.prompt(_DEFINITIONS)
            return {**simulated, **context_settings(inputs, entry), "audit prompt": prompt}
        return simulated

    def units(self, inputs: Inputs) -> Iterator[Unit[_GraphToCheck]]:
        graphs = {graph.sample_key: graph for graph in inputs.rows(CLEANED_GRAPHS)}
        entry, is_simulated = auditor(inputs, inputs.source), model_author(inputs, inputs.source)
        read = read_samples(inputs, inputs.partition) if graphs and (entry or is_simulated) else []
        samples = {s.record.sample_key: s for s in read if s.record.sample_key in graphs}
        context = sample_contexts(inputs, inputs.partition, entry, list(samples.values())) if entry else {}
        for key, graph in graphs.items():
            checked = _GraphToCheck(graph, samples.get(key) if is_simulated else None, context.get(key))
            made_from: dict[str, object] = {"graph": graph, "sample": checked.to_simulate}
            if checked.to_audit:
                made_from |= {**checked.to_audit.made_from, "audit prompt": _system_prompt(inputs)}
            yield Unit(key, made_from, checked)

    def compute_one(self, inputs: Inputs, unit: Unit[_GraphToCheck]) -> Result:
        graph, sample, context = unit.payload.graph, unit.payload.to_simulate, unit.payload.to_audit
        found = cross_check(graph, simulator_verdicts(sample)) if sample else _own_doubts(graph)
        faults = [context.fault] if context and context.fault else []
        problems = [unit.problem("error", f"It cannot be audited: {fault}") for fault in faults]
        return Result(unit.key, {GRAPH_CHECKS: found}, problems)

    def compute(self, inputs: Inputs, units: Sequence[Unit[_GraphToCheck]]) -> Iterable[Result | Deferral]:
        """Add the audits to the simulator's findings, which are stored even while an audit waits."""
        results = {result.key: result for result in super().compute(inputs, units)}
        entry = auditor(inputs, inputs.source)
        asked = [(u, context) for u in units if (context := u.payload.to_audit) and not context.fault]
        if entry is None:
            return results.values()
        requests = [_audit_request(inputs, unit.payload.graph, context) for unit, context in asked]
        for (unit, _), outcome in zip(asked, ask_structured(inputs, entry, requests, _AUDITOR), strict=True):
            simulated, audited = results[unit.key], result_of(unit, {"the audit": outcome}, {})
            if isinstance(simulated, Result) and isinstance(audited, Result):
                found = [*simulated.rows.get(GRAPH_CHECKS, ()), *_audit_findings(unit.payload.graph, outcome)]
                problems = [*simulated.problems, *audited.problems]
                audited = replace(audited, rows={GRAPH_CHECKS: found}, problems=problems)
            results[unit.key] = audited
        return results.values()


def _own_doubts(graph: Graph) -> list[GraphFinding]:
    """Where a person who sees the pictures has most to add to one of the simulator's own graphs."""
    doubt = _OWN_DOUBTS.get(graph.explanation or "")
    return findings(graph, SIMULATOR, {"graph": ("uncertain", *doubt)} if doubt else {})


def _stances(graph: Graph, simulated: SimulatorVerdicts) -> Iterator[tuple[str, Assessment]]:
    for edge in graph.ego_edges:
        if verdict := simulated.verdicts.get(edge.source):
            yield edge_name(edge), _of_edge(edge, verdict)
    for link in graph.inter_node_edges:
        if link.relation == AFFECTS and {link.source, link.target} <= simulated.verdicts.keys():
            if link.source in simulated.held_up_by[link.target]:
                yield edge_name(link), ("agree", 0.0, f"In the log, {link.target} queues or waits for it.")
            else:
                reason = "The log shows no queueing or waiting on the ego's path, and nothing else is tested."
                yield edge_name(link), ("uncertain", _DOUBT, reason)
    linked, claimed = {edge.source for edge in graph.ego_edges}, claims(graph)
    for label, verdict in simulated.verdicts.items():
        is_dismissed = claimed.get(label, DISTRACTOR) == DISTRACTOR
        if label not in linked and verdict.active:
            yield label, ("disagree", _CAUSE_IN_DISPUTE, in_words(verdict))
        elif is_dismissed and verdict.status in ("indirect", "dormant"):
            yield label, ("disagree", _SHADE, in_words(verdict))


def _of_edge(edge: EgoEdge, verdict: CausalVerdict) -> Assessment:
    claimed, reason = edge.causal_status.removeprefix("active_"), in_words(verdict)
    if claimed == verdict.status:
        return "agree", 0.0, reason
    if edge.effect_type == "CONSTRAINS_LATERAL" and verdict.effect != "steers":
        return "uncertain", 0.0, f"The simulator finds only plain swerves on a mapped road. {reason}"
    if verdict.status == "uncertain":
        return "uncertain", _DOUBT, reason
    if edge.active == verdict.active:
        return "disagree", _SHADE, reason
    return "disagree", _CAUSE_IN_DISPUTE if verdict.status == DISTRACTOR else _CAUSE_OR_DORMANT, reason


class _Verdict(Shape):
    element: str
    reason: str = ""
    stance: str = one_of(_WEIGHTS)


class _Missing(Shape):
    what: str
    reason: str = ""


class _Audit(Shape):
    verdicts: list[_Verdict]
    missing: list[_Missing] = []


def _system_prompt(project: ProjectReader) -> str:
    return render(project, _PROMPT, definitions=project.prompt(_DEFINITIONS), **vocabulary())


def _audit_request(project: ProjectReader, graph: Graph, context: SampleContext) -> StructuredRequest[_Audit]:
    elements = _elements(graph)
    listed = json.dumps(elements, ensure_ascii=False)

    def read(data: Json) -> CheckedReply[_Audit]:
        audit, faults = parse(_Audit, data)
        if audit is None:
            return CheckedReply(None, faults)
        stances = {verdict.element: verdict.stance for verdict in audit.verdicts}
        unjudged = [name for name in elements if stances.get(name) not in _WEIGHTS]
        faults = [f"{name} needs a stance of {', '.join(_WEIGHTS)}" for name in unjudged]
        return CheckedReply(None if faults else audit, faults)

    request = Request(
        system=_system_prompt(project),
        shared=context.parts,
        prompt=f"The graph:\n{graph_text(graph)}\n\nThe elements to judge:\n{listed}",
        group="/".join(graph.sample_key),
        schema=schema_of(_Audit),
        expected_output_tokens=_TOKENS_PER_ELEMENT * (len(elements) + 1),
    )
    return StructuredRequest(request, read)


def _elements(graph: Graph) -> list[str]:
    ids = {node.id for node in graph.nodes} | {thing.id for thing in graph.distractors}
    return sorted(ids - {EGO_ID}) + sorted(edge_claims(graph))


def _audit_findings(graph: Graph, outcome: StructuredResult[_Audit]) -> list[GraphFinding]:
    """The auditor's findings. An unusable audit is no pass: it moves the sample up the queue."""
    assessed: dict[str, Assessment] = {}
    if outcome.value:
        asked = _elements(graph)
        assessed = {
            v.element: (cast(Stance, v.stance), _WEIGHTS[v.stance], v.reason)
            for v in outcome.value.verdicts
            if v.element in asked and v.stance in _WEIGHTS
        }
        assessed |= {
            f"missing: {m.what}": ("disagree", _WEIGHTS["disagree"], m.reason) for m in outcome.value.missing
        }
    elif outcome.status == "invalid":
        assessed = {
            "graph": ("uncertain", _FAILED_WEIGHT, f"The audit's reply is unusable: {outcome.reason}.")
        }
    return findings(graph, _AUDITOR, assessed, outcome.keys)
