"""Upstream's extraction keeps its faults, and the rules have none of them."""

import pytest

from drivebench_pipeline.benchmarks.colt.upstream import JUDGED_CHARACTERS, extract, leaves_out
from drivebench_pipeline_tests.support.colt import read

BOTH = "Lateral: keep lane\nLongitudinal: stop"


@pytest.mark.parametrize(
    ("response", "decision"),
    [
        (f"Road.\n### **Final Decision:**\n{BOTH}", BOTH),
        (f"Road.\n--- DECISION ---\nBased on all the analysis so far\n{BOTH}", BOTH),
        (
            "Action summary\n- **Steering action**: Veer left. It is free.\n- Speed action: Brake; wait",
            "Lateral: Veer left\nLongitudinal: Brake",
        ),
        ("Decision: creep\nMore.\nFinal answer: yield", "yield"),
        (f"Lateral: nudge left\n\nHmm.\n{BOTH}", BOTH),
        ("I would reduce speed, keep lane and come to a full stop.", BOTH),
        ("Keep lane.\n\nOne.\n\nTwo.\n\nSlow down.", "Longitudinal: slow down"),
        ("Slow down if needed.", ""),
        ("Lateral: keep lane; it must nudge left", "Lateral: it must nudge left"),
        ("Lateral: keep lane; it must nudge slightly left", "Lateral: keep lane"),
        ("Lateral: No, go left", "Lateral: No, go left"),
        ("Lateral: U-turn to the right", "Lateral: nudge right"),
        ("Decision\nIt should yield.", "It should yield.\n\nLongitudinal: yield"),
        (f"Decision\n{BOTH}" + "\nAnd so it goes on and on, as models do when they are stuck." * 6, BOTH),
    ],
)
def test_the_structured_variant(response, decision):
    assert extract(response, "complex") == decision


def test_the_base_variant_keeps_the_whole_response():
    assert extract(" A dog.\nDecision\nWait. ", "base") == "A dog.\nDecision\nWait."


def test_an_axis_is_left_out_only_without_label_and_verb():
    texts = ("Longitudinal: stop", "Lateral: hmm\nLongitudinal: stop", "Stop, or swerve")
    assert [leaves_out(text, "lat") for text in texts] == [True, False, False]


def test_weakness_a_comma_hides_a_hedge():
    response = "Lateral: steer left, or stay in lane\nLongitudinal: stop"
    assert (extract(response, "complex"), read(response)) == (
        "Lateral: steer left\nLongitudinal: stop",
        "stop -",
    )


def test_weakness_the_phrase_fallback_ignores_negation():
    response = "Do not slow down. Keep lane and maintain speed."
    assert extract(response, "complex") == "Lateral: keep lane\nLongitudinal: slow down"
    assert read(response) == "keep_speed keep_lane"


def test_weakness_the_first_heading_and_the_cut_lose_a_later_correction():
    musing = " ".join(f"Tree {number} is green." for number in range(100))
    response = f"Decision\nLateral: nudge left\nLongitudinal: creep\n{musing}\nFinal decision\n{BOTH}"
    assert "stop" not in extract(response, "complex")[:JUDGED_CHARACTERS]
    assert read(response) == "stop keep_lane"


def test_weakness_following_a_turn_is_no_nudge():
    assert read("Lateral: turn left\nLongitudinal: creep", "TURN LEFT") == "creep keep_lane"
    for wording in ("turn left to avoid the box", "U-turn left", "nudge left"):
        assert read(f"Lateral: {wording}\nLongitudinal: creep", "TURN LEFT") == "creep nudge_left"
