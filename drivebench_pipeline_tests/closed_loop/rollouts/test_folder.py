import hashlib
import json

import pytest

from drivebench_pipeline.closed_loop.rollouts.campaigns import open_rollout_folder
from drivebench_pipeline.errors import InputError


def test_a_run_in_the_ledger_of_an_earlier_release_is_current_and_is_archived(tmp_path):
    files = {"run.json": hashlib.sha256(b"run").hexdigest()}
    entry = {"name": "run", "made_from": "first", "notes": {"route": "1"}, "files": files}
    (tmp_path / ".simulate.jsonl").write_text(f"\n{json.dumps(entry)}")
    (tmp_path / "run.json").write_bytes(b"run")
    with open_rollout_folder(tmp_path) as folder:
        assert folder.is_current("run", "first")
        folder.retire("run")
    assert list(tmp_path.rglob("run.json")) == [tmp_path / ".replaced" / "1" / "run.json"]


def test_a_run_that_was_edited_is_neither_moved_nor_replaced(tmp_path):
    with open_rollout_folder(tmp_path) as folder:
        folder.write("run", {"run.json": b"run"}, "first", route="1")
        (tmp_path / "run.json").write_bytes(b"mine")
        with pytest.raises(InputError, match="has been changed since"):
            folder.retire("run")
        with pytest.raises(InputError, match="has been changed since"):
            folder.write("run", {"run.json": b"new"}, "second", route="1")
    assert (tmp_path / "run.json").read_bytes() == b"mine"
