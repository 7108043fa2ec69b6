"""Compare answers on identical questions: between models, and between ways of asking one model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import itemgetter
from statistics import fmean
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    Estimate,
    Integers,
    holm,
    paired_p_value,
    ratio,
    scene_totals,
)
from drivebench_pipeline.domain.tables import BASE_VARIANT, QUESTION_KEY
from drivebench_pipeline.evaluation.summaries.accuracy import Estimated, twins_in, with_intervals
from drivebench_pipeline.evaluation.summaries.columns import Columns, Mask, Record
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import Comparison, Consistency


# MERGED Models against each other, paired on identical questions.
class Pairing:
    """Every model's outcomes, lined up by question. A question whose wording or truth differs is another."""

    def __init__(self, results: Sequence[ModelScores]) -> None:
        places: dict[str, int] = {}
        lined_up = [
            found.questions.mapped("benchmark_fingerprint", lambda k: places.setdefault(k, len(places)), int)
            for found in results
        ]
        self._scenes = np.zeros(len(places), dtype=np.int64)
        self._outcomes = {found.model: np.full(len(places), np.nan) for found in results}
        self._twins: dict[str, Integers] = {}
        for found, at in zip(results, lined_up, strict=True):
            counted = _takes_part(found)
            self._scenes[at] = found.scenes(found.questions)
            self._outcomes[found.model][at[counted]] = found.questions.numbers("correct")[counted]
            self._twins[found.model] = at[twins_in(found.questions)]

    def shared(self, model: str, versus: str) -> tuple[Integers, Floats, Floats]:
        """The scenes of the questions that both are scored on, and each one's outcomes."""
        ours, theirs = self._outcomes[model], self._outcomes[versus]
        both = ~np.isnan(ours + theirs)
        return self._scenes[both], ours[both], theirs[both]

    def shared_pairs(self, model: str, versus: str) -> tuple[Integers, Floats, Floats]:
        """The same for pairs of twins, where an outcome is 1 if both are right."""
        twins = self._twins[model]
        ours, theirs = (self._outcomes[name][twins].prod(axis=1) for name in (model, versus))
        both = ~np.isnan(ours + theirs)
        return self._scenes[twins[both, 0]], ours[both], theirs[both]


def _takes_part(results: ModelScores) -> Mask:
    """An unfinished model is not blamed for what it has yet to be asked."""
    is_unasked = results.questions.among("status", "missing", "pending", "error") & results.partial
    return np.asarray(results.questions.mapped("counted_answers", bool) & ~is_unasked)


def difference_totals(scenes: Integers, ours: Floats, theirs: Floats) -> Floats:
    return scene_totals(scenes, np.column_stack([ours - theirs, np.ones(len(ours))]))


def comparisons(results: Sequence[ModelScores], pairing: Pairing) -> list[Comparison]:
    pairs = [_oriented(*pair) for pair in combinations(results, 2)]
    compared = [found for ours, theirs in pairs if (found := _compared(ours, theirs, pairing))]
    rows = with_intervals(compared)
    tested = [row for row in rows if row["p_value"] is not None]
    for row, p_holm in zip(tested, holm([row["p_value"] for row in tested]), strict=True):
        row |= {"p_holm": p_holm, "significant": p_holm < ALPHA}
    return [Comparison(**row) for row in rows]


def _oriented(first: ModelScores, second: ModelScores) -> tuple[ModelScores, ModelScores]:
    """A backbone or a baseline is the one compared with."""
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
        "p_holm": None,
        "significant": None,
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


# MERGED Whether a model keeps its choice when a question is asked in another way.
_question_key = itemgetter(*QUESTION_KEY)


def consistency(results: ModelScores) -> Iterator[Consistency]:
    variants = results.variants
    others: dict[Literal["rotations", "repeats"], Columns] = {
        "rotations": variants.take(variants.among("repeat", 0)),
        "repeats": variants.take(variants.among("variant", BASE_VARIANT)),
    }
    for across, rows in others.items():
        askings = defaultdict(list)
        for row in [*results.questions.records(), *rows.records()] if rows else []:
            askings[_question_key(row)].append(row)
        if groups := [group for group in askings.values() if len(group) > 1]:
            yield Consistency(
                **results.question_labels,
                across=across,
                n=len(groups),
                consistency=fmean(_is_consistent(group) for group in groups),
                always_correct=fmean(all(row["correct"] for row in group) for group in groups),
                mean_accuracy=fmean(fmean(row["correct"] for row in group) for group in groups),
            )


def _is_consistent(askings: list[Record]) -> bool:
    return all(row["predicted"] for row in askings) and len({_option(row) for row in askings}) == 1


def _option(row: Record) -> object:
    """The chosen option's distance from the correct one, which a rotation leaves alone."""
    if row["answer_format"] != "mcq":
        return row["predicted"]
    return (LETTERS.index(row["predicted"]) - LETTERS.index(row["correct_answer"])) % row["n_choices"]
