"""Find the things that a response talks about, and whether it holds them responsible."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from drivebench_pipeline.domain.graphs import EGO_ID, Distractor, Graph, Node
from drivebench_pipeline.domain.records import Agent

_MAX_CHARACTERS = 20_000
_ABREAST_M = 1.0
"""Within this of the ego's axes, either side is a fair description."""

NOUN_WORDS = {
    "pedestrian": "pedestrians?|person|people|man|woman|child|children|walkers?|workers?",
    "bicycle": "bicycles?|bikes?|cyclists?|bicyclists?",
    "motorcycle": "motorcycles?|motorcyclists?|motorbikes?|scooters?",
    "bus": "bus|buses|coach",
    "truck": "trucks?|lorry|lorries|trailers?|excavators?",
    "car": "cars?|suvs?|sedans?|taxis?|ambulances?",
    "vehicle": "vehicles?|vans?|pickups?",
    "signal": r"(?:traffic|red|green|amber|yellow) (?:lights?|signals?)",
    "sign": "signs?",
    "crosswalk": r"crosswalks?|(?:pedestrian|zebra) crossings?",
    "obstacle": "cones?|barriers?|debris|obstacles?",
}
_CATEGORY_WORDS = {
    "crosswalk": "crosswalk|crossing",
    "signal": "signal|light",
    "sign": "sign",
    "pedestrian": "pedestrian|human",
    "motorcycle": "motorcycl",
    "bicycle": "bicycl|cyclist",
    "bus": "bus",
    "truck": "truck|trailer|vehicle.construction",
    "obstacle": "cone|barrier|debris|obstacle",
    "car": r"\bcar\b|regular_vehicle|emergency",
    "vehicle": "vehicle",
}
_MOTOR_VEHICLES = {"car", "truck", "bus", "vehicle"}
NOUN = re.compile(
    r"\b(?:{})\b".format("|".join(f"(?P<{kind}>{NOUN_WORDS[kind]})" for kind in _CATEGORY_WORDS))
)
_OWN_VEHICLE = re.compile(r"\b(?:ego|my|our|your)[- ](?:own )?(?:car|vehicle)\b")
_CLAUSE_END = re.compile(r"[;\n]|[.!?](?:\s|$)|,? (?:but|while|whereas|although|however)\b|, (?=not\b)")
_CREDITS = re.compile(
    r"\b(?:because|due to|owing to|reason|caus(?:e|es|ed|ing)|forc\w+|mak(?:es|ing) (?:me|us|you|it)|"
    r"hold\w*|held|block\w*|constrain\w*|limit\w*|govern\w*|sets?|setting|follow\w*|yield\w*|giv\w+ way|"
    r"(?:slow|brak|stop|wait|decelerat|eas)\w*(?: \w+){0,2} (?:for|behind)|slow\w* (?:me|us|you)|"
    r"in (?:my|our|your|the ego'?s?) (?:path|way)|matters?|affects?|affecting)\b"
)
_DENIES = re.compile(r"\b(?:not|no|never|neither|nor|nothing|none|cannot|irrelevant|regardless)\b|n't")
_SUPPOSES = re.compile(r"\b(?:if|unless|would|could|might|were|had|suppose|without)\b")
_REMOVES = re.compile(
    r"\b(?:without|gone|removed?|removing|vanish\w*|disappear\w*|not been there|were not there)\b"
)
_FREES = re.compile(r"\b(?:faster|further|speed up|accelerat\w+|proceed|not (?:need|have) to)\b")


@dataclass(frozen=True)
class GraphElement:
    """Something in a graph that a response could name."""

    id: str
    kind: str
    places: frozenset[str]
    """Those of `left`, `right`, `ahead` and `behind` that could describe it."""


@dataclass(frozen=True)
class ElementMention:
    """One noun of a response, and what is said of it."""

    words: str
    ids: frozenset[str]
    """Everything in the graph that the words could mean."""
    credited: bool
    """Whether it is said to shape the ego's motion now, rather than denied, supposed or merely listed."""
    denied: bool


def things_in(graph: Graph, agents: Sequence[Agent]) -> list[GraphElement]:
    """List a graph's nodes, distractors and uncertain agents, without the ego."""
    by_label = {agent.label: agent for agent in agents}
    listed: list[Node | Distractor] = [*graph.nodes, *graph.distractors]
    described = {thing.id: (thing.category, thing.position_relative_to_ego) for thing in listed}
    described |= {label: (by_label[label].category, "") for label in graph.uncertain if label in by_label}
    return [
        GraphElement(
            id, kind_of(category), places_of(by_label[id]) if id in by_label else _places_allowed_by(position)
        )
        for id, (category, position) in described.items()
        if id != EGO_ID
    ]


def plain(response: str) -> str:
    """Return a response's end in lower case, without words that would be taken for a road user or a side."""
    text = response[-_MAX_CHARACTERS:].lower().replace("’", "'").replace("*", "").replace("right now", "")
    return _OWN_VEHICLE.sub("ego", text)


def mentions(response: str, things: Sequence[GraphElement]) -> Iterator[ElementMention]:
    """Find each noun of a response that could name something in a scene."""
    for clause in _CLAUSE_END.split(plain(response)):
        nouns = list(NOUN.finditer(clause))
        credited = bool(nouns) and _credits(clause)
        for index, noun in enumerate(nouns):
            until = nouns[index + 1].start() if index + 1 < len(nouns) else len(clause)
            phrase = " ".join(
                [
                    *clause[: noun.start()].rsplit(None, 1)[-1:],
                    noun[0],
                    *clause[noun.end() : until].split()[:5],
                ]
            )
            places = places_in(phrase)
            ids = frozenset(t.id for t in things if is_a(t.kind, noun.lastgroup or "") and places <= t.places)
            yield ElementMention(noun[0], ids, credited, denied=not credited and bool(_DENIES.search(clause)))


def _credits(clause: str) -> bool:
    if _REMOVES.search(clause) and _FREES.search(clause):  # "Without the bus I would go faster."
        return not _DENIES.search(_FREES.sub("", _REMOVES.sub("", clause)))
    return bool(_CREDITS.search(clause)) and not _DENIES.search(clause) and not _SUPPOSES.search(clause)


@lru_cache
def kind_of(category: str) -> str:
    """Return the kind of noun for a category, or an empty string."""
    return next((kind for kind, words in _CATEGORY_WORDS.items() if re.search(words, category.lower())), "")


def is_a(kind: str, said: str) -> bool:
    """Whether a thing of one kind may be called by the noun of another."""
    return kind == said or ("vehicle" in (kind, said) and {kind, said} <= _MOTOR_VEHICLES)


def places_in(phrase: str) -> frozenset[str]:
    """Find which of `left`, `right`, `ahead` and `behind` a phrase says."""
    phrase = re.sub(
        r"(?:from )?(?:the )?(?:left|right)[- ]to[- ](?:left|right)|from the \w+|right of way", "", phrase
    )
    said = set(re.findall(r"\b(?:left|right|behind)\b", phrase))
    if re.search(r"\b(?:ahead|in front|lead|leading)\b", phrase):
        said.add("ahead")
    if phrase.startswith("behind"):  # "Behind the bus" places the ego, not the bus.
        said.discard("behind")
    return frozenset(said)


def places_of(agent: Agent) -> frozenset[str]:
    """Return those of `left`, `right`, `ahead` and `behind` that fairly describe an agent."""
    offsets = {"ahead": agent.x_m, "behind": -agent.x_m, "left": agent.y_m, "right": -agent.y_m}
    return frozenset(place for place, offset_m in offsets.items() if offset_m > -_ABREAST_M)


def _places_allowed_by(position: str) -> frozenset[str]:
    opposite = {"left": "right", "right": "left", "ahead": "behind", "behind": "ahead"}
    said = places_in(f"at {position.lower()}")
    return frozenset(place for place in opposite if place in said or opposite[place] not in said)
