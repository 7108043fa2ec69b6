"""The one reader of answers. It finds every claim that a response makes, and takes the one that stands."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from drivebench_pipeline.domain.questions import LETTERS, AnswerFormat
from drivebench_pipeline.evaluation.reading import phrases
from drivebench_pipeline.evaluation.reading.claims import WINDOW, Claim, Force, claim_at
from drivebench_pipeline.evaluation.reading.marks import MARK, mark_binary, mark_options
from drivebench_pipeline.evaluation.reading.markup import without_markup
from drivebench_pipeline.evaluation.reading.options import option_named_in_part, option_texts
from drivebench_pipeline.evaluation.reading.text import spoken_and_thought

VERSION = 2
"""Raise it when the same response would be read as another answer or trajectory."""
_CUE = re.compile(
    rf"(?:(?<=[\n.!?,;:()–—-])|(?<=\bbut)|(?<=\bno)|(?<={MARK})) ?(?P<words>{phrases.SECOND_THOUGHT.pattern})"
)
_CUE_REACH = 20
"""Within so many characters of "actually", a passing "yes" is a correction."""
_SHORTEST_RETHINK = 30
"""Two declared answers with fewer characters between them are a list, not a rethink."""


class _Placed(NamedTuple):
    at: int
    claim: Claim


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
    texts = [] if answer_format == "binary" else option_texts(options)
    choices = LETTERS if texts else ("Yes", "No")
    unfinished = ending in {"refused", "truncated"}
    for part, weakest in (
        (spoken, Force.CONCLUDED if unfinished else Force.IMPLIED),
        (thought, Force.CHOSEN),
    ):
        if not part:
            continue
        plain = without_markup(part)
        text = (mark_options(plain, texts) if texts else mark_binary(plain)).lower()
        claims = _claims(text)
        standing = [placed for placed in claims if placed.claim.force >= weakest]
        if weakest == Force.CONCLUDED and claims and _opens_plainly(claims[0], ending):
            standing.insert(0, claims[0])
        if standing:
            choice = _decide(text, standing, claims, unfinished=unfinished)
            return None if choice is None else choices[choice]
        if texts and weakest == Force.IMPLIED and (choice := option_named_in_part(plain, texts)) is not None:
            return choices[choice]
    return None


def _claims(text: str) -> list[_Placed]:
    """Every claim and denial, without the items of lists that only go through the options."""
    found = [
        _Placed(at, claim_at(text[max(at - WINDOW, 0) : at], text[at], text[at + 1 : at + 1 + WINDOW]))
        for at in (mark.start() for mark in re.finditer(MARK, text))
    ]
    listed = _listed(text, [placed for placed in found if placed.claim.is_item])
    several_questions = text.count("?") > 1
    return [
        _Placed(at, claim)
        for at, claim in found
        if claim.denied
        or claim.force == Force.CHOSEN
        or (claim.force and at not in listed and not (claim.answers_question and several_questions))
    ]


def _listed(text: str, items: Sequence[_Placed]) -> set[int]:
    """Items in the options' order are a list, except for one that is set against the others."""
    listed = set()
    for (at, item), (next_at, following) in pairwise(items):
        if item.choice is not None and following.choice is not None and following.choice > item.choice:
            listed.add(next_at)
            if not (item.is_bare and following.denied) and not phrases.OTHER_OPTIONS.search(
                text, at, next_at
            ):
                listed.add(at)
    return listed


def _opens_plainly(first: _Placed, ending: str | None) -> bool:
    """A response that opens with its answer has stated it, however it ends. The `No` of a refusal has not,
    nor has an `A)` that may begin a list.
    """
    claim = first.claim
    doubtful = ending == "refused" or (claim.is_item and claim.choice == 0)
    return first.at <= 1 and claim.force == Force.STATED and (claim.is_bare or not doubtful)


def _decide(
    text: str, standing: Sequence[_Placed], claims: Sequence[_Placed], *, unfinished: bool
) -> int | None:
    """A correction replaces what came before it; an answer that is then withdrawn is none."""
    cues = list(_CUE.finditer(text, standing[0].at))
    on_cue = {cue.end() + offset for cue in cues for offset in range(_CUE_REACH)}
    plain = (
        at
        for at, c in standing
        if c.force >= (Force.STATED if c.is_bare or at in on_cue else Force.CONCLUDED)
    )
    last_plain_at = max(plain, default=-1)
    start = max((cue.start() for cue in cues if cue.start() < last_plain_at), default=0)
    standing = [placed for placed in standing if placed.at >= start]
    winner = _strongest(text, standing)
    if winner is None:
        return None
    choice = winner.claim.choice
    if any(at > winner.at and claim.denied and claim.choice == choice for at, claim in claims):
        return None
    if later := [cue for cue in cues if cue.start() > winner.at]:
        wavers = any(at > later[0].start() and claim.choice != choice for at, claim in standing)
        if unfinished or wavers or any(phrases.RETRACTION.match(cue["words"]) for cue in later):
            return None
    return None if winner.claim.force == Force.IMPLIED and phrases.REFUSAL.search(text) else choice


def _strongest(text: str, standing: Sequence[_Placed]) -> _Placed | None:
    """The last of the plainest claims. They must agree, though a declared answer may be reconsidered."""
    force = max(claim.force for _, claim in standing)
    plainest = [placed for placed in standing if placed.claim.force == force]
    last = plainest[-1]
    if rivals_at := [at for at, claim in plainest if claim.choice != last.claim.choice]:
        between = text[rivals_at[-1] : next(at for at, _ in plainest if at > rivals_at[-1])]
        if force < Force.DECLARED or len(between) < _SHORTEST_RETHINK or phrases.NEW_QUESTION.search(between):
            return None
    only_heads_a_sentence = force == Force.STATED and last.claim.is_item and not last.claim.is_bare
    enough = Force.IMPLIED if only_heads_a_sentence else Force.CONCLUDED
    contradicted = any(
        at > last.at and c.force >= enough and c.choice != last.claim.choice for at, c in standing
    )
    return None if contradicted and force < Force.FINAL else last
