"""Bundles, between two projects on a small synthetic release."""

import json
import shutil

import pytest

from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import QUESTIONS, configure, question, write_sample

PLUG_IN = "def model(request):\n    return 'Answer: No'\n"
SCORES = "SELECT question_id, predicted, correct, preset FROM scores WHERE model = 'm' ORDER BY ALL"
REWORDED = QUESTIONS | {"distractor": [question("CI1", "Does the bush matter?")]}


@pytest.fixture(scope="module")
def sender(tmp_path_factory):
    root = tmp_path_factory.mktemp("sender")
    write_sample(root)
    (root / "no.py").write_text(PLUG_IN)
    tags = {"step": 5, "weights": str(root / "weights.pt")}
    run_pipeline(
        configure(root, m={"kind": "python", "model": "no.py:model", "preset": "text_only", "tags": tags})
    )
    assert drivebench(root, "bundle", "m*", "--out", root / "m.bundle").status == 0
    return root


def receiver(root, questions=QUESTIONS):
    write_sample(root, questions=questions)
    run_pipeline(write_project(root, sources={"mine": {"kind": "causaldrivebench", "path": "bench"}}))
    return root


def test_a_bundle_scores_alike_elsewhere_and_is_partial_once_the_questions_change(sender, tmp_path):
    text = (sender / "m.bundle").read_text()
    assert str(sender.parent) not in text and "no.py" not in text and "Does the van" not in text
    root = receiver(tmp_path)
    assert "Added models.m (bundle)" in drivebench(root, "add", sender / "m.bundle").out
    assert "Already there" in drivebench(root, "add", sender / "m.bundle").out
    run_pipeline(root)
    assert sql(root, SCORES) == sql(sender, SCORES) and len(sql(root, SCORES)) == 4
    standing = "SELECT partial, n_correct FROM leaderboard WHERE model = 'm'"
    assert sql(root, standing) == [(False, 2)]
    write_sample(root, questions=REWORDED)
    run_pipeline(root)
    assert sql(root, standing) == [(True, 1)]
    refused = drivebench(root, "bundle", "m", "--out", root / "again.bundle")
    assert refused.status == 2 and "partial" in refused.err


def test_another_benchmark_is_refused_with_the_differences(sender, tmp_path):
    dormant = [question("DQ1", "Does the van matter?", "Yes", spatial_context="The van is parked.")]
    root = receiver(tmp_path, REWORDED | {"dormant": [*dormant, question("DQ2", "Does the bus matter?")]})
    ran = drivebench(root, "add", sender / "m.bundle")
    assert ran.status == 2 and "models" not in (root / "drivebench.yaml").read_text()
    for words in ("1 task only here", "1 task with other words", "1 task with another right answer", "DQ2"):
        assert words in ran.err


def rows(bundle):
    return next(iter(bundle["models"]["m"]["predictions"].values()))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda b: b.update(drivebench_bundle=2), "Upgrade"),
        (lambda b: b.update(benchmarks={}), "does not say"),
        (lambda b: b["models"]["m"].update(kind="command"), "not a complete bundle"),
        (lambda b: rows(b).append(rows(b)[0]), "unique_key"),
        (lambda b: rows(b)[0].pop("response"), "response_matches_status"),
        (lambda b: b["models"].update(random=b["models"]["m"]), "taken"),
        (lambda b: b["models"].update({"a\nb": b["models"]["m"]}), "Error"),
    ],
)
def test_an_edited_bundle_is_refused_whole(sender, tmp_path, edit, words):
    root = configure(shutil.copytree(sender, tmp_path / "copy"))
    before, bundle = (root / "drivebench.yaml").read_text(), json.loads((root / "m.bundle").read_text())
    edit(bundle)
    (root / "m.bundle").write_text(json.dumps(bundle))
    ran = drivebench(root, "add", root / "m.bundle")
    assert ran.status == 2 and words in ran.err and (root / "drivebench.yaml").read_text() == before
