"""Invented twins and stored answers, against counts made here."""

import json
import random
import re

import pytest

from drivebench_pipeline.construction.balancing.stages import QaStage
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.engine.stage import Result
from drivebench_pipeline.evaluation.tables import BREAKDOWNS, COMPARISONS, LEADERBOARD
from drivebench_pipeline_tests.evaluation.scored import reply, rows_of, scene, score
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, sql
from drivebench_pipeline_tests.support.tiny_benchmark import question
from drivebench_pipeline_tests.support.twins import twins

N_SCENES = 12
QUESTIONS = list(twins(N_SCENES, telling=0.8))
PAIRS = list(zip(QUESTIONS[::2], QUESTIONS[1::2], strict=True))
RANDOM = random.Random(1)
ANSWERS = {
    "m": {q.question_key: RANDOM.choice([q.correct_answer] * 3 + ["Yes"]) for q in QUESTIONS[1:]},
    "told": {q.question_key: "Yes" if "car" in q.question_in_words else "No" for q in QUESTIONS},
}


def pair_accuracy(model):
    answers = ANSWERS[model]
    return sum(all(answers.get(q.question_key) == q.correct_answer for q in p) for p in PAIRS) / len(PAIRS)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    def invented(stage, inputs, unit):
        return Result(unit.key, {QA: [q for q in QUESTIONS if q.sample_key == unit.key]})

    replies = {
        model: [reply(question_id, text, scene_id) for (scene_id, _, question_id), text in answers.items()]
        for model, answers in ANSWERS.items()
    }
    scenes = {scene(n): {"active": [question("Q1", "Is it?")]} for n in range(N_SCENES)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(QaStage, "compute_one", invented)
        presets = {"m": {"preset": "blind"}, "told": {"preset": "text_only"}}
        return score(tmp_path_factory.mktemp("twins"), replies, scenes, presets)


def test_a_pair_needs_both_twins_right_and_a_missing_answer_spoils_it(root):
    [row], [constant] = (rows_of(root, LEADERBOARD, model) for model in ("m", "most_frequent"))
    assert (row.n_pairs, row.pair_accuracy) == (len(PAIRS), pair_accuracy("m"))
    assert row.pair_ci_low < row.pair_accuracy < row.pair_ci_high
    assert (constant.accuracy, constant.pair_accuracy) == (0.5, 0)


def test_models_are_compared_on_pairs(root):
    [row] = [row for row in rows_of(root, COMPARISONS) if row.versus == "told"]
    assert row.pair_difference == pytest.approx(pair_accuracy("m") - pair_accuracy("told"))
    assert row.pair_ci_low < row.pair_difference < row.pair_ci_high


def test_scores_are_broken_down_by_subject_and_speed_and_a_pair_counts_where_both_twins_are(root):
    groups = {(row.dimension, row.value): row for row in rows_of(root, BREAKDOWNS)}
    buses = [q for q in QUESTIONS if q.marks[0].element_class == "bus"]
    n_right = sum(ANSWERS["m"][q.question_key] == q.correct_answer for q in buses)
    for group in (("subject_class", "bus"), ("distance", "40 m or more")):
        assert (groups[group].n, groups[group].n_correct, groups[group].n_pairs) == (len(buses), n_right, 0)
    assert groups["ego_speed", "4 to 8 m/s"].pair_accuracy == pair_accuracy("m")


def test_position_only_stands_beside_the_leaderboard_and_what_it_fails_is_a_group(root):
    """Here the places tell just what the words do."""
    [told] = rows_of(root, LEADERBOARD, "told")
    assert told.position_only_accuracy == pytest.approx(told.accuracy, abs=0.1)
    [(checked,)] = sql(root, "SELECT value FROM benchmark_checks WHERE name = 'position_only'")
    assert checked == pytest.approx(told.position_only_accuracy)
    groups = {row.value: row for row in rows_of(root, BREAKDOWNS, "told") if row.dimension == "position_only"}
    assert groups["failed"].n == round(len(QUESTIONS) * (1 - checked))
    assert groups["failed"].accuracy < 0.5 < 0.9 < groups["solved"].accuracy


def test_the_terminal_and_a_papers_table_show_pairs_position_only_and_who_was_asked_in_words(root):
    assert drivebench(root, "export", "--format", "markdown").status == 0
    paper = (root / "exports" / "markdown" / "bench" / "leaderboard.md").read_text()
    for text in (drivebench(root, "run", "--tables").out, paper):
        [line] = (line for line in text.splitlines() if re.match(r"[ |]*\d[ |]+m ", line))
        assert "by marks" in line and f"{100 * pair_accuracy('m'):.1f}" in line
        assert "Asked in words: told." in text and "position_only, a classifier that knows only" in text


def test_a_run_folders_report_has_the_pair_accuracy(root):
    assert drivebench(root, "export", "--format", "upstream").status == 0
    report = json.loads(next(root.glob("exports/upstream/bench/blind_m_*/report.json")).read_bytes())
    assert (report["n_pairs"], report["pair_accuracy"]) == (len(PAIRS), round(pair_accuracy("m"), 4))


@pytest.mark.browser
def test_the_report_shows_them_too(root):
    drivebench(root, "report", "--no-images")
    index, shown = (root / "report" / "index.html").as_uri(), f"{100 * pair_accuracy('m'):.1f}"
    with browser_page() as page:
        page.goto(index)
        assert "told was asked in words" in page.inner_text(".findings")
        page.locator("tr:has(.model :text-is('m'))").get_by_role("link", name=shown).click()
        assert f"of {len(PAIRS)} pairs, {shown}" in page.inner_text(".totals")
        page.goto(f"{index}#/breakdowns")
        page.get_by_label("Measure").select_option("pairs")
        cell = page.locator("section:has(h2:text-is('Ego speed')) tr:has(.model :text-is('m')) .heat a")
        assert cell.get_attribute("title").startswith(
            f"{pair_accuracy('m') * len(PAIRS):.0f} of {len(PAIRS)};"
        )
        page.goto(index)
        page.get_by_role("link", name="See the questions that it fails").click()
        [(n_failed,)] = sql(root, "SELECT count(*) FROM question_groups WHERE position_only = 'failed'")
        assert page.inner_text(".totals h2") == f"{n_failed} questions"
