"""Files of answers as other people's scripts write them."""

import json

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.outputs import is_outputs
from drivebench_pipeline.models.outputs.reading import read_outputs

IDS = {"scene_id": "s", "sample_id": "SAMPLED_0", "question_id": "Q1"}


def written(tmp_path, *rows):
    path = tmp_path / "answers.jsonl"
    path.write_text("".join(json.dumps(IDS | row) + "\n" for row in rows))
    return path


def read(tmp_path, *rows):
    path = written(tmp_path, *rows)
    return read_outputs([path], path, path).rows


def test_the_right_answers_are_never_taken_for_the_models(tmp_path):
    assert [row.text for row in read(tmp_path, {"answer": "Yes", "generated_text": "No"})] == ["No"]
    assert [row.text for row in read(tmp_path, {"answer": "Yes", "response": "No"}, {"answer": "Yes"})] == [
        "No"
    ]
    assert [row.text for row in read(tmp_path, {"answer": "No", "gt": "Yes", "timestamp": 1})] == ["No"]
    with pytest.raises(InputError, match="in 'answer' or in 'vlm_said'"):
        is_outputs(written(tmp_path, {"answer": "Yes", "vlm_said": "No"}))


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"index": 0, "message": {"role": "assistant", "content": "No"}}]},
        {"status_code": 200, "body": {"choices": [{"text": "No"}]}},
        {"content": [{"type": "thinking", "thinking": "Yes?"}, {"type": "text", "text": "No"}]},
        {"output": {"message": {"content": [{"text": "No"}]}}},
        ["No"],
    ],
)
def test_a_providers_reply_object_is_unwrapped(tmp_path, response):
    assert read(tmp_path, {"response": response})[0].text == "No"


@pytest.mark.parametrize(
    ("values", "failed"),
    [
        ({"response": "No response from server", "status": "FAILED"}, True),
        ({"response": "", "error": "timeout"}, True),
        ({"error": "timeout"}, True),
        ({"response": "", "error": False}, False),
        ({"response": "No", "status": "success", "error": None}, False),
    ],
)
def test_a_failure_is_no_answer(tmp_path, values, failed):
    assert read(tmp_path, values)[0].failed == failed


def test_a_shared_variant_names_the_model_and_repeats_may_count_from_one(tmp_path):
    rows = read(tmp_path, *({"response": "No", "variant": "7b", "repeat": n} for n in (1, 2)))
    assert [(row.variant, row.repeat) for row in rows] == [("base", 0), ("base", 1)]


def test_a_dry_run_is_not_scored(tmp_path):
    path = tmp_path / "results.json"
    path.write_text(
        json.dumps({"summary": {"dry_run": True}, "samples": [{"sample_id": "a", "response": "Stop"}]})
    )
    with pytest.raises(InputError, match="dry run"):
        is_outputs(path)
