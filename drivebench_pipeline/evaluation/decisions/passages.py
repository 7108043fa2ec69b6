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
    r"on (?:second thoughts?|reflection|closer \w+)|correction|scratch that|i mean|no(?=, )|sorry|make that|"
    r"let me (?:reconsider|revise|correct|change)(?: (?:that|this|it|my \w+))?(?: to)?|looking again|"
    r"i (?:take that back|changed? my mind|was wrong)|instead(?=,)|"
    r"(?:my )?final (?:decision|answer)(?: is)?)\b\W*"
)
_OBJECTION = re.compile(r"(?:however|but|nevertheless|that said)\b")
_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"\\n", "\n"),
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


@dataclass
class Passage:
    kind: Kind
    axis: Axis | None = None
    is_loose: bool = False
    """Its label, such as `Speed:`, may as well start a description."""
    sentences: list[str] = field(default_factory=list)


def passages_of(text: str, *, is_cut_off: bool) -> list[Passage]:
    """Questions are left out, and so is the sentence that a cut-off response ends in."""
    plain = text[-_MOST_CHARACTERS:].lower()
    for pattern, replacement in _REWRITES:
        plain = pattern.sub(replacement, plain)
    if is_cut_off:
        plain = plain[: max(map(plain.rfind, ".\n")) + 1]
    passages = [Passage(Kind.PROSE)]
    for line in filter(None, map(str.strip, plain.split("\n"))):
        if passages[-1].kind in (Kind.ANSWER, Kind.OBJECTION) and passages[-1].sentences:
            passages.append(Passage(Kind.PROSE))
        if heading := _HEADING.match(line):
            passages.append(Passage(Kind[str(heading.lastgroup)]))
            line = line[heading.end() :].strip()
        position = 0
        for label in _LABEL.finditer(line):
            _add(passages, line[position : label.start()])
            axis: Axis = "lat" if label["lat"] or label["steering"] else "lon"
            passages.append(Passage(Kind.ANSWER, axis, is_loose=not (label["lat"] or label["lon"])))
            position = label.end()
        _add(passages, line[position:])
    return passages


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
