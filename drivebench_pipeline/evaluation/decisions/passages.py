"""A response cut into passages, each with the standing that its heading, label or first words give it."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from drivebench_pipeline.domain.decisions import Axis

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


class Kind(Enum):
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


_SHORT_LIVED = (Kind.ANSWER, Kind.ASIDE, Kind.OBJECTION)


@dataclass
class Passage:
    kind: Kind
    axis: Axis | None = None
    is_loose: bool = False
    """Its label, such as `Speed:`, may as well start a description."""
    is_block: bool = False
    """Its label has a line of its own, so it runs on to the next blank line."""
    sentences: list[str] = field(default_factory=list)


def passages_of(text: str, *, is_cut_off: bool) -> list[Passage]:
    """Questions are left out, and so is the sentence that a cut-off response ends in."""
    plain = text[-_MOST_CHARACTERS:].lower()
    for pattern, replacement in _REWRITES:
        plain = pattern.sub(replacement, plain)
    if is_cut_off:
        plain = plain[: max(map(plain.rfind, ".\n")) + 1]
    if (turn := _NEXT_TURN.search(plain)) and _LABEL.search(plain, 0, turn.start()):
        plain = plain[: turn.start()]  # The model went on to make up another question.
    passages = [Passage(Kind.PROSE)]
    aside: re.Match[str] | None = None
    for line in map(str.strip, plain.split("\n")):
        last = passages[-1]
        if last.kind in _SHORT_LIVED and last.sentences and not (last.is_block and line):
            passages.append(Passage(Kind.PROSE))
        if heading := _HEADING.match(line):
            passages.append(Passage(Kind[str(heading.lastgroup)]))
            line, aside = line[heading.end() :].strip(), None
        if labels := list(_LABEL.finditer(line)):
            _add_answers(passages, line, labels, aside)
        elif (line.endswith(":") or line.count(" ") < 2) and (found := _sets_aside(line)):
            aside = found
            passages.append(Passage(Kind.PROSE))
            _add(passages, "" if found["rival"] else line)
        elif line:
            aside = aside if passages[-1].kind == Kind.ASIDE else None
            _add(passages, line)
    return passages


def _sets_aside(lead: str) -> re.Match[str] | None:
    return _SETS_ASIDE.match(re.split(r"[.!?] ", lead[-_LONGEST_SENTENCE:])[-1])


def _add_answers(
    passages: list[Passage], line: str, labels: list[re.Match[str]], aside: re.Match[str] | None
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
            passages.append(Passage(Kind.ASIDE, is_block=is_block))
            _add(passages, f"or {text.strip()}" if aside["rival"] else text)
        else:
            passages.append(Passage(Kind.ANSWER, axis, is_loose, is_block))
            _add(passages, text)


def _add(passages: list[Passage], text: str) -> None:
    for whole in re.split(r"(?<=[.!?…])\s+", text.strip(" ,;|:")):
        sentence = whole[:_LONGEST_SENTENCE]
        if sentence.endswith("?"):
            continue
        *withdrawn, last = _SECOND_THOUGHT.split(sentence)
        for part in withdrawn:
            passages[-1].sentences += [part] * any(map(str.isalpha, part))
            passages.append(Passage(Kind.DECISION))
        if not withdrawn and _OBJECTION.match(last) and passages[-1].kind == Kind.PROSE:
            passages.append(Passage(Kind.OBJECTION))
        passages[-1].sentences += [last] * any(map(str.isalnum, last))
