"""A table of the user's own questions, from the file to the leaderboard."""

import csv
import json
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.benchmarks.questions import QuestionsEntry
from drivebench_pipeline.benchmarks.questions.benchmark import read_number
from drivebench_pipeline.benchmarks.questions.source import TableSource
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation import export
from drivebench_pipeline.evaluation.display import printed_tables
from drivebench_pipeline.evaluation.summaries.trial import trial_scores, trial_tables
from drivebench_pipeline.pipeline.add import add_paths
from drivebench_pipeline.pipeline.diff import diff
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import paint

COLUMNS = ("id", "question", "answer", "A", "B", "image", "weather")
ROWS = [
    (1, "Is the light red?", "Yes", None, None, "p/a.jpg", "rain"),
    (2, "Which way?", "Right", "Left", "Right", "p/a.jpg", "rain"),
    (3, "How far is the van, in metres?", "12.5", None, None, "p/a.jpg; p/b.jpg", "sun"),
    (4, "How many cars are there?", "3", None, None, "p/b.jpg", "sun"),
    (5, "Why stop?", "A child is crossing.", None, None, "p/b.jpg", "sun"),
    (6, "What is ahead?", "A bus.", None, None, None, None),
]
RESPONSES = ["Yes.", "A", "It is about 13 m away.", "Four", "Someone young is on the road.", "A tree."]
SOURCES = {"own": {"kind": "questions", "path": "q.csv", "tolerance": 0.5}}


def write_table(folder, rows=ROWS, columns=COLUMNS):
    folder.mkdir(exist_ok=True)
    with (folder / "q.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return folder / "q.csv"


def opened(file, images=None, **keys):
    return TableSource(QuestionsEntry(kind="questions", path="", **keys), file, images or file.parent)


def errors_of(source):
    return [p.message for scene in source.scenes.values() for p in scene.problems if p.severity == "error"]


def project_with_outputs(root, **config):
    write_table(root)
    pd.DataFrame(ROWS, columns=COLUMNS).assign(prediction=RESPONSES).to_csv(root / "m.csv")
    return write_project(root, sources=SOURCES, models={"m": {"kind": "outputs", "path": "m.csv"}}, **config)


def test_free_text_is_unscored_without_a_judge_and_graded_by_one(tmp_path):
    run_pipeline(project_with_outputs(tmp_path))
    scores = "SELECT status, predicted, correct FROM scores WHERE model = 'm' ORDER BY question_id"
    board = "SELECT n, n_correct, n_unscored FROM leaderboard WHERE model = 'm'"
    closed = [("ok", "Yes", True), ("ok", "A", False), ("ok", "13", True), ("ok", "4", False)]
    assert sql(tmp_path, scores) == [*closed, ("unscored", None, None), ("unscored", None, None)]
    assert sql(tmp_path, board) == [(4, 2, 2)]
    assert sql(tmp_path, "SELECT avg(correct::INT) FROM results WHERE model = 'm'") == [(0.5,)]
    assert any(
        "2 of 6 questions are unscored" in n
        for n in printed_tables(Project(tmp_path), "own")["leaderboard"].notes
    )

    def verdict(call):
        return json.dumps({"reasoning": "So.", "correct": "yes" if "child" in call.text else "no"})

    with OpenAIServer(reply=verdict) as judge:
        run_pipeline(project_with_outputs(tmp_path, judge=judge.entry()))
        assert not run_pipeline(tmp_path)
    assert len(judge.calls) == 2
    assert sql(tmp_path, scores)[4:] == [("ok", RESPONSES[4], True), ("ok", RESPONSES[5], False)]
    assert sql(tmp_path, board) == [(6, 3, 0)]
    [compared] = diff(Project(tmp_path), models=["m"])["comparisons"]
    assert compared["n"] == 4 and "only one side scores 2 further questions" in compared["notes"][0]
    assert sql(tmp_path, "SELECT DISTINCT n FROM leaderboard") == [(6,)]
    by_weather = "SELECT value, n, n_correct FROM breakdowns WHERE model = 'm' AND dimension = 'weather'"
    assert set(sql(tmp_path, by_weather)) == {("rain", 2, 1), ("sun", 3, 2), (None, 1, 0)}


def test_a_trial_and_every_table_and_figure_say_what_is_unscored(tmp_path, monkeypatch):
    project_with_outputs(tmp_path)
    write_table(tmp_path / "open", [(7, *ROWS[5][1:])])
    models = {"m": {"kind": "outputs", "path": "m.csv", "sources": ["own"], "title": "模型"}}
    sources = SOURCES | {"open": {"kind": "questions", "path": "open/q.csv"}}
    run_pipeline(write_project(tmp_path, sources=sources, models=models))
    with Project(tmp_path, RunOptions(questions=6)) as project:
        found = {(s.source, s.model): (s.n, s.n_unscored, s.accuracy) for s in trial_scores(project, STAGES)}
        [table] = trial_tables(project, STAGES)
    assert (found["own", "m"], found["open", "random"]) == ((4, 2, 0.5), (0, 1, None))
    assert "6 questions" in table.title and table.header[-1] == "Unscored"
    charts = []
    monkeypatch.setattr(export, "figure_files", lambda chart: charts.append(chart) or ())
    exported = drivebench(tmp_path, "export", "--format", "markdown", "--format", "figures")
    files = [tmp_path / "exports/markdown/all_sources.md", *tmp_path.glob("exports/markdown/own/*")]
    texts = [*(file.read_text() for file in files), *(" ".join(chart.notes) for chart in charts)]
    assert len(texts) == 5 and all("2 of 6 questions are unscored" in text for text in texts)
    assert "font lacks 型, 模" in exported.out + exported.err


def test_a_judge_without_a_verdict_makes_no_answer_wrong_and_two_judges_are_refused(tmp_path):
    with OpenAIServer(reply=lambda call: "Hard to say.") as judge:
        run_pipeline(project_with_outputs(tmp_path, judge=judge.entry()))
        assert sql(tmp_path, "SELECT n, n_unscored FROM leaderboard WHERE model = 'm'") == [(4, 2)]
        project_with_outputs(tmp_path, judges={"a": judge.entry(), "b": judge.entry(temperature=1)})
        with pytest.raises(InputError, match="several judges"):
            run_pipeline(tmp_path)


def test_a_model_is_shown_each_rows_pictures_and_is_audited_without_them(tmp_path):
    write_table(tmp_path)
    for number, name in enumerate("ab"):
        paint(tmp_path / "p" / f"{name}.jpg", 255 * number)
    with OpenAIServer(reply=lambda call: "Yes" if call.images else "No") as server:
        audit = {"models": ["m"], "faults": ["no_images"]}
        run_pipeline(
            write_project(tmp_path, sources=SOURCES, models={"m": server.entry()}, question_audit=audit)
        )
    shown = [max(len(call.images) for call in server.calls if row[1] in call.text) for row in ROWS]
    assert shown == [1, 1, 2, 1, 1, 0]
    assert not any("child" in call.text for call in server.calls)
    assert (
        sum("Why stop?" in call.text for call in server.calls) == 1
    )  # Nothing could score it under a fault.
    assert sql(tmp_path, "SELECT n, cost FROM fault_costs WHERE dimension = 'overall'") == [(4, 0.25)]
    assert sql(tmp_path, "SELECT n FROM benchmark_checks WHERE name = 'constant_answer'") == [(2,)]


def test_add_tells_questions_from_outputs_and_never_scores_the_key(tmp_path):
    project_with_outputs(tmp_path / "data")
    added = [add_paths(tmp_path, str(tmp_path / "data" / name))[0].kind for name in ("q.csv", "m.csv")]
    assert added == ["questions", "outputs"]
    write_project(tmp_path / "data", sources=SOURCES, models={"m": {"kind": "outputs", "path": "q.csv"}})
    with pytest.raises(InputError, match="holds no answer"):
        run_pipeline(tmp_path / "data")


@pytest.mark.parametrize(
    "save",
    [
        lambda rows, path: rows[::-1].to_csv(path / "t.csv", sep=";", encoding="utf-8-sig"),
        lambda rows, path: rows.rename(columns=lambda n: n if n == "weather" else n.upper()).to_excel(
            path / "t.xlsx", startrow=2
        ),
        lambda rows, path: rows.to_parquet(path / "t.parquet"),
        lambda rows, path: rows.to_json(path / "t.json"),
        lambda rows, path: rows.replace(
            {"Yes": True, "12.5": "12,50", "3": 3.0, "A bus.": "A\xa0bus.\0"}
        ).to_json(path / "t.jsonl", orient="records", lines=True),
        lambda rows, path: (
            rows.drop(columns=["A", "B"])
            .assign(
                options=[None, "['A. Left' 'B. Right']", *[None] * 4],
                image=rows["image"].str.replace("/", "\\"),
            )
            .to_csv(path / "t.tsv", sep="\t")
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, save):
    def contents(source):
        images = [s.record.images for scene in source.scenes.values() for s in scene.samples]
        return list(source.questions), images, source.groups

    save(pd.DataFrame(ROWS, columns=COLUMNS), tmp_path)
    assert contents(opened(next(tmp_path.glob("t.*")))) == contents(opened(write_table(tmp_path)))


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ((7, "Which?", "C", "Left", "Right", "", ""), "is none of its options"),
        ((7, "Which?", "A", "B", "A", "", ""), "could be A or B"),
        ((7, "How far?", "1,250", "", "", "", ""), "could be two numbers"),
        ((7, "Why?", "", "", "", "", ""), "has no answer"),
        ((1, "Again?", "No", "", "", "p/a.jpg", ""), "repeats the question or the id of line 2"),
        ((7, "Is it?", "No", "", "", "../secret.jpg", ""), "outside the folder"),
        ((7, "Is it?", "No", "", "", "/elsewhere/secret.jpg", ""), "outside the folder"),
        ((7, "Is it?", "No", "", "", "https://example.com/a.jpg", ""), "not the path of a file"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_kept(tmp_path, row, fault):
    source = opened(write_table(tmp_path, [*ROWS, row]))
    (message,) = errors_of(source)
    assert message.startswith("q.csv, line 8") and fault in message
    assert len(list(source.questions)) == len(ROWS)


def test_pictures_lie_outside_the_tables_folder_only_when_the_entry_says_so(tmp_path):
    file = write_table(tmp_path / "table", [(1, "Is it?", "No", "", "", "link.jpg", "")])
    paint(tmp_path / "secret.jpg", 0)
    (tmp_path / "table" / "link.jpg").symlink_to(tmp_path / "secret.jpg")
    (scene,) = opened(file).scenes.values()
    assert not opened(file).image_path(scene.samples[0].record.images[0]).exists()

    write_table(tmp_path / "table", [(1, "Is it?", "No", "", "", tmp_path / "secret.jpg", "")])
    (scene,) = (source := opened(file, images=tmp_path)).scenes.values()
    assert source.image_path(scene.samples[0].record.images[0]) == tmp_path / "secret.jpg"


def test_pictures_inside_a_parquet_file_are_refused_rather_than_dropped(tmp_path):
    pd.DataFrame({"question": ["Is it?"], "answer": ["No"], "image": [b"jpeg"]}).to_parquet(
        tmp_path / "q.parquet"
    )
    with pytest.raises(InputError, match="holds bytes"):
        opened(tmp_path / "q.parquet").scan()


def test_the_larger_tolerance_counts_and_a_rows_own_replaces_the_entrys(tmp_path):
    rows = [("a", 2, "", ""), ("b", -40, "", ""), ("c", 40, 0, ""), ("d", 0.3, "", "10%")]
    file = write_table(tmp_path, rows, ("question", "answer", "tolerance", "relative tolerance"))
    accepted = {
        q.question: q.accepted_answers for q in opened(file, tolerance=0.5, relative_tolerance=0.05).questions
    }
    assert accepted == {
        "a": ["2", "1.5 to 2.5"],
        "b": ["-40", "-42 to -38"],
        "c": ["40"],
        "d": ["0.3", "0.27 to 0.33"],
    }


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("3", "3"), ("Three cars.", "3"), ("**12.5m**", "12.5"), ("12,5", "12.5"), ("1,200 m", "1200"),
        ("−2 m/s²", "-2"), ("None.", "0"), ("There are 4 cars within 20 m.", "4"), ('{"answer": 7}', "7"),
        ("I see 2 vans and 3 cars.\nAnswer: 5", "5"), ("<think>9?</think>The answer is 6. Not 7.", "6"),
        ("In picture 2 there is one.", "1"), ("10-12", None), ("3 or 4", None), ("More than 5.", None),
        ("It is not 3.", None), ("One cannot tell.", None), ("Thirty-two", None), ("<c1,CAM_BACK>", None),
        ("I cannot count within 20 m.", None), ("20 m", "20"), ("", None),
    ],
)  # fmt: skip
def test_a_number_is_read_only_where_one_is_given(response, expected):
    assert read_number(response, "How many cars are within 20 m?") == (expected and Decimal(expected))


def test_a_number_that_may_have_been_cut_off_is_not_read():
    assert read_number("Answer: 1", ending="truncated") is None
    assert read_number("Answer: 12\nBecause", ending="truncated") == 12


@given(st.text(max_size=200), st.decimals(-(10**6), 10**6, places=2))
def test_a_declared_number_outweighs_whatever_came_before(noise, value):
    read_number(noise)
    prose = "".join(filter(str.isalnum, noise))
    assert read_number(f"So {prose}.\nAnswer: {value}") == value
