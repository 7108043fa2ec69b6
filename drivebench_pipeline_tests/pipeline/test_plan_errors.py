import re
import shutil

from drivebench_pipeline_tests.support.commands import drivebench, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer


def test_plan_foresees_missing_frames_and_finds_no_fault_with_replies_that_do_not_exist(tmp_path):
    with OpenAIServer() as server:
        entry = server.entry(tasks=["qa"])
        root = synthetic_project(tmp_path, [0], images=True, models={"mine": entry}, judge=server.entry())
        sound = drivebench(root, "plan", "--json").json
        shutil.rmtree(root / "drives" / "samples")
        asking = "plan", "--until=predictions"
        listed, printed = drivebench(root, *asking, "--json").json, drivebench(root, *asking)
    assert ([line["stage"] for line in sound["demand"]], sound["errors"]) == (
        ["predictions", "judged_scores"],
        [],
    )
    assert {(error["stage"], error["model"]) for error in listed["errors"]} == {("predictions", "mine")}
    assert sum(len(error["items"]) for error in listed["errors"]) == sound["demand"][0]["requests"]
    assert (printed.status, listed["errors"][0]["message"] in printed.err, server.requests) == (0, True, [])
    total = sum(line["to_compute"] for line in listed["stale"] if line["stage"] == "predictions")
    rows = re.findall(r"^predictions +toy +(.*? more) +(\d+) +0 +new", printed.out, re.MULTILINE)
    assert rows == [("random, most_frequent and 3 more", str(total))]
