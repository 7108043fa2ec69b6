"""The estimate before a run, and what a run may not do without consent."""

import io
import shutil
import sys

import pytest

from drivebench_pipeline import project as projects
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.base import HostedProvider
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.commands import (
    SOURCES,
    all_rows,
    drivebench,
    model_or_judge,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.loopback import Answer
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.reviews import asked_about, write_review

CHEAP, DEAR = {"input": 1, "output": 2}, {"input": 1, "output": 50_000}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def server():
    with OpenAIServer(model_or_judge) as started:
        yield started


def entry(server, **settings):
    return server.entry(preset="text_only", tasks=["qa"], **settings)


def on_a_release(root, model, **config):
    if not (root / "bench").exists():
        tiny_benchmark.write_sample(root, images=False)
    sources = {"bench": {"kind": "causaldrivebench", "path": "bench"}}
    return write_project(root, sources=sources, models={"m": model}, **config)


def test_a_first_run_is_priced_once_its_questions_exist_and_asks_above_five_dollars(
    tmp_path, server, monkeypatch
):
    root = synthetic_project(tmp_path, [0], models={"m": entry(server, price=DEAR)})
    refused = drivebench(root, "run", "--until", "predictions")
    assert (refused.status, server.requests) == (2, [])
    assert "Estimated cost: $" in refused.out and "more than $5" in refused.err and "--yes" in refused.err

    monkeypatch.setattr(sys, "stdin", Terminal("n\ny\n"))
    assert (drivebench(root, "run", "--until", "predictions").status, server.requests) == (2, [])
    assert drivebench(root, "run", "--until", "predictions").status == 0
    assert len(server.calls) == len(stored(root, QA))


def test_a_cheap_run_shows_its_estimate_and_goes_on_and_yes_lets_a_dear_one(tmp_path, server):
    cheap = drivebench(on_a_release(tmp_path, entry(server, price=CHEAP)), "run", "--until", "predictions")
    assert cheap.status == 0 and cheap.out.index("Estimated cost: $0.00") < cheap.out.rindex("predictions")
    n_cheap = len(server.calls)
    on_a_release(tmp_path, entry(server, price=DEAR, temperature=1))
    dear = drivebench(tmp_path, "run", "--until", "predictions", "--yes")
    assert (dear.status, len(server.calls)) == (0, 2 * n_cheap) and "Estimated cost: $" in dear.out


@pytest.mark.parametrize(("config", "options"), [({"budget_usd": 1e6}, {}), ({}, {"max_cost_usd": 1e6})])
def test_a_limit_is_consent(tmp_path, server, config, options):
    run_pipeline(on_a_release(tmp_path, entry(server, price=DEAR), **config), **options)
    assert server.calls


def test_a_dear_judge_is_priced_before_the_model_is_asked(tmp_path, server):
    root = on_a_release(tmp_path, entry(server, price=CHEAP), judge=entry(server, price=DEAR))
    with pytest.raises(InputError, match=r"more than \$5"):
        run_pipeline(root)
    assert not server.requests


def test_a_dear_author_is_priced_before_any_graph_is_asked_for(tmp_path, server):
    root = synthetic_project(tmp_path, [0], images=True, author=server.entry(price=DEAR))
    with pytest.raises(InputError, match=r"more than \$5"):
        run_pipeline(root)
    assert not server.requests


def test_without_a_price_only_a_providers_model_needs_consent(tmp_path, server, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No price is known for m"):
        patch.setattr(HostedProvider, "is_billed", True)
        run_pipeline(on_a_release(tmp_path, entry(server)))
    assert not server.requests
    run_pipeline(tmp_path)
    assert server.calls


def test_a_run_whose_estimate_was_too_low_stops_at_five_dollars_and_the_next_knows_better(tmp_path, server):
    server.reply = lambda call: Answer("Answer: Yes", output_tokens=4000)
    model = entry(server, price={"input": 0, "output": 500}, concurrency=1)
    root = synthetic_project(tmp_path, [0], models={"m": model})
    run_pipeline(root)
    assert 3 == len(server.calls) < len(stored(root, QA))
    assert sql(root, "SELECT count(*) FROM problems WHERE message LIKE '%without consent%'") == [(1,)]
    with pytest.raises(InputError, match=r"more than \$5"):
        run_pipeline(root)


def test_a_prompt_that_an_upgrade_changed_is_paid_for_only_with_yes(tmp_path, server, monkeypatch):
    root = on_a_release(tmp_path / "study", entry(server, price=CHEAP), budget_usd=100)
    run_pipeline(root)
    n_paid, rows = len(server.calls), all_rows(root)
    upgraded = shutil.copytree(projects.PACKAGED_PROMPTS, tmp_path / "packaged")
    question = (upgraded / "question.md").read_text()
    (upgraded / "question.md").write_text(f"Take care. {question}")
    monkeypatch.setattr(projects, "PACKAGED_PROMPTS", upgraded)

    with pytest.raises(InputError, match=f"m would be paid again for {n_paid} answers .* upgraded"):
        run_pipeline(root, max_cost_usd=100)
    assert (len(server.calls), all_rows(root)) == (n_paid, rows)
    run_pipeline(root, may_request=False)  # As the sensor would.
    with pytest.raises(InputError, match="paid again"):
        run_pipeline(root)
    run_pipeline(root, yes=True)

    (root / "prompts").mkdir()
    (root / "prompts" / "question.md").write_text(f"The user's own edit needs no consent. {question}")
    run_pipeline(root)
    assert len(server.calls) == 3 * n_paid


def test_another_address_is_paid_for_only_with_yes_and_the_advice_keeps_the_answers(tmp_path, server):
    run_pipeline(on_a_release(tmp_path, entry(server, price=CHEAP)))
    server.requests.clear()
    moved = entry(server, price=CHEAP, base_url=f"{server.origin}/gateway/v1")
    for _ in range(2):
        with pytest.raises(InputError, match="its address changed") as refusal:
            run_pipeline(on_a_release(tmp_path, moved, budget_usd=100))
    label = str(refusal.value).partition("`server: ")[2].partition("`")[0]
    run_pipeline(on_a_release(tmp_path, moved | {"server": label}))
    assert not [request for request in server.requests if request.method == "POST"]


def test_a_renamed_source_does_not_let_a_rejected_sample_back_in(tmp_path, server):
    models = {"m": entry(server, price=CHEAP)}
    root = synthetic_project(tmp_path, [0], models=models)
    run_pipeline(root, models=["random"])
    write_review(root, "toy", asked_about(root), verdict="reject")
    run_pipeline(root)
    n_paid, rows = len(server.calls), all_rows(root)

    write_project(root, sources={"drives": SOURCES["toy"]}, models=models, budget_usd=100)
    doctor, refused = drivebench(root, "doctor"), drivebench(root, "run")
    assert doctor.status == 1 and "Move them to reviews/drives" in doctor.out
    assert refused.status == 2 and "move reviews/toy to reviews/drives" in refused.err
    assert all_rows(root) == rows

    (root / "reviews" / "toy").rename(root / "reviews" / "drives")
    assert drivebench(root, "doctor").status == 0
    assert drivebench(root, "run", "--until", "predictions").status == 0
    assert len(server.calls) == n_paid
