"""Figures, and tables for a paper, on synthetic questions."""

import os
import re
import subprocess
import sys

import pytest

from drivebench_pipeline.evaluation import export
from drivebench_pipeline.evaluation.paper import across_sources, curves
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable
from drivebench_pipeline.reporting.export import latex
from drivebench_pipeline_tests.evaluation.scored import HOSTILE_TITLE, sweep_project
from drivebench_pipeline_tests.support.commands import drivebench, sql


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = sweep_project(tmp_path_factory.mktemp("swept"))
    assert drivebench(root, "export", "--format", "results", "--model", "ckpt-*").status == 0
    return root


def test_figures_have_the_same_bytes_in_another_process_with_other_settings(swept, tmp_path):
    (tmp_path / "matplotlibrc").write_text("font.size: 30\ntext.usetex: True\n")
    command = [
        sys.executable,
        "-m",
        "drivebench_pipeline",
        "export",
        "--format",
        "figures",
        "--model=ckpt-*",
        "--out",
        tmp_path / "out",
    ]
    settings = {"DRIVEBENCH_PROJECT": str(swept), "MATPLOTLIBRC": str(tmp_path / "matplotlibrc")}
    subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    ours, theirs = (
        {path.name: path.read_bytes() for path in folder.glob("figures/bench/*")}
        for folder in (swept / "exports", tmp_path / "out")
    )
    names = ("leaderboard", "accuracy_by_rung", "accuracy_and_trajectory_error", "accuracy_over_step")
    assert ours == theirs and ours.keys() == {f"{name}.{kind}" for name in names for kind in ("pdf", "png")}
    assert ours["leaderboard.pdf"].startswith(b"%PDF") and b"/Type3" not in ours["leaderboard.pdf"]


def test_figures_hold_the_stored_numbers_and_no_partial_result(swept, monkeypatch):
    charts = []
    monkeypatch.setattr(export, "figure_files", lambda chart: charts.append(chart) or ())
    assert drivebench(swept, "export", "--format", "figures", "--out", swept / "none").status == 0
    board, _, paths, curve = charts
    found = board.panels[0].values[HOSTILE_TITLE]
    stored = sql(
        swept, "SELECT 100 * accuracy, 100 * ci_low, 100 * ci_high FROM leaderboard WHERE model = 'ckpt-3'"
    )
    assert [(found.value, found.low, found.high)] == stored
    assert [(x.value, y.value) for x, y in curve.series[""]] == [(100, 25), (200, 50), (300, 75)]
    assert curve.reference == board.panels[0].reference > 0
    assert paths.series["ckpt-2"][0][1].value == pytest.approx(0.5, abs=0.01)
    assert "ckpt-4" not in " ".join([*board.labels, *paths.series])
    assert all("Left out as partial: ckpt-4." in chart.notes for chart in charts)


def test_latex_marks_the_best_whole_result_under_its_title(swept):
    lines = (swept / "exports/latex/bench/leaderboard.tex").read_text().splitlines()
    assert "100.0" in next(line for line in lines if "ckpt-4 (partial)" in line)
    [best] = (line for line in lines if r"\textbf{75.0} & (" in line)
    assert r"\_R\&D \$x\textasciicircum{}2\$" in best and r"\textbf{100.0}" not in "".join(lines)
    stored = (swept / "exports/csv/bench/leaderboard.csv").read_text()
    assert "ckpt-3" in stored and "random" not in stored
    assert "R&amp;D" in (swept / "exports/markdown/bench/leaderboard.md").read_text()


def test_latex_spells_out_the_symbols_that_would_stop_pdflatex():
    text = latex(PrintedTable("T", ["Model"], [["π₀ Λ≥2²"]]))
    assert text.isascii()
    assert r"\ensuremath{\pi}\textsubscript{0} \ensuremath{\Lambda}\ensuremath{\geq}2" in text


def test_a_large_table_goes_on_in_further_floats_and_loses_no_cell():
    header = ["Model", *(name for n in range(12) for name in (f"Score {n}", "Interval"))]
    rows = [
        [f"m{row}", *(cell for n in range(12) for cell in (f"{row}.{n:02}", "(1.0, 2.0)"))]
        for row in range(99)
    ]
    text = latex(PrintedTable("T", header, rows).with_best([98], highest=["Score 0"], lowest=["Score 1"]))
    assert sorted(re.findall(r"\d+\.\d\d", text)) == sorted(cell for row in rows for cell in row[1::2])
    assert re.findall(r"\\textbf\{(.*?)\}", text) == ["0.01", "97.00"]
    for part in text.split(r"\toprule")[1:]:
        head, *body = (line for line in part.splitlines() if line.endswith(r"\\"))
        assert re.fullmatch(r"Model( & Score \d+ & Interval){1,5} \\\\", head) and len(body) <= 42


def test_one_table_spans_sources_and_gives_no_figure_for_a_partial_result(swept):
    rows = [row.model_dump() for row in Project(swept).lake.read(export.LEADERBOARD) if not row.baseline]
    table = across_sources({"a": rows, "b": rows[:2]}, {"a": [], "b": ["Synthetic."]})
    assert [[cell.split()[0] for cell in row[1:]] for row in table.rows] == [
        ["25.0", "25.0"], ["50.0", "50.0"], ["75.0", "–"], ["partial", "–"],
    ]  # fmt: skip
    assert table.best == [(1, "b"), (2, "a")]


def test_a_curve_has_a_line_for_each_other_setting():
    tags = {
        f"{run}{step}": {
            "step": step,
            "tokens": 7 * step,
            "lr": lr,
            "loss": step / (1 + len(lr)),
            "data": "all",
        }
        for run, lr in (("a", "1e-4"), ("b", "0.000001"))
        for step in (20, 10)
    }
    tags["a10"]["lr"] = 0.0001
    found = {curve.tag: curve for curve in curves(tags | {"x": {"size": "7B"}, "y": {"size": "256M"}})}
    assert found["step"].lines == {
        "lr 1e-4": [(10, "a10"), (20, "a20")],
        "lr 0.000001": [(10, "b10"), (20, "b20")],
    }
    assert (found["lr"].is_logarithmic, found["step"].is_logarithmic, "data" in found) == (True, False, False)
    assert (found["size"].labels, found["size"].is_numeric) == ({0: "7B", 1: "256M"}, False)
