import pytest

from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.anthropic_server import AnthropicServer
from drivebench_pipeline_tests.support.author import ScriptedAuthor
from drivebench_pipeline_tests.support.commands import drive, drivebench
from drivebench_pipeline_tests.support.projects import run_stages
from drivebench_pipeline_tests.support.reviews import accept_all


@pytest.fixture
def server():
    with AnthropicServer(ScriptedAuthor()) as started:
        yield started


def planned(root, *arguments):
    plan = drivebench(root, "plan", "--json", *arguments).json
    return plan, [
        (line["stage"], line["basis"], line["requests"], line["pending"]) for line in plan["demand"]
    ]


def test_graphs_are_counted_and_the_rest_is_estimated_without_a_key(project, server):
    real = {"model": "claude-opus-4-6", "base_url": None, "price": None, "limits": {}}
    root = project(server, real, models={"mine": server.entry(tasks=["qa"])})
    plan, lines = planned(root)
    assert lines == [("graphs", "counted", 2, 0), ("qa_candidates", "estimated", 6, 0)]
    assert plan["requests"] == 8 and plan["cost_usd"] == sum(line["cost_usd"] for line in plan["demand"]) > 0
    assert len(plan["not_known"]) == 3
    assert not server.requests and not (root / ".drivebench" / "cache" / "pictures").exists()
    assert planned(root, "--until", "graphs")[1] == lines[:1]
    assert planned(project(server, selection={"budget": 1}))[1][1] == ("qa_candidates", "estimated", 3, 0)


def test_the_plan_follows_a_batch_and_a_review(project, server):
    root = project(server, {"batch": True}, require_review=True)
    plan, lines = planned(root)
    assert lines == [("graphs", "counted", 2, 0), ("qa_candidates", "after review", 6, 0)]
    assert plan["requests"] == 2 and plan["after_review_usd"] > plan["cost_usd"]

    run_stages(root, CONSTRUCTION)
    assert planned(root)[1][0] == ("graphs", "counted", 0, 2)
    server.finish()
    run_stages(root, CONSTRUCTION)
    text = drivebench(root, "plan", "--until", "qa").out
    assert "Everything is up to date" in text and "Questions that wait for a reviewer would add: $" in text

    accept_all(root)
    assert planned(root)[1] == [("qa_candidates", "counted", 6, 0)]
    run_stages(root, CONSTRUCTION)
    assert len(list(server.jobs.values())[-1].calls) == 6


def test_after_a_trial_run_the_samples_chosen_again_are_priced(project, server, tmp_path):
    write_nuscenes([drive(0), drive(1)], tmp_path / "two", images=True)
    root = project(server, sources={"toy": {"kind": "nuscenes", "path": "two"}}, selection={"budget": 2})
    run_stages(root, CONSTRUCTION, limit=1)
    assert planned(root, "--until", "qa", "--limit", "1")[1] == []
    assert planned(root, "--until", "qa")[1] == [
        ("graphs", "counted", 2, 0),
        ("qa_candidates", "estimated", 6, 0),
    ]
