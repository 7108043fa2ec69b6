"""The stage that scores every question for every model."""

from collections.abc import Iterable, Mapping

from drivebench_pipeline.benchmarks.colt.tables import DECISIONS, Decision, response_fingerprint
from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.evaluation.protocols import ScoringProtocol
from drivebench_pipeline.evaluation.scoring import (
    SCORING_TABLES,
    Answered,
    answered_questions,
    model_readings,
    protocol_for,
    rules_of,
    scored_fields,
    scoring_settings,
)
from drivebench_pipeline.evaluation.tables import NO_ANSWER, READINGS, SCORES, VARIANT_SCORES, Reading, Score
from drivebench_pipeline.models.selection import PER_MODEL
from drivebench_pipeline.sources.catalog import colt_split

Job = tuple[Answered, Question, Decision | Reading | None]


class ScoresStage(Stage[Job]):
    name = "scores"
    version = 2
    partitioning = PER_MODEL
    reads = (*SCORING_TABLES, DECISIONS, READINGS)
    writes = (SCORES, VARIANT_SCORES)
    unit_columns = ANSWER_KEY
    narrowable = False

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return scoring_settings(inputs)

    def units(self, inputs: Inputs) -> Iterable[Unit[Job]]:
        protocol = protocol_for(inputs, inputs.model)
        rules = rules_of(protocol)
        answered = answered_questions(inputs)
        tasks = [task for task, _ in answered]
        if colt_split(inputs, inputs.source):
            questions = [task.question for task in tasks if task.question]
        else:
            questions = protocol.questions_scored(tasks)
        reading_of = model_readings(inputs)
        decisions = {
            (row.answer_key, row.response_fingerprint): row
            for row in inputs.rows(DECISIONS)
            if row.protocol == protocol.name
        }
        for (task, prediction), question in zip(answered, questions, strict=True):
            reading = (
                decisions.get((task.answer_key, response_fingerprint(prediction)))
                if decisions and prediction
                else reading_of(prediction)
            )
            made_from = {"question": task.question, "truth": question, "prediction": prediction, **rules}
            yield Unit(
                task.answer_key, made_from | {"reading": reading}, ((task, prediction), question, reading)
            )

    def compute_one(self, inputs: Inputs, unit: Unit[Job]) -> Result:
        row = score(protocol_for(inputs, inputs.model), *unit.payload)
        is_base = row.variant == BASE_VARIANT and row.repeat == 0
        return Result(unit.key, {SCORES if is_base else VARIANT_SCORES: [row]})


def score(
    protocol: ScoringProtocol,
    answered: Answered,
    question: Question,
    reading: Decision | Reading | None = None,
) -> Score:
    """`reading` is the response's row in `decisions` or `readings`. Without one, the protocol reads.

    A decision counts exactly once under either protocol, so leaving one out never helps.
    """
    is_decision = question.answer_format == DECISION
    if reading or is_decision:
        counted = [(reading.answer if reading else None) or NO_ANSWER]
    else:
        counted = protocol.answers(answered[1], question)
    predicted = (counted[-1] or None) if counted else None
    fields = scored_fields(protocol, answered, was_read=predicted is not None)
    if reading:
        fields["status"] = reading.status
        fields["read_by"] = reading.read_by if isinstance(reading, Decision) else "model"
    elif is_decision and fields["status"] == "unparsed":
        fields["status"] = "missing"
    elif fields["status"] in {"ok", "unparsed"}:
        fields["read_by"] = "rules"
    return Score(
        **fields,
        predicted=predicted,
        correct=predicted in question.accepted_answers,
        counted_answers=counted,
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
