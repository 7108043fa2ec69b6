"""The commands as a user runs them, through Dagster."""

import csv
import io
import json
import shutil
import subprocess
import sys

import pytest

from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.commands import (
    drive,
    drivebench,
    model_or_judge,
    parquet_stamps,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project

MAIN_TABLES = [
    *("records", "agents", "graphs", "pruned_graphs", "verified_graphs", "ego_edges", "selection", "qa"),
    *("cf_trajectories", "predictions", "scores", "trajectory_scores", "leaderboard", "judged_scores"),
]


def empty(root, tables):
    return [table for table in tables if sql(root, f"SELECT count(*) FROM {table}") == [(0,)]]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("démo") / "my demo"
    ran = drivebench(root, "demo", root)
    assert ran.status == 0, ran.err
    return root, ran


def test_the_demo_runs_every_stage_and_prints_the_leaderboard(demo):
    root, ran = demo
    assert empty(root, [*MAIN_TABLES, "decisions", "route_leaderboard", "alignment_scores"]) == []
    assert (root / "report" / "index.html").is_file() and "index.html" in ran.out
    assert all(word in ran.out for word in ("Leaderboard", "synthetic", "rule_based", "driver model"))
    query = "FROM leaderboard WHERE source = 'synthetic'"
    board = {row["model"]: row for row in drivebench(root, "sql", "--json", query).json}
    assert board["rule_based"]["ci_low"] > max(
        board[name]["accuracy"] for name in ("random", "most_frequent")
    )
    assert sql(root, "SELECT DISTINCT qa_type FROM qa WHERE source = 'synthetic' ORDER BY 1") == [
        ("distractor",),
        ("dormant",),
        ("ladder",),
    ]
    assert sql(root, "SELECT DISTINCT rung FROM qa WHERE source = 'synthetic' ORDER BY 1") == [
        (0,),
        (1,),
        (2,),
        (3,),
    ]


def test_a_second_run_starts_no_dagster_run_and_writes_no_file(demo):
    root, _ = demo
    files = parquet_stamps(root)
    with open_instance(root) as instance:
        n_runs = instance.get_runs_count()
        assert "up to date" in drivebench(root, "run").out
        assert drivebench(root, "plan", "--json").json["up_to_date"]
        assert instance.get_runs_count() == n_runs > 0
        assert not instance.telemetry_enabled
    assert parquet_stamps(root) == files


def test_the_demo_leaves_a_folder_in_use_alone(tmp_path):
    write_project(tmp_path, sources={})
    ran = drivebench(tmp_path, "demo", tmp_path)
    assert (ran.status, [path.name for path in tmp_path.iterdir()]) == (2, ["drivebench.yaml"])


def test_sql_prints_valid_json_and_inert_csv(demo):
    root, _ = demo
    query = "SELECT 'nan'::DOUBLE AS a, 1.5 AS b, [1] AS c, '=cmd()' AS d, -2 AS e, '[red]x' || chr(27) AS f"
    assert drivebench(root, "sql", "--json", query).json == [
        {"a": None, "b": 1.5, "c": [1], "d": "=cmd()", "e": -2, "f": "[red]x\x1b"}
    ]
    _, row = csv.reader(io.StringIO(drivebench(root, "sql", "--csv", query).out))
    assert row[2:5] == ["[1]", "'=cmd()", "-2"]
    assert r"[red]x\x1b" in drivebench(root, "sql", query).out
    assert drivebench(root, "sql", "--json", "FROM spending").json == []
    assert drivebench(root, "sql", "SELECT nothing FROM qa").status == 2


def test_why_traces_a_score_to_the_raw_files(demo):
    root, _ = demo
    ((scene, sample, question, text),) = sql(
        root, "SELECT scene_id, sample_id, question_id, question FROM qa SEMI JOIN cf_trajectories "
        "USING (scene_id, sample_id, question_id) WHERE source = 'synthetic' LIMIT 1"
    )  # fmt: skip
    id = f"rule_based/synthetic/{scene}/{sample}/{question}"
    shown = drivebench(root, "why", id).out
    assert all(
        part in shown for part in (text, "Answer:", "driver model", "Nobody has verified", "CAM_FRONT")
    )
    found = drivebench(root, "why", "--json", f"rule_based/{scene}/{sample}/{question}/cte").json
    assert found["score"]["task"] == "cte"
    assert {"records", "graphs", "qa", "predictions"} <= found["fingerprints"].keys()
    ambiguous = drivebench(root, "why", f"{scene}/{sample}/{question}")
    assert (ambiguous.status, id in ambiguous.err) == (2, True)
    assert drivebench(root, "why", "nothing").status == 2


def test_init_add_plan_and_run_from_nothing(tmp_path):
    write_nuscenes([drive(0)], tmp_path / "my logs", images=True)
    root = tmp_path / "project"
    assert drivebench(root, "init").status == 0
    (root / "prompts" / "judge.md").write_text("Be harsh.")
    assert drivebench(root, "init").status == 0
    assert "sources.my_logs" in drivebench(root, "add", tmp_path / "my logs").out
    assert "Already there" in drivebench(root, "add", tmp_path / "my logs").out
    assert drivebench(root, "add", root / "prompts").status == 2

    with OpenAIServer(reply=model_or_judge) as server, (root / "drivebench.yaml").open("a") as config:
        entry = server.entry(price={"input": 1, "output": 2})
        print(
            f"models: {json.dumps({'<b>a|b</b>': entry})}\njudge: {json.dumps(entry)}",
            file=config,
            flush=True,
        )
        plan = drivebench(root, "plan", "--json").json
        assert (server.requests, (root / "lake").exists()) == ([], False)
        assert plan["cost_usd"] > 0
        ran = drivebench(root, "run")
        assert ran.status == 0, ran.err
        assert len(server.calls) == plan["requests"]
    assert "<b>a|b</b>" in ran.out
    assert sql(root, "SELECT DISTINCT model, score FROM judged_scores") == [("<b>a|b</b>", 0)]
    assert sql(root, "SELECT count(*) FROM spending") == [(plan["requests"],)]


@pytest.mark.slow
def test_batches_exit_3_and_a_later_run_collects_them(tmp_path):
    with OpenAIServer(reply=model_or_judge) as server:
        root = synthetic_project(tmp_path, [0], models={"m": server.entry(batch=True, preset="text_only")})
        assert drivebench(root, "run", "--no-wait").status == 3
        assert sql(root, "SELECT n_pending = n, rank FROM leaderboard WHERE model = 'm'") == [(True, None)]
        server.finish()
        assert drivebench(root, "run").status == 0
        assert len(server.jobs) == 1
    assert sql(root, "SELECT DISTINCT status FROM scores WHERE model = 'm'") == [("ok",)]


@pytest.mark.slow
def test_an_unusable_source_exits_2_and_drops_no_row(tmp_path):
    root = synthetic_project(tmp_path, [0])
    assert drivebench(root, "run", "--until", "qa").status == 0
    assert sql(root, "SELECT count(*) FROM predictions") == [(0,)]
    files = parquet_stamps(root)

    (table,) = root.glob("drives/*/sample_annotation.json")
    table.write_bytes(table.read_bytes()[:5000])
    truncated = drivebench(root, "run")
    shutil.rmtree(root / "drives")
    gone = drivebench(root, "run")

    assert (truncated.status, "sample_annotation.json" in truncated.err) == (2, True)
    assert (gone.status, "sources.toy.path" in gone.err) == (2, True)
    assert parquet_stamps(root) == files
    assert drivebench(root, "sql", "--json", "SELECT count(*) > 0 AS kept FROM qa").json == [{"kept": True}]


def test_one_broken_scene_is_a_problem_while_the_others_finish(tmp_path):
    root = synthetic_project(tmp_path)
    (table,) = root.glob("drives/*/ego_pose.json")
    poses = json.loads(table.read_text())
    table.write_text(json.dumps(poses[: len(poses) * 3 // 4]))

    ran = drivebench(root, "run")

    ((broken,),) = sql(root, "SELECT item FROM problems WHERE severity = 'error'")
    assert (ran.status, broken in ran.err) == (1, True)
    assert {(broken,), *sql(root, "SELECT DISTINCT scene_id FROM scores")} == {
        (drive(n).scene_id,) for n in (0, 1)
    }
    assert drivebench(root, "run").status == 1
    assert sql(root, "SELECT DISTINCT n_benchmark_errors FROM leaderboard") == [(1,)]


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [("--until", "graph", "graphs"), ("--model", "randm", "random"), ("--source", "synth", "synthetic")],
)
def test_a_mistyped_name_gets_a_suggestion(demo, option, typed, meant):
    ran = drivebench(demo[0], "run", option, typed)
    assert (ran.status, f"Did you mean '{meant}'?" in ran.err) == (2, True)


@pytest.mark.slow
def test_the_real_scenes_run_every_stage(tmp_path, shared_data):
    write_project(
        tmp_path, sources={"nusc": {"kind": "nuscenes", "path": str(shared_data / "raw" / "nuscenes")}}
    )
    ran = drivebench(tmp_path, "run")
    assert ran.status == 0, ran.err
    assert empty(tmp_path, MAIN_TABLES) == []


@pytest.mark.parametrize("arguments", [["--help"], ["run"]])
def test_help_and_a_run_with_nothing_stale_import_no_heavy_package(demo, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "drivebench_pipeline", *arguments]
    imported = subprocess.run(command, cwd=demo[0], capture_output=True, text=True, check=True).stderr.split()
    assert not {"dagster", "openai", "anthropic", "boto3", "torch", "nuscenes"} & set(imported)
