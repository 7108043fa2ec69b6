import re
import shutil
from collections import Counter

import duckdb
import pytest
import yaml
from huggingface_hub import DatasetCard
from PIL import Image

from drivebench_pipeline.construction.release.contents import (
    DEFAULT_SPLITS,
    parse_splits,
    recordings_of,
    split_of,
)
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import SLOTS, ImageRef, Record
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.construction.release.releasing import build, card_of, load
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, synthetic_project
from drivebench_pipeline_tests.support.projects import stored, write_project


def test_upstreams_loader_would_take_every_question_and_trajectory(synthetic):
    folder = synthetic / "exports/release/causal_nuscenes"
    questions = [question for path in folder.glob("*/*/qa/*_qa.json") for question in load(path)["questions"]]
    for question in questions:
        assert all(question[name].strip() for name in ("id", "question", "reasoning"))
        if question["answer_format"] == "binary":
            assert (question["correct_answer"] in {"Yes", "No"}, question.get("options")) == (True, None)
        else:
            assert f"{question['correct_answer']}) " in [option[:3] for option in question["options"][:4]]
        assert question["meta"].get("alternate_trajectory") == question.get("alternate_trajectory")
    paths = [question["alternate_trajectory"] for question in questions if "alternate_trajectory" in question]
    assert len(paths) == len(stored(synthetic, CF_TRAJECTORIES))
    assert all(point.keys() == {"t", "x", "y", "heading", "speed"} for p in paths for point in p["waypoints"])
    manifest = load(folder / "manifest.json")
    assert sum(manifest["n_questions"].values()) == len(questions) == len(stored(synthetic, QA))
    assert manifest["n_samples"] == len(list(folder.glob("*/SAMPLED_*")))


def test_states_hold_box_sizes_and_numbers_but_no_agents_future(synthetic):
    for state in map(load, synthetic.glob("exports/release/*/*/*/state.json")):
        assert [point["t"] for point in state["ego"]["future"]] == [0.5, 1, 1.5, 2, 2.5, 3]
        for agent in state["agents"].values():
            assert (agent["size"]["length"] > 0, "future" in agent) == (True, False)
            assert all(isinstance(point["speed"], float) for point in [agent, *agent["history"]])


def test_an_unreviewed_graph_is_not_called_verified(synthetic):
    manifest = load(synthetic / "exports/release/causal_nuscenes/manifest.json")
    assert manifest["source_suffix_counts"] == {"_pruned": manifest["n_samples"]}
    assert f"0 of {manifest['n_samples']} graphs" in card_of(synthetic)


def test_the_card_says_what_the_release_is(synthetic):
    for part in ("release", "huggingface"):
        card = card_of(synthetic, part)
        assert f"{len(stored(synthetic, QA))} questions" in card
        for phrase in ("are synthetic", "a driver model", "Navigation command", "constant_answer"):
            assert phrase in card
        assert "Motional" not in card


def test_the_hubs_library_reads_the_card_and_its_files_exist(synthetic):
    folder = synthetic / "exports" / "huggingface"
    configs = DatasetCard.load(folder / "README.md").data.to_dict()["configs"]
    listed = {folder / file["path"] for config in configs for file in config["data_files"]}
    assert listed == set(folder.glob("*/*"))
    assert {path.suffix for path in synthetic.glob("exports/release/**/*.*")} == {".json", ".md"}


def test_no_log_is_in_two_splits(synthetic, tmp_path):
    assert (
        drivebench(synthetic, "export", "--format=hf", "--splits=a=1,b=1,c=1", "--out", tmp_path).status == 0
    )
    pairs = duckdb.sql(
        f"SELECT DISTINCT log_id, split FROM '{tmp_path}/huggingface/records/*.parquet'"
    ).fetchall()
    assert len({split for _, split in pairs}) > 1
    assert len(pairs) == len({log_id for log_id, _ in pairs})


def test_scenes_of_one_recording_stay_together():
    def record(scene_id, log_id=None, frame=None):
        images = [ImageRef(slot="Tp0p0", camera="cam_front", path=frame)] if frame else []
        return Record(scene_id=scene_id, sample_id="SAMPLED_0", dataset="any", log_id=log_id, images=images)

    records = [
        *(record("built", "n008-a"), record("built")),
        record("imported", frame="raw_data/nuscenes/samples/CAM_FRONT/n008-a__CAM_FRONT__15.jpg"),
        *(record("first", "veh-38_00010_00020"), record("second", "veh-38_00030_00040")),
    ]
    assert recordings_of(records) == {
        "built": "n008-a",
        "imported": "n008-a",
        "first": "veh-38",
        "second": "veh-38",
    }


def test_splits_get_their_shares():
    counts = Counter(split_of(f"log-{n}", parse_splits(DEFAULT_SPLITS)) for n in range(5000))
    assert [counts[name] / 5000 for name in ("train", "validation", "test")] == pytest.approx(
        [0.7, 0.1, 0.2], abs=0.02
    )
    assert parse_splits(" Train = 3, test=1, none=0") == {"train": 0.75, "test": 0.25}


@pytest.mark.parametrize("text", ["", "test", "a=0", "a=1,a=2", "a=-1", "a/b=1", "a=0,5,b=0,5"])
def test_unreadable_splits_are_refused(text):
    with pytest.raises(InputError, match="--splits"):
        parse_splits(text)


def test_a_smaller_selection_leaves_no_stale_sample(synthetic, tmp_path):
    root = shutil.copytree(synthetic, tmp_path / "copy")
    ran = drivebench(build(write_project(root, sources=SOURCES, selection={"budget": 3})), "export")
    assert len(list(root.glob("exports/release/*/*/SAMPLED_*"))) == 3
    assert re.search(r"\d+ samples are left out of the release: not selected", ran.err)
    metadata = yaml.safe_load(card_of(root).split("---")[1])
    assert sum(len(c["data_files"]) for c in metadata["configs"]) == len(list(root.glob("exports/hug*/*/*")))


def test_the_records_layout_has_pictures_and_goes_on_without_a_lost_frame(tmp_path):
    root = build(
        synthetic_project(tmp_path, [0], images=True, sources={"toy": SOURCES["toy"] | {"step": 99}})
    )
    min((root / "drives/samples/CAM_BACK").iterdir()).write_bytes(b"broken")
    build(root)
    ran = drivebench(root, "export", "--format", "records")
    assert (ran.status, "1 camera frames" in ran.err) == (0, True)
    [sample] = root.glob("exports/records/toy/*/SAMPLED_0")
    assert [len(list((sample / slot).iterdir())) for slot in SLOTS] == [5, 6, 6, 10]
    with Image.open(sample / "Tp0p0/bev.png") as picture:
        assert picture.width == picture.height >= 1024
    state, tracks = (load(sample / "Tp0p0" / name) for name in ("state.json", "uuid_map.json"))
    assert (len(state["ego"]["future"]), tracks.keys()) == (8, state["agents"].keys())
    assert all(agent["future"] for agent in state["agents"].values())
    assert not (root / "exports" / "release").exists()
