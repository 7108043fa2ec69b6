"""Paired differences between answers, with the scene as the independent unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.audits.questions.answers import Case
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.question_audits import NEGLIGIBLE, Finding
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    Interval,
    interval,
    paired_p_value,
    ratio,
    scene_totals,
)
from drivebench_pipeline.sources.causaldrivebench.layout import UNKNOWN

FEWEST_QUESTIONS = 20
"""With fewer, the absence of a difference says nothing."""
NOTHING_TO_COMPARE = dict.fromkeys(("ci_low", "ci_high", "p_value", "finding"))


def by_scene(cases: Sequence[Case], values: Sequence[Sequence[float]]) -> Floats:
    numbers = {scene: n for n, scene in enumerate(sorted({case.key[0] for case in cases} - {UNKNOWN}))}
    scenes = np.array([numbers.get(case.key[0], -1) for case in cases], dtype=np.int64)
    return scene_totals(scenes, np.array(values, dtype=float))


def mean_difference(cases: Sequence[Case], differences: Sequence[float], *, is_same: bool) -> dict[str, Any]:
    """The columns of a `PairedDifference`. `is_same`: not one answer differs."""
    if not cases:
        return NOTHING_TO_COMPARE
    totals = by_scene(cases, [(difference, 1) for difference in differences])
    return described(interval(totals, ratio), paired_p_value(totals), len(cases), is_same=is_same)


def described(span: Interval, p_value: float | None, n: int, *, is_same: bool = False) -> dict[str, Any]:
    low, high = span
    finding: Finding = "unclear"
    if low is not None and high is not None and not low <= 0 <= high and (p_value or 0) < ALPHA:
        finding = "positive" if low > 0 else "negative"
    elif n >= FEWEST_QUESTIONS and (is_same or _is_within(span, NEGLIGIBLE)):
        finding = "negligible"
    return {"ci_low": low, "ci_high": high, "p_value": p_value, "finding": finding}


def _is_within(span: Interval, margin: float) -> bool:
    return all(end is not None and abs(end) <= margin for end in span)
