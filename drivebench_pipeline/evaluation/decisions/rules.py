"""The decision that a response commits to, read by rules. Where they cannot tell, they say so."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from drivebench_pipeline.domain.decisions import ACTIONS, CARRYING_ON, Axis
from drivebench_pipeline.evaluation.decisions import cues
from drivebench_pipeline.evaluation.decisions.mentions import Mention, mentions_in
from drivebench_pipeline.evaluation.decisions.passages import Kind, Passage, passages_of
from drivebench_pipeline.evaluation.decisions.verdicts import (
    ABSENT,
    HEDGED,
    LEADS_TO,
    TENTATIVE,
    UNCLEAR,
    Verdict,
    agree,
    fold,
)
from drivebench_pipeline.evaluation.decisions.wordings import SHORT_FORMS, SIDEWAYS, WORDINGS
from drivebench_pipeline.evaluation.reading.text import spoken_and_thought

VERSION = 3
"""Raise it when the same response would be read otherwise."""
_WHY = {
    HEDGED: "offers alternatives without choosing",
    TENTATIVE: "is only conditional",
    UNCLEAR: "cannot be told",
    ABSENT: "is not given",
    SIDEWAYS: "names no side",
}
_AXIS_NAMES = {"lon": "longitudinal", "lat": "lateral"}
_TRACES: dict[Axis, re.Pattern[str]] = {
    "lat": re.compile(
        r"\b(?:left|right(?! now| away|[ -]of)|around|aside|side|steer|swerv|wheel|detour|revers|back up|"
        r"shoulder|(?:and|then) avoid (?:it|the)|overtak|bypass|"
        r"[ck][ue]rb|wide|berth|straddl|(?:other|next|adjacent|opposite|another) lane)"
    ),
    "lon": re.compile(
        r"\b(?:speed|brak|pace|throttle|gas\b|pedal|slow|fast|veloci|mph|km/h|m/s|cautio|careful|"
        r"coast|wait|paus|until|"
        r"[ad][ce]celer|stop|halt|revers)"
    ),
}
_LONGEST_PLAIN_HEDGE = 60
_GENERAL_ADVICE = re.compile(
    r"\b(?:red lights|stop signs|(?:obey|follow)\w* (?:\w+ )?traffic (?:rules|laws))"
)
_MAY_SAY_MORE = {
    "keep_speed": re.compile(r"\bzero\b"),
    "slow_down": re.compile(r"\b(?:until|till|zero|to 0(?![.,]?\d)|(?<![.,])0 (?:m/s|km/h|mph))\b"),
    "stop": _GENERAL_ADVICE,
    "yield": _GENERAL_ADVICE,
}
"""Words in prose that may make another action of this one, or none."""
_DESCRIBES = re.compile(
    r"\b(?:is|are|was|were|has|there|appears?|lies?|see|(?:the|an?) (?!ego|vehicle|"
    r"car)\w+ (?:may|might))\b"
)
_PRESCRIBES = re.compile(r"\b(?:should|must|need|best|safest|action|recommend|too (?:high|fast|slow))")
_FOREIGN = re.compile(
    r"[^\W\d_a-z]|\b(?:der|das|und|nicht|bitte|nach|rechts|le|les|et|il|doit|faut|el|la|los|debe|que|"
    r"de|deve|para|het|een)\b(?!-)"
)
_REFUSAL = re.compile(
    r"\bas an ai\b|\bi(?:'m| am)? (?:cannot|can't|unable to|not able to|do not|don't) (?:provide|give|offer|"
    r"assist|help|advise|control|(?:see|view|access|determine|make) (?:the |an?y? |this )?(?:\w+ )?"
    r"(?:image|picture|photo|action|decision))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reading:
    actions: dict[Axis, str | None]
    reason: str
    excerpt: str = ""
    filled: list[Axis] = field(default_factory=list)
    is_settled: bool = True
    """False where another reader might do better."""


def read_decision(response: str, navigation: str | None = None, ending: str | None = None) -> Reading:
    """A refused or cut-off response has to give both actions under a label or a decision's heading."""
    spoken, thought = spoken_and_thought(response)
    if not (spoken or thought):
        return Reading(dict.fromkeys(ACTIONS), "The response says nothing.")
    is_unfinished = ending in {"refused", "truncated"} or bool(_REFUSAL.search(spoken))
    passages = passages_of(spoken or thought, is_cut_off=ending == "truncated")
    if is_unfinished:
        passages = [passage for passage in passages if passage.kind in (Kind.ANSWER, Kind.DECISION)]
    read = [(passage, _mentions(passage, navigation)) for passage in passages]
    verdicts = {axis: _standing(axis, read) for axis in ACTIONS}
    verdicts = {axis: _if_undisputed(axis, verdict, read) for axis, verdict in verdicts.items()}
    actions = {axis: v.action if v.action in ACTIONS[axis] else None for axis, v in verdicts.items()}
    filled = [
        axis
        for axis, verdict in verdicts.items()
        if verdict.action == ABSENT and any(actions.values()) and not is_unfinished and _is_silent(axis, read)
    ]
    actions |= {axis: CARRYING_ON[axis] for axis in filled}
    faults = [
        f"the {_AXIS_NAMES[a]} action {_WHY[v.action]}" for a, v in verdicts.items() if v.action in _WHY
    ]
    return Reading(
        actions,
        f"{'; '.join(faults).capitalize() or 'Both actions are stated'}.",
        "\n".join(dict.fromkeys(verdict.excerpt for verdict in verdicts.values() if verdict.excerpt)),
        filled,
        is_settled=all(actions.values()) or any(_hedges_plainly(a, v, read) for a, v in verdicts.items()),
    )


Read = Sequence[tuple[Passage, list[Mention]]]


def _mentions(passage: Passage, navigation: str | None) -> list[Mention]:
    sentences = list(passage.sentences)
    for short, full in SHORT_FORMS[passage.axis].items() if passage.axis and sentences else ():
        ending = r"(?: (?:is )?(?:needed|required|necessary))?(?= ?(?:[.,;(–—/-]|$|or\b))"
        sentences[0] = re.sub(rf"^(?:{short}){ending}", full, sentences[0])
    return [
        replace(mention, stance="tentative") if passage.kind in (Kind.OPTIONS, Kind.ASIDE) else mention
        for number, sentence in enumerate(sentences)
        for mention in mentions_in(sentence, navigation, is_answer=passage.kind == Kind.ANSWER and not number)
        if mention.stance != "described"
    ]


def _standing(axis: Axis, read: Read) -> Verdict:
    """The last answer or decision stands. Prose counts only without one."""
    declared = concluded = Verdict()
    prose: list[Mention] = []
    excerpt = ""
    for passage, mentions in read:
        verdict = replace(fold(axis, mentions), excerpt=" ".join(passage.sentences))
        is_named = verdict.action != ABSENT
        is_plain = is_named and not verdict.is_weak and verdict.action != TENTATIVE
        if passage.axis == axis and passage.sentences and (is_named or not passage.is_loose):
            declared = verdict if is_named else replace(verdict, action=UNCLEAR)
        elif passage.kind == Kind.DECISION and (is_plain or (is_named and declared.action == ABSENT)):
            declared = verdict
        elif passage.kind == Kind.DECISION and _withdraws(mentions, declared, fold(axis, prose)):
            declared = verdict if is_named else replace(verdict, action=UNCLEAR)
        elif declared.action != ABSENT and passage.axis is None and mentions and mentions[0].is_alternative:
            is_other = mentions[0].axis == axis and mentions[0].action != declared.action
            declared = replace(declared, action=HEDGED) if is_other else declared
        elif passage.kind == Kind.OBJECTION and is_plain and declared.action != ABSENT:
            is_more = verdict.action in LEADS_TO.get(declared.action, ())
            declared = verdict if is_more or not agree(declared.action, verdict.action) else declared
        elif is_plain and passage.axis is None and _gainsays(mentions, verdict.action, declared.action):
            declared = replace(declared, action=UNCLEAR)
        elif passage.kind == Kind.CONCLUSION and is_plain:
            concluded = verdict
        else:
            prose += mentions
            excerpt = verdict.excerpt if is_named else excerpt
    of_prose = replace(fold(axis, prose), excerpt=excerpt)
    if declared.is_weak and not any(passage.axis == axis for passage, _ in read) and not of_prose.is_weak:
        declared = (
            declared
            if agree(declared.action, of_prose.action) or of_prose.action == ABSENT
            else Verdict(UNCLEAR)
        )
    return next((v for v in (declared, concluded) if v.action != ABSENT), of_prose)


def _if_undisputed(axis: Axis, verdict: Verdict, read: Read) -> Verdict:
    """Without a label, an action stands only if no words that the rules do not know might change it."""
    if _is_labelled(axis, read):
        return verdict
    more = _MAY_SAY_MORE.get(verdict.action)
    is_disputed = more and any(more.search(sentence) for sentence in _instructions(read))
    is_only_implied = verdict.is_weak and verdict.action == "keep_speed"
    if is_disputed or (is_only_implied and _asks_for_something_else(read)):
        return replace(verdict, action=UNCLEAR)
    return verdict


def _is_labelled(axis: Axis, read: Read) -> bool:
    return any(passage.axis == axis and not passage.is_loose for passage, _ in read)


def _asks_for_something_else(read: Read) -> bool:
    """Whether part of an instruction names no action that the rules know, as "take it easy" does not."""
    parts = (
        part
        for sentence in _instructions(read)
        for part in cues.BOUNDARY.split(cues.REASON.split(sentence)[0])
        if not (cues.NO_INSTRUCTION.match(part) or cues.BARE.fullmatch(f"{part} "))
        if _PRESCRIBES.search(part) or not _DESCRIBES.search(part)
    )
    return any(not any(wording.pattern.search(part) for wording in WORDINGS) for part in parts)


def _hedges_plainly(axis: Axis, verdict: Verdict, read: Read) -> bool:
    """In longer prose an "or" is often no hedge, which a model may see."""
    is_plain = _is_labelled(axis, read) or len(verdict.excerpt) <= _LONGEST_PLAIN_HEDGE
    return verdict.action == HEDGED and is_plain


def _instructions(read: Read) -> Iterator[str]:
    """The sentences that may ask for something, without a reason that only describes."""
    for passage, _ in read:
        for sentence in passage.sentences:
            without_reason = cues.REASON.split(sentence)[0]
            if _PRESCRIBES.search(sentence) or not _DESCRIBES.search(sentence):
                yield sentence
            elif not _DESCRIBES.search(without_reason.partition(";")[0]):
                yield without_reason


def _gainsays(mentions: Sequence[Mention], action: str, declared: str) -> bool:
    """Whether prose after an answer asks for something else, without saying that it corrects it."""
    is_other = not agree(declared, action) or (declared == "keep_lane" and action != declared)
    is_now = mentions[0].is_firm and not any(mention.is_later for mention in mentions)
    return declared not in _WHY and is_other and is_now


def _withdraws(mentions: Sequence[Mention], *earlier: Verdict) -> bool:
    return any(m.stance == "negated" and m.action == verdict.action for m in mentions for verdict in earlier)


def _is_silent(axis: Axis, read: Read) -> bool:
    """Whether no instruction holds so much as a word about the axis, which might be an unknown wording,
    or a word of another language.
    """
    has_trace = any(_TRACES[axis].search(words) or _FOREIGN.search(words) for words in _instructions(read))
    return not (has_trace or _is_labelled(axis, read) or (axis == "lon" and _asks_for_something_else(read)))
