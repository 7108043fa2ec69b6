"""The stage that scores every question for every model."""

from collections.abc import Iterable

from drivebench_pipeline.domain.decision_scores import Decision, response_fingerprint
from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.rows import BASE_VARIANT
from drivebench_pipeline.domain.scores import NO_ANSWER, Score
from drivebench_pipeline.domain.tasks import under_fault
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.evaluation.protocols.base import Protocol
from drivebench_pipeline.evaluation.scoring import (
    Answered,
    ScoringStage,
    protocol_for,
    rules_of,
    scored_fields,
    with_replies,
)
from drivebench_pipeline.models.roster import tasks_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import colt_split
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.decisions import DECISIONS
from drivebench_pipeline.storage.tables.question_audits import FAULT_DELIVERIES
from drivebench_pipeline.storage.tables.scores import SCORES, VARIANT_SCORES

Job = tuple[Answered, Question, Decision | None]


class ScoresStage(ScoringStage[Job]):
    name = "scores"
    version = 1
    reads = (*ScoringStage.reads, DECISIONS)
    writes = (SCORES, VARIANT_SCORES)

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Job]]:
        protocol = protocol_for(project, partition.model)
        rules = rules_of(protocol)
        tasks = [task for task in tasks_of(project, partition) if task.task == "qa"]
        delivered = {r.answer_key for r in project.lake.read(FAULT_DELIVERIES, partition) if r.delivered}
        faults = sorted({variant for *_, variant, _ in delivered})
        tasks += [under_fault(t, fault) for t in tasks if t.variant == BASE_VARIANT for fault in faults]
        answered = with_replies(project, partition, tasks)
        if colt_split(project, partition.source):
            questions = [task.question for task in tasks if task.question]
        else:
            questions = protocol.questions_scored(tasks)
        decisions = {
            (row.answer_key, row.response_fingerprint): row
            for row in project.lake.read(DECISIONS, partition)
            if row.protocol == protocol.name
        }
        for (task, prediction), question in zip(answered, questions, strict=True):
            if task.variant in faults and task.answer_key not in delivered:
                continue
            made_from = {"question": task.question, "truth": question, "prediction": prediction, **rules}
            decision = (
                decisions.get((task.answer_key, response_fingerprint(prediction)))
                if decisions and prediction
                else None
            )
            yield Unit(
                task.answer_key, made_from | {"reading": decision}, ((task, prediction), question, decision)
            )

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Job]) -> Result:
        row = score(protocol_for(project, partition.model), *unit.payload)
        is_base = row.variant == BASE_VARIANT and row.repeat == 0
        return Result(unit.key, {SCORES if is_base else VARIANT_SCORES: [row]})


def score(
    protocol: Protocol, answered: Answered, question: Question, decision: Decision | None = None
) -> Score:
    """A decision counts exactly once under either protocol, so leaving one out never helps."""
    is_decision = question.answer_format == DECISION
    if is_decision:
        counted = [(decision.answer if decision else None) or NO_ANSWER]
    else:
        counted = protocol.answers(answered[1], question)
    predicted = (counted[-1] or None) if counted else None
    fields = scored_fields(protocol, answered, was_read=predicted is not None)
    if is_decision and fields["status"] == "unparsed":
        fields["status"] = decision.status if decision else "missing"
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
