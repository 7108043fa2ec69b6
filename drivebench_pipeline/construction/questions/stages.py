"""The stages that give each selected sample its candidate questions and their trajectories."""

from collections.abc import Iterable, Mapping

from drivebench_pipeline.construction.authors import (
    AuthoredStage,
    is_release,
    samples_to_ask,
    selection_settings,
)
from drivebench_pipeline.construction.interventions import (
    Trials,
    has_trajectory,
    simulated_path,
    sound_paths,
    why_left_out,
)
from drivebench_pipeline.construction.model_author.questions import ModelQuestions
from drivebench_pipeline.construction.model_author.trajectories import ModelTrajectories
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.construction.records import SAMPLE_TABLES, UnreadSample, unread_samples
from drivebench_pipeline.construction.selection.tables import SELECTION
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, QA_CANDIDATES, CfTrajectory, Question
from drivebench_pipeline.domain.tables import by_sample
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition

# MERGED The stage that gives every selected sample its candidate questions.
QuestionJob = tuple[UnreadSample, Graph]


class SimulatedQuestions(BlockStage[QuestionJob]):
    name = "qa_candidates"
    version = SIMULATOR_VERSION + 3
    """The second term counts changes to the questions themselves."""

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        return 0.04

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[QuestionJob]]:
        cameras = project.config.questions.cameras
        return [
            Unit(
                graph.sample_key,
                {"sample": sample.digest, "graph": graph, "cameras": cameras},
                (sample, graph),
            )
            for sample, graph in samples_to_ask(project, partition)
        ]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[QuestionJob]) -> Result:
        unread, graph = unit.payload
        authored = author_questions(unread.sample, graph, project.config.questions.cameras)
        warnings = [unit.problem("warning", text) for text in authored.warnings]
        return Result(unit.key, {QA_CANDIDATES: authored.questions}, warnings)


class CandidatesStage(AuthoredStage):
    name = "qa_candidates"
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS)
    consults = (SELECTION,)
    writes = (QA_CANDIDATES,)
    by_simulator = SimulatedQuestions()
    by_model = ModelQuestions()

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        settings = super().settings(project, partition)
        if is_release(project, partition.source):
            return settings
        cameras = {"cameras": project.config.questions.cameras}
        return {**settings, **selection_settings(project, partition), **cameras}

    def released(self, scene: Scene) -> Iterable[Question]:
        return scene.questions


# MERGED Where the ego would drive under each question's intervention.
TrajectoryJob = tuple[UnreadSample, Graph, list[Question]]
"""A sample, its graph, and its questions that have a trajectory."""


class SimulatedTrajectories(BlockStage[TrajectoryJob]):
    name = "cf_trajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        return 0.03

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[TrajectoryJob]]:
        questions = by_sample(project.lake.read(QA, partition))
        graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
        for key, sample in unread_samples(project, partition).items():
            asked = list(filter(has_trajectory, questions[key]))
            if asked and (graph := graphs.get(key)):
                made_from = {"sample": sample.digest, "graph": graph, "questions": asked}
                yield Unit(key, made_from, (sample, graph, asked))

    def compute_one(self, project: Project, partition: Partition, unit: Unit[TrajectoryJob]) -> Result:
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
