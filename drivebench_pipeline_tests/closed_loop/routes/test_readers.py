"""Suites, thresholds, result files and telemetry: read rightly, or refused with a reason."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.closed_loop.routes.result_files import read_result_file
from drivebench_pipeline.closed_loop.routes.suites import read_suite, read_thresholds
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.routes import record, ticks, write_json

XML = """<?xml version="1.0" encoding="UTF-16"?><routes>
<route id="7" town="Town01"><waypoints/>
<scenarios><scenario name="Accident_1" type="Accident"/></scenarios></route>
<route id="8" town="Town01"><scenarios/></route></routes>"""


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file").write_text(text, encoding=encoding)
    return tmp_path / "file"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        XML,
        "route_id,town,scenario_type\n7,Town01,Accident\n8,Town01,\n",
        "Routes;;\n\nScenario;Route ID;\naccident_2;RouteScenario_7_rep0;\n;;\nScenario;Route ID;\n;8,0;\n",
    ],
)
def test_a_suite_reads_the_same_however_it_is_saved(tmp_path, text, encoding):
    assert read_suite(saved(tmp_path, text, encoding)).routes == {"7": "Accident", "8": None}


@pytest.mark.parametrize(
    "text",
    [
        "route_id;threshold\n7;0,5\n8;\n",
        "id,threshold\n7,50 %\n",
        "route,n,k\nRouteScenario_7_rep0,100,42\n",
        '{"7": 0.5, "8": null}',
        '{"7": {"k": 42, "n": 100}}',
        '[{"route_id": 7, "threshold": 0.5}]',
    ],
)
def test_thresholds_come_as_shares_or_waypoint_counts(tmp_path, text):
    assert read_thresholds(saved(tmp_path, text)) == {"7": 0.5}


@pytest.mark.parametrize(
    ("read", "text", "reason"),
    [
        (read_suite, XML[:-20], "not valid XML"),
        (read_suite, '<!DOCTYPE r [<!ENTITY a "b">]><routes/>', "declares XML entities"),
        (read_suite, "<routes/>", "lists no route"),
        (read_suite, "7,Accident\n", "has no column for route_id"),
        (read_suite, "route_id,type\n7,A\n7,B\n", "line 3: gives route 7 a second"),
        (read_suite, "route_id,type\n,A\n", "line 2: has no route id"),
        (read_thresholds, "route_id,threshold\n7,45\n", "line 2: has no usable threshold"),
        (read_thresholds, "route_id,threshold\n7,0,5\n", "line 2: has 3 cells"),
        (read_thresholds, "route_id,k,n\n7,5,0\n", "no usable threshold"),
        (read_thresholds, "route_id,town\n7,Town01\n", "holds no threshold"),
        (read_telemetry, '{"first": {}}', "is not a tick"),
        (read_telemetry, json.dumps(ticks(3, acceleration=lambda i: [0, None if i else 0, 0])), "tick 1"),
    ],
)
def test_what_is_unusable_is_refused(tmp_path, read, text, reason):
    with pytest.raises(InputError, match=reason):
        read(saved(tmp_path, text))


@pytest.mark.parametrize("every", [1, 5])
def test_telemetry_is_in_order_of_time_at_either_rate(tmp_path, every):
    logged = ticks(12, every, distance_to_front_vehicle=lambda i: i - 1, speed_limit=lambda i: 36)
    telemetry = read_telemetry(saved(tmp_path, json.dumps(logged, sort_keys=True)))
    assert (telemetry.step_s, telemetry.speed_limit_mps[0]) == (pytest.approx(every / 20), 10)
    np.testing.assert_allclose(telemetry.speed_mps, 5)
    np.testing.assert_array_equal(telemetry.headway_m, [np.nan, *range(11)])


KEYS = st.sampled_from([*record(1), "_checkpoint", "records", "0", "acceleration", "k", "n", "threshold"])
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(value=JSON, key=KEYS)
def test_no_json_crashes_a_reader_and_no_record_leaves_unnoticed(tmp_path_factory, value, key):
    path = tmp_path_factory.getbasetemp() / "any.json"
    for read in (read_result_file, read_thresholds, read_telemetry, read_suite):
        with contextlib.suppress(InputError):
            read(write_json(path, value))
    file = read_result_file(write_json(path, {"_checkpoint": {"records": [value, record(1) | {key: value}]}}))
    assert len(file.records) + len(file.problems) == 2
