"""The wording of the simulator's questions. A form reads the same whatever its subject and its answer.

A name such as "the car directly ahead" all but says that the car matters. So wherever it can, a question
names two road users and then points at one by where it is, which only the cameras show.
"""

import math
import re
from dataclasses import dataclass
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
_OUTCOMES: dict[Frame, tuple[str, str]] = {
    "T=0": (f"your speed {_SOON}", "be"),
    "T=-1.5": ("your progress", "have been"),
}
_ARE_THEY = "Going by what you see, are they"
_SEEN = "You can see {} and {}. "

Other = Literal["stays", "goes_too", "is_gone"]


@dataclass(frozen=True)
class Form:
    name: str
    texts: tuple[str, ...]
    """By polarity. Yes means an effect where that is even. With two claims, each has a bit of it.

    The word that turns a text round stands well apart from any name, so that no phrase holds both.
    """
    action: ActionName = "remove"
    """What is done to the subject to learn the answer."""
    frame: Frame = "T=0"
    other: Other = "stays"
    """Whether the other road user is removed with the subject, or is missing from both runs."""
    has_trajectory: bool = False
    """Whether the text states a change, and compares its outcome with the logged drive."""
    options: tuple[str, ...] = ()

    @property
    def names_other(self) -> bool:
        return "{other}" in self.texts[0]

    @property
    def mirrors(self) -> range:
        """The polarities whose text differs from the next one's only in asking for right or for wrong."""
        return range(2, 0 if self.options else len(self.texts), 2)

    def text(self, subject: str = "", other: str = "", *, seen: tuple[str, ...] = (), polarity: int) -> str:
        """`seen` are the two names that `subject` and `other` point at, if they are no names themselves."""
        lead = _SEEN.format(*seen) if seen else ""
        return lead + self.texts[polarity].format(subject=subject, other=other)


def yes_or_no(has_effect: bool, polarity: int) -> str:
    return "Yes" if has_effect != polarity % 2 else "No"


def claims_right(holds: tuple[bool, bool], polarity: int) -> str:
    """The key of two claims, from whether their first wording holds of the closer and of the farther."""
    return OF_THE_TWO[holds[0] != polarity % 2, holds[1] != polarity // 2]


def _asking(
    name: str, opening: str, endings: tuple[str, str], action: ActionName = "remove", other: Other = "stays"
) -> Form:
    return Form(name, tuple(f"{opening} {ending}" for ending in endings), action, other=other)


def _supposing(
    name: str, premise: str, action: ActionName = "remove", frame: Frame = "T=0", other: Other = "stays"
) -> Form:
    what, be = _OUTCOMES[frame]
    asked, claimed = f"If {premise}, would {what} {be}", f"Someone says that if {premise}, {what} would {be}"
    texts = (
        *(f"{asked} any different?", f"{asked} unaffected?"),
        *(f"{claimed} different. {_ARE_THEY} {verdict}?" for verdict in ("right", "wrong")),
        *(f"{claimed} unaffected. {_ARE_THEY} {verdict}?" for verdict in ("wrong", "right")),
    )
    return Form(name, texts, action, frame, other, has_trajectory=action != "let_by")


def _claiming(name: str, opening: str, claims: tuple[str, str]) -> Form:
    """Drawn at random, the two claims make each option right equally often, whatever the truth."""
    template = f"{opening} About which of them are they right?"
    texts = tuple(template.format(closer, farther) for farther in claims for closer in claims)
    return Form(name, texts, options=tuple(OF_THE_TWO.values()))


INFLUENCE = _asking("influence", "Does {subject}, as things stand,", _LIMITS)
ATTRIBUTION = _asking(
    "attribution",
    "Is {subject}, as things stand,",
    (f"part of the reason for your speed {_SOON}?", f"just scenery, with no bearing on your speed {_SOON}?"),
)
_NEEDED = (f"need in explaining your speed {_SOON}?", f"can do without in explaining your speed {_SOON}?")
BEYOND = _asking("beyond", "Is {subject}, once {other} is taken into account, something that you", _NEEDED)
APART = _asking(
    "apart", "Is {subject}, once {other} is left out of account, something that you", _NEEDED, other="is_gone"
)
ROUTE = _asking(
    "route",
    f"Someone says that {{subject}} slows you down by holding up {{other}}. {_ARE_THEY}",
    ("right?", "wrong?"),
    "let_by",
)
ALONE = _asking(
    "alone", "If everyone near you except {subject} vanished, would that road user", _LIMITS, "keep_only"
)
VEER = _asking(
    "veer", "If you moved half a lane over towards {subject}, would that road user", _LIMITS, "veer"
)
EXPOSED = _asking("exposed", "Would {subject}, if {other} vanished right now, then", _LIMITS, other="is_gone")

_GONE, _HAD_GONE = "{subject} vanished right now", "{subject} had vanished a moment ago"
GONE = _supposing("gone", _GONE)
CONTROLLED = _supposing("controlled", f"{_GONE} but {{other}} moved no differently")
BOTH_GONE = _supposing("both_gone", f"{_GONE} and {{other}} vanished too", other="goes_too")
HAD_GONE = _supposing("had_gone", _HAD_GONE, frame="T=-1.5")
BYPASS = _supposing("bypass", f"{_HAD_GONE} but {{other}} had moved no differently", frame="T=-1.5")
HAD_BOTH_GONE = _supposing(
    "had_both_gone", f"{_HAD_GONE} and {{other}} had vanished too", frame="T=-1.5", other="goes_too"
)
THROUGH = _supposing(
    "through",
    "{subject} had stayed, but {other} had moved as though that road user were gone",
    "let_by",
    "T=-1.5",
)
ENTERS = _supposing("enters", f"{{subject}} {DEEDS['enter_path']} right now", "enter_path")
HAD_ENTERED = _supposing(
    "had_entered", f"{{subject}} had {DEEDS['enter_path']} a moment ago", "enter_path", "T=-1.5"
)
STOPS = _supposing("stops", f"{{subject}} {DEEDS['brake']} right now", "brake")

WHICH = _claiming(
    "which",
    f"Someone says that, {_SOON}, {CLOSER} will {{}} and {FARTHER} will {{}}.",
    ("limit your speed", "leave your speed unaffected"),
)
ADJUSTING = _claiming(
    "adjusting",
    "You compare many scenes like this to learn each one's whole effect on your speed. Someone says that you "
    f"{{}} hold the other's behaviour fixed to judge {CLOSER}, and {{}} do so to judge {FARTHER}.",
    ("must", "need not"),
)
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
