"""What newer models, gateways and self-hosted servers do differently."""

import itertools
import threading
from dataclasses import replace
from typing import get_args

import pytest

from drivebench_pipeline.benchmarks.colt import judge_from_environment
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.parsing.text import spoken_and_thought
from drivebench_pipeline.models.cost import listed_price
from drivebench_pipeline.models.estimate import demand
from drivebench_pipeline.models.hosted import base
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.requests import Request, Usage
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.asking import (
    ask_in,
    asked,
    configure,
    picture,
    questions,
    statuses,
    texts,
)
from drivebench_pipeline_tests.support.loopback import Answer, Fault
from drivebench_pipeline_tests.support.openai_server import OllamaServer

PRICE = {"input": 1, "output": 1000}


def receipts(root):
    return sorted(open_journal(Project(root)).receipts, key=lambda receipt: receipt.sent_at)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_separate_reasoning_is_kept_and_read_as_a_think_block(tmp_path, openai, field):
    answers = {
        "q0": Answer("Answer: No", reasoning="Yes, at first sight."),
        "q1": Answer(reasoning="Answer: Yes"),
        "q2": Answer(ending="truncated", reasoning="Answer: Yes, unless"),
    }
    openai.reasoning_field, openai.reply = field, lambda call: answers[call.text]
    replies = texts(asked(configure(tmp_path, openai.entry()), questions(3)))
    assert all(answer.reasoning in text for answer, text in zip(answers.values(), replies, strict=True))
    assert list(map(spoken_and_thought, replies)) == [("Answer: No", ""), ("", "Answer: Yes"), ("", "")]


def test_a_reply_that_is_all_reasoning_is_kept_from_every_provider(tmp_path, server):
    server.reply = lambda call: Answer(reasoning="Answer: Yes")
    assert texts(asked(configure(tmp_path, server.entry()), questions(1))) == ["<think>Answer: Yes</think>"]


def sixteen_frames(folder, size):
    return questions(3, per_group=3, shared=(picture(folder / "a.jpg", size=size),) * 16)


@pytest.mark.parametrize(
    ("fingerprint", "size", "image_tokens"),
    [("fp_ollama", (64, 48), 768), ("fp_ollama", (64, 48), 5000), (None, (800, 600), 768)],
)
def test_a_server_that_drops_images_is_stopped_and_nothing_is_kept(tmp_path, fingerprint, size, image_tokens):
    with OllamaServer() as server:
        server.system_fingerprint, server.image_tokens = fingerprint, image_tokens
        root = configure(tmp_path, server.entry())
        with pytest.raises(InputError, match=r"drops the start of the prompt.*OLLAMA_CONTEXT_LENGTH"):
            asked(root, sixteen_frames(tmp_path, size))
        assert not receipts(root)
        server.context_tokens = 100_000
        assert statuses(asked(root, sixteen_frames(tmp_path, size))) == ["ok"] * 3


def test_a_model_that_takes_few_tokens_for_an_image_is_checked_once_and_not_stopped(tmp_path):
    with OllamaServer() as server:
        server.image_tokens = 64
        replies = asked(configure(tmp_path, server.entry()), sixteen_frames(tmp_path, (800, 600)))
    assert statuses(replies) == ["ok"] * 3
    assert [len(call.images) for call in server.calls if call.max_tokens == 1] == [15]


def test_a_server_that_counts_no_images_is_not_stopped(tmp_path, openai):
    openai.reply = lambda call: Answer("No", input_tokens=1500)
    assert (
        texts(asked(configure(tmp_path, openai.entry()), sixteen_frames(tmp_path, (800, 600)))) == ["No"] * 3
    )


def test_a_server_that_cuts_a_long_text_is_stopped(tmp_path):
    with OllamaServer() as server, pytest.raises(InputError, match="the text alone"):
        asked(configure(tmp_path, server.entry()), questions(1, shared=("word " * 10_000,)))


@pytest.mark.parametrize("status", [200, 500])
def test_a_reply_that_drips_has_a_deadline(tmp_path, server, status):
    done = threading.Event()
    server.faults = [Fault(status, body=(b"\n" for _ in iter(lambda: done.wait(0.02), True)))]
    try:
        (reply,) = asked(configure(tmp_path, server.entry(timeout_s=0.5)), questions(1))
    finally:
        done.set()
    assert reply.status == "error" and "`timeout_s`" in reply.reason


@pytest.mark.parametrize("status", [200, 500])
def test_an_endless_reply_fails_alone_at_the_size_limit(tmp_path, server, status, monkeypatch):
    monkeypatch.setattr(base, "MAX_REPLY_BYTES", 2_000_000)
    server.faults = [Fault(status, body=itertools.repeat(b" " * 65_536))]
    endless, next_one = asked(configure(tmp_path, server.entry(concurrency=1)), questions(2))
    assert "ran past 2 MB" in endless.reason and next_one.text == "re q1"


def test_thinking_that_only_the_total_counts_is_paid_for(tmp_path, openai):
    openai.unlisted_tokens = 2000
    asked(configure(tmp_path, openai.entry(price=PRICE)), questions(1))
    (receipt,) = receipts(tmp_path)
    assert (receipt.usage, receipt.cost_usd) == (Usage(100, 2010), pytest.approx(2.0101))


@pytest.mark.parametrize(
    ("model", "size", "n_billed"),
    [
        ("claude-opus-4-7", (2048, 1550), 74 * 56),
        ("claude-opus-4-7", (4000, 3000), 4784),
        ("claude-opus-4-6", (2048, 1550), 1600),
        ("gpt-4o", (1600, 900), 85 + 6 * 170),
        ("openai/gpt-5-nano", (1600, 900), 50 * 29 * 2.46),
    ],
)
def test_an_image_is_estimated_as_its_model_counts_it(tmp_path, model, size, n_billed):
    root = configure(tmp_path, {"kind": "openai", "model": model})
    with Project(root, RunOptions(rehearsal=True)) as project:
        ask_in(project, questions(1, shared=(picture(tmp_path / "a.jpg", size_px=size),)))
        assert demand(project)[0].input_tokens == pytest.approx(n_billed, rel=0.05)


def test_the_current_models_that_the_sdks_list_have_a_price(tmp_path):
    from anthropic.types import Model
    from openai.types import ChatModel

    gpts = [
        name for name in get_args(ChatModel) if name.startswith(("gpt-5.4", "gpt-5.5", "gpt-5.6", "gpt-6"))
    ]
    project = Project(configure(tmp_path, {"kind": "openai", "model": "x"}))
    unpriced = {name for name in (*gpts, *get_args(get_args(Model)[0])) if not listed_price(project, name)}
    assert gpts and unpriced <= {"claude-opus-5-6", "claude-sonnet-5-6"}


@pytest.mark.parametrize("with_frames", [True, False])
def test_newer_openai_models_read_a_samples_shared_content_from_the_cache(tmp_path, openai, with_frames):
    shared = (picture(tmp_path / "a.jpg"),) if with_frames else ()
    marks = [None, picture(tmp_path / "b.jpg", "blue"), picture(tmp_path / "c.jpg", "green")]
    sample = [Request("context " * 1000, shared, "Does it matter?", "g", marked=mark) for mark in marks]
    alone = replace(sample[0], system="other " * 1000, group="alone")
    root = configure(tmp_path, openai.entry(model="gpt-5.6-sol"))
    usages = [open_journal(Project(root)).get(reply.key).usage for reply in asked(root, [*sample, alone])]
    assert usages == [Usage(50, 10, 0, 50), *[Usage(50, 10, 50, 0)] * 2, Usage(100, 10)]


def test_a_failure_inside_http_200_is_treated_as_its_status_and_costs_nothing(tmp_path, openai):
    openai.faults = [Fault(200, code=502), Fault(200, code=429), Fault(200), Fault(200, "bad", code=400)]
    root = configure(tmp_path, openai.entry(price=PRICE, concurrency=1))
    assert statuses(asked(root, questions(2))) == ["error", "ok"]
    assert len(receipts(root)) == 1 and len(openai.requests) == 5


@pytest.mark.parametrize(
    "fault",
    [Fault(403, "This model requires moderation. Your input was flagged"), Fault(400, "content_filter")],
)
def test_a_moderated_input_is_one_free_refusal_that_is_not_sent_again(tmp_path, openai, fault):
    openai.reply = lambda call: fault if call.text == "q1" else "Answer: No"
    root = configure(tmp_path, openai.entry(price=PRICE, concurrency=1))
    for _ in range(2):
        assert [reply.ending for reply in asked(root, questions(3))] == ["complete", "refused", "complete"]
    assert len(openai.requests) == 3 and receipts(root)[1].cost_usd == 0


def test_a_quota_that_frees_itself_is_waited_for(tmp_path, bedrock):
    bedrock.faults = [Fault(400, headers={"x-amzn-errortype": "ServiceQuotaExceededException"})]
    assert texts(asked(configure(tmp_path, bedrock.entry()), questions(1))) == ["re q0"]


@pytest.mark.parametrize(
    ("model", "temperature"),
    [("", None), ("gpt-6-astra", None), ("gpt-5.2", None), ("gpt-4o", 0), ("qwen", 0)],
)
def test_the_decision_judge_gets_a_temperature_only_if_it_takes_one(
    tmp_path, openai, monkeypatch, model, temperature
):
    monkeypatch.setenv("JUDGE_API_ENDPOINT", openai.base_url)
    monkeypatch.setenv("JUDGE_MODEL", model)
    asked(configure(tmp_path, judge_from_environment().model_dump()), questions(1))
    (call,) = openai.calls
    assert (call.body["model"], call.body.get("temperature")) == (model or "gpt-6.1-sol", temperature)
