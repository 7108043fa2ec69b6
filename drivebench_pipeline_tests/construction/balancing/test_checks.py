import random

import pytest

from drivebench_pipeline.construction.balancing.checks import benchmark_checks
from drivebench_pipeline.domain.questions import box_option
from drivebench_pipeline_tests.construction.balancing.made import question
from drivebench_pipeline_tests.support.twins import mark, twins

NOUNS = ["car", "bus", "van", "cyclist", "truck", "walker"]


def made(n, seed=0):
    """Fair questions, of which every fourth has options."""
    rng = random.Random(seed)
    for number in range(n):
        options = rng.sample(NOUNS, 4) if number % 4 == 0 else None
        yield question(
            number,
            rng.choice("ABCD" if options else ["Yes", "No"]),
            options=options,
            scene_id=f"scene-{number // 8}",
            category=rng.choice(["CR", "SC", "NI"]),
            question=f"Does the {rng.choice(NOUNS)} matter?",
        )


def checked(*arguments):
    return {check.name: check for check in benchmark_checks(*arguments)}


def with_key_option(q, change):
    return q.model_copy(update={"options": [change(o) if o[0] == q.correct_answer else o for o in q.options]})


def test_a_large_fair_set_passes():
    checks = checked(list(made(1600)))
    assert [checks[name].passed for name in ("constant_answer", "text_classifier", "text_trees")] == [
        True
    ] * 3
    assert checks["text_classifier"].chance == 0.4375


@pytest.mark.parametrize("seed", range(4))
def test_a_small_fair_set_is_too_small_to_tell_in_any_order(seed):
    questions = list(made(120, seed))
    checks = benchmark_checks(questions)
    assert all(check.passed is None and "Too few questions to tell" in check.detail for check in checks)
    assert checks == benchmark_checks(questions[::-1])


@pytest.mark.parametrize("n", [0, 1, 9])
def test_next_to_nothing_can_be_checked(n):
    assert {check.passed for check in benchmark_checks(list(made(n)))} == {None}


def test_luck_adds_no_more_than_is_left_to_gain():
    detail = checked([question(0, "A", options=["one", "two", "three", "four"])])["longest_option"].detail
    assert "on 1 question," in detail and "can add 75.0 points" in detail


def test_a_word_planted_in_half_of_the_yes_questions_is_found():
    leaky = [
        q.model_copy(update={"question": f"Clearly, {q.question}"})
        if q.correct_answer == "Yes" and n % 2
        else q
        for n, q in enumerate(made(400))
    ]
    checks = checked(leaky)
    assert (checks["text_classifier"].passed, checks["text_classifier"].blocking) == (False, True)
    assert checks["constant_answer"].passed is None


def test_a_word_or_a_length_that_marks_the_key_is_found():
    with_options = [q for q in made(400) if q.options]
    assert checked([with_key_option(q, str.title) for q in with_options])["longest_option"].passed is None
    checks = checked([with_key_option(q, lambda option: f"{option} in the way") for q in with_options])
    assert [(checks[name].value, checks[name].passed) for name in ("longest_option", "text_classifier")] == [
        (1, False)
    ] * 2


def test_what_is_only_true_of_one_scene_is_not_learnt():
    """Within a scene the text tells all; across scenes, nothing."""
    questions = [
        question(n, ("Yes", "No")[n // 10 % 2], scene_id=str(n // 10), question=chr(0x4E00 + n // 10) * 3)
        for n in range(300)
    ]
    assert checked(questions)["text_classifier"].value < 0.55


def test_the_published_answer_counts_are_flagged_as_28_points_above_chance():
    counts = {"No": 4707, "Yes": 1365, "A": 676, "B": 241, "C": 125, "D": 171}
    one_of = {key: question(0, key, options=NOUNS[:4] if len(key) == 1 else None) for key in counts}
    check = checked([one_of[key] for key, count in counts.items() for _ in range(count)])["constant_answer"]
    assert (round(check.value, 3), round(check.chance, 3), check.passed) == (0.739, 0.458, False)


def test_losing_most_candidates_or_a_rung_is_reported_without_blocking():
    candidates = [question(n, "Yes", rung=n % 4) for n in range(8)]
    checks = checked(candidates[:3], [candidate.rung for candidate in candidates])
    assert [(c.value, c.passed, c.blocking) for c in (checks["share_kept"], checks["rungs_kept"])] == [
        (3 / 8, False, False),
        (3 / 4, False, False),
    ]
    assert "5 dropped" in checks["share_kept"].detail and "rung 3" in checks["rungs_kept"].detail


def test_classifiers_learn_from_the_same_part_of_a_large_set_and_the_rest_counts_all(monkeypatch):
    monkeypatch.setattr("drivebench_pipeline.construction.balancing.checks._MOST_TO_LEARN", 80)
    checks = checked(made(200))
    assert (checks["text_classifier"].n, checks["constant_answer"].n) == (80, 200)
    assert checks == checked(reversed(list(made(200))))


def lettered(n_scenes, seed):
    rng = random.Random(seed)
    for number in range(n_scenes):
        yield question(
            99,
            rng.choice("ABC"),
            options=[box_option(letter) for letter in "ABC"],
            scene_id=f"nuscenes-scene-{number:04d}",
            question="Which slows you?",
            question_in_words="Which slows you?",
            marks=[mark(f"car_{letter}", across=rng.uniform(0.1, 0.9), tag=letter) for letter in "ABC"],
        )


def test_exact_twins_pass_however_few_while_words_and_places_only_inform():
    checks = checked(twins(6))
    blocking = [checks[name] for name in ("constant_answer", "text_classifier", "text_trees")]
    assert [(check.value, check.passed, check.blocking) for check in blocking] == [(0.5, True, True)] * 3
    informing = [
        checks[name] for name in ("text_classifier_in_words", "text_trees_in_words", "position_only")
    ]
    assert [(check.value, check.passed, check.blocking) for check in informing] == [(1, False, False)] * 3


@pytest.mark.parametrize("seed", range(3))
def test_a_few_lucky_letters_among_twins_fail_nothing(seed):
    checks = benchmark_checks([*twins(5, telling=0.5, seed=seed), *lettered(5, seed)])
    assert [check.name for check in checks if check.blocking and check.passed is False] == []


def test_a_category_that_follows_from_the_key_is_no_leak_since_no_model_sees_it():
    questions = [q.model_copy(update={"category": f"only-{q.correct_answer}"}) for q in lettered(60, 0)]
    assert [check.name for check in benchmark_checks(questions) if check.passed is False] == []


def test_the_forest_blocks_marked_questions_whose_words_tell_in_combination():
    def worded(n, q):
        is_negated = n // 2 % 2
        noun = "car" if (q.correct_answer == "Yes") != is_negated else "bus"
        return q.model_copy(update={"question": f"{'Not' if is_negated else 'So'} that is the big {noun}?"})

    forest = checked([worded(n, q) for n, q in enumerate(twins(10))])["text_trees"]
    assert (forest.value, forest.passed, forest.blocking) == (1, False, True)


def test_unmarked_questions_beside_marked_ones_get_an_advisory_forest_of_their_own():
    checks = checked([*twins(5), *made(9)])
    assert (checks["text_trees"].n, checks["text_trees_unmarked"].blocking) == (40, False)
    assert "position_only" not in checked(made(9))


def test_position_only_learns_nothing_from_the_recording_that_it_answers_on():
    """The middle means Yes in one recording and No in the other."""
    flipped = [q.model_copy(update={"scene_id": f"other-{q.scene_id}"}) for q in twins(5, telling=0)]
    questions = [*twins(5), *flipped]
    recordings = {q.scene_id: q.scene_id.partition("-")[0] for q in questions}
    assert checked(questions, (), recordings)["position_only"].value == 0
    assert checked(twins(5), (), recordings)["position_only"].value == 1


def test_position_only_sees_no_class_or_distance():
    def centred(q):
        return q.model_copy(update={"marks": [q.marks[0].model_copy(update={"box": [0.4, 0.4, 0.6, 0.6]})]})

    assert checked(map(centred, twins(6)))["position_only"].value == 0.5
