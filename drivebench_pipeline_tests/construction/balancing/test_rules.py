from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.construction.balancing.rules import balance, relettered, shuffled
from drivebench_pipeline.domain.questions import OPTION_TAGS
from drivebench_pipeline_tests.construction.balancing.made import question
from drivebench_pipeline_tests.support.built import built

OPTIONS = ["The red bus", "The old van", "The tall man", "The cyclist"]


def reasons(*arguments, **options):
    return {row.question_id: row.reason for row in balance(*arguments, **options)[1]}


def test_a_written_pair_is_kept_before_a_single_with_the_same_answer():
    pair = [question(0, "Yes", pair_id="p"), question(1, "No", pair_id="p")]
    singles = [question(n, "No") for n in range(2, 8)] + [question(8, "Yes", category="SC")]
    assert balance(singles + pair)[0] == pair
    assert set(reasons(singles + pair).values()) == {"no_counterpart"}


def test_a_rejected_question_goes_even_with_balancing_off_and_takes_its_partner_with_it_on():
    pair = [question(0, "Yes", pair_id="p"), question(1, "No", pair_id="p")]
    assert reasons(pair, ["q0"]) == {"q0": "rejected", "q1": "no_counterpart"}
    assert balance(pair, ["q0"], is_on=False)[0] == [question(1, "No")]


def test_of_the_same_wording_one_stays_unless_the_keys_disagree():
    same = [question(0, "A", options=OPTIONS, question="Who?")]
    same.append(question(1, "D", options=OPTIONS[::-1], question="who? "))
    assert list(reasons(same).values()) == ["duplicate"]
    assert reasons([question(0, "Yes", question="So?"), question(1, "No", question="So?")]).keys() == {
        "q0",
        "q1",
    }


@pytest.mark.parametrize("key", "AD")
def test_a_conspicuous_option_costs_the_question_whether_or_not_it_is_the_key(key):
    options = ["The red bus that is pulling out of its stop", *OPTIONS[1:]]
    assert reasons([question(0, key, options=options)]) == {"q0": "telling_options"}


@pytest.mark.parametrize("is_on", [True, False])
def test_a_marked_question_stays_only_with_its_own_twin(is_on):
    questions = max((item.questions for item in built()), key=len)
    assert balance(questions, is_on=is_on) == (questions, [])
    yes = next(q for q in questions if q.correct_answer == "Yes")
    no = next(q for q in questions if q.correct_answer == "No" and q.pair_id != yes.pair_id)
    alike = [q.model_copy(update={"category": "CR"}) for q in questions]
    kept, dropped = balance(alike, [yes.question_id, no.question_id], is_on=is_on)
    assert len(dropped) == 4 and not {yes.pair_id, no.pair_id} & {q.pair_id for q in kept}


@given(
    st.lists(st.tuples(st.sampled_from(["Yes", "No"]), st.sampled_from("ab"), st.sampled_from([None, *"pq"])))
)
def test_each_category_ends_even_whatever_the_order_and_every_candidate_is_accounted_for(drawn):
    candidates = [question(n, a, category=c, pair_id=pair) for n, (a, c, pair) in enumerate(drawn)]
    kept, dropped = balance(candidates)
    assert (kept, dropped) == balance(candidates[::-1])
    assert sorted(row.question_id for row in [*kept, *dropped]) == sorted(q.question_id for q in candidates)
    offered = Counter((q.category, q.correct_answer) for q in candidates)
    for category, answer in offered:
        count = sum((q.category, q.correct_answer) == (category, answer) for q in kept)
        assert count == min(offered[category, "Yes"], offered[category, "No"])


def test_keys_written_first_are_spread_over_the_letters_with_their_tags_and_reasoning():
    fields = {
        "options": OPTIONS,
        "option_tags": list(OPTION_TAGS),
        "reasoning": "A bus blocks me, so A is right.",
    }
    kept, _ = balance([question(n, "A", **fields) for n in range(400)])
    assert all(75 < count < 125 for count in Counter(q.correct_answer for q in kept).values())
    for q in kept:
        key = q.choices.index(q.correct_answer)
        assert (q.option_texts[key], q.option_tags[key]) == (OPTIONS[0], "correct")
        assert q.reasoning == f"A bus blocks me, so {q.correct_answer} is right."
        assert shuffled(q) == q


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A pedestrian crosses. A red light holds me.", None),
        ('I see this: A truck. "A cyclist" is wrong (A van hides it).', None),
        ("The A-pillar hides it, so plan B applies; N/A.", None),
        ("B) A cyclist", "A) A cyclist"),
        ("A is right, and A names the bus.", "C is right, and C names the bus."),
        (
            "Option A blames the bus; options B and C do not.",
            "Option C blames the bus; options A and B do not.",
        ),
        ("A, B and (C) fail. Answer: A", "C, A and (B) fail. Answer: C"),
    ],
)
def test_shuffling_moves_letters_and_never_the_article(text, expected):
    assert relettered(text, {"A": "C", "B": "A", "C": "B"}) == (expected or text)


def test_options_that_refer_to_others_still_do_after_shuffling():
    for number in range(6):
        q = shuffled(question(number, "C", options=["A bus", "A van", "Both A and B", "None of the above"]))
        letters = dict(zip(q.option_texts, q.choices, strict=True))
        assert letters[f"Both {letters['A bus']} and {letters['A van']}"] == q.correct_answer
        assert "None of these" in letters
