"""The samples that get questions: selected ones whose graph is in use."""

from collections.abc import Mapping

from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.construction.selection.chosen import chosen_in
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS


def selection_settings(project: Project, partition: Partition) -> Mapping[str, object]:
    chosen = chosen_in(project, partition)
    return {"selection": None if chosen is None else sorted(chosen)}


def samples_to_ask(project: Project, partition: Partition) -> list[tuple[Sample, Graph]]:
    graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
    chosen = chosen_in(project, partition)
    return [
        (sample, graph)
        for sample in read_samples(project, partition)
        if (graph := graphs.get(sample.record.sample_key)) and (chosen is None or graph.sample_key in chosen)
    ]
