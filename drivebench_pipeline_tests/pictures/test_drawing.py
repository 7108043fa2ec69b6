"""What the pictures show, read back from their pixels."""

import io
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from drivebench_pipeline.construction.model_author.context import DRAWING_VERSION, LEGEND
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.geometry import in_image, project
from drivebench_pipeline.domain.questions import Waypoint
from drivebench_pipeline.domain.records import SLOTS, Agent, Camera, MapArea, Point, Record, Sample, State
from drivebench_pipeline.pictures.birds_eye import birds_eye_views
from drivebench_pipeline.pictures.cameras import camera_view
from drivebench_pipeline.pictures.labels import AREAS, EGO, GROUND, GROUPS, overlap, place_labels
from drivebench_pipeline.pictures.scene import in_view, path_from
from drivebench_pipeline_tests.support.sources import open_sources, read_all

KEY = {"scene_id": "scene", "sample_id": "SAMPLED_0"}
FRONT = Camera(
    camera="cam_front",
    intrinsic=[[300, 0, 200], [0, 300, 112], [0, 0, 1]],
    rotation=[[0, -1, 0], [0, 0, -1], [1, 0, 0]],
    translation_m=[0, 1.5, 0],
    width_px=400,
    height_px=225,
)


def agent(label, x_m, y_m, kind="car", **more):
    fields = {"track_id": label, "category": kind, "agent_class": kind, "yaw_rad": 0, "speed_mps": 0}
    return Agent(**KEY, **fields, label=label, x_m=x_m, y_m=y_m, **more)


def sample(*agents, areas=(), **record):
    return Sample(
        record=Record(**KEY, dataset="test", calibration=[FRONT], **record), agents=agents, areas=areas
    )


def colours_at(view, *places_m):
    image = Image.open(io.BytesIO(view.draw()))
    return [image.getpixel(tuple(view.pixels(place).astype(int))) for place in places_m]


def test_a_bus_has_its_true_size_and_left_is_left():
    view = birds_eye_views(sample(agent("bus_1", 10, 8, "bus", length_m=18, width_m=3)))["Tp0p0"]
    inside, beyond, mirrored = colours_at(view, (1.5, 9), (0.5, 9), (1.5, -9))
    assert inside == ImageColor.getrgb(GROUPS["vehicle"])
    assert beyond == mirrored == ImageColor.getrgb(GROUND)
    assert view.pixels((10, 8))[0] < 512 and view.pixels((10, 8))[1] < 512


def test_the_ego_has_its_past_heading_in_a_past_slot():
    turning = sample(history=[State(t_s=-1.5, x_m=-6, y_m=-4, yaw_rad=math.pi / 2)])
    to_its_front, along_x = colours_at(birds_eye_views(turning)["Tm1p5"], (-6.5, -1.5), (-3.5, -4))
    assert (to_its_front, along_x) == (ImageColor.getrgb(EGO), ImageColor.getrgb(GROUND))


def test_a_hole_in_an_area_shows_what_lies_below():
    def square(half_m):
        return [Point(x_m=x * half_m, y_m=y * half_m) for x, y in [(1, 1), (1, -1), (-1, -1), (-1, 1)]]

    areas = [
        MapArea(**KEY, area_id="a", layer="drivable", outline=square(18), holes=[square(13)]),
        MapArea(**KEY, area_id="b", layer="walkway", outline=square(22)),
    ]
    found = colours_at(birds_eye_views(sample(areas=areas))["Tp0p0"], (16, 5), (11, 5))
    assert found == [ImageColor.getrgb(AREAS[layer]) for layer in ("drivable", "walkway")]


def test_nothing_of_the_future_reaches_a_picture():
    later = [State(t_s=t_s, x_m=90 * t_s, y_m=30, yaw_rad=1) for t_s in (0.5, 1)]
    history = [State(t_s=-1.5, x_m=-6, y_m=0), State(t_s=-0.5, x_m=-2, y_m=0)]
    blind = sample(agent("car_1", 12, 0), history=history)
    knowing = sample(
        agent("car_1", 12, 0, future=later), history=history, future=later, nav_command="TURN LEFT"
    )
    assert birds_eye_views(blind) == birds_eye_views(knowing)
    assert camera_view(blind, "Tp0p0", "cam_front") == camera_view(knowing, "Tp0p0", "cam_front")


def test_what_names_a_picture_is_pinned_since_a_change_makes_users_pay_again():
    scene = sample(agent("car_1", 12, 0, length_m=4, width_m=2), history=[State(t_s=-1.5, x_m=-6, y_m=1)])
    views = birds_eye_views(scene), camera_view(scene, "Tp0p0", "cam_front")
    assert fingerprint(DRAWING_VERSION, LEGEND, views) == "28f26fa6a462811608bc04267ba21a7c"


def test_a_box_that_reaches_behind_the_camera_is_cut_and_one_behind_it_is_absent():
    scene = sample(agent("bus_1", 1, -2.5, "bus", length_m=12, width_m=2, height_m=3), agent("car_1", -9, 0))
    ((solid, rect),) = camera_view(scene, "Tp0p0", "cam_front").rects()
    assert solid.label == "bus_1"
    assert rect == pytest.approx((200 + 300 * 1.5 / 7, 0, 400, 225))


def test_a_release_has_no_camera_pose_before_now():
    assert [bool(camera_view(sample(), slot, "cam_front")) for slot in SLOTS] == [False, False, False, True]


def test_a_path_from_the_past_is_turned_into_the_present_frame():
    record = sample(history=[State(t_s=-1.5, x_m=-6, y_m=-4, yaw_rad=math.pi / 2)]).record
    path = path_from(record, "T=-1.5", [Waypoint(t_s=0.5, x_m=2, y_m=-1)])
    assert np.allclose(path, [(-1.5, -6, -4), (-1, -5, -2)])
    assert path_from(sample().record, "T=-1.5", [Waypoint(t_s=0.5, x_m=2, y_m=-1)]) == []


@given(st.lists(st.tuples(*[st.integers(-40, 40)] * 3), min_size=2, max_size=2))
def test_a_cut_segment_stays_in_the_image_and_keeps_its_visible_points(ends):
    segment = np.array([ends]) / 2
    pixels = in_view([segment], FRONT).get(0, np.empty((0, 2, 2))).reshape(-1, 2)
    assert ((pixels > -0.01) & (pixels < (400.01, 225.01))).all()
    points = np.linspace(*segment[0], 23)[1:-1]
    visible = project(points[in_image(points, FRONT) & (points[:, 0] > 0.25)], FRONT)
    if len(visible) > 1:
        assert ((visible > pixels.min(axis=0) - 0.01) & (visible < pixels.max(axis=0) + 0.01)).all()


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), max_size=20), st.sampled_from([0, 480, 950])
)
def test_labels_in_a_crowd_neither_meet_nor_leave_the_picture(offsets, at):
    things = [(at + x, at + y, at + x + 10, at + y + 10) for x, y in offsets]
    legend = (0, 0, 1024, 50)
    places = place_labels(things, [(100, 20)] * len(things), (1024, 1024), [legend])
    assert all(overlap(*pair) == 0 for pair in itertools.combinations([legend, *places], 2))
    assert all(min(place) >= 0 and max(place) <= 1024 for place in places)


@pytest.mark.parametrize(
    ("kind", "options", "scene_id", "timestamp_ns", "centre_m", "devkit_rect"),
    [
        ("nuscenes", {"step": 7}, "nuscenes-scene-0523", 1535639721700668000,
         (19.776, -1.037), (838.2, 463.8, 1011.6, 595.2)),
        ("nuscenes", {"step": 7}, "nuscenes-scene-0916", 1538984238447571000,
         (11.195, 4.752), (87.9, 463.4, 308.2, 652.6)),
        ("argoverse2", {"step": 3}, "argoverse2-7fab2350-7eaf-3b", 315966256660257000,
         (24.771, -5.369), (1091.0, 1020.0, 1313.2, 1144.9)),
    ],
)  # fmt: skip
def test_real_boxes_are_drawn_around_the_devkits_corners(
    shared_data, tmp_path, kind, options, scene_id, timestamp_ns, centre_m, devkit_rect
):
    (source,) = open_sources(
        tmp_path, kind, shared_data / "raw" / kind, scenes=[scene_id], **options
    ).values()
    real = next(s for s in read_all(source)[scene_id].samples if s.record.timestamp_ns == timestamp_ns)
    label = min(real.agents, key=lambda a: math.dist((a.x_m, a.y_m), centre_m)).label
    view = camera_view(real, "Tp0p0", "cam_front")
    drawn = next(rect for solid, rect in view.rects() if solid.label == label)
    assert np.divide(drawn, view.scale) == pytest.approx(devkit_rect, abs=0.15)
