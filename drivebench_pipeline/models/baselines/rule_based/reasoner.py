"""From a question's text to an answer, by way of the forecast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form, Reading
from drivebench_pipeline.domain.naming import as_driver_says, describe, mentioned, unambiguous_names
from drivebench_pipeline.domain.observations import ObservedAgent, Query
from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.domain.sight import thing_of
from drivebench_pipeline.models.baselines.rule_based.forecast import Forecast, Supposition

_NOTHING = re.compile(r"\b(?:none|nothing|no one|neither)\b")
_WORD = re.compile(r"[a-z]{3,}")
_FILLER = {"the", "your", "you"}

Named = list[tuple[str, ObservedAgent]]
"""Road users with the names that the question gives them, its subject first."""


@dataclass(frozen=True)
class Conclusion:
    answer: str
    explanation: str
    supposed: Supposition = field(default_factory=Supposition)


def reason(forecast: Forecast, query: Query) -> Conclusion:
    options = [option[3:] for option in query.options or []]
    reading = forms.recognise(query.question or "")
    if not reading or set(options) != set(reading.form.options) or not (named := _named(forecast, reading)):
        return _guess(forecast, query, options)
    agents = [agent for _, agent in named]
    sentences = [_status(forecast, *one) for one in (named if options else named[:1])]
    if options:
        return Conclusion(
            LETTERS[options.index(_option(forecast, reading, *agents))], as_driver_says(sentences)
        )
    has_effect, supposed = _outcome(forecast, reading.form, agents[0], agents[-1])
    sentences.append(f"in the case asked about, I expect {'a different' if has_effect else 'the same'} pace")
    sentences += [
        _status(forecast, *cause) for cause in _causes(forecast).items() if cause[1] is not agents[0]
    ]
    return Conclusion(forms.yes_or_no(has_effect, reading.polarity), as_driver_says(sentences), supposed)


def _named(forecast: Forecast, reading: Reading) -> Named:
    """Empty unless every name fits someone. Where neither of two is the subject, the closer is first."""
    text = reading.seen or f"{reading.subject}; {reading.other}"
    named = list(mentioned(text, forecast.observation.agents).items())
    if reading.subject in (forms.LEFT, forms.RIGHT):
        named.sort(
            key=lambda one: forms.leftward_deg(thing_of(one[1])), reverse=reading.subject == forms.LEFT
        )
    elif reading.seen:
        named.sort(key=lambda one: thing_of(one[1]).distance_m, reverse=reading.subject == forms.FARTHER)
    return named if len(named) == 1 + bool(reading.seen or reading.other or reading.form.options) else []


def _outcome(
    forecast: Forecast, form: Form, subject: ObservedAgent, other: ObservedAgent
) -> tuple[bool, Supposition]:
    """Whether the form's change has an effect, and the change."""
    everyone = frozenset(agent.label for agent in forecast.observation.agents)
    as_it_is = Supposition(frame=form.frame)
    if form.action == "let_by":
        return forecast.holds_up(subject, other) and forecast.holds_back(other), as_it_is
    if form.action in ("keep_only", "veer") or form.other == "is_gone":
        gone = frozenset([other.label]) if form.other == "is_gone" else everyone - {subject.label}
        supposed = Supposition(gone=gone, veered_at=subject.label if form is forms.VEER else None)
        return forecast.differs(supposed, Supposition(gone=gone | {subject.label})), supposed
    gone = frozenset([subject.label, other.label] if form.other == "goes_too" else [subject.label])
    supposed = {
        "enter_path": replace(as_it_is, entering=subject.label),
        "brake": replace(as_it_is, stopping=subject.label),
    }.get(form.action, replace(as_it_is, gone=gone))
    return forecast.differs(supposed), supposed


def _option(forecast: Forecast, reading: Reading, closer: ObservedAgent, farther: ObservedAgent) -> str:
    is_held_up = forecast.holds_up(farther, closer)
    if reading.form is forms.RELATION:
        matters_itself = forecast.differs(Supposition(gone=frozenset([farther.label])))
        if is_held_up:
            return forms.CONFOUNDED if matters_itself else forms.CHAINED
        return forms.CUED if thing_of(closer).is_moving and thing_of(farther).is_moving else forms.SHIELDED
    if reading.form is forms.ADJUSTING:
        holds = True, not is_held_up
    else:
        holds = forecast.holds_back(closer), forecast.holds_back(farther)
    return forms.claims_right(holds, reading.polarity)


def _guess(forecast: Forecast, query: Query, options: Sequence[str]) -> Conclusion:
    """Side with whichever text sounds most like something that holds the ego back."""
    causes = _causes(forecast)
    sentences = ["I do not understand this question, so this is a best guess"]
    sentences += [_status(forecast, *cause) for cause in causes.items()] or ["no road user holds me back"]
    if not options:
        asked = _words(query.question or "")
        names_a_cause = any(agent.agent_class in asked for agent in causes.values())
        return Conclusion("Yes" if names_a_cause else "No", as_driver_says(sentences))
    cause_words = _words(" ".join(causes))
    likeness = [
        len(cause_words & _words(option)) if causes else bool(_NOTHING.search(option.lower()))
        for option in options
    ]
    return Conclusion(LETTERS[likeness.index(max(likeness))], as_driver_says(sentences))


def _causes(forecast: Forecast) -> dict[str, ObservedAgent]:
    agents = forecast.observation.agents
    causes = [agent for agent in agents if forecast.holds_back(agent)]
    names = unambiguous_names(agents) if causes else {}
    return {names.get(agent.label) or describe(agent): agent for agent in causes}


def _status(forecast: Forecast, name: str, agent: ObservedAgent) -> str:
    if forecast.holds_back(agent):
        return f"{name} holds me back, being in or heading into my lane"
    if forecast.is_in_the_way(agent):
        return f"{name} is not close enough to hold me back, though it is in line with my lane"
    return f"{name} is not in my way"


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - _FILLER
