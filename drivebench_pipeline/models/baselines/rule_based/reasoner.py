"""From a question's text to an answer, by way of the forecast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.naming import as_driver_says, describe, mentioned, unambiguous_names
from drivebench_pipeline.domain.observations import ObservedAgent, Query
from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.models.baselines.rule_based.forecast import Forecast, Supposition

_NOTHING = re.compile(r"\b(?:none|nothing|no one)\b")
_WORD = re.compile(r"[a-z]{3,}")
_FILLER = {"the", "your", "you"}


@dataclass(frozen=True)
class Conclusion:
    answer: str
    explanation: str
    supposed: Supposition = field(default_factory=Supposition)


def reason(forecast: Forecast, query: Query) -> Conclusion:
    options = [option[3:] for option in query.options or []]
    form, inverted = forms.recognise(query.question or "") or (None, False)
    named = mentioned(query.question or "", forecast.observation.agents)
    if form is forms.WHICH and forms.NONE_OF_THESE in options:
        return _which(forecast, options)
    if form and named and (not options if form.is_binary else set(options) == set(forms.ROLES)):
        return _about(forecast, form, inverted, named, options)
    return _guess(forecast, query, options)


def _about(
    forecast: Forecast, form: Form, inverted: bool, named: dict[str, ObservedAgent], options: Sequence[str]
) -> Conclusion:
    labels = frozenset(agent.label for agent in named.values())
    everyone = frozenset(agent.label for agent in forecast.observation.agents)
    subject = next(iter(named.values()))
    supposed = {
        "remove": Supposition(gone=labels, frame=form.frame),
        "keep_only": Supposition(gone=everyone - labels),
        "enter_path": Supposition(entering=subject.label, frame=form.frame),
        "brake": Supposition(stopping=subject.label),
    }[form.action]
    has_effect = forecast.holds_back(subject) if form is forms.ALONE else forecast.differs(supposed)
    sentences = [_status(forecast, name, agent) for name, agent in named.items()]
    if form.action == "remove":
        premise = f"without {'it' if len(named) == 1 else 'them'}"
    elif form.action == "keep_only":
        premise = "with everyone else gone, keeping it or not"
    else:
        premise = f"if it {forms.deed(form.action, on_foot=subject.agent_class == 'pedestrian')}"
    sentences.append(f"{premise}, I expect {'a different' if has_effect else 'the same'} pace")
    sentences += [
        _status(forecast, *cause) for cause in _causes(forecast).items() if cause[1].label not in labels
    ]
    if form.is_binary:
        answer = "Yes" if has_effect != inverted else "No"
    else:
        role = (
            forms.ALREADY if forecast.holds_back(subject) else forms.ONLY_THEN if has_effect else forms.NEVER
        )
        answer = LETTERS[options.index(role)]
    return Conclusion(answer, as_driver_says(sentences), supposed)


def _which(forecast: Forecast, options: Sequence[str]) -> Conclusion:
    offered = [
        (letter, name, agent)
        for letter, option in zip(LETTERS, options, strict=False)
        for name, agent in mentioned(option, forecast.observation.agents).items()
    ]
    holding = [
        letter for letter, _, agent in sorted(offered, key=lambda o: o[2].x_m) if forecast.holds_back(agent)
    ]
    sentences = [_status(forecast, name, agent) for _, name, agent in offered]
    answer = holding[0] if holding else LETTERS[options.index(forms.NONE_OF_THESE)]
    return Conclusion(answer, as_driver_says(sentences))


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
