"""The reader against values that the av2 package gave for the same logs."""

import numpy as np
import pytest
import shapely

from drivebench_pipeline.domain.geometry import project
from drivebench_pipeline.domain.naming import unambiguous_names
from drivebench_pipeline_tests.support.boxes import corners_of
from drivebench_pipeline_tests.support.commands import run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all

CALIBRATED, UNCALIBRATED = "argoverse2-7fab2350-7eaf-3b", "argoverse2-adcf7d18-0510-35"
REFERENCE = {  # Keyframe, timestamp, speed, ego 1.5 s before and 3 s after, and tracks now and 3 s after.
    CALIBRATED: (6, 315966256660257000, 8.399, [(-14.763, 0.052), (20.662, 0.420)], {
        "400813eb": ((24.771, -5.369, 0.0281), (24.829, -5.459)),
        "dcd25de9": ((-1.424, -7.777, 3.1414), None),
        "daf9ee68": ((30.150, 13.500, 1.5433), (29.979, 13.452)),
    }),
    UNCALIBRATED: (20, 315973167959584000, 2.525, [(-4.570, -0.068), (11.261, 0.034)], {
        "f5e7cc26": ((28.958, -0.197, 0.0181), None),
        "591c1c70": ((0.402, -3.204, 0.0178), (9.523, -4.186)),
        "5ee6a4ca": ((-2.699, -8.785, 1.5705), (-2.632, -8.648)),
    }),
}  # fmt: skip
CORNERS = [
    (1091.0, 1020.7), (1212.3, 1020.0), (1212.9, 1121.6), (1091.5, 1122.5),
    (1166.2, 1021.9), (1312.5, 1021.1), (1313.2, 1143.8), (1166.8, 1144.9),
]  # fmt: skip


@pytest.fixture(scope="module")
def scenes(shared_data, tmp_path_factory):
    root, scenes = tmp_path_factory.mktemp("real"), {}
    filters = {"pedestrian_radius_m": 35, "pedestrian_min_visibility": 0, "min_lidar_points": 0}
    for scene_id, (keyframe, *_) in REFERENCE.items():
        options = {"scenes": [scene_id], "step": keyframe - 3, "filters": filters}
        scenes |= read_all(open_sources(root, "argoverse2", shared_data / "raw/argoverse2", **options)["it"])
    return scenes


@pytest.mark.parametrize("scene_id", REFERENCE)
def test_the_reference_sweep(scenes, scene_id):
    keyframe, timestamp_ns, speed_mps, ego, tracks = REFERENCE[scene_id]
    sample = scenes[scene_id].samples[1]
    record = sample.record
    assert (record.frame_index, record.timestamp_ns) == (keyframe, timestamp_ns)
    assert (record.split, record.location, record.images) == ("val", "PIT", [])
    assert record.ego_speed_mps == pytest.approx(speed_mps, abs=0.15)  # The reference looks 0.1 s ahead.
    np.testing.assert_allclose(
        [(s.x_m, s.y_m) for s in (record.history[0], record.future[5])], ego, atol=6e-4
    )
    states = {a.track_id[:8]: {0: a} | {s.t_s: s for s in a.future} for a in sample.agents}
    states |= {b.track_id[:8]: {s.t_s: s for s in b.states} for b in sample.background}
    for track, (now, later) in tracks.items():
        found = states[track]
        np.testing.assert_allclose((found[0].x_m, found[0].y_m, found[0].yaw_rad), now, atol=6e-4)
        assert later == (pytest.approx((found[3].x_m, found[3].y_m), abs=6e-4) if 3 in found else None)


def test_projected_corners(scenes):
    sample = scenes[CALIBRATED].samples[1]
    (agent,) = (agent for agent in sample.agents if agent.track_id.startswith("400813eb"))
    camera = sample.record.cameras_at("Tp0p0")[0]
    assert (camera.camera, camera.width_px, camera.height_px) == ("cam_front", 1550, 2048)
    np.testing.assert_allclose(project(corners_of(agent.boxes[-1]), camera), CORNERS, atol=0.06)


def test_a_log_without_calibration_has_agents_to_ask_about(scenes):
    scene = scenes[UNCALIBRATED]
    assert ["no camera images" in m or "no calibration" in m for m in messages(scene, "warning")] == [
        True
    ] * 2
    for sample in scene.samples:
        assert sample.record.calibration == sample.record.past_calibration == []
        assert unambiguous_names(sample.agents, sample.background)


def test_the_ego_drives_on_the_map_and_along_a_centreline(scenes):
    for sample in (sample for scene in scenes.values() for sample in scene.samples):
        roads = [
            shapely.Polygon([(p.x_m, p.y_m) for p in a.outline])
            for a in sample.areas
            if a.layer == "drivable"
        ]
        path = shapely.points([(state.x_m, state.y_m) for state in sample.record.future])
        assert shapely.distance(path[:, None], roads).min(axis=1).max() == 0
        centrelines = (line.points for line in sample.lines if line.layer == "centreline")
        lines = [shapely.LineString([(p.x_m, p.y_m) for p in points]) for points in centrelines]
        nearest = min(lines, key=shapely.Point(0, 0).distance)
        assert nearest.project(shapely.Point(1, 0)) > nearest.project(shapely.Point(-1, 0))


@pytest.mark.slow
def test_all_four_real_logs_build(shared_data, tmp_path):
    kinds = ("nuscenes", "argoverse2")
    sources = {kind: {"kind": kind, "path": str(shared_data / "raw" / kind)} for kind in kinds}
    run_pipeline(write_project(tmp_path, sources=sources))
    for table in ("records", "agents", "map_areas", "verified_graphs", "qa_candidates"):
        assert sql(tmp_path, f"SELECT count(DISTINCT scene_id) FROM {table}") == [(4,)], table
    assert sql(tmp_path, "SELECT message FROM problems WHERE severity = 'error'") == []
    assert not run_pipeline(tmp_path)
