"""A megabyte of repeated text, on which a reader that took quadratic time would run for hours."""

import json

import pytest

from drivebench_pipeline.benchmarks.causal import upstream
from drivebench_pipeline.benchmarks.colt.decisions import read_decision
from drivebench_pipeline.benchmarks.colt.upstream import extract
from drivebench_pipeline.construction.model_author.graphs import GraphReply
from drivebench_pipeline.construction.model_author.structured import last_object, parse
from drivebench_pipeline.evaluation.judging.mentions import mentions
from drivebench_pipeline.evaluation.judging.rubric import DIMENSIONS, read_verdict
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.parsing.waypoints import read_waypoints

DECISION = "Lateral: keep lane\nLongitudinal: stop"
PATH = '{"waypoints": [{"t": 0.5, "x": 2, "y": 0}]}'
READINGS = {
    "answer": ("Answer: No", lambda text: read_answer(text, "binary"), "No"),
    "trajectory": (PATH, lambda text: read_waypoints(text, [0.5])[0].x_m, 2),
    "upstream answer": ("Answer: B", lambda text: upstream.extract(text, "mcq"), "B"),
    "upstream trajectory": (PATH, lambda text: upstream.parse_trajectory(text)[0][0].x_m, 2),
    "decision": (DECISION, lambda text: read_decision(text).actions, {"lat": "keep_lane", "lon": "stop"}),
    "upstream decision": (DECISION, lambda text: extract(text, "complex"), DECISION),
    "grounding": ("A bus.", lambda text: [mention.words for mention in mentions(text, [])], ["bus"]),
    "verdict": (json.dumps(dict.fromkeys(DIMENSIONS, 1)), lambda text: len(read_verdict(text)), 4),
    "author": ('{"nodes": []}', lambda text: last_object(text, ["nodes"]), {"nodes": []}),
}


def megabyte(turn):
    return turn * (10**6 // len(turn))


@pytest.mark.parametrize("turn", [" ", " \n", "[(", "1"])
@pytest.mark.parametrize("name", READINGS)
def test_what_follows_a_runaway_is_read(name, turn):
    ending, read, expected = READINGS[name]
    assert read(f"My decision{megabyte(turn)}x.\n\n{ending}") == expected


@pytest.mark.parametrize(
    ("start", "turn"),
    [
        ("Decision", " "),
        ("Lateral: keep lane", " \n"),
        ("", "lateral action ("),
        ("Lateral: keep lane, ", "final action "),
    ],
)
def test_upstream_s_patterns_never_rescan_a_runaway(start, turn):
    text = f"{start}{megabyte(turn)}x\nLongitudinal: stop"
    assert all(extract(text, variant).endswith("Longitudinal: stop") for variant in ("base", "complex"))


def test_a_graph_of_endless_nodes_is_refused_before_they_are_compared():
    nodes = [{"id": f"n{number}", "type": "AGENT", "label": "Van"} for number in range(20_000)]
    assert "nodes does not follow the schema" in parse(GraphReply, {"nodes": nodes})[1]
