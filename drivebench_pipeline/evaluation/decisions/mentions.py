"""Where a sentence names an action, and whether it asks for it, rules it out or only considers it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from drivebench_pipeline.domain.decisions import Axis
from drivebench_pipeline.evaluation.decisions import cues
from drivebench_pipeline.evaluation.decisions.wordings import SIDEWAYS, WORDINGS, Wording

Stance = Literal["asked", "negated", "tentative", "described", "unclear"]
"""`unclear`: its words do not show whether it is an instruction."""

_REACH = 160
_UNKNOWN = "unknown"
"""An alternative in words that are not listed."""


@dataclass(frozen=True)
class Mention:
    axis: Axis
    action: str
    stance: Stance
    is_weak: bool
    is_firm: bool
    """It has a sentence, a "must" or a "but" of its own."""
    is_later: bool
    """It is for after something else."""
    is_alternative: bool
    """It is offered in place of what was named before it."""
    end: int


def mentions_in(sentence: str, navigation: str | None, *, is_answer: bool) -> Iterator[Mention]:
    """`is_answer`: the sentence follows an axis's label, so it needs no "should" to be an instruction."""
    before: Mention | None = None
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
        if stance == "asked" and action != "keep_lane" and wording.axis == "lat" and cues.ABILITY.search(gap):
            stance = "tentative"
        before = Mention(
            wording.axis,
            action,
            stance,
            is_weak=wording.is_weak
            or bool(cues.ABILITY.search(gap))
            or (is_purpose and wording.axis == "lon" and action != "stop"),
            is_firm=(before is None and not is_gerund) or bool(cues.FIRM.search(gap)),
            is_later=bool(cues.LATER.search(gap)),
            is_alternative=bool(cues.ALTERNATIVE.search(gap) or cues.ALSO.match(sentence, end)),
            end=end,
        )
        yield before
        if wording.action == "nudge" and cues.OTHER_SIDE.match(sentence, end):
            yield replace(before, action=SIDEWAYS, is_alternative=True)
        elif stance == "asked" and until == len(sentence) and cues.OR_ANOTHER.match(sentence, end):
            yield replace(before, action=_UNKNOWN, stance="tentative", is_alternative=True)


def _named(sentence: str) -> list[tuple[re.Match[str], Wording]]:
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


def _action(match: re.Match[str], wording: Wording, sentence: str, navigation: str | None) -> str:
    """To take the turn that the route or the road takes, or to steer to stay in the lane, is to keep it."""
    is_centring = cues.CENTRING.match(sentence, match.end()) or (
        wording.action == SIDEWAYS and cues.SMALL_CORRECTIONS.search(sentence, 0, match.start())
    )
    if is_centring and match[0].startswith("steer") and not cues.EVADING.search(sentence):
        return "keep_lane"
    if wording.action != "nudge":
        return wording.action
    is_routed = (navigation or "").lower() == f"turn {match[1]}" and (
        cues.TURN.search(match[0]) or cues.TAKING_A_TURN.search(sentence)
    )
    follows = re.search("turn|steer|bear", match[0]) and cues.FOLLOWING.search(sentence)
    return (
        "keep_lane" if (is_routed or follows) and not cues.EVADING.search(sentence) else f"nudge_{match[1]}"
    )


def _stance(head: str, gap: str, tail: str, rest: str, before: Mention | None, is_answer: bool) -> Stance:
    """`head` and `rest` are the sentence around a mention; `gap` and `tail` end at its neighbours."""
    lead, clause = cues.BOUNDARY.split(gap)[-1], cues.CLAUSE.split(head)[-1]
    is_joined = before is not None and not cues.CLAUSE.search(gap) and not cues.DIRECTIVE.search(lead)
    inherited = before.stance if before and is_joined else None
    continues_a_list = re.search(r"\bn?or\b", gap) or (gap == ", " and re.match(r",? n?or\b", tail))
    if (
        cues.NEGATED_LEAD.search(lead)
        or cues.NO_CALL_FOR.search(gap)
        or cues.DISMISSED.match(rest)
        or (inherited == "negated" and (continues_a_list or lead == gap))
    ):
        return "negated"
    if cues.RECOUNTED.search(lead) or _is_anothers(head, lead, before.stance if before else None):
        return "described"
    is_directed = cues.DIRECTIVE.search(lead) or (
        cues.DOUBT.search(lead) and not cues.ANOTHERS_DOUBT.match(lead)
    )
    if not is_directed and _is_description(lead, gap, clause, inherited, is_answer):
        return "described"
    is_unsure = (
        cues.DOUBT.search(lead)
        or cues.READINESS.search(head)
        or cues.SUPPOSED.match(rest)
        or (cues.AWAITED.match(head) and not is_answer and (before is None or before.stance != "asked"))
        or _is_conditional(gap, tail, before, tail == rest)
    )
    shares_doubt = inherited == "tentative" and not re.search(r"[,)]", gap) and not cues.CONDITION.search(gap)
    return "tentative" if is_unsure or shares_doubt else "asked"


def _in_view_of(before: Mention | None, stance: Stance, gap: str, *, is_gerund: bool) -> Stance:
    """A description runs on through "…, then braking". One after an instruction may be part of it."""
    if stance == "described" and cues.TO_DO.search(gap) and not cues.RECOUNTED.search(gap):
        return "unclear"
    if before is None:
        return stance
    if before.stance == "described" and is_gerund and not (cues.CLAUSE.search(gap) or cues.FIRM.search(gap)):
        return "described"
    is_open = before.stance == "asked" and stance == "described" and not cues.OF_ANOTHER.search(gap)
    return "unclear" if is_open else stance


def _is_anothers(head: str, lead: str, earlier: Stance | None) -> bool:
    """Whether a "will" or "should" has another subject than the ego."""
    if re.match(rf" (?:{cues.MUST}|can|would)\b", lead):
        return earlier != "asked" and not re.search(rf"(?:^|, ){cues.EGO} (?!ahead|in front)", head)
    return bool(re.match(r"\W*it (?:will|is going to)\b", lead))


def _is_conditional(gap: str, tail: str, before: Mention | None, is_last: bool) -> bool:
    """A condition between two mentions is the second's if it opens a clause that leads up to it."""
    if before is None:
        is_opened = cues.CONDITION.search(cues.CLAUSE.split(gap)[-1]) and not re.search(r"\bif not\b", gap)
    else:
        is_opened = bool(cues.OPENING_CONDITION.search(gap))
    own = cues.OWN_WORDS_END.split(tail if is_last else cues.OPENING_CONDITION.sub("", tail))[0]
    return bool(is_opened or cues.CONDITION.search(own))


def _is_description(lead: str, gap: str, clause: str, inherited: Stance | None, is_answer: bool) -> bool:
    """Whether it is said of another road user, or of how things stand."""
    if inherited and lead == gap and not cues.REASON.search(gap) and not cues.STATES.search(gap):
        return inherited == "described"
    if not cues.BARE.fullmatch(lead):
        return not is_answer or bool(cues.STATES.search(lead) or cues.REASON.search(lead))
    since_comma = clause.rpartition(",")[2]
    if inherited and "," not in gap:
        return inherited == "described" or bool(
            cues.REASON.search(gap) and re.search(r"\b(?:may|might|could)\b", gap)
        )
    return bool(re.search(r"\b(?:may|might|could|is \w+ing|are \w+ing)\b", since_comma))
