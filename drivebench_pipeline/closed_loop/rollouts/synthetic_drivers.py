"""Invented people, whose logs stand in for a dataset of human drivers."""

import random
from collections import deque
from dataclasses import astuple, dataclass
from typing import Any

from drivebench_pipeline.closed_loop.rollouts.driver import STYLES, BuiltInDriver, Habits
from drivebench_pipeline.closed_loop.rollouts.interface import PolicyObservation
from drivebench_pipeline.domain.fingerprints import stable_int

VERSION = 1
_STATED_STYLES = {"aggressive": "Aggressive", "neutral": "Balanced", "conservative": "Cautious"}
_PERSONAL_SPREADS = (0.04, 0.12, 0.12, 0.1, 0.1, 0.1)
"""Of each habit's logarithm, between people of one temperament. A person's drives differ by half of it."""
_REACTION_S = 0.25
_PEDAL_NOISE_MPS2 = 0.1


@dataclass(frozen=True)
class Person:
    """An invented driver."""

    name: str
    temperament: str
    habits: Habits
    """Never written anywhere: a fit has only the logs."""

    @property
    def profile(self) -> dict[str, Any]:
        return {"synthetic": True, "driving_style": _STATED_STYLES[self.temperament]}


def people(count: int, seed: int) -> list[Person]:
    """Invent drivers of the three temperaments in turn."""
    temperaments = list(STYLES)
    return [
        Person(
            f"driver_{n + 1:02d}",
            kind,
            _varied(STYLES[kind], random.Random(stable_int("person", seed, n)), 1),
        )
        for n in range(count)
        for kind in [temperaments[n % len(temperaments)]]
    ]


class Human:
    """The built-in driver on one of a person's days, with a late and unsteady foot. For one run."""

    def __init__(self, person: Person, seed: int) -> None:
        self._random = random.Random(seed)
        self._driver = BuiltInDriver(_varied(person.habits, self._random, 0.5))
        self._seen: deque[tuple[float, list[Any]]] = deque()

    def __call__(self, observation: PolicyObservation) -> dict[str, float]:
        """It judges others' speeds late, though not their places."""
        t_s, ego = observation["t_s"], observation["ego"]
        self._seen.append((t_s, observation["actors"]))
        while self._seen[0][0] < t_s - _REACTION_S:
            self._seen.popleft()
        earlier = {actor["id"]: actor for actor in self._seen[0][1]}
        actors = [
            actor | {key: earlier[actor["id"]][key] for key in ("vx_mps", "vy_mps")}
            for actor in observation["actors"]
            if actor["id"] in earlier
        ]
        control = self._driver(observation | {"actors": actors})
        pedal = "brake" if control["brake"] else "throttle"
        control[pedal] += self._random.gauss(0, _PEDAL_NOISE_MPS2) / ego[f"full_{pedal}_mps2"]
        return control


def _varied(habits: Habits, rng: random.Random, scale: float) -> Habits:
    pairs = zip(astuple(habits), _PERSONAL_SPREADS, strict=True)
    return Habits(*(value * rng.lognormvariate(0, scale * spread) for value, spread in pairs))
