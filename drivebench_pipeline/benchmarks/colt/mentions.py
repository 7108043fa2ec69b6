"""Find the actions that a passage names, and what they come to on each axis."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from drivebench_pipeline.benchmarks.colt import action_patterns as patterns
from drivebench_pipeline.benchmarks.colt.action_patterns import SIDEWAYS, WORDINGS, ActionPattern
from drivebench_pipeline.domain.decisions import CARRYING_ON, Axis

_Stance = Literal["asked", "negated", "tentative", "described", "unclear"]
"""`unclear`: its words do not show whether it is an instruction."""

_REACH = 160
_UNKNOWN = "unknown"
"""An alternative in words that are not listed."""

HEDGED, TENTATIVE, UNCLEAR, ABSENT = "hedged", "tentative", "unclear", "absent"
_HALTING = {"yield", "creep", "stop"}
LEADS_TO = {
    "keep_lane": {"nudge_left", "nudge_right", SIDEWAYS},
    SIDEWAYS: {"nudge_left", "nudge_right"},
    "slow_down": _HALTING,
}
"""A later action that says more than the first, and does not gainsay it."""
_GOES_WITH = (
    {"slow_down", *_HALTING},
    {"nudge_left", "keep_lane", SIDEWAYS},
    {"nudge_right", "keep_lane", SIDEWAYS},
)
_A_LIST = 3


@dataclass(frozen=True)
class ActionMention:
    """A place where a sentence names an action, and whether it asks for it, rules it out or considers it."""

    axis: Axis
    action: str
    stance: _Stance
    is_weak: bool
    is_firm: bool
    """It has a sentence, a "must" or a "but" of its own."""
    is_later: bool
    """It is for after something else."""
    is_alternative: bool
    """It is offered in place of what was named before it."""
    end: int


def mentions_in(sentence: str, navigation: str | None, *, is_answer: bool) -> Iterator[ActionMention]:
    """Find the actions that a sentence names.

    `is_answer`: the sentence follows an axis's label, so it needs no "should" to be an instruction.
    """
    before: ActionMention | None = None
    found = _named(sentence)
    for number, (match, wording) in enumerate(found):
        start, end = match.span()
        head = sentence[max(start - _REACH, 0) : start]
        gap = sentence[max(before.end if before else 0, start - _REACH) : start]
        until = found[number + 1][0].start() if number + 1 < len(found) else len(sentence)
        stance = _stance(head, gap, sentence[end:until], sentence[end : end + _REACH], before, is_answer)
        is_gerund = match[0].split()[0].endswith("ing")
        stance = _in_view_of(before, stance, gap, is_gerund=is_gerund)
        links = "to" if before and before.is_weak else "to|by|while"
        is_purpose = before is not None and bool(re.search(rf"\b(?:{links})\b[\w ]{{0,12}}$", gap))
        action = _action(match, wording, sentence, navigation)
        if (
            stance == "asked"
            and action != "keep_lane"
            and wording.axis == "lat"
            and patterns.ABILITY.search(gap)
        ):
            stance = "tentative"
        before = ActionMention(
            wording.axis,
            action,
            stance,
            is_weak=wording.is_weak
            or bool(patterns.ABILITY.search(gap))
            or (is_purpose and wording.axis == "lon" and action != "stop"),
            is_firm=(before is None and not is_gerund) or bool(patterns.FIRM.search(gap)),
            is_later=bool(patterns.LATER.search(gap)),
            is_alternative=bool(patterns.ALTERNATIVE.search(gap) or patterns.ALSO.match(sentence, end)),
            end=end,
        )
        yield before
        if wording.action == "nudge" and patterns.OTHER_SIDE.match(sentence, end):
            yield replace(before, action=SIDEWAYS, is_alternative=True)
        elif stance == "asked" and until == len(sentence) and patterns.OR_ANOTHER.match(sentence, end):
            yield replace(before, action=_UNKNOWN, stance="tentative", is_alternative=True)


@dataclass(frozen=True)
class AxisReading:
    """What the mentions of one passage come to on one axis."""

    action: str = ABSENT
    """An action, or why there is none."""
    is_weak: bool = False
    excerpt: str = ""


def fold(axis: Axis, mentions: Sequence[ActionMention]) -> AxisReading:
    """The first action asked for, unless a later one says more or is committed to."""
    if _is_hedged(axis, mentions):
        return AxisReading(HEDGED)
    own = [mention for mention in mentions if mention.axis == axis]
    asked = [mention for mention in own if mention.stance == "asked"]
    if len({mention.action for mention in asked if not (mention.is_weak or mention.is_later)}) >= _A_LIST:
        return AxisReading(UNCLEAR)
    standing = AxisReading()
    for mention in asked:
        standing = _after(standing, mention)
    if standing.action != ABSENT:
        doubts = (m.action for m in own if m.stance == "unclear" and not (m.is_later or m.is_weak))
        return AxisReading(UNCLEAR) if any(_would_change(standing.action, a) for a in doubts) else standing
    if any(mention.stance == "unclear" for mention in own):
        return AxisReading(UNCLEAR, is_weak=True)
    if any(mention.stance == "tentative" for mention in own):
        return AxisReading(TENTATIVE)
    ruled_out = {mention.action for mention in own}
    if ruled_out & {SIDEWAYS, "slow_down"} and CARRYING_ON[axis] not in ruled_out:
        return AxisReading(CARRYING_ON[axis], is_weak=True)
    return AxisReading(UNCLEAR, is_weak=True) if own else standing


def agree(one: str, other: str) -> bool:
    """Whether two actions on one axis can both be meant."""
    return one == other or any({one, other} <= group for group in _GOES_WITH)


def _named(sentence: str) -> list[tuple[re.Match[str], ActionPattern]]:
    """In order. Wordings of one axis do not overlap, and a weak one claims no words from the other axis."""
    matches = [(match, wording) for wording in WORDINGS for match in wording.pattern.finditer(sentence)]
    matches.sort(key=lambda pair: pair[0].start())
    named, ends = [], {"lat": 0, "lon": 0}
    for match, wording in matches:
        is_inside = wording.action == SIDEWAYS and match.start() < ends["lon"]
        if match.start() >= ends[wording.axis] and not is_inside:
            named.append((match, wording))
            ends[wording.axis] = match.end()
    return named


def _action(match: re.Match[str], wording: ActionPattern, sentence: str, navigation: str | None) -> str:
    """To take the turn that the route or the road takes, or to steer to stay in the lane, is to keep it."""
    is_centring = patterns.CENTRING.match(sentence, match.end()) or (
        wording.action == SIDEWAYS and patterns.SMALL_CORRECTIONS.search(sentence, 0, match.start())
    )
    if is_centring and match[0].startswith("steer") and not patterns.EVADING.search(sentence):
        return "keep_lane"
    if wording.action != "nudge":
        return wording.action
    is_routed = (navigation or "").lower() == f"turn {match[1]}" and (
        patterns.TURN.search(match[0]) or patterns.TAKING_A_TURN.search(sentence)
    )
    follows = re.search("turn|steer|bear", match[0]) and patterns.FOLLOWING.search(sentence)
    return (
        "keep_lane"
        if (is_routed or follows) and not patterns.EVADING.search(sentence)
        else f"nudge_{match[1]}"
    )


def _stance(
    head: str, gap: str, tail: str, rest: str, before: ActionMention | None, is_answer: bool
) -> _Stance:
    """`head` and `rest` are the sentence around a mention; `gap` and `tail` end at its neighbours."""
    lead, clause = patterns.BOUNDARY.split(gap)[-1], patterns.CLAUSE.split(head)[-1]
    is_joined = before is not None and not patterns.CLAUSE.search(gap) and not patterns.DIRECTIVE.search(lead)
    inherited = before.stance if before and is_joined else None
    continues_a_list = re.search(r"\bn?or\b", gap) or (gap == ", " and re.match(r",? n?or\b", tail))
    if (
        patterns.NEGATED_LEAD.search(lead)
        or patterns.NO_CALL_FOR.search(gap)
        or patterns.DISMISSED.match(rest)
        or (inherited == "negated" and (continues_a_list or lead == gap))
    ):
        return "negated"
    if patterns.RECOUNTED.search(lead) or _is_anothers(head, lead, before.stance if before else None):
        return "described"
    is_directed = patterns.DIRECTIVE.search(lead) or (
        patterns.DOUBT.search(lead) and not patterns.ANOTHERS_DOUBT.match(lead)
    )
    if not is_directed and _is_description(lead, gap, clause, inherited, is_answer):
        return "described"
    is_unsure = (
        patterns.DOUBT.search(lead)
        or patterns.READINESS.search(head)
        or patterns.SUPPOSED.match(rest)
        or (patterns.AWAITED.match(head) and not is_answer and (before is None or before.stance != "asked"))
        or _is_conditional(gap, tail, before, tail == rest)
    )
    shares_doubt = (
        inherited == "tentative" and not re.search(r"[,)]", gap) and not patterns.CONDITION.search(gap)
    )
    return "tentative" if is_unsure or shares_doubt else "asked"


def _in_view_of(before: ActionMention | None, stance: _Stance, gap: str, *, is_gerund: bool) -> _Stance:
    """A description runs on through "…, then braking". One after an instruction may be part of it."""
    if stance == "described" and patterns.TO_DO.search(gap) and not patterns.RECOUNTED.search(gap):
        return "unclear"
    if before is None:
        return stance
    if (
        before.stance == "described"
        and is_gerund
        and not (patterns.CLAUSE.search(gap) or patterns.FIRM.search(gap))
    ):
        return "described"
    is_open = before.stance == "asked" and stance == "described" and not patterns.OF_ANOTHER.search(gap)
    return "unclear" if is_open else stance


def _is_anothers(head: str, lead: str, earlier: _Stance | None) -> bool:
    """Whether a "will" or "should" has another subject than the ego."""
    if re.match(rf" (?:{patterns.MUST}|can|would)\b", lead):
        return earlier != "asked" and not re.search(rf"(?:^|, ){patterns.EGO} (?!ahead|in front)", head)
    return bool(re.match(r"\W*it (?:will|is going to)\b", lead))


def _is_conditional(gap: str, tail: str, before: ActionMention | None, is_last: bool) -> bool:
    """A condition between two mentions is the second's if it opens a clause that leads up to it."""
    if before is None:
        is_opened = patterns.CONDITION.search(patterns.CLAUSE.split(gap)[-1]) and not re.search(
            r"\bif not\b", gap
        )
    else:
        is_opened = bool(patterns.OPENING_CONDITION.search(gap))
    own = patterns.OWN_WORDS_END.split(tail if is_last else patterns.OPENING_CONDITION.sub("", tail))[0]
    return bool(is_opened or patterns.CONDITION.search(own))


def _is_description(lead: str, gap: str, clause: str, inherited: _Stance | None, is_answer: bool) -> bool:
    """Whether it is said of another road user, or of how things stand."""
    if inherited and lead == gap and not patterns.REASON.search(gap) and not patterns.STATES.search(gap):
        return inherited == "described"
    if not patterns.BARE.fullmatch(lead):
        return not is_answer or bool(patterns.STATES.search(lead) or patterns.REASON.search(lead))
    since_comma = clause.rpartition(",")[2]
    if inherited and "," not in gap:
        return inherited == "described" or bool(
            patterns.REASON.search(gap) and re.search(r"\b(?:may|might|could)\b", gap)
        )
    return bool(re.search(r"\b(?:may|might|could|is \w+ing|are \w+ing)\b", since_comma))


def _after(standing: AxisReading, mention: ActionMention) -> AxisReading:
    first, new = standing.action, AxisReading(mention.action, mention.is_weak)
    if first == ABSENT or (first == SIDEWAYS and mention.action in LEADS_TO[first]):
        return new
    if standing.is_weak and not mention.is_later and (not mention.is_weak or first == "keep_speed"):
        return standing if mention.action == SIDEWAYS else new
    if (
        mention.is_weak
        and first == "keep_lane"
        and mention.action.startswith("nudge")
        and not mention.is_later
    ):
        return AxisReading(UNCLEAR)
    if mention.is_weak or first in (mention.action, UNCLEAR):
        return standing
    if mention.action in LEADS_TO.get(first, ()):
        return standing if mention.is_later and first == "keep_lane" else new
    if mention.is_later or agree(first, mention.action):
        return standing
    if first == "keep_speed" and mention.is_firm:
        return new
    return standing if mention.action == "keep_speed" and not mention.is_firm else AxisReading(UNCLEAR)


def _would_change(standing: str, action: str) -> bool:
    return action in LEADS_TO.get(standing, ()) or not agree(standing, action)


def _is_hedged(axis: Axis, mentions: Sequence[ActionMention]) -> bool:
    """Whether the axis's action is one of several on offer. Options for a later emergency are no hedge."""
    live = [mention for mention in mentions if mention.stance != "negated"]
    for number, (first, second) in enumerate(pairwise(live)):
        if not second.is_alternative or first.action == second.action:
            continue
        rival = next((m for m in reversed(live[: number + 1]) if m.axis == second.axis), first)
        is_settled = any(
            m.axis == axis and m.stance == "asked" and m is not rival for m in live[: number + 1]
        )
        if axis in (rival.axis, second.axis) and rival.action != second.action:
            is_fallback = rival.stance == "tentative" or rival.is_weak or rival.is_later
            if not (is_settled and is_fallback):
                return True
    return False
