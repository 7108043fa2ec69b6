"""The stage that gives every selected sample its candidate questions."""

from collections.abc import Iterable, Mapping

from drivebench_pipeline.construction.authors import AuthoredStage, is_release
from drivebench_pipeline.construction.candidates import samples_to_ask, selection_settings
from drivebench_pipeline.construction.model_author.questions import ModelQuestions
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.construction.samples import SAMPLE_TABLES
from drivebench_pipeline.construction.unread_samples import UnreadSample
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import QA_CANDIDATES
from drivebench_pipeline.storage.tables.selection import SELECTION
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS

Job = tuple[UnreadSample, Graph]


class SimulatedQuestions(BlockStage[Job]):
    name = "qa_candidates"
    version = SIMULATOR_VERSION + 3
    """The second term counts changes to the questions themselves."""

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        return 0.04

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Job]]:
        cameras = project.config.questions.cameras
        return [
            Unit(
                graph.sample_key,
                {"sample": sample.digest, "graph": graph, "cameras": cameras},
                (sample, graph),
            )
            for sample, graph in samples_to_ask(project, partition)
        ]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Job]) -> Result:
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
