"""The one reader of answers. It finds every claim that a response makes, and takes the one that stands."""

import re
from collections.abc import Sequence
from itertools import pairwise

from drivebench_pipeline.domain.questions import LETTERS, AnswerFormat
from drivebench_pipeline.evaluation.reading.claims import REFUSAL, WINDOW, Claim, Force, claim_at
from drivebench_pipeline.evaluation.reading.marks import MARK, mark_binary, mark_options, option_named_in_part
from drivebench_pipeline.evaluation.reading.markup import without_markup
from drivebench_pipeline.evaluation.reading.text import spoken_and_thought

Placed = tuple[int, Claim]
"""A claim with its position in the marked text."""

_USUAL_OPTIONS = ("",) * 4
_RETRACTION = (
    r"correction\b|scratch that|i was wrong|my mistake|i made (?:a mistake|an error)|i take (?:that|it) back"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))|i(?:'ve)? changed my mind|wait,? no\b"
)
_SECOND_THOUGHT = re.compile(
    rf"(?:^|(?<=[.!?,;:()–—-])|(?<=\bbut)|(?<=\bno)|(?<={MARK})) ?(?:(?P<retraction>{_RETRACTION})"
    r"|wait(?= ?[,.!:–—-]| no\b| actually)|actually\b|hold on|sorry\b|i mean|let me (?:re\w+|correct)|edit:|update:"
    r"|(?:up)?on (?:a )?(?:second|closer|further|reflection)|looking (?:again|closer|more closely)|after re\w+)",
    re.IGNORECASE | re.MULTILINE,
)
_OTHER_OPTIONS = re.compile(r"\b(?:other|others|remaining|why not|the rest|ruled? out)\b", re.IGNORECASE)
_NEW_QUESTION = re.compile(r"\?|^(?:question|q|user|human) ?\d*:", re.IGNORECASE | re.MULTILINE)
_PHRASE = re.compile(
    r"(?:(?:the )?(?:final |correct )?answer(?: is|:) )?([^.,;:!?\n]{1,200})\.?", re.IGNORECASE
)
_SHORTEST_RETHINK = 30


def read_answer(
    response: str,
    answer_format: AnswerFormat,
    options: Sequence[str] | None = None,
    *,
    ending: str | None = None,
) -> str | None:
    """`Yes`, `No` or a letter; None unless the response gives exactly one answer. Options may carry their
    letters. A reply whose `ending` is `refused` or `truncated` has to state its answer outright.
    """
    spoken, thought = spoken_and_thought(response)
    texts = [
        re.sub(rf"^\(?{letter}[).:] ", "", text)
        for letter, text in zip(LETTERS, options or _USUAL_OPTIONS, strict=False)
    ]
    texts = [without_markup(spoken_and_thought(text)[0]) for text in texts]
    unfinished = ending in {"refused", "truncated"}
    for part, weakest in (
        (spoken, Force.CONCLUDED if unfinished else Force.IMPLIED),
        (thought, Force.CHOSEN),
    ):
        plain = without_markup(part)
        text = mark_binary(plain) if answer_format == "binary" else mark_options(plain, texts)
        claims = _claims(text)
        opening = _plain_opening(claims, ending) if part is spoken else []
        if standing := [
            *opening,
            *(placed for placed in claims[len(opening) :] if placed[1].force >= weakest),
        ]:
            choice = _decide(text, standing, claims, unfinished=unfinished)
        elif answer_format == "mcq" and weakest == Force.IMPLIED and (phrase := _PHRASE.fullmatch(plain)):
            choice = option_named_in_part(phrase[1], texts)
        else:
            continue
        return None if choice is None else (("Yes", "No") if answer_format == "binary" else LETTERS)[choice]
    return None


def _claims(text: str) -> list[Placed]:
    """Every claim and denial, without the items of lists that only go through the options."""
    found = [
        (at, claim_at(text[max(at - WINDOW, 0) : at], text[at], text[at + 1 : at + 1 + WINDOW]))
        for at in (mark.start() for mark in re.finditer(MARK, text))
    ]
    listed = set()
    items = [(at, claim) for at, claim in found if claim.is_item and claim.choice is not None]
    for (at, item), (next_at, following) in pairwise(items):
        if (following.choice or 0) > (item.choice or 0):
            listed.add(next_at)
            if not (item.is_bare and following.denied) and not _OTHER_OPTIONS.search(text, at, next_at):
                listed.add(at)
    several_questions = text.count("?") > 1
    return [
        (at, claim)
        for at, claim in found
        if claim.denied
        or claim.force == Force.CHOSEN
        or (claim.force and at not in listed and not (claim.answers_question and several_questions))
    ]


def _plain_opening(claims: Sequence[Placed], ending: str | None) -> list[Placed]:
    """A response that opens with its answer has stated it, however it ends. The `No` of a refusal has not, nor
    has an `A)` that may begin a list.
    """
    if not claims or claims[0][0] > 1 or claims[0][1].force != Force.STATED:
        return []
    claim = claims[0][1]
    doubtful = ending == "refused" or (ending == "truncated" and claim.is_item and claim.choice == 0)
    return [] if doubtful and not claim.is_bare else [claims[0]]


def _decide(text: str, standing: list[Placed], claims: Sequence[Placed], *, unfinished: bool) -> int | None:
    """A correction replaces what came before it; an answer that is then withdrawn is none."""
    cues = list(_SECOND_THOUGHT.finditer(text, standing[0][0]))
    last_plain_at = max((at for at, claim in standing if claim.force >= Force.STATED), default=-1)
    start = max((cue.start() for cue in cues if cue.start() < last_plain_at), default=0)
    standing = [(at, claim) for at, claim in standing if at >= start]
    winner = _strongest(text, standing)
    if winner is None:
        return None
    at, choice = winner[0], winner[1].choice
    if any(claim.denied and claim.choice == choice and other_at > at for other_at, claim in claims):
        return None
    if later_cues := [cue for cue in cues if cue.start() > at]:
        wavers = any(
            other_at > later_cues[0].start() and claim.choice != choice for other_at, claim in standing
        )
        if unfinished or wavers or any(cue["retraction"] for cue in later_cues):
            return None
    return None if winner[1].force == Force.IMPLIED and REFUSAL.search(text) else choice


def _strongest(text: str, standing: Sequence[Placed]) -> Placed | None:
    """The last of the plainest claims. They have to agree, except that a declared answer may be reconsidered."""
    force = max(claim.force for _, claim in standing)
    plainest = [(at, claim) for at, claim in standing if claim.force == force]
    at, last = plainest[-1]
    if rivals := [other_at for other_at, claim in plainest if claim.choice != last.choice]:
        changed_at = next(other_at for other_at, _ in plainest if other_at > rivals[-1])
        between = text[rivals[-1] : changed_at]
        if force < Force.DECLARED or len(between) < _SHORTEST_RETHINK or _NEW_QUESTION.search(between):
            return None
    only_heads_a_sentence = force == Force.STATED and last.is_item and not last.is_bare
    contradicting = Force.IMPLIED if only_heads_a_sentence else Force.CONCLUDED
    contradicted = any(
        other_at > at and claim.force >= contradicting and claim.choice != last.choice
        for other_at, claim in standing
    )
    return None if contradicted and force < Force.FINAL else plainest[-1]
