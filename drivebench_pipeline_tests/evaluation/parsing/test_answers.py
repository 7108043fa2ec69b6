import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Mark, Question
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.protocols import StrictProtocol
from drivebench_pipeline.models.presets import Preset
from drivebench_pipeline_tests.evaluation.parsing import cases as listed
from drivebench_pipeline_tests.evaluation.parsing.cases import THINGS, shared_cases

GROUPS = {
    "things": (listed.ABOUT_THINGS, THINGS),
    "actions": (listed.ABOUT_ACTIONS, listed.ACTIONS),
    "boxes": (listed.ABOUT_BOXES, listed.BOXES),
    "moved boxes": (listed.ABOUT_MOVED_BOXES, listed.MOVED_BOXES),
    "places": (listed.ABOUT_PLACES, listed.PLACES),
    "binary": (listed.YES_OR_NO, None),
}
CASES = [(*case, options) for kinds, options in GROUPS.values() for cases in kinds.values() for case in cases]
PIECES = [
    "A",
    "b",
    "C)",
    "Yes",
    "no",
    "Answer:",
    "not",
    "or",
    "<think>",
    "</think>",
    "\n",
    "low sun",
    "{",
    '"',
]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=12).map(" ".join)
THOUGHT = NOISE.filter(lambda text: "think>" not in text)


def read(response, options, **more):
    return read_answer(response, "mcq" if options else "binary", options, **more)


def test_the_reference_cases(shared_data):
    cases = shared_cases(shared_data, "answers")
    assert len(cases) == 62
    assert {c["id"]: read(c["response"], c.get("options")) for c in cases} == {
        c["id"]: c["expected"] for c in cases
    }


def test_the_kinds_that_real_models_were_misread_on(shared_data):
    cases = [case for case in shared_cases(shared_data, "misread") if case["format"] == "mcq"]
    assert len(cases) == 31
    assert [case for case in cases if read(case["response"], case["options"]) != case["expected"]] == []


def test_real_responses(shared_data):
    """Their sources' own readings are often guesses, so disagreements are only held to their number."""
    cases = shared_cases(shared_data, "real_responses")
    pairs = [(read(case["response"], case["options"]), case["source_reading"]) for case in cases]
    assert sum(ours is not None for ours, _ in pairs) >= 1900
    assert sum(ours not in (None, theirs) for ours, theirs in pairs) <= 55


@pytest.mark.parametrize(("group", "kind"), [(g, kind) for g, (kinds, _) in GROUPS.items() for kind in kinds])
def test_each_kind_of_response(group, kind):
    kinds, options = GROUPS[group]
    assert [(response, read(response, options)) for response, _ in kinds[kind]] == kinds[kind]


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff\n {text} \n",
        lambda text: text.replace(" ", "\u00a0\u200b"),
        lambda text: "".join(chr(ord(c) + 0xFEE0) if c.isascii() and c.isalpha() else c for c in text),
    ],
    ids=["crlf", "padded", "invisible", "full width"],
)
def test_how_characters_are_typed_changes_nothing(dress):
    assert [case for case in CASES if read(dress(case[0]), case[2]) != case[1]] == []


@pytest.mark.parametrize(
    ("response", "ending", "expected"),
    [
        ("Answer: Yes, because the", "truncated", "Yes"),
        ("Yes, because the van", "truncated", "Yes"),
        ("The van is close. Yes, it moves, and", "truncated", None),
        ("Answer: Yes. Wait, let me", "truncated", None),
        ("No, that is something I must decline.", "refused", None),
    ],
)
def test_an_unfinished_reply_must_state_its_answer(response, ending, expected):
    assert read(response, None, ending=ending) == expected


@given(NOISE, st.sampled_from([None, THINGS, THINGS[:2], ["(", "a|b", "", "\\1"]]))
def test_any_text_gives_a_choice_on_offer_or_none(response, options):
    assert read(response, options) in {None, *("ABCD"[: len(options)] if options else ("Yes", "No"))}


@given(THOUGHT, st.sampled_from([case for case in CASES if case[1] and "think" not in case[0].lower()]))
def test_text_after_a_think_block_wins(thought, case):
    response, expected, options = case
    assert read(f"<think>{thought}</think>\n{response}", options) == expected


@given(THOUGHT)
def test_thinking_that_was_cut_off_is_no_answer(thought):
    assert read(f"<think>{thought} Answer: B", THINGS) is None


@given(st.permutations([option[3:] for option in THINGS]), st.integers(0, 3))
def test_an_option_is_found_by_its_text_wherever_it_stands(texts, place):
    assert read(f"I slow down because of {texts[place].lower()}.", texts) == "ABCD"[place]


@pytest.mark.parametrize(
    "unit", [" ", "A ", "answer: ", "yes no ", "(", '"answer":', "_", "*a", "\\boxed{", "<think>", "not B, "]
)
def test_an_answer_is_found_after_long_repetitive_text(unit):
    """The numbers keep the text from being cut short as a loop."""
    response = "".join(f"{unit * (700 // len(unit))}{number}" for number in range(40))
    response += "</think>" * ("<think>" in unit)
    assert read(f"{response}\nFinal answer: C", THINGS) == "C"
    assert read(f"{response}\nFinal answer: No", None) == "No"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Yes: 0.1\nNo: 0.9", None),
        ("Yes: 10%\nNo: 90%", None),
        ("Yes (0.3), No (0.7)", None),
        ("Yes: 0.1\nNo: 0.9\nAnswer: No", "No"),
        ("Yes (90%)", "Yes"),
    ],
)
def test_a_list_of_probabilities_is_no_answer(response, expected):
    assert read_answer(response, "binary") == expected


@pytest.mark.parametrize(("refer", "expected"), [("words", "B"), ("mark", "")])
def test_a_reply_is_read_by_the_options_that_its_model_was_given(refer, expected):
    marks = [
        Mark.model_construct(tag=tag, in_words=f"the car {distance_m} m ahead")
        for tag, distance_m in zip("ABC", (5, 12, 30), strict=True)
    ]
    question = Question.model_construct(answer_format="mcq", options=listed.BOXES, marks=marks)
    prediction = Prediction.model_construct(response="The car 12 m ahead.")
    assert StrictProtocol(Preset(name="p", refer=refer)).answers(prediction, question) == [expected]
