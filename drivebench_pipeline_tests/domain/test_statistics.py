import numpy as np
import pytest
from scipy import stats

from drivebench_pipeline.domain.statistics import (
    RESAMPLES,
    add_holm_correction,
    interval,
    intervals,
    paired_p_value,
    rank_among,
    ratio,
    scene_totals,
)


def clustered(random, n_scenes):
    """Each scene's correct answers and questions. Scenes differ widely, and the true accuracy is 0.6."""
    sizes = random.integers(5, 15, n_scenes)
    return np.column_stack([random.binomial(sizes, random.beta(1.5, 1, n_scenes)), sizes]).astype(float)


def test_the_interval_agrees_with_scipy_resampling_scenes():
    totals = clustered(np.random.default_rng(1), 200)
    theirs = stats.bootstrap(
        tuple(totals.T),
        lambda correct, n, axis: correct.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=4000,
        random_state=2,
    )
    assert interval(totals, ratio) == pytest.approx(tuple(theirs.confidence_interval), abs=0.005)


@pytest.mark.parametrize("n_scenes", [10, 50])
def test_intervals_cover_the_truth_95_times_in_100(n_scenes):
    random = np.random.default_rng(0)
    found = [interval(clustered(random, n_scenes), ratio) for _ in range(500)]
    assert 0.92 <= np.mean([low <= 0.6 <= high for low, high in found]) <= 0.98


def test_more_questions_from_the_same_scenes_narrow_nothing():
    totals = clustered(np.random.default_rng(1), 12)
    assert interval(totals * 100, ratio) == interval(totals, ratio)


def test_few_or_unknown_scenes_give_no_interval_and_no_test():
    values = np.ones((30, 2))
    for scenes in (np.arange(30) % 9, np.arange(30) - 1):
        totals = scene_totals(scenes, values)
        assert (interval(totals, ratio), paired_p_value(totals)) == ((None, None), None)


def test_with_equal_scenes_the_paired_test_is_students():
    differences = np.random.default_rng(3).integers(-3, 5, 25).astype(float)
    totals = np.column_stack([differences, np.full(25, 8)])
    assert paired_p_value(totals) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_ten_equal_wins_are_no_more_surprising_than_ten_heads():
    assert paired_p_value(np.ones((10, 2))) == stats.binomtest(10, 10).pvalue


def test_holms_correction_by_hand():
    rows = [{"p_value": p} for p in (0.01, 0.04, None, 0.03, 0.005, 0.6)]
    add_holm_correction(rows)
    assert [row["p_holm"] for row in rows] == pytest.approx([0.04, 0.09, None, 0.09, 0.025, 0.6])
    assert [row["significant"] for row in rows] == [True, False, None, False, True, False]


def test_ties_share_a_rank():
    costs = [0.1 + 0.2, 0.3, 0.5, 0.1]
    assert [rank_among(cost, costs) for cost in costs] == [2, 2, 4, 1]


@pytest.mark.parametrize("scale", [1, 0.1, 2**24 + 1], ids=["counts", "fractions", "large counts"])
def test_resampled_sums_are_those_of_a_plain_bootstrap_in_double_precision(scale):
    totals, resampled = clustered(np.random.default_rng(1), 30) * scale, []
    interval(totals, lambda sums: resampled.append(sums) or ratio(sums))
    drawn = np.random.RandomState(0).randint(30, size=(RESAMPLES, 30))
    np.testing.assert_allclose(resampled[0], totals[drawn].sum(axis=1), rtol=1e-13)


def test_intervals_taken_together_are_those_taken_alone():
    random = np.random.default_rng(2)
    estimates = [(clustered(random, n_scenes), ratio) for n_scenes in (12, 3, 30, 12, 30)]
    estimates.insert(1, (np.tile(clustered(random, 12), 2), lambda sums: sums[..., 2]))
    assert intervals(estimates) == [interval(*estimate) for estimate in estimates]
