"""Models that answer and models that read, through the real SDKs."""

import json
import sys

import pytest

from drivebench_pipeline.benchmarks.colt import ColtEntry, judge_from_environment, prompts
from drivebench_pipeline.benchmarks.colt.prompts import decision_prompt, sha256
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.anthropic_server import AnthropicServer
from drivebench_pipeline_tests.support.colt import CONTEXT, RESPONSES, colt_project, write_results
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project

STAND_INS = {"system": "Drive well.", "base": "What now?", "complex": "One.\n\nTwo {{ three }}."}
MODULE = """\
open("ran", "w")
SYSTEM_PROMPT: str = "Drive well."
BASE_PROMPT = "What " + "now?"
COMPLEX_PROMPT = (
    "One.\\n\\n"
    "Two {{ three }}."
)
"""


@pytest.fixture
def official(monkeypatch):
    """Upstream's texts are not ours to copy, so others take their place."""
    monkeypatch.setattr(prompts, "OFFICIAL_SHA256", {n: sha256(text) for n, text in STAND_INS.items()})


def verdict(lon="stop", lat="keep_lane"):
    return json.dumps({"pred_lon": lon, "pred_lat": lat, "pair_match": True, "reasoning": "So it says."})


def prompt_from(root, name, data, **keys):
    (write_project(root, sources={}) / name).write_bytes(data)
    return decision_prompt(Project(root), ColtEntry(kind="colt", path=".", prompt_file=name, **keys))


@pytest.mark.parametrize("service", [OpenAIServer, AnthropicServer])
def test_upstreams_prompts_are_sent_as_upstream_sends_them(tmp_path, official, monkeypatch, service):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.py").write_text(MODULE)
    with service(lambda call: "Stop.") as server:
        models = {"mine": server.entry(max_tokens=1024)}
        run_pipeline(colt_project(tmp_path, source={"prompt_file": "prompts.py"}, models=models))
    assert {(call.system, *call.texts) for call in server.calls} == {
        ("Drive well.", f"{CONTEXT}\n\n{STAND_INS['complex']}")
    }
    pictures = [path.read_bytes() for path in tmp_path.glob("vfull/*/front_camera.jpg")]
    assert sorted(call.images for call in server.calls) == sorted([picture] for picture in pictures)
    assert not (tmp_path / "ran").exists()
    figures = "accuracy, official_prompt, prompt_sha256, differences"
    [(*found, differences)] = sql(
        tmp_path, f"SELECT {figures} FROM decision_leaderboard WHERE model = 'mine'"
    )
    assert found == [2 / 6, True, sha256(STAND_INS["complex"])]
    assert [difference.split(":")[0] for difference in differences] == ["generation", "judge"]


def test_a_prompt_file_is_sent_byte_for_byte(tmp_path):
    assert prompt_from(tmp_path, "p.txt", b" Go {{ on }}\r\n\n").template == " Go {{ on }}\r\n\n"


def test_an_official_prompt_is_known_through_an_editors_line_ends(tmp_path, official):
    prompt = prompt_from(tmp_path, "p.txt", "What now?\r\n".encode("utf-16"))
    assert (prompt.template, prompt.variant) == ("What now?", "base")
    assert prompt_from(tmp_path, "p.py", MODULE.encode(), prompt="base").template == "What now?"


@pytest.mark.parametrize(
    "code", ["COMPLEX_PROMPT = make()", f"{MODULE}COMPLEX_PROMPT += 'x'", "def (", "(" * 5000, ""]
)
def test_a_module_that_would_have_to_run_is_refused(tmp_path, code):
    with pytest.raises(InputError, match=r"p\.py"):
        prompt_from(tmp_path, "p.py", code.encode())


def test_a_plug_in_answers_with_a_pair_and_is_shown_no_truth(tmp_path):
    (tmp_path / "plug.py").write_text(
        "import json, sys\nprint(json.dumps({'protocol': 1}), flush=True)\nfor line in sys.stdin:\n"
        "    assert not any(word in line for word in ('false_positive', 'keep_speed', 'pothole', 'NP01'))\n"
        "    print(json.dumps({'id': json.loads(line)['id'], 'answer': 'yield+keep_lane'}), flush=True)\n"
    )
    run_pipeline(
        colt_project(tmp_path, models={"mine": {"kind": "command", "command": [sys.executable, "plug.py"]}})
    )
    assert sql(tmp_path, "SELECT n_correct, n_error FROM leaderboard WHERE model = 'mine'") == [(2, 0)]


def test_weakness_the_reader_gets_only_what_the_rules_cannot_read_and_never_the_truth(tmp_path):
    with OpenAIServer(lambda call: verdict()) as server:
        root = colt_project(tmp_path, decision_reader=server.entry())
        assert drivebench(root, "plan", "--json").json["requests"] == 1
        run_pipeline(root)
        run_pipeline(root)
    assert [call.texts for call in server.calls] == [[RESPONSES[5]]]
    assert sql(root, "SELECT n_correct, n_unparsed FROM leaderboard WHERE model = 'old'") == [(4, 1)]
    assert sql(root, "SELECT stage, model FROM spending") == [("decisions", "decision_reader")]


@pytest.mark.parametrize(
    ("reply", "status", "n_problems"),
    [("It stops, I think.", "unparsed", 1), (Fault(400), "error", 1), (verdict("anchor"), "unparsed", 0)],
)
def test_a_failed_reading_is_counted_and_never_a_guess(tmp_path, reply, status, n_problems):
    with OpenAIServer(lambda call: reply) as server:
        run_pipeline(colt_project(tmp_path, decision_reader=server.entry()))
    last = "model = 'old' AND sample_id LIKE 'R6_O4%'"
    assert sql(tmp_path, f"SELECT status, predicted, correct FROM scores WHERE {last}") == [
        (status, None, False)
    ]
    assert len(sql(tmp_path, "SELECT * FROM problems")) == n_problems


def test_a_reading_that_is_left_undone_does_not_lend_its_old_result(tmp_path):
    with OpenAIServer(lambda call: verdict()) as server:
        run_pipeline(root := colt_project(tmp_path, decision_reader=server.entry()))
        write_results(root / "results.json", [*RESPONSES[:5], "Hoist the sails."])
        run_pipeline(root, may_request=False)
    assert sql(root, "SELECT n_correct, n_missing, partial FROM leaderboard WHERE model = 'old'") == [
        (3, 1, True)
    ]


def test_upstream_sends_every_decision_to_the_judge_that_the_variables_name(tmp_path, monkeypatch):
    responses = [
        "Longitudinal: halt",
        "Longitudinal: halt now",
        "Lateral: either\nLongitudinal: halt",
        "Hello.",
        None,
        "Longitudinal: halt",
    ]
    with OpenAIServer(lambda call: verdict(lat="none"), key="sk-judge") as server:
        monkeypatch.setenv("JUDGE_API_ENDPOINT", f"{server.base_url}/chat/completions")
        monkeypatch.setenv("JUDGE_API_KEY", "sk-judge")
        monkeypatch.setenv("JUDGE_MODEL", "my-judge")
        run_pipeline(root := colt_project(tmp_path, responses, scoring={"protocol": "upstream"}))
    assert sorted(call.text for call in server.calls) == sorted(responses[:3])
    assert {(call.body["model"], call.body["temperature"], call.schema) for call in server.calls} == {
        ("my-judge", 0, None)
    }
    assert sql(root, "SELECT status, correct FROM scores WHERE model = 'old' ORDER BY sample_id") == [
        *(("ok", False), ("ok", True), ("unparsed", False)),
        *(("unparsed", False), ("missing", False), ("ok", True)),
    ]
    assert sql(root, "SELECT n, accuracy FROM leaderboard WHERE model = 'old'") == [(6, 2 / 6)]
    assert sql(root, "SELECT reader FROM decision_leaderboard WHERE model = 'old'") == [("my-judge",)]


def test_without_any_key_the_judge_asks_for_its_own(monkeypatch):
    for name in ("JUDGE_API_ENDPOINT", "JUDGE_API_KEY", "JUDGE_MODEL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    judge = judge_from_environment()
    assert (judge.model, judge.api_key_env) == ("gpt-6.1-sol", "JUDGE_API_KEY")


def test_what_serves_causal_questions_leaves_a_split_alone(tmp_path):
    with OpenAIServer(lambda call: "Stop.") as server:
        helpers = dict.fromkeys(("author", "auditor", "judge"), server.entry(model="helper"))
        scoring = {"rotate_options": True, "repeats": 2}
        colt_project(tmp_path, models={"mine": server.entry()}, scoring=scoring, **helpers)
        (tmp_path / "vfull/NP01_O1_center_v_full/prompt.txt").write_text(" ")
        run_pipeline(tmp_path)
    assert [call.body["model"] for call in server.calls] == ["test-model"] * 10
    assert sql(tmp_path, "SELECT n, n_correct, n_error FROM leaderboard WHERE model = 'mine'") == [(6, 2, 1)]
    assert sql(tmp_path, "SELECT across, consistency FROM consistency WHERE model = 'mine'") == [
        ("repeats", 5 / 6)
    ]
    assert (
        sql(tmp_path, "SELECT * FROM benchmark_checks") == sql(tmp_path, "SELECT * FROM review_queue") == []
    )


def test_readings_may_wait_in_a_batch(tmp_path):
    with OpenAIServer(lambda call: verdict()) as server:
        run_pipeline(colt_project(tmp_path, decision_reader=server.entry(batch=True)))
        figures = "SELECT n_correct, n_pending, partial FROM leaderboard WHERE model = 'old'"
        assert sql(tmp_path, figures) == [(3, 1, True)]
        server.finish()
        run_pipeline(tmp_path)
    assert sql(tmp_path, figures) == [(4, 0, False)]
