"""Twins: two Yes/No questions of a sample that share a `pair_id` and have opposite keys."""

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import Integers, scene_totals
from drivebench_pipeline.evaluation.summaries.columns import Columns, Mask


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
