"""Failures are exported and reported without the paths and addresses that they name."""

import pyarrow.parquet as pq

from drivebench_pipeline_tests.support import colt
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.readers import put
from drivebench_pipeline_tests.support.tiny_benchmark import SAMPLE, SCENE, write_sample

FAILURE = "ERROR: secret-node:8000 cannot open /home/secret/weights.bin"


def test_no_published_file_names_them(tmp_path):
    write_sample(tmp_path, images=False)
    key = {"scene_id": SCENE, "sample_id": SAMPLE}
    replies = [("CR1", FAILURE), ("CR1", "Yes"), ("DQ1", FAILURE), ("traj_BTE", FAILURE)]
    put(tmp_path / "a.jsonl", [key | {"question_id": name, "response": text} for name, text in replies])
    colt.write_split(tmp_path / "vfull")
    colt.write_results(tmp_path / "vfull.json", [FAILURE] * len(colt.TARGETS))
    write_project(
        tmp_path,
        sources={"a": {"kind": "causaldrivebench", "path": "bench"}, "b": {"kind": "colt", "path": "vfull"}},
        models={"a": {"kind": "outputs", "path": "a.jsonl"}, "b": {"kind": "outputs", "path": "vfull.json"}},
    )
    run_pipeline(tmp_path)
    for command in (["export", "--format", "upstream"], ["export", "--format", "csv,answers"], ["report"]):
        drivebench(tmp_path, *command)
    for folder in ("exports/upstream/a", "exports/upstream/b", "report"):
        assert any(b"weights.bin" in p.read_bytes() for p in (tmp_path / folder).rglob("*.js*"))
    errors = [
        str(pq.read_table(path).to_pylist()) for path in tmp_path.glob("exports/answers/*/[ab].parquet")
    ]
    assert len(errors) == 2 and all("weights.bin" in text and "secret" not in text for text in errors)
    published = [p for folder in ("exports", "report") for p in (tmp_path / folder).rglob("*") if p.is_file()]
    assert [path for path in published if b"secret" in path.read_bytes()] == []
