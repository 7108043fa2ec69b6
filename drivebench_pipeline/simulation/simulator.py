"""Interventions on a logged sample. The results are facts about a driver model, not about the person.

simulator = Simulator(sample)
run = simulator.run(Remove("car_1"), EnterPath("pedestrian_2"))
compare(run, simulator.factual).change, run.stops, run.waypoints()
"""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation.actions import (
    Action,
    AddStopLine,
    CarryOn,
    EdgeIn,
    Freeze,
    KeepOnly,
    Remove,
)
from drivebench_pipeline.simulation.bodies import NO_CONFLICT, Body, Conflict, bodies_of, conflict_of
from drivebench_pipeline.simulation.driver import USUAL_DRIVER, Drivers, drive
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS, EgoLog, step_of
from drivebench_pipeline.simulation.fitting import Residuals, fit_drivers
from drivebench_pipeline.simulation.runs import EFFECT_M, SimulatedRun
from drivebench_pipeline.simulation.steering import NO_DETOUR, Detour, find_swerve, way_round
from drivebench_pipeline.simulation.stop_lines import added_line, logged_line, offered_line_m, signals_ahead

SIMULATOR_VERSION = 8
"""Part of the fingerprint of whatever is simulated. Raise it when a sample would give other results."""
NOW_S, EARLIER_S = 0.0, -1.5
START_M = 10.0
"""How much of its path a standing ego needs clear to move off."""

_UNEXPLAINED_MPS, _UNEXPLAINED_M = 2.0, 3.5
_AT_REST_MPS = 0.1
_QUEUE_GAP_M = 2.5


class Simulator:
    """Runs interventions on one sample, with drivers that it fits when built. It is deterministic.

    Each fitted driver takes part twice: once trusting that the log holds every cause, and once wary of
    unseen ones such as signals. What hangs on that difference comes out uncertain.

    `stop_lines` are the red lights, stop signs and unannotated obstacles that someone saw: by name, how far
    along the path each is from the ego's origin at T=0.
    """

    def __init__(self, sample: Sample, stop_lines: Mapping[str, float] | None = None) -> None:
        self.sample = sample
        self.ego = ego = EgoLog.of(sample.record)
        self.bodies = bodies_of(sample, ego)
        self.stop_lines = dict(stop_lines or {})
        self.signals = signals_ahead(sample, ego, self.stop_lines.values())
        self.bodies |= {label: ahead.line for label, ahead in self.signals.items()}
        for name, at_m in sorted(self.stop_lines.items()):
            self.bodies[name] = logged_line(self._unused(name), at_m, ego)
        self.conflicts = self._logged = _conflicts_of(self.bodies)
        """Of the bodies that are ever in the ego's way."""
        logged = _stacked([NO_CONFLICT, *self.conflicts.values()])
        fitted = fit_drivers(ego, logged)
        self._drivers = Drivers(*(np.tile(values, 2) for values in fitted))
        self._wary = np.repeat([False, True], len(fitted.desired_mps))

        future = slice(NOW + 1, ego.logged.stop)
        self.fitted_along_m = drive(fitted, ego, logged, NOW)[0][:, 0]
        """Where the best driver goes from T=0 without residuals."""
        self.fit_error_m = float(np.abs(self.fitted_along_m - ego.along_m)[future].mean())
        self.blockers = _blockers(ego, self.bodies, self.conflicts) if ego.waits else {}
        """What keeps a waiting ego from moving off now, and the metres that each would cost it alone."""
        self.unexplained = not self.blockers if ego.waits else _outrun(ego, *drive(fitted, ego, logged, 1))
        """Whether the ego goes much slower than any fitted driver sees a reason to."""
        self.logged_stop_line_m = offered_line_m(ego, self.conflicts.values()) if self.unexplained else None
        """Where a stop line would account for a halt that nothing else does."""
        self.swerve = find_swerve(sample, ego, self.bodies.values())
        self.passed = self._passed()
        """The bodies that the ego moves aside for."""
        self.factual = self.run()
        """No intervention: exactly the log."""

    def carried_on(self) -> "Simulator":
        """The same drivers in the future that can be foreseen at T=0: everyone else keeps their velocity,
        and each signal its state.
        """
        other = copy(self)
        other.bodies = {
            name: body if body.is_stop_line else body.moved(CarryOn(name).poses(body, NOW), NOW)
            for name, body in self.bodies.items()
        }
        for label, ahead in self.signals.items():
            other.bodies[label] = ahead.line.moved(Freeze(label).poses(ahead.line, NOW), NOW)
        other.conflicts, other.passed = _conflicts_of(other.bodies), other._passed()
        other.factual = other.run()
        return other

    def run(self, *actions: Action, start_s: float = NOW_S) -> SimulatedRun:
        """Apply the actions together, now or at `EARLIER_S`, and roll forward to 4 s."""
        return self.run_many([actions], start_s=start_s)[0]

    def run_many(self, plans: Sequence[Sequence[Action]], *, start_s: float = NOW_S) -> list[SimulatedRun]:
        """One run for each list of actions, in little more time than one takes."""
        if start_s not in (NOW_S, EARLIER_S):
            raise ValueError(f"a run starts at {NOW_S} or {EARLIER_S} s, not at {start_s}")
        if not plans:
            return []
        start = step_of(start_s)
        scenes = [self.scene(plan, start) for plan in plans]
        changed = {name for s in scenes for name, body in s.items() if body is not self.bodies.get(name)}
        names = sorted(changed | self.conflicts.keys() | self._logged.keys())
        logged = _stacked([NO_CONFLICT, *(self._logged.get(name, NO_CONFLICT) for name in names)])
        residuals = Residuals.abduce(self._drivers, self.ego, logged, self._wary & self.unexplained)
        # The ego does not brake for what it steers round.
        edging = [{action.label for action in plan if isinstance(action, EdgeIn)} for plan in plans]
        minded = [
            scene | {n: self.bodies[n] for n in edged} for scene, edged in zip(scenes, edging, strict=True)
        ]
        along, speed = residuals.predict(self._conflicts_in(minded, names), start)
        detours = [self._detour(scene, edged, start) for scene, edged in zip(scenes, edging, strict=True)]
        return [
            SimulatedRun(tuple(plan), start, self.ego, scenes[n], along[:, n], speed[:, n], detours[n])
            for n, plan in enumerate(plans)
        ]

    def scene(self, actions: Sequence[Action], start: int) -> dict[str, Body]:
        """The bodies after the actions, applied from this step on."""
        scene = dict(self.bodies)
        agents = {name for name, body in scene.items() if body.is_agent}
        for action in actions:
            if isinstance(action, AddStopLine):
                if (ahead := self.signals.get(action.label)) is None:
                    scene[action.label] = added_line(self._unused(action.label), action.at_m, self.ego, start)
                elif ahead.governs:
                    scene[action.label] = added_line(action.label, ahead.at_m, self.ego, start)
                continue
            named = set(action.labels) if isinstance(action, Remove) else {action.label}
            if unknown := named - self.bodies.keys():
                raise ValueError(f"the sample has no agent {', '.join(sorted(unknown))}")
            if isinstance(action, Remove):
                gone = agents - named if isinstance(action, KeepOnly) else named
                scene = {name: body for name, body in scene.items() if name not in gone}
            elif body := scene.get(action.label):
                first = max(start, int(np.isnan(body.poses[:, 0]).argmin()))
                scene[action.label] = body.moved(action.poses(body, first), first)
        return scene

    def _passed(self) -> list[str]:
        return [name for name, body in self.bodies.items() if self.swerve and self.swerve.is_for(body)]

    def _detour(self, scene: dict[str, Body], edging: set[str], start: int) -> Detour:
        """The way round whoever edges in, or else back into line once all that was passed is gone."""
        if len(edging) > 1:
            raise ValueError("the ego can steer round only one road user at a time")
        if edging:
            return way_round(scene[min(edging)], start)
        if self.swerve and self.passed and scene.keys().isdisjoint(self.passed):
            return self.swerve.undone(self.ego, start)
        return NO_DETOUR

    def _unused(self, name: str) -> str:
        if name in self.bodies:
            raise ValueError(f"a stop line cannot be called {name}: the scene already has that name")
        return name

    def _conflicts_in(self, scenes: list[dict[str, Body]], names: list[str]) -> Conflict:
        """With the axes step, body, scene, driver."""
        table = np.array(
            [[(NO_CONFLICT,) * 2, *(self._seen(name, scene.get(name)) for name in names)] for scene in scenes]
        )
        return Conflict(*table.transpose(3, 4, 1, 0, 2)[..., self._wary.astype(int)])

    def _seen(self, name: str, body: Body | None) -> tuple[Conflict, Conflict]:
        """A body's conflict in a changed scene, as trusting and as wary drivers see it."""
        logged = self.conflicts.get(name)
        if body is None:
            return NO_CONFLICT, self._left_behind(self.bodies[name], logged) if logged else NO_CONFLICT
        conflict = (logged if body is self.bodies.get(name) else conflict_of(body)) or NO_CONFLICT
        return conflict, conflict

    def _left_behind(self, body: Body, conflict: Conflict) -> Conflict:
        """What a wary driver suspects is still there once a body has gone.

        What stopped a lead may stop the ego too: it can move up one place, but go no further. And an ego
        that never moves may be at the red light that lets others cross, unless the lines are known.
        """
        stands = (conflict.until_s == 0) & (body.speed_mps < STANDING_MPS)
        if stands.any() and body.heads_our_way(int(stands.argmax())):
            return conflict._replace(near_m=conflict.near_m + body.length_m + _QUEUE_GAP_M)
        knows_lines = any(self.bodies[name].is_stop_line for name in self.conflicts)
        knows_lines |= any(ahead.governs for ahead in self.signals.values())
        waits = self.ego.waits and not knows_lines
        return conflict if waits and not body.heads_our_way(NOW) else NO_CONFLICT


def _conflicts_of(bodies: Mapping[str, Body]) -> dict[str, Conflict]:
    return {name: found for name, body in bodies.items() if (found := conflict_of(body))}


def _blockers(ego: EgoLog, bodies: Mapping[str, Body], conflicts: Mapping[str, Conflict]) -> dict[str, float]:
    """The bodies that a usual driver would mind now, and that would hold it back if it moved off.

    Cross traffic further on is left out: to wait so far short of it is to wait at a line.
    """

    def reach_m(conflict: Conflict) -> float:
        return float(drive(USUAL_DRIVER, ego, _stacked([conflict]), NOW)[0].max())

    start_m = ego.along_m[NOW] + EGO_FRONT_M + START_M
    minded = {
        name: conflict
        for name, conflict in conflicts.items()
        if conflict.until_s[NOW] <= USUAL_DRIVER.anticipation_s
        if conflict.near_m[NOW] < start_m or bodies[name].heads_our_way(NOW)
    }
    costs_m = {name: round(reach_m(NO_CONFLICT) - reach_m(c), 2) for name, c in minded.items()}
    return {name: cost_m for name, cost_m in costs_m.items() if cost_m >= EFFECT_M}


def _outrun(ego: EgoLog, along_m: Floats, speed_mps: Floats) -> bool:
    """Whether every driver, left alone, at some time gets well ahead of the ego, or rolls while it rests."""
    ahead = (speed_mps.T - ego.speed_mps > _UNEXPLAINED_MPS) | (along_m.T - ego.along_m > _UNEXPLAINED_M)
    ahead |= (ego.speed_mps < _AT_REST_MPS) & (speed_mps.T > STANDING_MPS)
    return bool(ahead[:, : ego.logged.stop].any(axis=1).all())


def _stacked(conflicts: list[Conflict]) -> Conflict:
    """With the axes step, body, 1."""
    return Conflict(*np.array(conflicts).transpose(1, 2, 0)[..., None])
