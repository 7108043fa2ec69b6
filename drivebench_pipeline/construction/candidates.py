"""The samples that get questions: selected ones whose graph is in use."""

from collections.abc import Mapping

from drivebench_pipeline.construction.selection.chosen import chosen_in
from drivebench_pipeline.construction.unread_samples import UnreadSample, unread_samples
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS


def selection_settings(project: Project, partition: Partition) -> Mapping[str, object]:
    chosen = chosen_in(project, partition)
    return {"selection": None if chosen is None else sorted(chosen)}


def samples_to_ask(project: Project, partition: Partition) -> list[tuple[UnreadSample, Graph]]:
    graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
    chosen = chosen_in(project, partition)
    return [
        (sample, graph)
        for key, sample in unread_samples(project, partition).items()
        if (graph := graphs.get(key)) and (chosen is None or key in chosen)
    ]
