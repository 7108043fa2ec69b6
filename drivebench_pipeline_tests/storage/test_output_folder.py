import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.names import escape_file_name
from drivebench_pipeline.storage.output_folder import ExportFolder

INDEX_NAME = ExportFolder.ledger_name


def export(root, state="1", **parts):
    files = {
        part: [(tuple(n.split("/")), text) for n, text in found.items()] for part, found in parts.items()
    }
    return ExportFolder(root).replace(files, {"a": state, "b": state})


def held(root):
    paths = (path for path in root.rglob("*") if path.is_file() and path.name != INDEX_NAME)
    return {path.relative_to(root).as_posix(): path.read_text() for path in paths}


def test_no_file_of_an_earlier_export_goes_stale(tmp_path):
    export(tmp_path, a={"x/old": "1", "same": "1"}, b={"f": "1"})
    assert export(tmp_path, a={"same": "2"}) == {"a": 1}
    assert held(tmp_path) == {"a/same": "2", "b/f": "1"}
    assert export(tmp_path, "2", a={"same": "3"}) == {"a": 1, "b": 0}
    assert sorted(path.name for path in tmp_path.rglob("*")) == [INDEX_NAME, "a", "same"]


def test_the_users_own_and_edited_files_stay(tmp_path):
    export(tmp_path, a={"x/old": "1", "edited": "1"}, b={"f": "1"})
    (tmp_path / "a/x/notes").write_text("mine")
    (tmp_path / "a/edited").write_text("mine")
    (tmp_path / "b/empty").mkdir()
    export(tmp_path, "2", a={"new": "2"})
    assert held(tmp_path) == {"a/x/notes": "mine", "a/edited": "mine", "a/new": "2"}
    assert (tmp_path / "b/empty").is_dir()


@pytest.mark.parametrize("name", ["edited", "notes", "link/inside"])
def test_nothing_is_written_over_the_users_files_or_through_a_link(tmp_path, name):
    root = tmp_path / "out"
    export(root, a={"edited": "1", "other": "1"})
    for own in ("edited", "notes"):
        (root / "a" / own).write_text("mine")
    (tmp_path / "elsewhere").mkdir()
    (root / "a/link").symlink_to(tmp_path / "elsewhere")
    before = held(tmp_path)
    with pytest.raises(InputError, match="is in the way"):
        export(root, a={"other": "2", name: "2"})
    assert held(tmp_path) == before


def test_a_failure_half_way_leaves_the_earlier_export(tmp_path):
    def failing():
        yield ("f",), "2"
        raise OSError("the disk is full")

    export(tmp_path, a={"f": "1"})
    with pytest.raises(OSError, match="full"):
        ExportFolder(tmp_path).replace({"a": failing()}, {"a": "2"})
    assert held(tmp_path) == {"a/f": "1"}


def test_an_export_that_was_stopped_between_two_parts_can_be_repeated(tmp_path, monkeypatch):
    def stopping(path, target, rename=Path.rename):
        if target.name == "b":
            raise KeyboardInterrupt
        return rename(path, target)

    export(tmp_path, a={"old": "1"}, b={"old": "1"})
    with monkeypatch.context() as patched:
        patched.setattr(Path, "rename", stopping)
        with pytest.raises(KeyboardInterrupt):
            export(tmp_path, a={"f": "2"}, b={"f": "2"})
    export(tmp_path, a={"f": "3"}, b={"f": "3"})
    assert held(tmp_path) == {"a/f": "3", "b/f": "3"}


def test_an_index_that_names_a_file_outside_is_refused(tmp_path):
    (tmp_path / INDEX_NAME).write_text(
        json.dumps({"version": 1, "parts": {"a": "0"}, "files": {"a/../../f": []}})
    )
    with pytest.raises(InputError, match="not an export index"):
        export(tmp_path, a={"f": "1"})


@given(st.text("./\\:% a", max_size=4), st.text("./\\:% a", max_size=4))
def test_any_id_is_one_visible_name_of_its_own(one, other):
    assert Path(escape_file_name(one)).name == escape_file_name(one).lstrip(".")
    assert (escape_file_name(one) == escape_file_name(other)) == (one == other)
