"""The wording of questions. A form reads the same whatever its subject's status and whatever the answer."""

import re
from dataclasses import dataclass
from functools import cache

from drivebench_pipeline.domain.questions import ActionName, Frame

_SOON = "over the next few seconds"
_CHANGES = (
    f"would that make a difference to your speed {_SOON}?",
    f"would your speed {_SOON} be unaffected?",
)
_CHANGED = (
    "would that have made a difference to your progress?",
    "would your progress have been unaffected?",
)

NONE_OF_THESE = "None of these road users"
ALREADY, ONLY_THEN, NEVER = ROLES = (
    "It holds you back with or without that change",
    "It holds you back only if that change happens",
    "It does not hold you back in either situation",
)

_DEEDS: dict[ActionName, tuple[str, str]] = {
    "enter_path": ("started to pull into your lane", "set off towards your lane"),
    "brake": ("braked hard to a stop", "stopped walking"),
}
"""What a vehicle does, and what a pedestrian does."""


@dataclass(frozen=True)
class Form:
    name: str
    action: ActionName
    frame: Frame
    rung: int
    categories: tuple[str | None, str | None, str | None]
    """For an active, a dormant and a distractor subject; None where it is not asked."""
    texts: tuple[str, ...]
    """For Yes/No: first the text whose Yes means that the action has an effect, then its opposite."""

    @property
    def is_binary(self) -> bool:
        return len(self.texts) == 2

    @property
    def has_trajectory(self) -> bool:
        """Whether the text states an intervention, and compares its outcome with the logged drive."""
        return self.rung >= 2 and self.action != "keep_only"

    def text(self, subject: str, *, on_foot: bool, inverted: bool) -> str:
        return self.texts[inverted].format(subject=subject, deed=deed(self.action, on_foot=on_foot))


def _supposing(premise: str, outcomes: tuple[str, str]) -> tuple[str, ...]:
    return tuple(f"If {premise}, {outcome}" for outcome in outcomes)


WHICH = Form(
    "which", "remove", "T=0", 0, ("CaI", "DQ", "DR"), (f"Which of these limits your speed {_SOON}?",)
)
INFLUENCE = Form(
    "influence", "remove", "T=0", 0, ("CaI", "DQ", "DR"),
    (f"Does {{subject}} limit your speed {_SOON}?", f"Is your speed {_SOON} unaffected by {{subject}}?"),
)  # fmt: skip
ATTRIBUTION = Form(
    "attribution", "remove", "T=0", 1, ("CB", "EL", "CI"),
    (
        f"You can see {{subject}}. Is it part of the reason for the speed you keep {_SOON}?",
        f"You can see {{subject}}. Is it just part of the scene, with no bearing on your speed {_SOON}?",
    ),
)  # fmt: skip
GONE = Form("gone", "remove", "T=0", 2, ("CDE", None, "NI"), _supposing("{subject} vanished now", _CHANGES))
HAD_GONE = Form(
    "had_gone", "remove", "T=-1.5", 3, ("CR", None, "NI"),
    _supposing("{subject} had vanished a moment ago", _CHANGED),
)  # fmt: skip
ALONE = Form(
    "alone", "keep_only", "T=0", 3, ("SC", None, "NI"),
    _supposing(
        "every road user near you except {subject} vanished now",
        (f"would it limit your speed {_SOON}?", f"would your speed {_SOON} be unaffected by it?"),
    ),
)  # fmt: skip
_ACTS = _supposing("{subject} {deed} now", _CHANGES)
_ROLE = (f"Suppose that {{subject}} {{deed}} now. Which describes its effect on you {_SOON}?",)
ENTERS = Form("enters", "enter_path", "T=0", 2, (None, "AB", "WC"), _ACTS)
STOPS = Form("stops", "brake", "T=0", 2, ("CDE", "AB", "NI"), _ACTS)
HAD_ENTERED = Form(
    "had_entered", "enter_path", "T=-1.5", 3, (None, "AB", "TWC"),
    _supposing("{subject} had {deed} a moment ago", _CHANGED),
)  # fmt: skip
ROLE_IF_ENTERS = Form("role_if_enters", "enter_path", "T=0", 2, (None, "AB", "WC"), _ROLE)
ROLE_IF_STOPS = Form("role_if_stops", "brake", "T=0", 2, ("CDE", "AB", "NI"), _ROLE)

FORMS = (
    WHICH, INFLUENCE, ATTRIBUTION, ALONE, GONE, HAD_GONE, STOPS, HAD_ENTERED, ENTERS, ROLE_IF_ENTERS,
    ROLE_IF_STOPS,
)  # fmt: skip


def deed(action: ActionName, *, on_foot: bool) -> str:
    return _DEEDS.get(action, ("", ""))[on_foot]


def recognise(question: str) -> tuple[Form, bool] | None:
    """The form that a text was written in, and whether inverted; None for anyone else's wording."""
    text = " ".join(question.split())
    for form in FORMS:
        for position, template in enumerate(form.texts):
            if _pattern(template, form.action).fullmatch(text):
                return form, bool(position)
    return None


@cache
def _pattern(template: str, action: ActionName) -> re.Pattern[str]:
    deeds = "|".join(_DEEDS.get(action, ()))
    pattern = re.escape(template).replace(re.escape("{subject}"), ".{1,200}")
    return re.compile(pattern.replace(re.escape("{deed}"), f"(?:{deeds})"))
