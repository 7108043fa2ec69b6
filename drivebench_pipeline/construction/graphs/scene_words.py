"""What a graph says about the road and the ego."""

from drivebench_pipeline.construction.graphs.agent_words import capitalised, listed
from drivebench_pipeline.domain.geometry import wrap_angle
from drivebench_pipeline.domain.graph_rules import TREND_MPS, TURN_RAD, speed_band, trend_of, turn_of
from drivebench_pipeline.domain.graphs import EGO_ID, EgoState, Motion, Node, SceneContext
from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.verdicts import Verdicts

_SHARP_TURN_RAD = 0.8
_LOOK_AHEAD_M = 30.0
_COMMANDS = {"GO STRAIGHT": "straight", "TURN LEFT": "turning_left", "TURN RIGHT": "turning_right"}
_WITHOUT_CAUSE = {
    "unconstrained": "No road user holds it back.",
    "unexplained": "It goes slower than any annotated road user accounts for, so the cause is something "
    "unrecorded, such as a signal, a sign or the driver's own choice.",
    "uncertain": "The simulator cannot pin its motion on any of the sample's agents, nor clear them all.",
}


def scene_context(simulator: Simulator) -> SceneContext:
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


def ego_state(simulator: Simulator, verdicts: Verdicts, names: dict[str, str]) -> EgoState:
    """The trend and the turn are those of the last 1.5 s."""
    ego, record = simulator.ego, simulator.sample.record
    speed_mps = float(ego.speed_mps[NOW]) if record.ego_speed_mps is None else record.ego_speed_mps
    trend, turn = trend_of(ego.speed_mps[NOW] - ego.speed_mps[0]), turn_of(-ego.poses[0, 2])
    wanted = _COMMANDS.get(record.nav_command or "")
    causes = [names[verdict.label] for verdict in verdicts.having("sustaining", "triggering")]
    why = f"Its pace is set by {listed(causes)}." if causes else _WITHOUT_CAUSE[verdicts.explanation]
    return EgoState(
        speed=speed_band(speed_mps),
        speed_mps=round(speed_mps, 3),
        inferred_acceleration=trend,
        inferred_heading_change=turn,
        behavior_matches_nav=None if wanted is None else turn in ("straight", wanted),
        behavior_explanation=f"{_outlook(simulator)} {why}",
    )


def ego_node(state: EgoState) -> Node:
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
