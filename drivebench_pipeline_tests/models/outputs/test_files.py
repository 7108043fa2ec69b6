"""Files of answers as other people's scripts write them."""

import json

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.outputs.files import Choice
from drivebench_pipeline.models.outputs.store import read_outputs

IDS = {"scene_id": "s", "sample_id": "SAMPLED_0", "question_id": "Q1"}

RESPONSE = {
    "object": "response",
    "text": {"format": {"type": "text"}},
    "reasoning": {"effort": "low"},
    "output": [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Yes?"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No"}]},
    ],
}
CHAT = [
    {"role": "system", "content": "Say Yes or No."},
    {"role": "user", "content": "Is it an example?"},
    {"role": "assistant", "content": "Yes"},
    {"role": "user", "content": [{"type": "text", "text": "Is it the van?"}]},
    {"role": "assistant", "content": "No"},
]


def written(tmp_path, *rows):
    path = tmp_path / "answers.jsonl"
    path.write_text("".join(json.dumps(IDS | row) + "\n" for row in rows))
    return path


def read(tmp_path, *rows, **choice):
    path = written(tmp_path, *rows)
    return read_outputs([path], path, path, Choice(**choice)).rows


def test_the_right_answers_are_never_taken_for_the_models(tmp_path):
    assert [row.text for row in read(tmp_path, {"answer": "Yes", "generated_text": "No"})] == ["No"]
    assert [row.text for row in read(tmp_path, {"answer": "Yes", "response": "No"}, {"answer": "Yes"})] == [
        "No"
    ]
    assert [row.text for row in read(tmp_path, {"answer": "No", "gt": "Yes", "timestamp": 1})] == ["No"]
    with pytest.raises(InputError, match="in 'answer' or in 'vlm_said'"):
        read(tmp_path, {"answer": "Yes", "vlm_said": "No"})


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"index": 0, "message": {"role": "assistant", "content": "No"}}]},
        {"status_code": 200, "body": {"choices": [{"text": "No"}]}},
        {"content": [{"type": "thinking", "thinking": "Yes?"}, {"type": "text", "text": "No"}]},
        {"output": {"message": {"content": [{"text": "No"}]}}},
        ["No"],
        RESPONSE,
        RESPONSE["output"],
        CHAT,
        {"messages": CHAT},
        json.dumps(RESPONSE),
        repr(CHAT),
        [{"from": "human", "value": "Yes or No?"}, {"from": "gpt", "value": "No"}],
        {
            "candidates": [
                {"content": {"role": "model", "parts": [{"text": "Yes", "thought": True}, {"text": "No"}]}}
            ]
        },
    ],
)
def test_a_providers_reply_object_is_unwrapped(tmp_path, response):
    assert read(tmp_path, {"response": response})[0].text == "No"


def test_what_is_not_the_models_reply_is_never_read_as_it(tmp_path):
    assert read(tmp_path, {"messages": CHAT})[0].text == "No"
    assert read(tmp_path, {"response": CHAT[:-1]})[0].failed
    assert read(tmp_path, {"response": RESPONSE | {"output": RESPONSE["output"][:1]}})[0].failed
    own = '{"role": "driver", "answer": "No"}'
    assert read(tmp_path, {"response": own})[0].text == own
    with pytest.raises(InputError, match="holds 2 choices"):
        read(tmp_path, {"response": {"choices": [{"message": CHAT[2]}, {"message": CHAT[4]}]}})


@pytest.mark.parametrize(
    ("gold", "own"),
    [
        ("output", "prediction"),
        ("completion", "generated_text"),
        ("response", "model_response"),
        ("response", "qwen_answer"),
        ("output", "qwen"),
    ],
)
def test_of_two_columns_the_entry_names_the_models(tmp_path, gold, own):
    rows = [{gold: "Yes"}, {gold: "Yes", own: "No", "question_id": "Q2"}]
    with pytest.raises(InputError, match=f"in '{gold}' or in '{own}'.*`column`"):
        read(tmp_path, *rows)
    assert [(row.question_id, row.text) for row in read(tmp_path, *rows, column=own.upper())] == [
        ("Q2", "No")
    ]


@pytest.mark.parametrize("column", ["model_name", "checkpoint", "seed", "run_id", "setting"])
def test_of_several_runs_the_entry_names_one(tmp_path, column):
    runs = {1: "Yes", 2: "No"}
    rows = [{"question_id": q, "response": runs[n], column: n} for n in runs for q in ("Q1", "Q2")]
    with pytest.raises(InputError, match=f"`where: {{{column}: 1}}`"):
        read(tmp_path, *rows)
    assert [row.text for row in read(tmp_path, *rows, where={column: "1"})] == ["Yes", "Yes"]
    with pytest.raises(InputError, match="has no row whose"):
        read(tmp_path, *rows, where={column: "3"})


def test_a_seed_for_each_request_and_a_retry_are_one_run(tmp_path):
    rows = [("Q1", "ERROR: busy"), ("Q1", "No"), ("Q2", "No")]
    assert (
        len(read(tmp_path, *({"question_id": q, "response": r, "seed": n} for n, (q, r) in enumerate(rows))))
        == 3
    )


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
        read_outputs([path], path, path)
