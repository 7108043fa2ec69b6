import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from drivebench_pipeline.audits.questions import faults
from drivebench_pipeline.audits.questions.faults import GREY, Degrader
from drivebench_pipeline.audits.questions.predictions import FaultedPredictionsStage
from drivebench_pipeline.domain.geometry import in_image, project
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import AGENTS, RECORDS
from drivebench_pipeline.domain.tasks import shuffle_of
from drivebench_pipeline.models.images import picture_bytes
from drivebench_pipeline.models.predictions import predictor_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.boxes import corners_of
from drivebench_pipeline_tests.support.commands import run_pipeline, sql, synthetic_project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The rule-based baseline is audited. The other model is never asked: only its sights are looked at."""
    root = tmp_path_factory.mktemp("built")
    synthetic_project(root, (0, 1), images=True, question_audit={})
    run_pipeline(root)
    return root


@pytest.fixture(scope="module")
def seen(built):
    opened = Project(built)
    model = {"m": {"kind": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"}}
    opened.config = type(opened.config).model_validate({"sources": opened.config.sources, "models": model})
    block = opened.lake.files(QA)[0][0]
    questions = opened.lake.read(QA, block)
    degrader = Degrader(
        predictor_for(FaultedPredictionsStage().inputs(opened, Partition(block.source, block.block, "m"))),
        questions,
    )
    question = next(q for q in questions if degrader.degraded(q, "distractor_masked").masked)
    return opened, degrader, question, degrader.samples[question.sample_key]


def test_masks_take_the_agent_out_of_the_state_so_the_rule_based_baseline_is_audited(built):
    costs = dict(sql(built, "SELECT fault, cost FROM fault_costs WHERE value IS NULL"))
    assert min(costs["no_images"], costs["cause_masked"]) > 0.1
    assert costs["options_shuffled"] in (0, None)
    masked = """SELECT DISTINCT variant, coalesce(active, false) FROM fault_deliveries d LEFT JOIN ego_edges e
        ON (d.scene_id, d.sample_id, masked) = (e.scene_id, e.sample_id, node_id) WHERE masked IS NOT NULL"""
    assert sorted(sql(built, masked)) == [("cause_masked", True), ("distractor_masked", False)]


def test_a_pair_enters_the_subset_whole(built):
    pairs = """SELECT count(DISTINCT in_subset), bool_or(in_subset) FROM audited_questions
        JOIN qa USING (scene_id, sample_id, question_id) WHERE pair_id IS NOT NULL GROUP BY pair_id"""
    assert {(1, True)} <= set(sql(built, pairs)) <= {(1, True), (1, False)}


def test_a_mask_covers_the_agent_in_every_frame_and_leaves_other_frames_as_they_are(seen):
    opened, degrader, question, clean = seen
    found = degrader.degraded(question, "cause_masked")
    (record,) = (r for r in opened.lake.read(RECORDS) if r.sample_key == question.sample_key)
    (agent,) = (
        a for a in opened.lake.read(AGENTS) if (a.sample_key, a.label) == (record.sample_key, found.masked)
    )
    changed = [
        new for old, new in zip(clean.frames.pictures, found.shown.frames.pictures, strict=True) if old != new
    ]
    assert len({picture.slot for picture in changed}) == 4
    assert len(changed) < len(clean.frames.pictures)
    for picture in changed:
        (camera,) = (c for c in record.cameras_at(picture.slot) if c.camera == picture.camera)
        (corners,) = (corners_of(box) for box in agent.boxes if box.slot == picture.slot)
        pixels = np.array(Image.open(io.BytesIO(picture_bytes(picture))), dtype=int)
        for x, y in project(corners[in_image(corners, camera)], camera).astype(int):
            assert np.abs(pixels[y, x] - GREY).max() < 25
    assert found.masked not in [other.label for other in found.shown.observation.agents]


def test_a_frame_whose_camera_has_no_known_pose_cannot_be_masked(seen):
    opened, _, question, clean = seen
    (record,) = (r for r in opened.lake.read(RECORDS) if r.sample_key == question.sample_key)
    agent = next(a for a in opened.lake.read(AGENTS) if a.sample_key == record.sample_key)
    assert faults.without_agent(clean, record.model_copy(update={"past_calibration": []}), agent) is None


def test_frozen_history_shows_the_present_under_every_caption(seen):
    *_, clean = seen
    now = {picture.camera: picture.sha256 for picture in clean.frames.pictures if picture.slot == "Tp0p0"}
    sight = faults.frozen(clean)
    assert [(p.slot, p.sha256) for p in sight.frames.pictures] == [
        (p.slot, now[p.camera]) for p in clean.frames.pictures
    ]
    assert all(
        (s.x_m, s.y_m) == (a.x_m, a.y_m) and not a.speed_mps
        for a in sight.observation.agents
        for s in a.history
    )
    assert sight.observation.history == clean.observation.history


def test_dropping_cameras_drops_the_road_users_that_only_they_show(seen):
    *_, clean = seen
    sight = faults.narrowed(clean, ["cam_back"])
    assert [picture.camera for picture in sight.frames.pictures] == ["cam_back"] * 4
    assert all("cam_back" in agent.visible_in for agent in sight.observation.agents if agent.visible_in)
    assert len(sight.observation.agents) < len(clean.observation.agents)


@settings(derandomize=True, max_examples=30)
@given(st.sets(st.text(max_size=3), min_size=3, max_size=12))
def test_a_donor_is_of_another_scene_and_a_new_scene_changes_one_others(scenes):
    samples = [(scene, sample) for scene in sorted(scenes) for sample in "ab"]
    before, after = faults.donors_of(samples[:-2]), faults.donors_of(samples)
    assert all(after[sample][0] != sample[0] for sample in samples)
    assert len({sample[0] for sample in before if before[sample] != after[sample]}) == 1
    assert faults.donors_of(samples[:2]) == {}


@settings(derandomize=True, max_examples=30)
@given(st.text(max_size=5), st.integers(2, 8))
def test_a_shuffle_moves_every_option(question_id, n_options):
    moved = shuffle_of(("scene", "sample", question_id), n_options)
    assert sorted(moved) == sorted(moved.values()) == list("ABCDEFGH"[:n_options])
    assert all(old != new for old, new in moved.items())
