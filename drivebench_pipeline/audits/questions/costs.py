"""Sum up a question audit: what each fault costs a model, and which questions discriminate."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

import numpy as np

from drivebench_pipeline.audits.questions.answers import (
    ANSWER_TABLES,
    GROUPED_BY,
    Key,
    ModelAnswers,
    QuestionAuditor,
    QuestionCase,
    case_id,
    load_answers,
)
from drivebench_pipeline.audits.questions.scope import audited_models, held_out_model
from drivebench_pipeline.audits.questions.tables import (
    AUDITED_MODELS,
    AUDITED_QUESTIONS,
    FAULT_COSTS,
    MASK_CONTRASTS,
    NEGLIGIBLE,
    NOTHING_TO_TAKE,
    SUBSET_VALIDATIONS,
    AuditedModel,
    AuditedQuestion,
    CostFinding,
    FaultCost,
    MaskContrast,
    SubsetValidation,
)
from drivebench_pipeline.audits.verdicts import judge
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    Interval,
    interval,
    paired_p_value,
    ratio,
    scene_totals,
)
from drivebench_pipeline.domain.tables import UNKNOWN, Table
from drivebench_pipeline.domain.tasks import (
    CAUSE_MASKED,
    CONTROLS,
    DISTRACTOR_MASKED,
    NO_IMAGES,
    OPTIONS_SHUFFLED,
    QuestionFault,
)
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Rows, Stage, Unit, per_name, source_names

FEWEST_QUESTIONS = 20
"""With fewer, the absence of a difference says nothing."""
NOTHING_TO_COMPARE = dict.fromkeys(("ci_low", "ci_high", "p_value", "finding"))


OVERALL = "overall"
NAMED = "named"
_WHO_IS_NAMED = {True: "the cause", False: "neither"}
Groups = dict[tuple[str, str | None], list[QuestionCase]]


class FaultCostsStage(Stage[None]):
    """Sums up a source's question audit."""

    name = "fault_costs"
    version = 2
    partitioning = per_name("source", source_names, audited_models)
    reads = ANSWER_TABLES
    writes: tuple[Table[Any], ...] = (
        FAULT_COSTS,
        MASK_CONTRASTS,
        AUDITED_MODELS,
        AUDITED_QUESTIONS,
        SUBSET_VALIDATIONS,
    )
    is_aside = True

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes an audit partial."""
        self.upstream = upstream

    def unfinished(self, inputs: Inputs) -> list[str]:
        """The audited models with work to do, as things stand."""
        found = inputs.unfinished_models(inputs.source, with_asides=True)
        return [model for model in audited_models(inputs, inputs.source) if model in found or "" in found]

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {
            **QuestionAuditor().settings(inputs, inputs.source),
            "held-out model": held_out_model(inputs, inputs.source),
            "unfinished work": self.unfinished(inputs),
        }

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        unfinished, held_out = self.unfinished(inputs), held_out_model(inputs, inputs.source)
        audited = [answers for answers in load_answers(inputs, inputs.source) if answers.cases]
        models, costs, contrasts = [], list[FaultCost](), list[MaskContrast]()
        for answers in audited:
            partial = answers.model in unfinished
            models.append(audited_model(answers, partial=partial))
            costs += _fault_costs(answers, partial=partial)
            contrasts += _mask_contrasts(answers, partial=partial)
        voteless = {row.model for row in models if row.sight == "blind" or row.accuracy == 0}
        choice = _SubsetChoice(audited, voteless)
        rows: Rows = {
            FAULT_COSTS: costs,
            MASK_CONTRASTS: contrasts,
            AUDITED_MODELS: models,
            AUDITED_QUESTIONS: list(choice.questions(held_out)),
            SUBSET_VALIDATIONS: list(choice.validations(held_out, unfinished)),
        }
        return Result(unit.key, rows)


def audited_model(answers: ModelAnswers, *, partial: bool) -> AuditedModel:
    """Say whether a model looks at the scene. One that is never right has nothing to lose either way."""
    blind = [(case, case.blind) for case in answers.cases if case.blind]
    cases, pairs = [case for case, _ in blind], [pair for _, pair in blind]
    is_same = not any(pair.changed for pair in pairs)
    finding = _mean_difference(cases, [pair.cost for pair in pairs], is_same=is_same)["finding"]
    is_shown_nothing = {case.why_not_delivered(NO_IMAGES) for case in cases} == {NOTHING_TO_TAKE}
    sight: Literal["sees", "blind", "unclear"] = "sees" if finding == "positive" else "unclear"
    is_unhurt = finding in {"negligible", "negative"} and any(pair.clean or pair.faulted for pair in pairs)
    return AuditedModel(
        model=answers.model,
        partial=partial,
        sight="blind" if is_shown_nothing or is_unhurt else sight,
        n=len(cases),
        accuracy=_mean_or_none(pair.clean for pair in pairs),
        blind_accuracy=_mean_or_none(pair.faulted for pair in pairs),
        chance=_mean_or_none(case.chance for case in cases),
    )


class _SubsetChoice:
    """Finds the questions that can be answered blind, and those that discriminate.

    A pair stands or falls together: else a constant answer would pass for blind skill, and for failure.
    """

    def __init__(self, audited: Sequence[ModelAnswers], voteless: Collection[str]) -> None:
        self._audited = audited
        self._cases: dict[Key, list[QuestionCase]] = defaultdict(list)
        for case in (case for answers in audited for case in answers.cases):
            self._cases[case.key].append(case)
        pairs = defaultdict(list)
        for key, (case, *_) in self._cases.items():
            pairs[case.labels["pair_id"] or key].append(key)
        self._with_partners = {key: keys for keys in pairs.values() for key in keys}
        self._noticed = {answers.model: _noticed(answers) - self._right_blind(answers) for answers in audited}
        self._voteless = voteless

    def _right_blind(self, answers: ModelAnswers) -> set[Key]:
        right = {case.key for case in answers.cases if case.blind and case.blind.faulted > 0.5}
        return {key for key in right if right.issuperset(self._with_partners[key])}

    def choosers(self, held_out: str | None) -> list[str]:
        """The models with a vote. A blind one notices only noise, and one that is never right nothing."""
        return [model for model in self._noticed if model != held_out and model not in self._voteless]

    def subset(self, held_out: str | None) -> set[Key]:
        choosers = self.choosers(held_out)
        votes = Counter(key for model in choosers for key in self._noticed[model])
        chosen = (key for key, n_votes in votes.items() if 2 * n_votes >= len(choosers))
        return {partner for key in chosen for partner in self._with_partners[key]}

    def questions(self, held_out: str | None) -> Iterator[AuditedQuestion]:
        subset = self.subset(held_out)
        for key, cases in self._cases.items():
            own = [case.blind.faulted > 0.5 for case in cases if case.blind]
            together = [case for partner in self._with_partners[key] for case in self._cases[partner]]
            blind = [(case.chance, case.blind.faulted > 0.5) for case in together if case.blind]
            yield AuditedQuestion(
                scene_id=key[0],
                sample_id=key[1],
                question_id=key[2],
                category=cases[0].labels["category"],
                n_blind=len(own),
                n_blind_correct=sum(own),
                answerable_blind=all(is_right for _, is_right in blind) if own else None,
                blind_chance=math.prod(chance for chance, _ in blind) if own else None,
                noticed_by=[model for model, noticed in self._noticed.items() if key in noticed],
                in_subset=key in subset,
            )

    def validations(self, held_out: str | None, unfinished: Collection[str]) -> Iterator[SubsetValidation]:
        """Measure each model in turn on the choice of the others."""
        for answers in self._audited if len(self._audited) > 1 else ():
            subset = self.subset(answers.model)
            yield SubsetValidation(
                **_compared(answers.cases, subset),
                model=answers.model,
                chosen_by=self.choosers(answers.model),
                is_exported=answers.model == held_out,
                partial=bool(unfinished),
                n_subset=len(subset),
                n_rest=len(self._cases) - len(subset),
            )


def _by_scene(cases: Sequence[QuestionCase], values: Sequence[Sequence[float]]) -> Floats:
    """Add up values by scene, which is the independent unit."""
    numbers = {scene: n for n, scene in enumerate(sorted({case.key[0] for case in cases} - {UNKNOWN}))}
    scenes = np.array([numbers.get(case.key[0], -1) for case in cases], dtype=np.int64)
    return scene_totals(scenes, np.array(values, dtype=float))


def _mean_difference(
    cases: Sequence[QuestionCase], differences: Sequence[float], *, is_same: bool
) -> dict[str, Any]:
    """The columns of a `PairedDifference`. `is_same`: not one answer differs."""
    if not cases:
        return NOTHING_TO_COMPARE
    totals = _by_scene(cases, [(difference, 1) for difference in differences])
    return _described(interval(totals, ratio), paired_p_value(totals), len(cases), is_same=is_same)


def _described(span: Interval, p_value: float | None, n: int, *, is_same: bool = False) -> dict[str, Any]:
    low, high = span
    finding: CostFinding = "unclear"
    if low is not None and high is not None and not low <= 0 <= high and (p_value or 0) < ALPHA:
        finding = "positive" if low > 0 else "negative"
    elif n >= FEWEST_QUESTIONS and (is_same or all(e is not None and abs(e) <= NEGLIGIBLE for e in span)):
        finding = "negligible"
    return {"ci_low": low, "ci_high": high, "p_value": p_value, "finding": finding}


def _mean_or_none(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def _groups(cases: Sequence[QuestionCase]) -> Groups:
    groups: Groups = defaultdict(list)
    for case in cases:
        groups[OVERALL, None].append(case)
        for name in (name for name in GROUPED_BY if case.labels[name] is not None):
            groups[name, str(case.labels[name])].append(case)
    return groups


def _fault_costs(answers: ModelAnswers, *, partial: bool) -> Iterator[FaultCost]:
    for (dimension, value), cases in _groups(answers.cases).items():
        group = {"model": answers.model, "partial": partial, "dimension": dimension, "value": value}
        yield from (_cost(cases, fault, group) for fault in answers.faults)


def _cost(cases: Sequence[QuestionCase], fault: QuestionFault, group: dict[str, Any]) -> FaultCost:
    paired = [case for case in cases if fault in case.pairs]
    pairs = [case.pairs[fault] for case in paired]
    reasons = Counter(filter(None, (case.why_not_delivered(fault) for case in cases)))
    costs, changed = [pair.cost for pair in pairs], _mean_or_none(pair.changed for pair in pairs)
    return FaultCost(
        **group,
        **_mean_difference(paired, costs, is_same=not changed),
        fault=fault,
        n=len(pairs),
        n_not_delivered=reasons.total(),
        why_not_delivered=min(reasons, key=lambda reason: (-reasons[reason], reason), default=None),
        n_unscored=len(cases) - len(pairs) - reasons.total(),
        clean_accuracy=_mean_or_none(pair.clean for pair in pairs),
        faulted_accuracy=_mean_or_none(pair.faulted for pair in pairs),
        cost=_mean_or_none(costs),
        answers_changed=changed,
        n_unparsed=sum(pair.n_unparsed for pair in pairs),
    )


def _mask_contrasts(answers: ModelAnswers, *, partial: bool) -> Iterator[MaskContrast]:
    """Compare the two masks, also by who is named: losing an agent that is named hurts, cause or not."""
    masks = CAUSE_MASKED, DISTRACTOR_MASKED
    both = [case for case in answers.cases if all(mask in case.pairs for mask in masks)]
    groups = _groups(both)
    for case in both:
        if who := _WHO_IS_NAMED.get(case.deliveries[CAUSE_MASKED]["is_named"]):
            groups[NAMED, who].append(case)
    for (dimension, value), cases in groups.items():
        causes, distractors = ([case.pairs[mask].cost for case in cases] for mask in masks)
        differences = [one - other for one, other in zip(causes, distractors, strict=True)]
        is_same = not any(case.pairs[mask].changed for case in cases for mask in masks)
        yield MaskContrast(
            **_mean_difference(cases, differences, is_same=is_same),
            model=answers.model,
            partial=partial,
            dimension=dimension,
            value=value,
            n=len(cases),
            cause_cost=fmean(causes),
            distractor_cost=fmean(distractors),
            difference=fmean(differences),
        )


def _noticed(answers: ModelAnswers) -> set[Key]:
    """The questions that a model loses with the evidence. A right answer that a shuffle loses was a guess."""
    catches = {case.case_id: set(case.catches) for case in judge(answers.evidence).cases}
    return {
        case.key
        for case in answers.cases
        if (caught := catches[case_id(case.key)]).difference(CONTROLS) and OPTIONS_SHUFFLED not in caught
    }


def _compared(cases: Sequence[QuestionCase], subset: Collection[Key]) -> Mapping[str, Any]:
    costs = [[pair.cost for fault, pair in case.pairs.items() if fault not in CONTROLS] for case in cases]
    measured = [(case, fmean(found)) for case, found in zip(cases, costs, strict=True) if found]
    inside = _mean_or_none(cost for case, cost in measured if case.key in subset)
    outside = _mean_or_none(cost for case, cost in measured if case.key not in subset)
    means = {"subset_cost": inside, "rest_cost": outside}
    if inside is None or outside is None:
        return {**means, **NOTHING_TO_COMPARE, "difference": None}
    values = [(cost, 1, 0, 0) if case.key in subset else (0, 0, cost, 1) for case, cost in measured]
    totals = _by_scene([case for case, _ in measured], values)
    span = interval(totals, lambda sums: ratio(sums[..., :2]) - ratio(sums[..., 2:]))
    return {**means, **_described(span, None, len(measured)), "difference": inside - outside}
