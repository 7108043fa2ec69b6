import pytest

from drivebench_pipeline.benchmarks.causal.questions import category_of, reads_as_open
from drivebench_pipeline_tests.support.releases import choice, question, read_sample
from drivebench_pipeline_tests.support.sources import messages


def read(tmp_path, *questions):
    return read_sample(tmp_path, {"qa/active_qa": list(questions)})


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        (["A) Rain", "B) A van"], "B"),
        ({"b": "A van", "a": "Rain", "c": None}, " b "),
        ({"A": "A) Rain", "B": "B) A van"}, "B) A van"),
        (["(B) A van", "A. Rain"], "(b)"),
        (["Rain", "A van"], "a van"),
        ('["A)Rain", "B: A van"]', "B."),
    ],
)
def test_options_and_keys_get_one_spelling(tmp_path, options, answer):
    (found,) = read(tmp_path, choice(options, answer)).questions
    assert (found.options, found.correct_answer, found.accepted_answers) == (
        ["A) Rain", "B) A van"],
        "B",
        ["B"],
    )


@pytest.mark.parametrize(
    ("invalid", "phrase"),
    [
        (question(reasoning=" "), "no `reasoning`"),
        (question(None), "no `id`"),
        (question(correct_answer="Maybe"), "not Yes or No"),
        (question(answer_format="essay"), "neither"),
        (choice(None), "no options"),
        (choice(["A) Rain", "B) A van"], "C"), "not one of its options"),
        (choice(["A) Rain", "B) A van"], "A) A van"), "not one of its options"),
        (choice(["A) Rain", "C) A van"], "A"), "not lettered"),
        (choice(["A) Rain", "A van"], "A"), "only some"),
        ("CR1", "not an object"),
    ],
)
def test_an_invalid_question_is_skipped_and_reported(tmp_path, invalid, phrase):
    scene = read(tmp_path, question("SC1", correct_answer=True), invalid)
    assert [(q.question_id, q.correct_answer) for q in scene.questions] == [("SC1", "Yes")]
    (message,) = messages(scene, "error")
    assert message.startswith("qa/active_qa.json, question 2")
    assert phrase in message


@pytest.mark.parametrize("rung", ["high", 4, 1.5, True, {"level": 2}])
def test_an_unreadable_rung_is_an_error_that_does_not_cost_the_question(tmp_path, rung):
    scene = read(tmp_path, question(rung=rung), question("SC1", rung="3", difficulty="Hard"))
    assert [(q.rung, q.difficulty) for q in scene.questions] == [(None, None), (3, "hard")]
    (message,) = messages(scene, "error")
    assert "`rung`" in message


def test_colliding_ids_overwrite_nothing(tmp_path):
    path = {"frame": "T=0", "waypoints": [{"t": 1, "x": 1, "y": 0}]}
    files = {
        "qa/active_qa": [question("Q1"), question("Q2"), question("Q1"), question("traj_BTE")],
        "qa/dormant_qa": [question("Q1", alternate_trajectory=path)],
    }
    scene = read_sample(tmp_path, files)
    assert [(q.question_id, q.original_id) for q in scene.questions] == [
        ("ladder_Q1", "Q1"),
        ("Q2", "Q2"),
        ("ladder_Q1_2", "Q1"),
        ("ladder_traj_BTE", "traj_BTE"),
        ("dormant_Q1", "Q1"),
    ]
    assert scene.trajectories[0].question_id == "dormant_Q1"


@pytest.mark.parametrize(
    ("fields", "category"),
    [
        ({"id": "NI1", "category": "cai", "question_type": "SC"}, "CaI"),
        ({"id": "Q1", "question_type": "DQ-Binary"}, "DQ"),
        ({"id": "D0_CR_1"}, "CR"),
        ({"id": "NI1a"}, "NI"),
        ({"id": "CA1"}, "CA"),
        ({"id": "TWC2"}, "TWC"),
        ({"id": "Q1"}, None),
        ({"id": "Q1", "question_type": "Q"}, None),
        ({"id": "Q1", "category": "Weather"}, "Weather"),
    ],
)
def test_categories_are_codes_not_leftovers_of_ids(fields, category):
    assert category_of(fields) == category


@pytest.mark.parametrize(
    ("wording", "is_open"),
    [
        ("Take away the van and the sign. Which of the two mattered?", True),
        ("Would you carry on, or would the van stop you?", True),
        ("If the van left, what would you do?", True),
        ("Is it the van, the sign or both?", True),
        ("Would you need to change your speed or steering?", False),
        ("Is the van, which is parked, why you brake?", False),
        ("When the light changes, would you go or not?", False),
        ("What if the van left? Would you speed up?", False),
        ("If the van stops or is turning, would you brake?", False),
    ],
)
def test_either_or_wording(wording, is_open):
    assert reads_as_open(wording) == is_open


def path(frame, *times_s, **fields):
    return {"frame": frame, "waypoints": [{"t": t_s, "x": "2", "y": 0} for t_s in times_s], **fields}


def test_trajectories_keep_their_stated_frame(tmp_path):
    scene = read(
        tmp_path,
        question(
            "a",
            rung=3,
            alternate_trajectory=path("T=0", 9),
            meta={"alternate_trajectory": path("t = 0 s", 1, 0.5, rung=2)},
        ),
        question(
            "b", rung=3, alternate_trajectory=path("T=−1.5", -1.5, -1, 0), meta={"alternate_trajectory": None}
        ),
        question("c", alternate_trajectory=path("world", 1)),
        question("d", alternate_trajectory=path("T=0", 1, 1)),
        question("e", alternate_trajectory=path("T=0", 0)),
    )
    assert [(t.question_id, t.frame, t.rung, [p.t_s for p in t.waypoints]) for t in scene.trajectories] == [
        ("a", "T=0", 2, [0.5, 1]),
        ("b", "T=-1.5", 3, [0, 0.5, 1.5]),
    ]
    assert (len(scene.questions), len(messages(scene, "error"))) == (5, 3)
