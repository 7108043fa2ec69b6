"""Clusters and scores, on metrics that are given directly."""

import itertools
import random

import numpy as np
import pytest

from drivebench_pipeline.closed_loop.styles.alignment import ReferenceLogs, mostly_outlying
from drivebench_pipeline.closed_loop.styles.clusters import (
    FEATURES,
    Population,
    best_count,
    cluster,
    clustering_row,
    farthest_log,
    held_out,
    share_interval,
)
from drivebench_pipeline.closed_loop.styles.tables import Driver, DrivingStyle

PACES = {"a": 1.0, "b": 1.05, "c": 1.1, "d": 2.0, "e": 2.05, "f": 3.0}


def style(who, scenario, pace, **more):
    """A scenario's number shifts every feature by far more than any pace does."""
    features = dict.fromkeys(FEATURES, 20 * scenario + 3 * pace)
    labels = {"policy": who, "route_id": f"s{scenario}", "scenario_type": f"s{scenario}"}
    usual = {"status": "measured", "weight": 1, "logged_s": 10, "distance_m": 50}
    return DrivingStyle(**features | labels | usual | more)


def logs(n_scenarios=3):
    return [style(who, s, pace) for who, pace in PACES.items() for s in range(n_scenarios)]


def clustered(drives):
    population = Population(drives)
    return population, cluster(population.habits(), best_count(population.habits()))


def summary_of(drives):
    population, labels = clustered(drives)
    return clustering_row(population, labels, *held_out(population, labels.max() + 1))


@pytest.fixture(scope="module")
def reference():
    population, labels = clustered(logs())
    unstated = {"stated_style": None, "synthetic": True, "n_logs": 3}
    drivers = [
        Driver(driver=d, cluster=n + 1, **unstated) for d, n in zip(population.drivers, labels, strict=True)
    ]
    return ReferenceLogs("people", [*drivers, Driver(driver="idle", **unstated)], logs())


def overall(reference, runs):
    (score,) = [s for s in reference.scores(map(reference.classify, runs)) if s.target_driver is None]
    return score


def test_drivers_group_by_manner_and_not_by_the_scenarios_that_they_drove():
    uneven = [
        log for log in logs(4) if (log.policy, log.route_id) not in {("a", "s0"), ("a", "s1"), ("d", "s3")}
    ]
    assert clustered(uneven)[1].tolist() == [0, 0, 0, 1, 1, 2]
    assert clustered(uneven[::-1])[1].tolist() == [0, 0, 0, 1, 1, 2]


def test_real_groups_are_stable_and_their_own_logs_align():
    found = summary_of(logs(10))
    assert (found.cluster_sizes, found.stability, found.n_held_out) == ([3, 2, 1], 1, 60)
    assert (found.held_out_alignment, found.held_out_chance) == (1, pytest.approx(14 / 36))


def test_clusters_of_noise_are_unstable_and_align_at_chance():
    chance = random.Random(1)
    noise = [
        style(f"d{who}", s, 0, **{name: chance.gauss(10, 2) for name in FEATURES})
        for who in range(30)
        for s in range(12)
    ]
    found = summary_of(noise)
    assert abs(found.stability) < 0.1
    assert found.held_out_alignment == pytest.approx(found.held_out_chance, abs=0.1)


@pytest.mark.parametrize("paces", [[], [1], [1, 1], [1] * 5])
def test_drivers_who_do_not_differ_have_no_clusters(paces):
    assert not clustered([style(f"d{who}", 0, pace) for who, pace in enumerate(paces)])[1].any()


def test_the_chance_levels_are_what_their_names_say(reference):
    paces = [1, 2, 1, 2, 3, 3]

    def score(targets):
        return overall(
            reference, [style("p", 1, p, target_driver=t) for t, p in zip(targets, paces, strict=True)]
        )

    found = score("abcdef")
    assert (found.alignment, found.chance, found.best_constant) == pytest.approx((4 / 6, 14 / 36, 3 / 6))
    shuffles = [score(targets).alignment for targets in set(itertools.permutations("aaaddf"))]
    assert found.shuffled == pytest.approx(np.mean(shuffles))
    assert score("aaaaaa").shuffled is None


def test_a_run_that_cannot_be_classified_stays_in_the_denominator(reference):
    changes = {
        "aligned": {"headway_m": None, "time_headway_s": None},
        "other_cluster": {"target_driver": "f"},
        "missing": {"status": "missing", "route_id": "9", "scenario_type": "Flood"},
        "no_telemetry": {"status": "no_telemetry"},
        "too_short": {"distance_m": 1},
        "unknown_driver": {"target_driver": "zoe"},
        "unknown_scenario": {"route_id": "9", "scenario_type": "Flood"},
        "no_cluster": {"target_driver": "idle"},
    }
    runs = [style("p", 0, 1, **{"target_driver": "a"} | change) for change in changes.values()]
    assert [reference.classify(run).outcome for run in runs] == list(changes)
    found = overall(reference, runs)
    assert (found.n_runs, found.alignment, found.alignment_over_classified) == (8, 1 / 8, 1 / 2)
    assert overall(reference, runs[2:]).alignment is None


def test_a_drive_unlike_any_log_is_marked(reference):
    found = [reference.classify(style("p", 1, pace, target_driver="f")) for pace in (3, 9)]
    assert [(run.outcome, run.outlying) for run in found] == [("aligned", False), ("aligned", True)]
    (warning,) = mostly_outlying(reference.scores(found))
    assert "1 of 2 runs are unlike any log" in warning.message


def test_a_log_is_measured_against_centres_that_it_has_not_pulled():
    """Two drivers swap paces. Each log is then 1 from the means, and 0 from a held-out centre."""
    swapping = Population(
        [style(who, s, pace) for s in (0, 1) for who, pace in zip("ab", (s, 1 - s), strict=True)]
    )
    assert farthest_log(swapping, np.array([0, 1])) == 0
    assert farthest_log(Population(logs(1)), np.array([0, 0, 0, 1, 1, 2])) > 0


def test_repeating_a_route_adds_no_weight(reference):
    repeats = [style("p", 0, 1, target_driver="a", trial=trial, weight=1 / 3) for trial in range(3)]
    assert overall(reference, [*repeats, style("p", 1, 3, target_driver="a")]).alignment == 0.5


def test_twelve_of_twelve_is_not_certainty_and_few_scenarios_give_no_interval():
    assert share_interval(list("abcdefghijkl"), [1] * 12, [1] * 12) == (pytest.approx(0.7575, abs=1e-4), 1)
    assert share_interval(list("abcabcabcabc"), [1] * 12, [1] * 12) == (None, None)
