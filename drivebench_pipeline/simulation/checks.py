"""Whether a simulated path is physically possible. The log is not held against it: where the logged drive
itself breaks a limit or touches a box, as noisy annotations do, a run may do as much.
"""

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats, box_corners, boxes_overlap, into_frame
from drivebench_pipeline.domain.questions import CheckResult
from drivebench_pipeline.domain.records import MapArea
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.driver import MAX_ACCEL_MPS2, MAX_BRAKING_MPS2, MAX_LATERAL_MPS2
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_LENGTH_M, EGO_WIDTH_M, STEPS, TIMES_S, step_of
from drivebench_pipeline.simulation.runs import Run
from drivebench_pipeline.simulation.simulator import Simulator

_ROUNDING = 1e-6
_SUBSTEPS = 5
_NEARBY_M = 10.0
_GRAZE_M = 0.15
"""Boxes are drawn generously, so this much overlap is no contact."""
_MAP_TOLERANCE_M = 0.3


def check(simulator: Simulator, run: Run, until_s: float = 4.0) -> list[CheckResult]:
    """The physical checks of a run up to this time after T=0."""
    steps = slice(run.start, min(step_of(until_s) + 1, STEPS))
    return [
        _limits(run, steps),
        _collisions(simulator, run, steps),
        _on_road(simulator.sample.areas, run, steps),
        _same_past(run),
    ]


def _limits(run: Run, steps: slice) -> CheckResult:
    ego, along, speed = run.ego, run.along_m[steps, 0], run.speed_mps[steps, 0]
    between = slice(steps.start, steps.stop - 1)
    accel, logged = np.diff(speed) / ego.dt_s[between], ego.accel_mps2[between]
    logged_lateral = (ego.speed_mps**2 * ego.path.curvature(ego.along_m)).max()
    measures = {
        "acceleration": (accel, np.maximum(logged, MAX_ACCEL_MPS2)),
        "braking": (-accel, np.maximum(-logged, MAX_BRAKING_MPS2)),
        "lateral acceleration": (speed**2 * ego.path.curvature(along), max(logged_lateral, MAX_LATERAL_MPS2)),
    }
    faults = [
        f"{name} reaches {values.max():.1f} m/s²"
        for name, (values, limit) in measures.items()
        if (values > limit + _ROUNDING).any()
    ]
    return _result("limits", faults + ["the speed is negative"] * bool((speed < 0).any()))


def _collisions(simulator: Simulator, run: Run, steps: slice) -> CheckResult:
    faults, poses = [], run.poses
    for name, body in run.bodies.items():
        if body.is_stop_line:
            continue
        hits = _hits(poses, body, steps)
        if hits.any() and not _hits(run.ego.poses, simulator.bodies[name], slice(0, STEPS)).any():
            when_s = TIMES_S[steps.start] + hits.argmax() / _SUBSTEPS * (TIMES_S[1] - TIMES_S[0])
            faults.append(f"hits {name} at {when_s:.1f} s")
    return _result("no_collision", faults)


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


def _on_road(areas: list[MapArea], run: Run, steps: slice) -> CheckResult:
    """Wherever the ego really drove is road, whatever the map says."""
    drivable = [area for area in areas if area.layer in ("drivable", "car_park")]
    if not any(area.layer == "drivable" for area in areas):
        return CheckResult(name="on_road", passed=None, detail="there is no map")
    import shapely

    rings = [[[(p.x_m, p.y_m) for p in ring] for ring in (area.outline, *area.holes)] for area in drivable]
    polygons = shapely.make_valid([shapely.Polygon(outline, holes) for outline, *holes in rings])
    points = shapely.points(_centres(run.poses[steps]))
    off = shapely.distance(points[:, None], polygons).min(axis=1) > _MAP_TOLERANCE_M
    off &= run.along_m[steps, 0] > max(run.ego.path.driven_m, run.ego.along_m[-1]) + _ROUNDING
    return _result("on_road", [f"leaves the drivable area at {t_s:.1f} s" for t_s in TIMES_S[steps][off][:1]])


def _same_past(run: Run) -> CheckResult:
    past = slice(0, run.start + 1)
    differs = np.abs(run.poses[past, :2] - run.ego.poses[past, :2]).max() > _ROUNDING
    return _result(
        "identical_before_divergence", ["it leaves the log before the intervention"] * bool(differs)
    )


def _result(name: str, faults: list[str]) -> CheckResult:
    return CheckResult(name=name, passed=not faults, detail="; ".join(faults))
