"""A small benchmark built from synthetic drives, once for all the tests that read it."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.stages import prune
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline.simulation.synthetic.controller import SampleTruth
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.sources import open_sources, read_all

STAGES = list(CONSTRUCTION)


@dataclass(frozen=True)
class Built:
    sample: Sample
    truth: SampleTruth
    graph: Graph
    questions: list[Question]


@cache
def built() -> list[Built]:
    drives = {drive.scene_id: drive for drive in map(generate, range(22))}
    with tempfile.TemporaryDirectory() as folder:
        write_nuscenes(drives.values(), Path(folder, "logs"), images=False)
        [source] = open_sources(Path(folder), "nuscenes", "logs").values()
        samples = [sample for scene in read_all(source).values() for sample in scene.samples]
    graphs = [prune(author_graph(sample)) for sample in samples]
    return [
        Built(
            sample,
            drives[graph.scene_id].truth[graph.sample_id],
            graph,
            author_questions(sample, graph).questions,
        )
        for sample, graph in zip(samples, graphs, strict=True)
    ]


def built_questions() -> list[tuple[Built, Question]]:
    return [(item, question) for item in built() for question in item.questions]
