"""The wording of the simulator's questions. A form reads the same whatever its subject and its answer.

A name such as "the car directly ahead" all but says that the car matters. So wherever it can, a question
names two road users and then points at one by where it is, which only the cameras show.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from drivebench_pipeline.domain.questions import ActionName, Frame
from drivebench_pipeline.domain.sight import Thing

CLOSER, FARTHER, THE_OTHER = "the one closer to you", "the one farther from you", "the other one"
LEFT, RIGHT = "the one further left", "the one further right"
OF_THE_TWO = {
    (True, False): f"Only {CLOSER}",
    (False, True): f"Only {FARTHER}",
    (True, True): "Both the one and the other",
    (False, False): "Neither the one nor the other",
}
"""By whether the question holds of the closer and of the farther."""
CHAINED, CONFOUNDED, CUED, SHIELDED = RELATIONS = (
    "One holds up the other, and only that other holds you back directly",
    "One holds up the other, and each of the two holds you back directly",
    "Neither holds up the other, yet both bar your way on one shared cue",
    "Neither holds up the other, and one matters only if the other is gone",
)
DEEDS: dict[ActionName, str] = {"enter_path": "started moving into your lane", "brake": "stopped short"}

_SOON = "over the next few seconds"
_LIMITS = (f"limit your speed {_SOON}?", f"leave your speed {_SOON} unaffected?")
_CHANGES = (f"would your speed {_SOON} be any different?", f"would your speed {_SOON} be unaffected?")
_CHANGED = ("would your progress have been any different?", "would your progress have been unaffected?")
_SEEN = "You can see {} and {}. "


@dataclass(frozen=True)
class Form:
    name: str
    texts: tuple[str, ...]
    """By polarity. The text of 0 asks for an effect and that of 1 for none; with two claims, each has a bit."""
    action: ActionName = "remove"
    """What is done to the subject to learn the answer."""
    frame: Frame = "T=0"
    has_trajectory: bool = False
    """Whether the text states a change, and compares its outcome with the logged drive."""
    options: tuple[str, ...] = ()
    other: Literal["stays", "goes_too", "is_gone"] = "stays"
    """Whether the other road user is removed with the subject, or is missing from both runs."""

    @property
    def names_other(self) -> bool:
        return "{other}" in self.texts[0]

    def text(self, subject: str = "", other: str = "", *, seen: tuple[str, ...] = (), polarity: int) -> str:
        """`seen` are the two names that `subject` and `other` point at, if they are no names themselves."""
        lead = _SEEN.format(*seen) if seen else ""
        return lead + self.texts[polarity].format(subject=subject, other=other)


def _either(opening: str, endings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{opening} {ending}" for ending in endings)


def _claims(name: str, template: str, claims: tuple[str, str]) -> Form:
    """Drawn at random, the two claims make each option right equally often, whatever the truth."""
    texts = tuple(template.format(closer, farther) for farther in claims for closer in claims)
    return Form(name, texts, options=tuple(OF_THE_TWO.values()))


def claims_right(holds: tuple[bool, bool], polarity: int) -> str:
    """The key of a form with two claims, from whether their first wording holds of the closer and the farther."""
    return OF_THE_TWO[holds[0] != polarity % 2, holds[1] != polarity // 2]


def _supposing(name: str, premise: str, action: ActionName = "remove", frame: Frame = "T=0") -> Form:
    texts = _either(f"If {premise},", _CHANGES if frame == "T=0" else _CHANGED)
    return Form(name, texts, action, frame, has_trajectory=action != "let_by")


_EXPLAINS = _either(
    "something that you",
    (f"need to explain your speed {_SOON}?", f"can do without in explaining your speed {_SOON}?"),
)
_IS_A_REASON = (
    f"part of the reason for your speed {_SOON}?",
    f"just scenery, with no bearing on your speed {_SOON}?",
)
_BY_HOLDING_UP = (
    "Someone says that {subject} slows you down by holding up {other}. Going by what you see, are they"
)
_WHICH = f"Someone says that, {_SOON}, {CLOSER} will {{}} and {FARTHER} will {{}}. About which of them are they right?"
_ADJUSTING = (
    "You compare many scenes like this to learn each one's whole effect on your speed. Someone says that you {} "
    f"hold the other's behaviour fixed to judge {CLOSER}, and {{}} do so to judge {FARTHER}. About which of them "
    "are they right?"
)

INFLUENCE = Form("influence", _either("Does {subject}, as things stand,", _LIMITS))
ATTRIBUTION = Form("attribution", _either("Is {subject}, as things stand,", _IS_A_REASON))
BEYOND = Form("beyond", _either("Is {subject}, once {other} has been taken into account,", _EXPLAINS))
ROUTE = Form("route", _either(_BY_HOLDING_UP, ("right?", "wrong?")), "let_by")
GONE = _supposing("gone", "{subject} vanished right now")
HAD_GONE = _supposing("had_gone", "{subject} had vanished a moment ago", frame="T=-1.5")
CONTROLLED = _supposing("controlled", "{subject} vanished right now but {other} carried on just as before")
BYPASS = _supposing(
    "bypass", "{subject} had vanished a moment ago but {other} had carried on just as before", frame="T=-1.5"
)
THROUGH = _supposing(
    "through",
    "{subject} had stayed, but {other} had moved as though that road user were gone",
    "let_by",
    "T=-1.5",
)
ENTERS = _supposing("enters", f"{{subject}} {DEEDS['enter_path']} right now", "enter_path")
STOPS = _supposing("stops", f"{{subject}} {DEEDS['brake']} right now", "brake")
HAD_ENTERED = _supposing(
    "had_entered", f"{{subject}} had {DEEDS['enter_path']} a moment ago", "enter_path", "T=-1.5"
)
ALONE = Form(
    "alone",
    _either("If everyone near you except {subject} vanished, would that road user", _LIMITS),
    "keep_only",
)
VEER = Form(
    "veer",
    _either("If you moved half a lane over towards {subject}, would that road user then", _LIMITS),
    "veer",
)
EXPOSED = Form(
    "exposed", _either("Would {subject}, if {other} vanished right now, then", _LIMITS), other="is_gone"
)
APART = Form("apart", _either("Is {subject}, if {other} is left out of account,", _EXPLAINS), other="is_gone")
BOTH_GONE = replace(
    _supposing("both_gone", "{subject} vanished right now and {other} vanished too"), other="goes_too"
)
HAD_BOTH_GONE = replace(
    _supposing(
        "had_both_gone", "{subject} had vanished a moment ago and {other} had vanished too", frame="T=-1.5"
    ),
    other="goes_too",
)
WHICH = _claims("which", _WHICH, ("limit your speed", "leave your speed unaffected"))
ADJUSTING = _claims("adjusting", _ADJUSTING, ("must", "need not"))
RELATION = Form("relation", ("Which best describes how they bear on your speed?",), options=RELATIONS)

FORMS = (
    INFLUENCE, ATTRIBUTION, BEYOND, ROUTE, GONE, HAD_GONE, CONTROLLED, BYPASS, THROUGH, ENTERS, STOPS,
    HAD_ENTERED, ALONE, VEER, EXPOSED, APART, BOTH_GONE, HAD_BOTH_GONE, WHICH, ADJUSTING, RELATION,
)  # fmt: skip
SIBLINGS = {BEYOND: APART, CONTROLLED: BOTH_GONE, HAD_GONE: HAD_BOTH_GONE}
"""For two causes that hide each other: the form with the same ending and the opposite answer."""


def leftward_deg(thing: Thing) -> float:
    """What "further left" compares."""
    return math.copysign(thing.bearing_deg, thing.y_m)


@dataclass(frozen=True)
class Reading:
    """The arguments that a text was written from."""

    form: Form
    polarity: int
    seen: str = ""
    subject: str = ""
    other: str = ""


def recognise(question: str) -> Reading | None:
    """None for anyone else's wording."""
    text = " ".join(question.split())
    for form in FORMS:
        for polarity, template in enumerate(form.texts):
            if found := _pattern(template).fullmatch(text):
                return Reading(form, polarity, **found.groupdict(""))
    return None


@cache
def _pattern(template: str) -> re.Pattern[str]:
    pattern = re.escape(template)
    for slot in ("subject", "other"):
        pattern = pattern.replace(re.escape(f"{{{slot}}}"), f"(?P<{slot}>the [a-z ]{{1,100}}?)")
    return re.compile(rf"(?:You can see (?P<seen>[a-z ]{{1,200}})\. )?{pattern}")
