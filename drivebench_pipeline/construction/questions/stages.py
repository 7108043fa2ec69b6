"""The stages that give each selected sample its candidate questions and their trajectories."""

from collections.abc import Iterable, Mapping

from drivebench_pipeline.construction.authors import Author, AuthoredStage, question_settings, samples_to_ask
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
from drivebench_pipeline.construction.questions.own_types import own_types, own_types_settings
from drivebench_pipeline.construction.questions.question_types import QUESTIONS_VERSION
from drivebench_pipeline.construction.records import SAMPLE_TABLES, UnreadSample, unread_samples
from drivebench_pipeline.construction.selection.tables import SELECTION
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, QA_CANDIDATES, Question
from drivebench_pipeline.domain.tables import by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION

_SampleAndGraph = tuple[UnreadSample, Graph]
_PathQuestions = tuple[UnreadSample, Graph, list[Question]]
"""A sample, its graph, and its questions that have a trajectory."""


class SimulatedQuestions(Author[_SampleAndGraph]):
    """Has the simulator write the candidate questions of each selected sample."""

    name = "SimulatedQuestions"
    version = SIMULATOR_VERSION + QUESTIONS_VERSION
    table = QA_CANDIDATES
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS)
    consults = (SELECTION,)
    unit_cost_s = 0.04

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return question_settings(inputs)

    def units(self, inputs: Inputs) -> Iterable[Unit[_SampleAndGraph]]:
        cameras = inputs.config.questions.cameras
        for sample, graph in samples_to_ask(inputs):
            made_from = {
                "sample": sample.digest,
                "graph": graph,
                "cameras": cameras,
                **own_types_settings(inputs),
            }
            yield Unit(graph.sample_key, made_from, (sample, graph))

    def compute_one(self, inputs: Inputs, unit: Unit[_SampleAndGraph]) -> Result:
        unread, graph = unit.payload
        authored = author_questions(unread.sample, graph, inputs.config.questions.cameras, own_types(inputs))
        warnings = [unit.problem("warning", text) for text in authored.warnings]
        return Result(unit.key, {QA_CANDIDATES: authored.questions}, warnings)


CANDIDATES_STAGE = AuthoredStage(SimulatedQuestions(), ModelQuestions(), "questions")


class SimulatedTrajectories(Author[_PathQuestions]):
    """Has the simulator drive the ego under each question's intervention."""

    name = "SimulatedTrajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""
    table = CF_TRAJECTORIES
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS, QA)
    unit_cost_s = 0.03

    def units(self, inputs: Inputs) -> Iterable[Unit[_PathQuestions]]:
        questions = by_sample(inputs.rows(QA))
        graphs = {graph.sample_key: graph for graph in inputs.rows(VERIFIED_GRAPHS)}
        for key, sample in unread_samples(inputs, inputs.partition).items():
            asked = list(filter(has_trajectory, questions[key]))
            if asked and (graph := graphs.get(key)):
                made_from = {"sample": sample.digest, "graph": graph, "questions": asked}
                yield Unit(key, made_from, (sample, graph, asked))

    def compute_one(self, inputs: Inputs, unit: Unit[_PathQuestions]) -> Result:
        unread, graph, asked = unit.payload
        trials = Trials(unread.sample, graph)
        paths = [simulated_path(trials, question) for question in asked]
        problems = [unit.problem("warning", why_left_out(path)) for path in paths if not path.checks_passed]
        return Result(unit.key, {CF_TRAJECTORIES: sound_paths(paths, asked)}, problems)


TRAJECTORIES_STAGE = AuthoredStage(SimulatedTrajectories(), ModelTrajectories(), "trajectories")
