"""What `doctor` finds besides damaged files, which `test_damage` covers."""

import importlib.util
import shutil
from types import SimpleNamespace

import pytest

from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.recovery.study import largest, snapshot
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.s3_server import S3Server


def found(root, check):
    ran = drivebench(root, "doctor", "--json")
    return ran.status, [finding for finding in ran.json["findings"] if finding["check"] == check]


@pytest.fixture
def without_aws(monkeypatch, tmp_path):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "WEB_IDENTITY_TOKEN_FILE", "BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))


def test_a_sound_project_passes_before_and_after_a_run_and_is_left_as_it_was(undisturbed, study, unbuilt):
    for root in (unbuilt("new"), study):
        before, ran = snapshot(root), drivebench(root, "doctor")
        assert ran.status == 0 and {line.split()[-1] for line in ran.out.splitlines()} == {"ok"}
        assert snapshot(root) == before and not undisturbed.server.calls


def test_an_unusable_configuration_rules_the_rest_out(tmp_path):
    ran = drivebench(write_project(tmp_path, sources={}, modles={}), "doctor", "--json")
    assert (ran.status, ran.json["sound"]) == (2, False) and "tables" in ran.json["not_checked"]
    assert "'models'" in ran.json["findings"][0]["remedy"]


def test_every_missing_source_is_named(tmp_path):
    write_project(tmp_path, sources={name: {"kind": "nuscenes", "path": name} for name in ("one", "two")})
    status, findings = found(tmp_path, "sources")
    assert status == 1 and len(findings) == 2


def test_a_key_is_looked_for_but_neither_shown_nor_tried(tmp_path, monkeypatch):
    with OpenAIServer() as server:
        write_project(tmp_path, sources={}, models={"m": server.entry(api_key_env="STUDY_KEY")})
        status, (finding,) = found(tmp_path, "credentials")
        assert status == 1 and "STUDY_KEY" in finding["remedy"]
        for key, status in (("sk-secret", 0), ("sk-secret-é", 1)):
            monkeypatch.setenv("STUDY_KEY", key)
            ran = drivebench(tmp_path, "doctor")
            assert ran.status == status and "secret" not in ran.out + ran.err
    assert not server.requests


def test_aws_credentials_are_sought_in_files_and_variables_only(tmp_path, monkeypatch, without_aws):
    with S3Server() as server:
        server.point_boto3(monkeypatch)
        model = {"kind": "bedrock", "model": "x", "region": "us-east-1", "base_url": server.origin}
        root = write_project(tmp_path / "study", sources={}, lake="s3://bucket/lake", models={"m": model})
        status, (finding,) = found(root, "credentials")
        assert status == 2 and "AWS_ACCESS_KEY_ID" in finding["remedy"] and not server.requests

        profile = "[default]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n"
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text(profile)
        assert drivebench(root, "doctor").status == 0
    assert {request.method for request in server.requests} == {"GET"}


def test_a_damaged_file_in_a_bucket_is_found(study, monkeypatch):
    with S3Server() as server:
        server.point_boto3(monkeypatch)
        with (study / "drivebench.yaml").open("a") as config:
            config.write("lake: s3://bucket/lake\n")
        files = (path for path in (study / "lake").rglob("*") if path.is_file() and path.suffix != ".lock")
        server.objects = {path.relative_to(study).as_posix(): (path.read_bytes(), 0) for path in files}
        key = largest(study, "lake/qa/*/*/*.parquet").relative_to(study).as_posix()
        server.objects[key] = b"PAR1", 0
        ran = drivebench(study, "doctor", "--json")
    assert ran.status == 1 and [finding["where"] for finding in ran.json["findings"]] == [
        f"s3://bucket/{key}"
    ]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "torch" and find_spec(name))
    write_project(tmp_path, sources={}, models={"m": {"kind": "transformers", "model": "./weights"}})
    status, (finding,) = found(tmp_path, "extras")
    assert status == 1 and "[local]" in finding["remedy"]


@pytest.mark.parametrize(("megabytes", "status"), [(500, 0), (5, 1)])
def test_little_space_is_a_warning_and_next_to_none_an_error(tmp_path, monkeypatch, megabytes, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=megabytes * 2**20))
    ran = drivebench(write_project(tmp_path, sources={}), "doctor")
    assert ran.status == status and f"has {megabytes} MB free" in ran.out


def test_a_damaged_review_is_named(study):
    (path := largest(study, "reviews/*/*/*/*.yaml")).write_text("verdict: [")
    status, (finding,) = found(study, "reviews")
    assert status == 1 and str(path) in finding["where"]


def test_leftovers_and_strangers_are_warnings(study):
    path = largest(study, "lake/qa/*/*/*.parquet")
    shutil.copy(path, path.with_name("copy.parquet"))
    Project(study).store.put("_meta/scratch/half", b"PAR")
    status, findings = found(study, "leftovers")
    assert status == 0 and [f["remedy"].split()[0] for f in findings] == ["`drivebench", "Move"]
