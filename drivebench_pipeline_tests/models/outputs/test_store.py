import json
import shutil

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.outputs import store
from drivebench_pipeline.models.outputs.store import StoredOutputs, read_outputs
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.projects import write_project

SCENES = [f"scene-{number:03d}" for number in range(120)]


def write_answers(root, response):
    rows = [
        {"scene_id": s, "sample_id": "0", "question_id": "Q1", "response": response} for s in SCENES[::-1]
    ]
    (root / "answers.jsonl").write_text("\n".join([*map(json.dumps, rows * 2), "{cut"]))


@pytest.fixture
def root(tmp_path):
    write_answers(write_project(tmp_path, sources={}), "Yes")
    assert opened(tmp_path).scene_names == SCENES
    return tmp_path


def opened(root):
    return StoredOutputs(Project(root), "answers.jsonl")


def test_a_later_run_gets_the_same_rows_in_order_without_reading_the_files(root, monkeypatch):
    file, wanted = root / "answers.jsonl", SCENES[45:55]
    whole = read_outputs([file], file, file.relative_to(root))
    monkeypatch.setattr(store, "read_outputs", None)
    assert opened(root).rows(wanted) == [row for row in whole.rows if row.scene_id in wanted]
    assert opened(root).malformed == whole.malformed != []


def test_an_edit_is_never_answered_from_the_cache(root):
    write_answers(root, "No")
    assert [row.text for row in opened(root).rows(SCENES[-1:])] == ["No", "No"]


def test_a_cache_deleted_during_a_run_is_made_again_unless_the_file_changed_too(root):
    outputs = opened(root)
    assert outputs.scene_names == SCENES
    shutil.rmtree(Project(root).cache_dir)
    assert [row.text for row in outputs.rows(SCENES[:1])] == ["Yes", "Yes"]
    shutil.rmtree(Project(root).cache_dir)
    write_answers(root, "No")
    with pytest.raises(InputError, match="changed while it was being read"):
        outputs.rows(SCENES[:1])
