"""What the words around a marked choice say about it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from drivebench_pipeline.evaluation.reading import phrases
from drivebench_pipeline.evaluation.reading.marks import DESCRIBED, MARK, VOID, YES_NO, choice_of

WINDOW = 160
"""Characters read on each side of a mark. A fixed window keeps reading linear in a response's length."""
_WORDS_BEFORE_REFUSAL = 4
_WEIGHT = r"\)? ?[-–:=(]? ?(?:p ?= ?)?(?:-?\d*\.\d+|\d+ ?%|[01] ?(?:[,;\n]|$))"


class Force(IntEnum):
    """How plainly a choice is given as the answer."""

    NONE = 0
    NAMED = 1  # "The nearest thing is the bus."
    IMPLIED = 2  # "I slow down because of the bus."
    STATED = 3  # "B", "Yes, it would.", "It is B."
    CONCLUDED = 4  # "…, so B."
    CHOSEN = 5  # "I choose B.", "B is correct."
    DECLARED = 6  # "Answer: B"
    FINAL = 7  # "Final answer: B", and fields, tags and boxes


@dataclass(frozen=True)
class Claim:
    choice: int | None
    force: Force
    denied: bool
    """The choice is called wrong."""
    is_item: bool
    """It heads a sentence, as an item of a list would."""
    is_bare: bool
    """Its sentence ends with it."""
    answers_question: bool
    """It follows a question, which may be the model's own."""
    is_described: bool
    """It is called by its text alone."""
    has_label: bool
    """Its letter is written as a label: "(C)"."""
    is_set_aside: bool
    """Its clause denies it or plays it down."""
    sums_up: bool
    """Its sentence opens as a conclusion does."""


@dataclass(frozen=True)
class _Context:
    before: str
    lead: str
    """The end of `before` that is in the mark's sentence."""
    clause: str
    """The end of `lead` that is in the mark's clause."""
    mark: str
    rest: str
    """The start of `after` that is in the mark's sentence."""
    after: str


@lru_cache(maxsize=4096)
def claim_at(before: str, mark: str, after: str) -> Claim:
    """`before` is empty at the start of the response."""
    lead = phrases.SENTENCE_END.split(before)[-1].lstrip(" ([")
    end = phrases.SENTENCE_END.search(after)
    rest = after[: end.end()].rstrip() if end else after
    clause = lead[start.end() :] if (start := phrases.CLAUSE_START.match(lead)) else lead
    denied = bool(phrases.WRONG.match(rest) or phrases.DENIED.search(lead))
    force = Force.NONE if denied else _force(_Context(before, lead, clause, mark, rest, after))
    answers_question = force == Force.STATED and not lead and before.rstrip(" \n(…)").endswith("?")
    if answers_question and phrases.REASONS_ON.search(after):
        force = Force.NONE
    is_bare = bool(phrases.ENDS.match(rest))
    is_item = not lead and mark not in YES_NO and (is_bare or bool(re.match(r"[):]| [-–—]", rest)))
    is_set_aside = bool(denied or phrases.PASSED_OVER.search(clause) or phrases.BELITTLED.search(rest))
    return Claim(
        choice_of(mark),
        force,
        denied,
        is_item,
        is_bare,
        answers_question,
        is_described=_is_described(mark),
        has_label=rest.startswith(")") and not _is_described(mark),
        is_set_aside=is_set_aside,
        sums_up=bool(phrases.SUMS_UP.match(lead)),
    )


def _is_described(mark: str) -> bool:
    return bool(re.match(DESCRIBED, mark))


def _force(at: _Context) -> Force:
    if re.match(r"\)?\?", at.rest) or _is_one_of_two(at):
        return Force.NONE
    if (labelled := _labelled_force(at)) is not None:
        return labelled
    if _is_weighed(at):
        return Force.NONE
    if phrases.NEGATION.search(at.clause) or (at.lead and at.rest.endswith("?")):
        return Force.NONE
    return _hedged(at, _unlabelled_force(at)) or _force_in_prose(at)


def _labelled_force(at: _Context) -> Force | None:
    """None unless words such as `the answer is` lead up to the mark."""
    is_subject = _is_subject(at) and not (phrases.RIGHT.match(at.rest) or phrases.CAUSE.match(at.rest))
    if is_subject and (not at.lead or _is_described(at.mark)):
        return None  # After "Answer:" the reasoning may only begin.
    for force, pattern in ((Force.FINAL, phrases.FINAL), (Force.DECLARED, phrases.DECLARED)):
        if label := pattern.search(at.before):
            prefix = at.clause[: max(len(at.clause) - len(label[0]), 0)]
            is_field = ":" in label[0] and not re.search(r"\b(?:is|be)\b", label[0] + prefix[-10:])
            if phrases.NOT_OWN_ANSWER.search(prefix) or phrases.DISBELIEVED.search(prefix):
                return Force.NONE
            return force if is_field else _hedged(at, force)
    return None


def _hedged(at: _Context, force: Force) -> Force:
    """What a claim is worth inside a doubt or a supposition. "If it were gone, …" may only restate the
    question's premise, so it counts when nothing else does.
    """
    if phrases.UNSURE.search(at.clause):
        return Force.NONE
    if phrases.SUPPOSED.search(at.clause):
        return min(force, Force.IMPLIED) if phrases.COUNTERFACTUAL.search(at.clause) else Force.NONE
    return force


def _unlabelled_force(at: _Context) -> Force:
    pauses, ends = phrases.PAUSES.match(at.rest), phrases.ENDS.match(at.rest)
    if (phrases.RIGHT.match(at.rest) and phrases.VOUCHED.search(at.clause)) or _is_ticked(at):
        return Force.CHOSEN
    if pauses and phrases.CHOSEN.search(at.before) and not phrases.CONTRAST.search(at.rest):
        return Force.CHOSEN
    if _refuses(at) or _concedes(at):
        return Force.NONE
    if not at.lead:
        return _opening_force(at)
    concluded = phrases.CONCLUDED.search(at.lead)
    if concluded and ends:  # An option's words may be a step of the reasoning: "…, so the light is red."
        return Force.IMPLIED if _is_described(at.mark) else Force.CONCLUDED
    if (pauses or phrases.CLEFT.match(at.rest)) and phrases.STATED.search(at.lead):
        return Force.STATED
    if at.mark in YES_NO:
        stands_alone = ends or phrases.NEW_CLAUSE.match(at.rest)
    else:
        stands_alone = None if _is_described(at.mark) else ends or phrases.GIVES_REASON.match(at.rest)
    # After a colon, a Yes or No may be an item of a checklist.
    breaks = (",", ";", "—") if at.mark in YES_NO else (",", ";", "—", ":")
    return Force.STATED if stands_alone and (concluded or at.lead.rstrip().endswith(breaks)) else Force.NONE


def _opening_force(at: _Context) -> Force:
    """Of a mark that opens its sentence."""
    if phrases.ENDS.match(at.rest):
        return Force.STATED
    if _is_subject(at) or phrases.DISMISSED.match(at.rest):
        return Force.NONE
    is_set_off = at.mark not in YES_NO and phrases.SET_OFF.match(at.rest)  # "A, on the left, sits in a bay."
    if _is_described(at.mark):
        explained = phrases.GIVES_REASON.match(at.rest) and not phrases.REJECTED.search(at.rest[:20])
        if not explained or is_set_off:
            return Force.NONE
        return Force.STATED if phrases.BECAUSE.match(at.rest) else Force.IMPLIED
    if is_set_off:
        return Force.IMPLIED
    if at.before and at.rest.startswith((")", ":")):  # One option under discussion, as likely as not.
        return Force.NONE if phrases.REJECTED.search(at.rest) else Force.IMPLIED
    stands_alone = (
        at.mark == YES_NO[0]
        or at.rest.startswith(")")
        or phrases.PAUSES.match(at.rest)
        or phrases.NEW_CLAUSE.match(at.rest)
    )
    return Force.STATED if stands_alone else Force.NONE


def _refuses(at: _Context) -> bool:
    """Whether a refusal follows at once, as in "No, I can't see the images"."""
    refusal = phrases.REFUSAL.search(at.rest)
    return refusal is not None and at.rest.count(" ", 0, refusal.start()) <= _WORDS_BEFORE_REFUSAL


def _concedes(at: _Context) -> bool:
    """Whether a Yes only grants a point, as in "Yes, there is a van, but…"."""
    return at.mark == YES_NO[0] and bool(phrases.CONCESSION.match(at.after))


def _is_subject(at: _Context) -> bool:
    """Whether something is said of it, as in "B, the van, is parked". A comma after Yes or No ends it."""
    return bool(phrases.VERB.match(at.rest)) and not (at.mark in YES_NO and at.rest.startswith(","))


def _force_in_prose(at: _Context) -> Force:
    if at.mark in VOID + YES_NO or phrases.CONTRAST.search(at.rest) or phrases.UNSURE.search(at.clause):
        return Force.NONE
    if _is_implied(at):
        return Force.IMPLIED
    if _is_subject(at) or phrases.REJECTED.search(at.clause):
        return Force.NONE
    has_label = at.lead and at.rest.startswith(")")  # "It reacts to (C) the red light."
    signs = has_label, phrases.COMPLEMENT.search(at.clause), phrases.PAUSES.match(at.rest)
    return _hedged(at, Force.NAMED) if sum(map(bool, signs)) >= 2 else Force.NONE


def _is_implied(at: _Context) -> bool:
    if phrases.OPENS_CLAUSE.fullmatch(at.clause):
        instead = phrases.NEGATION.search(at.lead.split(";")[0]) and phrases.ENDS.match(at.rest)
        predicate = at.rest.partition(",")[0]
        return bool(instead or (phrases.CAUSE.match(at.rest) and not phrases.BELITTLED.search(predicate)))
    if re.fullmatch(r"\)\.?", at.rest) and phrases.PARAPHRASED.search(at.clause):
        return True
    return bool(phrases.IMPLIED.search(at.lead)) and not _is_subject(at)


def _is_one_of_two(at: _Context) -> bool:
    """Whether it has an alternative, or holds only on a condition. "Yes, if it were gone I would…" restates a
    counterfactual's premise, so after a comma it takes a rival to make a condition.
    """
    if re.match(r"\)?,? or\b", at.rest) or (at.mark in YES_NO and phrases.SPLIT.match(at.rest)):
        return True
    condition = phrases.CONDITION.match(at.rest)
    if condition is None:
        return False
    return not condition["comma"] or any(
        choice_of(other) != choice_of(at.mark) for other in re.findall(MARK, at.after)
    )


def _is_weighed(at: _Context) -> bool:
    """Whether it is one of several choices that are each given a number, as in "Yes: 0.1, No: 0.9"."""
    return bool(re.match(_WEIGHT, at.after) and re.search(MARK + _WEIGHT, f"{at.before} {at.after}"))


def _is_ticked(at: _Context) -> bool:
    line = re.split(f"\n|{MARK}", at.after)[0]
    return not at.lead and line.startswith((")", ":", " -")) and bool(phrases.TICKED.search(line))
