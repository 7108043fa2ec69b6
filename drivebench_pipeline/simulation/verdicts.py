"""Decide what each agent is to the ego, by intervening on it."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.naming import TWO_WHEELERS
from drivebench_pipeline.domain.records import Agent, Sample
from drivebench_pipeline.simulation.actions import (
    HALF_A_LANE_M,
    AddStopLine,
    Brake,
    DriveOn,
    EdgeIn,
    EnterPath,
    MotionChange,
    Remove,
    SpeedUp,
)
from drivebench_pipeline.simulation.bodies import Body, Conflict, conflict_of
from drivebench_pipeline.simulation.checks import can_pass
from drivebench_pipeline.simulation.driver import MAX_BRAKING_MPS2, USUAL_DRIVER, at_step, yield_demands
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS, STEPS, step_of
from drivebench_pipeline.simulation.runs import EFFECT_M, compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator
from drivebench_pipeline.simulation.stop_lines import offered_line_m, place_of_halt

_QUEUE_GAP_M, _QUEUE_HEADWAY_S = 8.0, 2.0
_LEAST_STEPS = 3
_SLOWING_MPS, _PULLING_AWAY_MPS = 1.5, 0.5
_YIELD_NOTICE_S = 1.5
_SLOWEST_FREE_MPS = 5.0
_UNDER_WAY_MPS = 0.8
_OUTSIDE_LANE_M, _WITHIN_REACH_M = 0.3, 15.0
_CROSSWISE = 0.7
_UNATTENDED = ("without_rider", "sitting", "lying")
Status = Literal["sustaining", "triggering", "indirect", "dormant", "distractor", "uncertain"]
Explanation = Literal["explained", "unconstrained", "unexplained", "uncertain"]
_STARTS: dict[Status, float] = {"sustaining": NOW_S, "triggering": EARLIER_S}
_NEARLY_ALONE_M, _HARDLY_ALONE_M = 0.75, 0.3
_CLEARED_BY_S = 2.0
_SUSPECT_CLEARANCE_M = 0.7
_SHIELD_DEPTH_M = 2.0
_FURTHEST_M = 100.0
_ONCOMING_MPS, _ACROSS_A_JUNCTION_M = 4.0, 15.0


def holding_up(simulator: Simulator, name: str) -> list[str]:
    """Name the vehicle that this one queues behind, and whatever bars its way as it slows or stands."""
    vehicle, own = simulator.bodies[name], simulator.conflicts.get(name)
    if own is None or not vehicle.heads_our_way(NOW):
        return []
    speed = vehicle.speed_mps
    yields = (speed < STANDING_MPS) | (np.maximum.accumulate(speed) - speed > _SLOWING_MPS)
    queue, crossing = {}, []
    for other, conflict in simulator.conflicts.items():
        gap_m = conflict.near_m - (vehicle.along_m + vehicle.half_along_m)
        close = (own.until_s == 0) & (gap_m > -0.5) & (gap_m < _QUEUE_GAP_M + _QUEUE_HEADWAY_S * speed)
        if other == name:
            continue
        if simulator.bodies[other].heads_our_way(NOW):
            keeps_up = conflict.speed_mps < speed + _PULLING_AWAY_MPS
            if (follows := close & keeps_up & (conflict.until_s == 0)).sum() >= _LEAST_STEPS:
                queue[other] = float(gap_m[follows].mean())
        elif (close & yields & (conflict.until_s <= _YIELD_NOTICE_S)).sum() >= _LEAST_STEPS:
            crossing.append(other)
    return sorted(queue, key=queue.__getitem__)[:1] + crossing


def knock_on(simulator: Simulator, *removed: str, start_s: float = NOW_S) -> list[DriveOn] | None:
    """How the vehicles that these bodies hold up would drive without them, all down the chain.

    None where the log cannot tell: a vehicle that never moves in it may be waiting for something unseen.
    """
    start, bodies, conflicts = step_of(start_s), simulator.bodies, simulator.conflicts
    changed: dict[str, Conflict | None] = dict.fromkeys(removed)
    wait_is_known = any(bodies[name].is_stop_line for name in removed)
    actions = []
    for name in sorted(conflicts.keys() - changed.keys(), key=lambda n: (-conflicts[n].near_m[NOW], n)):
        vehicle = bodies[name]
        if changed.keys().isdisjoint(holding_up(simulator, name)):
            continue
        if np.isnan(vehicle.along_m[start:]).any() or (vehicle.is_static and not wait_is_known):
            return None
        ahead = [other for other in conflicts if conflicts[other].near_m[NOW] > conflicts[name].near_m[NOW]]
        as_logged = _driven(vehicle, [conflicts[other] for other in ahead], start)
        freed = _driven(vehicle, [c for other in ahead if (c := changed.get(other, conflicts[other]))], start)
        action = DriveOn(name, tuple(np.maximum(freed - as_logged, 0).round(3).tolist()))
        changed[name] = conflict_of(vehicle.moved(action.poses(vehicle, start), start))
        actions.append(action)
    return actions


def _driven(vehicle: Body, ahead: list[Conflict], start: int) -> Floats:
    """Where a usual driver takes the vehicle. Only differences are used, so that its misfit cancels."""
    free_mps = max(vehicle.speed_mps.max(), vehicle.ego.speed_mps.max(), _SLOWEST_FREE_MPS)
    along = np.full(STEPS, vehicle.along_m[start] + vehicle.half_along_m[start] - EGO_FRONT_M)
    speed = vehicle.speed_mps[start]
    for step, dt_s in zip(range(start, STEPS - 1), vehicle.ego.dt_s[start:], strict=True):
        cruise = np.minimum(free_mps - speed, USUAL_DRIVER.accel_mps2)
        demands = [yield_demands(USUAL_DRIVER, at_step(c, step), along[step], speed, cruise) for c in ahead]
        speed = max(speed + max(min([cruise, *demands]), -MAX_BRAKING_MPS2) * dt_s, 0.0)
        along[step + 1] = along[step] + speed * dt_s
    return along


def set_off_together(first: Body, second: Body) -> bool:
    """Whether both stand when the log begins and get under way within a keyframe of each other."""
    onsets = [int((body.speed_mps >= _UNDER_WAY_MPS).argmax()) for body in (first, second)]
    stood = all(
        body.speed_mps[0] < STANDING_MPS and not np.isnan(body.along_m[0]) for body in (first, second)
    )
    return stood and min(onsets) > 0 and abs(onsets[0] - onsets[1]) <= 1


@dataclass(frozen=True)
class Activation:
    """A small, plausible change that might make an idle agent matter."""

    change: MotionChange
    start_s: float = NOW_S


@dataclass(frozen=True)
class CausalVerdict:
    """What one agent or stop line is to the ego."""

    label: str
    status: Status
    """`sustaining`: removing it now frees the ego. `triggering`: only removing it 1.5 s ago does.
    `indirect`: it holds up a cause. `dormant`: `activation`, or the loss of its shield, makes it matter.
    `uncertain`: ask nothing about it."""
    effect_m: float = 0.0
    """How far its removal, with that of `redundant_with`, or its activation moves the ego."""
    redundant_with: tuple[str, ...] = ()
    """The causes that would hold the ego back just as well without it."""
    activation: Activation | None = None
    """For a dormant agent, the change that makes it matter."""
    harmless: tuple[Activation, ...] = ()
    """For a distractor, the changes that were tried and firmly change nothing."""
    holds_up: tuple[str, ...] = ()
    """The active or indirect agents that queue behind it or yield to it."""
    shielded_by: tuple[str, ...] = ()
    """For a dormant agent without `activation`, the cause whose removal would make it one."""
    may_linger: bool = False
    """For a triggering cause: the drivers disagree on whether removing it now would free the ego too."""
    may_be_redundant: bool = False
    """For a cause: it is enough to hold the ego back, by `effect_m`, but something hidden or in doubt may do
    so just as well."""
    effect: Literal["slows", "grants", "steers"] = "slows"
    """`grants`: it is a green signal, and turning it red is what moves the ego. `steers`: the
    ego moves sideways, by `effect_m`."""

    @property
    def active(self) -> bool:
        return self.status in _STARTS


@dataclass(frozen=True)
class CausalVerdicts:
    """The verdicts on a whole sample."""

    by_label: dict[str, CausalVerdict]
    """One for every agent and stop line."""
    explanation: Explanation
    """`uncertain` also when something in the background holds the ego back."""
    lateral: tuple[CausalVerdict, ...] = ()
    """Further verdicts, on what bears on the ego's steering as well as on its speed."""

    def having(self, *statuses: Status) -> list[CausalVerdict]:
        """The verdicts with any of these statuses."""
        return [verdict for verdict in self.by_label.values() if verdict.status in statuses]


def judge(simulator: Simulator) -> CausalVerdicts:
    """Give every agent and stop line a verdict, by removing and changing them."""
    labels = sorted(name for name, body in simulator.bodies.items() if body.is_named)
    if not simulator.ego.follows_path:
        return CausalVerdicts({label: CausalVerdict(label, "uncertain") for label in labels}, "uncertain")
    found: dict[str, CausalVerdict] = {}
    for status in _STARTS:
        for verdict in _causes(simulator, status):
            if verdict.label not in found:
                found[verdict.label] = verdict
            elif verdict.active and not found[verdict.label].active:
                found[verdict.label] = replace(verdict, may_linger=True)
    found |= _blocking(simulator, found)
    open_signals = {name for name, s in simulator.signals.items() if s.signal.state == "green" or s.is_run}
    found |= {name: CausalVerdict(name, "uncertain") for name in open_signals & found.keys()}
    found |= _beyond_a_line(simulator, found)
    inert = _inert(
        simulator,
        [n for n in labels if n in found and found[n].status == "uncertain" and n not in open_signals],
    )
    _follow_chains(simulator, found, inert)
    found |= _shielded(simulator, found, inert)
    found |= _idle(simulator, found)
    found |= _green_or_run(simulator, sorted(open_signals))
    lateral = _could_be_passed(simulator, found)
    for verdict in _swerved_for(simulator):
        speed = found.get(verdict.label, CausalVerdict(verdict.label, "distractor"))
        is_idle = speed.status in ("distractor", "dormant")
        if speed.shielded_by:
            continue
        if is_idle or (
            verdict.active and speed.status == "uncertain" and speed.label not in simulator.conflicts
        ):
            found[verdict.label] = verdict
        elif verdict.active and speed.status != "uncertain":
            lateral.append(verdict)
    by_label = {label: found.get(label, CausalVerdict(label, "distractor")) for label in labels}
    lateral = [_among_nodes(verdict, by_label) for verdict in lateral]
    by_label = {label: _among_nodes(verdict, by_label) for label, verdict in by_label.items()}
    return CausalVerdicts(by_label, _explanation(simulator, found), tuple(lateral))


def judge_with_places(sample: Sample) -> tuple[Simulator, CausalVerdicts]:
    """Judge a sample. A halt that no signal's state accounts for is put down to the stop line, crossing or
    junction that the map has there, which becomes the simulator's one stop line, named after it.

    So is a halt at a junction's entry that outlasts the log, even while someone crosses: people cross on red.
    Oncoming traffic does not, so an ego that waits to turn across it is giving way.
    """
    simulator = Simulator(sample)
    ego, knows_signal = simulator.ego, any(ahead.governs for ahead in simulator.signals.values())
    in_the_way = [
        simulator.bodies[name]
        for name, conflict in simulator.conflicts.items()
        if 0 < conflict.near_m[NOW] - ego.along_m[-1] < _ACROSS_A_JUNCTION_M
    ]
    gives_way = any(body.velocity_mps[:, 0].min() < -_ONCOMING_MPS for body in in_the_way)
    if (simulator.unexplained or (ego.speed_mps[-1] < STANDING_MPS and not gives_way)) and not knows_signal:
        queue = [c for name, c in simulator.conflicts.items() if simulator.bodies[name].heads_our_way(NOW)]
        at_m, only_entries = offered_line_m(ego, queue), not simulator.unexplained
        if (
            at_m
            and 0 < at_m < _FURTHEST_M
            and (place := place_of_halt(sample, ego, at_m, only_entries=only_entries))
        ):
            placed = Simulator(sample, {(name := f"{place.replace(' ', '_')}_ahead"): at_m})
            if (verdicts := judge(placed)).by_label[name].active and not placed.unexplained:
                return placed, verdicts
    return simulator, judge(simulator)


def could_enter(body: Body, agent: Agent, step: int) -> bool:
    """Whether it could start moving into the ego's lane at this step: no vehicle slides sideways. Graphs and
    questions both go by this, so that they agree.
    """
    if not _is_within_reach(body, step) or body.clearance_m[step] <= _OUTSIDE_LANE_M:
        return False
    is_parked_cycle = body.agent_class in TWO_WHEELERS and body.is_static and not agent.attribute
    is_unattended = is_parked_cycle or any(word in (agent.attribute or "") for word in _UNATTENDED)
    if is_unattended or body.agent_class in ("obstacle", "trailer"):
        return False
    if not body.is_vehicle or body.heads_our_way(step):
        return True
    return bool(body.speed_mps[step] < STANDING_MPS and abs(np.sin(body.turn_rad[step])) > _CROSSWISE)


def _activations_of(simulator: Simulator, agent: Agent) -> list[Activation]:
    """The changes to try, likeliest first. None for what is behind, far off, oncoming or unattended."""
    body, conflict = simulator.bodies[agent.label], simulator.conflicts.get(agent.label)
    is_moving = body.speed_mps[NOW] >= STANDING_MPS
    if conflict and conflict.until_s[NOW] == 0:
        return [Activation(Brake(agent.label))] if is_moving and _is_within_reach(body, NOW) else []
    found = [
        Activation(EnterPath(agent.label), start_s)
        for start_s in (NOW_S, EARLIER_S)
        if could_enter(body, agent, step_of(start_s))
    ]
    if body.is_vehicle and is_moving and body.faces_path(NOW) and _is_within_reach(body, NOW):
        found.append(Activation(SpeedUp(agent.label)))
    return found


def _is_within_reach(body: Body, step: int) -> bool:
    is_ahead = body.along_m[step] >= body.ego.along_m[step] + EGO_FRONT_M
    return bool(is_ahead and body.clearance_m[step] <= _WITHIN_REACH_M)


def _causes(simulator: Simulator, status: Status) -> list[CausalVerdict]:
    """Firm and uncertain causes among the bodies in the way, background included."""
    names, factual = list(simulator.conflicts), simulator.factual
    if not names:
        return []
    plans = [
        [Remove(*names)],
        *([Remove(name)] for name in names),
        *([_all_but(names, name)] for name in names),
    ]
    freed, *runs = simulator.run_many(plans, start_s=_STARTS[status])
    removed = {name: compare(run, factual) for name, run in zip(names, runs, strict=False)}
    alone = {name: compare(freed, run) for name, run in zip(names, runs[len(names) :], strict=True)}
    verdicts = {
        name: CausalVerdict(name, status, removed[name].effect_m)
        if removed[name].change == "faster"
        else CausalVerdict(name, "uncertain")
        for name in names
        if removed[name].change != "same" or alone[name].change != "same"
    }
    queued = {ahead for name in names for ahead in holding_up(simulator, name)}
    undecided = [name for name, verdict in verdicts.items() if not verdict.active and name not in queued]
    group = {name: removed[name].effect_m for name in undecided}
    return list((verdicts | _redundant(simulator, group, status)).values())


def _redundant(
    simulator: Simulator, solo_effects_m: dict[str, float], status: Status
) -> dict[str, CausalVerdict]:
    """Causes that hide each other, in pairs or larger groups: each holds the ego back with the rest gone.

    The one that matters most by itself is a cause either way. The others are left in doubt if it nearly
    matters alone, or if it is the last to clear the way: keyframes are too far apart to tell by how much.
    """
    group = list(solo_effects_m)
    if len(group) < 2:
        return {}
    plans = [[Remove(*group)], *([_all_but(group, name)] for name in group)]
    freed, *runs = simulator.run_many(plans, start_s=_STARTS[status])
    together = compare(freed, simulator.factual)
    alone = {name: compare(freed, run) for name, run in zip(group, runs, strict=True)}
    enough = [name for name in group if alone[name].change == "faster"]
    if together.change != "faster" or not enough:
        return {}
    first = max(enough, key=solo_effects_m.__getitem__)
    if solo_effects_m[first] >= _NEARLY_ALONE_M:
        return {first: CausalVerdict(first, status, solo_effects_m[first])}
    stays = any((simulator.conflicts[name].until_s[step_of(_CLEARED_BY_S) :] == 0).any() for name in enough)
    causes = enough if stays or solo_effects_m[first] < _HARDLY_ALONE_M else [first]
    named = [name for name in causes if simulator.bodies[name].is_named]
    if len(named) == 1:
        return {named[0]: CausalVerdict(named[0], status, alone[named[0]].effect_m, may_be_redundant=True)}
    return {
        name: CausalVerdict(name, status, together.effect_m, tuple(other for other in named if other != name))
        for name in named
    }


def _blocking(simulator: Simulator, found: dict[str, CausalVerdict]) -> dict[str, CausalVerdict]:
    """Whoever is in the way of a waiting ego is a cause, whether or not an unseen signal is one too. Behind
    a lead, that is the lead's concern.
    """
    causes = [name for name, verdict in found.items() if verdict.active]
    if any(simulator.bodies[name].heads_our_way(NOW) for name in causes):
        return {}
    return {
        name: CausalVerdict(name, "sustaining", cost_m, may_be_redundant=True)
        for name, cost_m in simulator.blockers.items()
        if name not in causes
    }


def _beyond_a_line(simulator: Simulator, found: dict[str, CausalVerdict]) -> dict[str, CausalVerdict]:
    """A line that the ego halts at shields it from whoever crosses there, and is the cause in their place."""
    bodies, conflicts, ego = simulator.bodies, simulator.conflicts, simulator.ego
    causes = [name for name, verdict in found.items() if verdict.status == "sustaining"]
    lines = [name for name in causes if bodies[name].is_stop_line and conflicts[name].until_s[-1] == 0]
    if not lines or ego.speed_mps[-1] >= STANDING_MPS:
        return {}
    line = min(lines, key=lambda name: conflicts[name].near_m[NOW])
    beyond = [
        name
        for name, verdict in found.items()
        if verdict.active and not bodies[name].is_stop_line and not bodies[name].heads_our_way(NOW)
        if conflicts[name].near_m[NOW] > conflicts[line].near_m[NOW] - _SHIELD_DEPTH_M
    ]
    return {
        name: CausalVerdict(name, "dormant", found[name].effect_m, shielded_by=(line,)) for name in beyond
    }


def _among_nodes(verdict: CausalVerdict, by_label: dict[str, CausalVerdict]) -> CausalVerdict:
    """The verdict without naming, as hiding it, what is itself unnamed, in doubt or no hindrance."""
    others = tuple(
        name
        for name in verdict.redundant_with
        if name in by_label and by_label[name].active and by_label[name].effect != "grants"
    )
    is_hidden = verdict.may_be_redundant or others != verdict.redundant_with
    return replace(verdict, redundant_with=others, may_be_redundant=is_hidden)


def _swerved_for(simulator: Simulator) -> list[CausalVerdict]:
    """What the ego moves aside for. Several bodies hide each other, and one still far off is no cause yet."""
    if not (passed := simulator.passed):
        return []
    runs = {status: simulator.run(Remove(*passed), start_s=start_s) for status, start_s in _STARTS.items()}
    status = next((status for status, run in runs.items() if run.steers()), None)
    if status is None or not (simulator.swerve and simulator.swerve.is_seen_to_begin):
        is_doubtful = any(run.steers() is not False for run in runs.values())
        return [CausalVerdict(name, "uncertain") for name in passed if is_doubtful]
    others = {name: tuple(other for other in passed if other != name) for name in passed}
    return [CausalVerdict(n, status, runs[status].aside_m(), others[n], effect="steers") for n in passed]


def _could_be_passed(simulator: Simulator, found: dict[str, CausalVerdict]) -> list[CausalVerdict]:
    """The dormant agents that the ego could steer round if they edged into its path."""
    near = [
        label
        for label, verdict in found.items()
        if verdict.activation and isinstance(verdict.activation.change, EnterPath)
        if _OUTSIDE_LANE_M < simulator.bodies[label].clearance_m[NOW] < HALF_A_LANE_M
        if label not in simulator.passed
    ]
    runs = simulator.run_many([[EdgeIn(label)] for label in near])
    return [
        CausalVerdict(label, "dormant", run.aside_m(), activation=Activation(EdgeIn(label)), effect="steers")
        for label, run in zip(near, runs, strict=True)
        if can_pass(simulator, run)
    ]


def _green_or_run(simulator: Simulator, labels: list[str]) -> dict[str, CausalVerdict]:
    """The signals that are green, or that the ego runs. Green grants if turning it red would slow the ego.

    One that is run, or about to change, or before which the ego slows for no reason, stays in doubt.
    """
    verdicts = {}
    for label in (label for label in labels if simulator.signals[label].governs):
        ahead, verdicts[label] = simulator.signals[label], CausalVerdict(label, "uncertain")
        if ahead.is_run or simulator.unexplained or not np.isnan(ahead.line.poses[NOW:]).all():
            continue
        effects = {
            status: compare(simulator.run(AddStopLine(label, ahead.at_m), start_s=start_s), simulator.factual)
            for status, start_s in _STARTS.items()
        }
        if status := next((status for status in effects if effects[status].change == "slower"), None):
            verdicts[label] = CausalVerdict(label, status, effects[status].effect_m, effect="grants")
        elif all(effect.change == "same" for effect in effects.values()):
            verdicts[label] = CausalVerdict(label, "distractor")
    return verdicts


def _all_but(names: list[str], kept: str) -> Remove:
    return Remove(*(name for name in names if name != kept))


def _inert(simulator: Simulator, names: list[str]) -> set[str]:
    """Those whose removal alone firmly changes nothing, now or earlier."""
    inert = set(names)
    for start_s in _STARTS.values():
        runs = simulator.run_many([[Remove(name)] for name in names], start_s=start_s)
        inert -= {
            n for n, run in zip(names, runs, strict=True) if compare(run, simulator.factual).change != "same"
        }
    return inert


def _shielded(
    simulator: Simulator, found: dict[str, CausalVerdict], inert: set[str]
) -> dict[str, CausalVerdict]:
    """What is in the way, but would only hold the ego back if a nearer cause were gone."""
    near_m = {name: conflict.near_m[NOW] for name, conflict in simulator.conflicts.items()}
    shields = [
        v.label for v in found.values() if v.status == "sustaining" and simulator.bodies[v.label].is_named
    ]
    verdicts = {}
    for name, shield in product(sorted(inert), shields):
        if found[name].status == "uncertain" and near_m[name] > near_m[shield] + _SHIELD_DEPTH_M:
            exposed, freed = simulator.run_many([[Remove(shield)], [Remove(shield, name)]])
            effect = compare(exposed, freed)
            if effect.change == "slower":
                verdicts[name] = CausalVerdict(name, "dormant", effect.effect_m, shielded_by=(shield,))
    return verdicts


def _follow_chains(simulator: Simulator, found: dict[str, CausalVerdict], inert: set[str]) -> None:
    """Whatever holds up a cause is no distractor, though removing it leaves the replayed cause in place."""
    waiting = [name for name, verdict in found.items() if verdict.active and simulator.bodies[name].is_named]
    for name in waiting:
        for ahead in holding_up(simulator, name):
            if not simulator.bodies[ahead].is_named:
                continue
            if ahead not in waiting:
                if ahead in found and ahead not in inert:
                    continue
                found[ahead] = CausalVerdict(ahead, "indirect")
                waiting.append(ahead)
            found[ahead] = replace(found[ahead], holds_up=(*found[ahead].holds_up, name))


def _idle(simulator: Simulator, found: dict[str, CausalVerdict]) -> dict[str, CausalVerdict]:
    """The agents not yet accounted for. One is dormant if a change would slow the best-fitting driver."""
    idle = [agent for agent in simulator.sample.agents if agent.label not in found]
    verdicts = {agent.label: CausalVerdict(agent.label, "distractor") for agent in idle}
    activations = [activation for agent in idle for activation in _activations_of(simulator, agent)]
    for start_s in _STARTS.values():
        tried = [activation for activation in activations if activation.start_s == start_s]
        runs = simulator.run_many([[activation.change] for activation in tried], start_s=start_s)
        for activation, run in zip(tried, runs, strict=True):
            effect, verdict = compare(run, simulator.factual), verdicts[activation.change.label]
            if verdict.status == "dormant":
                continue
            if effect.change == "slower" or effect.effect_m <= -EFFECT_M:
                verdicts[verdict.label] = CausalVerdict(
                    verdict.label, "dormant", effect.effect_m, activation=activation
                )
            elif effect.change == "same":
                verdicts[verdict.label] = replace(verdict, harmless=(*verdict.harmless, activation))
    if simulator.unexplained:
        verdicts |= {
            label: CausalVerdict(label, "uncertain") for label in verdicts if _is_suspect(simulator, label)
        }
    return verdicts


def _is_suspect(simulator: Simulator, label: str) -> bool:
    """Too close to the path ahead to be cleared of a slowing that nothing explains."""
    body = simulator.bodies[label]
    ahead = body.along_m[NOW] > simulator.ego.along_m[NOW]
    return label in simulator.conflicts or bool(ahead and body.clearance_m[NOW] < _SUSPECT_CLEARANCE_M)


def _explanation(simulator: Simulator, found: dict[str, CausalVerdict]) -> Explanation:
    """A cause that does not slow the ego explains a sample only if nothing that might is in doubt."""
    if simulator.unexplained:
        return "unexplained"
    causes = [v for name, v in found.items() if v.active and simulator.bodies[name].is_named]
    if any(cause.effect == "slows" for cause in causes):
        return "explained"
    in_the_way = [v for name, v in found.items() if name in simulator.conflicts and v not in causes]
    if any(verdict.active or verdict.status == "uncertain" for verdict in in_the_way):
        return "uncertain"
    return "explained" if causes else "unconstrained"
