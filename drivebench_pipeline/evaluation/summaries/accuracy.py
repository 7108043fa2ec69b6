"""The leaderboard's metrics and what guessing would score, on any group of a model's answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import OPEN_FORMATS, AnswerFormat
from drivebench_pipeline.domain.statistics import Estimated, Mask, with_intervals
from drivebench_pipeline.domain.tables import QUESTION_KEY, Json, QuestionKey
from drivebench_pipeline.evaluation.benchmark import Groups
from drivebench_pipeline.evaluation.metrics import INTERVAL_COLUMNS, as_values, declared_metrics, formats_in
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import (
    GROUP_DIMENSIONS,
    NO_ANSWER,
    Accuracy,
    AnswerCount,
    Breakdown,
)

_LONGEST_CONSTANT = 40


class CountedAnswers:
    """The answers that a model's protocol counts, ready to be summed up for group after group."""

    def __init__(self, scores: ModelScores) -> None:
        self.scores = scores
        self.rows = rows = scores.answers()
        self.scenes = scores.scenes(rows)
        self.correct = rows["correct"].to_numpy()
        self.everything = np.ones(len(rows), dtype=bool)
        self._metrics = {name: as_values(declared_metrics()[name](rows)) for name in INTERVAL_COLUMNS}
        self._formats = formats_in(rows)
        self._keys, self._accepted = rows["accepted_answers"].factorize()
        n_accepted = np.array([len(right) for right in self._accepted])[self._keys]
        n_choices = rows["n_choices"].to_numpy(dtype=int)
        self._chance = np.divide(n_accepted, n_choices, out=np.zeros(len(rows)), where=n_choices > 0)

    def column(self, groups: Mapping[QuestionKey, str]) -> Any:
        """Each row's group, as a categorical."""
        import pandas as pd

        keys = zip(*(self.rows[name].tolist() for name in QUESTION_KEY), strict=True)
        return pd.Categorical(list(map(groups.get, keys)))

    def best_constant(self, chosen: Mask) -> tuple[str, Floats]:
        """The best answer to give always in each format of the chosen rows, and where it is right."""
        names, correct = [], np.zeros(len(chosen))
        for number in np.flatnonzero(np.bincount(self._formats[chosen])):
            rows = np.flatnonzero(chosen & (self._formats == number))
            keys, places, sizes = np.unique(self._keys[rows], return_inverse=True, return_counts=True)
            accepted, hits = [self._accepted[key] for key in keys], Counter[str]()
            is_open = self.rows["answer_format"].array[rows[0]] in OPEN_FORMATS
            for right, size in zip(accepted, sizes.tolist(), strict=True):
                hits.update(dict.fromkeys(right[:1] if is_open else right, size))
            best = min(hits, key=lambda answer: (-hits[answer], answer))
            names.append(shorten(best.replace("/", " "), _LONGEST_CONSTANT, placeholder="…"))
            correct[rows] = np.array([best in right for right in accepted])[places]
        return "/".join(dict.fromkeys(names)), correct

    def accuracy(self, chosen: Mask) -> Estimated:
        """The fields of `Accuracy` for the chosen rows."""
        totals = {name: values.totals(self.scenes, chosen) for name, values in self._metrics.items()}
        fields: Json = dict.fromkeys(Accuracy.model_fields) | {
            "n": int(chosen.sum()),
            "n_correct": int(self.correct[chosen].sum()),
            "n_pairs": int(totals["pair_accuracy"][:, 1].sum()),
            "n_scenes": np.count_nonzero(np.bincount(self.scenes[chosen] + 1)),
            **{name: values.figure(totals[name]) for name, values in self._metrics.items()},
        }
        if fields["n"]:
            fields["constant_answer"], constant = self.best_constant(chosen)
            if_constant = replace(self._metrics["balanced_accuracy"], values=constant)
            fields["balanced_chance"] = if_constant.figure(if_constant.totals(self.scenes, chosen))
            fields["constant_accuracy"] = float(constant[chosen].mean())
            fields["chance"] = float(self._chance[chosen].mean())
        return fields, {
            INTERVAL_COLUMNS[name]: (totals[name], self._metrics[name].statistic) for name in totals
        }


def accuracies(groups: Iterable[tuple[CountedAnswers, Mask]]) -> list[Json]:
    """The fields of `Accuracy` for each model's chosen rows, with their intervals."""
    return with_intervals([answers.accuracy(chosen) for answers, chosen in groups])


def breakdowns(models: Sequence[CountedAnswers], further: Groups) -> Iterator[Breakdown]:
    """Each model's accuracy in every group. A group's models are resampled together, which is quicker."""
    for dimension in dict.fromkeys([*models[0].scores.dimensions, *further]) if models else ():
        columns = [
            m.column(further[dimension]) if dimension in further else m.rows[dimension].array for m in models
        ]
        if dimension in GROUP_DIMENSIONS and not any(any(column.categories) for column in columns):
            continue
        groups: dict[str | None, list[tuple[CountedAnswers, Mask]]] = defaultdict(list)
        for answers, column in zip(models, columns, strict=True):
            for code in np.unique(column.codes):
                value = str(column.categories[code]) if code >= 0 else None
                groups[value].append((answers, column.codes == code))
        for value, group in groups.items():
            for (answers, _), fields in zip(group, accuracies(group), strict=True):
                yield Breakdown(**answers.scores.question_labels, **fields, dimension=dimension, value=value)


def answer_counts(answers: CountedAnswers) -> list[AnswerCount]:
    """How often a model gives each choice, and how often that choice is the correct one."""
    rows = answers.rows[["answer_format", "accepted_answers"]].assign(
        predicted=answers.rows["predicted"].cat.add_categories(NO_ANSWER).fillna(NO_ANSWER)
    )
    sizes = rows.groupby(list(rows), observed=True, sort=False).size()
    counts: dict[tuple[AnswerFormat, str], Counter[str]] = defaultdict(Counter)
    for (answer_format, accepted, answer), size in sizes.items():
        if answer_format in OPEN_FORMATS:
            continue
        counts[answer_format, answer]["predicted"] += size
        for truth in accepted:
            counts[answer_format, truth].update(true=size, correct=size if answer in accepted else 0)
    return [
        AnswerCount(
            **answers.scores.question_labels,
            answer_format=answer_format,
            answer=None if answer == NO_ANSWER else answer,
            n_predicted=count["predicted"],
            n_true=count["true"],
            recall=count["correct"] / count["true"] if count["true"] else None,
        )
        for (answer_format, answer), count in sorted(counts.items())
    ]


def answer_bias(counts: Sequence[AnswerCount]) -> tuple[str | None, float | None]:
    """The answer whose share of its format most exceeds its share of the truth, and by how much.

    Unlike a plain share, that is zero for a perfect model on skewed labels.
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
