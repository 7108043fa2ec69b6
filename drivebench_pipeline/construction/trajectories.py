"""Where the ego would drive under each question's intervention."""

from collections.abc import Iterable

from drivebench_pipeline.construction.authors import AuthoredStage
from drivebench_pipeline.construction.interventions import (
    Trials,
    has_trajectory,
    simulated_path,
    sound_paths,
    why_left_out,
)
from drivebench_pipeline.construction.model_author.trajectories import ModelTrajectories
from drivebench_pipeline.construction.samples import SAMPLE_TABLES
from drivebench_pipeline.construction.unread_samples import UnreadSample, unread_samples
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.rows import by_sample
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS

Job = tuple[UnreadSample, Graph, list[Question]]
"""A sample, its graph, and its questions that have a trajectory."""


class SimulatedTrajectories(BlockStage[Job]):
    name = "cf_trajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        return 0.03

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Job]]:
        questions = by_sample(project.lake.read(QA, partition))
        graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
        for key, sample in unread_samples(project, partition).items():
            asked = list(filter(has_trajectory, questions[key]))
            if asked and (graph := graphs.get(key)):
                made_from = {"sample": sample.digest, "graph": graph, "questions": asked}
                yield Unit(key, made_from, (sample, graph, asked))

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Job]) -> Result:
        unread, graph, asked = unit.payload
        trials = Trials(unread.sample, graph)
        paths = [simulated_path(trials, question) for question in asked]
        problems = [unit.problem("warning", why_left_out(path)) for path in paths if not path.checks_passed]
        return Result(unit.key, {CF_TRAJECTORIES: sound_paths(paths, asked)}, problems)


class TrajectoriesStage(AuthoredStage):
    name = "cf_trajectories"
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS, QA)
    writes = (CF_TRAJECTORIES,)
    by_simulator = SimulatedTrajectories()
    by_model = ModelTrajectories()

    def released(self, scene: Scene) -> Iterable[CfTrajectory]:
        return scene.trajectories
