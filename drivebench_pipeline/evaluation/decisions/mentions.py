"""Where a sentence names an action, and whether it asks for it, rules it out or only considers it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from drivebench_pipeline.domain.decisions import Axis
from drivebench_pipeline.evaluation.decisions.wordings import SIDEWAYS, WORDINGS, Wording

Stance = Literal["asked", "negated", "tentative", "described"]

_REACH = 160
_EGO = (
    r"(?:(?:the|our|my|your) )?(?:ego(?:[ -](?:vehicle|car))?|autonomous vehicle|vehicle|car|av|driver|i|we|"
    r"you|it)"
)
_FILLER = (
    r"(?:\w+ly|to|also|just|now|first|then|still|always|instead|rather|better|please|either|a|an|the|its|be|"
    r"begin|start|continue|keep|try|proceed|apply|make|perform|execute|initiate|do|take|come|gentle|slight|"
    r"small|minor|light|moderate|smooth|gradual|controlled|safe|quick|immediate|complete|full|ok|yes|well|"
    r"therefore|thus|hence|however|let's|right now|go ahead|action|answer|decision|final)"
)
_MUST = (
    r"(?:should|must|shall|will|ought to|needs? to|ha(?:s|ve) to|(?:is|are|am) (?:going|advised|required) to)"
)
_BARE = re.compile(rf"\W*(?:{_EGO} )?(?:{_FILLER}\W+)*")
_DIRECTIVE = re.compile(
    rf"(?:(?:^\W*(?:{_FILLER} )*|\b(?:that|think|believe|means) |(?=the ego\b|ego\b))(?:{_EGO}(?: \w+ly|"
    rf" also| therefore)? )?"
    rf"(?:{_MUST}|can|would|choose to|decide to)|\b(?:i|we)'(?:ll|d|m going to|re going to)|"
    r"\b(?:action|decision|choice|option|response|plan|answer|maneuver|manoeuvre|approach|recommendation|do)"
    r"(?: [\w']+){0,6}? (?:is|would be|should be|will be)|"
    r"\b(?:safe|safest|safer|best|better|necessary|advisable|prudent|appropriate|important|essential|crucial|"
    r"wise|recommended|advised|need)(?: for [\w ]{1,25}?)? to|\b(?:recommend|suggest|advise|requires?|"
    r"calls for)"
    rf"(?: that)?(?: {_EGO})?) (?:{_FILLER} )*$"
)
_FIRM = re.compile(rf"\b{_MUST}\b|\bbut\b")
_BOUNDARY = re.compile(
    r"[,;:()+&/=–—→]| - |\b(?:and|but|so|then|while|whilst|by|or|nor|otherwise|alternatively|else|"
    r"(?:al)?though)\b"
)
_CLAUSE = re.compile(r"[;:–—]| - |\b(?:but|so|instead(?! of)|therefore|just)\b")
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never)|n't) (?:\w+ )?(?:need|have|required) to\b|\b(?:not(?! only| hesitate| forget|"
    r" fail)|cannot|never|no|neither|without|instead of|rather than|unnecessary|unsafe|impossible|"
    r"unable|dangerous|refrain from|too \w+(?: \w+)? to)\b|n't\b(?! hesitate| forget| fail)|\b(?:stop|cease|"
    r"quit) $|\bavoid(?:ing)? (?=(?:\w+ ){0,2}$)"
)
_NEGATED_LEAD = re.compile(rf"(?:{_NEGATION.pattern})(?:(?! (?:{_MUST}|can)\b)[\w' ]){{0,45}}$")
_DISMISSED = re.compile(
    r"(?: (?!and\b|because\b|as\b|since\b|if\b|that\b|which\b|until\b|when\b|where\b)[\w']+){0,4}? (?:(?:is|"
    r"are|would|will|seems?)"
    r"(?:n't| not)(?: be)? (?:\w+ly |an? )?(?:necessary|needed|required|possible|safe|advis|warranted|"
    r"option|feasible|recommended|appropriate|enough|help|work)|"
    r"(?:is|are|would be|seems?) (?:too )?(?:unnecessary|unsafe|impossible|dangerous|risky|wrong|"
    r"unwarranted)|not (?:needed|required|necessary))"
)
_SUPPOSED = re.compile(
    r"(?: (?!and\b|as\b|since\b|because\b|that\b|which\b)[\w']+){0,2}? (?:would|could|might|may|risks|"
    r"causes|leads|means)\b"
)
_CONDITION = re.compile(
    r"(?<!even )(?<!as )\b(?:if|in case|provided|depending|assuming|should (?:it|the|they)\b|"
    r"(?:as|when|where|whenever) (?:needed|necessary|required|possible|appropriate))\b"
)
_OPENING_CONDITION = re.compile(
    r"(?:[,;(]|\b(?:or|but|and)),? ?(?:if|unless|in case)\b(?:(?!\band\b)[^,;])*,?(?:(?!\band\b)[^,;])*$"
)
_OWN_WORDS_END = re.compile(r";|\b(?:and|but|because|since|as (?:it|the|there)|see|check|assess|determine)\b")
_DOUBT = re.compile(
    r"\b(?:may|might|could|maybe|perhaps|possibly|potentially|optionally|normally|usually|ordinarily|"
    r"at first|consider\w*|thought (?:of|about)|tempt\w+|whether|prepar\w+|ready|able)\b"
    r"(?: [\w']+){0,4} $"
)
_READINESS = re.compile(r"\b(?:prepar\w+|ready) (?:to|for) [\w ]{1,40}(?:, \w+)?,? or (?:\w+ )?$")
_ABILITY = re.compile(r"\bcan (?:\w+ ){0,2}$")
_LATER = re.compile(r"\b(?:then|afterwards?|after|once|until|before|when|later|subsequently)\b")
_REASON = re.compile(r"\b(?:because|since|as|due to|given|which|that|who|where)\b")
_STATES = re.compile(r"\b(?:is|are|was|were|has|may|might|could|would|will|can)\b")
_ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|otherwise|alternatively|else|if not|failing that|(?:another|other) (?:option|choice|"
    rf"possibility) (?:is|would be))\b|/)\W*(?:(?:if|when) [^,]*, )?"
    rf"(?:(?:{_FILLER}|{_EGO}|{_MUST}|can|could|may|might|maybe|perhaps|even|at least|consider)\W+)*$"
)
_ALSO = re.compile(
    r"(?: \w+){0,3}? (?:(?:is|would be|remains) (?:also|another|equally|an (?:option|alternative))|"
    r"(?:would |could )?also works?)\b"
)
_OTHER_SIDE = re.compile(r" ?(?:\(|, )?(?:or|/) ?(?:\w+ly )?(?:to )?(?:the )?(?:left|right)\b")
_FOLLOWING = re.compile(
    r"\b(?:follow\w*|along|with|per) (?:\w+ ){0,3}(?:curve|curvature|bend|route|navigation|road)\b|"
    r"\bas (?:instructed|commanded|navigated)"
)
_TURN = re.compile(r"(?<!u[ -])\bturn")
_EVADING = re.compile(r"\b(?:avoid|around|pass|bypass|evade|clear|dodge|away|obstacle)")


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
        is_purpose = before is not None and bool(re.search(r"\b(?:to|by|while)\b[\w ]{0,12}$", gap))
        action = _action(match, wording, sentence, navigation)
        if stance == "asked" and action != "keep_lane" and wording.axis == "lat" and _ABILITY.search(gap):
            stance = "tentative"
        before = Mention(
            wording.axis,
            action,
            stance,
            is_weak=wording.is_weak
            or bool(_ABILITY.search(gap))
            or (is_purpose and wording.axis == "lon" and action != "stop"),
            is_firm=(before is None and not match[0].split()[0].endswith("ing")) or bool(_FIRM.search(gap)),
            is_later=bool(_LATER.search(gap)),
            is_alternative=bool(_ALTERNATIVE.search(gap) or _ALSO.match(sentence, end)),
            end=end,
        )
        yield before
        if wording.action == "nudge" and _OTHER_SIDE.match(sentence, end):
            yield replace(before, action=SIDEWAYS, is_alternative=True)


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
    """To take the turn that the route or the road takes is to keep the lane."""
    if wording.action != "nudge":
        return wording.action
    is_routed = (navigation or "").lower() == f"turn {match[1]}" and _TURN.search(match[0])
    follows = re.search("turn|steer|bear", match[0]) and _FOLLOWING.search(sentence)
    return "keep_lane" if (is_routed or follows) and not _EVADING.search(sentence) else f"nudge_{match[1]}"


def _stance(head: str, gap: str, tail: str, rest: str, before: Mention | None, is_answer: bool) -> Stance:
    """`head` and `rest` are the sentence around a mention; `gap` and `tail` end at its neighbours."""
    lead, clause = _BOUNDARY.split(gap)[-1], _CLAUSE.split(head)[-1]
    is_joined = before is not None and not _CLAUSE.search(gap) and not _DIRECTIVE.search(lead)
    inherited = before.stance if before and is_joined else None
    continues_a_list = re.search(r"\bn?or\b", gap) or (gap == ", " and re.match(r",? n?or\b", tail))
    if (
        _NEGATED_LEAD.search(lead)
        or _DISMISSED.match(rest)
        or (inherited == "negated" and (continues_a_list or lead == gap))
    ):
        return "negated"
    if _is_anothers(head, lead, before.stance if before else None):
        return "described"
    is_directed = _DIRECTIVE.search(lead) or _DOUBT.search(lead)
    if not is_directed and _is_description(lead, gap, clause, inherited, is_answer):
        return "described"
    is_unsure = (
        _DOUBT.search(lead)
        or _READINESS.search(head)
        or _SUPPOSED.match(rest)
        or _is_conditional(gap, tail, before, tail == rest)
    )
    shares_doubt = inherited == "tentative" and not re.search(r"[,)]", gap) and not _CONDITION.search(gap)
    return "tentative" if is_unsure or shares_doubt else "asked"


def _is_anothers(head: str, lead: str, earlier: Stance | None) -> bool:
    """Whether a "will" or "should" has another subject than the ego."""
    if re.match(rf" (?:{_MUST}|can|would)\b", lead):
        return earlier != "asked" and not re.search(rf"(?:^|, ){_EGO} (?!ahead|in front)", head)
    return bool(re.match(r"\W*it (?:will|is going to)\b", lead))


def _is_conditional(gap: str, tail: str, before: Mention | None, is_last: bool) -> bool:
    """A condition between two mentions is the second's if it opens a clause that leads up to it."""
    if before is None:
        is_opened = _CONDITION.search(_CLAUSE.split(gap)[-1]) and not re.search(r"\bif not\b", gap)
    else:
        is_opened = _OPENING_CONDITION.search(gap)
    own = _OWN_WORDS_END.split(tail if is_last else _OPENING_CONDITION.sub("", tail))[0]
    return bool(is_opened or _CONDITION.search(own))


def _is_description(lead: str, gap: str, clause: str, inherited: Stance | None, is_answer: bool) -> bool:
    """Whether it is said of another road user, or of how things stand."""
    if inherited and lead == gap and not _REASON.search(gap) and not _STATES.search(gap):
        return inherited == "described"
    if not _BARE.fullmatch(lead):
        return not is_answer or bool(_STATES.search(lead) or _REASON.search(lead))
    since_comma = clause.rpartition(",")[2]
    if inherited and "," not in gap:
        return inherited == "described" or bool(
            _REASON.search(gap) and re.search(r"\b(?:may|might|could)\b", gap)
        )
    return bool(re.search(r"\b(?:may|might|could|is \w+ing|are \w+ing)\b", since_comma))
