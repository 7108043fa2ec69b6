"""What a graph says in words about the road, the ego and each agent. It draws on the logged future."""

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.construction.graphs.validity import (
    CONTROL,
    TREND_MPS,
    TURN_RAD,
    speed_band,
    trend_of,
    turn_of,
)
from drivebench_pipeline.domain.geometry import wrap_angle
from drivebench_pipeline.domain.graphs import EGO_ID, EgoState, Motion, Node, SceneContext
from drivebench_pipeline.domain.questions import place_in_words
from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.text import capitalised
from drivebench_pipeline.simulation.actions import Brake, EnterPath
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.stop_lines import SignalAhead
from drivebench_pipeline.simulation.verdicts import Activation, CausalVerdict, CausalVerdicts

_ALONG_SHARE = 0.7
_SPEED_CHANGE_MPS = 1.5
_FAR_OFF_M = 4.5
STATE_UNKNOWN = "Unknown: the log has no state for any signal here"
"""The state of a place on the map that a halt is put down to."""

_SHARP_TURN_RAD = 0.8
_LOOK_AHEAD_M = 30.0
_COMMANDS = {"GO STRAIGHT": "straight", "TURN LEFT": "turning_left", "TURN RIGHT": "turning_right"}
_WITH_CAUSE = {
    "slows": "Its pace is set by {}.",
    "grants": "It may drive on because of {}.",
    "steers": "It moves aside for {}.",
}
_WITHOUT_CAUSE = {
    "explained": "No road user holds it back.",
    "unconstrained": "No road user holds it back.",
    "unexplained": "It goes slower than any annotated road user accounts for, so the cause is something "
    "unrecorded, such as a signal, a sign or the driver's own choice.",
    "uncertain": "The simulator cannot pin its motion on any of the sample's agents, nor clear them all.",
}


def position(agent: Agent, body: Body) -> str:
    """Where an agent is at T=0."""
    lengthwise = f"{abs(agent.x_m):.0f} m {'ahead' if agent.x_m >= 0 else 'behind'}"
    sideways = f"{abs(agent.y_m):.0f} m to the {'left' if agent.y_m > 0 else 'right'}"
    parts = [text for text in (lengthwise, sideways) if not text.startswith("0 ")]
    return ", ".join([*parts, "on the ego's path" if body.clearance_m[NOW] < 0 else "off the ego's path"])


def state(agent: Agent, body: Body) -> str:
    """What an agent is doing at T=0."""
    speed_mps = body.speed_mps[NOW]
    if speed_mps < STANDING_MPS:
        return (
            "Parked" if "parked" in (agent.attribute or "") else "Stopped" if body.is_vehicle else "Standing"
        )
    way = {"same_direction": "in the ego's direction", "opposing": "against the ego's direction"}
    verb = "Moving" if body.is_vehicle else "Walking"
    return f"{verb} {way.get(_direction(body), 'crosswise')} at {speed_mps:.1f} m/s"


def motion(body: Body) -> Motion:
    """How an agent moves at T=0, and what it does next in the log."""
    return Motion(
        is_static=bool(body.speed_mps[NOW] < STANDING_MPS),
        direction=_direction(body),
        relative_speed=speed_band(body.speed_mps[NOW]),
        trajectory_prediction=f"In the log it {_pace(body)} and {_course(body)}.",
    )


def control_node(simulator: Simulator, label: str) -> Node:
    """A logged signal, or the place on the map that a halt is put down to."""
    if ahead := simulator.signals.get(label):
        signal, at_m = ahead.signal, ahead.at_m
        category, noun, state = f"signal.{signal.state}", f"{signal.state} light", capitalised(signal.state)
        place = place_in_words(signal.x_m, signal.y_m)
    else:
        category, at_m, state = label.removesuffix("_ahead"), simulator.stop_lines[label], STATE_UNKNOWN
        noun, place = category.replace("_", " "), place_in_words(at_m, 0)
    return Node(
        id=label,
        type=CONTROL,
        category=category,
        label=f"The {noun} {place.replace('your', 'the')}",
        state=state,
        position_relative_to_ego=place.replace("your", "the"),
        stop_line_m=at_m,
    )


def signal_rejection(ahead: SignalAhead) -> str:
    """Why a logged signal does not matter."""
    if not ahead.governs:
        return "It governs another lane."
    return f"Turning it {'red' if ahead.signal.state == 'green' else 'green'} changes nothing within 4 s."


def mechanism(verdict: CausalVerdict, body: Body, name: str) -> str:
    """How an agent bears on the ego."""
    if verdict.effect == "steers" and verdict.activation:
        return f"The ego could steer round {name} if that edged half a lane towards its path now."
    if verdict.effect == "steers":
        return f"The ego moves {'right' if np.nanmean(body.left_m) > 0 else 'left'} to pass {name}."
    if verdict.shielded_by:
        return capitalised(f"{name} is in the ego's way, but something nearer holds the ego back first.")
    if verdict.activation:
        return f"The ego would have to slow if {name} {_change(verdict.activation, body)}."
    if verdict.effect == "grants":
        return capitalised(f"{name} lets the ego drive on.")
    if verdict.status == "triggering":
        since = "may still do" if verdict.may_linger else "no longer does"
        return capitalised(f"{name} held the ego back a moment ago, and {since}.")
    if body.is_stop_line:
        return f"The ego stops or slows for {name}."
    if not body.heads_our_way(NOW):
        does = "blocks" if body.is_static else "crosses or enters"
        return f"The ego gives way to {name}, which {does} its path."
    if not _is_in_path(body)[: NOW + 1].all() and _is_in_path(body)[NOW:].any():
        return f"The ego makes room for {name}, which moves into its path."
    if (pace := _pace(body)) in ("speeds up", "keeps its pace"):
        return f"The ego follows {name}, and cannot go faster without closing in."
    return f"The ego keeps its distance from {name}, which {pace}."


def evidence(verdict: CausalVerdict, names: dict[str, str]) -> str:
    """The simulated result behind an edge."""
    distance = f"{abs(verdict.effect_m):.1f} m"
    if verdict.effect == "steers" and verdict.activation:
        return f"After that change the simulated ego passes it {distance} to the side of its logged path."
    if verdict.effect == "steers":
        when = "now" if verdict.status == "sustaining" else "1.5 s ago"
        what = (
            "it and all else that is passed" if verdict.redundant_with or verdict.may_be_redundant else "it"
        )
        return f"Removing {what} {when} takes the simulated ego {distance} back towards its lane's line."
    if verdict.shielded_by:
        shield = listed([names[label] for label in verdict.shielded_by])
        return (
            f"Removing it changes nothing, but without {shield} it would cost the simulated ego {distance}."
        )
    if verdict.activation:
        return (
            f"Removing it changes nothing, but after that change the simulated ego falls {distance} behind."
        )
    if verdict.effect == "grants":
        when = "now" if verdict.status == "sustaining" else "1.5 s ago"
        return f"Turning it red {when} puts the simulated ego {distance} behind by 4 s."
    if verdict.may_be_redundant:
        return (
            f"By itself it would cost the simulated ego {distance}. Something else, such as a signal, "
            "may hold the ego back as well."
        )
    earlier = "1.5 s ago" if verdict.may_linger else "1.5 s ago, but not now,"
    when = "now" if verdict.status == "sustaining" else earlier
    if not verdict.redundant_with:
        return f"Removing it {when} puts the simulated ego {distance} further on by 4 s."
    others = listed([names[label] for label in verdict.redundant_with])
    return (
        f"It would hold the ego back on its own, and so would {others}. Removing them together {when} puts "
        f"the simulated ego {distance} further on by 4 s."
    )


def link(body: Body, name: str, held_name: str) -> str:
    """What the log shows of one agent holding up another."""
    if body.is_stop_line:
        return f"In the log, {held_name} slows or waits at {name}."
    if body.heads_our_way(NOW):
        return f"In the log, {held_name} queues close behind {name}."
    return f"In the log, {held_name} slows or waits while {name} crosses close before it."


def rejection(simulator: Simulator, agent: Agent, verdict: CausalVerdict) -> str:
    """Why a distractor does not matter."""
    body = simulator.bodies[agent.label]
    if agent.label in simulator.conflicts:
        reason = "It is on the ego's path at some time, but never close enough to hold the ego back"
    elif body.along_m[NOW] < simulator.ego.along_m[NOW] + EGO_FRONT_M:
        reason = "It is beside or behind the ego, and does not get in its way"
    elif body.clearance_m[NOW] > _FAR_OFF_M:
        reason = f"It is {body.clearance_m[NOW]:.0f} m clear of the ego's path, and does not get in its way"
    elif _direction(body) == "opposing" and body.is_vehicle:
        reason = "It is oncoming and keeps to its own side"
    else:
        reason = (
            f"It is {'parked' if state(agent, body) == 'Parked' else 'near the path,'} out of the ego's way"
        )
    if changes := [_change(activation, body) for activation in verdict.harmless]:
        return f"{reason}. Nothing would change within 4 s if it were gone, or {' or '.join(changes)}."
    return f"{reason}. Removing it changes nothing."


def scene_context(simulator: Simulator) -> SceneContext:
    """The shape of the ego's path, and its command."""
    path, here_m = simulator.ego.path, simulator.ego.along_m[NOW]
    turn_rad = float(wrap_angle(path.heading(here_m + _LOOK_AHEAD_M) - path.heading(here_m)))
    side = "left" if turn_rad > 0 else "right"
    shape = f"turns {side}" if abs(turn_rad) > _SHARP_TURN_RAD else f"bends {side}"
    reach_m = min(_LOOK_AHEAD_M, path.driven_m - here_m)
    shape = shape if abs(turn_rad) > TURN_RAD else "runs straight"
    geometry = (
        f"The ego's path {shape} over the next {reach_m:.0f} m."
        if reach_m >= 1
        else "The ego does not move on in the log, so its path is taken to run straight."
    )
    command = simulator.sample.record.nav_command or ""
    return SceneContext(road_geometry=geometry, navigation_intent=command.capitalize())


def ego_state(simulator: Simulator, verdicts: CausalVerdicts, names: dict[str, str]) -> EgoState:
    """What the ego is doing, and why. The trend and the turn are those of the last 1.5 s."""
    ego, record = simulator.ego, simulator.sample.record
    speed_mps = float(ego.speed_mps[NOW]) if record.ego_speed_mps is None else record.ego_speed_mps
    trend, turn = trend_of(ego.speed_mps[NOW] - ego.speed_mps[0]), turn_of(-ego.poses[0, 2])
    wanted = _COMMANDS.get(record.nav_command or "")
    active = [verdict for verdict in (*verdicts.by_label.values(), *verdicts.lateral) if verdict.active]
    causes = {effect: [names[v.label] for v in active if v.effect == effect] for effect in _WITH_CAUSE}
    reasons = [_WITH_CAUSE[effect].format(listed(named)) for effect, named in causes.items() if named]
    why = " ".join(reasons if causes["slows"] else [*reasons, _WITHOUT_CAUSE[verdicts.explanation]])
    return EgoState(
        speed=speed_band(speed_mps),
        speed_mps=round(speed_mps, 3),
        inferred_acceleration=trend,
        inferred_heading_change=turn,
        behavior_matches_nav=None if wanted is None else turn in ("straight", wanted),
        behavior_explanation=f"{_outlook(simulator)} {why}",
    )


def ego_node(state: EgoState) -> Node:
    """The ego's own node."""
    stands = state.speed == "stopped"
    trend = "at a steady pace" if state.inferred_acceleration == "constant" else state.inferred_acceleration
    heading = (state.inferred_heading_change or "").replace("straight", "going straight").replace("_", " ")
    return Node(
        id=EGO_ID,
        type="EGO",
        category="vehicle.car",
        label="Ego vehicle",
        state="Stopped" if stands else capitalised(f"{heading}, {trend}"),
        position_relative_to_ego="center",
        visible_in="all cameras",
        motion=Motion(
            is_static=stands,
            direction="stationary" if stands else "same_direction",
            trajectory_prediction="It follows its logged path.",
        ),
    )


def listed(names: list[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _is_in_path(body: Body) -> NDArray[np.bool_]:
    """The road that the ego has already left behind does not count."""
    return np.asarray((body.clearance_m < 0) & (body.along_m > body.ego.along_m))


def _direction(body: Body) -> str:
    if body.speed_mps[NOW] < STANDING_MPS:
        return "stationary"
    # Where the path turns, traffic on the road that the ego is leaving still goes with it or against it.
    share = max(body.speed_along_mps[NOW], body.velocity_mps[NOW, 0], key=abs) / body.speed_mps[NOW]
    return "same_direction" if share > _ALONG_SHARE else "opposing" if share < -_ALONG_SHARE else "crossing"


def _pace(body: Body) -> str:
    speeds = body.speed_mps[NOW:][~np.isnan(body.along_m[NOW:])]
    if speeds[0] < STANDING_MPS:
        return "stays where it is" if speeds.max() < STANDING_MPS else "moves off"
    if speeds.min() < STANDING_MPS:
        return "comes to a stop"
    if speeds[0] - speeds.min() > _SPEED_CHANGE_MPS:
        return "slows down"
    return "speeds up" if speeds.max() - speeds[0] > _SPEED_CHANGE_MPS else "keeps its pace"


def _course(body: Body) -> str:
    inside = _is_in_path(body)[NOW:][~np.isnan(body.along_m[NOW:])]
    if inside[0]:
        return "remains on the ego's path" if inside[-1] else "leaves the ego's path"
    if inside.any():
        return "enters the ego's path" if inside[-1] else "crosses the ego's path"
    return "keeps off the ego's path"


def _change(activation: Activation, body: Body) -> str:
    change = activation.change
    if isinstance(change, EnterPath):
        move = f"{'pulled' if body.is_vehicle else 'stepped'} into the ego's path"
        return f"had {move} 1.5 s ago" if activation.start_s else f"{move} now"
    if isinstance(change, Brake):
        return "braked hard" if body.is_vehicle else "stopped in the ego's path"
    return "sped up"


def _outlook(simulator: Simulator) -> str:
    speeds = simulator.ego.speed_mps[NOW : simulator.ego.logged.stop]
    now, least, last = speeds[0], speeds.min(), speeds[-1]
    if speeds.max() < STANDING_MPS:
        return "The ego stands still."
    if now < STANDING_MPS:
        return f"The ego stands, then moves off, reaching {speeds.max():.1f} m/s."
    if least < STANDING_MPS:
        return f"The ego comes to a stop from {now:.1f} m/s."
    if least < min(now, last) - 2 * TREND_MPS:
        return f"The ego slows from {now:.1f} to {least:.1f} m/s, then picks up speed."
    if speeds.max() > max(now, last) + 2 * TREND_MPS:
        return f"The ego speeds up from {now:.1f} to {speeds.max():.1f} m/s, then slows."
    if abs(last - now) > 2 * TREND_MPS:
        return f"The ego {'speeds up' if last > now else 'slows'} from {now:.1f} to {last:.1f} m/s."
    return f"The ego keeps to about {now:.0f} m/s."
