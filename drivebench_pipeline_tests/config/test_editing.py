import pytest

from drivebench_pipeline.config.editing import STARTER, add_entry, change_entry
from drivebench_pipeline.config.schema import load_config

AWKWARD_PATH = "my data: #1/{é}, 'x'"


@pytest.mark.parametrize(
    "before",
    [
        STARTER,
        "sources: {}  # none yet\n",
        "sources: {old: {kind: nuscenes, path: a}}",
        "sources:\n    old:\n        kind: nuscenes\n        path: a  # kept\n\n# also kept\nbudget_usd: 5\n",
        "{sources: {old: {kind: nuscenes, path: a}}}",
        "sources:\r\n  old: {kind: nuscenes,\r\n    path: a}\r\nmodels:\r\n",
    ],
)
def test_an_entry_is_added_and_the_rest_is_kept(tmp_path, before):
    path = tmp_path / "drivebench.yaml"
    path.write_bytes(before.encode())
    old = load_config(tmp_path)

    add_entry(tmp_path, "sources", "new", {"kind": "nuscenes", "path": AWKWARD_PATH})
    add_entry(tmp_path, "models", "yes", {"kind": "outputs", "path": "run"})

    config = load_config(tmp_path)
    assert config.sources.pop("new").path == AWKWARD_PATH
    assert config.sources == old.sources
    assert config.models["yes"].path == "run"
    comments = [line[line.index("#") :] for line in before.splitlines() if "#" in line]
    assert all(comment in path.read_text() for comment in comments)


def test_a_section_in_other_letter_case_is_edited_where_it_stands(tmp_path):
    (tmp_path / "drivebench.yaml").write_text("sources: {}\nAudits:\n  old: {trials: 1}\n")
    add_entry(tmp_path, "audits", "new", {"trials": 2})
    change_entry(tmp_path, "audits", "old", {"trials": 3})
    assert {name: audit.trials for name, audit in load_config(tmp_path).audits.items()} == {
        "old": 3,
        "new": 2,
    }
