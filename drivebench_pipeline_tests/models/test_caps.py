"""The cap on a reply: its default, and what a change of it costs."""

import shutil

import pytest

from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.models.caps import CAPS
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.asking import asked, configure, questions, statuses, texts
from drivebench_pipeline_tests.support.loopback import Answer


def needing(**n_tokens):
    """A model that takes so many tokens for the questions whose text holds these words, and else ten."""

    def reply(call):
        needed = next((n for word, n in n_tokens.items() if word in call.text), 10)
        if needed > call.max_tokens:
            return Answer("Let me see", "truncated", output_tokens=call.max_tokens)
        return Answer("Answer: No", output_tokens=needed)

    return reply


@pytest.mark.parametrize("model", ["Qwen3-VL-32B-Thinking", "openai/gpt-5", "my-deployment"])
def test_a_model_has_room_to_think_whatever_its_name(tmp_path, openai, model):
    openai.reply = needing(q0=9000)
    assert texts(asked(configure(tmp_path, openai.entry(model=model)), questions(1))) == ["Answer: No"]


def test_a_model_without_room_for_the_default_gets_less_but_the_users_cap_is_kept(tmp_path, server):
    server.longest_reply = 8192
    assert statuses(asked(configure(tmp_path, server.entry()), questions(1))) == ["ok"]
    _, refused = asked(configure(tmp_path, server.entry(max_tokens=9000)), questions(2))
    assert "max_tokens is too large" in refused.reason
    assert [call.max_tokens for call in server.calls] == [4096]


@pytest.mark.parametrize("were_caps_noted", [True, False])
def test_raising_the_cap_asks_again_only_what_was_cut_off(tmp_path, openai, were_caps_noted):
    openai.reply = needing(q1=1500, q2=2500)
    first = asked(configure(tmp_path, openai.entry(max_tokens=1000)), questions(3))
    if not were_caps_noted:
        shutil.rmtree(tmp_path / "lake" / CAPS)
    for cap in (2000, 3000, None):
        last = asked(configure(tmp_path, openai.entry(max_tokens=cap)), questions(3))

    assert texts(last) == ["Answer: No"] * 3 and last[0] == first[0]
    again = sorted((call.max_tokens, call.text) for call in openai.calls[3:])
    assert again == [(2000, "q1"), (2000, "q2"), (3000, "q2")]


def test_a_lower_cap_keeps_only_the_replies_that_fit_it(tmp_path, openai):
    openai.reply = needing(q1=1500)
    asked(configure(tmp_path, openai.entry(max_tokens=2000)), questions(2))
    replies = asked(configure(tmp_path, openai.entry(max_tokens=1000)), questions(2))
    assert [reply.ending for reply in replies] == ["complete", "truncated"] and len(openai.calls) == 3


def test_a_batch_that_is_pending_under_another_cap_is_waited_for(tmp_path, openai):
    openai.reply = needing(q1=5000)
    asked(configure(tmp_path, openai.entry(batch=True, max_tokens=4096)), questions(2))
    root = configure(tmp_path, openai.entry(batch=True))
    assert statuses(asked(root, questions(2))) == ["pending"] * 2 and len(openai.jobs) == 1
    openai.finish()
    assert statuses(asked(root, questions(2))) == ["ok", "pending"]


def test_a_reply_that_the_default_cut_off_is_scored_only_once_the_user_has_chosen_a_cap(tmp_path, openai):
    openai.reply = needing(tree=20_000)
    tiny_benchmark.write_sample(tmp_path)

    def outcome(**cap):
        tiny_benchmark.configure(tmp_path, m=openai.entry(tasks=["qa"], **cap))
        tiny_benchmark.predict(tmp_path)
        row = tiny_benchmark.answers(tmp_path)["CI1"]
        return row.status, row.ending, len(openai.calls)

    assert outcome() == outcome() == ("error", "truncated", 4)
    (problem,) = tiny_benchmark.problems(tmp_path)
    assert "cut off" in problem.message and "`max_tokens: 16384`" in problem.message
    with Project(tmp_path) as project:
        stage = PredictionsStage()
        (partition,) = (p for p in stage.partitions(project, "bench") if p.model == "m")
        assert why_stale(project, stage, partition) == ["ended in an error"]
    assert outcome(max_tokens=16_384) == ("ok", "truncated", 4)
    assert outcome() == ("error", "truncated", 4)
    assert outcome(max_tokens=32_000) == ("ok", "complete", 5)
