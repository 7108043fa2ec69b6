"""Each of upstream's faults, beside the corrected value."""

import math

import pytest

from drivebench_pipeline.closed_loop.routes.runs import comfort
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline_tests.support.routes import ticks, write_json


def turning(rate_dps):
    return {"angular_velocity": lambda i: [0, 0, rate_dps(i)]}


@pytest.mark.parametrize(
    ("fields", "upstream", "corrected", "moving"),
    [
        pytest.param(turning(lambda i: 10), 0, 1, 1, id="degrees are not radians"),
        pytest.param(turning(lambda i: i * 2 * math.pi), 1, 0, 0, id="a rate is not unwrapped"),
        pytest.param(turning(lambda i: -54 + 5.6 * i), 0, 0, 0, id="yaw rate is differentiated"),
        pytest.param(turning(lambda i: -54 + 5.4 * i), 0, 1, 1, id="just inside that limit"),
        pytest.param({"acceleration": lambda i: [-3.9 + 0.3 * i, 0, 0]}, 1, 0, 0, id="jerk is not halved"),
        pytest.param({"location": lambda i: [0, 0, 0]}, 1, 1, None, id="standing still earns nothing"),
    ],
)
def test_corrections(tmp_path, fields, upstream, corrected, moving):
    found = comfort(read_telemetry(write_json(tmp_path / "metric_info.json", ticks(20, **fields))))
    assert (found.upstream, found.corrected, found.moving) == (upstream, corrected, moving)


@pytest.mark.parametrize("n", range(8))
def test_a_short_run_is_one_block_or_has_no_comfort(tmp_path, n):
    found = comfort(read_telemetry(write_json(tmp_path / "metric_info.json", ticks(n))))
    assert (found and found.upstream) == (1 if n >= 3 else None)
