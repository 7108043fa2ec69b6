import json

import pytest

from drivebench_pipeline.benchmarks.causal.upstream import extract, parse_trajectory
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.evaluation.tables import LEADERBOARD
from drivebench_pipeline_tests.evaluation.scored import published_project, rows_of
from drivebench_pipeline_tests.support.commands import drivebench

VOLATILE = {"generated_at", "run_name", "report_path"}


def within(golden, ours):
    """Our report, cut down to the fields that upstream's has."""
    if isinstance(golden, dict):
        return {
            name: value if name in VOLATILE else within(value, ours[name]) for name, value in golden.items()
        }
    return [within(*pair) for pair in zip(golden, ours, strict=True)] if isinstance(golden, list) else ours


@pytest.mark.parametrize("protocol", ["strict", "upstream"])
def test_the_sample_run_scores_6_of_8_and_matches_the_golden_reports(tmp_path, shared_data, protocol):
    published_project(tmp_path, shared_data, protocol=protocol)
    [row] = rows_of(tmp_path, LEADERBOARD)
    assert (row.n_correct, row.n, row.n_unparsed, row.protocol, row.ci_low) == (6, 8, 0, protocol, None)

    assert drivebench(tmp_path, "export", "--format", "upstream", "--model", "m").status == 0
    [golden_run] = (shared_data / "causaldrivebench" / "sample_outputs").iterdir()
    [our_run] = (tmp_path / "exports" / "upstream" / "cdb").iterdir()
    paths = sorted(golden_run.rglob("report.json"))
    assert len(paths) == 3
    for path in paths:
        golden, ours = (json.loads(p.read_bytes()) for p in (path, our_run / path.relative_to(golden_run)))
        assert ours["metrics"] == golden["metrics"]
        for report in (golden, ours):  # The order inside a question file is not kept.
            report.get("qa_results", []).sort(key=lambda result: result["question_id"])
        assert within(golden, ours) == golden


@pytest.mark.parametrize(
    ("text", "answer_format", "preset", "expected"),
    [
        ("Yes, but the answer is no", "binary", "", "No"),
        ("The answer is no. Answer : YES", "binary", "", "Yes"),
        ("There is no van.\nYes, it stops.", "binary", "", "Yes"),
        ("There is no van.\nYes, it stops.", "binary", "safeauto", "No"),
        ("No van. Answer - yes", "binary", "safeauto", "Yes"),
        ("Nothing is known", "binary", "", ""),
        ("B) is out, so option c", "mcq", "", "C"),
        ("B) is out, so option c", "mcq", "safeauto", "B"),
        ("A van is near. D. That one", "mcq", "", "D"),
        ("it is b", "mcq", "", ""),
        ("it is b", "mcq", "qwen25vl", "B"),
        ("A van.\nc\nThat is all", "mcq", "qwen25vl", "C"),
        ("<think>nothing</think>C", "mcq", "", "C"),
    ],
)
def test_the_published_rules_in_their_order(text, answer_format, preset, expected):
    assert extract(text, answer_format, preset) == expected


@pytest.mark.parametrize(
    ("text", "times_s", "answer"),
    [
        (trajectory_text([(1, 2, 0), (0.5, 1, 0)], "No"), [0.5, 1], "No"),
        ('{"waypoints": [{"t": 1, "x": 2, "y": 0}, {"t": 2, "x": 3},], "answer": "No"}', [1], None),
        ("t=1 x=2 y=3, then t: 2, x: 4, y: 3", [1, 2], None),
        ("[[1, 2, 3]]", [], None),
    ],
)
def test_the_published_trajectory_forms(text, times_s, answer):
    points, found = parse_trajectory(text)
    assert ([point.t_s for point in points], found) == (times_s, answer)
