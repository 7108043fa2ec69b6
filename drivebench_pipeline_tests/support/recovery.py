"""Synthetic samples with their truth and graphs, from seeds that nothing was tuned on."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive, generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.simulation.synthetic.scenarios import SCENARIOS
from drivebench_pipeline_tests.support.sources import open_sources, read_all

SEEDS = range(20_000, 20_000 + 3 * len(SCENARIOS))


@dataclass(frozen=True)
class Case:
    drive: SyntheticDrive
    sample: Sample
    graph: Graph

    @property
    def true_causes(self) -> set[str]:
        return set(self.drive.truth[self.graph.sample_id].causes)

    def track(self, label: str) -> str:
        return next(agent.track_id for agent in self.sample.agents if agent.label == label)

    def role(self, label: str) -> str:
        return self.drive.actors[self.track(label)].role


@cache
def _cases() -> list[Case]:
    drives = {drive.scene_id: drive for drive in map(generate, SEEDS)}
    with tempfile.TemporaryDirectory() as folder:
        write_nuscenes(drives.values(), Path(folder, "logs"), images=False)
        [source] = open_sources(Path(folder), "nuscenes", "logs").values()
        samples = [sample for scene in read_all(source).values() for sample in scene.samples]
    return [Case(drives[sample.record.scene_id], sample, author_graph(sample)) for sample in samples]


def cases(*scenarios: str) -> list[Case]:
    return [case for case in _cases() if not scenarios or case.drive.scenario in scenarios]
