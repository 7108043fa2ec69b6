"""Five invented models on twelve scenes, against sums made here from the replies themselves."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.evaluation.tables import (
    BREAKDOWNS,
    COMPARISONS,
    CONSISTENCY,
    CORRELATIONS,
    LEADERBOARD,
    SCORES,
    VARIANT_SCORES,
)
from drivebench_pipeline_tests.evaluation.scored import TRUE_PATH, reply, rows_of, scene, score, shifted
from drivebench_pipeline_tests.support.projects import stored
from drivebench_pipeline_tests.support.tiny_benchmark import SCENE, question

N_SCENES, N_BINARY = 12, 6
RANDOM = np.random.default_rng(0)
CHOICES = [["No", "Yes"]] * N_BINARY + [list("ABCD")] * 2
TRUTH = np.array([[RANDOM.choice([*options, options[0]]) for options in CHOICES] for _ in range(N_SCENES)])
GUESSES = np.array([[RANDOM.choice(options) for options in CHOICES] for _ in range(N_SCENES)])
SKILLS = {"tuned": 0.95, "base": 0.1, "c": 0.5, "d": 0.7, "e": 0.3}
ANSWERS = {name: np.where(RANDOM.random(TRUTH.shape) < s, TRUTH, GUESSES) for name, s in SKILLS.items()}
CORRECT = {name: answers == TRUTH for name, answers in ANSWERS.items()}
ERRORS_M = {name: np.round(2 - skill + RANDOM.random(N_SCENES) * 3, 2) for name, skill in SKILLS.items()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    scenes = {
        scene(s): {"active": [question(f"CR{n}", f"Case {n}?", k, rung=n % 2) for n, k in enumerate(keys)]}
        for s, keys in enumerate(TRUTH.tolist())
    }
    replies = {
        name: [reply(f"CR{n}", str(text), scene(s)) for (s, n), text in np.ndenumerate(answers)]
        + [
            reply("traj_BTE", trajectory_text(shifted(TRUE_PATH, error_m)), scene(s))
            for s, error_m in enumerate(ERRORS_M[name].tolist())
        ]
        for name, answers in ANSWERS.items()
    }
    return score(tmp_path_factory.mktemp("five"), replies, scenes, {"tuned": {"backbone": "base"}})


@pytest.mark.parametrize("model", SKILLS)
def test_accuracy_balanced_accuracy_and_guessing(root, model):
    [row] = rows_of(root, LEADERBOARD, model)
    formats = [np.s_[:, :N_BINARY], np.s_[:, N_BINARY:]]
    recalls = [balanced_accuracy_score(TRUTH[f].ravel(), ANSWERS[model][f].ravel()) for f in formats]
    commonest = sum(np.unique(TRUTH[f], return_counts=True)[1].max() for f in formats)
    assert (row.n, row.n_correct, row.n_scenes) == (TRUTH.size, CORRECT[model].sum(), N_SCENES)
    assert row.balanced_accuracy == pytest.approx(np.average(recalls, weights=[6, 2]))
    assert (row.chance, row.constant_accuracy) == pytest.approx((3.5 / 8, commonest / TRUTH.size))
    assert row.ci_low < row.accuracy < row.ci_high
    assert row.rank == 1 + sum(other.accuracy > row.accuracy for other in stored(root, LEADERBOARD))


def test_only_a_clear_lead_beats_the_blind_baselines(root):
    verdicts = {row.model: row.beats_blind_baselines for row in stored(root, LEADERBOARD)}
    assert [verdicts[name] for name in ("tuned", "base", "most_frequent")] == [True, False, False]


def test_breakdowns_divide_the_whole(root):
    groups = {(row.dimension, row.value): row for row in rows_of(root, BREAKDOWNS, "c")}
    assert groups["rung", "1"].accuracy == CORRECT["c"][:, 1::2].mean()
    assert groups["difficulty", None].n == TRUTH.size
    assert sum(row.n for row in groups.values()) == TRUTH.size * len({dimension for dimension, _ in groups})


def test_every_result_carries_the_same_fingerprint(root):
    tables = LEADERBOARD, BREAKDOWNS, COMPARISONS, CORRELATIONS
    assert len({row.benchmark_fingerprint for table in tables for row in stored(root, table)}) == 1


def test_a_fine_tune_is_compared_with_its_backbone(root):
    rows = stored(root, COMPARISONS)
    [row] = [row for row in rows if row.versus_is_backbone]
    assert (row.model, row.versus, row.significant) == ("tuned", "base", True)
    assert row.ci_low < row.difference == pytest.approx(CORRECT["tuned"].mean() - CORRECT["base"].mean())
    assert len(rows) == 8 * 7 / 2
    assert all(row.p_value <= row.p_holm <= row.p_value * len(rows) + 1e-12 for row in rows)


def test_a_comparison_is_paired_by_scene(root):
    [row] = [row for row in rows_of(root, COMPARISONS, "c") if row.versus == "e"]
    assert row.p_value == pytest.approx(stats.ttest_rel(CORRECT["c"].sum(1), CORRECT["e"].sum(1)).pvalue)


def test_accuracy_is_set_against_trajectory_error(root):
    found = {(row.model, row.method): row for row in stored(root, CORRELATIONS)}
    models = [CORRECT[name].mean() for name in SKILLS], [ERRORS_M[name].mean() for name in SKILLS]
    samples = CORRECT["c"].mean(1), ERRORS_M["c"]
    for model, points in ((None, models), ("c", samples)):
        assert found[model, "pearson"].coefficient == pytest.approx(stats.pearsonr(*points).statistic)
        assert found[model, "spearman"].coefficient == pytest.approx(stats.spearmanr(*points).statistic)
    across, within = found[None, "pearson"], found["c", "pearson"]
    assert (across.ci_low, across.ci_high) == pytest.approx(stats.pearsonr(*models).confidence_interval())
    assert within.ci_low < within.coefficient < within.ci_high


def test_rotation_tells_a_favourite_letter_from_a_choice(tmp_path):
    variants = ["base", "rotation_1", "rotation_2", "rotation_3"]
    texts = {"letter": "B", "option": "The cyclist"}
    replies = {name: [reply("CaI1", text, variant=v) for v in variants] for name, text in texts.items()}
    score(tmp_path, replies, {SCENE: {"active": [question("CaI1", "What?", "B")]}}, rotate_options=True)
    [letter], [option] = (rows_of(tmp_path, CONSISTENCY, name) for name in texts)
    assert (letter.consistency, letter.mean_accuracy, letter.always_correct) == (0, 0.25, 0)
    assert (option.consistency, option.mean_accuracy, option.always_correct) == (1, 1, 1)
    assert [row.predicted for row in rows_of(tmp_path, VARIANT_SCORES, "option")] == ["C", "D", "A"]
    assert len(rows_of(tmp_path, SCORES, "option")) == rows_of(tmp_path, LEADERBOARD, "option")[0].n == 1
