"""One model's clean and faulted answers, side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from statistics import fmean
from typing import Any

from drivebench_pipeline.audits.questions.scope import audit_of, audited_models, audited_sources
from drivebench_pipeline.audits.questions.tables import NOTHING_TO_TAKE
from drivebench_pipeline.audits.verdicts import Evidence, Trial
from drivebench_pipeline.domain.predictions import FAULT_DELIVERIES
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, QUESTION_KEY
from drivebench_pipeline.domain.tasks import NO_IMAGES, OPTIONS_SHUFFLED, QuestionFault, shuffle_of
from drivebench_pipeline.evaluation.tables import SCORES, VARIANT_SCORES
from drivebench_pipeline.project import Context, ProjectReader
from drivebench_pipeline.storage.manifests import Partition

ANSWER_TABLES = (SCORES, VARIANT_SCORES, FAULT_DELIVERIES)
GROUPED_BY = ("category", "rung")
_LABELS = ("n_choices", "accepted_answers", "pair_id")
_SCORE_COLUMNS = (*ANSWER_KEY, *GROUPED_BY, "status", "predicted", "correct", *_LABELS)
_SCORED = ("ok", "unparsed")

Key = tuple[str, str, str]
Values = dict[str, Any]
_key = itemgetter(*QUESTION_KEY)


def case_id(key: Key) -> str:
    """Name a question as the verdict tables do."""
    return "/".join(key)


@dataclass(frozen=True)
class PairedAccuracy:
    """A question's accuracy clean and faulted, over the repeats that have both."""

    clean: float
    faulted: float
    changed: float
    n_unparsed: int

    @property
    def cost(self) -> float:
        return self.clean - self.faulted


@dataclass
class QuestionCase:
    """One model's answers to one question. Scores are by variant, then by repeat."""

    key: Key
    labels: Values
    scores: dict[str, dict[int, Values]] = field(default_factory=lambda: defaultdict(dict))
    deliveries: dict[str, Values] = field(default_factory=dict)

    @property
    def chance(self) -> float:
        n_choices = self.labels["n_choices"]
        return float(len(self.labels["accepted_answers"]) / n_choices) if n_choices else 0.0

    def why_not_delivered(self, fault: str) -> str | None:
        """Say why a fault did not reach the request, if it did not."""
        return self.deliveries.get(fault, {}).get("reason")

    @cached_property
    def pairs(self) -> dict[str, PairedAccuracy]:
        """The accuracies by fault. A failed request is no evidence, so it leaves its question out."""
        found = {fault: self._pair(fault) for fault in self.deliveries}
        return {fault: pair for fault, pair in found.items() if pair}

    @cached_property
    def blind(self) -> PairedAccuracy | None:
        """The accuracy without the scene. For a model that is shown nothing, that is the clean one."""
        is_always_blind = self.why_not_delivered(NO_IMAGES) == NOTHING_TO_TAKE
        return self._pair(BASE_VARIANT) if is_always_blind else self.pairs.get(NO_IMAGES)

    def _pair(self, variant: str) -> PairedAccuracy | None:
        both = [
            (clean, faulted)
            for repeat, faulted in sorted(self.scores[variant].items())
            if (clean := self.scores[BASE_VARIANT].get(repeat))
            if clean["status"] in _SCORED and faulted["status"] in _SCORED
        ]
        if not both:
            return None
        moved = shuffle_of(self.key, self.labels["n_choices"]) if variant == OPTIONS_SHUFFLED else {}
        return PairedAccuracy(
            clean=fmean(clean["correct"] for clean, _ in both),
            faulted=fmean(faulted["correct"] for _, faulted in both),
            changed=fmean(moved.get(c["predicted"], c["predicted"]) != f["predicted"] for c, f in both),
            n_unparsed=sum(faulted["status"] == "unparsed" for _, faulted in both),
        )

    def trials(self, variant: str) -> list[Trial]:
        """The answers under one variant, as the verdict engine takes them."""
        if self.why_not_delivered(variant):
            return [Trial(passed=True, delivered=False)]
        masked = self.deliveries.get(variant, {}).get("masked")
        return [_trial(row, masked) for _, row in sorted(self.scores[variant].items())]


@dataclass(frozen=True)
class ModelAnswers:
    """One model's answers to all the questions of a source."""

    model: str
    faults: Sequence[QuestionFault]
    cases: list[QuestionCase]
    """In key order."""

    @property
    def evidence(self) -> Evidence:
        return Evidence(
            kind="questions",
            subject=self.model,
            faults=self.faults,
            clean={case_id(case.key): case.trials(BASE_VARIANT) for case in self.cases},
            faulty={(case_id(c.key), fault): c.trials(fault) for c in self.cases for fault in self.faults},
        )


def load_answers(project: ProjectReader, source: str) -> list[ModelAnswers]:
    """Read the answers of each audited model."""
    return [_answers(project, source, model) for model in audited_models(project, source)]


class QuestionAuditor:
    """Hands the verdict engine its trials."""

    reads = ANSWER_TABLES

    def names(self, project: Context) -> list[str]:
        return [] if project.options.audits else audited_sources(project)

    def settings(self, project: Context, name: str) -> Mapping[str, object]:
        return {"models": audited_models(project, name), "faults": audit_of(project).ordered_faults}

    def evidence(self, project: ProjectReader, name: str) -> list[Evidence]:
        return [answers.evidence for answers in load_answers(project, name)]


def _trial(score: Values, masked: str | None) -> Trial:
    if score["status"] not in _SCORED:
        return Trial(passed=None)
    check = "wrong_answer" if score["status"] == "ok" else "no_answer"
    return Trial(passed=True) if score["correct"] else Trial(passed=False, checks=(check,), actor=masked)


def _answers(project: ProjectReader, source: str, model: str) -> ModelAnswers:
    within = Partition(source, model=model)
    faults, clean = audit_of(project).ordered_faults, project.read_columns(SCORES, within, *_SCORE_COLUMNS)
    cases = {_key(row): QuestionCase(_key(row), row) for row in sorted(clean, key=_key)}
    for row in (*clean, *project.read_columns(VARIANT_SCORES, within, *_SCORE_COLUMNS)):
        if case := cases.get(_key(row)):
            case.scores[row["variant"]][row["repeat"]] = row
    for row in project.read_columns(FAULT_DELIVERIES, within, *FAULT_DELIVERIES.row.model_fields):
        if (case := cases.get(_key(row))) and row["variant"] in faults:
            case.deliveries.setdefault(row["variant"], row)
    return ModelAnswers(model, faults, list(cases.values()))
