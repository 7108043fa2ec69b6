"""One project for all the report's tests: a built source, and a release whose every text is markup."""

import json
import zlib

import pytest

from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.commands import DIMENSIONS, SOURCES, run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.releases import choice, question, write_sample

MARKUP = "</script><img src=x onerror=alert(1)>"
MODEL = "<img src=x onerror=alert(1)>"


def write_release(folder, n_scenes=12):
    node = {"id": MARKUP, "type": "OTHER_AGENT", "category": "vehicle.car", "label": MARKUP}
    edge = {"source": MARKUP, "target": "ego", "effect_type": "CONSTRAINS_LONGITUDINAL", "active": True}
    graph = {
        "nodes": [{"id": "ego", "type": "EGO", "category": "ego", "label": "Ego"}, node],
        "ego_edges": [edge | {"causal_status": "active_sustaining", "justification": MARKUP}],
    }
    for number in range(n_scenes):
        questions = [
            question("CR1", question=f"Brake in {number} {MARKUP}? (No)", rung=3, reasoning=MARKUP),
            question("CR2", question=f"Slow in {number}? (Yes)", rung=1, correct_answer="Yes"),
            choice([f"A) {MARKUP}", "B) A van", "C) Rain"], "ABC"[number % 3], rung=0)
            | {"question": f"Which in {number}? ({'ABC'[number % 3]})"},
        ]
        state = {
            "ego": {"speed": 3},
            "agents": {MARKUP: {"category": "car", "position": {"x": 9, "y": 0, "yaw": 0}}},
        }
        files = {"qa/active_qa": {"questions": questions}, "graph": graph, "state": state}
        write_sample(folder, files, scene=f"nuscenes-scene-{number:04d}")


def reply(call):
    """A judge; a model that reads the hint in brackets; one that guesses or rambles; one that also fails."""
    seed = zlib.crc32(call.text.encode())
    if call.schema:
        return json.dumps({"reasoning": f"Fair {MARKUP} {'W' * 200}", **dict.fromkeys(DIMENSIONS, seed % 3)})
    if call.body["model"] == "reader":
        return f"{MARKUP}\nAnswer: {call.text.partition('? (')[2].partition(')')[0]}"
    if call.body["model"] == "failing" and "Slow in 0?" in call.text:
        return Fault(400, "no such file /home/someone/secret/weights.bin")
    return "Who knows." if "Slow in 1?" in call.text else f"Answer: {'A' if 'B) ' in call.text else 'No'}"


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    root = tmp_path_factory.mktemp("reported") / "my project"
    write_release(root / "causal_nuscenes")
    with OpenAIServer(reply=reply) as server:
        settings = {
            "preset": "text_only",
            "tasks": ["qa"],
            "sources": ["cdb"],
            "price": {"input": 90, "output": 0},
        }
        models = {MODEL: server.entry(**settings, model="reader"), "__proto__": server.entry(**settings)}
        models["failing"] = server.entry(**settings, model="failing")
        sources = SOURCES | {"cdb": {"kind": "causaldrivebench", "path": "causal_nuscenes"}}
        judges = {"rules": "grounding", "rubric": server.entry(model="/home/someone/judge")}
        synthetic_project(root, (5, 11), images=True, sources=sources, models=models, judges=judges)
        run_pipeline(root)
    write_report(Project(root))
    return root
