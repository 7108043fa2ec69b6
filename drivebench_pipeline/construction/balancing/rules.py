"""Choose which of a sample's candidates stay. Nothing outside the sample has a say."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from drivebench_pipeline.construction.balancing.tables import DroppedQuestion, DropReason
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.questions import LETTERS, Question

_CONSPICUOUS = 1.5
_LONE_LETTER = re.compile(rf"(?<![\w'’/&-])[{LETTERS}](?![\w'’/&-])")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:;\n\"“'‘(—–)*-])\s*$")
_PRECEDES_A_NOUN = re.compile(
    r"\s+(?!(?:is|isn't|was|and|or|nor|would|could|does|doesn't|cannot|has|also|only|correctly|wrongly|"
    r"describes|names|blames|claims|says|states|fits|fails|matches|misses|ignores|confuses)(?![\w-]))\S"
)
_NAMES_SOMETHING_ELSE = re.compile(
    r"\b(?:plan|point|lane|exit|gate|zone|class|type|block|car|vehicle|pedestrian)\s+$", re.IGNORECASE
)
_THE_ABOVE = re.compile(r"\bof the above\b", re.IGNORECASE)
_DETAILS: dict[DropReason, str] = {
    "rejected": "A reviewer rejected it.",
    "duplicate": "Another question of its sample reads the same.",
    "telling_options": "One option is over one and a half times as long as any other.",
    "no_counterpart": "No twin, nor other question of its category, is left with the opposite answer.",
}


def balance(
    candidates: Sequence[Question], rejected: Collection[str] = (), *, is_on: bool = True
) -> tuple[list[Question], list[DroppedQuestion]]:
    """Divide one sample's candidates into the benchmark's questions and the dropped ones.

    Even if it is off, those whose id is `rejected` go, and their marked twins with them.
    """
    rules: dict[DropReason, Callable[[list[Question]], Iterable[Question]]] = {
        "rejected": lambda left: (question for question in left if question.question_id in rejected)
    }
    if is_on:
        rules["duplicate"] = _duplicates
        rules["telling_options"] = lambda left: (
            q for q in left if not q.marks and has_a_conspicuous_one(q.option_texts)
        )
    rules["no_counterpart"] = partial(_unmatched, also_unmarked=is_on)
    kept = sorted(candidates, key=lambda q: (stable_int(q.sample_key, q.question), q.question_id))
    dropped = []
    for reason, rule in rules.items():
        gone = {question.question_id for question in rule(kept)}
        dropped += [_dropped(question, reason) for question in kept if question.question_id in gone]
        kept = [question for question in kept if question.question_id not in gone]
    members = Counter(question.pair_id for question in kept)
    kept = [q if members[q.pair_id] > 1 else q.model_copy(update={"pair_id": None}) for q in kept]
    return sorted(map(shuffled, kept) if is_on else kept, key=lambda q: q.question_id), dropped


def shuffled(question: Question) -> Question:
    """Put a question's options in an order that follows from the sample and the words alone.

    Lettered boxes are dealt already, and stay as they are.
    """
    if not question.options or question.marks:
        return question
    texts = [_THE_ABOVE.sub("of these", text) for text in question.option_texts]
    seed = question.sample_key, question.question
    order = sorted(range(len(texts)), key=lambda old: stable_int(seed, texts[old]))
    moved = {LETTERS[old]: LETTERS[new] for new, old in enumerate(order)}
    tags = question.option_tags
    return question.model_copy(
        update={
            "options": [f"{LETTERS[new]}) {relettered(texts[old], moved)}" for new, old in enumerate(order)],
            "option_tags": [tags[old] for old in order] if tags and len(tags) == len(order) else None,
            "correct_answer": moved[question.correct_answer],
            "accepted_answers": sorted(moved[answer] for answer in question.accepted_answers),
            "reasoning": relettered(question.reasoning, moved),
        }
    )


def relettered(text: str, moved: Mapping[str, str]) -> str:
    """Replace the options' letters in a text with their new ones. The article "A" stays."""

    def new_letter(found: re.Match[str]) -> str:
        letter, before = found[0], text[: found.start()]
        is_article = (
            letter == "A" and _OPENS_A_SENTENCE.search(before) and _PRECEDES_A_NOUN.match(text, found.end())
        )
        return letter if is_article or _NAMES_SOMETHING_ELSE.search(before) else moved.get(letter, letter)

    return _LONE_LETTER.sub(new_letter, text)


def has_a_conspicuous_one(options: Iterable[str]) -> bool:
    """Whether one option, right or wrong, is far longer than the rest.

    If only right ones counted, the long options that were left would all be wrong.
    """
    lengths = sorted(map(len, options))
    return len(lengths) > 1 and lengths[-1] > _CONSPICUOUS * lengths[-2]


def _duplicates(questions: list[Question]) -> Iterator[Question]:
    """Of questions that read the same, all but one; that one too if their keys disagree."""
    for same in _grouped(questions, _wording):
        keys = {question.answer_text for question in same}
        yield from same[1:] if len(keys) == 1 else same


def _unmatched(questions: list[Question], *, also_unmarked: bool) -> Iterator[Question]:
    """Marked questions without their twin, and the others left once each Yes has a No in its category.

    Written pairs are matched first.
    """
    binary = [question for question in questions if question.answer_format == "binary"]
    for twins in _grouped((question for question in binary if question.marks), _pair):
        yield from _surplus(twins)
    for category in _grouped((q for q in binary if also_unmarked and not q.marks), lambda q: q.category):
        pairs = _grouped(category, _pair)
        yield from _surplus([question for pair in pairs for question in _surplus(pair)])


def _surplus(questions: list[Question]) -> list[Question]:
    yes, no = ([q for q in questions if q.correct_answer == answer] for answer in ("Yes", "No"))
    return yes[len(no) :] + no[len(yes) :]


def _pair(question: Question) -> Hashable:
    return question.pair_id or ("single", question.question_id)


def _wording(question: Question) -> Hashable:
    question = question.in_words()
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
