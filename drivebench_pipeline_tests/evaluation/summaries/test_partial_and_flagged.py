"""A score that failures or the form of the replies have lowered never passes for a plain result."""

import pytest

from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.models import retries
from drivebench_pipeline_tests.evaluation.scored import TRUE_PATH, scene
from drivebench_pipeline_tests.support.colt import colt_project
from drivebench_pipeline_tests.support.commands import drivebench, model_or_judge, run_pipeline, sql
from drivebench_pipeline_tests.support.loopback import Answer, Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import question, write_sample

N_SCENES = 24
STORM = Fault(429, headers={"retry-after": "0"})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_S", 0.0)


def right(call):
    return "Answer: Yes" if "Is it van" in call.text else trajectory_text(TRUE_PATH)


def project(root, server, entry=None, **config):
    for n in range(N_SCENES):
        write_sample(root, scene(n), {"active": [question("Q1", f"Is it van {n}?", "Yes")]}, images=False)
    sources = {"bench": {"kind": "causaldrivebench", "path": "bench"}}
    models = {"m": server.entry(preset="text_only", **entry or {})}
    return write_project(root, sources=sources, models=models, **config)


def exported(root, name):
    assert drivebench(root, "export", "--format", "markdown").status == 0
    return (root / "exports" / "markdown" / "bench" / f"{name}.md").read_text()


def test_requests_that_the_next_run_retries_leave_a_model_unranked(tmp_path):
    standing = "SELECT DISTINCT partial, rank IS NULL FROM {} WHERE model = 'm'"
    tested = "SELECT DISTINCT partial, significant IS NULL, accuracy FROM comparisons WHERE model = 'm'"
    with OpenAIServer(lambda call: right(call) if len(server.calls) < 24 else STORM) as server:
        ran = drivebench(project(tmp_path, server), "run")
        assert ran.status == 1 and "Partial results have no rank" in ran.out
        for table in ("leaderboard", "trajectory_leaderboard"):
            assert sql(tmp_path, standing.format(table)) == [(True, True)]
            assert "| – | m (partial) |" in exported(tmp_path, table)
        assert sql(tmp_path, tested) == [(True, True, 1.0)]
        assert sql(tmp_path, "SELECT model FROM leaderboard WHERE partial") == [("m",)]

        server.reply = right
        run_pipeline(tmp_path)
    assert sql(tmp_path, "SELECT partial, rank, accuracy FROM leaderboard WHERE model = 'm'") == [
        (False, 1, 1)
    ]
    assert sql(tmp_path, tested) == [(False, False, 1.0)]


def test_a_judgement_to_be_retried_leaves_only_the_reasoning_scores_partial(tmp_path):
    with OpenAIServer(lambda call: STORM if call.schema else model_or_judge(call)) as server:
        ran = drivebench(project(tmp_path, server, judge=server.entry()), "run", "--tables")
    assert "m (partial)" in ran.out.partition("Reasoning on")[2]
    assert sql(tmp_path, "SELECT partial FROM leaderboard WHERE model = 'm'") == [(False,)]


def test_requests_to_be_retried_leave_decisions_partial(tmp_path):
    with OpenAIServer(lambda call: STORM) as server:
        run_pipeline(colt_project(tmp_path, models={"m": server.entry()}))
    for table in ("leaderboard", "decision_leaderboard"):
        assert sql(tmp_path, f"SELECT model FROM {table} WHERE partial") == [("m",)]


@pytest.mark.parametrize(
    ("spoilt", "n_spoilt", "flag", "note"),
    [
        (Answer("Let me think", "truncated"), 1, "cut off", "1 of the 24 replies of m were cut off"),
        ("Who knows.", 2, "unread", "2 of the 24 replies of m could not be read"),
    ],
)
def test_cut_off_and_many_unread_replies_are_flagged_where_ranked(tmp_path, spoilt, n_spoilt, flag, note):
    def reply(call):
        return spoilt if any(f"van {n}?" in call.text for n in range(n_spoilt)) else right(call)

    with OpenAIServer(reply) as server:
        printed = drivebench(
            project(tmp_path, server, {"tasks": ["qa"], "max_tokens": 64}), "run", "--tables"
        ).out
    assert sql(tmp_path, "SELECT model, flags, rank IS NULL FROM leaderboard WHERE flags != []") == [
        ("m", [flag.replace(" ", "_")], False)
    ]
    for text in (printed, exported(tmp_path, "leaderboard")):
        assert f"m ({flag})" in text and note in text
    assert note in exported(tmp_path, "comparisons")


def test_the_odd_unread_reply_raises_no_flag(tmp_path):
    with OpenAIServer(lambda call: "Who knows." if "van 0?" in call.text else right(call)) as server:
        run_pipeline(project(tmp_path, server))
    assert sql(tmp_path, "SELECT n_unparsed, flags FROM leaderboard WHERE model = 'm'") == [(1, [])]
