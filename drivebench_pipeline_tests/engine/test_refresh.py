"""The engine on its own, with a stage that turns a dictionary into rows."""

import pytest

from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.toy_stage import Toy

PART = Partition("toy", "b0000")


@pytest.fixture
def root(tmp_path):
    return write_project(tmp_path, sources={})


def run(root, stage, **options):
    refresh(Project(root, RunOptions(**options)), stage, PART)
    return stage.computed


def rows(root):
    return {record.scene_id: record.dataset for record in stored(root, RECORDS)}


def current_file(root):
    ((_, file),) = Project(root).lake.files(RECORDS)
    return root / "lake" / file.key


def test_only_changed_units_are_redone_and_removed_ones_go(root):
    assert run(root, Toy(a="x", b="y", c="z")) == ["a", "b", "c"]
    assert run(root, Toy(a="x", b="y", c="z")) == []
    assert run(root, Toy(a="x", b="new", d="w")) == ["b", "d"]
    assert rows(root) == {"a": "x", "b": "new", "d": "w"}


def test_a_commit_that_loses_a_race_starts_again_from_the_winners_rows(root):
    late, stage = Project(root), Toy(a="x", b="y")
    assert late.lake.manifests() == []
    run(root, Toy(a="x", b="old"))
    assert refresh(late, stage, PART).computed == 1
    assert (stage.computed, rows(root)) == (["a", "b", "b"], {"a": "x", "b": "y"})


def test_an_unchanged_result_keeps_its_file(root):
    run(root, Toy(a="x"))
    file = current_file(root)
    written = file.stat().st_mtime_ns
    assert run(root, Toy(a="X")) == ["a"]
    assert (current_file(root), file.stat().st_mtime_ns) == (file, written)


def test_a_new_stage_version_redoes_everything(root):
    run(root, Toy(a="x"))
    newer = Toy(a="x")
    newer.version = 2
    assert why_stale(Project(root), newer, PART) == ["stage version changed"]
    assert run(root, newer) == ["a"]


def test_a_crash_is_one_problem_and_is_retried_only_on_request(root):
    run(root, Toy(a="crash", b="y"))
    assert rows(root) == {"b": "y"}
    assert [(p.item, p.severity, p.message) for p in stored(root, PROBLEMS)] == [
        ("a", "error", "ValueError: bad item")
    ]
    assert run(root, Toy(a="crash", b="y")) == []
    assert run(root, Toy(a="crash", b="y"), retry_failed=True) == ["a"]
    run(root, Toy(a="mended", b="y"))
    assert stored(root, PROBLEMS) == []


def test_an_unbilled_failure_retries_by_itself(root):
    run(root, Toy(a="flaky", b="y"))
    assert run(root, Toy(a="flaky", b="y")) == ["a"]


def test_a_deferred_unit_keeps_its_rows_and_stays_stale(root):
    run(root, Toy(a="x"))
    run(root, Toy(a="defer"))
    assert rows(root) == {"a": "x"}
    assert why_stale(Project(root), Toy(a="defer"), PART) == ["left undone"]
    assert [problem.message for problem in stored(root, PROBLEMS)] == ["1 left undone: the budget is spent"]
    assert run(root, Toy(a="x")) == []
    assert stored(root, PROBLEMS) == []


@pytest.mark.parametrize(("text", "error"), [("fatal", InputError), ("foreign", RuntimeError)])
def test_a_run_that_stops_commits_nothing(root, text, error):
    run(root, Toy(a="x", b="y"))
    with pytest.raises(error):
        run(root, Toy(a="new", c=text))
    assert rows(root) == {"a": "x", "b": "y"}


def test_a_deleted_file_is_rebuilt(root):
    run(root, Toy(a="x"))
    current_file(root).unlink()
    assert run(root, Toy(a="x")) == ["a"]
    assert rows(root) == {"a": "x"}
