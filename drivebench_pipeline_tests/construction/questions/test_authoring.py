import re
from collections import Counter, defaultdict

from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.construction.questions.choosing import MOST_PER_ELEMENT, MOST_PER_SAMPLE
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.graphs import Distractor
from drivebench_pipeline.domain.naming import mentioned, unambiguous_names
from drivebench_pipeline_tests.support.built import built, built_questions


def claims_an_effect(question):
    _, inverted = forms.recognise(question.question)
    return (question.correct_answer == "Yes") != inverted


def named_in(item, question):
    return mentioned(" ".join([question.question, *(question.options or [])]), item.sample.agents)


def true_cause(item, label):
    [track_id] = (agent.track_id for agent in item.sample.agents if agent.label == label)
    return item.truth.causes.get(track_id)


def with_a_named_cause():
    return next(item for item in built() if any(q.category == "CaI" and q.options for q in item.questions))


def test_all_types_rungs_and_formats_are_asked():
    questions = [question for _, question in built_questions()]
    assert {q.qa_type for q in questions} == {"ladder", "dormant", "distractor"}
    assert {q.rung for q in questions if q.qa_type == "ladder"} == {0, 1, 2, 3}
    assert {q.answer_format for q in questions} == {"binary", "mcq"}
    assert all(q.accepted_answers == [q.correct_answer] and q.correct_answer in q.choices for q in questions)


def test_answers_about_removal_agree_with_the_controller_that_really_drove():
    checked = 0
    for item, question in built_questions():
        action = question.intervention and question.intervention.simulated
        if not question.options and action.name == "remove" and len(action.labels) == 1:
            cause = true_cause(item, action.labels[0])
            in_time = cause and (cause.status == "active_sustaining" or action.frame == "T=-1.5")
            assert claims_an_effect(question) == bool(in_time and not cause.redundant_with), question
            checked += 1
    assert checked > 30


def test_no_wrong_option_is_a_cause_too():
    lineups = [(item, q) for item, q in built_questions() if q.question == forms.WHICH.texts[0]]
    assert len(lineups) > 3
    for item, question in lineups:
        assert item.graph.explanation in ("explained", "unconstrained")
        assert sum(option[3:] == forms.NONE_OF_THESE for option in question.options) == 1
        for option in question.options:
            for agent in mentioned(option, item.sample.agents).values():
                assert bool(true_cause(item, agent.label)) == (option[0] == question.correct_answer)


def test_redundant_causes_matter_together_and_not_singly():
    asked = [q for _, q in built_questions() if q.category == "NC" and q.pair_id]
    assert {(len(q.referenced_elements), claims_an_effect(q)) for q in asked} >= {(1, False), (2, True)}


def test_nobody_is_blamed_for_a_red_light():
    asked = [q for item, q in built_questions() if item.truth.held_by_signal]
    assert asked
    assert not any(q.qa_type == "ladder" or "held back by" in q.reasoning for q in asked)


def test_texts_name_their_subjects_unambiguously_and_hold_no_ids_or_measurements():
    for item, question in built_questions():
        names = unambiguous_names(item.sample.agents, item.sample.background)
        named = named_in(item, question)
        assert all(names[agent.label] == name for name, agent in named.items())
        assert set(question.referenced_elements) <= {agent.label for agent in named.values()}
        assert not {agent.label for agent in named.values()} & set(item.graph.uncertain)
        assert not re.search(r"[\d_]|\bego\b", " ".join([question.question, question.reasoning]))
        assert not re.search(r"\byour?\b", question.reasoning)


def test_limits_hold_and_ids_are_unique():
    for item in built():
        assert len({q.question_id for q in item.questions}) == len(item.questions) <= MOST_PER_SAMPLE
        asked = Counter(label for q in item.questions for label in q.referenced_elements)
        assert all(count <= MOST_PER_ELEMENT for count in asked.values())


def test_a_pair_is_one_yes_and_one_no():
    pairs = defaultdict(list)
    for _, question in built_questions():
        pairs[question.pair_id].append(question.correct_answer)
    del pairs[None]
    assert len(pairs) > 10
    assert all(sorted(answers) == ["No", "Yes"] for answers in pairs.values())


def test_no_constant_answer_does_well():
    binary = [q for _, q in built_questions() if not q.options]
    assert 0.38 < sum(q.correct_answer == "Yes" for q in binary) / len(binary) < 0.62
    answers = defaultdict(list)
    for question in binary:
        answers[question.category].append(question.correct_answer)
    assert all(set(given) == {"Yes", "No"} for given in answers.values() if len(given) >= 8)


def test_an_uncertain_agent_is_never_named():
    item = with_a_named_cause()
    causes = [edge.source for edge in item.graph.ego_edges if edge.active]
    questions = author_questions(item.sample, item.graph.model_copy(update={"uncertain": causes}))
    assert questions
    assert not {agent.label for q in questions for agent in named_in(item, q).values()} & set(causes)


def test_a_status_that_the_simulator_contradicts_is_not_asked_about():
    item = with_a_named_cause()
    [cause] = (edge.source for edge in item.graph.ego_edges if edge.active)
    demoted = Distractor(id=cause, type="OTHER_AGENT", category="vehicle.car")
    changes = {
        "ego_edges": [edge for edge in item.graph.ego_edges if edge.source != cause],
        "distractors": [*item.graph.distractors, demoted],
    }
    questions = author_questions(item.sample, item.graph.model_copy(update=changes))
    assert questions
    assert cause not in {agent.label for q in questions for agent in named_in(item, q).values()}


def test_questions_depend_on_neither_labels_nor_the_order_of_rows():
    item = with_a_named_cause()

    def relabelled(row):
        return row.model_validate_json(re.sub(r'"([a-z]+)_(\d+)"', r'"\1_9\2"', row.model_dump_json()))

    sample = relabelled(item.sample)
    sample = sample.model_copy(update={"agents": sample.agents[::-1]})
    assert author_questions(sample, relabelled(item.graph)) == [relabelled(q) for q in item.questions]
