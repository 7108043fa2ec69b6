"""Against real results, and the values that Bench2Drive's own scripts give for them."""

import csv
import json
import math
import random
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from drivebench_pipeline.closed_loop.routes import tables
from drivebench_pipeline.closed_loop.routes.runs import comfort
from drivebench_pipeline.closed_loop.routes.suites import CLASSIC, RELEASE_4, packaged_suites, read_suite
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.routes import (
    rows,
    standing,
    ticks,
    write_json,
    write_merged,
    write_shard,
)

DRIVERS = ("pdm-lite", "uniad-base", "tcp-traj")


@pytest.fixture(scope="module")
def data(shared_data):
    return shared_data / "bench2drive"


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "expected.json").read_text())


@pytest.fixture(scope="module")
def scored(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    assert drivebench(root, "add", data / "results").status == 0
    run_pipeline(root)
    return root


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_scores_are_upstreams(scored, expected, driver):
    row, computed, derived = (
        standing(scored, driver),
        *map(expected["models"][driver].get, ("computed", "derived")),
    )
    assert (row.suite, row.protocol, row.n_routes, row.partial) == (CLASSIC, "standard", 220, False)
    assert (row.n_runs, row.n_success) == (computed["records"], computed["successes"])
    assert (row.missing_routes, row.duplicate_routes) == (computed["missing_route_ids"], [])
    assert row.n_efficiency_routes == computed["efficiency_routes"]
    for name in ("driving_score", "success_rate", "efficiency"):
        assert getattr(row, name) == approx(computed[name], abs=1e-9)
    assert row.driving_score_over_present == approx(derived["driving_score_over_present_records"], abs=1e-9)
    for name, score in computed["abilities"].items():
        assert getattr(row, name.lower()) == approx(score, abs=1e-9)
    assert row.driving_score_ci_low < row.driving_score < row.driving_score_ci_high
    assert row.disagreeing_routes == ["11755"] * (driver == "pdm-lite")
    assert row.crashed_routes == ["1711", "2201"] * (driver == "tcp-traj")
    assert row.comfort_upstream is None


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_counts_and_the_range_of_traffic_signs(scored, expected, driver):
    derived, published = map(expected["models"][driver].get, ("derived", "published"))
    runs, events = rows(scored, tables.ROUTE_RUNS, driver), rows(scored, tables.INFRACTIONS, driver)
    assert Counter(run.status for run in runs if run.is_present) == derived["status_counts"]
    assert Counter(event.kind for event in events) == +Counter(derived["infraction_counts"])
    assert (
        sum((event.percent or 0) > 1000 for event in events) == derived["speed_checkpoints_over_1000_percent"]
    )
    for row in rows(scored, tables.ROUTE_ABILITIES, driver):
        assert [row.n_success, row.n_present] == derived["ability_successes_and_routes"][row.ability]
        if row.rule:
            signs = derived["traffic_signs"]
            assert [row.score_low, row.score_high] == approx(
                signs[f"range_rule_{row.rule.replace('.', '_')}"]
            )
            passes = row.junction_passes_low, row.junction_passes_high
            assert passes == (signs["junction_passes_min"], signs["junction_passes_max"])
    row = standing(scored, driver)
    assert row.traffic_signs is None
    assert row.ability_mean_low < published["abilities_percent"]["mean"] / 100 < row.ability_mean_high + 1e-4


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_lost_point_is_accounted_for(scored, driver):
    lost = 100 - standing(scored, driver).driving_score
    assert sum(row.points_lost for row in rows(scored, tables.ROUTE_LOSSES, driver)) == approx(lost)
    by_type = rows(scored, tables.ROUTE_BREAKDOWNS, driver)
    assert (len(by_type), sum(row.points_lost for row in by_type)) == (44, approx(lost))


def test_drivers_are_compared_route_by_route(scored):
    def against(source, versus):
        found = rows(scored, tables.ROUTE_COMPARISONS, source)
        return next(row for row in found if (row.versus, row.metric) == (versus, "driving_score"))

    ahead, behind = against("tcp-traj", "uniad-base"), against("uniad-base", "tcp-traj")
    assert ahead.difference == approx(59.89672075 - 45.8131641) == -behind.difference
    assert (ahead.ci_low, ahead.n_better, ahead.p_holm) == (-behind.ci_high, behind.n_worse, behind.p_holm)
    assert (ahead.n_shared_routes, ahead.significant) == (210, True)


@pytest.mark.slow
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), n_files=st.sampled_from([1, 3, 8, 220]), merged=st.booleans())
@pytest.mark.parametrize("driver", DRIVERS)
def test_no_arrangement_of_files_changes_a_row(
    scored, data, expected, tmp_path_factory, driver, seed, n_files, merged
):
    paths = [data / name for name in expected["models"][driver]["inputs"]]
    records = [found for path in paths for found in json.loads(path.read_text())["_checkpoint"]["records"]]
    dice, root = random.Random(seed), tmp_path_factory.mktemp("arranged")
    dice.shuffle(records)
    for number in range(n_files):
        folder = root.joinpath("results", *dice.choices(["a", "b c", "res"], k=dice.randrange(4)))
        write_shard(folder / f"{dice.random()}.json", records[number::n_files])
    write_shard(root / "results" / "idle.json", [])
    shutil.copyfile(data / "results/pdm-lite/merged_ability.json", root / "results" / "ability.json")
    if merged:
        write_merged(root / "results" / dice.choice(["merged.json", "a/final.JSON", "all"]), records[::-1])
    write_project(root, sources={driver: {"kind": "bench2drive", "path": "results"}})
    run_pipeline(root)
    for table in (tables.ROUTE_RUNS, tables.ROUTE_LEADERBOARD, tables.ROUTE_ABILITIES, tables.ROUTE_LOSSES):
        assert rows(root, table, driver) == rows(scored, table, driver)


@pytest.mark.parametrize(("name", "file"), [(CLASSIC, "routes-220.csv"), (RELEASE_4, "routes-0.0.4-val.csv")])
def test_the_packaged_suites_are_the_published_ones(data, name, file):
    with (data / file).open() as opened:
        published = {row["route_id"]: row["scenario_type"] for row in csv.DictReader(opened)}
    assert packaged_suites()[name].routes == published
    assert read_suite(data / file).name == name


def test_comfort_is_upstreams(expected, tmp_path):
    formulas = {
        "-3.9 + 0.3*i": lambda i: -3.9 + 0.3 * i,
        "-3.0 + 0.45*i": lambda i: -3.0 + 0.45 * i,
        "3*floor(i/40)": lambda i: 3 * (i // 40),
        "0.006*i*sin(0.2*i)": lambda i: 0.006 * i * math.sin(0.2 * i),
        "0.01*i*cos(0.1*i)": lambda i: 0.01 * i * math.cos(0.1 * i),
        "0.003*i*sin(0.05*i)": lambda i: 0.003 * i * math.sin(0.05 * i),
    }

    def scored_case(case):
        def at(name, i):
            return formulas[case[name]](i) if case[name] in formulas else float(case[name])

        logged = ticks(
            case["ticks"],
            acceleration=lambda i: [at("ax", i), at("ay", i), 0],
            angular_velocity=lambda i: [0, 0, at("wz", i)],
        )
        return comfort(read_telemetry(write_json(tmp_path / "metric_info.json", logged))).upstream

    cases = expected["comfort_synthetic"]["cases"]
    assert [scored_case(case) for case in cases] == approx([case["comfort"] for case in cases])
