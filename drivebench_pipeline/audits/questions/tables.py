"""The tables of question audits. Their verdicts are in `audit_verdicts`."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import (
    BY_SOURCE,
    QUESTION_KEY,
    QuestionRow,
    Row,
    Table,
)
from drivebench_pipeline.domain.tasks import QuestionFault

NOTHING_TO_TAKE = "The model is shown neither a picture nor a road user."
NEGLIGIBLE = 0.05
CostFinding = Literal["positive", "negative", "negligible", "unclear"]

_FINDING = (
    "`positive` or `negative`: the interval leaves out 0 and the test agrees. `negligible`: no answer "
    f"differs, or the interval lies within ±{NEGLIGIBLE:g}. Null without a question to compare."
)


class PairedDifference(Row):
    """How sure a difference between paired answers is."""

    ci_low: float | None = Field(description="An end of its 95 % interval, by scene. Null below ten scenes.")
    ci_high: float | None = Field(description="Likewise.")
    p_value: float | None = Field(description="The p-value of a test clustered by scene, uncorrected.")
    finding: CostFinding | None = Field(description=_FINDING)


class _GroupRow(Row):
    model: str = Field(description="The model audited.")
    partial: bool = Field(description="Whether requests of this audit were still undone or pending.")
    dimension: str = Field(description="`overall`, or what the questions are grouped by.")
    value: str | None = Field(description="The group; null overall.")
    n: int = Field(description="Questions answered both clean and faulted.")


class FaultCost(PairedDifference, _GroupRow):
    """The accuracy that a fault costs a model on a group of questions."""

    fault: QuestionFault = Field(description="The fault.")
    n_not_delivered: int = Field(description="Questions in whose request it changed nothing.")
    why_not_delivered: str | None = Field(description="The commonest reason for that.")
    n_unscored: int = Field(description="Questions left out because a request failed, waits or was not sent.")
    clean_accuracy: float | None = Field(description="The accuracy on the `n` questions without the fault.")
    faulted_accuracy: float | None = Field(
        description="The accuracy on them with the fault. An unreadable reply is wrong."
    )
    cost: float | None = Field(description="Clean minus faulted accuracy.")
    answers_changed: float | None = Field(description="The share answered differently under the fault.")
    n_unparsed: int = Field(description="Faulted replies that give no single answer.")


class MaskContrast(PairedDifference, _GroupRow):
    """What masking a cause costs, against masking a distractor."""

    cause_cost: float = Field(
        description="Accuracy lost by masking a cause, where both masks were delivered."
    )
    distractor_cost: float = Field(
        description="Accuracy lost by masking a distractor, on the same questions."
    )
    difference: float = Field(description="The first minus the second.")


class AuditedModel(Row):
    """Whether a model's answers depend on seeing the scene."""

    model: str = Field(description="The model audited.")
    partial: bool = Field(description="Whether requests of this audit were still undone or pending.")
    sight: Literal["sees", "blind", "unclear"] = Field(
        description="`sees`: `no_images` costs it accuracy. `blind`: the cost is negligible, or it gains, or "
        "it is shown nothing to begin with."
    )
    n: int = Field(description="Questions answered both clean and blind.")
    accuracy: float | None = Field(description="The accuracy on these without a fault.")
    blind_accuracy: float | None = Field(description="The accuracy on these without pictures or road users.")
    chance: float | None = Field(description="The accuracy of guessing on these.")


class AuditedQuestion(QuestionRow):
    """Whether a question can be answered blind, and whether it discriminates."""

    category: str | None = Field(description="The question's category.")
    n_blind: int = Field(description="Models that answered it blind.")
    n_blind_correct: int = Field(description="Those of them that were right.")
    answerable_blind: bool | None = Field(
        description="All of them were right, on it and on the rest of its pair. Null if none answered."
    )
    blind_chance: float | None = Field(description="How likely that is if each guesses independently.")
    noticed_by: list[str] = Field(
        description="Models that get it wrong without the evidence, right when shuffled, and cannot answer "
        "it blind."
    )
    in_subset: bool = Field(description="Whether it is in the exported subset.")


class SubsetValidation(PairedDifference):
    """What faults cost one model on the subset that the others chose, and on the rest."""

    model: str = Field(description="The model measured, which had no part in choosing.")
    chosen_by: list[str] = Field(description="The models that chose the subset.")
    is_exported: bool = Field(description="Whether this is the subset that `export` writes.")
    partial: bool = Field(description="Whether requests of any of these models were undone or pending.")
    n_subset: int = Field(description="Questions in the subset.")
    n_rest: int = Field(description="The other questions.")
    subset_cost: float | None = Field(description="Its mean cost there, over the faults that take evidence.")
    rest_cost: float | None = Field(description="The same on the other questions.")
    difference: float | None = Field(description="The first minus the second.")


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
    "Which questions can be answered without looking, and which depend on the scene.",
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
