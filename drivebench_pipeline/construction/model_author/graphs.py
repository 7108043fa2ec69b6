"""Graphs written by a model."""

from collections.abc import Iterator

from drivebench_pipeline.construction.model_author.graph_replies import GraphReader, GraphReply
from drivebench_pipeline.construction.model_author.replies import schema_of
from drivebench_pipeline.construction.model_author.results import result_of, signed
from drivebench_pipeline.construction.model_author.shown import Shown, show
from drivebench_pipeline.construction.model_author.stage import (
    ModelAuthorStage,
    Work,
    author_entry,
    author_name,
    failed,
)
from drivebench_pipeline.construction.model_author.structured import Errand
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rules_for
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.graphs import GRAPHS

GRAPH_TOKENS = 3100
"""The length of CausalDriveBench's sample graph."""
_ASK = "Write the causal graph of this moment."


class ModelGraphs(ModelAuthorStage[tuple[Sample, Shown]]):
    name = "graphs"
    version = 1
    prompts = ("author_graph", "author_definitions")

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[tuple[Sample, Shown]]]:
        samples, common = read_samples(project, partition), self.made_from(project, partition)
        all_shown = show(project, partition, author_entry(project, partition), samples)
        for sample in samples:
            shown, book = all_shown[sample.record.sample_key], rules_for(project, sample.record.location)
            own = {"sample": sample, "driving rules": [book.place, book.lines()]}
            yield Unit(sample.record.sample_key, {**shown.made_from, **common, **own}, (sample, shown))

    def work(
        self, project: Project, partition: Partition, unit: Unit[tuple[Sample, Shown]]
    ) -> Work[Graph] | Result:
        sample, shown = unit.payload
        if shown.fault:
            return failed(unit, shown.fault)
        book, definitions = rules_for(project, sample.record.location), project.prompt("author_definitions")
        request = Request(
            system=render(
                project, "author_graph", definitions=definitions, place=book.place, rules=book.lines()
            ),
            shared=shown.parts,
            prompt=_ASK,
            group=unit.item,
            schema=schema_of(GraphReply),
            expected_output_tokens=GRAPH_TOKENS,
        )
        reader = GraphReader(sample, author_name(project, partition), book.ids, shown.has_cameras)
        return Work(
            {"the graph": Errand(request, reader)},
            lambda outcomes: result_of(unit, outcomes, {GRAPHS: signed(outcomes)}),
        )
