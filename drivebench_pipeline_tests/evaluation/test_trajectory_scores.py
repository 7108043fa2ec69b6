import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.benchmarks.causal.upstream import UpstreamProtocol
from drivebench_pipeline.domain.predictions import Prediction, trajectory_text
from drivebench_pipeline.domain.questions import BandPoint, Waypoint
from drivebench_pipeline.domain.records import Point, State
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.protocols import StrictProtocol
from drivebench_pipeline.evaluation.tables import TRAJECTORY_LEADERBOARD, TRAJECTORY_SCORES
from drivebench_pipeline.evaluation.trajectory_scores import (
    RelatedAnswers,
    counterfactual_flags,
    counterfactual_grade,
    observed_grade,
    score_trajectory,
)
from drivebench_pipeline_tests.evaluation.scored import (
    TRUE_COUNTERFACTUAL,
    TRUE_PATH,
    reply,
    rows_of,
    scene,
    score,
    shifted,
)
from drivebench_pipeline_tests.support.tiny_benchmark import QUESTIONS

STRICT, UPSTREAM = StrictProtocol(None), UpstreamProtocol(None)


def waypoints(path):
    return [Waypoint(t_s=t_s, x_m=x_m, y_m=y_m) for t_s, x_m, y_m in path]


def task_of(truth, frame="T=0"):
    key = {"scene_id": "s", "sample_id": "n", "question_id": "traj_BTE", "task": "bte"}
    return BenchmarkTask(**key, frame=frame, truth=waypoints(truth))


def scored(protocol, path, truth=TRUE_PATH):
    task = task_of(truth)
    said = Prediction(**task.key_fields(), status="ok", response=trajectory_text(path), asked_fingerprint="")
    return score_trajectory(protocol, (task, said), RelatedAnswers())


def test_errors_at_and_up_to_each_horizon():
    truth = [(n / 2, n, 0) for n in range(1, 9)]
    row = scored(STRICT, [(n / 2, n + 0.6 * n, 0.8 * n) for n in range(1, 9)], truth)
    assert (row.ade_m, row.fde_m, row.horizon_s) == pytest.approx((4.5, 8, 4))
    assert (row.error_at_1s_m, row.error_at_2s_m, row.error_at_3s_m) == pytest.approx((2, 4, 6))
    means_m = row.error_up_to_1s_m, row.error_up_to_2s_m, row.error_up_to_3s_m
    assert means_m == pytest.approx((1.5, 2.5, 3.5))


def test_a_short_truth_has_no_error_at_later_horizons():
    row = scored(STRICT, TRUE_COUNTERFACTUAL, TRUE_COUNTERFACTUAL)
    assert (row.error_at_2s_m, row.error_up_to_2s_m) == (None, None)


def test_upstream_interpolates_the_truth_onto_predicted_times():
    row = scored(UPSTREAM, [(0.25, 9, 9), (0.75, 4.995, 1 / 3), (3.5, 9, 9)])
    assert row.ade_m == 0.3333


@given(st.lists(st.integers(0, 90), min_size=6, max_size=6), st.sets(st.integers(0, 5), min_size=1))
def test_omitting_points_never_helps(errors_m, omitted):
    path = [(t_s, x_m, error_m) for (t_s, x_m, _), error_m in zip(TRUE_PATH, errors_m, strict=True)]
    part = [point for place, point in enumerate(path) if place not in omitted]
    for protocol in (STRICT, UPSTREAM):
        assert scored(protocol, part).penalised_ade_m >= scored(protocol, path).penalised_ade_m


@pytest.mark.parametrize("protocol", ["strict", "upstream"])
def test_withholding_a_bad_trajectory_does_not_improve_a_rank(tmp_path, protocol):
    good, bad = (reply("traj_BTE", trajectory_text(shifted(TRUE_PATH, 1 + 8 * n)), scene(n)) for n in (0, 1))
    replies = {"honest": [good, bad], "silent": [good], "garbled": [good, bad | {"response": "Who knows?"}]}
    score(tmp_path, replies, {scene(n): QUESTIONS for n in (0, 1)}, protocol=protocol)
    [honest], [silent], [garbled] = (rows_of(tmp_path, TRAJECTORY_LEADERBOARD, name) for name in replies)
    assert (honest.ade_m, silent.ade_m, garbled.ade_m) == pytest.approx((5, 1, 1))
    assert honest.rank < silent.rank == garbled.rank
    assert (silent.n, silent.n_missing, garbled.n_unparsed) == (2, 1, 1)


def test_a_past_counterfactual_is_compared_with_the_past_in_its_own_frame():
    """The ego came round a bend: 1.5 s ago it faced 0.5 rad to the right of today's heading."""
    cos, sin = math.cos(-0.5), math.sin(-0.5)
    history = [State(t_s=t, x_m=4 * t * cos, y_m=4 * t * sin, yaw_rad=-0.5) for t in (-1.5, -1.0, -0.5)]
    unchanged = [(t, 4 * t, 0) for t in (0.5, 1.0, 1.5)]
    arguments = task_of(unchanged, "T=-1.5"), waypoints(unchanged), waypoints(TRUE_PATH), history
    assert STRICT.divergence_m(*arguments) == pytest.approx(0, abs=1e-9)
    assert UPSTREAM.divergence_m(*arguments) == pytest.approx(2.66)


def test_flags_compare_with_the_models_own_answer(tmp_path):
    path = reply("traj_CTE_CR1", trajectory_text(TRUE_COUNTERFACTUAL, "No"))
    score(tmp_path, {"m": [reply("CR1", "No"), path], "torn": [reply("CR1", "Yes"), path]})
    [steady], [torn] = (rows_of(tmp_path, TRAJECTORY_SCORES, name) for name in ("m", "torn"))
    assert (steady.grade, steady.correct) == ("EXCELLENT", False)
    assert (torn.grade, torn.flags) == ("FLAGGED", ["ANSWER_MISMATCH", "GOOD_COUNTERFACTUAL"])


@pytest.mark.parametrize(
    ("ade_m", "divergence_m", "grade"),
    [(0.74, 0.3, "EXCELLENT"), (0.75, 0.3, "GOOD"), (1.5, 0.3, "INCONCLUSIVE"), (0.1, 0.29, "FLAGGED")],
)
def test_the_counterfactual_grades_at_their_limits(ade_m, divergence_m, grade):
    assert counterfactual_grade(counterfactual_flags(ade_m, divergence_m, "No", "No")) == grade


def test_the_observed_grades_at_their_limits():
    assert [observed_grade(ade_m) for ade_m in (0.49, 0.5, 1, 2)] == ["EXCELLENT", "GOOD", "FAIR", "POOR"]


def band_scores(said, own, true_mps=6.0, true_left_m=0.0):
    """The log runs at 5 m/s, and the drivers within 0.5 m/s of the truth. Paths are speed and drift."""
    times_s = [n / 2 for n in range(1, 9)]

    def answered(task, motion):
        path = [(t, motion[0] * t, motion[1] * t) for t in task.times_s] if motion else []
        text = trajectory_text(path)
        return task, Prediction(**task.key_fields(), status="ok", response=text, asked_fingerprint="")

    band = [
        BandPoint(
            slowest=Point(x_m=(true_mps - 0.5) * t, y_m=true_left_m * t),
            fastest=Point(x_m=(true_mps + 0.5) * t, y_m=true_left_m * t),
            logged=Point(x_m=5 * t, y_m=0),
        )
        for t in times_s
    ]
    task = task_of([(t, true_mps * t, true_left_m * t) for t in times_s]).model_copy(update={"band": band})
    observed = answered(task_of([(t, 5 * t, 0) for t in times_s[:6]]), own)
    row = score_trajectory(STRICT, answered(task, said), RelatedAnswers(observed))
    return row.in_band, row.right_way


@pytest.mark.parametrize(
    ("said", "own", "truth", "expected"),
    [
        ((6.7, 0), (5, 0), (6, 0), (True, True)),
        ((6.8, 0), (5, 0), (6, 0), (False, True)),
        ((6, 0.3), (5, 0), (6, 0), (False, True)),
        ((6, 0), (6, 0), (6, 0), (True, False)),
        ((6, 0), (7, 0), (6, 0), (True, False)),
        ((3, 0), (2, 0), (6, 0), (False, True)),
        ((5, 0.5), (5, 0), (5, 0.5), (True, True)),
        ((5, -0.5), (5, 0), (5, 0.5), (False, False)),
        ((9, 0), (9, 0), (5, 0), (False, True)),
        ((5, 0), (4, 0), (5, 0), (True, False)),
        ((5.2, 0), (5, 0), (5.17, 0), (True, None)),
        (None, (5, 0), (6, 0), (False, False)),
        ((6, 0), None, (6, 0), (True, False)),
    ],
)
def test_the_band_and_the_way_that_a_path_moves(said, own, truth, expected):
    assert band_scores(said, own, *truth) == expected


def test_a_path_that_was_not_simulated_has_no_band():
    row = scored(STRICT, TRUE_PATH)
    assert (row.in_band, row.right_way) == (None, None)
