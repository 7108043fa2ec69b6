import json
import subprocess
import sys

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.audit import configure
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline_tests.support.argoverse2 import Log
from drivebench_pipeline_tests.support.nuscenes import two_scenes
from drivebench_pipeline_tests.support.openscene import frames, write_log
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.releases import question, write_sample
from drivebench_pipeline_tests.support.sources import open_sources, recognise


@pytest.fixture
def data(tmp_path):
    two_scenes().write(tmp_path / "logs")
    write_sample(tmp_path / "bench" / "causal_nuscenes", {"qa/active_qa": [question()]})
    write_sample(tmp_path / "run" / "causal_nuscenes", {"report": {}})
    (tmp_path / "run" / "outputs.jsonl").write_text('{"question_id": "CR1", "raw_output": "No"}')
    (tmp_path / "qa.jsonl").write_text(json.dumps(question()))
    return tmp_path


def test_recognise(data):
    expected = dict.fromkeys(["logs", "logs/v1.0-mini"], "nuscenes")
    expected |= dict.fromkeys(["bench", "bench/causal_nuscenes", "qa.jsonl"], "causaldrivebench")
    expected |= dict.fromkeys(["run", "run/outputs.jsonl", "logs/v1.0-mini/scene.json"])
    assert {path: recognise(data / path) for path in expected} == expected


def test_a_parent_expands_even_with_one_dataset(data):
    assert list(open_sources(data, "causaldrivebench", "bench")) == ["it_nuscenes"]
    assert list(open_sources(data, "causaldrivebench", "bench/causal_nuscenes")) == ["it"]


def test_an_audit_may_not_be_called_like_an_expanded_source(data):
    sources = {"it": {"kind": "causaldrivebench", "path": "bench"}}
    before = (write_project(data, sources=sources) / "drivebench.yaml").read_text()
    with pytest.raises(
        InputError, match="the audit 'it_nuscenes' has the same name as a source of the entry 'it'"
    ):
        configure(data, "it_nuscenes", {})
    assert (data / "drivebench.yaml").read_text() == before
    write_project(data, sources=sources, audits={"it_nuScenes": {}})
    with pytest.raises(InputError, match=r"line 6 \(audits.it_nuScenes\).*Choose another name"):
        catalog(Project(data))


@pytest.mark.parametrize(
    ("kind", "path", "problem"),
    [
        ("nuscenes", "lgos", "does not exist"),
        ("nuscenes", "bench", "holds no nuScenes tables"),
        ("nuscenes", "qa.jsonl", "holds no nuScenes tables"),
        ("argoverse2", "logs", "holds no Argoverse 2"),
        ("openscene", "logs", "holds no OpenScene"),
        ("causaldrivebench", "logs", "holds no CausalDriveBench"),
    ],
)
def test_a_wrong_path_names_the_key_and_the_path(data, kind, path, problem):
    with pytest.raises(InputError) as raised:
        open_sources(data, kind, path)
    assert str(raised.value).startswith(
        f"{data}/drivebench.yaml, line 4 (sources.it.path): {data / path} {problem}"
    )


def test_signatures_load_no_heavy_library(data):
    sources = {"a": {"kind": "nuscenes", "path": "logs"}, "b": {"kind": "causaldrivebench", "path": "bench"}}
    sources["c"] = {"kind": "argoverse2", "path": str(Log().write(data / "av2"))}
    sources["d"] = {"kind": "openscene", "path": str(write_log(data / "navsim", frames()))}
    sources["a"]["extends"] = "b"
    script = """
import pathlib, sys
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
sources = catalog(Project(pathlib.Path(sys.argv[1])))
print(len([sources.source(name).signature() for name in sources.names]))
print({"duckdb", "nuscenes", "numpy", "pyarrow", "shapely"} & sys.modules.keys())"""
    command = [sys.executable, "-c", script, write_project(data, sources=sources)]
    assert subprocess.check_output(command, text=True).split() == ["4", "set()"]
