"""`edition-1.tar.xz` is one synthetic drive as commit 97fa385 left it, with a priced model's answers to the
questions that were built then.
"""

import re
import shlex
import tarfile
from pathlib import Path

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.summary import unfinished_now
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, model_or_judge, run_pipeline, sql
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

ANSWERS = "SELECT sample_id, question_id, predicted, correct FROM scores WHERE model = 'm' AND source = '{}'"


@pytest.fixture
def server():
    with OpenAIServer(model_or_judge) as started:
        yield started


@pytest.fixture
def root(tmp_path, server, monkeypatch):
    with tarfile.open(Path(__file__).with_name("edition-1.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    config = tmp_path / "project" / "drivebench.yaml"
    config.write_text(re.sub(r"http://127\.0\.0\.1:\d+", server.origin, config.read_text()) + "budget_usd: 9")
    monkeypatch.chdir(config.parent)
    return config.parent


def test_without_consent_nothing_is_lost_or_outdated(root, server):
    rows = all_rows(root)
    refused = drivebench(root, "run", "--until", "qa", "--max-cost", "9")
    assert refused.status == 2 and "Estimated cost: $" in refused.out and "--yes" in refused.err
    with pytest.raises(InputError, match="until you agree"):
        run_pipeline(root, may_request=False)  # As the daily schedule would.
    assert (all_rows(root), server.calls) == (rows, [])
    assert "interrupted" not in drivebench(root, "doctor").out
    with Project(root) as project:
        assert (unfinished_now(project, "toy"), partly_judged(project, "toy")) == ([], set())


def test_the_advice_keeps_the_old_edition_at_no_cost_and_yes_builds_the_new(root, server):
    answers, questions = sorted(sql(root, ANSWERS.format("toy"))), set(sql(root, "SELECT question FROM qa"))
    command, entry = re.findall(r"^  (.*)", drivebench(root, "run").err, re.MULTILINE)
    assert drivebench(root, *shlex.split(command)[1:]).status == 0
    config = root / "drivebench.yaml"
    config.write_text(config.read_text().replace("sources:\n", f"sources:\n  {entry}\n", 1))
    run_pipeline(root, sources=["toy-old"])
    assert not server.calls

    run_pipeline(root, yes=True)
    assert sorted(sql(root, ANSWERS.format("toy-old"))) == answers
    assert server.calls and questions.isdisjoint(sql(root, "SELECT question FROM qa WHERE source = 'toy'"))
