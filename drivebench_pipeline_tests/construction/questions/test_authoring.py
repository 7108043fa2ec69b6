import re
from collections import Counter, defaultdict

from drivebench_pipeline.construction.questions.authoring import MOST_TRAJECTORIES, author_questions
from drivebench_pipeline.construction.questions.choosing import MOST_PER_SAMPLE
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.naming import mentioned, unambiguous_names
from drivebench_pipeline.domain.question_categories import BY_NAME, CATEGORIES, MOST_PER_ELEMENT
from drivebench_pipeline.domain.subgraphs import subgraphs_of
from drivebench_pipeline_tests.support.built import built, built_questions, claims_an_effect, named_in


def true_cause(item, label):
    [track_id] = (agent.track_id for agent in item.sample.agents if agent.label == label)
    return item.truth.causes.get(track_id)


def form_of(question):
    return forms.recognise(question.question).form


def test_every_category_is_asked_as_its_row_of_the_table_says():
    assert {q.category for _, q in built_questions()} == {category.code for category in CATEGORIES}
    for item, q in built_questions():
        row = BY_NAME[q.subtype or q.category]
        assert (q.qa_type, q.rung) == (row.qa_type, row.rung) and q.answer_format in row.formats
        assert q.graph_structure in (row.structures or [None])
        structures = {subgraph.subgraph_id: subgraph.structure for subgraph in subgraphs_of(item.graph)}
        assert structures.get(q.subgraph_id) == q.graph_structure
        assert q.accepted_answers == [q.correct_answer] and q.reveals_future == ["nav_command"]
        assert not q.options or q.option_tags[q.choices.index(q.correct_answer)] == "correct"


def test_answers_about_removal_agree_with_the_controller_that_really_drove():
    checked = 0
    for item, q in built_questions():
        action, form = q.intervention.simulated, form_of(q)
        if not q.options and form.action == "remove" and form.other == "stays" and not action.passes_on:
            cause = true_cause(item, action.labels[0])
            in_time = cause and (cause.status == "active_sustaining" or action.frame == "T=-1.5")
            assert claims_an_effect(q) == bool(in_time and not cause.redundant_with), q
            checked += 1
    assert checked > 30


def test_the_key_to_two_claims_says_which_are_true():
    asked = [(item, q) for item, q in built_questions() if form_of(q) is forms.WHICH]
    assert len(asked) > 5
    for item, q in asked:
        agents = sorted(named_in(item, q).values(), key=lambda a: (a.x_m - 1.6) ** 2 + a.y_m**2)
        claims = re.findall(r"you will (limit|leave)", q.question)
        right = [
            (c == "limit") == bool(true_cause(item, a.label)) for c, a in zip(claims, agents, strict=True)
        ]
        assert q.option_texts[q.choices.index(q.correct_answer)] == forms.OF_THE_TWO[*right]


def test_a_pointer_picks_out_the_element_asked_about():
    ranks = {
        forms.CLOSER: lambda a: -((a.x_m - 1.6) ** 2) - a.y_m**2,
        forms.FARTHER: lambda a: (a.x_m - 1.6) ** 2 + a.y_m**2,
        forms.LEFT: lambda a: a.y_m / (a.x_m - 1.6),
        forms.RIGHT: lambda a: -a.y_m / (a.x_m - 1.6),
    }
    pointed = [(i, q, p) for i, q in built_questions() if (p := forms.recognise(q.question).subject) in ranks]
    assert {pointer for *_, pointer in pointed} == ranks.keys()
    for item, q, pointer in pointed:
        assert max(named_in(item, q).values(), key=ranks[pointer]).label == q.referenced_elements[0]
        assert pointer in (forms.CLOSER, forms.FARTHER) or not re.search("your (left|right)", q.question)


def test_redundant_causes_matter_together_and_not_singly():
    asked = [q for item, q in built_questions() if q.category == "NC" and "redundant" in q.scene_id]
    assert {(len(q.referenced_elements), claims_an_effect(q)) for q in asked} == {(1, False), (2, True)}


def test_the_head_of_a_chain_acts_through_its_mediator_and_not_past_it():
    asked = [q for _, q in built_questions() if q.causal_status == "indirect" and not q.options]
    assert asked and all(claims_an_effect(q) == (q.category in ("CA", "NIE")) for q in asked)


def test_nobody_is_blamed_for_a_red_light():
    asked = [q for item, q in built_questions() if item.truth.held_by_signal]
    assert asked
    assert not any(q.qa_type == "ladder" or "held back by" in q.reasoning for q in asked)


def test_texts_name_their_subjects_unambiguously_and_hold_no_ids_or_measurements():
    for item, question in built_questions():
        names = unambiguous_names(item.sample.agents, item.sample.background)
        named = mentioned(question.question, item.sample.agents)
        assert all(names[agent.label] == name for name, agent in named.items())
        assert set(question.referenced_elements) <= {agent.label for agent in named.values()}
        assert not {agent.label for agent in named.values()} & set(item.graph.uncertain)
        assert not re.search(r"[\d_{]|\bego\b", " ".join([question.question, question.reasoning]))
        assert not re.search(r"\byour?\b", question.reasoning)


def test_limits_hold_and_ids_are_unique():
    for item in built():
        assert len({q.question_id for q in item.questions}) == len(item.questions) <= MOST_PER_SAMPLE
        assert (
            max(Counter(q.referenced_elements[0] for q in item.questions).values(), default=0)
            <= MOST_PER_ELEMENT
        )
        assert sum(bool(q.intervention.trajectory_changes) for q in item.questions) <= MOST_TRAJECTORIES


def test_no_type_is_always_no_since_every_yes_or_no_has_its_opposite_in_the_same_words():
    pairs = defaultdict(list)
    for _, question in built_questions():
        pairs[question.pair_id].append(question)
    assert all(question.options for question in pairs.pop(None))
    contrasts = 0
    for first, second in pairs.values():
        assert {first.correct_answer, second.correct_answer} == {"Yes", "No"}
        assert (first.category, first.subtype) == (second.category, second.subtype)
        if first.question.startswith("You can see"):
            pointer = "closer to|farther from|further left|further right"
            assert re.sub(pointer, "", first.question) == re.sub(pointer, "", second.question)
            contrasts += 1
    assert contrasts > len(pairs) / 2


def test_questions_depend_on_neither_labels_nor_the_order_of_rows():
    item = max(built(), key=lambda item: len(item.questions))

    def relabelled(row):
        return row.model_validate_json(re.sub(r'"([a-z]+)_(\d+)"', r'"\1_9\2"', row.model_dump_json()))

    sample = relabelled(item.sample)
    sample = sample.model_copy(update={"agents": sample.agents[::-1]})
    assert author_questions(sample, relabelled(item.graph)) == [relabelled(q) for q in item.questions]
