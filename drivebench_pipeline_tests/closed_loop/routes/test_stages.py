"""Result files as people have them. Many of these are cases that upstream's scripts get wrong or crash on."""

import json
import shutil

import pytest
from pytest import approx

from drivebench_pipeline.closed_loop.routes import tables
from drivebench_pipeline.closed_loop.routes.suites import CLASSIC, RELEASE_4, packaged_suites
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, parquet_stamps, run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.routes import (
    HIT,
    problems,
    record,
    route_project,
    rows,
    speeds,
    standing,
    ticks,
    write_json,
    write_merged,
    write_shard,
    write_suite,
)

CLEAN = [record(route) for route in (1, 2, 3, 4)]


def scored(root, records, **entry):
    run_pipeline(route_project(root, records, **entry))
    return standing(root)


def test_the_suite_fixes_the_denominator(tmp_path):
    row = scored(tmp_path, [record(1), record(3, collisions_vehicle=[HIT]), record(99)])
    assert (row.n_routes, row.n_missing, row.missing_routes) == (4, 2, ["2", "4"])
    assert (row.driving_score, row.driving_score_over_present) == (40, 80)
    assert (row.success_rate, row.success_rate_over_present, row.driving_score_ci_low) == (0.25, 0.5, None)
    assert sql(tmp_path, "SELECT avg(driving_score), count(*) FROM route_runs") == [(40, 4)]
    assert {item for _, item, _ in problems(tmp_path)} == {"2", "4", "99"}
    overtaking = rows(tmp_path, tables.ROUTE_ABILITIES)[0]
    assert (overtaking.score, overtaking.over_suite_low) == (1, 0.5)
    assert (row.merging, row.ability_mean_low) == (None, None)


@pytest.mark.parametrize(("name", "rule"), [(CLASSIC, "0.0.3"), (RELEASE_4, "0.0.4")])
def test_the_routes_say_which_packaged_suite_was_driven(tmp_path, name, rule):
    row = scored(tmp_path, [record(route) for route in list(packaged_suites()[name].routes)[:11]], suite=None)
    assert (row.suite, row.n_routes, row.driving_score, row.traffic_signs_rule) == (name, 220, 5, rule)


def test_a_duplicate_neither_adds_up_nor_masks_a_gap(tmp_path):
    row = scored(tmp_path, [*CLEAN[:3], CLEAN[0]])
    assert (row.driving_score, row.duplicate_routes, row.missing_routes) == (75, ["1"], ["4"])


@pytest.mark.parametrize(("rule", "score"), [("latest", 50), ("earliest", 90), ("worst", 20)])
@pytest.mark.parametrize("order", [1, -1])
def test_reruns_are_resolved_by_their_content(tmp_path, rule, score, order):
    reruns = [
        record(1, 0, started="12_29_08_00_00", failure="Simulation crashed"),
        record(1, 90, started="12_30_08_00_00"),
        record(1, 20, started="12_31_08_00_00"),
        record(1, 50, started="01_02_08_00_00"),
        record(1, 0, started="01_03_08_00_00", failure="Agent crashed"),
    ]
    row = scored(tmp_path, reruns[::order], suite={"1": "Accident"}, duplicates=rule)
    assert (row.driving_score, row.n_crashed, row.duplicate_routes) == (score, 0, ["1"])
    assert rows(tmp_path, tables.ROUTE_RUNS)[0].n_duplicates == 4


def test_seeds_can_be_averaged_as_repetitions(tmp_path):
    seeds = [record(1, 90), record(1, 30), record(1, 60, trial=1), record(1, 0, failure="Agent crashed")]
    row = scored(tmp_path, seeds, suite={"1": "Accident"}, duplicates="average")
    assert (row.driving_score, row.n_runs, row.n_crashed) == (approx(60), 3, 0)


def test_reruns_without_times_count_the_lower_score(tmp_path):
    reruns = [record(1, score, started="x") for score in (70, 30)]
    assert scored(tmp_path, reruns, suite={"1": "A"}, duplicates="latest").driving_score == 30


def test_a_rerun_of_a_crash_needs_no_rule(tmp_path):
    reruns = [record(1, 0, failure="Agent crashed"), record(1, 70)]
    assert scored(tmp_path, reruns, suite={"1": "A"}).driving_score == 70


def test_repetitions_share_their_routes_weight(tmp_path):
    again = [record(1, trial=1), record(1, 40, trial=2), record(2, trial=1)]
    row = scored(tmp_path, CLEAN + again)
    assert (row.driving_score, row.n_success, row.n_runs) == (approx(95), approx(3 + 2 / 3), 7)
    assert row.duplicate_routes == []
    assert [item for _, item, message in problems(tmp_path) if "fewer repetitions" in message] == [
        "2",
        "3",
        "4",
    ]


def test_a_crashed_route_keeps_its_score_and_a_wrong_score_is_flagged(tmp_path):
    forged = record(2, red_light=["Agent ran a red light"]) | {"scores": CLEAN[0]["scores"]}
    row = scored(tmp_path, [record(1, 40, failure="Agent crashed"), forged, *CLEAN[2:]])
    assert (row.driving_score, row.driving_score_recomputed, row.n_success) == (85, 77.5, 2)
    assert (row.crashed_routes, row.disagreeing_routes) == (["1"], ["2"])
    lost = {loss.cause: loss.points_lost for loss in rows(tmp_path, tables.ROUTE_LOSSES)}
    assert lost == approx({"unfinished: Agent crashed": 15, "red_light": 7.5, "stored score": -7.5})


def test_each_infraction_has_a_row_and_its_share_of_the_loss(tmp_path):
    off = "Agent went outside its route lanes for about 5.0 meters (40.0% of the completed route)"
    scored(tmp_path, [record(1, 50, collisions_vehicle=[HIT], outside_route_lanes=[off])])
    hit, strayed = rows(tmp_path, tables.INFRACTIONS)
    assert (hit.object_type, hit.x_m, hit.y_m, strayed.percent) == ("vehicle.audi.tt", 12.5, -3.25, 40)
    assert [hit.points_lost, strayed.points_lost] == approx([16, 16])


def test_efficiency_survives_wild_values_and_its_capped_form_does_not_reward_speeding(tmp_path):
    runs = [
        record(1, min_speed_infractions=speeds(300, 100, 5000)),
        record(2, min_speed_infractions=speeds(2000.5)),
        record(3, 50, min_speed_infractions=speeds(80)),
    ]
    row = scored(tmp_path, runs)
    assert (row.efficiency, row.n_efficiency_routes, row.efficiency_capped, row.n_success) == (140, 2, 60, 2)


@pytest.mark.parametrize(("rule", "exact"), [("0.0.3", 0.75), ("0.0.4", 1)])
def test_thresholds_make_traffic_signs_exact(tmp_path, rule, exact):
    runs = [record(3), record(4, 60, failure="Agent got blocked")]
    row = scored(tmp_path, runs, traffic_signs_rule=rule)
    assert (row.traffic_signs, row.traffic_signs_low, row.traffic_signs_high) == (None, 0.5, exact)
    for k, score in ((51, exact), (52, 0.5)):
        (tmp_path / "junctions.csv").write_text(f"route_id,k,n\n4,{k},100\n")
        row = scored(tmp_path, runs, traffic_signs_rule=rule, junction_thresholds="junctions.csv")
        assert row.traffic_signs == row.traffic_signs_low == row.traffic_signs_high == score


def test_telemetry_that_is_absent_short_or_broken_costs_only_its_comfort(tmp_path):
    harsh = ticks(40, acceleration=lambda i: [3 * (i // 20), 0, 0])
    places = [tmp_path / "results" / "saved" / found["save_name"] for found in CLEAN]
    write_json(places[0] / "metric" / "metric_info.json", harsh)
    write_json(places[1] / "metric_info.json", ticks(2))
    write_json(places[2] / "metric_info.json", {"0": {}})
    (places[0] / "meta").mkdir()
    (places[0] / "meta" / "0001.json").write_text("cut sho")
    row = scored(tmp_path, CLEAN)
    assert (row.driving_score, row.comfort_upstream, row.n_comfort_routes) == (100, 0.5, 1)
    assert sorted(found[:2] for found in problems(tmp_path)) == [
        ("error", "3"),
        ("warning", "2"),
        ("warning", "4"),
    ]


def test_a_lone_file_of_any_name_finds_the_telemetry_beside_it(tmp_path):
    write_merged(route_project(tmp_path, [], path="results/final.bak") / "results" / "final.bak", CLEAN)
    write_json(tmp_path / "results" / CLEAN[0]["save_name"] / "metric_info.json", ticks(20))
    run_pipeline(tmp_path)
    assert (standing(tmp_path).driving_score, standing(tmp_path).comfort_corrected) == (100, 1)


def test_styles_and_target_drivers_are_reported_separately_and_faults_not_at_all(tmp_path):
    runs = [
        *(record(route, 80, also={"style": "Aggressive"}) for route in (1, 2, 3, 4)),
        *(record(route, also={"target_driver": "driver_01"}) for route in (1, 2)),
        record(1, 0, also={"fault": "blind", "strength": 5}),
    ]
    assert scored(tmp_path, runs).driving_score == 65
    groups = [row for row in rows(tmp_path, tables.ROUTE_BREAKDOWNS) if row.dimension != "scenario_type"]
    assert [(row.dimension, row.value, row.driving_score, row.n_missing) for row in groups] == [
        ("style", "aggressive", 80, 0),
        ("target_driver", "driver_01", 50, 2),
    ]
    assert sql(tmp_path, "SELECT strength, weight FROM route_runs WHERE fault = 'blind'") == [(5, 0)]


@pytest.mark.parametrize(
    "spoilt",
    [
        {"scores": {"score_route": 100, "score_penalty": 1, "score_composed": 140}},
        {"scores": {"score_route": 100, "score_penalty": 1, "score_composed": float("nan")}},
        {"infractions": None},
        {"infractions": {"red_light": "once"}},
        {"status": None},
    ],
)
def test_a_broken_record_is_an_error_and_counts_as_zero(tmp_path, spoilt):
    row = scored(tmp_path, [CLEAN[0] | spoilt, *CLEAN[1:]])
    assert (row.driving_score, row.missing_routes, row.partial) == (75, ["1"], True)
    assert rows(tmp_path, tables.ROUTE_RUNS)[0].outcome == "invalid"
    ((severity, item, message),) = problems(tmp_path)
    assert (severity, item) == ("error", "eval.json")
    assert "Record 1 (RouteScenario_1_rep0)" in message


def test_a_broken_file_is_an_error_and_an_unreadable_source_drops_nothing(tmp_path):
    shard = write_shard(route_project(tmp_path, CLEAN[:2]) / "results" / "second.json", CLEAN[2:])
    shard.write_text(shard.read_text()[:200])
    run_pipeline(tmp_path)
    ran = drivebench(tmp_path, "run")
    assert ran.status == 1
    assert "second.json" in ran.err
    assert "mine, missing: 3, 4" in ran.out
    assert "Partial and unranked: mine." in ran.out
    before = all_rows(tmp_path)
    for spoil, named in (
        (lambda: (tmp_path / "results" / "suite.csv").write_text("route_id\n77\n"), "none of the routes"),
        (lambda: (tmp_path / "results" / "eval.json").write_bytes(b"\xff\xd8junk"), "eval.json"),
        (lambda: [file.unlink() for file in (tmp_path / "results").iterdir()], "holds no Bench2Drive"),
        (lambda: shutil.rmtree(tmp_path / "results"), "does not exist"),
    ):
        spoil()
        ran = drivebench(tmp_path, "run")
        assert (ran.status, named in ran.err, all_rows(tmp_path)) == (2, True, before)


@pytest.mark.slow
def test_only_what_changed_is_redone_and_the_end_is_a_clean_run(tmp_path):
    root = route_project(tmp_path / "edited", CLEAN[:3])
    run_pipeline(root)
    stamps = parquet_stamps(root)
    (root / "results" / "eval.json").touch()
    assert (run_pipeline(root), parquet_stamps(root)) == ({}, stamps)
    (root / "results" / "eval.json").rename(root / "results" / "first.json")
    assert ("route_runs", "") not in run_pipeline(root)
    write_shard(root / "results" / "more.json", CLEAN[3:])
    assert run_pipeline(root)["route_runs", ""] == 1
    write_json(root / "results" / CLEAN[0]["save_name"] / "metric_info.json", ticks(20))
    run_pipeline(root)
    write_json(root / "results" / CLEAN[0]["save_name"] / "metric_info.json", ticks(40))
    assert run_pipeline(root)["route_runs", ""] == 1
    clean = shutil.copytree(root, tmp_path / "clean", ignore=shutil.ignore_patterns("lake", ".drivebench"))
    run_pipeline(clean)
    assert all_rows(clean) == all_rows(root)


@pytest.fixture
def two_drivers(tmp_path):
    suite = {str(route): f"Type{route % 12}x" for route in range(24)}
    write_suite(tmp_path / "results" / "suite.csv", suite)
    write_shard(tmp_path / "results" / "good" / "eval.json", [record(route) for route in suite])
    write_shard(tmp_path / "results" / "poor" / "eval.json", [record(route, int(route)) for route in suite])
    return write_project(tmp_path, sources={"all": {"kind": "bench2drive", "path": "results"}})


def test_a_folder_of_drivers_gives_a_source_each_unless_they_are_called_reruns(two_drivers):
    run_pipeline(two_drivers)
    board = "SELECT source, driving_score FROM route_leaderboard ORDER BY 1"
    assert sql(two_drivers, board) == [("all_good", 100), ("all_poor", 11.5)]
    assert rows(two_drivers, tables.ROUTE_COMPARISONS, "all_good")[0].significant
    write_project(
        two_drivers, sources={"all": {"kind": "bench2drive", "path": "results", "duplicates": "worst"}}
    )
    run_pipeline(two_drivers)
    assert sql(two_drivers, board) == [("all", 11.5)]
    assert sql(two_drivers, "SELECT * FROM route_comparisons") == []


@pytest.mark.parametrize("broken", ["third/eval.json", "stray.json"])
def test_a_broken_file_beside_the_drivers_is_not_passed_over(two_drivers, broken):
    write_json(two_drivers / "results" / broken, {"_checkpoint": {"records": 3}})
    ran = drivebench(two_drivers, "run")
    assert (ran.status, broken in ran.err) == (2, True)


@pytest.mark.parametrize("n_drivers", [2, 3])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_text(file.read_text()[:200]),
        lambda file: file.unlink(),
        lambda file: (shutil.rmtree(file.parent), file.parent.symlink_to("unplugged")),
    ],
)
def test_a_driver_that_becomes_unreadable_drops_nothing(two_drivers, n_drivers, spoil):
    poor = two_drivers / "results" / "poor"
    if n_drivers == 3:
        write_shard(poor.with_name("third") / "eval.json", [record(route, 50) for route in range(24)])
    run_pipeline(two_drivers)
    before = parquet_stamps(two_drivers)
    spoil(poor / "eval.json")
    ran = drivebench(two_drivers, "run")
    assert (ran.status, "poor" in ran.err, parquet_stamps(two_drivers)) == (2, True, before)


def test_a_restarted_driver_is_never_mixed_with_another_and_a_removed_one_goes(two_drivers):
    run_pipeline(two_drivers)
    write_shard(two_drivers / "results" / "poor" / "eval.json", [record(1, 5, failure="Agent crashed")])
    assert "good, poor were scored as separate drivers" in drivebench(two_drivers, "run").err
    shutil.rmtree(two_drivers / "results" / "poor")
    run_pipeline(two_drivers)
    assert sql(two_drivers, "SELECT source, driving_score FROM route_leaderboard") == [("all", 100)]


def test_drivers_are_found_at_any_depth_and_get_usable_names(two_drivers):
    run_pipeline(two_drivers)
    for name, score in (("good", 70), ("v=2, final", 30)):
        shard = two_drivers / "results" / "camera" / name / "eval.json"
        write_shard(shard, [record(route, score) for route in range(24)])
    run_pipeline(two_drivers)
    assert sql(two_drivers, "SELECT source, driving_score FROM route_leaderboard ORDER BY 2") == [
        ("all_poor", 11.5),
        ("all_camera_v_2_final", 30),
        ("all_camera_good", 70),
        ("all_good", 100),
    ]


def test_adding_drivers_files_that_lie_side_by_side_gives_a_source_each(tmp_path):
    for folder in ("zoo", "rerun"):
        for name, score in (("first", 70), ("second", 30)):
            write_merged(tmp_path / folder / f"{name}.json", [record(route, score) for route in range(24)])
    write_shard(tmp_path / "rerun" / "shard.json", [record(1, 30)])
    for folder in ("zoo", "rerun"):
        write_suite(tmp_path / folder / "suite.csv", dict.fromkeys(map(str, range(24)), "Accident"))
    ran = drivebench(tmp_path, "add", tmp_path / "zoo", tmp_path / "rerun")
    assert ran.out.splitlines() == [f"Added sources.{name} (bench2drive)" for name in ("first", "second")]
    assert (ran.status, "results differ for 24 of 24 runs" in ran.err) == (2, True)


@pytest.mark.parametrize("second", ["second.json", "second/eval.json"])
def test_not_even_one_differing_result_is_blended_unasked(two_drivers, second):
    shutil.rmtree(two_drivers / "results" / "poor")
    write_shard(two_drivers / "results" / second, [record(1, 30)])
    with pytest.raises(InputError, match=r"own\. Set `duplicates`"):
        run_pipeline(two_drivers)


def test_a_run_prints_the_scores_and_leaves_the_details_to_the_report(two_drivers):
    run_pipeline(two_drivers)
    printed = drivebench(two_drivers, "run", "--tables").out
    titles = [line.partition(" on ")[0] for line in printed.splitlines() if " on own-suite" in line]
    assert (titles, "drivebench report" in printed) == (["Driving", "Efficiency and comfort (%)"], True)


def test_a_comparison_that_a_narrowed_run_left_behind_is_not_exported(two_drivers):
    run_pipeline(two_drivers)
    write_shard(two_drivers / "results" / "poor" / "eval.json", [record(route, 1) for route in range(24)])
    run_pipeline(two_drivers, sources=["all_poor"])
    drivebench(two_drivers, "export", "--format", "csv")
    compared = (two_drivers / "exports" / "csv" / "own-suite" / "route_comparisons.csv").read_text()
    assert "all_poor,all_good,driving_score,False,24,0,24,-99.0" in compared
    assert "all_good,all_poor" not in compared


def test_adding_a_folder_of_drivers_keeps_its_suite_and_takes_free_names(two_drivers):
    write_project(two_drivers, sources={"good": {"kind": "bench2drive", "path": "results/poor/eval.json"}})
    assert "sources.good2 (bench2drive)" in drivebench(two_drivers, "add", two_drivers / "results").out
    run_pipeline(two_drivers, sources=["good2"])
    assert standing(two_drivers, "good2").n_routes == 24
    assert "Already there" in drivebench(two_drivers, "add", two_drivers / "results" / "good").out


def test_results_and_driver_logs_in_one_folder_are_added_as_one_source_each(tmp_path):
    write_shard(tmp_path / "study" / "runs" / "node0" / "eval.json", CLEAN[:2])
    write_shard(tmp_path / "study" / "runs" / "node1" / "eval.json", CLEAN[2:])
    for driver in ("driver_01", "driver_02"):
        write_json(tmp_path / "study/people" / driver / "data/Accident/metric/metric_info.json", ticks(3))
    added = drivebench(tmp_path, "add", tmp_path / "study").out.splitlines()
    assert added[:-1] == ["Added sources.people (driver_logs)", "Added sources.runs (bench2drive)"]
    again = drivebench(tmp_path, "add", tmp_path / "study" / "people", tmp_path / "study" / "runs").out
    assert again.count("Already there") == 2


def test_scores_on_different_suites_are_never_compared(two_drivers):
    write_suite(two_drivers / "results" / "poor" / "suite.csv", {"1": "Accident"})
    run_pipeline(two_drivers)
    assert sql(two_drivers, "SELECT * FROM route_comparisons") == []


def test_export_holds_the_leaderboard_and_labels_what_has_gone_stale(two_drivers):
    run_pipeline(two_drivers)
    assert drivebench(two_drivers, "export").status == 0
    board = two_drivers / "exports" / "markdown" / "own-suite" / "route_leaderboard.md"
    assert "| 2 | all_poor | 11.50 |" in board.read_text()
    assert (two_drivers / "exports" / "csv" / "own-suite" / "route_leaderboard.csv").read_text().count(
        "\n"
    ) == 3
    shard = two_drivers / "results" / "good" / "eval.json"
    shard.write_text(json.dumps(json.loads(shard.read_text().replace("Perfect", "Failed"))))
    assert "all_good are labelled partial" in drivebench(two_drivers, "export", "--format", "md").err
    assert "| partial | all_good |" in board.read_text()
