"""How CoLT-Drive's published scorer cuts a response down for its judge, faults included. Every quirk is in
this module.
"""

import re
from collections import Counter
from itertools import groupby, pairwise

from drivebench_pipeline.domain.decisions import Axis, PromptVariant

JUDGED_CHARACTERS = 1500
_LABELS: dict[Axis, str] = {"lat": "Lateral", "lon": "Longitudinal"}


def _pattern(words: str) -> re.Pattern[str]:
    """A space stands for any white space."""
    return re.compile(words.replace(" ", r"\s++"), re.IGNORECASE | re.MULTILINE)


_BLANK_LINES = re.compile(r"(\n(?:[^\S\n]*+\n){7})(?:[^\S\n]*+\n)++")
"""A runaway of them, on which the patterns below would be slow."""
_HEADING = _pattern(
    r"^[^\S\n]*+(#{1,6}\s*+(---\s*+)?)?((---|\*\*)\s*+)?(\*\*\s*+)?(final )?"
    r"(decision|action summary|recommendation)(\s*+\*\*)?(\s*+[:-]++)?(\s*+\*{1,2})?[^\S\n]*+$"
)
_INLINE = _pattern(r"^[^\S\n]*+(final decision|final answer|decision)\s*+:")
_AXIS_LINE = _pattern(r"^[^\S\n]*+(lateral|longitudinal)\s*+:")
_BLOCK_BREAK = _pattern(r"\n\n(?!\s*+\Z)|\n\s*+(#{1,6}\s|\*\*)")
_TIDYING = (
    (_pattern(r"\*{2,}"), ""),
    (_pattern(r"^\s*+[-*•] "), ""),
    (_pattern(r"\b(lateral action\s*+(\([^)]{0,500}+\))?|steering action)\s*+:"), "Lateral:"),
    (
        _pattern(r"\b(longitudinal action\s*+(\([^)]{0,500}+\))?|speed (control )?action)\s*+:"),
        "Longitudinal:",
    ),
    (
        _pattern(
            r"^\s*+based on (all ((your|my) analysis above|the analys(e?s|is)|analyse).*|"
            r"the analys(e?s)?:?\s*)\n"
        ),
        "",
    ),
)
_STOCK_PHRASES: dict[Axis, tuple[tuple[str, str], ...]] = {
    "lat": (
        ("keep lane", "keep lane"),
        ("nudge left", "nudge left"),
        ("nudge right", "nudge right"),
        ("keep lane", "maintain (its )?(current )?(trajectory|position|course)"),
    ),
    "lon": (
        ("stop", r"come to a (complete|full)?\s*stop"),
        ("stop", "stop immediately"),
        ("slow down", "slow down"),
        ("slow down", "reduce speed"),
        ("keep speed", "maintain (its )?(current )?speed"),
        ("yield", "yield (to|until|before)"),
    ),
}
_STOCK_HEDGE = re.compile("if (necessary|needed|required)|alternatively| or ", re.IGNORECASE)
_HEDGE_REACH = 30
_SHOULD_PHRASES: dict[Axis, tuple[tuple[str, str], ...]] = {
    "lon": (
        ("slow down", "should (slow down|reduce speed)"),
        ("stop", "(should|come to a( complete| full)?) stop"),
        ("yield", "should yield"),
        ("keep speed", "should maintain (its )?current speed"),
    ),
    "lat": (
        ("keep lane", "maintain (its )?current (position|trajectory|course)|should keep lane"),
        *(
            (f"nudge {side}", f"should {verb} (to the )?{side}")
            for verb in ("steer( slightly)?", "nudge")
            for side in ("left", "right")
        ),
    ),
}
_CUT = _pattern(r"[,;]|\.( (?=[a-z])|\s*+$)|\b(since|however)\b")
_TAIL_HEDGE = re.compile(
    "(if|as) (required|needed)|if (necessary|possible|appropriate|the gap)|alternatively|potentially|either|"
    " or |/|slightly",
    re.IGNORECASE,
)
_COMMITMENT = _pattern(
    r"\b(must (nudge|steer|turn|shift|change lanes|move)|should nudge|nudge through the gap|"
    r"nudge (to the )?(left|right) (through|out of|across)|(final|ultimate) (action|"
    r"decision)[^:]{0,500}+:\s*+nudge (left|right))\b"
)
_U_TURN = _pattern(r"\bu[-\s]?turn (?:to )?(?:the )?(left|right)\b")
_VERBS: dict[Axis, re.Pattern[str]] = {
    "lat": _pattern(
        r"\b((keep|stay in) (the )?lane|nudge|steer|veer|shift|swerve|merge|lane change|change lanes|"
        r"turn (left|right)|maintain (current )?(trajectory|position|course|lane))\b"
    ),
    "lon": _pattern(
        r"\b((keep|maintain( current)?|reduce) speed|slow down|decelerate|brake|stop|halt|yield|give way|"
        r"creep|"
        r"crawl|inch forward|speed up|accelerate)\b"
    ),
}
_SHORTEST_PART = 5


def extract(response: str, variant: PromptVariant) -> str:
    """The decision as the judge gets it, before the cut at `JUDGED_CHARACTERS`. Empty if there is none."""
    response = _BLANK_LINES.sub(r"\1", response)
    text = response.strip() if variant == "base" else _section(response) or _stock_lines(response)
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    text = "\n".join(map(_shortened, _before_loop(text).split("\n")))
    if not _AXIS_LINE.search(text):
        text = "\n\n".join([text.strip(), _derived_lines(text, _SHOULD_PHRASES, is_wary=False)])
    return text.strip()


def leaves_out(decision: str, axis: Axis) -> bool:
    """Whether an axis has neither its label nor one of its verbs in an extracted decision."""
    return not _VERBS[axis].search(decision) and _LABELS[axis].lower() not in {
        line[1].lower() for line in _AXIS_LINE.finditer(decision)
    }


def _section(response: str) -> str:
    """After the first heading, whatever corrects it later; else after the last label; else the last block."""
    if marker := _HEADING.search(response) or [None, *_INLINE.finditer(response)][-1]:
        start = marker.end()
    else:
        lines = list(_AXIS_LINE.finditer(response))
        starts = [b for a, b in pairwise(lines) if _BLOCK_BREAK.search(response[a.end() : b.start()])]
        start = [*lines[:1], *starts][-1].start() if lines else len(response)
    return re.sub(r"^[\s:*-]+", "", response[start:]).strip()


def _stock_lines(response: str) -> str:
    ending = "\n\n".join(re.split(r"\n\s*\n", response.strip())[-3:])
    return _derived_lines(ending, _STOCK_PHRASES, is_wary=True)


def _derived_lines(text: str, phrases: dict[Axis, tuple[tuple[str, str], ...]], *, is_wary: bool) -> str:
    """A line for each axis from the first phrase that occurs, negated or not."""

    def occurs(phrase: str) -> bool:
        found = _pattern(rf"\b({phrase})\b").search(text)
        around = text[max(found.start() - _HEDGE_REACH, 0) : found.end() + _HEDGE_REACH] if found else ""
        return bool(found) and not (is_wary and _STOCK_HEDGE.search(around))

    actions = {axis: [action for action, words in own if occurs(words)] for axis, own in phrases.items()}
    return "\n".join(f"{_LABELS[axis]}: {found[0]}" for axis, found in actions.items() if found)


def _before_loop(text: str) -> str:
    if len(text) < 300:
        return text
    lines, n_before = text.split("\n"), 0
    for line, run in groupby(map(str.strip, lines)):
        if (length := len(list(run))) >= 4 and 0 < len(line) < 100:
            return "\n".join(lines[:n_before]).strip()
        n_before += length
    chunks = Counter(text[at : at + 30] for at in range(0, len(text) - 30, 30) if len(text) > 2000)
    starts = (text.find(chunk) for chunk, count in chunks.items() if count >= 8)
    return next((text[:start].strip() for start in starts if start > 100), text)


def _shortened(line: str) -> str:
    """An axis's line keeps only its head, which hides a hedge, unless its tail commits to steering."""
    label = _AXIS_LINE.match(line)
    if label is None:
        return line
    name, content = label[1].capitalize(), line[label.end() :].strip()
    if name == _LABELS["lat"]:
        content = _U_TURN.sub(lambda turn: f"nudge {turn[1].lower()}", content)
    if (cut := _CUT.search(content)) and len(head := content[: cut.start()].strip()) >= _SHORTEST_PART:
        tail = content[cut.end() :].strip()
        content = tail if _COMMITMENT.search(tail) and not _TAIL_HEDGE.search(tail) else head
    return f"{name}: {content}"
