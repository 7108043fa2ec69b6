"""The stage that sums up a source's question audit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from drivebench_pipeline.audits.questions.answers import ANSWER_TABLES, QuestionAuditor, load_answers
from drivebench_pipeline.audits.questions.costs import audited_model, fault_costs, mask_contrasts
from drivebench_pipeline.audits.questions.scope import audited_models, held_out_model
from drivebench_pipeline.audits.questions.subsets import Choice
from drivebench_pipeline.engine.stage import Result, Rows, SourceStage, Stage, Unit
from drivebench_pipeline.engine.staleness import models_with_work, partition_inputs
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.question_audits import (
    AUDITED_MODELS,
    AUDITED_QUESTIONS,
    FAULT_COSTS,
    MASK_CONTRASTS,
    SUBSET_VALIDATIONS,
)


class FaultCostsStage(SourceStage[None]):
    name = "fault_costs"
    version = 2
    reads = ANSWER_TABLES
    writes: ClassVar[tuple[Table[Any], ...]] = (
        FAULT_COSTS,
        MASK_CONTRASTS,
        AUDITED_MODELS,
        AUDITED_QUESTIONS,
        SUBSET_VALIDATIONS,
    )
    unit_columns = ()
    is_aside = True

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes an audit partial."""
        self._upstream = upstream

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition(source)] if audited_models(project, source) else []

    def unfinished(self, project: Project, source: str) -> list[str]:
        """The audited models with work to do, as things stand."""
        found = models_with_work(project, self._upstream, source)
        return [model for model in audited_models(project, source) if model in found or "" in found]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {
            **QuestionAuditor().settings(project, partition.source),
            "held-out model": held_out_model(project, partition.source),
            "unfinished work": self.unfinished(project, partition.source),
        }

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), partition_inputs(project, self, partition), None)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        source = partition.source
        unfinished, held_out = self.unfinished(project, source), held_out_model(project, source)
        audited = [
            (found, found.model in unfinished) for found in load_answers(project, source) if found.cases
        ]
        models = [audited_model(found, partial=partial) for found, partial in audited]
        voteless = {row.model for row in models if row.sight == "blind" or row.accuracy == 0}
        choice = Choice([found for found, _ in audited], voteless)
        rows: Rows = {
            FAULT_COSTS: [row for found, partial in audited for row in fault_costs(found, partial=partial)],
            MASK_CONTRASTS: [
                row for found, partial in audited for row in mask_contrasts(found, partial=partial)
            ],
            AUDITED_MODELS: models,
            AUDITED_QUESTIONS: list(choice.questions(held_out)),
            SUBSET_VALIDATIONS: list(choice.validations(held_out, unfinished)),
        }
        return Result(unit.key, rows)
