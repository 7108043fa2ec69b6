import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.evaluation.parsing.waypoints import read_waypoints
from drivebench_pipeline_tests.evaluation.parsing.cases import shared_cases

TIMES_S = [0.5, 1.0, 1.5]
POINTS = [(0.5, 2.0, 0.1), (1.0, 4.5, -0.2), (1.5, 7.0, -1.0)]
OBJECTS = json.dumps([dict(zip("txy", point, strict=True)) for point in POINTS])
METRES = st.integers(-2000, 2000).map(lambda n: n / 8)


def read(response, **more):
    points = read_waypoints(response, TIMES_S, **more)
    return points and [(point.t_s, point.x_m, point.y_m) for point in points]


@pytest.mark.parametrize(
    "response",
    [
        OBJECTS,
        f'```json\n{{"waypoints": {OBJECTS[:-1]},], "answer": "B"}}\n```',
        json.dumps([{"y": y, "x": x, "t": t} for t, x, y in reversed(POINTS)], indent=2),
        "[[0.5, 2, 0.1], [1, 4.5, -0.2], [1.5, 7, -1]]",
        "[(0, 0), (2, 0.1), (4.5, -0.2), (7, -1)]",
        "t=0.5 x=2 y=0.1\nt=1 x=4.5 y=-0.2\nt=1.5 x=7 y=−1\nt=2 x=9 y=-2",
        "At 0.5 s: (2, 0.1). At 1.0 s: (4.5, -0.2). At 1.5 s: (7, -1).",
        "| t | x | y |\n|---|---|---|\n| 0.5 | 2 | 0.1 |\n| 1.0 | 4.5 | -0.2 |\n| 1.5 | 7 | -1 |",
        f"<think>{trajectory_text((t, 0, 0) for t in TIMES_S)}</think>{OBJECTS}",
        f"A draft: [[0.5, 1, 0], [1, 2, 0], [1.5, 3, 0]]. In the end: {OBJECTS}",
    ],
)
def test_the_forms_that_models_write(response):
    assert read(response) == POINTS


@pytest.mark.parametrize(
    "response",
    [
        "I would drive straight on.",
        trajectory_text(POINTS[:2]),
        trajectory_text([*POINTS, (1.5, 9, 9)]),
        OBJECTS.replace("4.5", "NaN"),
        OBJECTS.replace("4.5", "1e400"),
        OBJECTS.replace("4.5", "null"),
        OBJECTS.replace("4.5", "3 * 1.5"),
        "[(2, 0.1), (4.5, -0.2), (7, -1), (9, -2)]",
        f"<think>{OBJECTS}",
        "[(1, 0), 2, (3, 0), (4, 0)]",
        "[(1, 0), ..., (3, 0), (4, 0)]",
        "[(1, 0), (2 - 1), (3, 0), (4, 0)]",
        "[(x, y), (2, 0), (3, 0), (4, 0)]",
        "[0.5, 1, 1.5, 2, 2.5, 3]",
        "[2, 4.5, 7, 0, 0, 0]",
        "x = [1, 2, 3, 4, 5, 6], y = [0, 0, 0, 0, 0, 0]",
    ],
)
def test_an_incomplete_or_ambiguous_path_is_none(response):
    assert read(response) is None


def test_the_kinds_that_real_models_were_misread_on(shared_data):
    cases = [case for case in shared_cases(shared_data, "misread") if case["format"] == "trajectory"]
    paths = [read_waypoints(case["response"], [n / 2 for n in range(1, 7)]) for case in cases]
    assert len(cases) == 5
    assert [path and [[p.x_m, p.y_m] for p in path] for path in paths] == [case["expected"] for case in cases]


def test_a_number_that_was_cut_off_is_not_used():
    assert read("t=0.5 x=2 y=0\nt=1 x=4 y=0\nt=1.5 x=7 y=1", ending="truncated") is None


@given(st.lists(st.tuples(METRES, METRES), min_size=3, max_size=3))
def test_what_the_prompt_asks_for_is_read_exactly(places):
    points = [(t_s, *place) for t_s, place in zip(TIMES_S, places, strict=True)]
    assert read(trajectory_text(points, "Yes")) == points


@given(st.text("txy=:0.159-e[](){},\n ", max_size=80))
def test_noise_gives_every_point_or_none(text):
    assert (points := read(text)) is None or len(points) == len(TIMES_S)


@pytest.mark.parametrize("unit", ["[", "(1,", "1 ", "t=1 ", "1", "1 s ", "word ", '{"x": 1, "y": 2}'])
def test_long_repetitive_text_is_no_trajectory(unit):
    assert read("".join(f"{unit * (700 // len(unit))}{number}" for number in range(40))) is None
