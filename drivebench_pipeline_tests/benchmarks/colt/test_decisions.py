from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.benchmarks.colt.decisions import read_decision
from drivebench_pipeline.benchmarks.colt.upstream import extract
from drivebench_pipeline.domain.decisions import ACTIONS, PAIRS, actions_of
from drivebench_pipeline.project import PACKAGED_PROMPTS
from drivebench_pipeline_tests.evaluation.parsing.cases import shared_cases
from drivebench_pipeline_tests.support.colt import read

LISTED = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text(encoding="utf-8"))
FORMS = {
    "lateral": ("Lateral: {}\nLongitudinal: creep", "creep {}"),
    "longitudinal": ("Lateral: nudge left\nLongitudinal: {}", "{} nudge_left"),
    "whole": ("{}", "{}"),
}
CASES = [
    (response.format(text), actions.format(action))
    for part, (response, actions) in FORMS.items()
    for action, texts in LISTED[part].items()
    for text in texts
]
WORDS = sorted({word for response, _ in CASES for word in response.split(" ")})


def test_every_case():
    assert [(response, read(response)) for response, wanted in CASES if read(response) != wanted] == []


def test_whole_responses_are_read_rightly_but_for_the_known_faults():
    listed = yaml.safe_load(Path(__file__).with_name("responses.yaml").read_text(encoding="utf-8"))
    for case in listed:
        actions = read(case["text"], case.get("command")).split()
        found = None if "-" in actions else "+".join(actions)
        fault = None if found == case["means"] else "misread" if found else "abstained"
        assert fault == case.get("fault"), case


def test_the_kinds_that_real_models_were_misread_on(shared_data):
    cases = [case for case in shared_cases(shared_data, "misread") if case["format"] == "decision"]
    assert len(cases) == 12
    assert [case for case in cases if read(case["response"]).split() != actions_of(case["expected"])] == []


@pytest.mark.parametrize("answer", PAIRS)
def test_a_baselines_answer_reads_as_itself_under_any_command(answer):
    assert read(f"Answer: {answer}", "TURN LEFT").split() == actions_of(answer)


def test_an_echo_of_our_prompts_is_no_decision_and_spoils_none():
    for name in ("colt_structured", "colt_base"):
        prompt = (PACKAGED_PROMPTS / f"{name}.md").read_text(encoding="utf-8")
        assert read(prompt) == "- -"
        assert read(f"{prompt}\nLateral: nudge right\nLongitudinal: creep") == "creep nudge_right"


def test_a_cut_off_response_gets_no_benefit_of_the_doubt():
    assert read("Lateral: nudge left\nLongitudinal: slow down and", ending="truncated") == "- nudge_left"
    assert read("The vehicle should stop.\nOr rather", ending="truncated") == "- -"
    assert read("Lateral: keep lane\nLongitudinal: stop\nThis is bec", ending="truncated") == "stop keep_lane"


def test_only_what_might_be_read_otherwise_is_left_open():
    assert read_decision("Slow down or stop.").is_settled
    assert read_decision("").is_settled
    assert not read_decision(
        "Keep the lane, and slow down or, where the road is as clear as here, speed up."
    ).is_settled
    assert not read_decision("Lateral: keep lane\nLongitudinal: drop anchor").is_settled
    assert read_decision("Stop.").filled == ["lat"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=30).map(" ".join))
def test_any_text_gives_known_actions_or_none(text):
    assert all(action in (None, *ACTIONS[axis]) for axis, action in read_decision(text).actions.items())
    assert isinstance(extract(text, "complex"), str)


@pytest.mark.parametrize(
    "unit", ["slow down or ", "Lateral: ", " ", "\n ", "if not, ", "**", "the ", "Decision\n"]
)
def test_a_decision_is_found_after_runaway_text(unit):
    text = "".join(f"{unit * 500}{number}" for number in range(40))
    text += "\n\nDecision\nLateral: keep lane\nLongitudinal: stop"
    assert read_decision(text).actions == read_decision("Lateral: keep lane\nLongitudinal: stop").actions
