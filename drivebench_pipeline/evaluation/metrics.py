"""The metrics: functions from one model's scored questions to a figure.

A function that is declared here with `@metric` is worked out for every model, with an interval, and is shown
wherever the leaderboard is. `docs/evaluating/scoring.md` says what it is given and what it may return.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import OPEN_FORMATS
from drivebench_pipeline.domain.statistics import (
    NO_INTERVAL,
    Integers,
    Interval,
    Mask,
    Statistic,
    half_sample_interval,
    interval,
    ratio,
    scene_clusters,
)
from drivebench_pipeline.evaluation.tables import MetricFormat

if TYPE_CHECKING:
    import pandas as pd

MetricFunction = Callable[["pd.DataFrame"], Any]
_RETURNS = "Return a number, or a Series of numbers that keeps the index of the rows that it is about."


@dataclass(frozen=True)
class MetricValues:
    """A value for each item, such as a question or a pair, whose sums give a metric's figure.

    They are worked out once. Any group of the questions, and any resample of scenes, then costs only a sum.
    """

    values: NDArray[Any]
    rows: Integers
    """The rows that each item consists of, as (items, rows of one). They share a scene."""
    classes: Integers | None = None
    """A number from 0 for each item, if classes are summed apart."""
    statistic: Statistic = ratio
    """From (..., 2 × classes) sums to the figure: each class's summed values, then each one's size."""

    def totals(self, scenes: Integers, chosen: Mask) -> Floats:
        """Those sums for each scene, over the items that lie wholly within the chosen rows."""
        items = np.flatnonzero(chosen[self.rows].all(axis=1))
        (n_scenes, cells), n_classes = scene_clusters(scenes[self.rows[items, 0]]), 1
        if self.classes is not None:
            n_classes = int(self.classes.max(initial=0)) + 1
            cells = cells * n_classes + self.classes[items]
        sums = [np.bincount(cells, weights, n_scenes * n_classes) for weights in (self.values[items], None)]
        return np.hstack([found.reshape(n_scenes, n_classes) for found in sums], dtype=float)

    def figure(self, totals: Floats) -> float | None:
        """The metric over all the scenes of `totals`; None without any item."""
        return float(self.statistic(totals.sum(axis=0))) if totals.any() else None


@dataclass(frozen=True)
class Metric:
    """A function of one model's scored questions, and how its figure is shown."""

    function: MetricFunction
    title: str
    format: MetricFormat = "number"

    def __call__(self, scores: "pd.DataFrame") -> Any:
        return self.function(scores)

    @property
    def description(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    def estimate(self, scores: "pd.DataFrame", scenes: Integers) -> tuple[float | None, Interval]:
        """The figure and its interval, given a number for each row's scene."""
        found = self(scores.copy())
        if found is None or isinstance(found, Real):
            if found is None or not math.isfinite(found):
                return None, NO_INTERVAL
            return float(found), half_sample_interval(scenes, lambda chosen: self(scores[chosen]))
        values = as_values(found)
        totals = values.totals(scenes, np.ones(len(scores), dtype=bool))
        return values.figure(totals), interval(totals, values.statistic)


def metric(title: str, format: MetricFormat = "percent") -> Callable[[MetricFunction], Metric]:
    """Declare a function a metric. `title` heads its column, and its docstring describes it."""
    if not isinstance(title, str) or format not in get_args(MetricFormat):
        raise ValueError('write @metric("A title"), or @metric("A title", format="number")')
    return lambda function: Metric(function, title, format)


@metric("Accuracy")
def accuracy(scores: "pd.DataFrame") -> "pd.Series":
    """The share of questions that are answered correctly."""
    return scores["correct"]


@metric("Pairs")
def pair_accuracy(scores: "pd.DataFrame") -> MetricValues:
    """The share of twin questions with both right."""
    twins = twins_in(scores)
    return MetricValues(scores["correct"].to_numpy()[twins].all(axis=1), twins)


@metric("Balanced")
def balanced_accuracy(scores: "pd.DataFrame") -> MetricValues:
    """The mean recall of the classes of each format, weighted by the formats' sizes.

    A question's class is its correct answer, and a decision's is its category. Numbers are one class, as is
    free text.
    """
    category, key = (scores[name].astype(object).fillna("") for name in ("category", "correct_answer"))
    key = key.mask(scores["answer_format"].isin(OPEN_FORMATS), "")
    labels, names = category.where(scores["answer_format"] == DECISION, key).factorize(sort=True)
    distinct, classes = np.unique(formats_in(scores) * len(names) + labels, return_inverse=True)
    formats = distinct // max(len(names), 1)
    spans = [slice(*np.searchsorted(formats, [number, number + 1])) for number in np.unique(formats)]

    def weighted_recall(sums: Floats) -> Floats:
        correct, sizes = sums[..., : len(distinct)], sums[..., len(distinct) :]
        recalls, weighted = correct / np.maximum(sizes, 1), np.zeros(sums.shape[:-1])
        for own in spans:
            n_present = np.maximum((sizes[..., own] > 0).sum(axis=-1), 1)
            weighted += sizes[..., own].sum(axis=-1) * recalls[..., own].sum(axis=-1) / n_present
        return np.asarray(weighted / sizes.sum(axis=-1))

    rows = np.arange(len(scores))[:, None]
    return MetricValues(scores["correct"].to_numpy(), rows, classes, weighted_recall)


INTERVAL_COLUMNS = {"accuracy": "ci", "pair_accuracy": "pair_ci", "balanced_accuracy": "balanced_ci"}
"""The metrics that are columns of `leaderboard` and `breakdowns`, with the prefix of each one's interval.
Every other metric has rows in the table `metrics`.
"""


def declared_metrics() -> dict[str, Metric]:
    """The metrics of this module, by name."""
    return {name: value for name, value in globals().items() if isinstance(value, Metric)}


def as_values(returned: Any) -> MetricValues:
    """What a metric returned, if that is not a number. A Series stands for its mean, without its nulls."""
    import pandas as pd

    if isinstance(returned, MetricValues):
        return returned
    if not isinstance(returned, pd.Series):
        raise TypeError(f"it returned a {type(returned).__name__}. {_RETURNS}")
    if returned.index.name != "row" or not returned.index.is_unique:
        raise TypeError(f"it returned a Series with another index. {_RETURNS}")
    known = returned.dropna()
    if not np.isfinite(values := known.to_numpy(dtype=float)).all():
        raise ValueError("it returned an infinite value. Use NaN for a question that does not count.")
    return MetricValues(values, known.index.to_numpy()[:, None])


def twins_in(scores: "pd.DataFrame") -> Integers:
    """The rows of each pair of twins, as (pairs, 2).

    Twins are two Yes/No questions of a sample that share a `pair_id` and have opposite keys. A question whose
    twin has no row is in no pair.
    """
    pair_of = _combinations(scores, "scene_id", "sample_id", "pair_id")
    has_pair = scores["pair_id"].notna().to_numpy() & (scores["pair_id"] != "").to_numpy()
    yes, no = (
        np.flatnonzero(has_pair & (scores["correct_answer"] == key).to_numpy()) for key in ("Yes", "No")
    )
    _, among_yes, among_no = np.intersect1d(pair_of[yes], pair_of[no], return_indices=True)
    return np.column_stack([yes[among_yes], no[among_no]])


def formats_in(scores: "pd.DataFrame") -> Integers:
    """A number for each row's format. Yes/No is one; multiple choice has one for each count of options."""
    return np.unique(_combinations(scores, "answer_format", "n_choices"), return_inverse=True)[1]


def _combinations(scores: "pd.DataFrame", *names: str) -> Integers:
    """A number that rows share if they agree in these columns, in their order. `groupby` is much slower."""
    columns = [scores[name].astype("category").array for name in names]
    codes = [column.codes.astype(np.int64) + 1 for column in columns]
    return np.asarray(np.ravel_multi_index(codes, [len(column.categories) + 1 for column in columns]))
