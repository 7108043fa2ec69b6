"""Known weaknesses of CausalDriveBench's scorer: `strict` has none, and `upstream` reproduces some."""

import json

import pytest

from drivebench_pipeline.benchmarks.causal.upstream import extract
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.tables import ADE_CAP_M, LEADERBOARD, SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline_tests.evaluation.scored import (
    TRUE_COUNTERFACTUAL,
    TRUE_PATH,
    published_project,
    reply,
    rows_of,
    scene,
    score,
)
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline
from drivebench_pipeline_tests.support.projects import stored
from drivebench_pipeline_tests.support.tiny_benchmark import OPTIONS, QUESTIONS, SCENE, question

REPLIES = [
    reply("CaI1", "B"),
    reply("CR1", "It is hard to say."),
    reply("DQ1", "No"),
    reply("DQ1", "No"),
    reply("traj_BTE", trajectory_text(TRUE_PATH[:1])),
    reply("traj_CTE_CR1", trajectory_text(TRUE_COUNTERFACTUAL, "No")),
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The same replies under each protocol. `CI1` has none, and `DQ1` two."""
    return [
        score(tmp_path_factory.mktemp(protocol), {"m": REPLIES}, protocol=protocol)
        for protocol in ("strict", "upstream")
    ]


def run_report(root):
    assert drivebench(root, "export", "--format", "upstream", "--model", "m").status == 0
    [path] = (root / "exports").glob("upstream/*/*/report.json")
    return json.loads(path.read_bytes())


def test_label_skew_is_shown_beside_every_result(tmp_path):
    questions = {"active": [question(f"CR{n}", f"Case {n}?", "No" if n else "Yes") for n in range(5)]}
    score(tmp_path, {"m": [reply(f"CR{n}", "No") for n in range(5)]}, {SCENE: questions})
    [row] = rows_of(tmp_path, LEADERBOARD)
    assert (row.accuracy, row.constant_accuracy, row.balanced_accuracy, row.chance) == (0.8, 0.8, 0.5, 0.5)
    assert (row.beats_blind_baselines, row.favoured_answer, row.answer_bias) == (False, "No", 0.2)
    assert rows_of(tmp_path, LEADERBOARD, "most_frequent")[0].accuracy == 0.8


def test_thinking_does_not_override_the_answer():
    response = "<think>There is no signal here.</think> Answer: Yes"
    assert (read_answer(response, "binary"), extract(response, "binary")) == ("Yes", "No")


@pytest.mark.parametrize(
    ("response", "answer_format", "ours", "theirs"),
    [
        ("ERROR: [Errno 2] No such file", "binary", None, "No"),
        ("A pedestrian is crossing, so C", "mcq", "C", "A"),
        ("The answer is a pedestrian (C)", "mcq", "C", "A"),
        ("Format: Answer: Yes or No", "binary", None, "Yes"),
        ("Format: Answer: A, B, C, or D", "mcq", None, "A"),
        ("Answer: A. Wait, no. Answer: D", "mcq", "D", "A"),
    ],
)
def test_extraction_is_not_loose(response, answer_format, ours, theirs):
    assert (read_answer(response, answer_format, OPTIONS), extract(response, answer_format)) == (ours, theirs)


def test_an_unread_binary_answer_is_no_true_negative(both):
    strict, upstream = (run_report(root)["metrics"]["binary_metrics"] for root in both)
    assert (strict["n"], strict["tn"], strict["fn"], strict["accuracy"]) == (3, 1, 1, 0.3333)
    assert (upstream["n"], upstream["tn"], upstream["accuracy"]) == (3, 3, 1.0)


def test_the_benchmark_fixes_the_denominator(both):
    [strict], [upstream] = (rows_of(root, LEADERBOARD) for root in both)
    assert (strict.n, strict.n_correct, strict.n_missing, strict.n_unparsed) == (4, 2, 1, 1)
    assert (upstream.n, upstream.n_correct, upstream.n_missing) == (4, 3, 1)
    assert [len(rows_of(root, SCORES)) for root in both] == [4, 4]


@pytest.mark.parametrize(
    ("protocol", "categories", "n_correct"), [("strict", {"CR", "NI"}, 2), ("upstream", {"Q"}, 1)]
)
def test_categories_are_stated_ones_and_colliding_ids_both_count(tmp_path, protocol, categories, n_correct):
    questions = {
        "active": [question("Q1", "Is it the van?", "Yes", category="CR")],
        "distractor": [question("Q1", "Is it the tree?", "No", category="NI")],
    }
    replies = [reply("Q1", "Yes", qa_type="ladder"), reply("Q1", "No", qa_type="distractor")]
    scores = rows_of(score(tmp_path, {"m": replies}, {SCENE: questions}, protocol=protocol), SCORES)
    assert ({row.category for row in scores}, sum(row.correct for row in scores)) == (categories, n_correct)


def test_new_outputs_give_new_reports(tmp_path):
    before = run_report(score(tmp_path, {"m": [reply("CaI1", "A")]}))
    (tmp_path / "0.jsonl").write_text(json.dumps(reply("CaI1", "B")))
    stale = run_report(tmp_path)
    run_pipeline(tmp_path)
    reports = before, stale, run_report(tmp_path)
    assert [(r["metrics"]["overall"]["correct"], r["partial"]) for r in reports] == [
        (0, False),
        (0, True),
        (1, False),
    ]


def test_one_accurate_point_is_no_good_trajectory(both):
    strict, upstream = (next(r for r in rows_of(root, TRAJECTORY_SCORES) if r.task == "bte") for root in both)
    assert (strict.status, strict.ade_m, strict.grade) == ("unparsed", None, None)
    assert (upstream.ade_m, upstream.grade) == (0, "EXCELLENT")
    assert strict.penalised_ade_m == upstream.penalised_ade_m == ADE_CAP_M


def test_a_counterfactual_records_its_frame_and_its_answer_is_scored(both):
    row = next(row for row in rows_of(both[0], TRAJECTORY_SCORES) if row.task == "cte")
    assert (row.frame, row.predicted, row.correct) == ("T=-1.5", "No", False)


def test_every_score_records_its_preset(tmp_path):
    score(tmp_path, {"m": REPLIES}, entries={"m": {"preset": "doe"}})
    tables = SCORES, TRAJECTORY_SCORES, LEADERBOARD
    assert {row.preset for table in tables for row in rows_of(tmp_path, table)} == {"doe"}


def test_subsets_are_seeded_and_problems_fail_the_run(tmp_path):
    scenes = {scene(n): QUESTIONS for n in range(6)} | {SCENE: {"active": [question("CR1", "Well?", "Z")]}}
    score(tmp_path, {"m": [reply("CaI1", "B", scene(0))]}, scenes)
    two, again, three = (
        catalog(Project(tmp_path, RunOptions(limit=n))).scenes_in_scope("bench") for n in (2, 2, 3)
    )
    assert two == again < three
    assert drivebench(tmp_path, "run").status == 1


def test_an_either_or_question_keyed_no_is_reported(tmp_path, shared_data):
    problems = stored(published_project(tmp_path, shared_data), PROBLEMS)
    assert any(p.item == "nuscenes-scene-0072/SAMPLED_1/NI1" and "either/or" in p.message for p in problems)
