"""What each fault costs a model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, Literal

from drivebench_pipeline.audits.questions.answers import GROUPED_BY, Answers, Case
from drivebench_pipeline.audits.questions.differences import mean_difference
from drivebench_pipeline.domain.question_audits import (
    CAUSE_MASKED,
    DISTRACTOR_MASKED,
    NO_IMAGES,
    NOTHING_TO_TAKE,
    AuditedModel,
    FaultCost,
    MaskContrast,
    QuestionFault,
)

OVERALL = "overall"
NAMED = "named"
_WHO_IS_NAMED = {True: "the cause", False: "neither"}
Groups = dict[tuple[str, str | None], list[Case]]


def mean_or_none(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def _groups(cases: Sequence[Case]) -> Groups:
    groups: Groups = defaultdict(list)
    for case in cases:
        groups[OVERALL, None].append(case)
        for name in (name for name in GROUPED_BY if case.labels[name] is not None):
            groups[name, str(case.labels[name])].append(case)
    return groups


def fault_costs(answers: Answers, *, partial: bool) -> Iterator[FaultCost]:
    for (dimension, value), cases in _groups(answers.cases).items():
        group = {"model": answers.model, "partial": partial, "dimension": dimension, "value": value}
        yield from (_cost(cases, fault, group) for fault in answers.faults)


def _cost(cases: Sequence[Case], fault: QuestionFault, group: dict[str, Any]) -> FaultCost:
    paired = [case for case in cases if fault in case.pairs]
    pairs = [case.pairs[fault] for case in paired]
    reasons = Counter(filter(None, (case.why_not_delivered(fault) for case in cases)))
    costs, changed = [pair.cost for pair in pairs], mean_or_none(pair.changed for pair in pairs)
    return FaultCost(
        **group,
        **mean_difference(paired, costs, is_same=not changed),
        fault=fault,
        n=len(pairs),
        n_not_delivered=reasons.total(),
        why_not_delivered=min(reasons, key=lambda reason: (-reasons[reason], reason), default=None),
        n_unscored=len(cases) - len(pairs) - reasons.total(),
        clean_accuracy=mean_or_none(pair.clean for pair in pairs),
        faulted_accuracy=mean_or_none(pair.faulted for pair in pairs),
        cost=mean_or_none(costs),
        answers_changed=changed,
        n_unparsed=sum(pair.n_unparsed for pair in pairs),
    )


def mask_contrasts(answers: Answers, *, partial: bool) -> Iterator[MaskContrast]:
    """Also by who is named: losing an agent that the question names hurts, cause or not."""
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
            **mean_difference(cases, differences, is_same=is_same),
            model=answers.model,
            partial=partial,
            dimension=dimension,
            value=value,
            n=len(cases),
            cause_cost=fmean(causes),
            distractor_cost=fmean(distractors),
            difference=fmean(differences),
        )


def audited_model(answers: Answers, *, partial: bool) -> AuditedModel:
    """One that is never right has nothing to lose, whether it looks or not."""
    blind = [(case, case.blind) for case in answers.cases if case.blind]
    cases, pairs = [case for case, _ in blind], [pair for _, pair in blind]
    is_same = not any(pair.changed for pair in pairs)
    finding = mean_difference(cases, [pair.cost for pair in pairs], is_same=is_same)["finding"]
    is_shown_nothing = {case.why_not_delivered(NO_IMAGES) for case in cases} == {NOTHING_TO_TAKE}
    sight: Literal["sees", "blind", "unclear"] = "sees" if finding == "positive" else "unclear"
    is_unhurt = finding in {"negligible", "negative"} and any(pair.clean or pair.faulted for pair in pairs)
    return AuditedModel(
        model=answers.model,
        partial=partial,
        sight="blind" if is_shown_nothing or is_unhurt else sight,
        n=len(cases),
        accuracy=mean_or_none(pair.clean for pair in pairs),
        blind_accuracy=mean_or_none(pair.faulted for pair in pairs),
        chance=mean_or_none(case.chance for case in cases),
    )
