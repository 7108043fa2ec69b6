"""A project's folder is moved or copied."""

import contextlib
import shutil

import duckdb
import pytest

from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline_tests.recovery.study import snapshot
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql

pytestmark = pytest.mark.slow


def rebuild_the_predictions(root):
    shutil.rmtree(root / "lake/predictions")
    assert drivebench(root, "run").status == 0


def test_a_moved_project_is_up_to_date_and_keeps_its_history(undisturbed, study, tmp_path):
    rebuild_the_predictions(study)
    moved = study.rename(tmp_path / "l'étude [2]")
    assert drivebench(moved, "doctor", "--json").json["findings"] == []
    assert "Everything is up to date" in drivebench(moved, "run").out
    with contextlib.chdir(moved / "lake"), duckdb.connect() as plain:
        plain.execute((moved / "lake/views.sql").read_text())
        assert plain.sql("SELECT count(*) FROM scores").fetchall() == sql(
            moved, "SELECT count(*) FROM scores"
        )

    rebuild_the_predictions(moved)
    undisturbed.check(moved)
    with open_instance(moved) as instance:
        assert [run.job_name for run in instance.get_runs()].count("evaluate") == 2
    assert not study.exists()
    kept = (path for path in (moved / "lake").rglob("*") if path.is_file())
    assert [path.name for path in kept if str(tmp_path).encode() in path.read_bytes()] == ["views.sql"]


def test_a_copy_leaves_its_original_alone(undisturbed, study, tmp_path):
    rebuild_the_predictions(study)
    copy, before = shutil.copytree(study, tmp_path / "copy", copy_function=shutil.copy), snapshot(study)
    rebuild_the_predictions(copy)
    undisturbed.check(copy)
    assert drivebench(copy, "report").status == 0
    assert snapshot(study) == before


def test_a_source_left_behind_stops_the_run_and_drops_nothing(undisturbed, study, tmp_path):
    drives = (study / "drives").rename(tmp_path / "elsewhere")
    for command, status in (("run", 2), ("doctor", 1)):
        ran = drivebench(study, command)
        assert ran.status == status and str(study / "drives") in ran.out + ran.err
    undisturbed.check(study)

    config = study / "drivebench.yaml"
    config.write_text(config.read_text().replace("path: drives", f"path: {drives}"))
    assert not run_pipeline(study)
    undisturbed.check(study)
