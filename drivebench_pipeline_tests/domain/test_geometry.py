import math

import numpy as np
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from drivebench_pipeline.domain.geometry import (
    box_corners,
    boxes_overlap,
    in_image,
    into_frame,
    project,
    rotation_matrix,
    wrap_angle,
    yaw_of,
)
from drivebench_pipeline.domain.records import Camera

angles, metres, sizes = st.floats(-20, 20), st.floats(-6, 6), st.floats(0.3, 12)
points = st.tuples(metres, metres)
boxes = st.builds(box_corners, metres, metres, angles, sizes, sizes)
FRONT = Camera(
    camera="cam_front",
    intrinsic=[[100, 0, 80], [0, 100, 45], [0, 0, 1]],
    rotation=[[0, -1, 0], [0, 0, -1], [1, 0, 0]],
    translation_m=[0, 0, 0],
    width_px=160,
    height_px=90,
)


@given(angles)
def test_wrapping_keeps_the_direction(angle):
    wrapped = wrap_angle(angle)
    assert abs(wrapped) <= math.pi
    assert np.isclose(np.exp(1j * wrapped), np.exp(1j * angle))


@given(st.tuples(*[st.floats(-1, 1)] * 4))
def test_rotations_agree_with_scipy(wxyz):
    assume(np.linalg.norm(wxyz) > 0.1)
    assert np.allclose(rotation_matrix(wxyz), Rotation.from_quat([*wxyz[1:], wxyz[0]]).as_matrix())


@given(st.floats(-3.1, 3.1))
def test_yaw_is_read_back_from_a_rotation(yaw):
    assert np.isclose(yaw_of(rotation_matrix([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)])), yaw)


@given(points, angles, sizes, sizes)
def test_a_box_is_upright_in_its_own_frame(centre, yaw, length_m, width_m):
    seen = into_frame(box_corners(*centre, yaw, length_m, width_m), centre, yaw)
    assert np.allclose(seen, np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (length_m / 2, width_m / 2))


@given(boxes, boxes)
def test_overlap_agrees_with_shapely(first, second):
    one, other = shapely.Polygon(first), shapely.Polygon(second)
    apart = one.distance(other) > 1e-6
    assume(apart or one.buffer(-1e-3).intersects(other))
    assert boxes_overlap(first, second) == boxes_overlap(second, first) == (not apart)


def test_an_absent_box_overlaps_nothing():
    assert not boxes_overlap(box_corners(0, 0, 0, 4, 2), box_corners(math.nan, 0, 0, 4, 2))


def test_a_camera_sees_only_what_is_before_it():
    ahead_left, behind, beside = (10, 2, 1), (-10, 0, 0), (1, 5, 0)
    assert np.allclose(project(ahead_left, FRONT), (60, 35))
    assert np.isnan(project(behind, FRONT)).all()
    assert in_image([ahead_left, behind, beside], FRONT).tolist() == [True, False, False]
