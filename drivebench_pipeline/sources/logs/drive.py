"""A drive in its world frame, as every reader of raw logs hands it over."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import SignalState

if TYPE_CHECKING:
    from drivebench_pipeline.sources.logs.maps import RoadMap

Whole = NDArray[np.int64]
LARGEST_NUMBER = 1e8

DECIMALS = 6
ROTATION_DECIMALS = 10
LONGEST_SPEED_BASE_S = 1.6


def rounded(values: ArrayLike, decimals: int = DECIMALS) -> Floats:
    """The values without their last bits, which differ between machines and would make rows stale."""
    return np.asarray(np.asarray(values, dtype=float).round(decimals) + 0.0)


def are_plausible(values: Floats) -> bool:
    """Whether all the values are finite, and small enough to compute with."""
    return bool((np.abs(values) < LARGEST_NUMBER).all())


@dataclass(frozen=True)
class Pose:
    """A frame's place in its parent frame."""

    rotation: Floats
    translation_m: Floats

    def of(self, inner: "Pose") -> "Pose":
        """The place in this one's parent of a frame that is given in this one."""
        return Pose(self.rotation @ inner.rotation, self.rotation @ inner.translation_m + self.translation_m)

    def directions(self, vectors: Floats) -> Floats:
        """(..., 3) directions of the parent frame, as seen from this one."""
        # Unlike a matrix product, this gives a vector the same bits whatever others come with it.
        (x, y, z), (along_x, along_y, along_z) = vectors.reshape(-1, 3).T, self.rotation[..., None]
        return np.asarray((along_x * x + along_y * y + along_z * z).T.reshape(vectors.shape))

    def points(self, points_m: Floats) -> Floats:
        """(..., 3) points of the parent frame, as seen from this one."""
        return self.directions(points_m - self.translation_m)


@dataclass(frozen=True)
class CameraShot:
    """One camera at one keyframe."""

    camera: str
    path: str | None
    pose: Pose
    """The camera in the world, at its own moment of exposure."""
    intrinsic: list[list[float]]
    width_px: int
    height_px: int
    is_calibrated: bool = True
    """Otherwise it is the dataset's usual camera: good for telling what is in view, but not for drawing."""


@dataclass(frozen=True)
class Keyframe:
    """The ego and its cameras at one of the moments that are 0.5 s apart."""

    number: int
    """Half seconds since the log began. Sample ids come from it, so a lost keyframe renames no other."""
    token: str | None
    timestamp_ns: int
    ego: Pose
    shots: list[CameraShot]
    """Only what a camera has in view becomes an agent. For a log without cameras, see `usual_camera`."""
    speed_mps: float | None = None
    """Where the log knows better than the distance from the keyframe before."""
    turn: Literal["TURN LEFT", "TURN RIGHT"] | None = None
    """Where the log's own route says so."""


@dataclass(frozen=True)
class Boxes:
    """A drive's annotations in the world frame, as columns. A track has at most one in a keyframe."""

    keyframes: Whole
    """Places in the drive's list."""
    track_ids: list[str]
    categories: list[str]
    centres_m: Floats
    rotations: Floats
    sizes_m: Floats
    """Length, width and height."""
    visibility: Floats | None = None
    """NaN where it is not annotated."""
    lidar_points: Whole | None = None
    attributes: list[str] | None = None

    @cached_property
    def tracks(self) -> Whole:
        """Numbers in the order of the ids."""
        numbers = {track_id: number for number, track_id in enumerate(sorted(set(self.track_ids)))}
        return np.fromiter(map(numbers.__getitem__, self.track_ids), int, len(self.track_ids))

    def repeated(self) -> str | None:
        """A track that has two boxes in one keyframe."""
        counts = Counter(zip(self.track_ids, self.keyframes.tolist(), strict=True))
        return min((track_id for (track_id, _), count in counts.items() if count > 1), default=None)


NO_BOXES = Boxes(np.zeros(0, dtype=int), [], [], np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros((0, 3)))


def into_world(
    keyframes: list[Keyframe], places: Whole, centres_m: Floats, rotations: Floats
) -> tuple[Floats, Floats]:
    """The centres and rotations in the world of boxes that are given from the ego at their keyframes."""
    turns = np.array([keyframe.ego.rotation for keyframe in keyframes])[places]
    origins_m = np.array([keyframe.ego.translation_m for keyframe in keyframes])[places]
    return origins_m + (turns * centres_m[:, None]).sum(axis=-1), turns @ rotations


@dataclass(frozen=True)
class LoggedSignal:
    """One lane's traffic signal, in the world frame."""

    signal_id: str
    stop_m: tuple[float, float]
    yaw_rad: float | None
    leads_to_m: tuple[float, float] | None
    states: list[SignalState]
    """One for each keyframe."""


@dataclass(frozen=True)
class Drive:
    """One unbroken scene in its world frame: all that a reader of raw logs has to make."""

    scene_id: str
    dataset: str
    log_id: str | None
    location: str | None
    split: str | None
    raw_files: list[str]
    keyframes: list[Keyframe]
    boxes: Boxes
    map: "RoadMap | None"
    warnings: list[str]
    synthetic: bool = False
    ground_z_m: float = 0.0
    pictured: frozenset[int] | None = None
    """Where a download has camera frames for only some keyframes, the places of those."""
    signals: list[LoggedSignal] = field(default_factory=list)

    @cached_property
    def times_s(self) -> Floats:
        start_ns = self.keyframes[0].timestamp_ns
        return np.array([(keyframe.timestamp_ns - start_ns) / 1e9 for keyframe in self.keyframes])

    @cached_property
    def ego_positions_m(self) -> Floats:
        return np.array([keyframe.ego.translation_m for keyframe in self.keyframes])

    @cached_property
    def ego_headings(self) -> Floats:
        return np.array([keyframe.ego.rotation[:, 0] for keyframe in self.keyframes])

    @cached_property
    def ego_speeds_mps(self) -> Floats:
        logged = np.array([keyframe.speed_mps for keyframe in self.keyframes], dtype=float)
        derived = _backward_speeds(np.zeros(len(logged), dtype=int), self.times_s, self.ego_positions_m)
        return np.where(np.isnan(logged), derived, logged)

    @cached_property
    def box_speeds_mps(self) -> Floats:
        return _backward_speeds(self.boxes.tracks, self.times_s[self.boxes.keyframes], self.boxes.centres_m)


def ticks(timestamps_ns: Whole, period_ns: int) -> Whole:
    """How many periods each of the rising timestamps is from the first. Drift does not add up."""
    return np.cumsum(np.rint(np.diff(timestamps_ns, prepend=timestamps_ns[:1]) / period_ns).astype(int))


def usual_camera(
    name: str, mount_m: Sequence[float], yaw_deg: float, focal_px: float, size_px: tuple[int, int]
) -> CameraShot:
    """A level camera on the ego, as a dataset's vehicles usually carry it."""
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    pose = Pose(np.array([[sin, 0, cos], [-cos, 0, sin], [0, -1, 0]]), np.array(mount_m, dtype=float))
    intrinsic = [[focal_px, 0, size_px[0] / 2], [0, focal_px, size_px[1] / 2], [0.0, 0.0, 1.0]]
    return CameraShot(name, None, pose, intrinsic, *size_px, is_calibrated=False)


def camera_warnings(keyframes: Sequence[Keyframe]) -> list[str]:
    """What a log that lacks camera frames or calibration should be warned of."""
    shots, warnings = [shot for keyframe in keyframes for shot in keyframe.shots], []
    if lacking := sum(shot.path is None for shot in shots):
        what = "has no camera images" if lacking == len(shots) else f"lacks {lacking} of its camera keyframes"
        warnings.append(f"It {what}. Its questions are built, but no model can be shown those frames.")
    if unknown := sorted({shot.camera for shot in shots if not shot.is_calibrated}):
        which = f" for {', '.join(unknown)}" if any(shot.is_calibrated for shot in shots) else ""
        warnings.append(
            f"It has no calibration{which}. What is in view is judged by the dataset's usual cameras, "
            "and no boxes can be drawn."
        )
    return warnings


def _backward_speeds(tracks: Whole, times_s: Floats, positions_m: Floats) -> Floats:
    """Planar speeds, each since its track's last position; NaN without a recent one."""
    order = np.lexsort((times_s, tracks))
    earlier, later = order[:-1], order[1:]
    elapsed_s = times_s[later] - times_s[earlier]
    follows = (tracks[later] == tracks[earlier]) & (elapsed_s <= LONGEST_SPEED_BASE_S)
    moved_m = np.linalg.norm(positions_m[later, :2] - positions_m[earlier, :2], axis=-1)
    speeds = np.full(len(tracks), np.nan)
    speeds[later[follows]] = moved_m[follows] / elapsed_s[follows]
    return speeds
