"""Read by rules the decision that a response commits to. Where they cannot tell, they say so."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from drivebench_pipeline.benchmarks.colt import action_patterns as patterns
from drivebench_pipeline.benchmarks.colt.action_patterns import SHORT_FORMS, SIDEWAYS, WORDINGS
from drivebench_pipeline.benchmarks.colt.mentions import (
    ABSENT,
    HEDGED,
    LEADS_TO,
    TENTATIVE,
    UNCLEAR,
    ActionMention,
    AxisReading,
    agree,
    fold,
    mentions_in,
)
from drivebench_pipeline.domain.decisions import ACTIONS, CARRYING_ON, Axis
from drivebench_pipeline.evaluation.parsing.text import spoken_and_thought

_MOST_CHARACTERS = 30_000
_LONGEST_SENTENCE = 1500
_ASIDE = r"(?: ?\([^()\n]{0,40}\))?"
_SUFFIX = r"(?: (?:control|actions?|decision|maneuver|manoeuvre|command|response|plan|movement))*"
_PREFIX = r"(?:(?:the|pred|final|recommended|revised|corrected) )*"
_IS = r" ?(?::|=|->|→|[-–—] |\|)"
_LABEL = re.compile(
    rf"(?<![\w-])(?<!\bno ){_PREFIX}(?:(?P<lat>lateral(?:ly)?|lat)|(?P<lon>longitudinal(?:ly)?|long?)|"
    rf"(?:^|(?<=[\n.,;|] )|(?<=\n)|(?=\w+ (?:action|control)))(?:(?P<steering>steering)|(?P<speed>speed)))"
    rf"(?: ?/ ?(?:steering|speed))?{_SUFFIX}{_ASIDE}{_SUFFIX}(?:{_IS}|(?<=action)(?: is| should be|"
    rf" would be)\b:?|(?<=\))(?: is| should be)\b:?|(?<=ly),|(?<![a-z] [a-z]{{7}})$)",
    re.MULTILINE,
)
_HEADINGS = {
    "DECISION": r"(?:(?:my|the|driving) )?(?:(?:final|revised|corrected|updated|recommended) )?"
    r"(?:decision|answer|actions?(?: summary)?|recommendation|verdict)",
    "CONCLUSION": r"(?:in )?(?:conclusion|summary)|overall",
    "OPTIONS": r"(?:(?:possible|available|candidate) (?:actions|options)|options|alternatives|choices)",
    "PROSE": r"perception|(?:spatial )?reasoning|reasons?|explanation|justification|rationale|analysis|"
    r"notes?|objects|room",
}
_HEADING = re.compile(
    "(?:"
    + "|".join(f"(?P<{kind}>{words})" for kind, words in _HEADINGS.items())
    + rf"){_ASIDE} ?(?::|$|[-–—] )"
)
_SECOND_THOUGHT = re.compile(
    r"(?:^|(?<=[,;:–—-] )|(?<=but )|(?<=[–—]))(?:(?:but|hmm|oh|no)\W+)*(?:actually|wait(?=[,.!:–—]| -| no\b)|"
    r"on (?:second thoughts?|reflection|closer \w+)|correction|scratch that|i mean|no(?=[,:] )|"
    r"hold on(?=,)|(?:edit|update)(?=:)|"
    r"sorry|make that|"
    r"let me (?:reconsider|revise|correct|change)(?: (?:that|this|it|my \w+))?(?: to)?|looking again|"
    r"i (?:take that back|changed? my mind|was wrong)|instead(?=,)|"
    r"(?:my )?final (?:decision|answer)(?: is)?)\b\W*"
)
_SETS_ASIDE = re.compile(
    r"\W*(?:(?P<rival>or\W*$)|(?:(?:but|only|an?) )*(?:if|unless|in case|should (?:it|the)|otherwise|else|"
    r"alternat\w+|fallback|back-?up|contingency|rejected|not recommended|plan b|next steps|follow-?up|"
    r"(?:option|scenario|case) (?:\d|[a-d])\b(?!.*(?:recommended|chosen|best|preferred))|"
    r"(?:phase|stage) [2-9]|"
    r"(?:then|later|afterwards?|subsequently)\W*$|(?:after|once|when)\b.*\b(?:pass|past|clear|cross|gone)|"
    r"(?:for )?the (?:oncoming|other|lead|following) (?:car|vehicle|driver)))"
)
_FINAL = re.compile(r"\b(?:final|revised|corrected|recommended|decision)\b")
_NEXT_TURN = re.compile(r"^(?:user|human|system) ?:", re.MULTILINE)
_OBJECTION = re.compile(r"(?:however|but|nevertheless|that said)\b")
_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"\\n", "\n"),
        (r"~~[^~\n]{1,200}~~|<del>[^<\n]{1,200}</del>|\[ \][^\[\n]*", ""),
        (r"\x1b\[[\d;]{0,20}m", ""),
        (r"<(lateral|longitudinal|decision|answer)(?:_action)?>", r"\n\1: "),
        (r"</\w{1,24}>|<br ?/?>", "\n"),
        (r"\\(?:boxed|text\w{0,2})", ""),
        (r"""(?<=["']), ?(?=["'][\w ]{1,30}["'] ?:)""", "\n"),
        (r"""[*`"{}\[\]<$#]++|(?<!-)>|(?<!\w)'|'(?!\w)|-{3,}|={3,}""", ""),
        (r"[^\S\n]++|_++", " "),
        (r"^ *+(?:(?:[-+•|]|\d{1,2}[.)]|[a-c][.)]) ++){0,3}|[ |]++$", ""),
        (r"  +", " "),
        (r"\b(\w{1,20})(?:\W{1,3}\1\b){4,}+", " "),
        (r"\be\.g\.,?|\bi\.e\.,?", ""),
        (r"[.;] or\b", ", or"),
        (r"\bdescribe your action\.?", ""),
        (
            r"\b((?:keep|maintain|hold)\w* )((?:\w+ ){0,2}(?:speed|lane|course|position|trajectory|"
            r"direction|heading)"
            r"(?: position)?,? and )(?=(?:(?:its|the|current) ){0,2}(?:speed|lane|course|position|"
            r"trajectory|direction|heading)\b(?! up| change))",
            r"\1\2\1",
        ),
    )
]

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


class _PassageKind(Enum):
    """The standing that a passage has by its heading, label or first words."""

    PROSE = auto()
    CONCLUSION = auto()
    DECISION = auto()
    """Under a decision's heading, or after a second thought."""
    ANSWER = auto()
    """After an axis's label."""
    OBJECTION = auto()
    OPTIONS = auto()
    ASIDE = auto()
    """After an axis's label, but for another case, time or vehicle, or as one option of several."""


_SHORT_LIVED = (_PassageKind.ANSWER, _PassageKind.ASIDE, _PassageKind.OBJECTION)


@dataclass
class _Passage:
    """Sentences of a response that have one standing."""

    kind: _PassageKind
    axis: Axis | None = None
    is_loose: bool = False
    """Its label, such as `Speed:`, may as well start a description."""
    is_block: bool = False
    """Its label has a line of its own, so it runs on to the next blank line."""
    sentences: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DecisionReading:
    """The action read on each axis, if any, with the reason and the words that it rests on."""

    actions: dict[Axis, str | None]
    reason: str
    excerpt: str = ""
    filled: list[Axis] = field(default_factory=list)
    is_settled: bool = True
    """False where another reader might do better."""


def read_decision(response: str, navigation: str | None = None, ending: str | None = None) -> DecisionReading:
    """Read a response's two actions.

    A refused or cut-off response has to give both actions under a label or a decision's heading.
    """
    spoken, thought = spoken_and_thought(response)
    if not (spoken or thought):
        return DecisionReading(dict.fromkeys(ACTIONS), "The response says nothing.")
    is_unfinished = ending in {"refused", "truncated"} or bool(_REFUSAL.search(spoken))
    passages = _passages_of(spoken or thought, is_cut_off=ending == "truncated")
    if is_unfinished:
        passages = [
            passage for passage in passages if passage.kind in (_PassageKind.ANSWER, _PassageKind.DECISION)
        ]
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
    return DecisionReading(
        actions,
        f"{'; '.join(faults).capitalize() or 'Both actions are stated'}.",
        "\n".join(dict.fromkeys(verdict.excerpt for verdict in verdicts.values() if verdict.excerpt)),
        filled,
        is_settled=all(actions.values()) or any(_hedges_plainly(a, v, read) for a, v in verdicts.items()),
    )


_ReadPassages = Sequence[tuple[_Passage, list[ActionMention]]]


def _passages_of(text: str, *, is_cut_off: bool) -> list[_Passage]:
    """Cut a response into passages, without questions or the sentence that a cut-off one ends in."""
    plain = text[-_MOST_CHARACTERS:].lower()
    for pattern, replacement in _REWRITES:
        plain = pattern.sub(replacement, plain)
    if is_cut_off:
        plain = plain[: max(map(plain.rfind, ".\n")) + 1]
    if (turn := _NEXT_TURN.search(plain)) and _LABEL.search(plain, 0, turn.start()):
        plain = plain[: turn.start()]  # The model went on to make up another question.
    passages = [_Passage(_PassageKind.PROSE)]
    aside: re.Match[str] | None = None
    for line in map(str.strip, plain.split("\n")):
        last = passages[-1]
        if last.kind in _SHORT_LIVED and last.sentences and not (last.is_block and line):
            passages.append(_Passage(_PassageKind.PROSE))
        if heading := _HEADING.match(line):
            passages.append(_Passage(_PassageKind[str(heading.lastgroup)]))
            line, aside = line[heading.end() :].strip(), None
        if labels := list(_LABEL.finditer(line)):
            _add_answers(passages, line, labels, aside)
        elif (line.endswith(":") or line.count(" ") < 2) and (found := _sets_aside(line)):
            aside = found
            passages.append(_Passage(_PassageKind.PROSE))
            _add(passages, "" if found["rival"] else line)
        elif line:
            aside = aside if passages[-1].kind == _PassageKind.ASIDE else None
            _add(passages, line)
    return passages


def _sets_aside(lead: str) -> re.Match[str] | None:
    return _SETS_ASIDE.match(re.split(r"[.!?] ", lead[-_LONGEST_SENTENCE:])[-1])


def _add_answers(
    passages: list[_Passage], line: str, labels: list[re.Match[str]], aside: re.Match[str] | None
) -> None:
    """`aside` is the lead-in of the lines above, if it sets their answers aside."""
    lead = line[: labels[0].start()]
    _add(passages, lead)
    is_final = _FINAL.search(line, 0, labels[0].end())
    aside = _sets_aside(lead) or (None if is_final else aside)
    for label, end in zip(labels, [*(label.start() for label in labels[1:]), len(line)], strict=True):
        text, is_loose = line[label.end() : end], not (label["lat"] or label["lon"])
        axis: Axis = "lat" if label["lat"] or label["steering"] else "lon"
        is_block = not text.strip()
        if aside:
            passages.append(_Passage(_PassageKind.ASIDE, is_block=is_block))
            _add(passages, f"or {text.strip()}" if aside["rival"] else text)
        else:
            passages.append(_Passage(_PassageKind.ANSWER, axis, is_loose, is_block))
            _add(passages, text)


def _add(passages: list[_Passage], text: str) -> None:
    for whole in re.split(r"(?<=[.!?…])\s+", text.strip(" ,;|:")):
        sentence = whole[:_LONGEST_SENTENCE]
        if sentence.endswith("?"):
            continue
        *withdrawn, last = _SECOND_THOUGHT.split(sentence)
        for part in withdrawn:
            if any(map(str.isalpha, part)):
                passages[-1].sentences.append(part)
            passages.append(_Passage(_PassageKind.DECISION))
        if not withdrawn and _OBJECTION.match(last) and passages[-1].kind == _PassageKind.PROSE:
            passages.append(_Passage(_PassageKind.OBJECTION))
        if any(map(str.isalnum, last)):
            passages[-1].sentences.append(last)


def _mentions(passage: _Passage, navigation: str | None) -> list[ActionMention]:
    sentences = list(passage.sentences)
    for short, full in SHORT_FORMS[passage.axis].items() if passage.axis and sentences else ():
        ending = r"(?: (?:is )?(?:needed|required|necessary))?(?= ?(?:[.,;(–—/-]|$|or\b))"
        sentences[0] = re.sub(rf"^(?:{short}){ending}", full, sentences[0])
    return [
        replace(mention, stance="tentative")
        if passage.kind in (_PassageKind.OPTIONS, _PassageKind.ASIDE)
        else mention
        for number, sentence in enumerate(sentences)
        for mention in mentions_in(
            sentence, navigation, is_answer=passage.kind == _PassageKind.ANSWER and not number
        )
        if mention.stance != "described"
    ]


def _standing(axis: Axis, read: _ReadPassages) -> AxisReading:
    """The last answer or decision stands. Prose counts only without one."""
    declared = concluded = AxisReading()
    prose: list[ActionMention] = []
    excerpt = ""
    for passage, mentions in read:
        verdict = replace(fold(axis, mentions), excerpt=" ".join(passage.sentences))
        is_named = verdict.action != ABSENT
        is_plain = is_named and not verdict.is_weak and verdict.action != TENTATIVE
        if passage.axis == axis and passage.sentences and (is_named or not passage.is_loose):
            declared = verdict if is_named else replace(verdict, action=UNCLEAR)
        elif passage.kind == _PassageKind.DECISION and (is_plain or (is_named and declared.action == ABSENT)):
            declared = verdict
        elif passage.kind == _PassageKind.DECISION and _withdraws(mentions, declared, fold(axis, prose)):
            declared = verdict if is_named else replace(verdict, action=UNCLEAR)
        elif declared.action != ABSENT and passage.axis is None and mentions and mentions[0].is_alternative:
            is_other = mentions[0].axis == axis and mentions[0].action != declared.action
            declared = replace(declared, action=HEDGED) if is_other else declared
        elif passage.kind == _PassageKind.OBJECTION and is_plain and declared.action != ABSENT:
            is_more = verdict.action in LEADS_TO.get(declared.action, ())
            declared = verdict if is_more or not agree(declared.action, verdict.action) else declared
        elif is_plain and passage.axis is None and _gainsays(mentions, verdict.action, declared.action):
            declared = replace(declared, action=UNCLEAR)
        elif passage.kind == _PassageKind.CONCLUSION and is_plain:
            concluded = verdict
        else:
            prose += mentions
            excerpt = verdict.excerpt if is_named else excerpt
    of_prose = replace(fold(axis, prose), excerpt=excerpt)
    if declared.is_weak and not any(passage.axis == axis for passage, _ in read) and not of_prose.is_weak:
        declared = (
            declared
            if agree(declared.action, of_prose.action) or of_prose.action == ABSENT
            else AxisReading(UNCLEAR)
        )
    return next((v for v in (declared, concluded) if v.action != ABSENT), of_prose)


def _if_undisputed(axis: Axis, verdict: AxisReading, read: _ReadPassages) -> AxisReading:
    """Without a label, an action stands only if no words that the rules do not know might change it."""
    if _is_labelled(axis, read):
        return verdict
    more = _MAY_SAY_MORE.get(verdict.action)
    is_disputed = more and any(more.search(sentence) for sentence in _instructions(read))
    is_only_implied = verdict.is_weak and verdict.action == "keep_speed"
    if is_disputed or (is_only_implied and _asks_for_something_else(read)):
        return replace(verdict, action=UNCLEAR)
    return verdict


def _is_labelled(axis: Axis, read: _ReadPassages) -> bool:
    return any(passage.axis == axis and not passage.is_loose for passage, _ in read)


def _asks_for_something_else(read: _ReadPassages) -> bool:
    """Whether part of an instruction names no action that the rules know, as "take it easy" does not."""
    parts = (
        part
        for sentence in _instructions(read)
        for part in patterns.BOUNDARY.split(patterns.REASON.split(sentence)[0])
        if not (patterns.NO_INSTRUCTION.match(part) or patterns.BARE.fullmatch(f"{part} "))
        if _PRESCRIBES.search(part) or not _DESCRIBES.search(part)
    )
    return any(not any(wording.pattern.search(part) for wording in WORDINGS) for part in parts)


def _hedges_plainly(axis: Axis, verdict: AxisReading, read: _ReadPassages) -> bool:
    """In longer prose an "or" is often no hedge, which a model may see."""
    is_plain = _is_labelled(axis, read) or len(verdict.excerpt) <= _LONGEST_PLAIN_HEDGE
    return verdict.action == HEDGED and is_plain


def _instructions(read: _ReadPassages) -> Iterator[str]:
    """The sentences that may ask for something, without a reason that only describes."""
    for passage, _ in read:
        for sentence in passage.sentences:
            without_reason = patterns.REASON.split(sentence)[0]
            if _PRESCRIBES.search(sentence) or not _DESCRIBES.search(sentence):
                yield sentence
            elif not _DESCRIBES.search(without_reason.partition(";")[0]):
                yield without_reason


def _gainsays(mentions: Sequence[ActionMention], action: str, declared: str) -> bool:
    """Whether prose after an answer asks for something else, without saying that it corrects it."""
    is_other = not agree(declared, action) or (declared == "keep_lane" and action != declared)
    is_now = mentions[0].is_firm and not any(mention.is_later for mention in mentions)
    return declared not in _WHY and is_other and is_now


def _withdraws(mentions: Sequence[ActionMention], *earlier: AxisReading) -> bool:
    return any(m.stance == "negated" and m.action == verdict.action for m in mentions for verdict in earlier)


def _is_silent(axis: Axis, read: _ReadPassages) -> bool:
    """Whether no instruction holds so much as a word about the axis, which might be an unknown wording,
    or a word of another language.
    """
    has_trace = any(_TRACES[axis].search(words) or _FOREIGN.search(words) for words in _instructions(read))
    return not (has_trace or _is_labelled(axis, read) or (axis == "lon" and _asks_for_something_else(read)))
