"""The layout, controls, profiles and ratings."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.closed_loop.styles.alignment import rating_summaries, read_ratings
from drivebench_pipeline.closed_loop.styles.logs import (
    driver_named,
    find_drivers,
    is_driver_logs,
    read_controls,
    read_log,
)
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.drivers import PACES, drive, log_path, write_logs
from drivebench_pipeline_tests.support.routes import write_json


def controls(steps):
    return {"records": [{"control": {"step": s, "steer": 0, "throttle": s / 100, "brake": 0}} for s in steps]}


def only_log(root, telemetry):
    write_json(log_path(root, "ann", "Accident"), telemetry)
    return read_log(find_drivers(root / "pdd")["ann"].logs["Accident"])


def test_the_dataset_or_one_drivers_folder_is_found_among_clutter(tmp_path):
    write_logs(tmp_path, {"driver_01": 1, "driver_02": 1}, {"Accident": 5})
    for clutter in (".cache/data/x", "__MACOSX/data/x", "driver_01/data/.ipynb_checkpoints", "notes"):
        (tmp_path / "pdd" / clutter).mkdir(parents=True)
    found = find_drivers(tmp_path / "pdd")
    assert {name: list(files.logs) for name, files in found.items()} == {
        "driver_01": ["Accident"],
        "driver_02": ["Accident"],
    }
    assert find_drivers(tmp_path / "pdd" / "driver_02") == {"driver_02": found["driver_02"]}
    assert not any(map(is_driver_logs, [tmp_path, tmp_path / "absent", found["driver_01"].profile]))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(typed, "driver_01") for typed in ("driver_01", "Driver 1", "1", "01", "1.0", " DRIVER-01")],
        *[("10", "driver_10"), ("1,0", "driver_01"), ("ann lee", "Ann_Lee"), ("11", None), ("1.1", None)],
        *[("7", None), ("driver_7", "driver_7")],
    ],
)
def test_a_typed_name_finds_one_driver_or_none(typed, meant):
    assert driver_named(typed, ["driver_01", "driver_10", "Ann_Lee", "driver_7", "driver_07"]) == meant


@settings(max_examples=20)
@given(st.lists(st.integers(0, 30), unique=True))
def test_controls_join_on_step_whatever_their_order_and_gaps(tmp_path_factory, steps):
    path = write_json(tmp_path_factory.getbasetemp() / "metrics.json", controls(steps))
    wanted = np.arange(0, 30, 5)
    np.testing.assert_array_equal(
        read_controls(path, wanted).throttle, [s / 100 if s in steps else np.nan for s in wanted]
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([], "no list under 'records'"),
        ({"records": [{"control": {"steer": 0, "throttle": 1, "brake": 0}}]}, "record 1: has no 'control'"),
        (controls([0, 500]), "record 2: has a control outside"),
    ],
)
def test_broken_controls_warn_and_keep_the_log(tmp_path, content, words):
    write_json(log_path(tmp_path, "ann", "Accident", "metrics.json"), content)
    log = only_log(tmp_path, drive(1))
    assert (log.controls, len(log.telemetry)) == (None, 13)
    assert words in log.warnings[0]


def test_ticks_that_count_frames_instead_of_steps_are_noticed(tmp_path):
    assert only_log(tmp_path, drive(1)).warnings == []
    (warning,) = only_log(tmp_path, dict(enumerate(drive(1).values()))).warnings
    assert "must count 20 Hz steps" in warning


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("rater,driver,rating\nann,driver_01,7.5\nbob,driver_01,10\n", "utf-8"),
        (
            'Study 2\r\n\r\nRating (1-10);Driver ID;Evaluator\r\n7,5;1;ann\r\n;;\r\n"10";Driver 1;bob',
            "utf-8-sig",
        ),
        ("participant\ttarget_driver\tscore\nann\t01\t7.5 / 10\nbob\t1.0\t10 out of 10\n", "utf-16"),
    ],
)
def test_ratings_read_alike_however_they_were_saved(tmp_path, text, encoding):
    (path := tmp_path / "r.csv").write_bytes(text.encode(encoding))
    ratings, problems = read_ratings(path, PACES)
    assert [(r.rater, r.target_driver, r.rating) for r in ratings] == [
        ("ann", "driver_01", 7.5),
        ("bob", "driver_01", 10),
    ]
    (summary,) = rating_summaries(ratings)
    assert (summary.rating, summary.n_raters, summary.ci_low, problems) == (8.75, 2, None, [])


def test_a_doubtful_rating_is_listed_and_never_made_up(tmp_path):
    values = ["8", "0", "11", "4/5", "10-Aug", "nan", "", "8"]
    rows = [f"ann,1,Accident,{value}" for value in values] + ["ann,,Accident,9", "ann,zoe,Accident,3"]
    (path := tmp_path / "r.csv").write_text("\n".join(["rater,driver,scenario,rating", *rows]))
    ratings, problems = read_ratings(path, PACES)
    assert [(r.target_driver, r.rating) for r in ratings] == [("driver_01", 8), ("driver_01", 8), ("zoe", 3)]
    severities = ["error"] * 4 + ["warning"] * 3 + ["error", "warning"]
    assert [(p.item, p.severity) for p in problems] == [
        (f"r.csv, line {n}", s) for n, s in enumerate(severities, 3)
    ]


def test_the_interval_of_a_rating_resamples_raters(tmp_path):
    rows = [f"r{rater},1,{4 + rater % 2 * 4}" for rater in range(10) for _ in range(50)]
    (path := tmp_path / "r.csv").write_text("\n".join(["rater,driver,rating", *rows]))
    (summary,) = rating_summaries(read_ratings(path, PACES)[0])
    assert summary.rating == 6
    assert summary.ci_high - summary.ci_low > 2  # 500 independent marks would give 0.35.


def test_a_file_without_the_two_columns_is_refused(tmp_path):
    (path := tmp_path / "r.csv").write_text(json.dumps({"driver_01": 8}))
    with pytest.raises(InputError, match="names driver, rating"):
        read_ratings(path, PACES)


def test_a_row_of_totals_is_no_rating_and_letter_case_makes_no_other_policy(tmp_path):
    (path := tmp_path / "r.csv").write_text(
        "rater,model,driver,rating\nAnn,DMW,1,8E+00\nann,dmw,1,6\nAverage:,,1,7"
    )
    ratings, (problem,) = read_ratings(path, PACES)
    (summary,) = rating_summaries(ratings)
    assert (summary.policy, summary.n_ratings, summary.n_raters, problem.severity) == ("DMW", 2, 1, "warning")
