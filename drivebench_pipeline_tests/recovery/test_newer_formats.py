"""What a later release wrote stops every command before it writes."""

import json

import pytest
import yaml

from drivebench_pipeline.cli import audit
from drivebench_pipeline.cli.main import app
from drivebench_pipeline.models import journal_files
from drivebench_pipeline.storage.versions import NewerFormatError
from drivebench_pipeline_tests.recovery.study import largest, snapshot
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline

ARGUMENTS = {"add": ["x"], "sql": ["SELECT 1"], "why": ["x"], "draw": ["x"], "bundle": ["x"]}


def commands(root):
    names = [info.callback.__name__ for info in app.registered_commands]
    names += ["audit", *(f"audit {info.callback.__name__}" for info in audit.app.registered_commands)]
    return [[*name.split(), *(ARGUMENTS | {"demo": [root]}).get(name, [])] for name in names]


def newer_lake(root, key="format.json"):
    (path := root / "lake" / key).write_text('{"format_version": 9}')
    return path


def newer_journal(root):
    return newer_lake(root, "_journal/format.json")


def newer_review(root):
    (path := largest(root, "reviews/*/*/*/*.yaml")).write_text("format: 9\nnew: field\n", encoding="utf-16")
    return path


def newer_adapter(root):
    header = json.dumps({"__metadata__": {"drivebench_adapter": '{"format_version": 9}'}}).encode()
    (path := root / "adapter.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    config = yaml.safe_load((root / "drivebench.yaml").read_text())
    config["models"]["tuned"] = {"kind": "transformers", "model": "./base", "adapter": "."}
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config))
    return path


@pytest.mark.parametrize("make_newer", [newer_lake, newer_journal, newer_review, newer_adapter])
def test_every_command_refuses_it_and_writes_nothing(study, make_newer):
    path, before = make_newer(study), snapshot(study)
    for command in commands(study):
        ran = drivebench(study, *command)
        said = ran.out + ran.err
        assert ran.status == 2 and f"{path}: " in said and "has format 9" in said, (command, said)
        assert "Upgrade drivebench." in said
    assert snapshot(study) == before


def test_a_newer_journal_file_is_not_taken_for_a_damaged_one(study, monkeypatch):
    path = largest(study, "lake/_journal/replies/*.log")
    with monkeypatch.context() as patch:
        patch.setattr(journal_files, "FORMAT_VERSION", 9)
        path.write_bytes(newer := journal_files.dump_records([{"new": "field"}]))
    with pytest.raises(NewerFormatError):
        run_pipeline(study)
    assert path.read_bytes() == newer and "has format 9" in drivebench(study, "doctor").out
