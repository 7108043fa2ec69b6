"""A benchmark builder's whole path, across the stages."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.domain.records import RECORDS, SLOTS
from drivebench_pipeline.pictures.cameras import camera_view
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.construction.release.releasing import benchmark, build, imported
from drivebench_pipeline_tests.support.author import Asked, ScriptedAuthor
from drivebench_pipeline_tests.support.commands import SOURCES, all_rows, drivebench, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.reviews import accept_all

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs" / "building"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/our-vlm"


@pytest.fixture(scope="module")
def authored(tmp_path_factory):
    """A model's build with every graph accepted, its server, and its author's entry."""
    with OpenAIServer(ScriptedAuthor(writes_paths=True)) as server:
        author = server.entry(model=ARN, limits={"images": 5, "image_px": 200})
        root = build(synthetic_project(tmp_path_factory.mktemp("authored"), [0], images=True, author=author))
        accept_all(root)
        yield build(root), server, author


def test_every_kind_of_request_has_a_view_from_above_and_tells_of_every_boxed_agent(authored):
    root, server, _ = authored
    boxed = [
        {
            solid.label
            for slot in SLOTS
            for camera in sample.record.cameras_at(slot)
            for solid, _ in camera_view(sample, slot, camera.camera).rects()
        }
        for sample in read_samples(Project(root), Partition("toy", "b0000"))
    ]
    assert all(boxed) and {Asked(call).kind for call in server.calls} == {"graph", "questions", "path"}
    for call in server.calls:
        told = set(re.findall(r"^- (\w+) \(\S+\): ", call.text, re.MULTILINE))
        assert "From above, now:" in call.texts and any(labels <= told for labels in boxed)


def test_switching_the_author_and_back_loses_no_review_and_pays_nothing(authored, tmp_path):
    first, server, author = authored
    root, n_paid = shutil.copytree(first, tmp_path / "copy"), len(server.calls)
    build(write_project(root, sources=SOURCES))
    assert {(g["author"], g["verified_by"]) for g in benchmark(root)["verified_graphs"]} == {
        ("simulator", None)
    }
    build(write_project(root, sources=SOURCES, author=author))
    assert (all_rows(root), len(server.calls)) == (all_rows(first), n_paid)


def test_a_release_names_no_cloud_account(authored, tmp_path):
    assert drivebench(authored[0], "export", "--format=release", "--out", tmp_path).status == 0
    texts = [path.read_text("utf-8") for path in (tmp_path / "release").rglob("*.*")]
    assert any("| our-vlm |" in text for text in texts) and not any("arn:aws" in text for text in texts)


@pytest.mark.parametrize("part", ["release", "huggingface"])
def test_our_own_release_is_extended_with_more_moments_of_its_logs(tmp_path, part):
    first = build(synthetic_project(tmp_path / "first", [0]))
    assert drivebench(first, "export").status == 0
    logs = {"kind": "nuscenes", "path": str(first / "drives"), "step": 4}
    old = {"kind": "causaldrivebench", "path": str(first / "exports" / part)}
    extended = build(write_project(tmp_path / "more", sources={"old": old, "toy": logs | {"extends": "old"}}))
    assert drivebench(extended, "export").status == 0
    union = imported(tmp_path / "back", extended / "exports" / part)
    assert len(stored(union, RECORDS)) > len(stored(first, RECORDS))
    assert benchmark(union) == benchmark(build(write_project(tmp_path / "at once", sources={"toy": logs})))


@pytest.mark.parametrize("page", ["sources", "questions", "model-author", "verification", "selection"])
def test_the_documented_configurations_are_accepted(page, tmp_path):
    blocks = re.findall(r"```yaml\n(.+?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    examples = [found for found in map(yaml.safe_load, blocks) if "verdict" not in found]
    assert examples
    for example in examples:
        assert load_config(write_project(tmp_path, **{"sources": SOURCES} | example)).sources
