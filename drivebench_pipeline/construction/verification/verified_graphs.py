"""The last step of verification: cleared graphs have their wording aligned, and come into use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.graphs.tables import PRUNED_GRAPHS
from drivebench_pipeline.construction.model_author.context import with_room
from drivebench_pipeline.construction.model_author.structured import REPAIR_PROMPT, ask_structured, result_of
from drivebench_pipeline.construction.verification import alignment
from drivebench_pipeline.construction.verification.alignment import StaleText, reworded, stale_texts
from drivebench_pipeline.construction.verification.checks import GraphChecksStage
from drivebench_pipeline.construction.verification.cleanup import CleanupStage
from drivebench_pipeline.construction.verification.review_queue import ReviewStage
from drivebench_pipeline.construction.verification.tables import (
    ALIGNMENT_CHANGES,
    EGO_EDGES,
    REVIEW_QUEUE,
    REVIEWED_GRAPHS,
    VERIFIED_GRAPHS,
    GraphChange,
)
from drivebench_pipeline.domain.graphs import EGO_ID, FlatEgoEdge, Graph
from drivebench_pipeline.domain.tables import SAMPLE_KEY
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Deferral, Result, Rows, Stage, Unit
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.project import Context
from drivebench_pipeline.sources.catalog import catalog

_ALIGNMENT, _BY_RULES = "alignment", "rules"


@dataclass(frozen=True)
class _GraphToAlign:
    """A reviewed graph, the graph that its author wrote, and the texts that no longer fit."""

    authored: Graph
    graph: Graph
    stale: list[StaleText]

    @property
    def for_model(self) -> list[StaleText]:
        return [text for text in self.stale if not text.quotes_log]


class VerifiedGraphsStage(Stage[_GraphToAlign]):
    """Rewords what clean-up and edits made stale in each cleared graph, and puts it to use."""

    name = "verified_graphs"
    version = 3
    partitioning = PER_BLOCK
    reads = (PRUNED_GRAPHS, REVIEWED_GRAPHS, REVIEW_QUEUE)
    prompts = (alignment.PROMPT, REPAIR_PROMPT)
    writes = (VERIFIED_GRAPHS, EGO_EDGES, ALIGNMENT_CHANGES)
    unit_columns = SAMPLE_KEY
    by_sample = True
    sends_requests = True

    def may_send(self, inputs: Inputs) -> bool:
        return _aligner(inputs, inputs.source) is not None

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        if entry := _aligner(inputs, inputs.source):
            prompts = [inputs.prompt(alignment.PROMPT), inputs.prompt(REPAIR_PROMPT)]
            return {_ALIGNMENT: identity(inputs, entry), "alignment prompt": prompts}
        return {_ALIGNMENT: inputs.config.alignment != "none"}

    def units(self, inputs: Inputs) -> Iterator[Unit[_GraphToAlign]]:
        queue = {entry.sample_key: entry for entry in inputs.rows(REVIEW_QUEUE)}
        for unit in self.units_if_cleared(inputs, {k: e.verified_by for k, e in queue.items()}):
            if queue[unit.payload.graph.sample_key].in_use:
                yield unit

    def units_if_cleared(
        self, inputs: Inputs, verified_by: Mapping[tuple[str, str], str | None]
    ) -> Iterator[Unit[_GraphToAlign]]:
        """A unit for every reviewed graph, in use or not."""
        authored = {graph.sample_key: graph for graph in inputs.rows(PRUNED_GRAPHS)}
        settings = self.settings(inputs)
        for reviewed in inputs.rows(REVIEWED_GRAPHS):
            key = reviewed.sample_key
            stated = reviewed.verified_by  # By a release, of a graph that nothing here has changed.
            graph = reviewed.model_copy(update={"verified_by": verified_by.get(key) or stated})
            first = authored.get(key, reviewed)
            stale = [] if inputs.config.alignment == "none" else stale_texts(first, graph)
            wording = {"authored graph": first, **settings} if stale else {}
            yield Unit(key, {"graph": graph, **wording}, _GraphToAlign(first, graph, stale))

    def compute(self, inputs: Inputs, units: Sequence[Unit[_GraphToAlign]]) -> Iterable[Result | Deferral]:
        entry = _aligner(inputs, inputs.source)
        asked = [unit for unit in units if entry and unit.payload.for_model]
        yield from (Result(u.key, _rows(u.payload)) for u in units if not (entry and u.payload.for_model))
        if entry is None or not asked:
            return
        prompt = inputs.prompt(alignment.PROMPT)
        requests = [
            alignment.rewording_request(prompt, u.payload.authored, u.payload.graph, u.payload.for_model)
            for u in asked
        ]
        for unit, outcome in zip(asked, ask_structured(inputs, entry, requests, _ALIGNMENT), strict=True):
            # Under `plan`, the rules' wording stands in, so that questions are priced.
            if outcome.status == "unknown":
                yield Result(unit.key, _rows(unit.payload))
                continue
            # After an unbilled failure the graph waits, or its questions would be paid for twice.
            rows = _rows(unit.payload, outcome.value, getattr(entry, "model", _ALIGNMENT), outcome.keys)
            yield result_of(unit, {"the new wording": outcome}, {} if outcome.status == "error" else rows)


VERIFICATION: tuple[Stage[Any], ...] = (
    CleanupStage(),
    GraphChecksStage(),
    ReviewStage(),
    VerifiedGraphsStage(),
)


def _aligner(project: Context, source: str) -> AskedModel | None:
    """The model that rewords this source's graphs. Where its `sources` leave one out, rules do."""
    entry = project.config.alignment
    if isinstance(entry, str) or not catalog(project).is_among(source, entry.sources):
        return None
    return with_room(entry)


def _rows(
    cleared: _GraphToAlign, texts: Mapping[str, str] | None = None, by: str = "", keys: Sequence[str] = ()
) -> Rows:
    """A graph's rows, with a model's `texts` where it gave any, and else the rules'."""
    graph, by_model = cleared.graph, texts or {}
    texts = {stale.place: stale.by_rule for stale in cleared.stale} | dict(by_model)
    if by_model:
        graph = graph.model_copy(update={"request_keys": [*graph.request_keys, *keys]})
    changes = [
        GraphChange.of(graph, by if s.place in by_model else _BY_RULES, s.place, s.text, texts[s.place])
        for s in cleared.stale
        if texts[s.place] != s.text
    ]
    return {
        VERIFIED_GRAPHS: [reworded(graph, texts)],
        EGO_EDGES: _flat_edges(graph),
        ALIGNMENT_CHANGES: changes,
    }


def _flat_edges(graph: Graph) -> list[FlatEgoEdge]:
    """A graph's ego edges as rows. Of an edge that a released graph gives twice, the first counts."""
    categories = {node.id: node.category for node in graph.nodes}
    edges = {(e.source, e.effect_type): e for e in reversed(graph.ego_edges) if e.target == EGO_ID}
    return [
        FlatEgoEdge(
            scene_id=graph.scene_id,
            sample_id=graph.sample_id,
            node_id=edge.source,
            category=categories.get(edge.source),
            effect_type=edge.effect_type,
            causal_status=edge.causal_status,
            active=edge.active,
            effect_m=edge.effect_m,
            author=graph.author,
        )
        for edge in reversed(edges.values())
    ]
