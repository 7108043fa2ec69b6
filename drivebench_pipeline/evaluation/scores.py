"""The stage that scores every question for every model."""

from collections.abc import Iterable, Mapping
from typing import Any

from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.evaluation.benchmark import all_reading_tables, benchmark_of
from drivebench_pipeline.evaluation.protocols import ScoringProtocol
from drivebench_pipeline.evaluation.scoring import (
    SCORING_TABLES,
    Answered,
    answered_questions,
    protocol_for,
    rules_of,
    scored_fields,
    scoring_settings,
)
from drivebench_pipeline.evaluation.tables import SCORES, VARIANT_SCORES, Score
from drivebench_pipeline.models.selection import PER_MODEL

_Scored = tuple[Answered, Question, Any]
"""A task with its response, the question that it is scored by, and its row from `Benchmark.readings`."""


class ScoresStage(Stage[_Scored]):
    """Scores each model's answer to each question, or its lack of one."""

    name = "scores"
    version = 2
    partitioning = PER_MODEL
    reads = (*SCORING_TABLES, *all_reading_tables())
    writes = (SCORES, VARIANT_SCORES)
    unit_columns = ANSWER_KEY
    by_sample = True
    narrowable = False

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return scoring_settings(inputs)

    def units(self, inputs: Inputs) -> Iterable[Unit[_Scored]]:
        protocol = protocol_for(inputs, inputs.model, inputs.source)
        rules, answered = rules_of(protocol), answered_questions(inputs)
        questions = protocol.questions_scored([task for task, _ in answered])
        reading_of = benchmark_of(inputs, inputs.source).readings(inputs)
        for (task, prediction), question in zip(answered, questions, strict=True):
            reading = reading_of(task, prediction)
            made_from = {"question": task.question, "truth": question, "prediction": prediction, **rules}
            yield Unit(
                task.answer_key, made_from | {"reading": reading}, ((task, prediction), question, reading)
            )

    def compute_one(self, inputs: Inputs, unit: Unit[_Scored]) -> Result:
        row = _score(protocol_for(inputs, inputs.model, inputs.source), *unit.payload)
        is_base = row.variant == BASE_VARIANT and row.repeat == 0
        return Result(unit.key, {SCORES if is_base else VARIANT_SCORES: [row]})


def _score(protocol: ScoringProtocol, answered: Answered, question: Question, reading: Any) -> Score:
    marking = protocol.mark(answered[1], question, reading)
    last = marking.counted_answers[-1] if marking.counted_answers else None
    return Score(
        **scored_fields(protocol, answered),
        **marking._asdict(),
        correct=None if marking.status == "unscored" else last in question.accepted_answers,
        correct_answer=question.correct_answer,
        accepted_answers=question.accepted_answers,
        n_choices=len(question.choices),
        answer_format=question.answer_format,
        qa_type=question.qa_type,
        rung=question.rung,
        category=question.category,
        difficulty=question.difficulty,
        graph_structure=question.graph_structure,
        causal_status=question.causal_status,
        pair_id=question.pair_id,
        obstacle_type=question.obstacle_type,
        position=question.position,
    )
