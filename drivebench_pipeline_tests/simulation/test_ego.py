import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.simulation.ego import DrivenPath


def arc(radius_m):
    turned = np.arange(0, 30, 2) / radius_m
    return DrivenPath.through(
        radius_m * np.column_stack([np.sin(turned), 1 - np.cos(turned)]), 0.0, turned[-1]
    )


@given(st.sampled_from([-15, -60, 20, 500]), st.floats(-10, 60), st.floats(-3, 3))
def test_a_point_is_located_where_it_was_put(radius_m, along_m, left_m):
    path = arc(radius_m)
    assert np.ravel(path.locate(path.point([along_m], left_m))) == pytest.approx([along_m, left_m], abs=0.3)


def test_curvature_is_that_of_the_bend():
    assert arc(20).curvature(14.0) == pytest.approx(1 / 20, rel=0.02)


def test_the_jitter_of_a_standing_vehicle_gives_no_direction():
    path = DrivenPath.through(np.random.default_rng(0).normal(0, 0.05, (12, 2)), 0.3, 0.3)
    assert path.heading([0, 5, 50]) == pytest.approx(0.3)
