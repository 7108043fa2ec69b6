"""Drive one policy on one route, under Bench2Drive's criteria."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import Any

from drivebench_pipeline.closed_loop.rollouts.interface import (
    ActorState,
    CameraFrame,
    Control,
    Course,
    Policy,
    Route,
    touches,
)
from drivebench_pipeline.closed_loop.rollouts.observations import RouteTracker, Tick, observe
from drivebench_pipeline.closed_loop.routes import rules
from drivebench_pipeline.closed_loop.routes.result_files import new_record
from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol
from drivebench_pipeline.closed_loop.telemetry import TICK_S

BLOCKED: dict[RouteProtocol, tuple[float, float]] = {"standard": (0.1, 60.0), "first_collision": (0.5, 10.0)}
"""Slower than so many m/s for so many seconds."""
_MOST_TICKS = 4000
_DEVIATION_M = 30.0
_LANE_TOLERANCE_M = 0.5
_AT_FAULT_FROM_MPS = 0.1
_SAME_COLLISION_M, _SAME_COLLISION_S = 5.0, 5.0
_CHECKPOINTS = 20
_TRAFFIC_FROM_MPS = 0.5
_GRACE_S, _SLOWEST_SHARE_OF_LIMIT = 60.0, 0.25
_COLLISION_KINDS = {"pedestrian": "collisions_pedestrian", "obstacle": "collisions_layout"}

VERSION = 1
"""Raise it when the same route and policy would give other files."""


class Referee:
    """Applies Bench2Drive's criteria, tick by tick, in any simulator."""

    def __init__(self, course: Course, protocol: RouteProtocol, start: Tick) -> None:
        self._course, self._protocol, self._before = course, protocol, start
        self.length_m = course.finish_m - start.along_m
        self.is_over = self._has_arrived = False
        self.failure: str | None = None
        self._time_limit_s = _GRACE_S + self.length_m / (_SLOWEST_SHARE_OF_LIMIT * course.speed_limit_mps)
        self._events: defaultdict[str, list[str]] = defaultdict(list)
        self._start_m, self._done_m, self._off_lanes_m, self._moved_s = start.along_m, 0.0, 0.0, 0.0
        self._touching: set[int] = set()
        self._last_collision: tuple[Tick, int] | None = None
        self._own_speeds_mps: list[float] = []
        self._traffic_speeds_mps: list[float] = []

    @property
    def completion_percent(self) -> float:
        """Only an arrival makes 100: a run that a collision ends on the line has failed."""
        return 100.0 if self._has_arrived else min(100 * self._done_m / self.length_m, 99.99)

    @property
    def infractions(self) -> rules.Infractions:
        if not self._off_lanes_m:
            return self._events
        message = (
            f"Agent went outside its route lanes for about {self._off_lanes_m:.3f} meters "
            f"({100 * self._off_lanes_m / self._done_m:.2f}% of the completed route)"
        )
        return {**self._events, rules.OFF_LANES: [message]}

    def judge(self, tick: Tick) -> None:
        """Note the next tick's progress and infractions, and whether it ends the run."""
        self._progress(tick)
        self._collisions(tick)
        if not self.is_over:
            self._red_light(tick)
            self._speed(tick)
            self._ending(tick)
        self._before = tick

    def end(self, failure: str, kind: str | None = None, message: str = "") -> None:
        """End the run as a failure, perhaps with an infraction of this kind."""
        self.is_over, self.failure = True, failure
        if kind:
            self._events[kind].append(message)

    def _collisions(self, tick: Tick) -> None:
        touching = [actor for actor in tick.actors if touches(tick.ego, actor)]
        for actor in touching:
            if actor.id not in self._touching and not self.is_over and self._counts(tick, actor):
                self._last_collision = tick, actor.id
                self._events[_COLLISION_KINDS.get(actor.kind, "collisions_vehicle")].append(
                    f"Agent collided against object with type={actor.kind} and id={actor.id} {_at(tick)}"
                )
                self.is_over = self._protocol == "first_collision"
        self._touching = {actor.id for actor in touching}

    def _counts(self, tick: Tick, actor: ActorState) -> bool:
        if tick.ego.speed_mps < _AT_FAULT_FROM_MPS:
            return False
        if self._last_collision is None:
            return True
        then, hit = self._last_collision
        is_again = hit == actor.id and tick.t_s - then.t_s <= _SAME_COLLISION_S
        return not is_again and math.dist(tick.ego[:2], then.ego[:2]) > _SAME_COLLISION_M

    def _progress(self, tick: Tick) -> None:
        gained_m = max(tick.along_m - self._start_m - self._done_m, 0.0)
        self._done_m += gained_m
        width_m = self._course.lane_width_m
        if abs(tick.left_m - tick.lane * width_m) > width_m / 2 + _LANE_TOLERANCE_M:
            self._off_lanes_m += gained_m

    def _red_light(self, tick: Tick) -> None:
        if tick.light and tick.light.state == "red":
            line_m = tick.light.along_m - tick.ego.length_m / 2
            if self._before.along_m <= line_m < tick.along_m:
                self._events["red_light"].append(f"Agent ran a red light 0 {_at(tick)}")

    def _speed(self, tick: Tick) -> None:
        self._own_speeds_mps.append(tick.ego.speed_mps)
        speeds = (math.hypot(actor.vx_mps, actor.vy_mps) for actor in tick.actors if actor.is_vehicle)
        if moving := [speed for speed in speeds if speed > _TRAFFIC_FROM_MPS]:
            self._traffic_speeds_mps.append(sum(moving) / len(moving))
        checks = self._events[rules.SPEED_CHECKS]
        if self._done_m / self.length_m >= (len(checks) + 1) / _CHECKPOINTS:
            own, traffic = self._own_speeds_mps, self._traffic_speeds_mps
            percent = 100 * fmean(own) / fmean(traffic) if traffic else 100
            checks.append(f"Average speed is {percent:.2f}% of the surrounding traffic's one")
            own.clear()
            traffic.clear()

    def _ending(self, tick: Tick) -> None:
        slow_mps, longest_s = BLOCKED[self._protocol]
        if tick.ego.speed_mps >= slow_mps:
            self._moved_s = tick.t_s
        if self._done_m >= self.length_m:
            self.is_over = self._has_arrived = True
        elif abs(tick.left_m) > _DEVIATION_M:
            self.end(
                "Agent deviated from the route", "route_dev", f"Agent deviated from the route {_at(tick)}"
            )
        elif tick.t_s - self._moved_s > longest_s + TICK_S / 2:
            self.end("Agent got blocked", "vehicle_blocked", f"Agent got blocked {_at(tick)}")
        elif tick.t_s > self._time_limit_s:
            self.end("Agent timed out", "route_timeout", "Route timeout.")
        elif self._protocol == "standard" and tick.step > _MOST_TICKS:
            self.end("TickRuntime")


class PolicyError(Exception):
    """The policy failed. The message says what it did, as in `returned no brake`."""


class SetUpError(PolicyError):
    """The policy could not be loaded."""


@dataclass(frozen=True)
class RolloutSettings:
    """The protocol of a run, and the rates of its policy and cameras."""

    protocol: RouteProtocol = "standard"
    policy_ticks: int = 1
    """How long a control is held."""
    camera_ticks: int = 0
    """How long frames are held; 0 for none."""


@dataclass(frozen=True)
class Rollout:
    """One finished run."""

    route: Route
    settings: RolloutSettings
    course: Course
    moments: list[Tick]
    controls: list[Control]
    """The one applied after each tick."""
    referee: Referee
    n_withdrawn: int
    error: str | None

    def record(self, **labels: Any) -> dict[str, Any]:
        """Make the record for a result file, without wall-clock time, so that equal runs give equal bytes."""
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
            protocol=self.settings.protocol,
            meta=meta | ({"error": self.error} if self.error else {}),
            **labels,
        )


def roll_out(route: Route, policy: Policy, briefing: Mapping[str, Any], settings: RolloutSettings) -> Rollout:
    """Drive a policy along a route.

    `briefing` joins every observation. Whatever the policy does wrong ends only this route.
    """
    world = route.start()
    tracker = RouteTracker(world)
    moments, controls, error = [tracker.measure()], list[Control](), None
    referee = Referee(world.course, settings.protocol, moments[0])
    constant = {**briefing, "dt_s": settings.policy_ticks * TICK_S}
    frames: list[CameraFrame] = []
    next_frames_step = 0
    while not referee.is_over:
        tick = moments[-1]
        if tick.step % settings.policy_ticks == 0:
            if settings.camera_ticks and tick.step >= next_frames_step:
                frames, next_frames_step = world.frames(), tick.step + settings.camera_ticks
            observation = observe(world.course, tracker.waypoints, tick, frames) | constant
            try:
                control = control_of(policy(observation))
            except Exception as fault:
                did = str(fault) if isinstance(fault, PolicyError) else f"raised {fault!r}"
                error = f"At {tick.t_s:g} s the policy {did}".encode(errors="replace").decode()
                referee.end("Agent couldn't be set up" if isinstance(fault, SetUpError) else "Agent crashed")
                break
        controls.append(control)
        world.advance(control)
        moments.append(tracker.measure())
        referee.judge(moments[-1])
    return Rollout(route, settings, world.course, moments, controls, referee, world.n_withdrawn, error)


def control_of(reply: object) -> Control:
    """Check a policy's reply, and clamp its values to their ranges as CARLA does."""
    if not isinstance(reply, Mapping) or not reply.keys() >= set(Control._fields):
        raise PolicyError("returned no dict with `steer`, `throttle` and `brake`")
    values = []
    for name, lowest in zip(Control._fields, (-1.0, 0.0, 0.0), strict=True):
        value = reply[name]
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise PolicyError(f"returned {value!r:.40} as `{name}`, which is not a finite number")
        values.append(min(max(float(value), lowest), 1.0))
    return Control(*values)


def _at(tick: Tick) -> str:
    """In CARLA's frame, like the telemetry."""
    return f"at (x={tick.ego.x_m:.3f}, y={-tick.ego.y_m:.3f}, z=0.0)"
