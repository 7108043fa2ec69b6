"""A second model's opinion of each claim in a graph."""

import json

from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.model_author.replies import Shape, one_of, parse, schema_of
from drivebench_pipeline.construction.model_author.shown import Shown, graph_text, with_room
from drivebench_pipeline.construction.model_author.structured import Errand, Outcome, Reading
from drivebench_pipeline.construction.verification.vocabulary import vocabulary
from drivebench_pipeline.domain.graphs import EGO_ID, Graph
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.verification import Finding, Said, edge_claims, findings
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog

AUDITOR, PROMPT, DEFINITIONS = "auditor", "audit", "author_definitions"
_WEIGHTS = {"agree": 0.0, "uncertain": 0.25, "disagree": 2.0}
_FAILED_WEIGHT = 1.0
_TOKENS_PER_ELEMENT = 50


class _Verdict(Shape):
    element: str
    reason: str = ""
    stance: str = one_of(_WEIGHTS)


class _Missing(Shape):
    what: str
    reason: str = ""


class Audit(Shape):
    verdicts: list[_Verdict]
    missing: list[_Missing] = []


def auditor(project: Project, source: str) -> AskedModel | None:
    """An imported release is audited only if the entry's `sources` name it."""
    entry = project.config.auditor
    if entry is None or (entry.sources is None and is_release(project, source)):
        return None
    return with_room(entry) if catalog(project).is_among(source, entry.sources) else None


def system_prompt(project: Project) -> str:
    definitions = project.prompt(DEFINITIONS)
    return project.once(
        "audit prompt", lambda: render(project, PROMPT, definitions=definitions, **vocabulary())
    )


def errand(project: Project, graph: Graph, shown: Shown) -> Errand[Audit]:
    elements = _elements(graph)
    listed = json.dumps(elements, ensure_ascii=False)

    def read(data: Json) -> Reading[Audit]:
        audit, faults = parse(Audit, data)
        if audit is None:
            return Reading(None, faults)
        stances = {verdict.element: verdict.stance for verdict in audit.verdicts}
        faults = [
            f"{name} needs a stance of {', '.join(_WEIGHTS)}"
            for name in elements
            if stances.get(name) not in _WEIGHTS
        ]
        return Reading(None if faults else audit, faults)

    request = Request(
        system=system_prompt(project),
        shared=shown.parts,
        prompt=f"The graph:\n{graph_text(graph)}\n\nThe elements to judge:\n{listed}",
        group="/".join(graph.sample_key),
        schema=schema_of(Audit),
        expected_output_tokens=_TOKENS_PER_ELEMENT * (len(elements) + 1),
    )
    return Errand(request, read)


def _elements(graph: Graph) -> list[str]:
    ids = {node.id for node in graph.nodes} | {thing.id for thing in graph.distractors}
    return sorted(ids - {EGO_ID}) + sorted(edge_claims(graph))


def findings_of(graph: Graph, outcome: Outcome[Audit]) -> list[Finding]:
    """An unusable audit is no pass: it moves the sample up the queue."""
    said: dict[str, Said] = {}
    if outcome.value:
        asked = _elements(graph)
        said = {
            v.element: (v.stance, _WEIGHTS[v.stance], v.reason)
            for v in outcome.value.verdicts
            if v.element in asked and v.stance in _WEIGHTS
        }
        said |= {
            f"missing: {m.what}": ("disagree", _WEIGHTS["disagree"], m.reason) for m in outcome.value.missing
        }
    elif outcome.status == "invalid":
        said = {"graph": ("uncertain", _FAILED_WEIGHT, f"The audit's reply is unusable: {outcome.reason}.")}
    return findings(graph, AUDITOR, said, outcome.keys)
