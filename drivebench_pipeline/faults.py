"""Seeded faults around any policy. docs/closed-loop/audits.md shows how to use them in a CARLA agent.

This file stands alone: it needs only the standard library, and keeps to the syntax of Python 3.7, which
CARLA's agents often run on. Actors are dicts in the ego's frame, as `simulate` shows them to a policy.
"""

from __future__ import annotations

import copy
import importlib
import json
import math
import os
import random
import runpy
from collections import deque
from pathlib import Path
from typing import Any, Callable, Dict, List  # noqa: UP035

VERSION = 1
"""Raise it when the same seed and inputs would give other outputs."""
ORDER_VARIABLE = "DRIVEBENCH_FAULT"
Values = Dict[str, Any]  # noqa: UP006
Actors = List[Values]  # noqa: UP006
_LOWEST = {"steer": -1.0, "throttle": 0.0, "brake": 0.0}
_ROUNDING = 1e-6
_ONSET_S = (0.5, 2.5)


class _Fault:
    def __init__(self, strength: float, rng: random.Random) -> None:
        self.strength, self.rng = strength, rng


class LimitedSight(_Fault):
    """Hides every actor that is more than `strength` metres away."""

    def see(self, t_s: float, ego: Values, actors: Actors) -> Actors:
        return [actor for actor in actors if _distance_m(actor) <= self.strength]


class Blackout(_Fault):
    """Hides all actors for `strength` seconds, from `start_s` or else from a seeded moment."""

    def __init__(self, strength: float, rng: random.Random, start_s: float | None = None) -> None:
        super().__init__(strength, rng)
        self._start_s = rng.uniform(*_ONSET_S) if start_s is None else float(start_s)

    def see(self, t_s: float, ego: Values, actors: Actors) -> Actors:
        return [] if 0 <= t_s - self._start_s < self.strength else actors


class Occlusion(_Fault):
    """Hides the nearest road users; `strength` is how many."""

    def see(self, t_s: float, ego: Values, actors: Actors) -> Actors:
        nearest = sorted(filter(_is_road_user, actors), key=_distance_m)[: int(self.strength)]
        return [actor for actor in actors if actor not in nearest]


class StalePoses(_Fault):
    """Shows road users where they were `strength` seconds ago, or else where they were first seen."""

    def __init__(self, strength: float, rng: random.Random) -> None:
        super().__init__(strength, rng)
        self._pasts: dict[object, deque[tuple[float, Values]]] = {}

    def see(self, t_s: float, ego: Values, actors: Actors) -> Actors:
        self._pasts = {actor["id"]: self._pasts.get(actor["id"], deque()) for actor in actors}
        return [self._as_it_was(t_s, ego, actor) if _is_road_user(actor) else actor for actor in actors]

    def _as_it_was(self, t_s: float, ego: Values, actor: Values) -> Values:
        past = self._pasts[actor["id"]]
        past.append((t_s, _in_world(actor, ego)))
        while len(past) > 1 and past[1][0] <= t_s - self.strength + _ROUNDING:
            past.popleft()
        return _seen_from(past[0][1], ego)


class Quantised(_Fault):
    """Rounds each control to a multiple of `strength`."""

    def act(self, t_s: float, control: Values) -> Values:
        step = self.strength
        return {name: round(value / step) * step for name, value in control.items()} if step else control


class Noise(_Fault):
    """Adds uniform noise within ±`strength` to the steering and the throttle."""

    def act(self, t_s: float, control: Values) -> Values:
        shifts = {name: self.rng.uniform(-1, 1) * self.strength for name in ("steer", "throttle")}
        return {name: value + shifts.get(name, 0) for name, value in control.items()}


KINDS: dict[str, Callable[..., object]] = {
    "sight": LimitedSight,
    "blackout": Blackout,
    "occlusion": Occlusion,
    "stale": StalePoses,
    "quantise": Quantised,
    "noise": Noise,
}


class Injector:
    """Applies one fault, or none, to one run. `kind` is one of `KINDS`, `file.py:Class` or `module:Class`."""

    def __init__(
        self,
        kind: str | None = None,
        strength: float = 0,
        seed: int = 0,
        options: Values | None = None,
        count_file: str | None = None,
    ) -> None:
        self._fault: Any = kind and _maker(kind)(strength, random.Random(seed), **(options or {}))
        if kind and not any(hasattr(self._fault, hook) for hook in ("see", "act", "observe")):
            raise TypeError(f"{kind} has no method `see`, `act` or `observe`")
        self._changed_s: set[float] = set()
        self._count_file = count_file

    @classmethod
    def from_environment(cls) -> Injector:
        """The fault that `drivebench audit` asks of this process. Outside an audit it changes nothing."""
        return cls(**json.loads(os.environ.get(ORDER_VARIABLE) or "{}"))

    @property
    def n_changed_ticks(self) -> int:
        return len(self._changed_s)

    def see(self, t_s: float, ego: Values, actors: Actors) -> Actors:
        """Return the actors as the fault shows them.

        `t_s` counts from the route's start; `ego` holds its `x_m`, `y_m` and `yaw_rad` in the world.
        """
        if not hasattr(self._fault, "see"):
            return actors
        seen: Actors = self._counted(t_s, actors, list(self._fault.see(t_s, ego, [dict(a) for a in actors])))
        return seen

    def act(self, t_s: float, control: Values) -> Values:
        """Return the control as the fault alters it.

        `control` holds `steer`, `throttle` and `brake`. They stay within their ranges.
        """
        if not hasattr(self._fault, "act"):
            return control
        given = _clamped(control)
        return {**control, **self._counted(t_s, given, _clamped(self._fault.act(t_s, dict(given))))}

    def observe(self, observation: Values) -> Values:
        """An observation of `simulate`, after the fault's `observe` and `see`."""
        t_s = observation["t_s"]
        if hasattr(self._fault, "observe"):
            observation = self._counted(t_s, observation, self._fault.observe(copy.deepcopy(observation)))
        return {**observation, "actors": self.see(t_s, observation["ego"], observation["actors"])}

    def wrap(self, policy: Callable[[Values], Values]) -> Callable[[Values], Values]:
        """Put the fault around a policy that takes the observations of `simulate`."""
        return lambda observation: self.act(observation["t_s"], policy(self.observe(observation)))

    def see_carla(self, t_s: float, ego: Any, actors: Any) -> list[Any]:
        """`see` for `carla.Actor`s. The ego, lights and signs pass untouched."""
        listed, pose = list(actors), _carla_values(ego)
        others = [
            a for a in listed if a.id != ego.id and a.type_id.startswith(("vehicle", "walker", "static"))
        ]
        true = {actor.id: _seen_from(_carla_values(actor), pose) for actor in others}
        seen = {actor["id"]: actor for actor in self.see(t_s, pose, list(true.values()))}
        return [
            actor if _is_same(true.get(actor.id), seen.get(actor.id)) else _Moved(actor, seen[actor.id], pose)
            for actor in listed
            if actor.id in seen or actor.id not in true
        ]

    def act_carla(self, t_s: float, control: Any) -> Any:
        """`act` for a `carla.VehicleControl`, which is changed in place."""
        for name, value in self.act(t_s, {name: getattr(control, name) for name in _LOWEST}).items():
            setattr(control, name, value)
        return control

    def _counted(self, t_s: float, given: Any, altered: Any) -> Any:
        """Rounding errors are no change, and are not passed on."""
        if _is_same(given, altered):
            return given
        self._changed_s.add(t_s)
        if self._count_file:
            Path(self._count_file).write_text(str(self.n_changed_ticks), encoding="ascii")
        return altered


class _Moved:
    """A CARLA actor with another pose and velocity."""

    def __init__(self, actor: Any, seen: Values, ego: Values) -> None:
        self._actor, self._values = actor, _in_world(seen, ego)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._actor, name)

    def get_transform(self) -> Any:
        transform = self._actor.get_transform()
        transform.location.x, transform.location.y = self._values["x_m"], -self._values["y_m"]
        transform.rotation.yaw = -math.degrees(self._values["yaw_rad"])
        return transform

    def get_location(self) -> Any:
        return self.get_transform().location

    def get_velocity(self) -> Any:
        velocity = self._actor.get_velocity()
        velocity.x, velocity.y = self._values["vx_mps"], -self._values["vy_mps"]
        return velocity


def _carla_values(actor: Any) -> Values:
    """In a right-handed world: CARLA's y axis is ours reversed."""
    transform, velocity = actor.get_transform(), actor.get_velocity()
    kind = {"vehicle": "car", "walker": "pedestrian"}.get(actor.type_id.partition(".")[0], "obstacle")
    place = {"x_m": transform.location.x, "y_m": -transform.location.y}
    motion = {"yaw_rad": -math.radians(transform.rotation.yaw), "vx_mps": velocity.x, "vy_mps": -velocity.y}
    return {"id": actor.id, "kind": kind, **place, **motion}


def _maker(kind: str) -> Any:
    module, _, name = kind.rpartition(":")
    if not module:
        return KINDS[kind]
    return (runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module)))[name]


def _distance_m(actor: Values) -> float:
    return math.hypot(actor["x_m"], actor["y_m"])


def _is_road_user(actor: Values) -> bool:
    return actor.get("kind") != "obstacle"


def _clamped(control: Values) -> Values:
    return {name: min(max(control[name], lowest), 1.0) for name, lowest in _LOWEST.items()}


def _turned(actor: Values, angle_rad: float) -> Values:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    turned = {**actor, "yaw_rad": math.remainder(actor["yaw_rad"] + angle_rad, math.tau)}
    for x, y in (("x_m", "y_m"), ("vx_mps", "vy_mps")):
        turned[x], turned[y] = actor[x] * cos - actor[y] * sin, actor[x] * sin + actor[y] * cos
    return turned


def _in_world(actor: Values, ego: Values) -> Values:
    turned = _turned(actor, ego["yaw_rad"])
    return {**turned, "x_m": turned["x_m"] + ego["x_m"], "y_m": turned["y_m"] + ego["y_m"]}


def _seen_from(actor: Values, ego: Values) -> Values:
    return _turned(
        {**actor, "x_m": actor["x_m"] - ego["x_m"], "y_m": actor["y_m"] - ego["y_m"]}, -ego["yaw_rad"]
    )


def _is_same(one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return isinstance(one, float) and isinstance(other, float) and abs(one - other) <= _ROUNDING
