"""Trajectories for a model's questions: simulated wherever they can be, and else written by the model."""

from collections.abc import Iterator
from dataclasses import dataclass

from drivebench_pipeline.construction.interventions import (
    ANCHORS,
    has_trajectory,
    simulated_path,
    sound_paths,
    why_left_out,
)
from drivebench_pipeline.construction.model_author.experiments import trials_for
from drivebench_pipeline.construction.model_author.measurements import Measurements, measurements
from drivebench_pipeline.construction.model_author.path_replies import PathReader, PathReply
from drivebench_pipeline.construction.model_author.replies import schema_of
from drivebench_pipeline.construction.model_author.results import result_of, signed
from drivebench_pipeline.construction.model_author.shown import Shown, graph_text, show, stop_lines
from drivebench_pipeline.construction.model_author.stage import (
    ModelAuthorStage,
    Work,
    author_entry,
    author_name,
)
from drivebench_pipeline.construction.model_author.structured import Errand
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Frame, Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.rows import Problem, by_sample
from drivebench_pipeline.engine.stage import Unit
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation import driver
from drivebench_pipeline.simulation.runs import EFFECT_M
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS

MOST_WRITTEN = 4
"""How many of a sample's paths a model is paid to write."""
_PATH_TOKENS = 500
_FRAMES = {anchor: frame for frame, anchor in ANCHORS.items()}


@dataclass(frozen=True)
class _Job:
    sample: Sample
    graph: Graph
    questions: list[Question]
    shown: Shown


class ModelTrajectories(ModelAuthorStage[_Job]):
    name = "cf_trajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""
    prompts = ("author_path", "author_change")

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[_Job]]:
        graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
        questions = by_sample(filter(has_trajectory, project.lake.read(QA, partition)))
        wanted = questions.keys() & graphs.keys()
        samples = [
            sample for sample in read_samples(project, partition) if sample.record.sample_key in wanted
        ]
        all_shown = show(project, partition, author_entry(project, partition), samples)
        common = self.made_from(project, partition)
        for sample in samples:
            key = sample.record.sample_key
            own = {"sample": sample, "graph": [graph_text(graphs[key]), stop_lines(graphs[key])]}
            made_from = {**all_shown[key].made_from, **common, **own, "questions": questions[key]}
            yield Unit(key, made_from, _Job(sample, graphs[key], questions[key], all_shown[key]))

    def work(self, project: Project, partition: Partition, unit: Unit[_Job]) -> Work[CfTrajectory]:
        job, author = unit.payload, author_name(project, partition)
        trials = trials_for(job.sample, job.graph)
        paths, problems, errands = [], [], dict[str, Errand[CfTrajectory]]()

        def without_a_path(question: Question, why: str) -> Problem:
            return unit.problem(
                "warning", f"Question {question.question_id} stands, but has no trajectory: {why}."
            )

        for question in sorted(job.questions, key=lambda question: stable_int(question.question_key)):
            change = question.intervention
            assert change
            frame = _FRAMES[change.temporal_anchor or ""]
            if trials is None or (scene := measurements(job.sample, frame)) is None:
                problems.append(without_a_path(question, "the log is too short to check one against"))
            elif change.simulated:
                paths.append(simulated_path(trials, question))
            elif job.shown.fault:
                problems.append(unit.problem("error", job.shown.fault))
            elif len(errands) >= MOST_WRITTEN:
                problems.append(
                    without_a_path(question, f"the model writes at most {MOST_WRITTEN} for a sample")
                )
            else:
                reader = PathReader(trials.simulator, question, frame, scene.ego, author)
                request = _request(project, job, question, frame, scene)
                errands[f"the path of {question.question_id}"] = Errand(request, reader)
        problems += [unit.problem("warning", why_left_out(path)) for path in paths if not path.checks_passed]
        sound = sound_paths(paths, job.questions)
        return Work(
            errands, lambda found: result_of(unit, found, {CF_TRAJECTORIES: sound + signed(found)}, problems)
        )


def _request(project: Project, job: _Job, question: Question, frame: Frame, scene: Measurements) -> Request:
    limits = {
        "most_accel_mps2": driver.MAX_ACCEL_MPS2,
        "most_braking_mps2": driver.MAX_BRAKING_MPS2,
        "most_lateral_mps2": driver.MAX_LATERAL_MPS2,
    }
    return Request(
        system=render(project, "author_path", **limits, least_change_m=EFFECT_M),
        shared=(*job.shown.parts, f"The causal graph of this moment:\n{graph_text(job.graph)}"),
        prompt=render(
            project,
            "author_change",
            is_past=frame != "T=0",
            **vars(scene),
            change=question.intervention,
            question=" ".join(filter(None, [question.spatial_context, question.question])),
            answer=question.answer_text,
            reasoning=question.reasoning,
        ),
        group="/".join(question.sample_key),
        schema=schema_of(PathReply),
        expected_output_tokens=_PATH_TOKENS,
    )
