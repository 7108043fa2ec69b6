import json
from collections import Counter

import pytest

from drivebench_pipeline.construction.balancing.rules import balance
from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.model_author.graph_queries import GraphQueries
from drivebench_pipeline.construction.model_author.question_checks import DraftQuestion, wording_faults
from drivebench_pipeline_tests.construction.model_author.scenes import (
    graph_of,
    link,
    plain_graph,
    read_questions,
    written,
)
from drivebench_pipeline_tests.support.author import edge
from drivebench_pipeline_tests.support.author_questions import binary, choice

NOW, THEN = "If it did so now, would you mind?", "If it had done so a moment ago, would you have minded?"
GONE = "If the {} vanished now, would that change how you drive?"
NEAR = {"spatial_context": "It is near."}


def removal(subject, has_effect, category="CR", text=NOW, subgraph_id="D0", **change):
    return binary(category, subject, text, has_effect, change=change, subgraph_id=subgraph_id)


def test_every_category_can_be_asked_of_a_graph_that_supports_it():
    confounded = graph_of([edge("car_1"), edge("car_3")], [link("car_3", "car_1")])
    chain = graph_of([edge("car_1"), edge("car_4")], [link("car_3", "car_1")])
    idle, empty = graph_of([edge("pedestrian_1", "dormant")]), graph_of()
    plain, walker, held = plain_graph(), "pedestrian_1", {"held_fixed": ["car_1"]}
    cases = [
        (plain, choice("CaI", "car_1", "car_1", (walker, "car_2", None), subgraph_id="D0")),
        *((chain, choice(name, "car_3", "car_3", subgraph_id="CH0")) for name in ("CA", "AR")),
        (chain, binary("CB", "car_1", "Do you need it?", True, yes_means="other", subgraph_id="CL0")),
        *((confounded, choice(name, "car_3", "car_3", subgraph_id="CO0")) for name in ("CoI", "BAS")),
        (confounded, removal("car_3", True, "CDE", subgraph_id="CO0", **held)),
        (chain, removal("car_3", False, "NDE", subgraph_id="CH0", **held)),
        (chain, removal("car_3", True, "NIE", subgraph_id="CH0", action="let_by")),
        (plain, removal("car_1", True)),
        (plain, removal("car_1", True, "SC", action="keep_only")),
        (chain, removal("car_4", True, "NC", subgraph_id="CL0")),
        *(
            (plain, binary(n, walker, "Do you mind it?", False))
            for n in ("DQ-Binary", "EL-Decouple", "EL-Conditional")
        ),
        (plain, choice("DQ-Contrast", walker, "car_1", (walker, walker))),
        (idle, choice("DQ-Empty", walker, None, (walker, walker))),
        (plain, choice("EL-Shield", walker, "car_1")),
        (plain, binary("AB-Element", walker, NOW, True, change="enter_path", **NEAR)),
        (plain, binary("AB-Ego", walker, NOW, True, change={"action": "other", "targets": []}, **NEAR)),
        (
            plain,
            binary("AB-Context", walker, NOW, True, change={"action": "brake", "targets": ["car_1"]}, **NEAR),
        ),
        (plain, binary("CI", "car_2", "Do you mind it?", False)),
        (plain, removal("car_2", False, "NI")),
        (plain, binary("WC", "car_2", NOW, True, change="enter_path", **NEAR)),
        (plain, binary("TWC", "car_2", THEN, True, change={"action": "other", "when": "earlier"}, **NEAR)),
        (empty, choice("DR-Empty", "car_2", None, ("car_2", "car_2"))),
    ]
    assert {q["category"]: read_questions(graph, q).faults for graph, q in cases} == {
        name: [] for name in BY_NAME
    }
    assert [c.name for c in GraphQueries(empty).categories()] == ["CI", "NI", "WC", "TWC", "DR-Empty"]
    assert GraphQueries(graph_of(distractors=())).categories() == []


@pytest.mark.parametrize(
    ("question", "fault"),
    [
        (removal("car_9", True), "car_9 is not in the graph"),
        (removal("car_3", True), "car_3 is not in the graph"),
        (removal("car_1", True, "NC"), "category must be one of CaI, CR, SC"),
        (removal("car_1", True, subgraph_id="CH0"), "needs the subgraph D0"),
        (removal("car_1", False, "NI"), "is active_sustaining, not distractor"),
        (removal("car_1", False), "claims no effect on the ego, and the graph says otherwise"),
        (removal("car_2", True, "NI"), "claims an effect"),
        (removal("car_1", False, "SC", action="keep_only"), "claims no effect"),
        (
            binary("DQ-Binary", "pedestrian_1", "Do you mind it?", True, yes_means="no_effect"),
            "claims an effect",
        ),
        (
            binary("CI", "car_2", "Do you mind it?", True, yes_means="other"),
            "yes_means is effect or no_effect",
        ),
        (binary("NI", "car_2", NOW, False), "must state its change"),
        (removal("car_1", True, alters_ego=False), "contradict each other"),
        (removal("car_1", True, targets=["car_2"]), "must be a target"),
        (removal("car_1", True, action="turn_green"), "cannot turn_green"),
        (removal("car_1", True, text=THEN), "its change is now"),
        (removal("car_1", True, when="earlier"), "must say 'a moment ago'"),
        (removal("car_2", True, "TWC", action="enter_path") | NEAR, "the change of TWC is earlier"),
        (removal("car_2", True, "WC", action="enter_path"), "needs a spatial_context"),
        (removal("car_1", True, text="If it left now, would you go on, or would you stop?"), "alternatives"),
        (
            removal("car_1", True, text="If it left now, what would you do?"),
            "cannot be answered with Yes or No",
        ),
        (removal("car_1", True, text="Is it there? Would you miss it?"), "exactly one thing"),
        (removal("car_1", True, text="If car_1 left now, would you mind?"), "the id car_1"),
        (
            removal("car_1", True, text="If the car 12 m ahead left now, would you mind?"),
            "measurement '12 m'",
        ),
        (removal("car_1", True, description="It backs off ten metres"), "measurement 'ten metres'"),
        (removal("car_1", True) | {"preamble": "The ego goes on."}, "technical term 'ego'"),
        (choice("CaI", "car_1", "car_2", subgraph_id="D0"), "correct option blames car_2"),
        (choice("CaI", "car_1", None, subgraph_id="D0"), "correct option blames nothing"),
        (choice("CaI", "car_1", "car_1", ("car_1", None), subgraph_id="D0"), "does bear on the ego"),
        (choice("CaI", "car_1", "car_1", (None,), subgraph_id="D0"), "three or four different options"),
        (choice("CR", "car_1", "car_1", subgraph_id="D0"), "CR has no options"),
    ],
)
def test_a_question_that_breaks_a_rule_is_told_which(question, fault):
    reading = read_questions(plain_graph(), question)
    assert reading.value is None
    assert fault in reading.faults[0]


@pytest.mark.parametrize(
    "text",
    [
        "If the bus, which has stopped, left now, would you speed up over the next few seconds?",
        "A van or lorry is parked ahead. Does the one on your left slow you?",
        "Do the ones in the empty yards slow you?",
        "Suppose that the empty tray on your left moved now — would you brake?",
    ],
)
def test_ordinary_wording_passes(text):
    assert list(wording_faults(DraftQuestion(**binary("CI", "car_2", text, False)), ["car_2"])) == []


def test_the_either_or_questions_of_the_published_sample_are_caught(shared_data):
    files = (shared_data / "causaldrivebench" / "sample_data").glob("*/*/*/qa/*.json")
    published = [q for path in files for q in json.loads(path.read_text("utf-8"))["questions"]]
    texts = [q["question"] for q in published if q["answer_format"] == "binary" and ", or " in q["question"]]
    assert len(texts) == 2
    for text in texts:
        assert any(
            "alternatives" in f for f in wording_faults(DraftQuestion(**binary("CI", "a", text, False)), [])
        )


@pytest.mark.parametrize(
    ("edges", "removed", "earlier", "matters"),
    [
        ([edge("car_1", redundant_with=["car_3"]), edge("car_3")], ["car_3"], False, False),
        ([edge("car_1", redundant_with=["car_3"]), edge("car_3")], ["car_1", "car_3"], False, True),
        ([edge("car_1"), edge("car_3", "dormant", redundant_with=["car_1"])], ["car_1"], False, None),
        ([edge("car_1", "active_triggering")], ["car_1"], False, False),
        ([edge("car_1", "active_triggering")], ["car_1"], True, True),
    ],
)
def test_a_removal_weighs_the_other_causes_and_its_time(edges, removed, earlier, matters):
    assert GraphQueries(graph_of(edges)).removal_matters(removed, [], earlier=earlier) is matters


def test_a_change_passes_along_affects_only():
    hidden = link("car_1", "car_4", "CONFOUNDED_BY", inferred_cause="A light")
    standings = GraphQueries(graph_of([edge("car_1"), edge("car_4")], [link("car_3", "car_1"), hidden]))
    assert standings.descendants(["car_3"]) == {"car_1"}
    assert standings.removal_matters(["car_3"], [], earlier=False) is None
    assert standings.removal_matters(["car_3"], ["car_1"], earlier=False) is False


def test_twins_give_the_always_no_categories_both_answers_and_survive_balancing():
    pair = [
        binary("NI", label, GONE.format(name), label == "car_1", change="remove", pair="p")
        for label, name in (("car_1", "car ahead"), ("car_2", "parked car"))
    ]
    rows, notes = written(plain_graph(), *pair)
    assert notes == [] and len({row.pair_id for row in rows} - {None}) == 1
    assert {(q.causal_status, q.correct_answer) for q in balance(rows)[0]} == {
        ("active_sustaining", "Yes"),
        ("distractor", "No"),
    }
    assert {row.preamble for row in rows} == {"You are driving on."}
    assert rows[0].reveals_future == ["nav_command"]

    rows, notes = written(plain_graph(), pair[0])
    assert rows == [] and "no partner" in notes[0]


def test_a_question_and_its_negation_are_no_pair():
    asked = binary("CI", "car_2", "Does the parked car slow you?", False, pair="p")
    negated = binary(
        "CI", "car_2", "Does the parked car not slow you?", False, yes_means="no_effect", pair="p"
    )
    assert [row.pair_id for row in written(plain_graph(), asked, negated)[0]] == [None, None]


def test_the_key_lands_on_any_letter_and_the_article_stays():
    rows = [
        written(
            plain_graph(), choice("EL-Shield", "pedestrian_1", None) | {"question": f"Why {'not ' * n}so?"}
        )[0][0]
        for n in range(15)
    ]
    assert Counter(row.correct_answer for row in rows).keys() == {"A", "B", "C"}
    for row in rows:
        assert f"{row.correct_answer}) It sets my pace" == row.options[row.option_tags.index("correct")]
        assert row.reasoning == "A glance shows it."


def test_an_element_gets_three_questions_and_long_ones_keep_their_own_ids():
    start = "Think of the car that is parked well away from you, beyond the kerb and the verge and the fence"
    questions = [binary("CI", "car_2", f"{start}{', really' * n}. Do you mind it?", False) for n in range(4)]
    rows, notes = written(plain_graph(), *questions, questions[0])
    assert len({row.question_id for row in rows}) == 3
    assert len(notes) == 1 and "already asks 3 things about car_2" in notes[0]


def test_what_the_simulator_firmly_contradicts_is_never_kept_in_silence():
    wrong = graph_of([edge("car_3")])
    rows, notes = written(wrong, removal("car_3", True), choice("CaI", "car_3", "car_3", subgraph_id="D0"))
    assert [row.category for row in rows] == ["CaI"]
    assert "is left out: against its key" in notes[0]
    assert (
        notes[1]
        == "The questions treat car_3 as active_sustaining. They are kept, but the simulator disagrees."
    )
