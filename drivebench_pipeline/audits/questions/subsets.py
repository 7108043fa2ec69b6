"""The questions that can be answered blind, and those that discriminate."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from drivebench_pipeline.audits.questions.answers import Answers, Case, Key, case_id
from drivebench_pipeline.audits.questions.costs import mean_or_none
from drivebench_pipeline.audits.questions.differences import NOTHING_TO_COMPARE, by_scene, described
from drivebench_pipeline.audits.verdicts import judge
from drivebench_pipeline.domain.question_audits import (
    CONTROLS,
    OPTIONS_SHUFFLED,
    AuditedQuestion,
    SubsetValidation,
)
from drivebench_pipeline.domain.statistics import interval, ratio


class Choice:
    """A pair stands or falls together: else a constant answer would pass for blind skill, and for failure."""

    def __init__(self, audited: Sequence[Answers], voteless: Collection[str]) -> None:
        self._audited = audited
        self._cases: dict[Key, list[Case]] = defaultdict(list)
        for case in (case for answers in audited for case in answers.cases):
            self._cases[case.key].append(case)
        pairs = defaultdict(list)
        for key, (case, *_) in self._cases.items():
            pairs[case.labels["pair_id"] or key].append(key)
        self._with_partners = {key: keys for keys in pairs.values() for key in keys}
        self._noticed = {answers.model: _noticed(answers) - self._right_blind(answers) for answers in audited}
        self._voteless = voteless

    def _right_blind(self, answers: Answers) -> set[Key]:
        right = {case.key for case in answers.cases if case.blind and case.blind.faulted > 0.5}
        return {key for key in right if right.issuperset(self._with_partners[key])}

    def choosers(self, held_out: str | None) -> list[str]:
        """What a blind model notices is noise, and one that is never right notices nothing."""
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
        """Each model in turn is measured on the choice of the others."""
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


def _noticed(answers: Answers) -> set[Key]:
    """A right answer that a shuffle loses was a guess."""
    catches = {case.case_id: set(case.catches) for case in judge(answers.evidence).cases}
    return {
        case.key
        for case in answers.cases
        if (caught := catches[case_id(case.key)]).difference(CONTROLS) and OPTIONS_SHUFFLED not in caught
    }


def _compared(cases: Sequence[Case], subset: Collection[Key]) -> Mapping[str, Any]:
    costs = [[pair.cost for fault, pair in case.pairs.items() if fault not in CONTROLS] for case in cases]
    measured = [(case, fmean(found)) for case, found in zip(cases, costs, strict=True) if found]
    inside = mean_or_none(cost for case, cost in measured if case.key in subset)
    outside = mean_or_none(cost for case, cost in measured if case.key not in subset)
    means = {"subset_cost": inside, "rest_cost": outside}
    if inside is None or outside is None:
        return {**means, **NOTHING_TO_COMPARE, "difference": None}
    values = [(cost, 1, 0, 0) if case.key in subset else (0, 0, cost, 1) for case, cost in measured]
    totals = by_scene([case for case, _ in measured], values)
    span = interval(totals, lambda sums: ratio(sums[..., :2]) - ratio(sums[..., 2:]))
    return {**means, **described(span, None, len(measured)), "difference": inside - outside}
