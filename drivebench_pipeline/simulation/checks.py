"""Whether a simulated path is physically possible. The log is not held against it: where the logged drive
itself breaks a limit or touches a box, as noisy annotations do, a run may do as much.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import (
    Floats,
    box_corners,
    boxes_overlap,
    distances_to_path,
    into_frame,
)
from drivebench_pipeline.domain.questions import CheckResult, Frame, Waypoint
from drivebench_pipeline.domain.records import STEP_S, MapArea
from drivebench_pipeline.simulation.actions import HALF_A_LANE_M, Action
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.driver import MAX_ACCEL_MPS2, MAX_BRAKING_MPS2, MAX_LATERAL_MPS2
from drivebench_pipeline.simulation.ego import (
    EGO_FRONT_M,
    EGO_LENGTH_M,
    EGO_WIDTH_M,
    NOW,
    STEPS,
    TIMES_S,
    EgoLog,
    step_of,
)
from drivebench_pipeline.simulation.runs import SimulatedRun
from drivebench_pipeline.simulation.simulator import Simulator

_ROUNDING = 1e-6
_SUBSTEPS = 5
_NEARBY_M = 10.0
_GRAZE_M = 0.15
"""Boxes are drawn generously, so this much overlap is no contact."""
_MAP_TOLERANCE_M = 0.3
_WRITTEN_M, _WRITTEN_MPS2 = 0.1, 0.8
"""Written positions are rounded to a decimetre, which can shift an acceleration this much."""


def check(simulator: Simulator, run: SimulatedRun, until_s: float = 4.0) -> list[CheckResult]:
    """The physical checks of a run up to this time after T=0."""
    ego, steps = run.ego, slice(run.start, min(step_of(until_s) + 1, STEPS))
    along, speed = run.along_m[steps, 0], run.speed_mps[steps, 0]
    accel = np.diff(speed) / ego.dt_s[steps.start : steps.stop - 1]
    lateral = speed**2 * ego.path.curvature(along)
    if run.aside_m(until_s):
        turned_rad = np.unwrap(ego.path.heading(along)) + np.arctan(run.detour.slope(along))
        lateral = np.abs(speed[1:] * np.diff(turned_rad)) / ego.dt_s[steps.start : steps.stop - 1]
    return [
        _limits(ego, steps, speed, accel, lateral, _ROUNDING),
        *_surroundings(simulator, run.bodies, run.poses, steps),
        _same_past(ego, run.poses, run.start, _ROUNDING),
    ]


def can_pass(simulator: Simulator, run: SimulatedRun) -> bool:
    """Whether the ego plainly steers in a run, within its limits, and where the map shows room to."""
    if not run.steers():
        return False
    passed = {result.name: result.passed for result in check(simulator, run)}
    if passed["on_road"] is None:  # Without the road's edges, there must be a lane on that side.
        centres = [line.points for line in simulator.sample.lines if line.layer == "centreline"]
        sides = run.ego.path.point(
            run.along_m[:, 0], 2 * HALF_A_LANE_M * np.sign(run.detour.at(run.along_m[:, 0]))
        )
        beside_m = [distances_to_path(sides, np.array([(p.x_m, p.y_m) for p in c])) for c in centres]
        passed["on_road"] = bool(centres) and bool((np.min(beside_m, axis=0) < HALF_A_LANE_M).all())
    return all(passed.values())


def check_waypoints(
    simulator: Simulator, waypoints: Sequence[Waypoint], frame: Frame, *actions: Action
) -> list[CheckResult]:
    """The same checks of a path that someone wrote, in the scene after the actions.

    Speeds and headings are taken from the positions, whatever the waypoints claim.
    """
    ego, start = simulator.ego, NOW if frame == "T=0" else 0
    written = {step_of(TIMES_S[start] + point.t_s): (point.x_m, point.y_m) for point in waypoints}
    points = np.array([(0.0, 0.0), *(written[step] for step in sorted(written) if step > start)])
    steps = slice(start, start + len(points))
    is_regular = len(written) == len(waypoints) and written.keys() | {start} == set(range(STEPS)[steps])
    if not (is_regular and 1 < len(points) <= STEPS - start):
        return [_result("limits", ["the waypoints must be 0.5 s apart and end by T=4 s"])]

    speed, yaw = _motion(points, ego.speed_mps[start])
    origin, poses = ego.poses[start], ego.poses.copy()
    points[0] = written.get(start, (0.0, 0.0))
    poses[steps] = origin + np.column_stack([into_frame(points, (0, 0), -origin[2]), yaw])
    lateral = np.abs(speed[1:] * np.diff(yaw)) / STEP_S
    return [
        _limits(ego, steps, speed, np.diff(speed) / STEP_S, lateral, _WRITTEN_MPS2),
        *_surroundings(simulator, simulator.scene(actions, start), poses, steps),
        _same_past(ego, poses, start, _WRITTEN_M),
    ]


def _motion(points: Floats, first_mps: float) -> tuple[Floats, Floats]:
    """The speed, negative in reverse, and the heading with which each point is reached."""
    speeds, yaws = [first_mps], [0.0]
    for stride in np.diff(points, axis=0):
        forward_m, left_m = into_frame(stride, (0, 0), yaws[-1])
        reverses, length_m = forward_m < -_WRITTEN_M, np.hypot(forward_m, left_m)
        speeds.append((forward_m if reverses else length_m) / STEP_S)
        yaws.append(yaws[-1] + (0.0 if reverses or length_m < STEP_S else np.arctan2(left_m, forward_m)))
    return np.array(speeds), np.array(yaws)


def _limits(
    ego: EgoLog, steps: slice, speed: Floats, accel: Floats, lateral: Floats, slack_mps2: float
) -> CheckResult:
    logged = ego.accel_mps2[steps.start : steps.stop - 1]
    logged_lateral = (ego.speed_mps**2 * ego.path.curvature(ego.along_m)).max()
    measures = {
        "acceleration": (accel, np.maximum(logged, MAX_ACCEL_MPS2)),
        "braking": (-accel, np.maximum(-logged, MAX_BRAKING_MPS2)),
        "lateral acceleration": (lateral, max(logged_lateral, MAX_LATERAL_MPS2)),
    }
    faults = [
        f"{name} reaches {values.max():.1f} m/s²"
        for name, (values, limit) in measures.items()
        if (values > limit + slack_mps2).any()
    ]
    if (speed < 0).any():
        faults.append("the speed is negative")
    return _result("limits", faults)


def _surroundings(
    simulator: Simulator, scene: dict[str, Body], poses: Floats, steps: slice
) -> tuple[CheckResult, CheckResult]:
    faults = []
    for name, body in scene.items():
        if body.is_stop_line:
            continue
        hits = _hits(poses, body, steps)
        if hits.any() and not _hits(simulator.ego.poses, simulator.bodies[name], slice(0, STEPS)).any():
            faults.append(f"hits {name} at {TIMES_S[steps.start] + hits.argmax() / _SUBSTEPS * STEP_S:.1f} s")
    return _result("no_collision", faults), _on_road(simulator.sample.areas, simulator.ego, poses, steps)


def _hits(ego_poses: Floats, body: Body, steps: slice) -> NDArray[np.bool_]:
    """Contact at each substep. A replayed follower cannot brake, so running into the ego's rear is no hit."""
    if not (np.hypot(*(body.poses - ego_poses)[steps, :2].T) < _NEARBY_M + body.length_m).any():
        return np.zeros(1, dtype=bool)
    ego, other = _between(ego_poses[steps]), _between(body.poses[steps])
    x_m, y_m, yaw_rad = other.T
    contact = boxes_overlap(_footprints(ego), box_corners(x_m, y_m, yaw_rad, body.length_m, body.width_m))
    first = contact.argmax()
    from_behind = into_frame(other[first, :2], ego[first, :2], ego[first, 2])[0] < 0
    return np.asarray(contact & (body.changed_at is not None or not from_behind))


def _between(poses: Floats) -> Floats:
    fine = np.arange((len(poses) - 1) * _SUBSTEPS + 1) / _SUBSTEPS
    present = ~np.isnan(poses[:, 2])
    yaw = poses[:, 2].copy()
    yaw[present] = np.unwrap(yaw[present])
    return np.column_stack([np.interp(fine, np.arange(len(poses)), axis) for axis in (*poses.T[:2], yaw)])


def _centres(poses: Floats) -> Floats:
    forward = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
    return np.asarray(poses[:, :2] + (EGO_FRONT_M - EGO_LENGTH_M / 2) * forward)


def _footprints(poses: Floats) -> Floats:
    x_m, y_m = _centres(poses).T
    return box_corners(x_m, y_m, poses[:, 2], EGO_LENGTH_M - 2 * _GRAZE_M, EGO_WIDTH_M - 2 * _GRAZE_M)


def _on_road(areas: list[MapArea], ego: EgoLog, poses: Floats, steps: slice) -> CheckResult:
    """Wherever the ego really drove is road, whatever the map says."""
    drivable = [area for area in areas if area.layer in ("drivable", "car_park")]
    if not any(area.layer == "drivable" for area in areas):
        return CheckResult(name="on_road", passed=None, detail="there is no map")
    import shapely

    rings = [[[(p.x_m, p.y_m) for p in ring] for ring in (area.outline, *area.holes)] for area in drivable]
    polygons = shapely.make_valid([shapely.Polygon(outline, holes) for outline, *holes in rings])
    points = shapely.points(_centres(poses[steps]))
    off = shapely.distance(points[:, None], polygons).min(axis=1) > _MAP_TOLERANCE_M
    along_m, left_m = ego.path.locate(poses[steps, :2])
    beyond = along_m > max(ego.path.driven_m, ego.along_m[-1]) + _MAP_TOLERANCE_M
    off &= beyond | (np.abs(left_m) > EGO_WIDTH_M / 2)
    return _result("on_road", [f"leaves the drivable area at {t_s:.1f} s" for t_s in TIMES_S[steps][off][:1]])


def _same_past(ego: EgoLog, poses: Floats, start: int, slack_m: float) -> CheckResult:
    differs = np.abs(poses - ego.poses)[: start + 1, :2].max() > slack_m
    faults = ["it leaves the log before the intervention"] if differs else []
    return _result("identical_before_divergence", faults)


def _result(name: str, faults: list[str]) -> CheckResult:
    return CheckResult(name=name, passed=not faults, detail="; ".join(faults))
