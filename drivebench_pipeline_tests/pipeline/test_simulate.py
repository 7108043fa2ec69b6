import json
import shutil
from pathlib import Path

import pytest

from drivebench_pipeline.closed_loop.rollouts import campaigns
from drivebench_pipeline.closed_loop.rollouts.synthetic_drivers import people
from drivebench_pipeline.closed_loop.rollouts.targets import targets_of
from drivebench_pipeline.closed_loop.styles.logs import find_drivers
from drivebench_pipeline.pipeline.demo import DRIVERS, FITTED, STYLED, write_closed_loop_demo
from drivebench_pipeline_tests.support.commands import (
    SOURCES,
    drivebench,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.projects import write_project

EXAMPLE = Path(__file__).parents[2] / "examples" / "python_policy.py"
QUICK = ("--scenario", "parked_car", "--policy-hz", 2, "--name", "mine")
RECORDER = """
import json

def drive(seen, throttle=1):
    print("chatter")
    seen["images"] = [(i["camera"], i["t_s"], i["data"][:2].hex()) for i in seen["images"]]
    with open("seen.jsonl", "a") as file:
        print(json.dumps(seen), file=file)
    return {"steer": 0, "throttle": throttle, "brake": False}
"""
UNRULY = """
import os, time

def drive(seen):
    if seen["t_s"] == 1:
        if seen["style"] == "raises": 1 / 0
        if seen["style"] == "hangs": time.sleep(600)
        if seen["style"] == "dies": os._exit(3)
        if seen["style"] == "babbles": return "left a bit"
    return {"steer": 0, "throttle": 1, "brake": 0}
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = write_project(tmp_path_factory.mktemp("demo"), sources={})
    write_closed_loop_demo(root)
    run_pipeline(root)
    return root


def records(root, name="mine"):
    files = sorted((root / "rollouts" / name).glob("*/result.json"))
    return [json.loads(file.read_text())["_checkpoint"]["records"][0] for file in files]


def contents(root):
    files = (root / "rollouts").rglob("[!.]*.*")
    return {file.relative_to(root): file.read_bytes() for file in files if file.is_file()}


def observations(root):
    return [json.loads(line) for line in (root / "seen.jsonl").read_text().splitlines()]


def test_the_pipeline_scores_the_demo_without_a_problem(demo):
    assert sql(demo, "select message from problems") == []
    rows = sql(demo, "select source, n_routes, n_missing from route_leaderboard order by 1")
    assert rows == [(FITTED, 3, 0), (STYLED, 3, 0)]
    assert sql(demo, "select count(*), count(comfort_corrected), count(efficiency) from route_runs") == [
        (27, 27, 27)
    ]


def test_fitted_policies_align_with_their_drivers_and_shuffled_targets_do_not(demo):
    query = "select alignment, chance, shuffled from alignment_scores where target_driver is null"
    ((alignment, chance, shuffled),) = sql(demo, query)
    assert alignment >= 0.85
    assert (chance, shuffled) == pytest.approx((1 / 3, 1 / 3), abs=0.07)


def test_the_fit_finds_the_habits_in_the_telemetry_alone(demo, tmp_path):
    logs = shutil.copytree(demo / "rollouts" / DRIVERS, tmp_path / "logs")
    shutil.rmtree(logs / "user_profiles")
    (logs / "driver_01").rename(logs / "driver_09")
    next(logs.glob("driver_02/data/*pedestrian/metric/metric_info.json")).write_text("{")
    targets, problems = targets_of(
        find_drivers(logs), None, ["9", "2", "3", "4", "5", "6"], tmp_path / "cache"
    )
    assert [(problem.item, problem.severity) for problem in problems] == [("driver_02", "warning")]
    for target, person in zip(targets, people(6, 0), strict=True):
        assert target["habits"]["speed_share"] == pytest.approx(person.habits.speed_share, rel=0.06)
    close, usual, far = ([target["habits"]["time_gap_s"] for target in targets[n::3]] for n in range(3))
    assert max(close) < min(usual) <= max(usual) < min(far)


def test_a_plug_in_gets_frames_instruction_profile_and_embedding(demo, tmp_path):
    (tmp_path / "policy.py").write_text(RECORDER)
    (tmp_path / "vectors.json").write_text('{"Driver 3": [0.5, 1]}', encoding="utf-16")
    personal = (
        "--drivers",
        demo / "rollouts" / DRIVERS,
        "--driver",
        3,
        "--embeddings",
        tmp_path / "vectors.json",
    )
    ran = drivebench(tmp_path, "simulate", "policy.py:drive", *QUICK, "--style", "Late=Hurry!", *personal)
    assert ran.status == 0, ran.err
    seen = observations(tmp_path)[2]
    assert (seen["t_s"], seen["style"], seen["instruction"]) == (1, "late", "Hurry!")
    assert (seen["driver"]["embedding"], seen["driver"]["profile"]["driving_style"]) == ([0.5, 1], "Cautious")
    assert seen["images"][0] == ["cam_front", 1, "ffd8"]
    assert [(r["policy"], r["style"], r["target_driver"]) for r in records(tmp_path)] == [
        ("policy:drive", "late", "driver_03")
    ]


def test_logged_frames_come_only_while_the_ego_is_where_they_were_taken(tmp_path):
    synthetic_project(tmp_path, seeds=(4,), images=True)
    (tmp_path / "policy.py").write_text(RECORDER)
    (source,) = SOURCES
    ran = drivebench(tmp_path, "simulate", "policy.py:drive", "--source", source, "--policy-hz", 2)
    assert ran.status == 0, ran.err
    seen = observations(tmp_path)
    assert [len(observation["images"]) for observation in (seen[0], seen[1], seen[-1])] == [4, 4, 0]
    assert all(t_s <= observation["t_s"] for observation in seen for _, t_s, _ in observation["images"])


def test_the_example_policy_follows_its_leader(tmp_path):
    ran = drivebench(
        tmp_path, "simulate", f"{EXAMPLE}:Follower", "--routes", 1, "--camera-hz", 0, "--policy-hz", 5
    )
    assert ran.status == 0, ran.err
    assert records(tmp_path, "replay_python_policy_Follower")[0]["scores"]["score_composed"] == 100


@pytest.mark.slow
def test_an_unruly_policy_costs_only_its_routes(tmp_path):
    (tmp_path / "policy.py").write_text(UNRULY)
    styles = [f"--style={name}=x" for name in ("raises", "hangs", "dies", "babbles", "behaves")]
    ran = drivebench(
        tmp_path, "simulate", "policy.py:drive", *QUICK, *styles, "--timeout", 5, "--camera-hz", 0
    )
    statuses = {record["style"]: record["status"] for record in records(tmp_path)}
    assert (ran.status, statuses.pop("behaves")) == (1, "Completed")
    assert list(statuses.values()) == ["Failed - Agent crashed"] * 4
    for words in ("ZeroDivisionError", "was silent for 5 s", "ended with status 3", "returned no dict"):
        assert words in ran.err


def test_a_policy_that_cannot_load_is_retried_only_when_asked(tmp_path):
    (tmp_path / "policy.py").write_text(f"open('weights')\n{RECORDER}")
    command = "simulate", "policy.py:drive", *QUICK, "--camera-hz", 0
    assert drivebench(tmp_path, *command).status == 1
    assert records(tmp_path)[0]["status"] == "Failed - Agent couldn't be set up"
    run_pipeline(tmp_path)
    assert sql(tmp_path, "select n_routes, n_missing, driving_score from route_leaderboard") == [(1, 0, 0)]
    (tmp_path / "weights").touch()
    assert drivebench(tmp_path, *command).status == 1
    assert drivebench(tmp_path, *command, "--retry-failed").status == 0


def test_a_changed_policy_sets_its_old_runs_aside(tmp_path):
    (tmp_path / "policy.py").write_text(RECORDER)
    command = "simulate", "policy.py:drive", *QUICK, "--camera-hz", 0, "--style"
    drivebench(tmp_path, *command, "neutral")
    drivebench(tmp_path, *command, "aggressive")
    assert "Drove 0 runs and kept 1" in drivebench(tmp_path, *command, "neutral").out
    assert len(records(tmp_path)) == 2
    (tmp_path / "policy.py").write_text(RECORDER.replace("throttle=1", "throttle=0.5"))
    before = records(tmp_path)
    assert "Moved 2 runs" in drivebench(tmp_path, *command, "neutral").out
    assert [record["style"] for record in records(tmp_path)] == ["neutral"]
    assert records(tmp_path, "mine/.replaced/1") == before
    drivebench(tmp_path, "add", tmp_path / "rollouts" / "mine" / ".replaced" / "1", "--name", "old")
    run_pipeline(tmp_path)
    board = "select source, n_runs, n_comfort_routes from route_leaderboard order by 1"
    assert sql(tmp_path, board) == [("mine", 1, 1), ("old", 2, 1)]


def test_an_interrupted_command_resumes_to_the_bytes_of_a_clean_one(tmp_path, monkeypatch):
    command, roll_out, started = ("simulate", *QUICK, "--routes", 3), campaigns.roll_out, []

    def interrupted(*arguments):
        started.append(arguments)
        if len(started) == 3:
            raise KeyboardInterrupt
        return roll_out(*arguments)

    monkeypatch.setattr(campaigns, "roll_out", interrupted)
    assert drivebench(tmp_path / "a", *command).status
    next((tmp_path / "a").rglob("metric_info.json")).unlink()
    assert "Drove 2 runs and kept 1" in drivebench(tmp_path / "a", *command).out
    drivebench(tmp_path / "b", *command)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert len(contents(tmp_path / "a")) == 7


def test_files_of_others_and_finished_routes_are_never_lost(tmp_path):
    drivebench(tmp_path, "simulate", *QUICK, "--routes", 2)
    edited = next(tmp_path.rglob("result.json"))
    edited.write_text("mine")
    (tmp_path / "rollouts" / "theirs").mkdir()
    (tmp_path / "rollouts" / "theirs" / "suite.csv").write_text("theirs")
    before = contents(tmp_path)
    for more, words in (
        (("--routes", 2), "has been changed since"),
        (("--routes", 2, "--protocol", "first_collision"), "has been changed since"),
        (("--routes", 1), "that this command leaves out"),
        (("--name", "theirs"), "did not write"),
        (("--synthetic-drivers", 2), "already holds other data"),
    ):
        ran = drivebench(tmp_path, "simulate", *QUICK, *more)
        assert (ran.status, words in ran.err) == (2, True), ran.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--style", "agressive"], "Did you mean 'aggressive'?"),
        (["--style", "late=Hurry"], "has no style 'late'"),
        (["--scenario", "cutin"], "Did you mean 'cut_in'?"),
        (["--source", "nusc"], "not a source of driving logs"),
        (["--driver", "3"], "needs the drivers' logs"),
        (["--policy-hz", "3"], "should divide"),
        (["--name", "../up"], "is unusable"),
        (["--option", "a=1"], "cannot be used with"),
        (["absent.py:drive"], "does not exist"),
        (["absent:drive"], "policy 'absent:drive': there is no module"),
        (["policy.py"], "file.py:name"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, words):
    ran = drivebench(tmp_path, "simulate", *arguments)
    assert (ran.status, words in ran.err) == (2, True), ran.err
    assert not (tmp_path / "rollouts").exists()


def test_an_installed_policy_is_found_by_its_entry_point_and_gets_options(tmp_path, monkeypatch):
    (installed := tmp_path / "site" / "theirs-1.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[drivebench.policies]\nbold = their_policy:drive\n")
    (installed.parent / "their_policy.py").write_text(RECORDER)
    monkeypatch.syspath_prepend(installed.parent)
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    ran = drivebench(tmp_path, "simulate", "bold", *QUICK, "--camera-hz", 0, "--option", "throttle=0.25")
    assert ran.status == 0, ran.err
    assert observations(tmp_path)[1]["ego"]["acceleration_mps2"] == pytest.approx(1)
