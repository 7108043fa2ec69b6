"""Whatever `add` accepts opens, and a near miss says why it is one."""

import json
import shutil

import pytest

from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support import colt, nuscenes, routes
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.readers import put
from drivebench_pipeline_tests.support.tiny_benchmark import SAMPLE, SCENE, configure, write_sample

ROW = {"scene_id": SCENE, "sample_id": SAMPLE, "question_id": "CR1"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_sample(root / "study", images=False)
    run_pipeline(configure(root / "study"))
    put(root / "merged.json", {"merged_records": [routes.record(1)]})
    routes.write_shard(root / "elsewhere" / "eval.json", [routes.record("no such route")])
    put(root / "no id.csv", [["scene_id", "sample_id", "response"], [SCENE, SAMPLE, "No"]])
    put(root / "wide.csv", [[*ROW, "gpt", "qwen"], [*ROW.values(), "No", "Yes"]])
    put(root / "two.jsonl", [ROW | {"output": "Yes", "prediction": "No"}])
    put(root / "tables" / "answers.jsonl", [ROW | {"response": "No"}])
    put(root / "no key.csv", [["question", "options"], ["Why?", ""]])
    (root / "cut.json").write_text(json.dumps([ROW], indent=1)[:-9])
    (root / "qa.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    (root / "bench.zip").touch()
    (root / "empty").mkdir()
    for name in ("nuscenes", "half"):
        nuscenes.two_scenes().write(root / name)
    (root / "nuscenes" / "v1.0-mini" / "ego_pose.json").unlink()
    colt.write_split(root / "vfull")
    (root / "vfull" / "manifest.json").unlink()
    shutil.copytree(root / "study" / "bench", root / "linked")
    (next((root / "linked").rglob(SCENE)).parent / "scene-2").symlink_to(root / "unplugged")
    return root


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("study/lake", "is a lake"),
        ("study/lake/qa", "lies in a lake"),
        ("merged.json", "`_checkpoint.records`"),
        ("elsewhere", "is in the suite"),
        ("no id.csv", "line 2: has no question_id"),
        ("wide.csv", "add --column"),
        ("two.jsonl", "in 'output' or in 'prediction'"),
        ("no key.csv", "needs question and answer"),
        ("cut.json", "is not valid JSON"),
        ("qa.parquet", "git lfs pull"),
        ("bench.zip", "Unpack it"),
        ("empty", "holds no file"),
        ("tables", "give the files themselves"),
        ("nuscenes", "ego_pose.json: is missing"),
        ("half/v1.0-mini/scene.json", "only a part of nuScenes"),
        ("vfull", "needs a manifest.json"),
        ("linked", "cannot be reached"),
    ],
)
def test_a_refusal_names_the_cause_and_adds_nothing(data, path, said, tmp_path):
    ran = drivebench(tmp_path, "add", data / path)
    assert (ran.status, said in ran.err) == (2, True), ran.err
    if (tmp_path / "drivebench.yaml").exists():
        assert not Project(tmp_path).config.all_sources and not Project(tmp_path).config.models


def test_a_folder_of_runs_and_a_table_of_models_give_an_entry_for_each(data, tmp_path):
    for name in ("one", "two"):
        folder = tmp_path / "runs" / name / "causal_nuscenes" / SCENE / SAMPLE
        put(folder / "outputs.jsonl", [ROW | {"raw_output": name}])
    put(tmp_path / "all.jsonl", [ROW | {"output": "Yes", "said": name, "model": name} for name in "ab"])
    assert drivebench(tmp_path, "add", data / "study" / "bench", tmp_path / "runs").status == 0
    for name in "aba":
        ran = drivebench(
            tmp_path, "add", tmp_path / "all.jsonl", "--column", "said", "--where", f"model={name}"
        )
    assert "Already there" in ran.out
    run_pipeline(tmp_path)
    query = "SELECT model, response FROM predictions WHERE question_id = 'CR1' AND length(response) < 4"
    assert {("all_a", "a"), ("all_b", "b"), ("one", "one"), ("two", "two")} <= set(sql(tmp_path, query))
