"""A baseline that reasons from past state and the question in words, and says why. It sees no image."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from drivebench_pipeline.domain.naming import STILL_MPS, as_driver_says, noun_of
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.domain.questions import LETTERS, NONE_OPTION, Frame, place_in_words
from drivebench_pipeline.domain.tasks import Observation, ObservedAgent, Query
from drivebench_pipeline.models.baselines.forecast import Forecast, Supposition
from drivebench_pipeline.storage.cache import Latest

VERSION = 4
"""Raise it when the same observation and query would get another answer."""

_NOTHING = re.compile(r"\b(?:none|nothing|no one|neither)\b")
_WORD = re.compile(r"[a-z]{3,}")
_FILLER = {"the", "your", "you", "and"}
_NAME = re.compile(
    r"the [a-z]+(?: car| vehicle| light)? \d+ m (?:ahead|behind you)(?: and \d+ m to your (?:left|right))?",
    re.IGNORECASE,
)
_LIGHT = re.compile(r"the (red|amber|green) light (\d+) m ahead(?: and (\d+) m to your (left|right))?")
_LIGHT_LABEL = "light"
_GENTLE_MPS2, _HARD_MPS2 = 2.0, 5.0
_LANE_M = 3.5
_FORECASTS = Latest[Forecast]()
"""By the identity of the observation, which a forecast keeps alive. A sample's questions come together."""

_Answer = tuple[bool, Supposition]
"""The answer, and the scene in which to drive if a path is asked for."""


def answer(observation: Observation, query: Query) -> str:
    """Answer a question or predict a path, as text in the form that models are asked for."""
    seen = _with_light(observation, query.question or "")
    forecast = _FORECASTS.get(id(seen), lambda: Forecast(seen))
    if query.task == "bte":
        return trajectory_text(forecast.path(Supposition(), query.frame, query.times_s))
    conclusion = _conclude(forecast, query)
    if query.task == "cte":
        return trajectory_text(
            forecast.path(conclusion.supposed, query.frame, query.times_s), conclusion.answer
        )
    return f"{conclusion.explanation}\nAnswer: {conclusion.answer}"


@dataclass(frozen=True)
class _Conclusion:
    answer: str
    explanation: str
    supposed: Supposition = field(default_factory=Supposition)


@dataclass(frozen=True)
class _ParsedQuestion:
    """A question's text in lower case, with `_` for each name."""

    forecast: Forecast
    text: str

    @property
    def frame(self) -> Frame:
        return "T=-1.5" if "1.5 seconds" in self.text else "T=0"

    def changed(self, supposed: Supposition) -> _Answer:
        return self.forecast.differs(supposed), supposed

    def removed(self, *agents: ObservedAgent) -> _Answer:
        return self.changed(Supposition(gone=frozenset(agent.label for agent in agents), frame=self.frame))

    def held_back(self, agent: ObservedAgent, *gone: ObservedAgent, veer_m: float = 0) -> _Answer:
        labels = frozenset(other.label for other in gone) - {agent.label}
        supposed = Supposition(gone=labels, veered_at=agent.label if veer_m else None, veer_m=veer_m)
        return self.forecast.differs(supposed, Supposition(gone=labels | {agent.label})), supposed

    def held_up(self, agent: ObservedAgent, vehicle: ObservedAgent) -> _Answer:
        return self.forecast.holds_up(agent, vehicle), Supposition(frame=self.frame)


def _with_light(observation: Observation, question: str) -> Observation:
    """Add the signal that a question names: as a post in its lane, or out of the way if it stays green."""
    if not (named := _LIGHT.search(question.lower())):
        return observation
    bars = named[1] != "green" or "turned red" in question
    post = ObservedAgent(
        label=_LIGHT_LABEL,
        category=named[0],
        agent_class="obstacle",
        x_m=float(named[2]) if bars else -1.0,
        y_m=float(named[3] or 0) * (-1 if named[4] == "right" else 1),
        yaw_rad=0.0,
        speed_mps=0.0,
        length_m=0.5,
        width_m=0.5,
        visibility=None,
        visible_in=[],
        history=[],
    )
    return observation.model_copy(update={"agents": [*observation.agents, post]})


def _stops_short(read: _ParsedQuestion, agent: ObservedAgent) -> _Answer:
    braking_mps2 = _GENTLE_MPS2 if "gently" in read.text else _HARD_MPS2
    speed_mps, delay_s = read.forecast.speed_mps, 2 if "in 2 seconds" in read.text else 0
    return speed_mps * delay_s + speed_mps**2 / (2 * braking_mps2) < read.forecast.gap_m(agent), Supposition()


def _draws_level(read: _ParsedQuestion, agent: ObservedAgent) -> _Answer:
    seconds = int(stated[1]) if (stated := re.search(r"next (\d) seconds", read.text)) else 1
    closing_mps = read.forecast.speed_mps - (agent.speed_mps or 0) * math.cos(agent.yaw_rad)
    return closing_mps * seconds > read.forecast.gap_m(agent), Supposition()


def _veers(read: _ParsedQuestion, agent: ObservedAgent) -> _Answer:
    veer_m = _LANE_M / 2 if "half a lane" in read.text else _LANE_M
    return read.held_back(agent, *read.forecast.observation.agents, veer_m=veer_m)


def _clears_the_start(read: _ParsedQuestion, agent: ObservedAgent) -> _Answer:
    others = [other for other in read.forecast.observation.agents if other.label != agent.label]
    return not any(map(read.forecast.blocks_the_start, others)), Supposition()


def _has_set_off(agent: ObservedAgent) -> bool:
    speeds = [state.speed_mps for state in agent.history if state.speed_mps is not None]
    return min(speeds, default=math.inf) < STILL_MPS < (agent.speed_mps or 0)


_OF_ONE: dict[str, Callable[..., _Answer]] = {
    "edged": lambda read, it: (read.forecast.is_to_be_passed(it, _LANE_M / 2), Supposition()),
    "steer": lambda read, it: (read.forecast.is_to_be_passed(it), read.removed(it)[1]),
    "turned red": _ParsedQuestion.held_back,
    "turned green|been green|slow down or wait": _ParsedQuestion.removed,
    "clear to move off": _clears_the_start,
    "wanted to move off": lambda read, it: (read.forecast.blocks_the_start(it), Supposition()),
    "alone hold": lambda read, it: read.held_back(it, *read.forecast.observation.agents),
    "moving into your lane": lambda read, it: read.changed(Supposition(entering=it.label, frame=read.frame)),
    "braked": lambda read, it: read.changed(Supposition(stopping=it.label)),
    "lane towards": _veers,
    "you started braking": _stops_short,
    "draw level": _draws_level,
    "in your path": lambda read, it: (read.forecast.is_in_the_way(it), Supposition()),
    "disappeared|holding you back|limiting your|reason why|affect how": _ParsedQuestion.removed,
}
"""The first rule whose pattern a question holds answers it."""
_OF_TWO: dict[str, Callable[..., _Answer]] = {
    "both _ and _ had disappeared": _ParsedQuestion.removed,
    "disappeared now, would _|all that keeps": lambda read, gone, it: read.held_back(it, gone),
    "holding up|directly in the way": _ParsedQuestion.held_up,
    "had driven as if|isolate the effect": lambda read, vehicle, it: read.held_up(it, vehicle),
    "same cue": lambda read, *both: (all(map(_has_set_off, both)), Supposition()),
    "rather than|disappeared": lambda read, it, other: read.removed(it),
}
"""Each takes the road users in the order in which the question names them."""


def _conclude(forecast: Forecast, query: Query) -> _Conclusion:
    """Answer by the first rule that the wording matches, or else guess."""
    question, options = query.question or "", [option[3:] for option in query.options or []]
    by_name = {_name(agent): agent for agent in forecast.observation.agents}
    names = [name.lower() for name in options or _NAME.findall(question)]
    read = _ParsedQuestion(forecast, _NAME.sub("_", question).lower())
    rules = _OF_ONE if options else {1: _OF_ONE, 2: _OF_TWO}.get(len(names), {})
    rule = next((rule for pattern, rule in rules.items() if re.search(pattern, read.text)), None)
    if rule is None or not by_name.keys() >= set(names) - {NONE_OPTION.lower()}:
        return _guess(forecast, question, options)
    agents = [by_name[name] for name in names if name in by_name]
    sentences = [_status(forecast, agent) for agent in agents]
    if options:
        chosen = next((_name(agent) for agent in agents if rule(read, agent)[0]), NONE_OPTION.lower())
        return _Conclusion(LETTERS[names.index(chosen) if chosen in names else 0], as_driver_says(sentences))
    is_yes, supposed = rule(read, *agents)
    sentences += [_status(forecast, cause) for cause in _causes(forecast) if cause not in agents]
    return _Conclusion("Yes" if is_yes else "No", as_driver_says(sentences), supposed)


def _guess(forecast: Forecast, question: str, options: Sequence[str]) -> _Conclusion:
    """Side with whichever text sounds most like something that holds the ego back."""
    causes = _causes(forecast)
    sentences = ["I do not understand this question, so this is a best guess"]
    sentences += [_status(forecast, cause) for cause in causes] or ["no road user holds me back"]
    if not options:
        names_a_cause = any(agent.agent_class in _words(question) for agent in causes)
        return _Conclusion("Yes" if names_a_cause else "No", as_driver_says(sentences))
    cause_words = _words(" ".join(map(_name, causes)))
    likeness = [
        len(cause_words & _words(option)) if causes else bool(_NOTHING.search(option.lower()))
        for option in options
    ]
    return _Conclusion(LETTERS[likeness.index(max(likeness))], as_driver_says(sentences))


def _name(agent: ObservedAgent) -> str:
    if agent.label == _LIGHT_LABEL:
        return agent.category
    return f"the {noun_of(agent)} {place_in_words(agent.x_m, agent.y_m)}"


def _causes(forecast: Forecast) -> list[ObservedAgent]:
    return [agent for agent in forecast.observation.agents if forecast.holds_back(agent)]


def _status(forecast: Forecast, agent: ObservedAgent) -> str:
    if forecast.holds_back(agent):
        return f"{_name(agent)} holds me back, being in or heading into my lane"
    if forecast.is_in_the_way(agent):
        return f"{_name(agent)} is not close enough to hold me back, though it is in line with my lane"
    return f"{_name(agent)} is not in my way"


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - _FILLER
