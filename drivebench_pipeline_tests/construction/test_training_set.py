import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.adaptation.examples import logged_action, read_examples
from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline.construction.release.contents import DEFAULT_SPLITS, parse_splits, split_of
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, RECORDS, Record, State
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.commands import drive, drivebench
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project


def record_of(speed_mps, acceleration=0.0, curvature=0.0, shift_m=0.0):
    future = []
    for t_s in FUTURE_TIMES_S:
        moving_s = min(t_s, -speed_mps / acceleration) if acceleration < 0 else t_s
        along_m = speed_mps * moving_s + acceleration * moving_s**2 / 2
        yaw = curvature * along_m
        chord_m = along_m * np.sinc(yaw / 2 / math.pi)
        y_m = chord_m * math.sin(yaw / 2) + shift_m * min(t_s / 3, 1)
        future.append(State(t_s=t_s, x_m=chord_m * math.cos(yaw / 2), y_m=y_m, yaw_rad=yaw))
    return Record(scene_id="s", sample_id="1", dataset="d", ego_speed_mps=speed_mps, future=future)


@pytest.mark.parametrize(
    ("motion", "action"),
    [
        ((10,), ("keep speed", "keep lane")),
        ((10, -1), ("slow down", "keep lane")),
        ((4, -2), ("stop", "keep lane")),
        ((0,), ("stop", "keep lane")),
        ((1,), ("creep", "keep lane")),
        ((0, 1.5), ("speed up", "keep lane")),
        ((5, 0, 0.06), ("keep speed", "turn left")),
        ((5, 0, -0.06), ("keep speed", "turn right")),
        ((10, 0, 0, -1), ("keep speed", "nudge right")),
        ((10, 0, 0, 3.5), ("keep speed", "change lanes left")),
    ],
)
def test_logged_actions(motion, action):
    assert logged_action(record_of(*motion)) == action


@given(st.floats(2, 35), st.floats(-0.5, 0.5))
def test_following_a_bend_is_no_nudge(speed_mps, turn_rad):
    assert logged_action(record_of(speed_mps, 0, turn_rad / 3 / speed_mps)) == ("keep speed", "keep lane")


def test_a_short_future_has_no_action():
    record = record_of(5)
    assert logged_action(record.model_copy(update={"future": record.future[:5]})) is None


def exported(root, *arguments):
    ran = drivebench(root, "export", "--format", "training", *arguments)
    path = root / "exports" / "training" / "train.jsonl"
    return ran.err if ran.status else read_examples(path, need_regimes=True)


def test_the_manifest_shares_no_log_with_what_is_evaluated(tmp_path):
    write_nuscenes(map(drive, range(4)), tmp_path / "train", images=False)
    write_nuscenes([drive(4)], tmp_path / "test", images=False)
    shared, own = drive(0).name, {drive(seed).name for seed in (1, 2, 3)}
    (table,) = tmp_path.glob("test/*/log.json")
    table.write_text(json.dumps([log | {"logfile": shared} for log in json.loads(table.read_text())]))
    write_project(tmp_path, sources={name: {"kind": "nuscenes", "path": name} for name in ("train", "test")})
    assert "`records` is stale" in exported(tmp_path, "--source", "train")
    run_stages(tmp_path, [RecordsStage()])
    assert "--source: is needed" in exported(tmp_path)
    assert "without a front image" in exported(tmp_path, "--source", "train", "--splits", "train=1")
    for image in (image for record in stored(tmp_path, RECORDS) for image in record.images):
        (tmp_path / "train" / image.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "train" / image.path).touch()

    examples = exported(tmp_path, "--source", "train", "--splits", "train=1")
    assert {example.log for example in examples} == own
    assert all("+0.0 s: " in e.prompt and "CAM_FRONT" in e.image.parts and e.image.exists() for e in examples)
    for splits in (DEFAULT_SPLITS, "train=1,test=1", "test=1,train=1"):
        wanted = {log for log in own if split_of(log, parse_splits(splits)) == "train"}
        found = exported(tmp_path, "--source", "train", "--splits", splits)
        assert {e.log for e in found} == wanted if wanted else "`--splits train=1` uses every log" in found


def test_official_validation_scenes_are_never_trained_on(tmp_path, shared_data):
    source = {"kind": "argoverse2", "path": str(shared_data / "raw" / "argoverse2")}
    run_stages(write_project(tmp_path, sources={"av2": source}), [RecordsStage()])
    assert {record.split for record in stored(tmp_path, RECORDS)} == {"val"}
    assert "official evaluation split" in exported(tmp_path, "--splits", "train=1")
