"""Graphs written by a model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from drivebench_pipeline.construction.model_author.graph_replies import GraphReader, GraphReply
from drivebench_pipeline.construction.model_author.replies import schema_of
from drivebench_pipeline.construction.model_author.results import result_of
from drivebench_pipeline.construction.model_author.shown import show
from drivebench_pipeline.construction.model_author.stage import ModelAuthorStage, author_entry, author_name
from drivebench_pipeline.construction.model_author.structured import Errand
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rules_for
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.graphs import GRAPHS

GRAPH_TOKENS = 3100
"""The length of CausalDriveBench's sample graph."""
_ASK = "Write the causal graph of this moment."


@dataclass(frozen=True)
class _Job:
    errand: Errand[Graph]
    fault: str | None


class ModelGraphs(ModelAuthorStage[_Job]):
    name = "graphs"
    version = 1
    prompts = ("author_graph", "author_definitions")

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[_Job]]:
        samples, author = read_samples(project, partition), author_name(project, partition)
        all_shown = show(project, partition, author_entry(project, partition), samples)
        definitions = project.prompt("author_definitions")
        for sample in samples:
            key, book = sample.record.sample_key, rules_for(project, sample.record.location)
            shown, rules = all_shown[key], book.lines()
            request = Request(
                system=render(
                    project, "author_graph", definitions=definitions, place=book.place, rules=rules
                ),
                shared=shown.parts,
                prompt=_ASK,
                group="/".join(key),
                schema=schema_of(GraphReply),
                expected_output_tokens=GRAPH_TOKENS,
            )
            made_from = {
                **shown.made_from,
                "author's name": author,
                "sample": sample,
                "prompt": [project.prompt(name) for name in self.prompts],
                "driving rules": [book.place, rules],
            }
            reader = GraphReader(sample, author, book.ids, shown.has_cameras)
            yield Unit(key, made_from, _Job(Errand(request, reader), shown.fault))

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[_Job]]
    ) -> Iterable[Result | Deferral]:
        yield from (
            Result(u.key, problems=[u.problem("error", u.payload.fault)]) for u in units if u.payload.fault
        )
        ready = [unit for unit in units if not unit.payload.fault]
        outcomes = self.ask(project, partition, [unit.payload.errand for unit in ready])
        for unit, outcome in zip(ready, outcomes, strict=True):
            graphs = (
                [outcome.value.model_copy(update={"request_keys": outcome.keys})] if outcome.value else []
            )
            yield result_of(unit, {"the graph": outcome}, {GRAPHS: graphs})
