"""The history of runs, and `diff`, on synthetic questions."""

import gzip
import json
import shutil

import pytest
import yaml

from drivebench_pipeline.pipeline.history import FOLDERS
from drivebench_pipeline_tests.evaluation.scored import reply, scene, score
from drivebench_pipeline_tests.recovery.study import flip_a_byte
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import SAMPLE, question

SECRET = "hunter2_0123456789"
HISTORY = "SELECT run, model, n_correct FROM leaderboard_history WHERE NOT baseline ORDER BY ALL"


def scenes(first_key="Yes"):
    return {
        scene(n): {"active": [question("Q1", "Is it the van?", "Yes" if n else first_key)]} for n in range(12)
    }


def yes_on(numbers):
    return [reply("Q1", "Yes" if n in numbers else "No", scene(n)) for n in range(12)]


def edit(root, **models):
    config = yaml.safe_load((root / "drivebench.yaml").read_text())
    for name, keys in models.items():
        config["models"][name] = config["models"].get(name, {}) | keys
    return write_project(root, **config)


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    """`m` improves in run 2. In run 3, `n` is removed and the first question's key changes."""
    root, tags = tmp_path_factory.mktemp("history"), {"n": {"tags": {"step": 5}, "title": "Other"}}
    score(root, {"m": yes_on(range(4)), "n": yes_on(range(6))}, scenes(), tags)
    score(root, {"m": yes_on(range(1, 11)), "n": yes_on(range(6))}, scenes(), tags)
    two_models = sql(root, "SELECT difference, ci_low, ci_high, p_value FROM comparisons WHERE versus = 'n'")
    score(root, {"m": yes_on(range(1, 11))}, scenes("No"))
    return root, two_models


@pytest.fixture
def root(three_runs, tmp_path):
    return shutil.copytree(three_runs[0], tmp_path / "copy")


def test_results_outlive_a_change_and_a_removal(root):
    assert sql(root, HISTORY) == [(1, "m", 4), (1, "n", 6), (2, "m", 10), (2, "n", 6), (3, "m", 11)]
    kept = (
        "SELECT title, tags->>'step', entry->>'path' FROM leaderboard_history WHERE model = 'n' AND run = 2"
    )
    assert sql(root, kept) == [("Other", "5", "1.jsonl")]
    assert sql(root, "SELECT configuration->>'$.models.n.kind' FROM runs") == [
        ("outputs",),
        ("outputs",),
        (None,),
    ]


def test_a_run_that_changes_nothing_adds_nothing_and_a_tag_makes_nothing_stale(root):
    files = sorted(root.glob("lake/_journal/**/*"))
    assert not run_pipeline(root) and sorted(root.glob("lake/_journal/**/*")) == files
    edit(root, m={"tags": {"step": 2000}, "title": "Mine"})
    assert drivebench(root, "plan", "--json").json["up_to_date"] and not run_pipeline(root)
    assert sql(root, "SELECT DISTINCT title, (tags->>'step')::INT FROM results WHERE model = 'm'") == [
        ("Mine", 2000)
    ]
    assert len(list(root.glob("lake/_journal/**/*"))) == len(files) + len(FOLDERS)


def test_a_leaderboard_that_lags_behind_the_scores_is_not_recorded(root):
    (root / "0.jsonl").write_text("".join(json.dumps(row) + "\n" for row in yes_on([])))
    assert drivebench(root, "run", "--until", "scores").status == 0
    assert sql(root, "SELECT max(run) FROM runs") == [(3,)]
    assert drivebench(root, "run").status == 0
    assert sql(root, HISTORY)[-1] == (4, "m", 1)


def test_the_history_survives_the_loss_of_every_table_and_of_one_copy(root):
    before = sql(root, "FROM leaderboard_history"), drivebench(root, "diff", 1, 2).out
    files = {path: path.read_bytes() for path in sorted(root.glob("lake/_journal/history*/*"))}
    for folder in (path for path in (root / "lake").iterdir() if path.is_dir() and path.name != "_journal"):
        shutil.rmtree(folder)
    for number, path in enumerate(sorted((root / "lake" / FOLDERS[0]).iterdir())):
        flip_a_byte(path) if number % 2 else (root / "lake" / FOLDERS[1] / path.name).unlink()
    assert drivebench(root, "diff", 1, 2).out == before[1]
    run_pipeline(root)
    assert sql(root, "FROM leaderboard_history") == before[0]
    assert {path: path.read_bytes() for path in root.glob("lake/_journal/history*/*")} == files


def test_a_run_lost_from_both_copies_costs_no_other(root):
    for path in root.glob("lake/_journal/history*/run-000001-*"):
        flip_a_byte(path)
    shutil.rmtree(root / "lake" / "runs")
    run_pipeline(root)
    assert sql(root, "SELECT run FROM runs") == [(2,), (3,)]
    assert sql(root, "SELECT item FROM problems WHERE stage = 'history'") == [("1",)]
    assert "both copies" in drivebench(root, "diff").err


def test_no_secret_is_kept(root):
    hosted = {
        "kind": "openai",
        "model": "x",
        "base_url": f"http://127.0.0.1:9/{SECRET}/v1",
        "api_key_env": SECRET,
    }
    hosted |= {"extra_body": {"auth": [SECRET]}, "price": {"input": 0, "output": 0}, "sources": []}
    program = {"kind": "command", "command": f"cat 0.jsonl --key={SECRET}", "sources": []}
    run_pipeline(edit(root, m={"title": "Mine"}, hosted=hosted, program=program))
    [(configuration,)] = sql(root, "SELECT configuration FROM runs WHERE run = 4")
    assert json.loads(configuration)["models"]["program"]["command"][1] == "0.jsonl"
    assert SECRET not in configuration
    assert not any(
        SECRET.encode() in gzip.decompress(p.read_bytes()) for p in root.glob("lake/_journal/history/*")
    )


def test_two_runs_differ_by_the_questions_that_flipped(root):
    [found] = drivebench(root, "diff", 1, 2, "--model", "m", "--json").json["comparisons"]
    assert (found["n"], found["difference"], found["same_benchmark"]) == (12, 0.5, True)
    assert found["ci_low"] < 0.5 < found["ci_high"]
    flips = {flip["scene_id"]: (flip["before"], flip["after"], flip["correct"]) for flip in found["flipped"]}
    assert flips == {scene(0): ("Yes", "No", False)} | {scene(n): ("No", "Yes", True) for n in range(4, 11)}
    printed = drivebench(root, "diff", 1, 2).out
    assert "+50.0" in printed and f"m/bench/{scene(0)}/{SAMPLE}/Q1" in printed


def test_two_models_differ_as_the_table_of_comparisons_said(three_runs):
    root, stored = three_runs
    [found] = drivebench(root, "diff", "n", "m@2", "--json").json["comparisons"]
    assert [tuple(found[name] for name in ("difference", "ci_low", "ci_high", "p_value"))] == stored


def test_a_changed_benchmark_is_compared_only_where_it_is_the_same(root):
    for arguments in (["--model", "[mn]"], ["m"], ["m@2"], ["@2", "--model", "m"]):
        [found] = drivebench(root, "diff", *arguments, "--json").json["comparisons"]
        assert (found["n"], found["difference"], found["flipped"], found["same_benchmark"]) == (
            11,
            0,
            [],
            False,
        )
    printed = drivebench(root, "diff").out
    assert "11 have the same wording and key, 1 are gone" in printed
    assert "Removed: n on bench" in printed and "models.n: (set) → (not set)" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["9"], "there is no run 9"),
        (["rndom", "m"], "Did you mean 'random'?"),
        (["n@3", "m"], "It was last in run 2"),
        (["1", "m"], "a run with a model"),
        (["n"], "only one result"),
        (["--source", "other"], "found nothing to compare"),
    ],
)
def test_what_cannot_be_compared_is_refused(three_runs, arguments, message):
    ran = drivebench(three_runs[0], "diff", *arguments)
    assert (ran.status, message in " ".join(ran.err.split())) == (2, True)
