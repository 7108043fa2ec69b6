import json

import pytest
from playwright.sync_api import expect

from drivebench_pipeline.audits.questions.answers import load_answers
from drivebench_pipeline.audits.questions.costs import audited_model
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, run_pipeline, sql


def costs(root, model, where="dimension = 'overall'"):
    rows = sql(root, f"SELECT fault, cost, finding FROM fault_costs WHERE model = '{model}' AND {where}")
    return {fault: (cost, finding) for fault, cost, finding in rows}


def test_a_model_that_answers_from_pixels_is_hurt_by_blinding_and_by_masking_the_cause(audited):
    found = costs(audited.root, "pixels")
    assert found["no_images"] == found["cause_masked"] == (0.5, "positive")
    assert found["other_scene"][1] == "positive"
    assert found["distractor_masked"] == (0, "negligible")
    assert found["options_shuffled"][0] == 0
    assert costs(audited.root, "pixels", "value = 'CaI'")["cause_masked"] == (1, "positive")
    assert costs(audited.root, "pixels", "value = 'CR'")["cause_masked"][0] == 0
    contrasts = "SELECT model, difference, finding FROM mask_contrasts WHERE dimension = 'overall' ORDER BY 1"
    assert sql(audited.root, contrasts)[1:] == [("pixels", 0.5, "positive"), ("text", 0, "negligible")]


def test_a_model_that_answers_from_text_is_exposed_as_blind(audited):
    assert sql(
        audited.root, "SELECT model, sight, accuracy, blind_accuracy FROM audited_models ORDER BY 1"
    ) == [
        ("more_pixels", "sees", 1, 0.5),
        ("pixels", "sees", 1, 0.5),
        ("text", "blind", 0.625, 0.625),
    ]


def test_a_model_that_is_never_right_is_not_called_blind(audited):
    answers = next(found for found in load_answers(Project(audited.root), "bench") if found.model == "text")
    for case in answers.cases:
        for repeats in case.scores.values():
            for score in repeats.values():
                score["correct"] = False
    row = audited_model(answers, partial=False)
    assert (row.n, row.accuracy, row.sight) == (24, 0, "unclear")


def test_an_option_that_only_moved_is_the_same_answer(audited):
    shuffled = "SELECT n, answers_changed FROM fault_costs WHERE fault = 'options_shuffled' AND value IS NULL"
    assert sql(audited.root, shuffled) == [(12, 0)] * 3


def test_questions_that_give_the_answer_away_are_answerable_blind_and_the_others_discriminate(audited):
    groups = "SELECT category, answerable_blind, in_subset, count(*) FROM audited_questions GROUP BY ALL"
    assert sorted(sql(audited.root, groups)) == [("CR", True, False, 12), ("CaI", False, True, 12)]


def test_the_subset_is_validated_on_a_model_that_did_not_choose_it_and_blind_models_have_no_vote(audited):
    rows = sql(
        audited.root, "SELECT model, chosen_by, is_exported, finding FROM subset_validations ORDER BY 1"
    )
    assert rows == [
        ("more_pixels", ["pixels"], True, "positive"),
        ("pixels", ["more_pixels"], False, "positive"),
        ("text", ["pixels", "more_pixels"], False, "negligible"),
    ]


def test_the_one_verdict_engine_judges_every_question(audited):
    verdicts = "SELECT fault, verdict, actor, count(*) FROM audit_verdicts WHERE subject = '{}' GROUP BY ALL"
    assert {
        ("cause_masked", "caught", "car_1", 12),
        ("cause_masked", "missed", None, 12),
        ("frozen_history", "not_delivered", None, 24),
    } < set(sql(audited.root, verdicts.format("pixels")))
    assert ("no_images", "set_aside", None, 9) in sql(audited.root, verdicts.format("text"))


def test_an_audit_changes_no_score_and_a_second_run_does_nothing(audited):
    after = all_rows(audited.root)
    changed = {name for name, rows in audited.rows_before.items() if rows != after[name]}
    own = {name for name in changed if not audited.rows_before[name]}
    assert changed - own == {"predictions"}
    assert "variant_scores" in own
    assert "consistency" not in own
    assert not run_pipeline(audited.root)


def test_the_export_holds_the_subset_and_says_how_it_was_validated(audited, tmp_path):
    assert drivebench(audited.root, "export", "--format", "subset", "--out", tmp_path).status == 0
    folder = tmp_path / "question_audit" / "bench"
    questions = [json.loads(line) for line in (folder / "subset.jsonl").read_text().splitlines()]
    assert [question["question_id"] for question in questions] == ["CaI1"] * 12
    assert "It is validated on more_pixels, which did not choose it." in (folder / "README.md").read_text()
    assert len((folder / "audited_questions.csv").read_text().splitlines()) == 25


@pytest.mark.browser
def test_the_report_shows_the_costs_and_the_matrix(audited):
    index, errors = write_report(Project(audited.root), images=False).index.as_uri(), []
    with browser_page() as page:
        page.on("pageerror", errors.append)
        page.goto(f"{index}#/question-audit?model=pixels")
        row = page.locator("section", has_text="What each fault costs").locator("tr", has_text="cause masked")
        expect(row).to_contain_text("hurts")
        expect(row).to_contain_text("+50.0")
        page.get_by_role("link", name="in the subset that discriminates").click()
        expect(page.get_by_text("12 questions, sorted by the faults that they catch.")).to_be_visible()
        page.get_by_role("link", name="What colour holds you back?").first.click()
        expect(page.get_by_text("D) It is yellow", exact=True)).to_be_visible()
    assert errors == []
