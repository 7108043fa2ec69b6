"""Compare answers on identical questions: between models, and between ways of asking one model."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.domain.statistics import (
    Estimate,
    Estimated,
    Integers,
    add_holm_correction,
    paired_p_value,
    ratio,
    scene_totals,
    with_intervals,
)
from drivebench_pipeline.domain.tables import BASE_VARIANT, QUESTION_KEY
from drivebench_pipeline.evaluation.metrics import twins_in
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import Comparison, Consistency

NOT_YET_ANSWERED = ("missing", "pending", "error")


class Pairing:
    """Every model's outcomes, lined up by question. A question whose wording or truth differs is another."""

    def __init__(self, models: Sequence[ModelScores]) -> None:
        places: dict[str, int] = {}
        for scores in models:
            for question in scores.questions["benchmark_fingerprint"].cat.categories:
                places.setdefault(question, len(places))
        self._scenes = np.zeros(len(places), dtype=np.int64)
        self._outcomes = {scores.model: np.full(len(places), np.nan) for scores in models}
        self._twins: dict[str, Integers] = {}
        for scores in models:
            rows = scores.questions
            questions = rows["benchmark_fingerprint"].array
            at = np.array([places[question] for question in questions.categories])[questions.codes]
            counts = rows["counted_answers"].to_numpy(dtype=bool)
            if scores.partial:  # It is not blamed for what it has yet to be asked.
                counts = counts & ~rows["status"].isin(NOT_YET_ANSWERED).to_numpy()
            self._scenes[at] = scores.scenes(rows)
            self._outcomes[scores.model][at[counts]] = rows["correct"].to_numpy()[counts]
            self._twins[scores.model] = at[twins_in(rows)]

    def shared(self, model: str, versus: str) -> tuple[Integers, Floats, Floats]:
        """The scenes of the questions that both are scored on, and each one's outcomes."""
        ours, theirs = self._outcomes[model], self._outcomes[versus]
        both = ~np.isnan(ours + theirs)
        return self._scenes[both], ours[both], theirs[both]

    def shared_pairs(self, model: str, versus: str) -> tuple[Integers, Floats, Floats]:
        """As `shared`, for pairs of twins, where an outcome is 1 if both are right."""
        twins = self._twins[model]
        ours, theirs = (self._outcomes[name][twins].prod(axis=1) for name in (model, versus))
        both = ~np.isnan(ours + theirs)
        return self._scenes[twins[both, 0]], ours[both], theirs[both]


def difference_totals(scenes: Integers, ours: Floats, theirs: Floats) -> Floats:
    """For each scene, the summed difference between two models' outcomes, and the number of questions."""
    return scene_totals(scenes, np.column_stack([ours - theirs, np.ones(len(ours))]))


def comparisons(models: Sequence[ModelScores], pairing: Pairing) -> list[Comparison]:
    """Every pair of models on the questions that they share."""
    pairs = [_oriented(*pair) for pair in combinations(models, 2)]
    rows = with_intervals([found for ours, theirs in pairs if (found := _compared(ours, theirs, pairing))])
    add_holm_correction(rows)
    return [Comparison(**row) for row in rows]


def consistency(scores: ModelScores) -> Iterator[Consistency]:
    """Whether a model keeps its choice when a question's options are rotated, or it is asked again."""
    import pandas as pd

    variants, places = scores.variants, {letter: place for place, letter in enumerate(LETTERS)}
    others: dict[Literal["rotations", "repeats"], pd.Series] = {
        "rotations": variants["repeat"] == 0,
        "repeats": variants["variant"] == BASE_VARIANT,
    }
    for across, is_other in others.items():
        if not is_other.any():
            continue
        rows = pd.concat([scores.questions, variants[is_other]], join="inner", ignore_index=True)
        predicted, key = rows["predicted"].astype(object), rows["correct_answer"].astype(object)
        # A rotation leaves the chosen option's distance from the correct one alone.
        distance = (predicted.map(places) - key.map(places)) % rows["n_choices"].astype(int)
        rows["option"] = predicted.where(rows["answer_format"] != "mcq", distance)
        by_question = rows.groupby(list(QUESTION_KEY), observed=True).agg(
            n=("correct", "size"),
            n_correct=("correct", "sum"),
            n_read=("option", "count"),
            n_options=("option", "nunique"),
        )
        if len(asked := by_question[by_question["n"] > 1]):
            yield Consistency(
                **scores.question_labels,
                across=across,
                n=len(asked),
                consistency=fmean((asked["n_read"] == asked["n"]) & (asked["n_options"] == 1)),
                always_correct=fmean(asked["n_correct"] == asked["n"]),
                mean_accuracy=fmean(asked["n_correct"] / asked["n"]),
            )


def _oriented(first: ModelScores, second: ModelScores) -> tuple[ModelScores, ModelScores]:
    """The pair, with a backbone or a baseline second, as the one compared with."""
    if first.entry.backbone == second.model:
        return first, second
    if second.entry.backbone == first.model or (first.is_baseline and not second.is_baseline):
        return second, first
    return first, second


def _compared(model: ModelScores, versus: ModelScores, pairing: Pairing) -> Estimated | None:
    scenes, ours, theirs = pairing.shared(model.model, versus.model)
    if not len(scenes):
        return None
    totals = difference_totals(scenes, ours, theirs)
    is_partial = model.partial or versus.partial
    fields = model.question_labels | {
        "partial": is_partial,
        "versus": versus.model,
        "versus_is_backbone": model.entry.backbone == versus.model,
        "n": len(scenes),
        "n_scenes": len(totals),
        "accuracy": float(ours.mean()),
        "versus_accuracy": float(theirs.mean()),
        "difference": float((ours - theirs).mean()),
        "p_value": None if is_partial else paired_p_value(totals),
    }
    estimates: dict[str, Estimate] = {"ci": (totals, ratio)}
    scenes, ours, theirs = pairing.shared_pairs(model.model, versus.model)
    fields["n_pairs"] = len(scenes)
    if len(scenes):
        fields |= {
            "pair_accuracy": float(ours.mean()),
            "versus_pair_accuracy": float(theirs.mean()),
            "pair_difference": float((ours - theirs).mean()),
        }
        estimates["pair_ci"] = difference_totals(scenes, ours, theirs), ratio
    return fields, estimates
