"""Options in an order that says nothing about the key."""

import re
from collections.abc import Iterable, Mapping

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


def shuffled(question: Question) -> Question:
    """In an order that depends on the sample and the words, but not on the order given or on the key.
    Lettered boxes are dealt already.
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
    """With the options' new letters. The article "A" stays."""

    def new_letter(found: re.Match[str]) -> str:
        letter, before = found[0], text[: found.start()]
        is_article = (
            letter == "A" and _OPENS_A_SENTENCE.search(before) and _PRECEDES_A_NOUN.match(text, found.end())
        )
        return letter if is_article or _NAMES_SOMETHING_ELSE.search(before) else moved.get(letter, letter)

    return _LONE_LETTER.sub(new_letter, text)


def has_a_conspicuous_one(options: Iterable[str]) -> bool:
    """Whether one is far longer than the rest. Right or wrong: else the long ones left would all be wrong."""
    lengths = sorted(map(len, options))
    return len(lengths) > 1 and lengths[-1] > _CONSPICUOUS * lengths[-2]
