import csv
import json
import re
from unittest import mock

import pyarrow.parquet as pq
import pytest

from drivebench_pipeline.benchmarks.causal import run_files
from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.domain.tables import ANSWER_KEY
from drivebench_pipeline.engine import parallel
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.evaluation.tables import SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.pipeline.export import ExportOptions, export
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable, markdown
from drivebench_pipeline.reporting.export import latex
from drivebench_pipeline.sources import catalog
from drivebench_pipeline_tests.evaluation.scored import (
    TRUE_COUNTERFACTUAL,
    TRUE_PATH,
    correlated_project,
    reply,
    rows_of,
    scene,
    score,
    shifted,
)
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.tiny_benchmark import (
    GRAPH_WITH_A_VAN,
    QUESTIONS,
    SAMPLE,
    SCENE,
    question,
    write_sample,
)

HOSTILE = "=SUM(A1) | <b>50%</b> \\input{x} [a](b)"
SCENES = {
    SCENE: QUESTIONS,
    scene(2): {
        "active": [question("Q1", "Is it the van?", "Yes", category=HOSTILE)],
        "dormant": [question("Q1", "Is it the bus?", "No")],
    },
}
REPLIES = [
    reply("CaI1", "A"),
    reply("CaI1", "The cyclist"),
    reply("CR1", "ERROR: No memory left"),
    reply("DQ1", "The van is close. No, it is parked, and", ending="truncated"),
    reply("traj_BTE", trajectory_text(shifted(TRUE_PATH, 0.7))),
    reply("traj_CTE_CR1", trajectory_text(shifted(TRUE_COUNTERFACTUAL, 1), "Yes")),
    reply("Q1", "Yes", scene(2), qa_type="ladder"),
    reply("Q1", "Who knows?", scene(2), qa_type="dormant"),
]


@pytest.fixture(scope="module", params=["strict", "upstream"])
def exported(request, tmp_path_factory):
    root = score(tmp_path_factory.mktemp("exported"), {"m": REPLIES}, SCENES, protocol=request.param)
    assert drivebench(root, "export", "--format", "results").status == 0
    return root, request.param


def test_a_plain_export_has_every_answer_and_says_how_to_get_the_run_folders(exported, tmp_path):
    root, _ = exported
    ran = drivebench(root, "export", "--out", tmp_path)
    assert "`--format upstream` writes them" in ran.err and not (tmp_path / "upstream").exists()
    assert "--format upstream" not in drivebench(root, "export", "--format", "csv", "--out", tmp_path).err
    rows = pq.read_table(tmp_path / "answers/bench/m.parquet").to_pylist()
    scores = [*rows_of(root, SCORES), *rows_of(root, TRAJECTORY_SCORES)]
    found = {tuple(row[name] for name in ANSWER_KEY): (row["status"], row["correct"]) for row in rows}
    assert len(rows) == len(scores) and found == {s.answer_key: (s.status, s.correct) for s in scores}
    [cut] = (row for row in rows if row["ending"] == "truncated")
    assert (cut["model"], cut["question_id"], cut["partial"]) == ("m", "DQ1", False)
    assert cut["response"] == "The van is close. No, it is parked, and" and cut["question"]


def test_a_file_of_answers_comes_back_with_the_same_scores(tmp_path):
    root, again = score(tmp_path / "first", {"m": REPLIES}, SCENES), tmp_path / "again"
    assert drivebench(root, "export", "--format", "answers").status == 0
    entry = {"kind": "outputs", "path": str(root / "exports/answers/bench/m.parquet"), "column": "response"}
    score(again, {}, SCENES, {"m": entry})
    for table in (SCORES, TRAJECTORY_SCORES):
        assert rows_of(again, table) == rows_of(root, table)


@pytest.mark.slow
def test_run_folders_are_the_same_from_one_block_and_from_several_in_workers(tmp_path, monkeypatch):
    def written(root, workers):
        with Project(root, config=load_config(root).model_copy(update={"workers": workers})) as project:
            export(project, ExportOptions(["upstream"]), root / "exports", print)
            assert pool(project).is_started == (workers > 1)
        paths = (path for path in root.glob("exports/upstream/**/*") if path.is_file())
        return {p.relative_to(root): re.sub(rb'"\d{4}-\d\d-\d\dT[^"]*"', b"", p.read_bytes()) for p in paths}

    alone = written(score(tmp_path / "alone", {"m": REPLIES}, SCENES), 1)
    monkeypatch.setattr(catalog, "BLOCK_SCENES", 1)
    monkeypatch.setattr(parallel, "LEAST_WORK_S", 0)
    assert len(alone) > 20 and written(score(tmp_path / "shared", {"m": REPLIES}, SCENES), 2) == alone


def test_a_question_is_laid_out_once_for_all_models(exported, tmp_path):
    with mock.patch.object(run_files, "_question_fields", wraps=run_files._question_fields) as lay_out:
        assert drivebench(exported[0], "export", "--format", "upstream", "--out", tmp_path).status == 0
    assert len(list(tmp_path.glob("upstream/bench/*"))) > 2
    assert lay_out.call_count <= 2 * len(rows_of(exported[0], SCORES))  # With trajectories, and without.


def test_a_run_folder_comes_back_with_the_same_scores(exported, tmp_path):
    root, protocol = exported
    [run] = (root / "exports" / "upstream" / "bench").glob("m_*")
    score(tmp_path, {}, SCENES, {"m": {"kind": "outputs", "path": str(run)}}, protocol=protocol)
    assert {row.status for row in rows_of(root, SCORES)} >= {"ok", "missing", "unparsed"}
    for table in (SCORES, TRAJECTORY_SCORES):
        assert rows_of(tmp_path, table) == rows_of(root, table)


def test_the_trajectory_aggregate_counts_failures_beside_its_means(exported):
    [path] = exported[0].glob("exports/upstream/bench/m_*/causal_nuscenes/trajectory_aggregate.json")
    report = json.loads(path.read_bytes())
    assert report["bte_ade_stats"] == {"n": 1, "mean": 0.7, "min": 0.7, "max": 0.7}
    assert (report["bte_grade_counts"], report["bte_status_counts"]) == ({"GOOD": 1}, {"missing": 1, "ok": 1})
    assert report["cte_ade_stats"]["CTE_R3_CR"]["mean"] == 1


def test_tables_say_what_they_were_scored_by(exported):
    root, protocol = exported
    for name in ("markdown/bench/leaderboard.md", "latex/bench/leaderboard.tex"):
        text = (root / "exports" / name).read_text(encoding="utf-8")
        assert all(part in text for part in (f"Protocol: {protocol}.", "Uniform guessing", "(baseline)"))


def test_tables_say_if_the_benchmark_is_incomplete(exported, tmp_path):
    write_sample(tmp_path, scene(2), images=False)
    min(tmp_path.glob("bench/*/*/qa/*.json")).write_text("{")
    drivebench(score(tmp_path, {}), "export", "--format", "markdown")
    table = "exports/markdown/bench/leaderboard.md"
    assert "The benchmark is incomplete after 1 error in" in (tmp_path / table).read_text(encoding="utf-8")
    assert "incomplete" not in (exported[0] / table).read_text(encoding="utf-8")


def test_text_starts_no_formula_in_a_spreadsheet(exported):
    root, protocol = exported
    with (root / "exports/csv/bench/breakdowns.csv").open(encoding="utf-8", newline="") as file:
        values = {row["value"] for row in csv.DictReader(file)}
    assert (f"'{HOSTILE}" if protocol == "strict" else "Q") in values


def test_text_is_no_markup():
    sheet = PrintedTable("T", ["Model", "n"], [[f"{HOSTILE}\n_x_", "3"]], [])
    assert r"| =SUM(A1) \| &lt;b&gt;50%&lt;/b&gt; \\input{x} \[a\](b) \_x\_ | 3 |" in markdown(sheet)
    assert r"\%\textless{}/b\textgreater{} \textbackslash{}input\{x\} {[}a{]}(b) \_x\_ & 3 \\" in latex(sheet)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--format", "latx"), "Did you mean 'latex'?"),
        (("--model", "rndom"), "Did you mean 'random'?"),
        (("--source", "bnch"), "Did you mean 'bench'?"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(exported, arguments, message):
    ran = drivebench(exported[0], "export", *arguments)
    assert (ran.status, message in ran.err) == (2, True)


def test_a_result_gone_stale_is_no_longer_ranked_or_significant(tmp_path):
    scenes = {scene(n): {"active": [question("Q1", "Is it the van?", "Yes")]} for n in range(12)}
    replies = {
        model: [reply("Q1", answer, name) for name in scenes] for model, answer in (("m", "Yes"), ("n", "No"))
    }
    root = score(tmp_path, replies, scenes)

    def claims():
        assert drivebench(root, "export").status == 0
        ranks, pairs = (
            list(csv.DictReader(next(root.rglob(name)).read_text(encoding="utf-8-sig").splitlines()))
            for name in ("leaderboard.csv", "comparisons.csv")
        )
        [rank] = (row["rank"] for row in ranks if row["model"] == "m")
        [pair] = (row for row in pairs if (row["model"], row["versus"]) == ("m", "n"))
        return rank, pair["significant"].lower(), pair["partial"].lower()

    assert claims() == ("1", "true", "false")
    write_sample(root, scene(0), {"active": [question("Q1", "Is it the van?", "No")]}, images=False)
    assert claims() == ("", "", "true")


def test_marks_of_an_earlier_response_are_labelled_partial(tmp_path):
    write_sample(tmp_path, images=False)
    (tmp_path / "bench" / SCENE / SAMPLE / "graph.json").write_text(GRAPH_WITH_A_VAN)
    root = score(tmp_path, {"m": [reply("DQ1", "No, the van does not matter.")]})

    def exported_marks():
        warnings = drivebench(root, "export", "--format", "upstream").err
        report = json.loads(next(root.glob("exports/upstream/bench/m_*/report.json")).read_bytes())
        [marks] = report["reasoning_scores"]
        assert not report["partial"]
        assert ("reasoning scores of m" in warnings) == marks["partial"]
        assert ("reasoning scores" in drivebench(root, "report", "--no-images").err) == marks["partial"]
        return marks["composite_mean"], marks["partial"]

    assert exported_marks() == (2, False)
    (root / "0.jsonl").write_text(json.dumps(reply("DQ1", "No")))
    assert drivebench(root, "run", "--until", "leaderboard").status == 0
    assert exported_marks() == (2, True)
    assert "m (partial)" in drivebench(root, "run", "--tables", "--model", "random").out
    assert "(partial)" not in drivebench(root, "run", "--tables").out
    assert exported_marks() == (0, False)


def test_correlations_gone_stale_are_labelled_partial(tmp_path):
    root = correlated_project(tmp_path)

    def partial_rows():
        assert drivebench(root, "export").status == 0
        text = next(root.rglob("correlations.csv")).read_text(encoding="utf-8-sig")
        found = [
            row["model"] for row in csv.DictReader(text.splitlines()) if row["partial"].lower() == "true"
        ]
        assert next(root.rglob("correlations.md")).read_text().count("(partial)") == len(found)
        return set(found)

    assert partial_rows() == set()
    (root / "0.jsonl").write_text(json.dumps(reply("Q1", "No", scene(0))))
    assert partial_rows() == {"", "m", "n", "o"}
