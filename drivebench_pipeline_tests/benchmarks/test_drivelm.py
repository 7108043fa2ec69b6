"""DriveLM's two layouts and its stored outputs, on the challenge's real sample and on a synthetic file."""

import json
from collections import Counter

import pytest
import yaml

from drivebench_pipeline.benchmarks.drivelm.benchmark import DriveLmSource
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.add import add_paths
from drivebench_pipeline_tests.support.commands import run_pipeline, sql
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import paint

SCENE, FRAME = "a" * 32, "b" * 32
CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_BACK_RIGHT")
CHOICE = "What does it do? Please select the correct answer from the following options: A. Turn. B. Stop."
LISTS = {
    "behavior": [{"Q": CHOICE, "A": "B", "tag": [0]}],
    "planning": [{"Q": "What is safe?", "A": "Braking.", "tag": [1]}],
    "perception": [
        {"Q": "Is it a sign?", "A": "No.", "tag": [0]},
        {"Q": "Is it a van?", "A": "Yes.", "tag": [0]},
    ],
}
BOARD = "SELECT n, n_correct, n_unparsed, n_unscored FROM leaderboard WHERE model = '{}'"


def write_questions(root, lists=LISTS, folder="../nuscenes/samples"):
    frame = {"QA": lists, "image_paths": {camera: f"{folder}/{camera}.jpg" for camera in CAMERAS}}
    (root / "q.json").write_text(json.dumps({SCENE: {"key_frames": {FRAME: frame}}}))
    return {"lm": {"kind": "drivelm", "path": "q.json"}}


def test_the_baselines_real_replies_score_nothing_upstream_and_little_when_read(tmp_path, shared_data):
    added = [
        add_paths(tmp_path, str(shared_data / "drivelm" / f))[0] for f in ("test_eval.json", "output.json")
    ]
    assert [entry.kind for entry in added] == ["drivelm", "outputs"]
    run_pipeline(tmp_path)
    assert sql(tmp_path, BOARD.format("output")) == [(26, 3, 18, 40)]
    assert sql(tmp_path, "SELECT message FROM problems") == []
    config = yaml.safe_load((tmp_path / "drivebench.yaml").read_text())
    run_pipeline(write_project(tmp_path, **config | {"scoring": {"protocol": "upstream"}}))
    assert sql(tmp_path, BOARD.format("output")) == [(26, 0, 26, 40)]


def test_the_data_sets_own_layout_is_read_whole(shared_data):
    source = DriveLmSource(
        shared_data / "drivelm" / "train_sample.json", shared_data / "drivelm" / "nuscenes"
    )
    assert Counter(question.answer_format for question in source.questions) == {"binary": 232, "text": 558}
    images = [i for scene in source.scenes.values() for sample in scene.samples for i in sample.record.images]
    assert len(images) == 54 and all(source.image_path(image).is_file() for image in images)


@pytest.mark.parametrize(("protocol", "expected"), [("strict", (3, 3, 0, 1)), ("upstream", (3, 2, 1, 1))])
def test_upstream_takes_only_the_exact_string(tmp_path, protocol, expected):
    asked = [("Is it a sign?", "No."), ("Is it a van?", "Yes"), ("What is safe?", "Braking."), (CHOICE, "B")]
    rows = [
        {"id": f"{SCENE}_{FRAME}_{n}", "question": f"<image>\n{q}", "answer": a}
        for n, (q, a) in enumerate(asked)
    ]
    (tmp_path / "out.json").write_text(json.dumps(rows))
    models = {"m": {"kind": "outputs", "path": "out.json"}}
    run_pipeline(
        write_project(
            tmp_path, sources=write_questions(tmp_path), models=models, scoring={"protocol": protocol}
        )
    )
    assert sql(tmp_path, BOARD.format("m")) == [expected]


def test_the_default_preset_shows_all_six_cameras_and_another_its_own(tmp_path):
    for number, camera in enumerate(CAMERAS):
        paint(tmp_path / "nuscenes" / "samples" / f"{camera}.jpg", 40 * number)
    with OpenAIServer(reply=lambda call: " No.") as server:
        models = {"six": server.entry(), "one": server.entry(preset="front")}
        run_pipeline(
            write_project(
                tmp_path, sources=write_questions(tmp_path), models=models, scoring={"protocol": "upstream"}
            )
        )
    assert sql(tmp_path, BOARD.format("six")) == [(3, 1, 1, 1)]
    assert Counter(len(call.images) for call in server.calls) == {6: 4, 1: 4}
    assert sum("A) Turn.\nB) Stop." in call.text and "CAM_FRONT:" in call.text for call in server.calls) == 2


def test_a_bad_question_keeps_its_number_and_a_frame_may_not_lie_elsewhere(tmp_path):
    write_questions(tmp_path, {"perception": [{"Q": "Why?", "A": ""}, {"Q": "Is it?", "A": "No."}]})
    (scene,) = DriveLmSource(tmp_path / "q.json", tmp_path).scenes.values()
    assert [question.question_id for question in scene.questions] == ["1"]
    assert "has no answer" in scene.problems[0].message
    write_questions(tmp_path, folder="../../private")
    with pytest.raises(InputError, match="Its path should start"):
        DriveLmSource(tmp_path / "q.json", tmp_path).scan()
