"""The one reader of answers. It finds every claim that a response makes, and takes the one that stands."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from drivebench_pipeline.domain.questions import LETTERS, AnswerFormat
from drivebench_pipeline.evaluation.parsing import claims as phrases
from drivebench_pipeline.evaluation.parsing.choices import (
    MARK,
    labels_of,
    mark_binary,
    mark_options,
    option_named_in_part,
    option_texts,
)
from drivebench_pipeline.evaluation.parsing.claims import WINDOW, ChoiceClaim, Force, claim_at
from drivebench_pipeline.evaluation.parsing.text import spoken_and_thought, without_markup

VERSION = 2
"""Raise it when the same response would be read as another answer or trajectory."""
_CUE = re.compile(
    rf"(?:(?<=[\n.!?,;:()–—-])|(?<=\bbut)|(?<=\bno)|(?<={MARK})) ?(?P<words>{phrases.SECOND_THOUGHT.pattern})"
)
_CUE_REACH = 20
"""Within so many characters of "actually", a passing "yes" is a correction."""
_SHORTEST_RETHINK = 30
"""Two declared answers with fewer characters between them are a list, not a rethink."""
_MOST_RETHINKS = 2


class _Placed(NamedTuple):
    at: int
    claim: ChoiceClaim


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
    enough = Force.CONCLUDED if unfinished else _weakest_claim(texts)
    for part, weakest in ((spoken, enough), (thought, Force.CHOSEN)):
        if not part:
            continue
        plain = without_markup(part)
        text = (mark_options(plain, texts) if texts else mark_binary(plain)).lower()
        mentions = _mentions(text)
        claims = _claims(text, mentions)
        standing = [placed for placed in claims if placed.claim.force >= weakest]
        if weakest == Force.CONCLUDED and claims and _opens_plainly(claims[0], ending):
            standing.insert(0, claims[0])
        if standing:
            choice = _decide(text, standing, mentions, unfinished=unfinished)
            return None if choice is None else choices[choice]
        if texts and weakest < Force.CONCLUDED and (choice := option_named_in_part(plain, texts)) is not None:
            return choices[choice]
    return None


def _weakest_claim(options: Sequence[str]) -> Force:
    """With options such as "Box B", "the van is B" only says which is which. And if "Box B" stands under
    another letter, a "B" in prose could be either.
    """
    if not (labels := labels_of(options)):
        return Force.NAMED
    return Force.IMPLIED if all(letter == own for letter, own in labels.items()) else Force.STATED


def _mentions(text: str) -> list[_Placed]:
    return [
        _Placed(at, claim_at(text[max(at - WINDOW, 0) : at], text[at], text[at + 1 : at + 1 + WINDOW]))
        for at in (mark.start() for mark in re.finditer(MARK, text))
    ]


def _claims(text: str, found: Sequence[_Placed]) -> list[_Placed]:
    """The mentions that claim something, without the items of lists that only go through the options."""
    listed = _listed(text, [placed for placed in found if placed.claim.is_item])
    several_questions = text.count("?") > 1
    return [
        _Placed(at, claim)
        for at, claim in found
        if claim.force == Force.CHOSEN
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
    text: str, standing: Sequence[_Placed], mentions: Sequence[_Placed], *, unfinished: bool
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
    if any(at > winner.at and claim.denied and claim.choice == choice for at, claim in mentions):
        return None
    if later := [cue for cue in cues if cue.start() > winner.at]:
        wavers = any(at > later[0].start() and claim.choice != choice for at, claim in standing)
        if unfinished or wavers or any(phrases.RETRACTION.match(cue["words"]) for cue in later):
            return None
    return choice if winner.claim.force > Force.IMPLIED or _stands_alone(text, winner, mentions) else None


def _stands_alone(text: str, winner: _Placed, mentions: Sequence[_Placed]) -> bool:
    """Prose gives an answer only if it leaves no other choice open, and takes no turn afterwards."""
    claim = winner.claim
    if phrases.REFUSAL.search(text) or phrases.TURNS.search(text, winner.at):
        return False
    first_at, first = next(placed for placed in mentions if placed.claim.force)
    opens = first.choice == claim.choice and not phrases.SENTENCE_END.search(text, 0, first_at)
    concludes = claim.sums_up and _is_in_last_sentence(text, winner.at)
    rivals = [placed for placed in mentions if placed.claim.choice != claim.choice]
    if opens and first.has_label and all(at > first_at and not rival.force for at, rival in rivals):
        return True
    if claim.force == Force.IMPLIED:
        return all(rival.is_set_aside or (concludes and at < winner.at) for at, rival in rivals)
    return (opens or concludes) and not (rivals or phrases.REJECTED.search(text, first_at))


def _is_in_last_sentence(text: str, at: int) -> bool:
    end = phrases.SENTENCE_END.search(text, at)
    return end is None or end.end() == len(text)


def _strongest(text: str, standing: Sequence[_Placed]) -> _Placed | None:
    """The last of the plainest claims. They must agree, though a declared answer may be reconsidered."""
    force = max(claim.force for _, claim in standing)
    plainest = [placed for placed in standing if placed.claim.force == force]
    last = plainest[-1]
    rivals = [placed for placed in plainest if placed.claim.choice != last.claim.choice]
    if rivals and not (force >= Force.DECLARED and _is_rethought(text, rivals[-1], plainest)):
        return None
    others = [placed for placed in standing if placed.claim.choice != last.claim.choice]
    if last.claim.is_described and any(c.force >= Force.CONCLUDED and not c.is_described for _, c in others):
        return None
    only_heads_a_sentence = force == Force.STATED and not last.claim.is_bare and last.claim.is_item
    contradicted = any(
        claim.force >= Force.CONCLUDED
        or only_heads_a_sentence
        or (claim.force >= Force.IMPLIED and force < Force.CHOSEN and _is_in_last_sentence(text, at))
        for at, claim in others
        if at > last.at
    )
    return None if contradicted and force < Force.FINAL else last


def _is_rethought(text: str, rival: _Placed, plainest: Sequence[_Placed]) -> bool:
    """Whether a declared answer gave way to the next one, rather than began a list or another question."""
    between = text[rival.at : next(at for at, _ in plainest if at > rival.at)]
    is_apart = len(between) >= _SHORTEST_RETHINK or rival.claim.choice is None
    goes_round = len({claim.choice for _, claim in plainest}) > _MOST_RETHINKS + 1
    return is_apart and not goes_round and not phrases.NEW_QUESTION.search(between)
