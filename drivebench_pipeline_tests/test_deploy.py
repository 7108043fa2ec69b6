"""The files in `deploy/` and the steps of its page, as far as they can be checked without Docker."""

import json
import re
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest
import yaml
from dagster._core.instance.config import dagster_instance_config

from drivebench_pipeline.orchestration.instance import INSTANCE_TEMPLATE
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.deployment import CHECKOUT, DEPLOY, SETTINGS, compose_config, composed
from drivebench_pipeline_tests.support.s3_server import S3Server

OURS = ("migrate", "daemon", "ui", "worker")
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
INSTANCE = (DEPLOY / "dagster.yaml").read_text()


def arguments_of(instruction):
    return re.findall(rf"^{instruction} (.*)", DOCKERFILE, re.MULTILINE)


def test_the_image_gets_what_it_copies_and_nothing_else_of_the_checkout():
    copied = {path for line in arguments_of("COPY") for path in shlex.split(line)[:-1]}
    first, *rules = (CHECKOUT / ".dockerignore").read_text().split()
    assert first == "*" and {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((CHECKOUT / path).exists() for path in copied)
    assert {"setup.py", "pyproject.toml", "README.md", "constraints.txt", "drivebench_pipeline"} <= copied


def test_the_image_installs_an_extra_that_exists_and_finds_its_instance():
    (extras,) = re.findall(r"^ARG EXTRAS=(\S+)", DOCKERFILE, re.MULTILINE)
    assert all(f'"{extra}": [' in (CHECKOUT / "setup.py").read_text() for extra in extras.split(","))
    assert arguments_of("FROM")[0] in ("python:3.11-slim", "python:3.12-slim")
    (home,) = re.findall(r"DAGSTER_HOME=(\S+)", DOCKERFILE)
    assert f"deploy/dagster.yaml {home}/" in arguments_of("COPY") and arguments_of("WORKDIR") == [home]
    assert shutil.which(json.loads(arguments_of("CMD")[0])[0], path=Path(sys.executable).parent)


def test_the_clusters_instance_is_as_quiet_as_a_projects():
    cluster, local = yaml.safe_load(INSTANCE), yaml.safe_load(INSTANCE_TEMPLATE.read_text())
    for setting in ("telemetry", "nux", "compute_logs", "retention"):
        assert cluster[setting] == local[setting]


@pytest.mark.servers
def test_dagster_accepts_the_instance_with_what_compose_gives_each_service(tmp_path, monkeypatch):
    services = composed(tmp_path)
    for name in OURS:
        service = services[name]
        assert set(re.findall(r"env: (\w+)", INSTANCE)) <= service["environment"].keys()
        assert shutil.which(service["command"][0], path=Path(sys.executable).parent)
        assert service["build"]["context"] == str(tmp_path)
        assert (CHECKOUT / service["build"]["dockerfile"]).is_file()
        assert service["environment"]["DRIVEBENCH_PROJECT"] in {v["target"] for v in service["volumes"]}
    for name, value in services["daemon"]["environment"].items():
        monkeypatch.setenv(name, value)
    config, _ = dagster_instance_config(str(DEPLOY))
    assert config["run_launcher"]["class"] == "CeleryRunLauncher" and "postgres" in config["storage"]


@pytest.mark.servers
def test_nothing_is_published_beyond_loopback_unless_asked_and_the_ui_never(tmp_path):
    def published(services):
        return {name: port["host_ip"] for name, one in services.items() for port in one.get("ports", ())}

    assert published(composed(tmp_path)) == dict.fromkeys(("postgres", "redis", "ui"), "127.0.0.1")
    services = composed(tmp_path, LISTEN="192.0.2.1", HEAD="192.0.2.1", MY_KEY="secret")
    assert published(services) == {"postgres": "192.0.2.1", "redis": "192.0.2.1", "ui": "127.0.0.1"}
    given = services["worker"]["environment"]
    assert (given["CELERY_BROKER_URL"], given["MY_KEY"]) == ("redis://:dummy@192.0.2.1:6379/0", "secret")


@pytest.mark.servers
@pytest.mark.parametrize("left_out", SETTINGS)
def test_compose_names_a_missing_setting(tmp_path, left_out):
    read = compose_config(tmp_path, {name: value for name, value in SETTINGS.items() if name != left_out})
    assert read.returncode and f"Set {left_out}" in read.stderr


@pytest.mark.servers
def test_an_instance_that_cannot_be_opened_is_explained_without_its_password(tmp_path, monkeypatch, caplog):
    def complaint():
        ran = drivebench(root, "run")
        assert ran.status == 2 and "dagster.yaml" in ran.err
        assert "hunter2" not in ran.err + ran.out + caplog.text
        return " ".join(ran.err.split())

    root = synthetic_project(tmp_path / "project", [0])
    (tmp_path / "dagster.yaml").write_text(INSTANCE)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    assert "variable that is not set" in complaint()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in re.findall(r"env: (\w+)", INSTANCE):
            monkeypatch.setenv(name, f"postgresql://dagster:hunter2@127.0.0.1:{closed.getsockname()[1]}/x")
        assert "database cannot be reached" in complaint()
        monkeypatch.setitem(sys.modules, "dagster_postgres", None)
        assert "`cluster` extra" in complaint()


@pytest.mark.slow
def test_a_lake_copied_to_s3_with_its_lock_files_is_up_to_date(tmp_path, monkeypatch):
    assert run_pipeline(synthetic_project(tmp_path, [0]))
    with S3Server() as server:
        server.point_boto3(monkeypatch)
        store = Project(synthetic_project(tmp_path, [0], lake="s3://bucket/prefix")).store
        for path in filter(Path.is_file, (tmp_path / "lake").rglob("*")):
            store.put(path.relative_to(tmp_path / "lake").as_posix(), path.read_bytes())
        assert not run_pipeline(tmp_path)
