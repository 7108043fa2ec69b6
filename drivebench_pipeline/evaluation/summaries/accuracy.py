"""Accuracy, pair accuracy and what guessing would score, on any group of a model's answers."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import AnswerFormat
from drivebench_pipeline.domain.statistics import (
    Estimate,
    Integers,
    intervals,
    ratio,
    scene_clusters,
    scene_totals,
)
from drivebench_pipeline.evaluation.summaries.columns import Columns, Mask, Record
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import NO_ANSWER, Accuracy, AnswerCount, Breakdown


# MERGED Twins: two Yes/No questions of a sample that share a `pair_id` and have opposite keys.
def twins_in(scores: Columns) -> Integers:
    """The rows of each pair, as (pairs, 2). A question whose twin has no row is in no pair."""
    has_pair = scores.mapped("pair_id", bool)
    pair_of = scores.combined("scene_id", "sample_id", "pair_id")
    yes, no = (np.flatnonzero(has_pair & scores.among("correct_answer", key)) for key in ("Yes", "No"))
    _, among_yes, among_no = np.intersect1d(pair_of[yes], pair_of[no], return_indices=True)
    return np.column_stack([yes[among_yes], no[among_no]])


def within(twins: Integers, chosen: Mask) -> Integers:
    """The pairs of which both questions are chosen."""
    return np.asarray(twins[chosen[twins].all(axis=1)])


def pair_totals(twins: Integers, scenes: Integers, correct: Floats) -> Floats:
    """For each scene: the pairs with both right, and all its pairs."""
    both_right = correct[twins].all(axis=1)
    return scene_totals(scenes[twins[:, 0]], np.column_stack([both_right, np.ones(len(twins))]))


# MERGED Accuracy, balanced accuracy and what guessing would score, on any group of a model's answers.
_QUESTION_DIMENSIONS = (
    "rung",
    "qa_type",
    "category",
    "difficulty",
    "graph_structure",
    "causal_status",
    "answer_format",
)
GROUP_DIMENSIONS = ("location", "ego_speed", "subject_class", "distance", "position_only")
"""The columns of `question_groups`."""
_DECISION_DIMENSIONS = ("category", "position", "obstacle_type")
_KIND = ("answer_format", "n_choices", "category", "correct_answer", "accepted_answers", "counted_answers")
DIMENSIONS = tuple(dict.fromkeys(_QUESTION_DIMENSIONS + _DECISION_DIMENSIONS))

Estimated = tuple[Record, dict[str, Estimate]]
"""A row's fields without its intervals, and what those are taken from, by their prefix."""


class Tally:
    """The answers that a model's protocol counts. Questions with as many choices as each other, Yes/No apart,
    share a *format*; a *class* is a format's correct answer. A decision's class is its category. Answers
    that agree in all of `_KIND` are of one *kind*, and there are few.
    """

    def __init__(self, results: ModelScores) -> None:
        self.results = results
        self.rows = results.questions.exploded("counted_answers")
        self.scenes = results.scenes(self.rows)
        self.twins = twins_in(self.rows)
        values, kind_of = self.rows.grouped(*_KIND)
        self._kind_of = kind_of.astype(np.min_scalar_type(len(values)))
        self.kinds = kinds = [dict(zip(_KIND, found, strict=True)) for found in values]
        accepted = [kind["accepted_answers"] for kind in kinds]
        self._is_correct = np.array([k["counted_answers"] in k["accepted_answers"] for k in kinds], float)
        self._chance = np.array([len(kind["accepted_answers"]) / kind["n_choices"] for kind in kinds])
        formats = [(kind["answer_format"], kind["n_choices"]) for kind in kinds]
        self._formats, self._format_of = _numbered(formats)
        self._classes, self._class_of = _numbered(
            [
                (form, kind["category"] or "" if form[0] == DECISION else kind["correct_answer"])
                for form, kind in zip(formats, kinds, strict=True)
            ]
        )
        self._spans = [_span([of for of, _ in self._classes], form) for form in self._formats]
        """Of each format's classes."""
        self._options = sorted({answer for ok in accepted for answer in ok})
        self._accepts = np.array([[option in ok for option in self._options] for ok in accepted], dtype=float)

    @property
    def correct(self) -> Floats:
        return np.asarray(self._is_correct[self._kind_of])

    @cached_property
    def everything(self) -> Mask:
        return np.ones(len(self.rows), dtype=bool)

    def kind_sizes(self, chosen: Mask) -> NDArray[np.int64]:
        return np.bincount(self._kind_of[chosen], minlength=len(self.kinds))

    def best_constant(self, chosen: Mask) -> tuple[str, Floats]:
        """The best answer to give always in each format, and whether it is right for each chosen answer."""
        names, correct, sizes = [], np.zeros(len(self.kinds)), self.kind_sizes(chosen)
        for number in np.unique(self._format_of[sizes > 0]):
            in_format = self._format_of == number
            best = int((sizes[in_format] @ self._accepts[in_format]).argmax())
            names.append(self._options[best])
            correct[in_format] = self._accepts[in_format, best]
        return "/".join(dict.fromkeys(names)), correct[self._kind_of[chosen]]

    def accuracy(self, chosen: Mask) -> Estimated:
        """The fields of `Accuracy`."""
        kinds, scenes = self._kind_of[chosen], self.scenes[chosen]
        n, correct, classes = len(kinds), self._is_correct[kinds], self._class_of[kinds]
        fields: Record = dict.fromkeys(Accuracy.model_fields)
        fields |= {"n": n, "n_correct": int(correct.sum())}
        twins = within(self.twins, chosen)
        fields["n_pairs"] = len(twins)
        fields["n_scenes"] = np.count_nonzero(np.bincount(scenes + 1))
        if not n:
            return fields, {}
        (n_clusters, cluster), width = scene_clusters(scenes), len(self._classes)
        cells = [np.bincount(cluster * width + classes, w, n_clusters * width) for w in (correct, None)]
        by_class = np.hstack([counts.reshape(n_clusters, width) for counts in cells])
        constant_answer, constant = self.best_constant(chosen)
        constant_sums = np.concatenate(
            [np.bincount(classes, w, width) for w in (constant, None)], dtype=float
        )
        fields |= {
            "accuracy": fields["n_correct"] / n,
            "balanced_accuracy": float(self._balanced(by_class.sum(axis=0))),
            "chance": float(self._chance[kinds].mean()),
            "balanced_chance": float(self._balanced(constant_sums)),
            "constant_answer": constant_answer,
            "constant_accuracy": float(constant.mean()),
        }
        overall = by_class.reshape(n_clusters, 2, width).sum(axis=-1)
        estimates: dict[str, Estimate] = {"ci": (overall, ratio), "balanced_ci": (by_class, self._balanced)}
        if len(twins):
            pairs = pair_totals(twins, self.scenes, self.correct)
            fields["pair_accuracy"] = float(ratio(pairs.sum(axis=0)))
            estimates["pair_ci"] = pairs, ratio
        return fields, estimates

    def _balanced(self, sums: Floats) -> Floats:
        """From (..., 2 × classes) counts: the correct answers of each class, then its size."""
        correct, sizes = sums[..., : len(self._classes)], sums[..., len(self._classes) :]
        recalls = correct / np.maximum(sizes, 1)
        weighted = np.zeros(sums.shape[:-1])
        for own in self._spans:
            n_present = np.maximum((sizes[..., own] > 0).sum(axis=-1), 1)
            weighted += sizes[..., own].sum(axis=-1) * recalls[..., own].sum(axis=-1) / n_present
        return np.asarray(weighted / sizes.sum(axis=-1))


def accuracies(groups: Iterable[tuple[Tally, Mask]]) -> list[Record]:
    """The fields of `Accuracy` for each."""
    return with_intervals([tally.accuracy(chosen) for tally, chosen in groups])


def with_intervals(rows: Sequence[Estimated]) -> list[Record]:
    found = iter(intervals([estimate for _, estimates in rows for estimate in estimates.values()]))
    for fields, estimates in rows:
        for prefix in estimates:
            fields[f"{prefix}_low"], fields[f"{prefix}_high"] = next(found)
    return [fields for fields, _ in rows]


def _span(ordered: Sequence[Any], value: Any) -> slice:
    return slice(bisect_left(ordered, value), bisect_right(ordered, value))


def _numbered(values: Sequence[Any]) -> tuple[list[Any], NDArray[np.int64]]:
    distinct = sorted(set(values))
    numbers = {value: number for number, value in enumerate(distinct)}
    return distinct, np.array([numbers[value] for value in values], dtype=np.int64)


def breakdowns(tallies: Sequence[Tally]) -> Iterator[Breakdown]:
    """Group by group, so that the models of a group share its resamples."""
    are_decisions = any(t.rows.first("answer_format") == DECISION for t in tallies if t.rows)
    known = [name for name in GROUP_DIMENSIONS if tallies and all(name in tally.rows for tally in tallies)]
    for dimension in _DECISION_DIMENSIONS if are_decisions else (*_QUESTION_DIMENSIONS, *known):
        for (value,) in {group for tally in tallies for group in tally.rows.grouped(dimension)[0]}:
            groups = [(t, chosen) for t in tallies if (chosen := t.rows.among(dimension, value)).any()]
            labels: Record = {"dimension": dimension, "value": None if value is None else str(value)}
            for (tally, _), fields in zip(groups, accuracies(groups), strict=True):
                yield Breakdown(**tally.results.question_labels, **fields, **labels)


def answer_counts(tally: Tally) -> list[AnswerCount]:
    counts: dict[tuple[AnswerFormat, str], Counter[str]] = defaultdict(Counter)
    for kind, size in zip(tally.kinds, tally.kind_sizes(tally.everything).tolist(), strict=True):
        answer, accepted = kind["counted_answers"], kind["accepted_answers"]
        counts[kind["answer_format"], answer]["predicted"] += size
        for truth in accepted:
            counts[kind["answer_format"], truth].update(true=size, correct=size * (answer in accepted))
    return [
        AnswerCount(
            **tally.results.question_labels,
            answer_format=answer_format,
            answer=None if answer == NO_ANSWER else answer,
            n_predicted=count["predicted"],
            n_true=count["true"],
            recall=count["correct"] / count["true"] if count["true"] else None,
        )
        for (answer_format, answer), count in sorted(counts.items())
    ]


def answer_bias(counts: Sequence[AnswerCount]) -> tuple[str | None, float | None]:
    """The answer whose share of its format most exceeds its share of the truth, and by how much. Unlike a
    plain share, that is zero for a perfect model on skewed labels.
    """
    sizes: Counter[str] = Counter()
    for count in counts:
        sizes[count.answer_format] += count.n_predicted
    excess = {
        c.answer: (c.n_predicted - c.n_true) / sizes[c.answer_format]
        for c in counts
        if c.answer and c.n_predicted
    }
    if not excess:
        return None, None
    favoured = max(excess, key=lambda answer: excess[answer])
    return (favoured, excess[favoured]) if excess[favoured] > 0 else (None, 0.0)
