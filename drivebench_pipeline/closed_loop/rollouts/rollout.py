"""One policy on one route."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from drivebench_pipeline.closed_loop.rollouts.interface import Control, Course, Frame, Policy, Route
from drivebench_pipeline.closed_loop.rollouts.moments import Moment, Surveyor
from drivebench_pipeline.closed_loop.rollouts.observations import observe
from drivebench_pipeline.closed_loop.rollouts.referee import Referee
from drivebench_pipeline.closed_loop.routes.records import new_record
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.routes import RouteProtocol

VERSION = 1
"""Raise it when the same route and policy would give other files."""


class PolicyError(Exception):
    """Says what the policy did, as in `returned no brake`."""


class SetUpError(PolicyError):
    """The policy could not be loaded."""


@dataclass(frozen=True)
class Rules:
    protocol: RouteProtocol = "standard"
    policy_ticks: int = 1
    """How long a control is held."""
    camera_ticks: int = 0
    """How long frames are held; 0 for none."""


@dataclass(frozen=True)
class Rollout:
    route: Route
    rules: Rules
    course: Course
    moments: list[Moment]
    controls: list[Control]
    """The one applied after each moment."""
    referee: Referee
    n_withdrawn: int
    error: str | None

    def record(self, **labels: Any) -> dict[str, Any]:
        """For a result file. It holds no wall-clock time, so that equal runs give equal bytes."""
        referee = self.referee
        meta = {
            "route_length": round(referee.length_m, 3),
            "duration_game": self.moments[-1].t_s,
            "actors_withdrawn": self.n_withdrawn,
        }
        return new_record(
            self.route.route_id,
            completion_percent=referee.completion_percent,
            infractions=referee.infractions,
            failure=referee.failure,
            scenario_name=f"{self.route.scenario_type}_1",
            town_name=self.route.town,
            simulator=self.route.simulator,
            protocol=self.rules.protocol,
            meta=meta | ({"error": self.error} if self.error else {}),
            **labels,
        )


def roll_out(route: Route, policy: Policy, briefing: Mapping[str, Any], rules: Rules) -> Rollout:
    """`briefing` joins every observation. Whatever the policy does wrong ends only this route."""
    world = route.start()
    surveyor = Surveyor(world)
    moments, controls, error = [surveyor.measure()], list[Control](), None
    referee = Referee(world.course, rules.protocol, moments[0])
    constant = {**briefing, "dt_s": rules.policy_ticks * TICK_S}
    frames: list[Frame] = []
    next_frames_step = 0
    while not referee.is_over:
        moment = moments[-1]
        if moment.step % rules.policy_ticks == 0:
            if rules.camera_ticks and moment.step >= next_frames_step:
                frames, next_frames_step = world.frames(), moment.step + rules.camera_ticks
            observation = observe(world.course, surveyor.waypoints, moment, frames) | constant
            try:
                control = control_of(policy(observation))
            except Exception as fault:
                did = str(fault) if isinstance(fault, PolicyError) else f"raised {fault!r}"
                error = f"At {moment.t_s:g} s the policy {did}".encode(errors="replace").decode()
                referee.end("Agent couldn't be set up" if isinstance(fault, SetUpError) else "Agent crashed")
                break
        controls.append(control)
        world.advance(control)
        moments.append(surveyor.measure())
        referee.judge(moments[-1])
    return Rollout(route, rules, world.course, moments, controls, referee, world.n_withdrawn, error)


def control_of(reply: object) -> Control:
    """Values beyond their range are clamped, as CARLA does."""
    if not isinstance(reply, Mapping) or not reply.keys() >= set(Control._fields):
        raise PolicyError("returned no dict with `steer`, `throttle` and `brake`")
    values = []
    for name, lowest in zip(Control._fields, (-1.0, 0.0, 0.0), strict=True):
        value = reply[name]
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise PolicyError(f"returned {value!r:.40} as `{name}`, which is no finite number")
        values.append(min(max(float(value), lowest), 1.0))
    return Control(*values)
