import math
import re
from collections import Counter, defaultdict
from statistics import mean

from drivebench_pipeline.construction.categories import BY_NAME, CATEGORIES
from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.interventions import has_trajectory
from drivebench_pipeline.construction.questions.authoring import MOST_TRAJECTORIES, author_questions
from drivebench_pipeline.construction.questions.controls import MOST_PER_SAMPLE, MOST_PER_SUBJECT
from drivebench_pipeline.construction.questions.question_types import QUESTION_TYPES
from drivebench_pipeline.construction.questions.subjects import subjects_of
from drivebench_pipeline.domain.graphs import subgraphs_of
from drivebench_pipeline.domain.records import Point
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline_tests.support.built import built, built_questions


def true_cause(item, label):
    [track_id] = (agent.track_id for agent in item.sample.agents if agent.label == label)
    return item.truth.causes.get(track_id)


def twins():
    pairs = defaultdict(dict)
    for _, question in built_questions():
        if not question.options:
            assert question.correct_answer not in pairs[question.pair_id]
            pairs[question.pair_id][question.correct_answer] = question
    return [(pair["Yes"], pair["No"]) for pair in pairs.values()]


def test_every_category_is_declared_and_asked_on_its_rung():
    declared = {name for kind in QUESTION_TYPES for name in (kind.category, kind.none_category) if name}
    assert declared == BY_NAME.keys()
    assert {q.category for _, q in built_questions()} == {category.code for category in CATEGORIES}
    for item, q in built_questions():
        row = BY_NAME[q.subtype or q.category]
        assert (q.qa_type, q.rung) == (row.qa_type, row.rung)
        structures = {subgraph.subgraph_id: subgraph.structure for subgraph in subgraphs_of(item.graph)}
        assert structures.get(q.subgraph_id) == q.graph_structure
        assert q.accepted_answers == [q.correct_answer] and q.reveals_future == ["nav_command"]


def test_wording_is_one_short_positive_sentence():
    for _, q in built_questions():
        assert q.question.count("?") == 1 and q.question.endswith("?") and ". " not in q.question
        assert not re.search(r"unaffected|wrong|a moment|progress|camera|[{_]", q.question)
        assert "marked" not in q.question_in_words and "box" not in q.question_in_words
        assert all(mark.in_words.lower() in str(q.in_words()).lower() for mark in q.marks)
        assert not re.search(r"\byour?\b|[{_]", q.reasoning)
    assert mean(len(q.question.split()) for _, q in built_questions()) <= 25


def test_twins_differ_in_their_marks_and_keys_alone():
    assert len(twins()) > 100
    for yes, no in twins():
        shared = {"scene_id", "sample_id", "question", "category", "subtype", "rung", "difficulty"}
        assert yes.model_dump(include=shared) == no.model_dump(include=shared)
        assert [m.tag for m in yes.marks] == [m.tag for m in no.marks] in (["red"], ["red", "blue"])
        assert yes.marks[0].element != no.marks[0].element and yes.question_in_words != no.question_in_words
        assert has_trajectory(yes) == has_trajectory(no)


def test_answers_about_removal_agree_with_the_controller_that_really_drove():
    checked = 0
    for item, q in built_questions():
        if q.category in ("NI", "CR") and not (action := q.intervention.simulated).passes_on:
            cause = true_cause(item, action.labels[0])
            in_time = cause and (cause.status == "active_sustaining" or action.frame == "T=-1.5")
            assert (q.correct_answer == "Yes") == bool(in_time and not cause.redundant_with), q
            checked += 1
    assert checked > 30


def test_the_right_box_is_on_the_true_cause_and_none_is_right_where_no_box_is():
    asked = [(item, q) for item, q in built_questions() if q.options and q.rung == 0]
    assert asked
    for item, q in asked:
        on_a_cause = [mark.tag for mark in q.marks if true_cause(item, mark.element)]
        assert q.option_texts == [*(f"Box {mark.tag}" for mark in q.marks), "None of them"]
        assert [q.correct_answer] == (on_a_cause or [q.choices[-1]])
        assert len({mark.camera for mark in q.marks}) == 1


def test_gap_questions_follow_from_the_logged_speeds():
    asked = [(item, q) for item, q in built_questions() if "If nobody changed speed" in q.question]
    assert len(asked) > 10
    for item, q in asked:
        [agent] = (agent for agent in item.sample.agents if agent.label == q.marks[0].element)
        seconds = int((re.findall(r"next (\d)", q.question) or [1])[0])
        its_mps = (agent.x_m - agent.history[-1].x_m) / 0.5
        gained_m = (item.sample.record.ego_speed_mps - its_mps) * seconds
        assert (gained_m > agent.x_m - agent.length_m / 2 - 3.4) == (q.correct_answer == "Yes"), q


def test_nothing_that_would_slow_the_ego_is_called_a_distractor():
    slowing = [yes for yes, _ in twins() if yes.intervention and yes.intervention.simulated.name != "remove"]
    assert len(slowing) > 10
    assert "distractor" not in {question.causal_status for question in slowing}


def test_the_head_of_a_chain_acts_through_its_mediator_and_not_past_it():
    asked = [q for _, q in built_questions() if q.causal_status == "indirect" and len(q.marks) == 2]
    assert {q.category for q in asked} >= {"CA", "NIE", "CDE", "NDE"}
    assert all((q.correct_answer == "Yes") == (q.category in ("AR", "CA", "NIE")) for q in asked)


def test_nothing_far_past_the_end_of_the_logged_route_is_asked_to_be_in_the_path():
    asked = [(b.sample.record, q) for b, q in built_questions() if "be in your path" in q.question]
    assert asked
    for record, question in asked:
        end = record.future[-1]
        assert question.marks[0].outline[0].x_m < math.hypot(end.x_m, end.y_m) + 22


def test_nobody_is_blamed_for_a_red_light():
    asked = [q for item, q in built_questions() if item.truth.held_by_signal]
    assert asked
    assert not any(q.qa_type == "ladder" or "held back by" in q.reasoning for q in asked)


def test_a_key_that_hangs_on_what_happens_after_now_is_not_asked():
    """Nobody can foresee that a pedestrian who has stood at the kerb until T=0 will cross."""

    def waiting(agent):
        kerb = agent.model_dump(include={"x_m", "y_m"})
        return agent.model_copy(
            update={"history": [state.model_copy(update=kerb) for state in agent.history]}
        )

    checked = 0
    for item, q in built_questions():
        [agent] = (agent for agent in item.sample.agents if agent.label == q.marks[0].element)
        is_at_the_kerb = agent.agent_class == "pedestrian" and abs(agent.y_m) > 2.5
        if (q.category, q.correct_answer) == ("SC", "Yes") and is_at_the_kerb:
            agents = [waiting(other) if other is agent else other for other in item.sample.agents]
            sample = item.sample.model_copy(update={"agents": agents})
            graph = author_graph(sample)
            if any(edge.source == agent.label and edge.active for edge in graph.ego_edges):
                asked = author_questions(sample, graph).questions
                blamed = [q for q in asked if q.category in ("DQ", "CI", "NI", "CR", "SC", "CB")]
                assert agent.label not in {q.marks[0].element for q in blamed}
                checked += 1
    assert checked


def test_nothing_beyond_a_turn_that_comes_after_the_four_seconds_is_asked_about():
    checked = 0
    for item in built()[::4]:
        record, end = item.sample.record, item.sample.record.future[-1]
        beyond = {agent.label for agent in item.sample.agents if agent.x_m > end.x_m + 8 and agent.y_m < 2}
        if abs(end.y_m) < 0.5 and beyond & {mark.element for q in item.questions for mark in q.marks}:
            route = [Point(x_m=end.x_m + 3 + step, y_m=end.y_m - step) for step in range(0, 60, 3)]
            turning = item.sample.model_copy(update={"record": record.model_copy(update={"route": route})})
            asked = author_questions(turning, author_graph(turning)).questions
            assert not beyond & {mark.element for q in asked for mark in q.marks}
            checked += 1
    assert checked


def test_no_oncoming_vehicle_is_asked_about_where_the_path_is_only_guessed():
    def turned_round(thing):
        return thing.model_copy(update={"yaw_rad": math.pi})

    def subjects(item, agents):
        record = item.sample.record.model_copy(update={"route": []})
        sample = item.sample.model_copy(update={"record": record, "agents": agents})
        return {subject.label for subject in subjects_of(Simulator(sample), item.graph, ["cam_front"])}

    checked = 0
    for item in built():
        end = item.sample.record.future[-1]
        for car in (a for a in item.sample.agents if a.agent_class == "car" and a.x_m > end.x_m + 12):
            if abs(end.y_m) < 0.5 and checked < 3 and car.label in subjects(item, [car]):
                states = {name: list(map(turned_round, getattr(car, name))) for name in ("history", "future")}
                assert car.label not in subjects(item, [turned_round(car).model_copy(update=states)])
                checked += 1
    assert checked


def test_limits_hold_and_no_fact_is_asked_twice_in_a_category():
    for item in built():
        questions = item.questions
        assert len({q.question_id for q in questions}) == len(questions) <= MOST_PER_SAMPLE
        assert max(Counter(q.marks[0].element for q in questions).values(), default=0) <= MOST_PER_SUBJECT
        assert sum(map(has_trajectory, questions)) <= MOST_TRAJECTORIES
        assert not {mark.element for q in questions for mark in q.marks} & set(item.graph.uncertain)
        sizes = r"(\d )?seconds?|gently|hard now|half a|a whole"
        facts = [(q.category, re.sub(sizes, "", q.question), *q.referenced_elements) for q in questions]
        assert len(set(facts)) == len(facts)


def test_questions_depend_on_neither_labels_nor_the_order_of_rows():
    item = max(built(), key=lambda item: len(item.questions))

    def relabelled(row):
        return row.model_validate_json(re.sub(r'"([a-z]+)_(\d+)"', r'"\1_9\2"', row.model_dump_json()))

    sample = relabelled(item.sample)
    sample = sample.model_copy(update={"agents": sample.agents[::-1]})
    assert author_questions(sample, relabelled(item.graph)).questions == list(map(relabelled, item.questions))
