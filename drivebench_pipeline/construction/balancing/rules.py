"""Which of a sample's candidates stay. Nothing outside the sample has a say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from drivebench_pipeline.construction.balancing.options import has_a_conspicuous_one, shuffled
from drivebench_pipeline.domain.balance import DroppedQuestion, DropReason
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.questions import Question

_GUESSABLE_PER_KEPT = 3
_DETAILS: dict[DropReason, str] = {
    "rejected": "A reviewer rejected it.",
    "duplicate": "Another question of its sample reads the same.",
    "telling_options": "One option is over one and a half times as long as any other.",
    "guessable": "Common sense suggests the answer, so only one in three of its kind is kept.",
    "no_counterpart": "No question of its sample and category is left with the opposite answer.",
}


def balance(
    candidates: Sequence[Question], rejected: Collection[str] = (), *, is_on: bool = True
) -> tuple[list[Question], list[DroppedQuestion]]:
    """One sample's benchmark questions, and the rest. Those whose id is `rejected` go even if it is off."""
    rules: dict[DropReason, Callable[[list[Question]], Iterable[Question]]] = {
        "rejected": lambda left: (question for question in left if question.question_id in rejected)
    }
    if is_on:
        rules["duplicate"] = _duplicates
        rules["telling_options"] = lambda left: (q for q in left if has_a_conspicuous_one(q.option_texts))
        rules["guessable"] = _thinned
        rules["no_counterpart"] = _unmatched
    kept = sorted(candidates, key=lambda q: (stable_int(q.sample_key, q.question), q.question_id))
    dropped = []
    for reason, rule in rules.items():
        gone = {question.question_id for question in rule(kept)}
        dropped += [_dropped(question, reason) for question in kept if question.question_id in gone]
        kept = [question for question in kept if question.question_id not in gone]
    members = Counter(question.pair_id for question in kept)
    kept = [q if members[q.pair_id] > 1 else q.model_copy(update={"pair_id": None}) for q in kept]
    return sorted(map(shuffled, kept) if is_on else kept, key=lambda q: q.question_id), dropped


def _duplicates(questions: list[Question]) -> Iterator[Question]:
    """All but one; and that one too if their keys disagree, since one of them must be wrong."""
    for same in _grouped(questions, _wording):
        keys = {question.answer_text for question in same}
        yield from same[len(keys) == 1 :]


def _thinned(questions: list[Question]) -> list[Question]:
    """A pair stays or goes as one, and the last of a sample stays."""
    pairs = _grouped(questions, _pair)
    draws = [stable_int(pair[0].sample_key, _pair(pair[0])) % _GUESSABLE_PER_KEPT for pair in pairs]
    gone = [pair for pair, draw in zip(pairs, draws, strict=True) if draw and pair[0].is_guessable]
    return [question for pair in gone[len(gone) == len(pairs) :] for question in pair]


def _unmatched(questions: list[Question]) -> Iterator[Question]:
    """What is over once each Yes has a No in its category. Written pairs are matched first."""
    for category in _grouped((q for q in questions if q.answer_format == "binary"), lambda q: q.category):
        pairs = _grouped(category, _pair)
        yield from _surplus([question for pair in pairs for question in _surplus(pair)])


def _surplus(questions: list[Question]) -> list[Question]:
    yes, no = ([q for q in questions if q.correct_answer == answer] for answer in ("Yes", "No"))
    return yes[len(no) :] + no[len(yes) :]


def _pair(question: Question) -> Hashable:
    return question.pair_id or ("single", question.question_id)


def _wording(question: Question) -> Hashable:
    texts = (question.question, question.spatial_context or "", *sorted(question.option_texts))
    return tuple(" ".join(text.casefold().split()) for text in texts)


def _grouped(questions: Iterable[Question], key: Callable[[Question], Hashable]) -> list[list[Question]]:
    groups = defaultdict(list)
    for question in questions:
        groups[key(question)].append(question)
    return list(groups.values())


def _dropped(question: Question, reason: DropReason) -> DroppedQuestion:
    shared = question.model_dump(include={"scene_id", "sample_id", "question_id", "category", "rung"})
    return DroppedQuestion(**shared, reason=reason, detail=_DETAILS[reason])
