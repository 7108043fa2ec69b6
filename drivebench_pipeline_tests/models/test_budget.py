"""Prices, limits and the `spending` table."""

import threading
from collections import Counter

import pytest

from drivebench_pipeline.config.models import Price
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.budget import check_prices, reserved_usd, spent_usd
from drivebench_pipeline.models.cost import cost_usd, price_of
from drivebench_pipeline.models.journal import SEGMENTS, open_journal
from drivebench_pipeline.models.requests import Usage
from drivebench_pipeline.models.spending import SPENDING, SpendingStage
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.asking import ask_in, asked, configure, questions, statuses
from drivebench_pipeline_tests.support.loopback import Answer
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.services import wait_until

PRICED = {"price": {"input": 0, "output": 100_000}, "max_tokens": 20}
"""A reply of the servers' usual ten tokens costs $1, and its ceiling is $2."""


def refresh_spending(root):
    return refresh(Project(root), SpendingStage(), Partition()).computed


def test_cost_follows_cache_rates_and_the_batch_discount():
    price, usage = Price(input=3, output=15, cache_read=0.3, cache_write=3.75), Usage(1000, 100, 10_000, 2000)
    assert cost_usd(price, usage, batch=False) == pytest.approx(0.015)
    assert cost_usd(price, usage, batch=True) == pytest.approx(0.0075)
    assert cost_usd(Price(input=1, output=0), usage, batch=False) == pytest.approx(0.013)


def test_the_entry_overrides_the_projects_table_which_overrides_the_packaged_one(tmp_path):
    def input_price(model, **settings):
        project = Project(configure(tmp_path, {"kind": "openai", "model": model, **settings}))
        return getattr(price_of(project, project.config.models["m"]), "input", None)

    names = "gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-05-13", "claude-haiku-4-5-20251001", "gpt-4o-turbo"
    assert [input_price(name) for name in names] == [2.5, 2.5, 5, 1, None]
    table = "models:\r\n  gpt-4o: {input: '7', output: 8}\r\n"
    (tmp_path / "prices.yaml").write_text(table, encoding="utf-16")
    assert (input_price("gpt-4o"), input_price("gpt-4.1")) == (7, 2)
    assert input_price("gpt-4o", price={"input": 9, "output": 9}) == 9
    (tmp_path / "prices.yaml").write_text("models:\n  x: {inptu: 1, output: 1}\n")
    with pytest.raises(InputError, match=r"prices\.yaml, line 2.*'input'"):
        input_price("x")


def test_a_limit_refuses_models_and_judges_without_a_price(tmp_path, openai):
    check_prices(Project(configure(tmp_path, openai.entry())))
    with pytest.raises(InputError, match="no price is known"):
        asked(tmp_path, questions(1), max_cost_usd=5)
    check_prices(Project(tmp_path, RunOptions(models=("random",), max_cost_usd=5)))
    write_project(tmp_path, sources={}, judge=openai.entry(), budget_usd=5)
    with pytest.raises(InputError, match=r"\(judge\): no price"):
        check_prices(Project(tmp_path))
    assert not openai.requests


def test_a_short_budget_finishes_whole_samples_and_uses_what_they_leave(tmp_path, openai):
    requests, root = questions(30, per_group=3), configure(tmp_path, openai.entry(**PRICED), budget_usd=16)
    replies = asked(root, requests)
    assert statuses(replies) == ["ok"] * 12 + ["deferred"] * 18
    assert replies[-1].severity == "error" and "$4 is left of `budget_usd` ($16)" in replies[-1].reason
    assert statuses(asked(root, requests)) == statuses(replies)
    assert spent_usd(Project(root)) == len(openai.calls) == 12


def test_a_budget_holds_when_every_reply_is_as_long_as_it_may_be(tmp_path, openai):
    openai.reply = lambda call: Answer(output_tokens=call.max_tokens)
    root = configure(tmp_path, openai.entry(**PRICED, concurrency=16), budget_usd=21)
    asked(root, questions(30))
    assert spent_usd(Project(root)) == 20


def test_a_server_that_exceeds_the_ceilings_is_noticed_after_one_sample(tmp_path, openai):
    openai.reply = lambda call: Answer(output_tokens=100)
    root = configure(tmp_path, openai.entry(**PRICED, concurrency=16), budget_usd=35)
    asked(root, questions(30))
    assert spent_usd(Project(root)) == 30


def test_max_cost_counts_this_run_across_its_calls(tmp_path, openai):
    root = configure(tmp_path, openai.entry(**PRICED))
    asked(root, questions(10), yes=True)
    with Project(root, RunOptions(max_cost_usd=5)) as project:
        ask_in(project, questions(12))
        assert Counter(statuses(ask_in(project, questions(20)))) == {"ok": 14, "deferred": 6}


def test_a_request_that_timed_out_counts_in_full_and_is_not_repeated_in_the_run(tmp_path, openai):
    released = threading.Event()
    openai.reply = lambda call: released.wait() and "late"
    with Project(configure(tmp_path, openai.entry(**PRICED, timeout_s=0.1), budget_usd=5)) as project:
        for _ in range(2):
            ask_in(project, questions(1))
        assert statuses(ask_in(project, questions(3)[1:])) == ["error", "deferred"]
    released.set()
    wait_until(lambda: len(openai.requests) >= 2)
    assert len(openai.requests) == 2


def test_a_request_that_may_have_been_billed_is_repeated_only_when_told(tmp_path, openai):
    released = threading.Event()
    openai.reply = lambda call: released.wait() and "late"
    root = configure(tmp_path, openai.entry(**PRICED, timeout_s=0.1))
    for _ in range(2):
        (reply,) = asked(root, questions(1))
    released.set()
    wait_until(lambda: openai.requests)
    assert ("--retry-failed" in reply.reason, len(openai.requests), spent_usd(Project(root))) == (True, 1, 2)
    configure(root, openai.entry(**PRICED))
    assert statuses(asked(root, questions(1), retry_failed=True)) == ["ok"]


def test_a_free_server_runs_on_an_empty_budget(tmp_path, openai):
    root = configure(tmp_path, openai.entry(price={"input": 0, "output": 0}), budget_usd=0)
    assert statuses(asked(root, questions(2))) == ["ok", "ok"]


def test_pending_batches_hold_their_ceiling_until_they_are_collected(tmp_path, openai):
    root = configure(tmp_path, openai.entry(**PRICED, batch=True), budget_usd=4.5)
    for _ in range(2):
        assert Counter(statuses(asked(root, questions(9)))) == {"pending": 4, "deferred": 5}
    assert reserved_usd(Project(root)) == 4
    openai.finish()
    assert Counter(statuses(asked(root, questions(9)))) == {"ok": 4, "pending": 2, "deferred": 3}
    assert spent_usd(Project(root)) == 2


def test_replies_without_a_price_count_once_there_is_one(tmp_path, openai):
    asked(configure(tmp_path, openai.entry(max_tokens=20)), questions(4))
    refresh_spending(tmp_path)
    assert {row.cost_usd for row in stored(tmp_path, SPENDING)} == {None}

    root = configure(tmp_path, openai.entry(**PRICED), budget_usd=5)
    assert statuses(asked(root, questions(5)))[-1] == "deferred"
    refresh_spending(root)
    assert [row.cost_usd for row in stored(root, SPENDING)] == [1] * 4

    refresh_spending(write_project(root, sources={}, budget_usd=5))
    assert "leaves out 4 replies" in stored(root, PROBLEMS)[0].message


def test_a_server_that_reports_no_usage_is_not_free(tmp_path, openai):
    openai.reply = lambda call: Answer("x" * 40, input_tokens=0, output_tokens=0)
    asked(configure(tmp_path, openai.entry(**PRICED)), questions(1))
    refresh_spending(tmp_path)
    (row,) = stored(tmp_path, SPENDING)
    assert (row.tokens_estimated, row.output_tokens, row.cost_usd) == (True, 10, 1)


def test_spending_follows_the_journal_and_reports_its_damage(tmp_path, openai):
    root = configure(tmp_path, openai.entry(**PRICED, concurrency=1))
    assert refresh_spending(root) == 1 and stored(root, SPENDING) == []
    replies = asked(root, questions(3))
    assert refresh_spending(root) == 1
    rows = stored(root, SPENDING)
    assert [row.request_key for row in rows] == [reply.key for reply in replies]
    described = {(r.stage, r.model, r.provider_model, r.source, r.input_tokens, r.batch) for r in rows}
    assert described == {("predictions", "m", "test-model", "src", 100, False)}

    open_journal(Project(root)).merge(above=0)
    assert refresh_spending(root) == 0

    (segment,) = (root / "lake" / SEGMENTS).iterdir()
    segment.write_bytes(segment.read_bytes()[:-9])
    asked(root, questions(3))
    refresh_spending(root)
    assert len(openai.calls) == 4 and "lost 1 of its replies" in stored(root, PROBLEMS)[0].message
