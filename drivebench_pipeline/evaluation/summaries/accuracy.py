"""Accuracy, balanced accuracy and what guessing would score, on any group of a model's answers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import AnswerFormat
from drivebench_pipeline.domain.scores import NO_ANSWER
from drivebench_pipeline.domain.statistics import interval, ratio, scene_totals
from drivebench_pipeline.domain.summaries import Accuracy, AnswerCount, Breakdown
from drivebench_pipeline.evaluation.summaries.results import Mask, Record, Results, column

_QUESTION_DIMENSIONS = (
    "rung",
    "qa_type",
    "category",
    "difficulty",
    "graph_structure",
    "causal_status",
    "answer_format",
)
_DECISION_DIMENSIONS = ("category", "position", "obstacle_type")
DIMENSIONS = tuple(dict.fromkeys(_QUESTION_DIMENSIONS + _DECISION_DIMENSIONS))


class Tally:
    """The answers that a model's protocol counts. Questions with as many choices as each other, Yes/No apart,
    share a *format*; a *class* is a format's correct answer. A decision's class is its category.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.rows = [row for row in results.questions for _ in row["counted_answers"]]
        self.answers = [answer for row in results.questions for answer in row["counted_answers"]]
        self.scenes = results.scenes(self.rows)
        accepted = [row["accepted_answers"] for row in self.rows]
        self.correct = np.array([a in ok for a, ok in zip(self.answers, accepted, strict=True)], dtype=float)
        self.chance = np.array([len(ok) for ok in accepted]) / column(self.rows, "n_choices", float)
        formats = [(row["answer_format"], row["n_choices"]) for row in self.rows]
        self._formats, self._format_of = _numbered(formats)
        self._classes, self._class_of = _numbered(
            [
                (form, row["category"] or "" if form[0] == DECISION else row["correct_answer"])
                for form, row in zip(formats, self.rows, strict=True)
            ]
        )
        self._options = sorted({answer for ok in accepted for answer in ok})
        kinds, kind_of = _numbered([tuple(ok) for ok in accepted])
        table = np.array([[option in kind for option in self._options] for kind in kinds], dtype=float)
        self._accepts = table.reshape(len(kinds), len(self._options))[kind_of]

    @cached_property
    def everything(self) -> Mask:
        return np.ones(len(self.rows), dtype=bool)

    def best_constant(self, chosen: Mask) -> tuple[str, Floats]:
        """The best answer to give always in each format, and whether it is right for each chosen answer."""
        names, correct = [], np.zeros(len(self.rows))
        for number in np.unique(self._format_of[chosen]):
            in_format = chosen & (self._format_of == number)
            best = int(self._accepts[in_format].sum(axis=0).argmax())
            names.append(self._options[best])
            correct[in_format] = self._accepts[in_format, best]
        return "/".join(names), correct[chosen]

    def accuracy(self, chosen: Mask) -> Record:
        """The fields of `Accuracy`."""
        n, correct = int(chosen.sum()), self.correct[chosen]
        fields: Record = dict.fromkeys(Accuracy.model_fields)
        fields |= {"n": n, "n_correct": int(correct.sum()), "n_scenes": len(np.unique(self.scenes[chosen]))}
        if not n:
            return fields
        in_class = np.eye(len(self._classes))[self._class_of[chosen]]
        by_class = scene_totals(self.scenes[chosen], np.hstack([in_class * correct[:, None], in_class]))
        overall = by_class.reshape(len(by_class), 2, -1).sum(axis=-1)
        constant_answer, constant = self.best_constant(chosen)
        constant_sums = np.concatenate([constant @ in_class, in_class.sum(axis=0)])
        fields["ci_low"], fields["ci_high"] = interval(overall, ratio)
        fields["balanced_ci_low"], fields["balanced_ci_high"] = interval(by_class, self._balanced)
        return fields | {
            "accuracy": fields["n_correct"] / n,
            "balanced_accuracy": float(self._balanced(by_class.sum(axis=0))),
            "chance": float(self.chance[chosen].mean()),
            "balanced_chance": float(self._balanced(constant_sums)),
            "constant_answer": constant_answer,
            "constant_accuracy": float(constant.mean()),
        }

    def _balanced(self, sums: Floats) -> Floats:
        """From (..., 2 × classes) counts: the correct answers of each class, then its size."""
        correct, sizes = np.split(sums, 2, axis=-1)
        recalls = correct / np.maximum(sizes, 1)
        weighted = np.zeros(sums.shape[:-1])
        for form in self._formats:
            own = [of_format == form for of_format, _ in self._classes]
            n_present = np.maximum(np.count_nonzero(sizes[..., own], axis=-1), 1)
            weighted += sizes[..., own].sum(axis=-1) * recalls[..., own].sum(axis=-1) / n_present
        return np.asarray(weighted / sizes.sum(axis=-1))


def _numbered(values: Sequence[Any]) -> tuple[list[Any], NDArray[np.int64]]:
    distinct = sorted(set(values))
    numbers = {value: number for number, value in enumerate(distinct)}
    return distinct, np.array([numbers[value] for value in values], dtype=np.int64)


def breakdowns(tallies: Sequence[Tally]) -> Iterator[Breakdown]:
    """Group by group, so that the models of a group share its resamples."""
    are_decisions = any(tally.rows[0]["answer_format"] == DECISION for tally in tallies if tally.rows)
    for dimension in _DECISION_DIMENSIONS if are_decisions else _QUESTION_DIMENSIONS:
        columns = [column(tally.rows, dimension) for tally in tallies]
        for value in {value for values in columns for value in values}:
            for tally, values in zip(tallies, columns, strict=True):
                if (chosen := values == value).any():
                    yield Breakdown(
                        **tally.results.question_labels,
                        **tally.accuracy(chosen),
                        dimension=dimension,
                        value=None if value is None else str(value),
                    )


def answer_counts(tally: Tally) -> list[AnswerCount]:
    counts: dict[tuple[AnswerFormat, str], Counter[str]] = defaultdict(Counter)
    for row, answer, correct in zip(tally.rows, tally.answers, tally.correct.tolist(), strict=True):
        counts[row["answer_format"], answer]["predicted"] += 1
        for truth in row["accepted_answers"]:
            counts[row["answer_format"], truth].update(true=1, correct=int(correct))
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
