import json
import os
import re
import shutil

import pytest

from drivebench_pipeline.benchmarks.causal.benchmark import CausalBenchmark
from drivebench_pipeline.construction.graphs.stages import GRAPHS_STAGE, PruningStage
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.parsing.waypoints import read_waypoints
from drivebench_pipeline.models import frames
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.prompting import Prompter, render
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.loopback import Answer, Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project
from drivebench_pipeline_tests.support.tiny_benchmark import (
    CAMERAS,
    OPTIONS,
    STAGES,
    answers,
    configure,
    image_name,
    paint,
    predict,
    problems,
    question,
    with_path,
    write_sample,
)

OTHER_SCENE = "nuscenes-scene-0002"


@pytest.fixture
def server():
    with OpenAIServer() as running:
        yield running


@pytest.fixture
def opened(monkeypatch):
    """The image files that get hashed."""
    paths, digest = [], frames._image_digest
    monkeypatch.setattr(frames, "_image_digest", lambda path: paths.append(path) or digest(path))
    return paths


def run(root, server, **entry):
    if not (root / "bench").exists():
        write_sample(root)
    predict(configure(root, m=server.entry(**entry)))
    return answers(root)


def write_prompt(root, name, text):
    (root / "prompts").mkdir(exist_ok=True)
    (root / "prompts" / f"{name}.md").write_text(text)


def test_a_sample_shares_its_frames_and_state_and_holds_no_truth(tmp_path, server):
    found = run(tmp_path, server)
    assert [(row.response, row.preset) for row in found.values()] == [("Answer: Yes", "default")] * 6
    assert {row.prompt for row in found.values()} == {call.texts[-1] for call in server.calls}
    for call in server.calls:
        assert call.texts[:2] == ["Front camera, 1.5 s ago:", "Front left camera, 1.5 s ago:"]
        assert call.texts[15:17] == [
            "Back camera, now:",
            "Navigation command: TURN LEFT\nYour speed now: 4.0 m/s",
        ]
        assert call.images[12] == (tmp_path / image_name()).read_bytes()
        assert not re.search(r"REFERENCE|PREAMBLE|7\.77|3\.33", call.text)
    assert found["DQ1"].prompt.startswith("The van is parked.\n\nDoes the van matter?")


def test_a_preset_chooses_the_state_and_the_preamble(tmp_path, server):
    assert run(tmp_path, server, preset="orion")["CaI1"].prompt.startswith("PREAMBLE")
    assert "- T=-1.5 s: -7.50 m forward, 0.00 m left" in server.calls[-1].text
    run(tmp_path, server, preset="alpamayo_1_0")
    assert len(re.findall("- T=", server.calls[-1].text)) == 16
    assert "- T=-0.1 s: -0.50 m forward" in server.calls[-1].text
    run(tmp_path, server, preset="text_only")
    assert "- car: 12.0 m forward, -3.0 m left, heading 0, 0.0 m/s" in server.calls[-1].text
    assert not server.calls[-1].images


def test_trajectory_prompts_state_the_frame_the_options_and_the_question(tmp_path, server):
    asked = [
        question("A1", "Which?", "B", meta=with_path("T=0")),
        question("B1", "Is it?", meta=with_path("T=-1.5")),
    ]
    write_sample(tmp_path, questions={"active": asked})
    found = run(tmp_path, server)
    now, earlier = found["cte:A1"].prompt, found["cte:B1"].prompt
    assert "\n".join(["Which?", *OPTIONS]) in now
    assert "The path starts now" in now and "at the origin: 4.0 m/s" in now and "None" not in now
    assert "The path starts 1.5 s ago" in earlier and "at the origin: 6.0 m/s" in earlier


def test_echoing_a_prompt_is_no_answer(tmp_path, server):
    found = run(tmp_path, server, preset="text_only")
    for name, form, options in [
        ("CaI1", "mcq", OPTIONS),
        ("CI1", "binary", None),
        ("cte:CR1", "binary", None),
    ]:
        for echo in (found[name].prompt, found[name].prompt.splitlines()[-1]):
            assert read_answer(echo, form, options) is None
    for call in server.calls:
        assert not read_waypoints(call.text, [0.5, 1.0, 1.5])


def test_question_text_is_never_a_template(tmp_path, server):
    write_sample(tmp_path, questions={"active": [question("Q", "Is {{ 7 * 7 }} <b>{% so?")]})
    assert run(tmp_path, server)["Q"].prompt.startswith("Is {{ 7 * 7 }} <b>{% so?")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n\nAsk\n{% if %}", "line 4: is not a valid template"),
        ("Ask\n{{ correct_answer }}", "line 2: .*'correct_answer' is undefined.*It may use: question"),
        ("{{ question.__class__.__mro__ }}", "line 1: .*unsafe"),
        ("{{ options.append(1) }}", "line 1: .*unsafe"),
    ],
)
def test_a_broken_template_is_refused_before_any_request(tmp_path, server, template, message):
    write_prompt(tmp_path, "question", template)
    with pytest.raises(InputError, match=f"prompts/question.md, {message}"):
        run(tmp_path, server)
    assert not server.requests


def test_editing_a_benchmarks_own_prompt_makes_its_answers_stale(tmp_path, server, monkeypatch):
    stage = next(stage for stage in STAGES if isinstance(stage, PredictionsStage))
    monkeypatch.setattr(stage, "prompts", (*stage.prompts, "signs"))
    monkeypatch.setattr(CausalBenchmark, "prompts", ("signs",))
    monkeypatch.setattr(Prompter, "system", lambda self: render(self.project, "signs"))
    for text in ("Read the sign.", "Obey the sign."):
        write_prompt(tmp_path, "signs", text)
        run(tmp_path, server)
        assert server.calls[-1].body["messages"][0]["content"] == text


def test_only_what_a_model_sees_makes_its_answers_stale(tmp_path, server):
    (tmp_path / "presets.yaml").write_text("presets: {mine: {}}")
    run(tmp_path, server, preset="mine")
    (tmp_path / "presets.yaml").write_text("presets: {mine: {cleanup: {remove: [x]}}}")
    assert predict(tmp_path) == 0

    write_prompt(tmp_path, "trajectory", "Drive from {{ frame }}.")
    assert (predict(tmp_path), len(server.calls)) == (2, 8)
    shutil.rmtree(tmp_path / "prompts")
    assert (predict(tmp_path), len(server.calls)) == (2, 8)


def test_a_changed_image_redoes_its_sample_and_a_touched_one_nothing(tmp_path, server, opened):
    write_sample(tmp_path)
    write_sample(tmp_path, OTHER_SCENE)
    run(tmp_path, server)
    assert (predict(tmp_path), len(opened)) == (0, 32)
    os.utime(tmp_path / image_name(), (1, 1))
    assert (predict(tmp_path), len(opened)) == (0, 33)
    paint(tmp_path / image_name(), "white")
    assert (predict(tmp_path), len(opened), len(server.calls)) == (6, 34, 18)
    shutil.rmtree(tmp_path / ".drivebench")
    assert predict(tmp_path) == 0


def test_only_the_images_in_use_are_hashed(tmp_path, server, opened):
    write_sample(tmp_path)
    write_sample(tmp_path, OTHER_SCENE)
    predict(configure(tmp_path), baselines=True)
    assert not opened
    configure(tmp_path, m=server.entry(preset="front"), twin=server.entry(preset="front", revision="2"))
    predict(tmp_path, scenes=("scene-0001",))
    assert opened == [tmp_path / image_name()]
    assert (predict(tmp_path), len(opened)) == (12, 2)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-8]), "is not a whole image"),
        (lambda path: path.write_text("<html>"), "is not a whole image"),
    ],
)
def test_an_unusable_image_is_an_error_until_it_is_mended(tmp_path, server, spoil, fault):
    write_sample(tmp_path)
    spoil(tmp_path / image_name())
    found = run(tmp_path, server)
    assert {(r.status, r.error) for r in found.values()} == {
        ("error", f"1 of 16 images unusable: {image_name()} {fault}")
    }
    assert (len(problems(tmp_path)), server.requests, predict(tmp_path)) == (6, [], 0)

    paint(tmp_path / image_name(), "white")
    assert (predict(tmp_path), problems(tmp_path), len(server.calls)) == (6, [], 6)


@pytest.mark.parametrize("cameras", [(), CAMERAS[:3]])
def test_frames_that_a_sample_does_not_list_are_errors_too(tmp_path, server, cameras):
    write_sample(tmp_path, cameras=cameras)
    assert all("the sample lists no" in row.error for row in run(tmp_path, server).values())
    assert {row.status for row in run(tmp_path, server, preset="text_only").values()} == {"ok"}


def test_each_outcome_of_a_request_has_its_row(tmp_path, server):
    outcomes = {
        "tree": Fault(400),
        "van matter": Answer(ending="malformed"),
        "slows": Answer("Hm", "truncated"),
    }
    server.reply = lambda call: next(
        (o for word, o in outcomes.items() if word in call.texts[-1]), "Answer: No"
    )
    found = run(tmp_path, server, max_tokens=100)
    assert (found["CI1"].status, found["DQ1"].status, found["CaI1"].ending) == ("error", "error", "truncated")
    outcomes.clear()
    assert (predict(tmp_path), answers(tmp_path)["CI1"].status, len(server.calls)) == (2, "ok", 6)
    assert (predict(tmp_path, retry_failed=True), problems(tmp_path)) == (1, [])


def test_batches_are_pending_and_unsent_requests_leave_no_row(tmp_path, server):
    write_sample(tmp_path)
    predict(configure(tmp_path, m=server.entry()), may_request=False)
    assert (answers(tmp_path), [problem.severity for problem in problems(tmp_path)]) == ({}, ["warning"])
    assert {row.status for row in run(tmp_path, server, batch=True).values()} == {"pending"}
    server.finish()
    assert {row.status for row in run(tmp_path, server, batch=True).values()} == {"ok"}


def rewrite_future(logs, timestamp_us):
    """Move the ego and every box, and blank every image, after this moment."""
    paths = {path.stem: path for path in logs.glob("v1.0-*/*.json")}
    tables = {name: json.loads(path.read_text()) for name, path in paths.items()}

    def later(name):
        return [row for row in tables[name] if row["timestamp"] > timestamp_us + 100_000]

    samples = {row["token"] for row in later("sample")}
    boxes = [row for row in tables["sample_annotation"] if row["sample_token"] in samples]
    for rows, shift_m in [(later("ego_pose"), 1.5), (boxes, -2.5)]:
        for row in rows:
            row["translation"][0] += shift_m
    for row in later("sample_data"):
        if (logs / row["filename"]).exists():
            paint(logs / row["filename"], "black")
    for name, path in paths.items():
        path.write_text(json.dumps(tables[name]))


def test_changing_a_log_after_t0_changes_only_the_command_and_the_question(tmp_path, server):
    write_nuscenes([generate(0)], tmp_path / "logs")
    stages = (STAGES[0], GRAPHS_STAGE, PruningStage(), *STAGES[1:])

    def first_sample(name):
        root = write_project(
            tmp_path / name,
            sources={"logs": {"kind": "nuscenes", "path": "../logs"}},
            models={"m": server.entry(preset="all", concurrency=1)},
        )
        (root / "presets.yaml").write_text(
            "presets: {all: {state: [nav_command, ego_speed, ego_history, agents]}}"
        )
        server.calls.clear()
        run_stages(root, stages)
        calls = [call for call in server.calls if call.images == server.calls[0].images]
        (path_prompt,) = (call.texts[-1] for call in calls if call.texts[-1].startswith("Give the path"))
        texts = {
            re.sub("Navigation command: .*", "", "\n".join([c.system, *c.texts[:-1], path_prompt]))
            for c in calls
        }
        return stored(root, RECORDS)[0], texts, calls[0].images

    record, *before = first_sample("before")
    rewrite_future(tmp_path / "logs", record.timestamp_ns // 1000)
    changed, *after = first_sample("after")
    assert changed.future != record.future
    assert after == before
    assert (len(before[0]), len(before[1])) == (1, 16)


@pytest.mark.parametrize(
    ("preset", "expected"), [("default", ["nav_command"]), ("blind", []), ("orion", ["preamble"])]
)
def test_each_answer_records_what_it_was_shown_of_the_future(tmp_path, server, preset, expected):
    rows = run(tmp_path, server, preset=preset)
    assert (rows["CaI1"].future_shown, rows["traj_BTE"].future_shown) == (expected, ["nav_command"])
    assert all(
        ("TURN LEFT" in call.text) == ("nav_command" in expected or "waypoints" in call.text)
        for call in server.calls
    )
