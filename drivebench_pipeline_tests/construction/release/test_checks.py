import shutil
from dataclasses import replace

import pytest

from drivebench_pipeline.construction.balancing.checks import benchmark_checks
from drivebench_pipeline.construction.release.card import card
from drivebench_pipeline.construction.release.checks import BlockedError, leaks, require_valid
from drivebench_pipeline.construction.release.contents import gather
from drivebench_pipeline.domain.questions import CheckResult
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.construction.release.releasing import build, card_of, imported
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, synthetic_project
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import question, write_sample
from drivebench_pipeline_tests.support.twins import twins


@pytest.fixture(scope="module")
def release(synthetic):
    return gather(Project(synthetic), ["toy"], {"test": 1})


def check_with(release, field, changes):
    """Check a release of one sample, in which the graph or every question or trajectory is changed."""
    item = next(item for item in release.items if item.trajectories)
    rows = getattr(item, field)
    changed = (
        rows.model_copy(update=changes) if field == "graph" else [r.model_copy(update=changes) for r in rows]
    )
    require_valid(replace(release, items=[replace(item, **{field: changed})]))


@pytest.mark.parametrize(
    ("field", "changes", "message"),
    [
        ("graph", {"nodes": []}, "graph: there must be exactly one EGO"),
        ("graph", {"basis": "From /home/ann/graphs/v2.json"}, "graph.basis holds the local path /home/ann/"),
        ("questions", {"correct_answer": "Z"}, "key is not among its choices"),
        ("questions", {"question_id": "CR1"}, "id is used twice"),
        ("questions", {"reasoning": " "}, "is blank"),
        ("questions", {"reasoning": "See\nC:\\Users\\ann"}, "local path C:"),
        ("questions", {"preamble": "(~/drives)"}, "local path ~/drives"),
        ("questions", {"answer_format": "mcq", "options": ["A) One", "B) One"]}, "different options"),
        ("trajectories", {"checks": [CheckResult(name="collision", passed=False)]}, "checks .collision"),
        ("trajectories", {"checks_passed": None}, "has not passed"),
        ("trajectories", {"question_id": "gone"}, "has no question"),
    ],
)
def test_what_is_invalid_is_named(release, field, changes, message):
    with pytest.raises(BlockedError, match=f"toy: is invalid: nuscenes-.*/SAMPLED_.*{message}"):
        check_with(release, field, changes)


def test_slashes_in_prose_are_no_paths(release):
    check_with(release, "questions", {"reasoning": "At 3 m/s, and/or left / right: https://a.org/b/c, N/A."})


def test_a_partial_or_stale_build_writes_nothing(synthetic, tmp_path):
    partial = build(synthetic_project(tmp_path / "partial"), limit=1)
    stale = shutil.copytree(synthetic, tmp_path / "stale", ignore=shutil.ignore_patterns("exports"))
    write_project(stale, sources=SOURCES, questions={"balance": False})
    for root, stage in ((partial, "records"), (stale, "qa")):
        ran = drivebench(root, "export", "--allow-leaks")
        assert (ran.status, f"`{stage}` is stale or partial" in ran.err, "drivebench run" in ran.err) == (
            2,
            True,
            True,
        )
        assert not (root / "exports").exists()


def test_a_leak_stops_a_release_unless_the_card_says_so(tmp_path):
    for number in range(8):
        questions = {"distractor": [question(f"CI{n}", f"Does tree {n} matter?") for n in range(4)]}
        write_sample(tmp_path, f"nuscenes-scene-{number:04d}", questions, images=False)
    imported(tmp_path, "bench")
    ran = drivebench(tmp_path, "export", "--format", "release")
    assert (ran.status, "back: leaks its answers" in ran.err, "--allow-leaks" in ran.err) == (2, True, True)
    assert not (tmp_path / "exports").exists()
    assert drivebench(tmp_path, "export", "--format", "release", "--allow-leaks").status == 0
    assert all(phrase in card_of(tmp_path, "release") for phrase in ("--allow-leaks", "FAILED"))


def test_two_sources_with_one_sample_are_not_merged(synthetic, tmp_path):
    twice = {
        name: {"kind": "causaldrivebench", "path": str(synthetic / "exports/release/causal_nuscenes")}
        for name in "ab"
    }
    ran = drivebench(build(write_project(tmp_path, sources=twice)), "export", "--format", "release")
    assert (ran.status, "--source" in ran.err) == (2, True)


def test_the_card_states_what_words_and_places_give_away_and_neither_blocks(release):
    findings = {"toy": benchmark_checks(twins(6))}
    text = card(release, findings)
    assert "| toy | The marked wording, by a random forest | 50.0 | 50.0 | 48 |" in text
    assert "| toy | The wording in words, by a linear classifier | 100.0 | 50.0 | 48 |" in text
    assert "| toy | position_only | above chance (advisory) |" in text
    assert not leaks(findings)
