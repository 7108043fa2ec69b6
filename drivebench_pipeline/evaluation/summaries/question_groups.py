"""The stage that puts each question in the groups that scores are broken down by."""

from collections.abc import Sequence
from itertools import pairwise

from drivebench_pipeline.construction.balancing.classifiers import position_verdicts
from drivebench_pipeline.construction.balancing.stages import recordings_in
from drivebench_pipeline.domain.questions import QA, RED, Mark, Question
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import SAMPLE_KEY
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_SOURCE, Result, Stage, Unit
from drivebench_pipeline.evaluation.benchmark import benchmark_of
from drivebench_pipeline.evaluation.tables import GROUP_DIMENSIONS, QUESTION_GROUPS, QuestionGroups

_DISTANCES_M = (0, 10, 20, 40)
_SPEEDS_MPS = (0, 1, 4, 8)


class QuestionGroupsStage(Stage[None]):
    """Groups a source's questions. `position_only` learns from them all, so it cannot be a column of `qa`."""

    name = "question_groups"
    version = 1
    partitioning = PER_SOURCE
    reads = (QA, RECORDS)
    writes = (QUESTION_GROUPS,)

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        if set(GROUP_DIMENSIONS).isdisjoint(benchmark_of(inputs, inputs.source).dimensions):
            return Result(unit.key)
        records = {
            (row["scene_id"], row["sample_id"]): row
            for row in inputs.columns(RECORDS, *SAMPLE_KEY, "location", "ego_speed_mps")
        }
        groups, marked = {}, []
        for question in (
            q for block, _ in inputs.files(QA, inputs.partition) for q in inputs.read(QA, block)
        ):
            record, subject = records.get(question.sample_key, {}), _subject(question)
            groups[question.question_key] = QuestionGroups(
                scene_id=question.scene_id,
                sample_id=question.sample_id,
                question_id=question.question_id,
                location=record.get("location"),
                ego_speed=_band(record.get("ego_speed_mps"), _SPEEDS_MPS, "m/s"),
                subject_class=subject.element_class if subject else None,
                distance=_band(subject.distance_m, _DISTANCES_M, "m") if subject else None,
            )
            if subject:
                marked.append(question)
        for key, is_solved in position_verdicts(marked, recordings_in(inputs, inputs.source)).items():
            groups[key] = groups[key].model_copy(
                update={"position_only": "solved" if is_solved else "failed"}
            )
        return Result(unit.key, {QUESTION_GROUPS: list(groups.values())})


def _subject(question: Question) -> Mark | None:
    """The red mark or, among lettered ones, the key."""
    return min(question.marks, key=lambda mark: mark.tag not in (RED, question.correct_answer), default=None)


def _band(value: float | None, edges: Sequence[int], unit: str) -> str | None:
    """Such as `10 to 20 m`, or `40 m or more`."""
    if value is None:
        return None
    bands = (f"{low} to {high} {unit}" for low, high in pairwise(edges) if value < high)
    return next(bands, f"{edges[-1]} {unit} or more")
