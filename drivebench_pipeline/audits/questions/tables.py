"""The tables of question audits. Their verdicts are in `audit_verdicts`."""

from drivebench_pipeline.domain.question_audits import (
    AuditedModel,
    AuditedQuestion,
    FaultCost,
    FaultDelivery,
    MaskContrast,
    SubsetValidation,
)
from drivebench_pipeline.domain.tables import (
    ANSWER_KEY,
    BY_MODEL_AND_BLOCK,
    BY_SOURCE,
    QUESTION_KEY,
    Check,
    Table,
)

FAULT_DELIVERIES = Table(
    "fault_deliveries",
    FaultDelivery,
    "What each fault did to each question's request. Delivered ones have a row in `predictions` too.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "reason_given",
            "A row has a reason exactly when its fault was not delivered.",
            lambda row: row.delivered == (row.reason is None),
        ),
    ),
)
FAULT_COSTS = Table(
    "fault_costs",
    FaultCost,
    "The accuracy that each fault costs each model, overall and by category, paired by question.",
    key=("model", "fault", "dimension", "value"),
    partition_by=BY_SOURCE,
)
MASK_CONTRASTS = Table(
    "mask_contrasts",
    MaskContrast,
    "Whether masking a cause costs more than masking a distractor.",
    key=("model", "dimension", "value"),
    partition_by=BY_SOURCE,
)
AUDITED_MODELS = Table(
    "audited_models",
    AuditedModel,
    "Whether each model's answers depend on seeing the scene.",
    key=("model",),
    partition_by=BY_SOURCE,
)
AUDITED_QUESTIONS = Table(
    "audited_questions",
    AuditedQuestion,
    "Which questions are answerable blind, and which discriminate.",
    key=QUESTION_KEY,
    partition_by=BY_SOURCE,
)
SUBSET_VALIDATIONS = Table(
    "subset_validations",
    SubsetValidation,
    "For each model: whether faults cost it more on the questions that the other models chose.",
    key=("model",),
    partition_by=BY_SOURCE,
)
