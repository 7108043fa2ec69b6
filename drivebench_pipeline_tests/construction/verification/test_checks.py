from functools import cache

import pytest

from drivebench_pipeline.construction.verification.checks import cross_check, simulator_verdicts
from drivebench_pipeline_tests.construction.verification.street import (
    CONTROL,
    distractor,
    edge,
    graph,
    link,
    node,
    sample,
)

trial = cache(lambda: simulator_verdicts(sample()))


def said(checked):
    return {finding.element: (finding.stance, finding.weight) for finding in cross_check(checked, trial())}


@pytest.mark.parametrize(
    ("label", "effect", "status", "expected"),
    [
        ("car_1", "CONSTRAINS_LONGITUDINAL", "active_sustaining", ("agree", 0)),
        ("car_1", "CONSTRAINS_LONGITUDINAL", "active_triggering", ("disagree", 1)),
        ("car_1", "CONSTRAINS_LONGITUDINAL", "dormant", ("disagree", 2)),
        ("car_4", "INHIBITS_PROCEED", "active_sustaining", ("disagree", 3)),
        ("car_4", "CONSTRAINS_LATERAL", "active_sustaining", ("uncertain", 0)),
    ],
)
def test_an_edge_weighs_by_how_wrong_it_looks(label, effect, status, expected):
    assert said(graph([node(label)], [edge(label, effect, status)]))[f"{label} → ego ({effect})"] == expected


@pytest.mark.parametrize("distractors", [[distractor("car_1"), distractor("car_4")], []])
def test_a_cause_that_was_dismissed_or_left_out_is_found(distractors):
    assert said(graph(distractors=distractors)) == {"car_1": ("disagree", 3)}


def test_what_cannot_be_simulated_is_not_vouched_for():
    nodes = [node("car_1"), node("car_4"), node("n1", CONTROL, "signal.red")]
    found = said(graph(nodes, [edge("car_1"), edge("n1", "INHIBITS_PROCEED")], [link("car_4", "car_1", 3)]))
    assert {element: stance for element, (stance, _) in found.items()} == {
        "car_1 → ego (CONSTRAINS_LONGITUDINAL)": "agree",
        "car_4 → car_1 (AFFECTS)": "uncertain",
    }
