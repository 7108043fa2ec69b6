"""A stage gets what it declares, and nothing else."""

import re

import pytest

from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import AGENTS, RECORDS, Record
from drivebench_pipeline.engine.inputs import UndeclaredInputError
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Stage
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.pipeline.stages import PHASES
from drivebench_pipeline.project import PACKAGED_PROMPTS, Project, service
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import write_project

BLOCKS = Partition("toy", "b0000"), Partition("toy", "b0001")


class Writing(Stage):
    name, version, partitioning, writes = "records", 1, PER_BLOCK, (RECORDS,)

    def compute_one(self, inputs, unit):
        return Result((), {RECORDS: [Record(scene_id=inputs.partition.block, sample_id="0", dataset="")]})


class Careless(Stage):
    name, version, partitioning, writes = "qa", 1, PER_BLOCK, (QA,)
    consults, prompts = (AGENTS,), ("judge",)

    def compute_one(self, inputs, unit):
        inputs.rows(RECORDS)


class Careful(Careless):
    reads = (RECORDS,)


@pytest.fixture
def project(tmp_path):
    opened = Project(write_project(tmp_path, sources={}))
    for block in BLOCKS:
        refresh(opened, Writing(), block)
    return opened


def test_declared_tables_and_prompts_are_given(project):
    inputs = Careful().inputs(project, BLOCKS[1])
    assert inputs.columns(RECORDS, "scene_id") == [{"scene_id": "b0001"}]
    assert len(inputs.read(RECORDS, Partition("toy"))) == 2
    assert inputs.rows(AGENTS) == inputs.rows(QA) == []
    assert inputs.prompt("judge") == project.prompt("judge")
    assert not hasattr(inputs, "lake")


@pytest.mark.parametrize(
    "read",
    [
        lambda inputs, key: inputs.rows(RECORDS),
        lambda inputs, key: inputs.columns(RECORDS, "scene_id"),
        lambda inputs, key: inputs.file_keys([AGENTS, RECORDS], Partition()),
        lambda inputs, key: inputs.contents(key),
        lambda inputs, key: inputs.narrowed_to(("toy",)).rows(RECORDS),
    ],
)
def test_an_undeclared_table_is_refused(project, read):
    (key,) = project.file_keys([RECORDS], BLOCKS[0])
    with pytest.raises(UndeclaredInputError, match="qa must list records"):
        read(Careless().inputs(project, BLOCKS[0]), key)


def test_an_undeclared_prompt_is_refused_although_the_project_has_compiled_it(project):
    render(project, "driver")
    with pytest.raises(UndeclaredInputError, match="qa must list the prompt 'driver'"):
        render(Careless().inputs(project, BLOCKS[0]), "driver")


def test_a_refusal_stops_the_run_and_is_no_failed_item(project):
    with pytest.raises(UndeclaredInputError):
        refresh(project, Careless(), BLOCKS[0])
    assert project.lake.manifest("qa", BLOCKS[0]) is None


def test_the_stages_declare_every_packaged_prompt_but_that_of_the_training_set():
    declared = {name for phase in PHASES for stage in phase.stages for name in stage.prompts}
    assert declared == {path.stem for path in PACKAGED_PROMPTS.glob("*.md")} - {"training"}


def test_a_service_makes_one_value_for_each_project_and_argument(project):
    notes = service(lambda project, name: [])
    notes(project, "one").append("seen")
    assert notes(Careless().inputs(project, BLOCKS[0]), "one") == ["seen"]
    assert notes(project, "other") == notes(Project(project.root), "one") == []


def test_every_stage_subclasses_the_one_stage_type_directly():
    assert {type(stage).__bases__ for phase in PHASES for stage in phase.stages} == {(Stage,)}


def test_only_a_service_reaches_past_a_view_to_the_project():
    package = PACKAGED_PROMPTS.parent
    reaching = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if re.search(r"(?<!\bself)\._project\b", path.read_text(encoding="utf-8"))
    }
    assert reaching == {"project.py"}
