"""Trajectories for a model's questions: simulated wherever they can be, and else written by the model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from drivebench_pipeline.construction.interventions import ANCHORS, simulated_path, why_left_out
from drivebench_pipeline.construction.model_author.experiments import trials_for
from drivebench_pipeline.construction.model_author.measurements import Measurements, measurements
from drivebench_pipeline.construction.model_author.path_replies import PathReader, PathReply
from drivebench_pipeline.construction.model_author.replies import schema_of
from drivebench_pipeline.construction.model_author.results import result_of
from drivebench_pipeline.construction.model_author.shown import Shown, graph_text, show, stop_lines
from drivebench_pipeline.construction.model_author.stage import ModelAuthorStage, author_entry, author_name
from drivebench_pipeline.construction.model_author.structured import Errand
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Frame, Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.rows import Problem, by_sample
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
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


@dataclass
class _Work:
    paths: list[CfTrajectory] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    errands: dict[str, Errand[CfTrajectory]] = field(default_factory=dict)


class ModelTrajectories(ModelAuthorStage[_Job]):
    name = "cf_trajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""
    prompts = ("author_path", "author_change")

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[_Job]]:
        graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
        questions = by_sample(
            question
            for question in project.lake.read(QA, partition)
            if question.intervention and question.intervention.trajectory_changes
        )
        wanted = questions.keys() & graphs.keys()
        samples = [
            sample for sample in read_samples(project, partition) if sample.record.sample_key in wanted
        ]
        all_shown = show(project, partition, author_entry(project, partition), samples)
        for sample in samples:
            key = sample.record.sample_key
            made_from = {
                **all_shown[key].made_from,
                "author's name": author_name(project, partition),
                "sample": sample,
                "graph": [graph_text(graphs[key]), stop_lines(graphs[key])],
                "questions": questions[key],
                "prompt": [project.prompt(name) for name in self.prompts],
            }
            yield Unit(key, made_from, _Job(sample, graphs[key], questions[key], all_shown[key]))

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[_Job]]
    ) -> Iterable[Result | Deferral]:
        works = [_simulate(project, unit, author_name(project, partition)) for unit in units]
        outcomes = iter(self.ask(project, partition, [e for work in works for e in work.errands.values()]))
        for unit, work in zip(units, works, strict=True):
            written = {f"the path of {question_id}": next(outcomes) for question_id in work.errands}
            paths = [o.value.model_copy(update={"request_keys": o.keys}) for o in written.values() if o.value]
            yield result_of(unit, written, {CF_TRAJECTORIES: work.paths + paths}, work.problems)


def _simulate(project: Project, unit: Unit[_Job], author: str) -> _Work:
    """The paths that the simulator gives, and errands for the rest."""
    job, work = unit.payload, _Work()
    trials = trials_for(job.sample, job.graph)
    for question in sorted(job.questions, key=lambda question: stable_int(question.question_key)):
        change, why_none = question.intervention, None
        assert change
        frame = _FRAMES[change.temporal_anchor or ""]
        if trials is None or (scene := measurements(job.sample, frame)) is None:
            why_none = "the log is too short to check one against"
        elif change.simulated:
            try:
                path = simulated_path(trials, question.question_id, change)
            except (KeyError, ValueError):  # Its new questions are still to be written, and will redo this.
                why_none = "its graph or its sample has changed since it was written"
            else:
                work.paths += [path] if path.checks_passed else []
                work.problems += [] if path.checks_passed else [unit.problem("warning", why_left_out(path))]
        elif job.shown.fault:
            work.problems.append(unit.problem("error", job.shown.fault))
        elif len(work.errands) >= MOST_WRITTEN:
            why_none = f"the model writes at most {MOST_WRITTEN} for a sample"
        else:
            reader = PathReader(trials.simulator, question, frame, scene.ego, author)
            work.errands[question.question_id] = Errand(
                _request(project, job, question, frame, scene), reader
            )
        if why_none:
            message = f"Question {question.question_id} stands, but has no trajectory: {why_none}."
            work.problems.append(unit.problem("warning", message))
    return work


def _request(project: Project, job: _Job, question: Question, frame: Frame, scene: Measurements) -> Request:
    limits = {
        "most_accel_mps2": driver.MAX_ACCEL_MPS2,
        "most_braking_mps2": driver.MAX_BRAKING_MPS2,
        "most_lateral_mps2": driver.MAX_LATERAL_MPS2,
    }
    answers = dict(zip(question.choices, question.option_texts or question.choices, strict=True))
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
            answer=answers[question.correct_answer],
            reasoning=question.reasoning,
        ),
        group="/".join(question.sample_key),
        schema=schema_of(PathReply),
        expected_output_tokens=_PATH_TOKENS,
    )
