"""A project that reads what it exported."""

from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.projects import write_project


def test_an_export_that_became_an_input_is_not_replaced_and_its_outputs_answer_the_release(tmp_path):
    run_pipeline(synthetic_project(tmp_path, [0]))
    assert drivebench(tmp_path, "export", "--format", "release,upstream").status == 0
    [run] = (tmp_path / "exports" / "upstream").rglob("rule_based_*")
    write_project(
        tmp_path,
        sources=SOURCES | {"old": {"kind": "causaldrivebench", "path": "exports/release/causal_nuscenes"}},
        models={"m": {"kind": "outputs", "path": str(run)}},
    )

    refused = drivebench(tmp_path, "export", "--format", "csv")

    assert (refused.status, "would replace or remove it" in refused.err, run.exists()) == (2, True, True)
    assert ["m" in models_for(Project(tmp_path), source) for source in ("old", "toy")] == [True, False]
