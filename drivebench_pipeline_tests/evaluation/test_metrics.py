"""Metrics, declared in the package or as plug-ins, from the function to every place that shows them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation import metrics
from drivebench_pipeline.evaluation.display import printed_tables
from drivebench_pipeline.evaluation.metrics import Metric, metric
from drivebench_pipeline.evaluation.tables import LEADERBOARD, METRICS
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.evaluation.scored import reply, rows_of, scene, score
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.tiny_benchmark import question

EXAMPLE = Path(__file__).parents[2] / "examples" / "metric.py"


def scored(root, n_scenes=4):
    """`m` says No to the first scene's question whose answer is Yes, and gets all else right."""
    asked = [question("Q1", "Is it the van?", "Yes", rung=1), question("Q2", "Is it the bus?", "No", rung=2)]
    replies = [reply("Q1", "Yes" if n else "No", scene(n)) for n in range(n_scenes)]
    replies += [reply("Q2", "No", scene(n)) for n in range(n_scenes)]
    return score(root, {"m": replies}, {scene(n): {"active": asked} for n in range(n_scenes)})


def name_metrics(root, text):
    config = root / "drivebench.yaml"
    config.write_text(config.read_text().partition("\nmetrics:")[0] + f"\nmetrics: {text}\n")


def values(root):
    return {row.metric: row.value for row in rows_of(root, METRICS)}


def test_the_example_s_metrics_are_shown_wherever_the_leaderboard_is(tmp_path):
    shutil.copy(EXAMPLE, scored(tmp_path))
    name_metrics(tmp_path, "[metric.py:missed_causes, metric.py:worst_rung]")
    ran = drivebench(tmp_path, "run")
    assert ran.status == 0 and values(tmp_path) == {"missed_causes": 0.25, "worst_rung": 0.75}
    assert "Worst rung: The accuracy on the rung where the model does worst." in ran.out
    assert next(line for line in ran.out.splitlines() if " m " in line).split()[-2:] == ["25.0", "75.0"]
    assert drivebench(tmp_path, "export", "--format", "markdown,latex,csv").status == 0
    for path, text in {
        "markdown/bench/leaderboard.md": "| 25.0 | 75.0 |",
        "latex/bench/leaderboard.tex": r"& Missed & Worst rung \\",
        "csv/bench/metrics.csv": ",missed_causes,0.25,",
    }.items():
        assert text in (tmp_path / "exports" / path).read_text()


@pytest.mark.browser
def test_the_report_shows_a_metric_with_its_title_as_text(tmp_path):
    (scored(tmp_path) / "mine.py").write_text(EXAMPLE.read_text().replace('"Missed"', '"<i>Missed"'))
    name_metrics(tmp_path, "mine.py:missed_causes")
    run_pipeline(tmp_path)
    with browser_page() as page:
        page.goto(write_report(Project(tmp_path)).index.as_uri())
        row = page.locator("table.leaderboard tbody tr", has_text="87.5").locator("td, th")
        row.first.wait_for()
        headings = page.locator("table.leaderboard thead th").all_text_contents()
        assert row.all_text_contents()[headings.index("<i>Missed (%)")] == "25.0"


def test_a_metric_that_is_only_declared_is_worked_out_with_the_interval_that_accuracy_has(
    tmp_path, monkeypatch
):
    @metric("All")
    def again(scores):
        return scores["predicted"] == scores["correct_answer"]

    monkeypatch.setattr(metrics, "again", again, raising=False)
    (row,), (overall,) = rows_of(scored(tmp_path, 10), METRICS), rows_of(tmp_path, LEADERBOARD)
    assert (row.value, row.ci_low, row.ci_high) == (0.95, overall.ci_low, overall.ci_high)
    table = printed_tables(Project(tmp_path), "bench")["leaderboard"]
    cells = dict(zip(table.header, table.rows[0], strict=True))
    assert cells["All (again)"] == f"{cells['All']} {cells['Interval']}"


def test_an_edit_to_a_plug_in_or_to_what_it_imports_takes_effect(tmp_path):
    (scored(tmp_path) / "mine.py").write_text("from level import LEVEL\ndef flat(scores): return LEVEL")
    name_metrics(tmp_path, "{file: 'mine.py:flat', module: 'mine:flat'}")
    for level in (1, 2):
        (tmp_path / "level.py").write_text(f"LEVEL = {level}")
        assert "file" not in printed_tables(Project(tmp_path), "bench")["leaderboard"].header
        run_pipeline(tmp_path)
        assert values(tmp_path) == {"file": level, "module": level}
        assert "file" in printed_tables(Project(tmp_path), "bench")["leaderboard"].header
    name_metrics(tmp_path, "[]")
    run_pipeline(tmp_path)
    assert values(tmp_path) == {}


def test_a_failing_plug_in_is_an_error_that_sinks_nothing_else(tmp_path):
    (scored(tmp_path) / "mine.py").write_text(
        "def raises(scores): return scores['nope']\n"
        "def exits(scores): raise SystemExit(3)\n"
        "def by_rung(scores): return scores.groupby('rung')['correct'].mean()\n"
        "def spoils(scores): scores['correct'] = False; return 'done'\n"
        "def works(scores): return scores['correct']\n"
    )
    names = ("raises", "exits", "by_rung", "spoils", "works", "wroks")
    name_metrics(tmp_path, f"[gone.py:absent, {', '.join(f'mine.py:{name}' for name in names)}]")
    run_pipeline(tmp_path)
    messages = dict(sql(tmp_path, "SELECT item, message FROM problems WHERE stage = 'metrics'"))
    for name, words in {
        "raises": "The metric raises failed: KeyError: 'nope' (mine.py, line 1)",
        "exits": "SystemExit",
        "by_rung": "a Series with another index",
        "spoils": "it returned a str",
        "wroks": "'works'",
        "absent": "gone.py: does not exist",
    }.items():
        assert words in messages[f"m/{name}"]
    assert values(tmp_path) == {"works": 7 / 8}
    assert [(row.partial, row.rank, row.accuracy) for row in rows_of(tmp_path, LEADERBOARD)] == [
        (False, 1, 7 / 8)
    ]


@pytest.mark.parametrize(
    ("text", "words"), [("[mine.py]", "file.py:name"), ("[a.py:f, b.py:f]", "the same name")]
)
def test_a_metric_that_is_named_wrongly_is_refused(tmp_path, text, words):
    (tmp_path / "drivebench.yaml").write_text(f"sources: {{}}\nmetrics: {text}\n")
    with pytest.raises(InputError, match=words):
        load_config(tmp_path)


def test_a_number_gets_about_the_interval_of_the_series_that_it_is_the_mean_of():
    random, scenes = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    scores = pd.DataFrame({"correct": random.random(200) < random.random(40)[scenes]}).rename_axis("row")
    of_series = Metric(lambda rows: rows["correct"], "").estimate(scores, scenes)
    of_number = Metric(lambda rows: rows["correct"].mean(), "").estimate(scores, scenes)
    assert of_number[0] == of_series[0]
    assert of_number[1] == pytest.approx(of_series[1], abs=0.015)
