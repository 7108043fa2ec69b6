"""The experiments that give questions their keys. Each returns a result, or None where it is in doubt."""

from dataclasses import dataclass
from math import copysign, radians

import numpy as np

from drivebench_pipeline.construction.interventions import START_S, Trials
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain.geometry import Floats, box_corners, wrap_angle
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.naming import MOVING_MPS
from drivebench_pipeline.domain.questions import ActionName, Frame, SimulatedAction
from drivebench_pipeline.simulation import verdicts
from drivebench_pipeline.simulation.actions import HARD_BRAKING_MPS2
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.checks import can_pass
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS, step_of
from drivebench_pipeline.simulation.runs import EFFECT_M, Direction
from drivebench_pipeline.simulation.simulator import START_M
from drivebench_pipeline.simulation.verdicts import could_enter

_AS_LITTLE_AS = 0.75
"""People picture a lane's width differently, so an effect must also come from this share of it."""
_MISJUDGED, _MISJUDGED_M = 1.25, 1.0
"""A gap must differ by this factor, and this much more, from the one at which the answer turns."""
_HARMLESS = ("GRANTS_PROCEED", "DEGRADES", "CONSTRAINS_LATERAL")
_CLOSE_SHAVE_M, _CLOSE_AHEAD_M, _CLOSE_AHEAD_S = 1.2, 8.0, 2.5
_WELL_INSIDE_M, _PATH_IN_SIGHT_M = 0.3, 40.0
_GUESSED_PATH_M = 15.0
"""Past the end of the log the path is taken to run straight on, which is trusted this far."""
_ROADSIDE_M = 20.0
_NEARLY_IN_M, _IN_TIME_S = 0.5, 3.0
_UNDER_WAY_MPS = 2.0
_SHARP_TURN_RAD = radians(45)
_START_S, _MISJUDGED_S = 2.0, 1.0
"""For how long a standing ego needs its way clear, and the margin on that time."""


@dataclass(frozen=True)
class ExperimentResult:
    """A question's key, and how it was found."""

    answer: bool
    action: SimulatedAction | None = None
    """What was simulated, if anything."""
    figure: float = 0.0
    """The distance behind the answer, for its explanation."""


class Experiments:
    """The experiments on one sample. A key must be knowable at T=0, so each is found twice: with the other
    road users as logged, and with them carrying on as their past suggests.
    """

    def __init__(self, trials: Trials, graph: Graph) -> None:
        self.trials, self.simulator = trials, trials.simulator
        self._speed_mps = self.simulator.sample.record.ego_speed_mps or 0.0
        self._worlds = trials, trials.carried_on()
        causes = {e.source for e in graph.ego_edges if e.active and e.effect_type not in _HARMLESS}
        self.unplaced_causes = sorted(causes - self.simulator.bodies.keys())
        """Signals and obstacles that hold the ego back at a place that nobody knows."""

    def removed(self, red: Subject, frame: Frame = "T=0") -> ExperimentResult | None:
        """Whether the ego is faster without it. Whoever it holds up drives on."""
        return self._frees(red, self._removal([red], frame))

    def removed_together(self, red: Subject, blue: Subject, frame: Frame) -> ExperimentResult | None:
        """Whether the ego is faster without both."""
        return self._frees(red, self._removal([red, blue], frame))

    def removed_directly(self, red: Subject, frame: Frame) -> ExperimentResult | None:
        """Whether the ego is faster without it while everyone else moves as before."""
        return self._frees(red, _action("remove", red, frame))

    def ignored(self, red: Subject, blue: Subject, frame: Frame) -> ExperimentResult | None:
        """Whether the ego is faster if the second drives as though the first were gone."""
        held = self.holds_up(red, blue)
        return self._frees(blue, _action("let_by", red, frame)) if held and held.answer else held

    def holds_up(self, red: Subject, blue: Subject) -> ExperimentResult | None:
        """Whether the second would have got further without the first."""
        action = _action("let_by", red, "T=-1.5")
        if red.label not in self.simulator.bodies or any(w.plan(action) is None for w in self._worlds):
            return None
        gains_m = [world.freed(action).get(blue.label, 0.0) for world in self._worlds]
        return _firm(min(gains_m) >= EFFECT_M, max(gains_m) == 0, gains_m[0])

    def exposed(self, red: Subject, blue: Subject) -> ExperimentResult | None:
        """Whether the first holds the ego back once the second is gone."""
        if not {red.label, blue.label} <= self.simulator.bodies.keys():
            return None
        return self.outcome("slower", _action("remove", blue), self._removal([red, blue], "T=0"))

    def confounds(self, red: Subject, blue: Subject) -> ExperimentResult | None:
        """Whether the first holds up the second, and would hold the ego back without it."""
        held = self.holds_up(red, blue)
        return self.exposed(red, blue) if held and held.answer else held

    def set_off_together(self, red: Subject, blue: Subject) -> ExperimentResult | None:
        """Whether both stood, and then set off at the same moment."""
        if red.agent is None or blue.agent is None:
            return None
        scenes = [world.simulator.bodies for world in self._worlds]
        together = [verdicts.set_off_together(bodies[red.label], bodies[blue.label]) for bodies in scenes]
        return _firm(all(together), not any(together))

    def alone(self, red: Subject) -> ExperimentResult | None:
        """Whether it holds the ego back on an otherwise empty road."""
        if red.agent is None or self.unplaced_causes:
            return None
        return self.outcome("slower", _action("keep_only", red), _NOBODY)

    def enters(self, red: Subject, frame: Frame = "T=0") -> ExperimentResult | None:
        """Whether the ego is slower if it starts to move into the ego's lane."""
        if red.agent is None or not could_enter(self._body(red), red.agent, step_of(START_S[frame])):
            return None
        found = self._slows(red, _action("enter_path", red, frame))
        if self._gap_m(self._body(red)) < 0 or (found and found.answer and not self._cuts_in(red, frame)):
            return None
        return found

    def _cuts_in(self, subject: Subject, frame: Frame) -> bool:
        """Whether it would plainly reach the path in time, and ahead of an ego that took no notice. Short of
        that, some drivers would brake and others slip past.
        """
        body = self.trials.run(_action("enter_path", subject, frame)).bodies[subject.label]
        unslowed_m = body.ego.along_m[NOW] + self._speed_mps * body.ego.times_s
        gaps_m = body.along_m - body.half_along_m - np.maximum(body.ego.along_m, unslowed_m) - EGO_FRONT_M
        return bool(((body.clearance_m < _NEARLY_IN_M) & (gaps_m > 0))[: step_of(_IN_TIME_S) + 1].any())

    def brakes(self, red: Subject) -> ExperimentResult | None:
        """Whether the ego is slower if this vehicle brakes to a stop."""
        if red.agent is None or not (body := self._body(red)).is_vehicle or self._gap_m(body) < 0:
            return None
        is_moving = min(red.agent.speed_mps or 0, body.speed_mps[NOW]) >= _UNDER_WAY_MPS
        return self._slows(red, _action("brake", red)) if is_moving else None

    def veered_at(self, red: Subject, by_m: float) -> ExperimentResult | None:
        """Whether it holds back an ego that moves this far towards it."""
        if red.agent is None or not could_enter(self._body(red), red.agent, NOW):
            return None
        if self._is_round_a_corner(self._body(red)):
            return None
        offset_m = copysign(by_m, self._body(red).left_m[NOW])
        whole, less = (
            _action("veer", red).model_copy(update={"offset_m": share * offset_m})
            for share in (1, _AS_LITTLE_AS)
        )
        found = self._slows(red, whole, _NOBODY)
        is_firm = found and (not found.answer or self._change(less, _NOBODY) == "slower")
        return found if is_firm else None

    def gets_in_the_path(self, red: Subject) -> ExperimentResult | None:
        """Whether it is in the ego's path, ahead of the ego, at some time up to 4 s."""
        if red.agent is None or self._gap_m(self._body(red)) < 0:
            return None
        ego, inside, outside = self.simulator.ego, [], []
        if self._body(red).along_m[NOW] > ego.path.driven_m + _GUESSED_PATH_M:
            return None
        for world in self._worlds:
            body = world.simulator.bodies[red.label]
            ahead_m, clearance_m = (body.along_m - ego.along_m)[NOW:], body.clearance_m[NOW:]
            is_ahead = (ahead_m > EGO_FRONT_M) & (ahead_m < _PATH_IN_SIGHT_M)
            inside.append((is_ahead & (clearance_m < -_WELL_INSIDE_M)).any())
            outside.append((clearance_m > _CLOSE_SHAVE_M).all())
        return _firm(all(inside), all(outside))

    def stops_short_of(
        self, red: Subject, braking_mps2: float, after_s: float = 0
    ) -> ExperimentResult | None:
        """Whether the ego, braking after this delay, halts before it is level with where this is now."""
        if red.agent is None or (gaps_m := self._gaps_m(self._body(red))) is None:
            return None
        needed_m = self._speed_mps * after_s + self._speed_mps**2 / (2 * braking_mps2)
        return _firm(_exceeds(gaps_m, needed_m), _exceeds(needed_m, gaps_m), needed_m)

    def draws_level(self, red: Subject, within_s: float) -> ExperimentResult | None:
        """Whether the ego's front gets as far as it in this time, if both keep their speed."""
        if red.agent is None or red.agent.speed_mps is None:
            return None
        body = self._worlds[1].simulator.bodies[red.label]
        if (gaps_m := self._gaps_m(body)) is None or not (body.clearance_m[NOW:] > 0).all():
            return None
        its_mps = np.array([body.speed_along_mps[NOW + 1], body.velocity_mps[NOW + 1, 0]])
        gained_m = np.maximum((self._speed_mps - its_mps) * within_s, 0)
        return _firm(_exceeds(gained_m, gaps_m), _exceeds(gaps_m, gained_m), gained_m[0])

    def steered_round(self, red: Subject, frame: Frame = "T=0") -> ExperimentResult | None:
        """Whether the ego steers differently without it. A No must also keep well clear of the path."""
        if red.agent is None or self._speed_mps < MOVING_MPS:
            return None
        action = _action("remove", red, frame)
        steers = {world.run(action).steers() for world in self._worlds}
        bodies = [world.simulator.bodies[red.label] for world in self._worlds]
        is_clear = not any((body.clearance_m < _CLOSE_SHAVE_M).any() for body in bodies)
        is_clear &= not any(red.label in world.simulator.passed for world in self._worlds)
        if steers == {True} or (steers == {False} and is_clear):
            return ExperimentResult(True in steers, action, self.trials.run(action).aside_m())
        return None

    def edges_in(self, red: Subject) -> ExperimentResult | None:
        """Whether the ego must steer to pass it once it edges towards the path. A Yes needs room to."""
        if red.agent is None or self._speed_mps < MOVING_MPS or self._gaps_m(self._body(red)) is None:
            return None
        if not could_enter(self._body(red), red.agent, NOW):
            return None
        action = _action("edge_in", red)
        runs = [(world.simulator, world.run(action)) for world in self._worlds]
        least_m = np.array([run.bodies[red.label].clearance_m[NOW:].min() for _, run in runs])
        must = (least_m < -_WELL_INSIDE_M).all() and all(can_pass(*run) for run in runs)
        if must or (least_m > _CLOSE_SHAVE_M).all():
            return ExperimentResult(bool(must), action, runs[0][1].aside_m())
        return None

    def turns_red(self, red: Subject) -> ExperimentResult | None:
        """Whether the ego is slower if this signal turns red. Not asked where stopping is a close call."""
        ahead = self.simulator.signals[red.label]
        needed_m = self._speed_mps**2 / (2 * HARD_BRAKING_MPS2)
        if self._speed_mps < MOVING_MPS or not _exceeds(ahead.at_m - EGO_FRONT_M, needed_m):
            return None
        return self.outcome("slower", _action("stop_line", red).model_copy(update={"offset_m": ahead.at_m}))

    def blocks_the_start(self, red: Subject) -> ExperimentResult | None:
        """Whether it is in the way of a standing ego that wants to move off."""
        blocks = self._blocks_the_start(red.label) if red.agent else None
        return None if blocks is None else ExperimentResult(blocks)

    def clears_the_start(self, red: Subject) -> ExperimentResult | None:
        """Whether no road user is in a standing ego's way once this one is gone."""
        if self.blocks_the_start(red) is None:
            return None
        bodies = self.simulator.bodies
        others = [name for name in bodies if name != red.label and not bodies[name].is_stop_line]
        blocks = [self._blocks_the_start(name) for name in others]
        return _firm(all(answer is False for answer in blocks), any(blocks))

    def _blocks_the_start(self, name: str) -> bool | None:
        if self._speed_mps >= STANDING_MPS:
            return None
        plainly, nearly = [], []
        for world in self._worlds:
            body = world.simulator.bodies[name]
            gaps_m = body.along_m - body.half_along_m - body.ego.along_m[NOW] - EGO_FRONT_M
            is_near = (gaps_m > 0) & (_MISJUDGED * gaps_m + _MISJUDGED_M <= START_M)
            may_be_near = (gaps_m > -EGO_FRONT_M) & (gaps_m < _MISJUDGED * START_M + _MISJUDGED_M)
            soon, later = (slice(NOW + 1, step_of(_START_S + way * _MISJUDGED_S) + 1) for way in (-1, 1))
            plainly.append((is_near & (body.clearance_m < -_WELL_INSIDE_M))[soon].any())
            nearly.append((may_be_near & (body.clearance_m < _NEARLY_IN_M))[NOW : later.stop].any())
        return True if all(plainly) else None if any(nearly) else False

    def as_the_graph_says(self, red: Subject) -> ExperimentResult | None:
        """The graph's own claim, for what the simulator cannot judge. It must bear out a road user's."""
        if red.agent is None:
            return ExperimentResult(red.is_active)
        found = self.removed(red)
        return ExperimentResult(False) if found and not found.answer else None

    def _body(self, subject: Subject) -> Body:
        return self.simulator.bodies[subject.label]

    def _gap_m(self, body: Body) -> float:
        """Along the path, from the ego's front to its near end."""
        return float(body.along_m[NOW] - body.half_along_m[NOW] - body.ego.along_m[NOW] - EGO_FRONT_M)

    def _gaps_m(self, body: Body) -> Floats | None:
        """Along the path and straight ahead, since in a bend "level with it" can mean either. None unless it
        is up the road.
        """
        x_m, y_m, yaw_rad = body.poses[NOW]
        corners_m = box_corners(x_m, y_m, yaw_rad, body.length_m, body.width_m)
        gaps_m = np.array([self._gap_m(body), corners_m[:, 0].min() - EGO_FRONT_M])
        is_beside_the_road = body.clearance_m[NOW] < _ROADSIDE_M and not self._is_round_a_corner(body)
        return gaps_m if gaps_m.min() > 0 and is_beside_the_road else None

    def _is_round_a_corner(self, body: Body) -> bool:
        """Whether the route turns sharply before it, which leaves "level with" and "towards" unclear."""
        here, there = body.ego.path.heading([body.ego.along_m[NOW], body.along_m[NOW]])
        return bool(abs(wrap_angle(there - here)) > _SHARP_TURN_RAD)

    def _removal(self, subjects: list[Subject], frame: Frame) -> SimulatedAction:
        action = SimulatedAction(name="remove", labels=[subject.label for subject in subjects], frame=frame)
        is_known = set(action.labels) <= self.simulator.bodies.keys()
        holds_others = is_known and self.trials.plan(action.model_copy(update={"name": "let_by"})) != []
        return action.model_copy(update={"passes_on": holds_others})

    def _frees(self, subject: Subject, action: SimulatedAction) -> ExperimentResult | None:
        """An unplaced cause may hold the ego back just the same. Behind a vehicle going its way that does no
        harm, since the simulator already allows for whatever has stopped that vehicle.
        """
        if not set(action.labels) <= self.simulator.bodies.keys():
            return None
        found = self.outcome("faster", action)
        is_in_doubt = self.unplaced_causes and not self._body(subject).heads_our_way(NOW)
        return None if found and found.answer and is_in_doubt else found

    def _slows(
        self, subject: Subject, action: SimulatedAction, baseline: SimulatedAction | None = None
    ) -> ExperimentResult | None:
        """The simulated driver only minds what enters its path. A person would also react to a near miss."""
        if self.simulator.ego.speed_mps[NOW] < MOVING_MPS:
            return None  # Nobody can know at T=0 whether a standing ego is about to set off.
        found = self.outcome("slower", action, baseline)
        if found is None or found.answer:
            return found
        run = self.trials.run(action)
        body = run.bodies[subject.label]
        ahead_m = body.along_m - run.along_m[:, 0]
        reach_m = _CLOSE_AHEAD_M + _CLOSE_AHEAD_S * run.speed_mps[:, 0]
        is_close = (ahead_m > -body.length_m) & (ahead_m < reach_m) & (body.clearance_m < _CLOSE_SHAVE_M)
        return None if is_close[run.start :].any() else found

    def outcome(
        self, effect: Direction, action: SimulatedAction, baseline: SimulatedAction | None = None
    ) -> ExperimentResult | None:
        """Whether the action has this effect on the ego or none, against another action or the log."""
        change = self._change(action, baseline)
        if change not in (effect, "same"):
            return None
        return ExperimentResult(change == effect, action, abs(self.trials.effect_m(action, baseline)))

    def _change(self, action: SimulatedAction, baseline: SimulatedAction | None) -> Direction:
        logged, carried_on = self._worlds
        change = logged.change(action, baseline)
        if change == "uncertain":
            return change
        unchanged = SimulatedAction(name="remove", labels=[], frame=action.frame)
        return change if carried_on.change(action, baseline or unchanged) == change else "uncertain"


_NOBODY = SimulatedAction(name="keep_only", labels=[], frame="T=0")


def _action(name: ActionName, subject: Subject, frame: Frame = "T=0") -> SimulatedAction:
    return SimulatedAction(name=name, labels=[subject.label], frame=frame)


def _exceeds(longer_m: Floats | float, shorter_m: Floats | float) -> bool:
    """Whether the first is plainly the longer, to someone who judges by eye."""
    return bool(np.all(longer_m >= _MISJUDGED * shorter_m + _MISJUDGED_M))


def _firm(is_yes: bool | np.bool_, is_no: bool | np.bool_, figure: float = 0.0) -> ExperimentResult | None:
    return ExperimentResult(bool(is_yes), figure=float(figure)) if is_yes or is_no else None
