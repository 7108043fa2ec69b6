"""Make a drive from one scene's rows: keyframes 0.5 s apart, their boxes and cameras, and the map."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import get_args

import numpy as np
import shapely
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats, wrap_angle
from drivebench_pipeline.domain.records import STEP_S, LineLayer
from drivebench_pipeline.sources.logs.drive import (
    NO_BOXES,
    Boxes,
    CameraShot,
    Drive,
    Keyframe,
    LoggedSignal,
    Pose,
    Whole,
    rounded,
    ticks,
    usual_camera,
)
from drivebench_pipeline.sources.logs.maps import Feature, RoadMap, packed
from drivebench_pipeline.sources.logs.source import BrokenLogError
from drivebench_pipeline.sources.tracks.source import DATASET, SceneRows, Values

_STEP_TOLERANCE_S = 0.025
"""A clock whose usual step is this near 0.5 s runs at 2 Hz."""
_SAME_MOMENT_S = 0.05
_LONGEST_BRIDGE_S = 0.75
"""Rows that are further apart have a gap between them, across which nothing is interpolated."""
_FRAME_BEFORE_S, _FRAME_AFTER_S = 0.25, 0.1
_MOVING_MPS = 2.0
_SIDEWAYS_RAD = 0.35
_FURTHEST_BOXES_M, _HIGHEST_BOXES_M = 300.0, 5.0
_SAME_CLOCK_S, _SAME_FRAME_M, _SAME_STOP_M = 600.0, 10_000.0, 1.5
_LOW_HEIGHT_M, _TALL_HEIGHT_M, _TALL_FROM_LENGTH_M = 1.7, 3.0, 6.0

_ROLES = {
    "cam_front": (0, 25),
    "cam_front_left": (60, 35),
    "cam_front_right": (-60, 35),
    "cam_back": (180, 20),
    "cam_back_left": (125, 35),
    "cam_back_right": (-125, 35),
}
"""The direction of each camera that a preset can name, and how far off a fleet's may point, in degrees."""
_ALL_ROUND = {
    role: usual_camera(role, (1.5, 0, 1.6), yaw, 1000, (1600, 900)) for role, (yaw, _) in _ROLES.items()
}
_OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""From a frame with x right, y down and z forward to one with x forward, y left and z up."""


def read_drive(scene_id: str, rows: SceneRows) -> Drive:
    """The scene as a drive. Raises `BrokenLogError` where its rows cannot be what their columns say."""
    ego, rig, warnings = _Motion(rows.tables["ego"]), _Rig(rows), list(rows.warnings)
    _check_rate(rows, "ego", [ego])
    _check_heading(rows, ego)
    numbers, times_s = _keyframe_times(ego, rig)
    keyframes = [
        Keyframe(number, None, round(time_s * 1e6) * 1000, ego.pose(time_s), rig.shots(time_s, ego))
        for number, time_s in zip(numbers.tolist(), times_s.tolist(), strict=True)
    ]
    features, first = list(_features(rows.tables["lanes"], warnings)), ego.rows[0]
    return Drive(
        scene_id=scene_id,
        dataset=DATASET,
        log_id=first.get("log"),
        location=first.get("location"),
        split=first.get("split"),
        raw_files=sorted(file for files in rows.files.values() for file in files),
        keyframes=keyframes,
        boxes=_boxes(rows, times_s, ego.at(times_s)),
        map=RoadMap(packed(features)) if features else None,
        warnings=warnings + rig.warnings(keyframes),
        synthetic=bool(first.get("synthetic")),
        signals=list(_signals(rows, times_s, ego.at(times_s))),
    )


class _Motion:
    """The rows of the ego or of one track, in the order of time."""

    def __init__(self, rows: list[Values]) -> None:
        self.rows, self.times_s = rows, _column(rows, "time_s")
        angles_rad = [np.unwrap(_column(rows, name, 0)) for name in ("yaw_rad", "pitch_rad", "roll_rad")]
        self.states = np.column_stack(
            [*(_column(rows, name, 0) for name in ("x_m", "y_m", "z_m")), *angles_rad]
        )

    def at(self, times_s: ArrayLike) -> Floats:
        """(..., 6) positions with yaw, pitch and roll, interpolated linearly."""
        wanted_s = np.asarray(times_s, dtype=float)
        return np.stack([np.interp(wanted_s, self.times_s, values) for values in self.states.T], axis=-1)

    def pose(self, time_s: float) -> Pose:
        state = self.at(time_s)
        return Pose(_rotations(*state[3:]), state[:3])

    def cover(self, times_s: Floats) -> tuple[Whole, Whole]:
        """The places of the times that its rows cover, and the last row up to each."""
        padded_s = np.concatenate([[-np.inf], self.times_s, [np.inf]])
        after = np.searchsorted(padded_s, times_s + 1e-6)
        is_bridged = padded_s[after] - padded_s[after - 1] <= _LONGEST_BRIDGE_S
        is_just_after = times_s - padded_s[after - 1] <= _SAME_MOMENT_S
        is_just_before = padded_s[after] - times_s <= _SAME_MOMENT_S
        places = np.flatnonzero(is_bridged | is_just_after | is_just_before)
        row = np.where(is_bridged | is_just_after, after - 2, after - 1)
        return places, row[places]


class _Rig:
    """A fleet's cameras in the roles that presets name, and their frames."""

    def __init__(self, rows: SceneRows) -> None:
        by_camera = groupby(rows.tables["frames"], itemgetter("camera"))
        self._frames = {name: list(frames) for name, frames in by_camera}
        self.times_s = {name: _column(frames, "time_s") for name, frames in self._frames.items()}
        cameras = {camera["camera"]: camera for camera in rows.tables["cameras"]}
        # A camera that took no frame must not take the role of one that did.
        filming = {
            name: camera for name, camera in cameras.items() if name in self._frames or not self._frames
        }
        if cameras:
            self._mounted = {
                name: _mounted(role, filming[name]) for role, name in _roles(rows, filming).items()
            }
        elif self._frames:
            self._mounted = {
                name: _ALL_ROUND[name.lower()] for name in self._frames if name.lower() in _ROLES
            }
        else:
            self._mounted = dict(_ALL_ROUND)
        unknown = self._frames.keys() - (cameras or self._mounted).keys()
        if unknown:
            raise BrokenLogError(
                f"{_files(rows, 'frames')}: the camera {min(unknown)!r} has no row in `cameras`. Add one."
            )
        self._unused = sorted(filming.keys() - self._mounted.keys())
        if not self._mounted:
            raise BrokenLogError(f"{_files(rows, 'cameras')}: no camera has a direction. Give each a `role`.")

    def shots(self, time_s: float, ego: _Motion) -> list[CameraShot]:
        """Each camera at its nearest frame's exposure, or without a frame, at this time."""
        shots = []
        for name, mounted in self._mounted.items():
            taken_s, path = time_s, None
            offsets_s = rounded(self.times_s.get(name, np.zeros(0)) - time_s)
            near = np.flatnonzero((offsets_s >= -_FRAME_BEFORE_S) & (offsets_s <= _FRAME_AFTER_S))
            if len(near):
                frame = self._frames[name][near[np.abs(offsets_s[near]).argmin()]]
                taken_s, path = frame["time_s"], frame["path"]
            shots.append(replace(mounted, path=path, pose=ego.pose(taken_s).of(mounted.pose)))
        return shots

    def warnings(self, keyframes: Sequence[Keyframe]) -> list[str]:
        """Logs without any frames are meant so, and get none."""
        warnings = []
        if self._unused:
            warnings.append(
                f"The cameras {', '.join(map(repr, self._unused))} are left out, as others fill the six "
                "roles better. To choose, fill in the column `role` of `cameras`."
            )
        lacking = sum(shot.path is None for keyframe in keyframes for shot in keyframe.shots)
        if self._frames and lacking:
            warnings.append(
                f"`frames` lacks {lacking} of its camera keyframes, so no model can be shown those."
            )
        if self._frames and not all(shot.is_calibrated for shot in self._mounted.values()):
            warnings.append(
                "There is no table `cameras`, so a typical set of cameras decides what is in view, and no "
                "boxes can be drawn."
            )
        return warnings


def _roles(rows: SceneRows, cameras: dict[str, Values]) -> dict[str, str]:
    """By role, the camera that states it or is called so, or else the free one that points most its way."""
    stated: dict[str, str] = {}
    for name, camera in cameras.items():
        if (role := camera.get("role", name.lower())) in _ROLES and stated.setdefault(role, name) != name:
            problem = f"{stated[role]!r} and {name!r} both have the role {role}"
            raise BrokenLogError(f"{_files(rows, 'cameras')}: {problem}. Give that role to only one camera.")
    roles, free = {}, cameras.keys() - stated.values()
    for role, (yaw_deg, tolerance_deg) in _ROLES.items():
        off_deg = {
            name: abs(math.remainder(math.degrees(cameras[name]["yaw_rad"]) - yaw_deg, 360)) for name in free
        }
        # Of cameras that point alike, the widest shows most of the road.
        ranked = sorted(
            (off_deg[name] // 10, cameras[name]["fx_px"] / cameras[name]["width_px"], name)
            for name in free
            if off_deg[name] <= tolerance_deg
        )
        if role in stated or ranked:
            roles[role] = stated.get(role) or ranked[0][-1]
            free.discard(roles[role])
    return roles


def _mounted(role: str, camera: Values) -> CameraShot:
    turn = _rotations(camera["yaw_rad"], camera.get("pitch_rad", 0), camera.get("roll_rad", 0))
    pose = Pose(turn @ _OPTICAL_AXES, np.array([camera["x_m"], camera["y_m"], camera["z_m"]]))
    intrinsic = [[camera["fx_px"], 0, camera["cx_px"]], [0, camera["fy_px"], camera["cy_px"]], [0, 0, 1]]
    return CameraShot(role, None, pose, intrinsic, round(camera["width_px"]), round(camera["height_px"]))


def _keyframe_times(ego: _Motion, rig: _Rig) -> tuple[Whole, Floats]:
    """The keyframes' numbers and times: the ego's or a camera's own at 2 Hz, and otherwise every 0.5 s."""
    for clock_s in (ego.times_s, *rig.times_s.values()):
        if len(clock_s) > 1 and abs(np.median(np.diff(clock_s)) - STEP_S) <= _STEP_TOLERANCE_S:
            spaced_s = [clock_s[0]]
            for time_s in clock_s:
                if time_s - spaced_s[-1] > 0.6 * STEP_S:
                    spaced_s.append(time_s)
            times_s = np.array(spaced_s)
            numbers = ticks(np.rint((times_s - times_s[0]) * 1e9).astype(int), round(STEP_S * 1e9))
            if len(places := ego.cover(times_s)[0]):
                return numbers[places], times_s[places]
    nearest = np.rint((ego.times_s - ego.times_s[0]) / STEP_S).astype(int)
    numbers = np.unique([nearest - 1, nearest, nearest + 1])
    places, _ = ego.cover(times_s := ego.times_s[0] + numbers * STEP_S)
    return numbers[places], times_s[places]


def _boxes(rows: SceneRows, times_s: Floats, ego_states: Floats) -> Boxes:
    tracks = [_Motion(list(found)) for _, found in groupby(rows.tables["boxes"], itemgetter("track_id"))]
    _check_rate(rows, "boxes", tracks)
    covered = [track.cover(times_s) for track in tracks]
    logged = [track.rows[row] for track, (_, found) in zip(tracks, covered, strict=True) for row in found]
    if not logged:
        if tracks:
            problem = "no box has the time of any keyframe. Give `time_s` by the same clock as in `ego`"
            raise BrokenLogError(f"{_files(rows, 'boxes')}: {problem}.")
        return NO_BOXES
    places = np.concatenate([found for found, _ in covered])
    states = np.concatenate(
        [track.at(times_s[found]) for track, (found, _) in zip(tracks, covered, strict=True)]
    )
    lengths_m, heights_m = _column(logged, "length_m"), _column(logged, "height_m")
    usual_m = np.where(lengths_m < _TALL_FROM_LENGTH_M, _LOW_HEIGHT_M, _TALL_HEIGHT_M)
    heights_m = np.where(np.isnan(heights_m), usual_m, heights_m)
    logged_z_m = _column(logged, "z_m")
    z_m = np.where(np.isnan(logged_z_m), ego_states[places, 2] + heights_m / 2, logged_z_m)
    centres_m = np.column_stack([states[:, :2], z_m])
    _check_frame(rows, centres_m - ego_states[places, :3])
    return Boxes(
        keyframes=places,
        track_ids=[row["track_id"] for row in logged],
        categories=[row["class"] for row in logged],
        centres_m=centres_m,
        rotations=_rotations(*states[:, 3:].T),
        sizes_m=np.column_stack([lengths_m, _column(logged, "width_m"), heights_m]),
        visibility=_column(logged, "visibility"),
    )


def _signals(rows: SceneRows, times_s: Floats, ego_states: Floats) -> Iterator[LoggedSignal]:
    """A state holds from its row's time until the next row's, so no keyframe knows of a later change."""
    logged_s = _column(rows.tables["signals"], "time_s")
    if len(logged_s) and not (np.abs(logged_s - times_s.mean()) < np.ptp(times_s) + _SAME_CLOCK_S).any():
        problem = "no state has a time near the scene's. Give `time_s` by the same clock as in `ego`"
        raise BrokenLogError(f"{_files(rows, 'signals')}: {problem}.")
    stops_m = np.column_stack([_column(rows.tables["signals"], name) for name in ("x_m", "y_m")])
    if len(stops_m) and np.hypot(*(stops_m - ego_states[:, :2].mean(axis=0)).T).min() > _SAME_FRAME_M:
        problem = "no signal is near the ego. Give `x_m` and `y_m` in the same world frame as in `ego`"
        raise BrokenLogError(f"{_files(rows, 'signals')}: {problem}.")
    for name, found in groupby(rows.tables["signals"], itemgetter("signal_id")):
        first, *_ = own = list(found)
        if any(math.dist((r["x_m"], r["y_m"]), (first["x_m"], first["y_m"])) > _SAME_STOP_M for r in own):
            problem = f"the stop point of {name!r} moves. Give each lane's signal its own `signal_id`"
            raise BrokenLogError(f"{_files(rows, 'signals')}: {problem}, and places in the world frame.")
        states = ["unknown", *(row["state"].replace("yellow", "amber") for row in own)]
        latest = np.searchsorted(_column(own, "time_s"), times_s + 1e-6)
        leads_to_m = (first["to_x_m"], first["to_y_m"]) if {"to_x_m", "to_y_m"} <= first.keys() else None
        stop_m = first["x_m"], first["y_m"]
        yield LoggedSignal(name, stop_m, first.get("yaw_rad"), leads_to_m, [states[n] for n in latest])


def _features(rows: list[Values], warnings: list[str]) -> Iterator[Feature]:
    too_short = []
    for (layer, name), found in groupby(rows, itemgetter("layer", "lane_id")):
        points, is_line = [(row["x_m"], row["y_m"]) for row in found], layer in get_args(LineLayer)
        if len(set(points)) < (2 if is_line else 3):
            too_short.append(name)
        else:
            yield layer, name, shapely.LineString(points) if is_line else shapely.Polygon(points)
    if too_short:
        warnings.append(
            f"In `lanes`, {too_short[0]!r} has too few points, so it is left out ({len(too_short):,} in this "
            "scene). A line needs two rows with one `lane_id`, and an area three."
        )


def _check_rate(rows: SceneRows, table: str, motions: list[_Motion]) -> None:
    steps_s = np.concatenate([[], *(np.diff(motion.times_s) for motion in motions)])
    if len(steps_s) and (step_s := np.median(steps_s)) > STEP_S + _STEP_TOLERANCE_S:
        raise BrokenLogError(
            f"{_files(rows, table)}: `time_s` mostly moves by {step_s:g} from row to row. "
            "Give it in seconds, at 2 Hz or more."
        )


def _check_heading(rows: SceneRows, ego: _Motion) -> None:
    """Degrees, compass bearings and left-handed frames all show as a car that drives sideways."""
    times_s = ego.times_s[ego.times_s + STEP_S <= ego.times_s[-1]]
    ahead_m, left_m = (ego.at(times_s + STEP_S) - ego.at(times_s))[:, :2].T
    off_rad = wrap_angle(2 * (np.arctan2(left_m, ahead_m) - ego.at(times_s + STEP_S / 2)[:, 3])) / 2
    moving_rad = np.abs(off_rad[np.hypot(ahead_m, left_m) > _MOVING_MPS * STEP_S])
    if len(moving_rad) and np.median(moving_rad) > _SIDEWAYS_RAD:
        raise BrokenLogError(
            f"{_files(rows, 'ego')}: `yaw_rad` does not point the way that `x_m` and `y_m` move. "
            "Give it in radians, from the x axis towards the y axis."
        )


def _check_frame(rows: SceneRows, from_ego_m: Floats) -> None:
    if (distance_m := np.median(np.hypot(*from_ego_m[:, :2].T))) > _FURTHEST_BOXES_M:
        raise BrokenLogError(
            f"{_files(rows, 'boxes')}: the boxes are mostly {distance_m:,.0f} m from the ego. "
            "Give `x_m` and `y_m` in metres, in the same world frame as in `ego`."
        )
    if abs(height_m := np.median(from_ego_m[:, 2])) > _HIGHEST_BOXES_M:
        raise BrokenLogError(
            f"{_files(rows, 'boxes')}: `z_m` mostly differs from the ego's by {height_m:,.0f} m. "
            "Give `z_m` in the same frame in `ego` and `boxes`, or leave it out of both."
        )


def _files(rows: SceneRows, table: str) -> str:
    return ", ".join(rows.files[table])


def _column(rows: list[Values], name: str, default: float = math.nan) -> Floats:
    return np.array([row.get(name, default) for row in rows], dtype=float)


def _rotations(yaw_rad: ArrayLike, pitch_rad: ArrayLike, roll_rad: ArrayLike) -> Floats:
    """(..., 3, 3) turns about z, then the new y, then the new x. A positive pitch looks down."""
    angles_rad = np.array([yaw_rad, pitch_rad, roll_rad], dtype=float)
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles_rad), np.sin(angles_rad)
    matrix = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.moveaxis(np.array(matrix), (0, 1), (-2, -1))
