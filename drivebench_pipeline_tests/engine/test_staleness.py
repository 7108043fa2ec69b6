from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.engine import staleness
from drivebench_pipeline.engine.stage import Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.toy_stage import Toy


def record(text):
    return Record(scene_id="s", sample_id="0", dataset=text)


def hash_for(project, model, value):
    units = [Unit(("s",), {"input": value}, None)]
    return staleness.unit_hashes(project, Toy(), Partition("toy", "b0000", model), units)[("s",)]["input"]


def test_a_hash_never_passes_to_another_value(tmp_path):
    project, rows, settings = Project(write_project(tmp_path, sources={})), [], {}
    for model in map(str, range(50)):
        rows[:], settings["model"] = [record(model)], model
        assert hash_for(project, model, record(model)) == fingerprint(record(model))[:16]
        assert hash_for(project, model, rows) == fingerprint(rows)[:16]
        assert hash_for(project, model, settings) == fingerprint(settings)[:16]


def test_the_models_of_a_block_hash_its_rows_once(tmp_path, monkeypatch):
    project, rows, hashed = Project(write_project(tmp_path, sources={})), [record("a"), record("b")], []
    monkeypatch.setattr(staleness, "fingerprint", lambda value: hashed.append(value) or fingerprint(value))
    for model in ("one", "two"):
        hash_for(project, model, list(rows))
        hash_for(project, model, rows[0])
    assert (hashed.count(rows), hashed.count(rows[0])) == (1, 1)
