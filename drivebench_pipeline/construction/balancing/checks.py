"""Whether a benchmark can be answered without looking, and what balancing cost."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from drivebench_pipeline.construction.balancing import classifiers
from drivebench_pipeline.construction.balancing.classifiers import FEWEST_QUESTIONS, position_verdicts
from drivebench_pipeline.construction.balancing.tables import BenchmarkCheck
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import QuestionKey
from drivebench_pipeline.domain.text import counted

_TOLERANCE = 0.03
"""How far above chance a blind strategy may score."""
_LEAST_SHARE_KEPT = 0.5
KEPT_CHECKS = ("share_kept", "rungs_kept")
POSITION_ONLY = "position_only"
_DEVIATIONS, _QUANTILE = 2.58, 0.995
"""A fair set exceeds either by luck once in two hundred."""
_TELLING_DEVIATION = _TOLERANCE / 2
"""A set passes only if it is large enough to have shown a leak: about 1,100 without twins."""
_FEWEST_TO_LEARN, _FEWEST_FOR_TREES, _MOST_TO_LEARN = 40, 500, 10_000
_DRAWS = 2000
_WHO = {
    "constant_answer": "The best constant answer per type of question",
    "longest_option": "The longest option",
    "text_classifier": "A linear classifier of the text",
    "text_trees": "A random forest over the text",
    "text_trees_unmarked": "A random forest over the text of the questions without marks",
    "text_classifier_in_words": "A linear classifier of the wording in words",
    "text_trees_in_words": "A random forest over the wording in words",
    POSITION_ONLY: "A classifier of each mark's camera, place and size",
}


def benchmark_checks(
    questions: Iterable[Question],
    candidate_rungs: Sequence[int | None] = (),
    recordings: Mapping[str, str] | None = None,
    solved_by_position: Mapping[QuestionKey, bool] | None = None,
) -> list[BenchmarkCheck]:
    """Try each blind strategy on the questions, whose order does not matter.

    `candidate_rungs` adds the checks on what was kept. `recordings` names the one that each scene was cut
    from. `solved_by_position` saves learning the marks' places again, where that has been done.
    """
    keyed: list[_Digest] = []
    choices: dict[tuple[str, ...], tuple[str, ...]] = {}

    def note(q: Question) -> _Digest:
        longest = classifiers.share_right(q, [len(text) for text in q.option_texts]) if q.options else None
        place = stable_int(q.scene_id), q.question_key, q.question
        offered = choices.setdefault(tuple(q.choices), tuple(q.choices))
        text = hash((q.sample_key, q.preamble, q.spatial_context, q.question, *(q.options or ())))
        keyed.append(_Digest(place, classifiers.type_of(q), q.rung, offered, q.correct_answer, longest, text))
        return keyed[-1]

    first = heapq.nsmallest(_MOST_TO_LEARN, ((note(q), q) for q in questions), key=lambda pair: pair[0].place)
    keyed.sort(key=lambda question: question.place)
    with_options = [question for question in keyed if question.longest_is_right is not None]
    marked = [(key, question) for key, question in first if question.marks]
    unmarked = [(key, question) for key, question in first if not question.marks]
    checks = [
        _constant_answer(keyed),
        _from_hits("longest_option", with_options, np.array([q.longest_is_right for q in with_options])),
        _learnt("text_classifier", first, classifiers.linear, _FEWEST_TO_LEARN),
    ]
    if marked:
        if solved_by_position is None:
            solved_by_position = position_verdicts([question for _, question in marked], recordings or {})
        checks += [*_of_marked(marked), _advisory(_position_only(keyed, len(marked), solved_by_position))]
    if unmarked or not marked:
        # A forest also finds what common sense suggests, of which no description of real roads is free.
        name = "text_trees_unmarked" if marked else "text_trees"
        checks.append(_advisory(_learnt(name, unmarked, classifiers.trees, _FEWEST_FOR_TREES)))
    return checks + _kept(keyed, candidate_rungs) if candidate_rungs else checks


class _Digest(NamedTuple):
    """What is kept of every question, since a large benchmark's texts would not fit in memory."""

    place: tuple[int, tuple[str, str, str], str]
    type: str
    rung: int | None
    choices: tuple[str, ...]
    correct_answer: str
    longest_is_right: float | None
    text: int
    """A hash of all that a model without pictures is told."""


_WithText = tuple[_Digest, Question]


def _of_marked(marked: Sequence[_WithText]) -> list[BenchmarkCheck]:
    """Check marked questions. Their wording must tell nothing; that in words does, and only informs."""
    in_words = [(key._replace(text=row), question.in_words()) for row, (key, question) in enumerate(marked)]
    return [
        _learnt("text_trees", marked, classifiers.trees, _FEWEST_TO_LEARN),
        _advisory(_learnt("text_classifier_in_words", in_words, classifiers.linear, _FEWEST_TO_LEARN)),
        _advisory(_learnt("text_trees_in_words", in_words, classifiers.trees, _FEWEST_TO_LEARN)),
    ]


def _position_only(
    questions: Sequence[_Digest], n_marked: int, solved: Mapping[QuestionKey, bool]
) -> BenchmarkCheck:
    """Check the classifier of marks' places. To it, twins differ, so none is left out of the luck."""
    tried = [q._replace(text=row) for row, q in enumerate(questions) if q.place[1] in solved]
    if not tried:
        return _untried(POSITION_ONLY, n_marked, _too_few(FEWEST_QUESTIONS))
    return _from_hits(POSITION_ONLY, tried, np.array([solved[q.place[1]] for q in tried], dtype=float))


def _advisory(check: BenchmarkCheck) -> BenchmarkCheck:
    return check.model_copy(update={"blocking": False})


def _constant_answer(questions: Sequence[_Digest]) -> BenchmarkCheck:
    """Check the best constant answer. Hindsight flatters it, so it is compared with fair random sets."""
    if not questions:
        return _untried("constant_answer", 0, "there are no questions")
    groups: defaultdict[tuple[str, tuple[str, ...]], Counter[str]] = defaultdict(Counter)
    for question in questions:
        groups[question.type, question.choices][question.correct_answer] += 1
    draws = np.random.RandomState(0)  # The legacy generator's stream is frozen across versions.
    by_luck = sum(
        draws.multinomial(keys.total(), [1 / len(choices)] * len(choices), _DRAWS).max(axis=1)
        for (_, choices), keys in sorted(groups.items())
    )
    value = sum(max(keys.values()) for keys in groups.values()) / len(questions)
    noise = float(np.quantile(by_luck, _QUANTILE)) / len(questions) - _chances(questions).mean()
    return _verdict("constant_answer", questions, value, noise)


def _learnt(
    name: str, pairs: Sequence[_WithText], learner: classifiers.Learner, fewest: int
) -> BenchmarkCheck:
    questions = [question for _, question in pairs]
    if len(questions) < fewest or len({question.scene_id for question in questions}) < 2:
        return _untried(name, len(questions), _too_few(fewest))
    return _from_hits(name, [keyed for keyed, _ in pairs], classifiers.blind_hits(questions, learner))


def _from_hits(name: str, questions: Sequence[_Digest], hits: Floats) -> BenchmarkCheck:
    """Judge a strategy by its hits. Luck comes by the sample, whose questions share their road users."""
    if not questions:
        return _untried(name, 0, "no question has options")
    gains = hits - _chances(questions)
    _, samples = np.unique(["/".join(question.place[1][:2]) for question in questions], return_inverse=True)
    by_sample = math.hypot(*np.bincount(samples, gains - gains.mean())) / len(questions)
    noise = max(by_sample, _deviation(questions, len(questions)))
    return _verdict(name, questions, float(hits.mean()), _DEVIATIONS * noise)


def _verdict(name: str, questions: Sequence[_Digest], value: float, noise: float) -> BenchmarkCheck:
    chance, n = float(_chances(questions).mean()), len(questions)
    excess = round(value - chance, 9)
    passed: bool | None = None
    finding = f"Too few questions to tell: luck alone can add {100 * min(noise, 1 - chance):.1f} points."
    if excess > max(_TOLERANCE, round(noise, 9)):
        passed = False
        finding = f"That is {100 * excess:.1f} points above it, and luck explains {100 * noise:.1f}."
    elif excess <= _TOLERANCE and _deviation(_left_to_luck(questions), n) <= _TELLING_DEVIATION:
        passed, finding = True, f"That is no more than {100 * _TOLERANCE:.0f} points above it."
    asked = counted(n, "question")
    detail = f"{_WHO[name]} scores {value:.1%} on {asked}, where chance is {chance:.1%}. {finding}"
    return BenchmarkCheck(
        name=name, value=round(value, 9), chance=round(chance, 9), n=n, passed=passed, detail=detail
    )


def _untried(name: str, n: int, why: str) -> BenchmarkCheck:
    detail = f"{_WHO[name]} was not tried. Too few questions to tell: {why}."
    return BenchmarkCheck(name=name, value=None, chance=None, n=n, passed=None, detail=detail)


def _too_few(fewest: int) -> str:
    return f"it takes {fewest} questions from two scenes or more"


def _chances(questions: Sequence[_Digest]) -> Floats:
    return np.array([1 / len(question.choices) for question in questions])


def _deviation(guessed: Sequence[_Digest], n: int) -> float:
    """The standard deviation of an accuracy over `n` questions, of which these are guessed."""
    chances = _chances(guessed)
    return math.sqrt((chances * (1 - chances)).sum()) / n


def _left_to_luck(questions: Sequence[_Digest]) -> list[_Digest]:
    """All but twins in the same words, of which any answer from the text gets exactly half."""
    keys = Counter((question.text, question.correct_answer) for question in questions)
    return [q for q in questions if not keys[q.text, "Yes"] == keys[q.text, "No"] > 0]


def _kept(questions: Sequence[_Digest], candidate_rungs: Sequence[int | None]) -> list[BenchmarkCheck]:
    """Check what balancing kept. A thin benchmark is still a fair one, so this blocks no release."""
    kept, n = len(questions), len(candidate_rungs)
    rungs = {rung for rung in candidate_rungs if rung is not None}
    lost = sorted(rungs - {question.rung for question in questions})
    findings = {
        "share_kept": (
            kept / n,
            kept / n >= _LEAST_SHARE_KEPT,
            f"{kept:,} of {n:,} candidates are kept and {n - kept:,} dropped; `qa_dropped` says why.",
        ),
        "rungs_kept": (
            1 - len(lost) / max(len(rungs), 1),
            not lost,
            f"No question is left on rung {', '.join(map(str, lost))}." if lost else "Every rung is kept.",
        ),
    }
    return [
        BenchmarkCheck(name=name, value=value, chance=None, n=n, passed=passed, blocking=False, detail=detail)
        for name, (value, passed, detail) in findings.items()
    ]
