import itertools

import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from drivebench_pipeline.domain.geometry import box_corners, distances_to_path, quaternion_of, rotation_matrix
from drivebench_pipeline.sources.logs.agents import unblocked_share
from drivebench_pipeline_tests.support.nuscenes import turn

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
METRES = st.floats(-20, 20)


@QUICK
@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4))
def test_a_rotation_survives_as_a_quaternion(quaternion):
    assume(np.linalg.norm(quaternion) > 0.1)
    rotation = rotation_matrix(quaternion)
    assert rotation_matrix(quaternion_of(rotation)) == pytest.approx(rotation, abs=1e-9)


@QUICK
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=2, max_size=6), METRES, METRES)
def test_the_distance_to_a_path_that_may_stand_still(path, x_m, y_m):
    pieces = [shapely.MultiPoint(ends).convex_hull for ends in itertools.pairwise(path)]
    expected = shapely.distance(pieces, shapely.Point(x_m, y_m)).min()
    assert distances_to_path(np.array([[x_m, y_m]]), np.array(path, float)) == pytest.approx(
        [expected], abs=1e-9
    )


@QUICK
@given(METRES, METRES, st.floats(-4, 4), METRES, METRES)
def test_a_level_sight_line_is_blocked_where_it_crosses_the_footprint(x_m, y_m, yaw_rad, to_x_m, to_y_m):
    footprint = shapely.Polygon(box_corners(x_m, y_m, yaw_rad, 12, 3))
    line = shapely.LineString([(0, 0), (to_x_m, to_y_m)])
    crosses = line.intersects(footprint.buffer(-1e-6))
    assume(
        footprint.distance(shapely.Point(0, 0)) > 1e-6 and crosses == line.intersects(footprint.buffer(1e-6))
    )
    box = np.array([[x_m, y_m, 0]]), rotation_matrix([turn(yaw_rad)]), np.array([[12, 3, 2]])
    assert unblocked_share(np.zeros(3), np.array([[to_x_m, to_y_m, 0]]), *box) == 1 - crosses
