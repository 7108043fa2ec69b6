"""A drive in its world frame, as every reader of raw logs hands it over."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import AgentClass, Camera

DECIMALS = 6
ROTATION_DECIMALS = 10
LONGEST_SPEED_BASE_S = 1.6


def rounded(values: ArrayLike, decimals: int = DECIMALS) -> Floats:
    """Without the last bits, which differ between machines and would make rows stale."""
    return np.asarray(np.round(np.asarray(values, dtype=float), decimals) + 0.0)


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
        return np.asarray((vectors[..., None] * self.rotation).sum(axis=-2))

    def points(self, points_m: Floats) -> Floats:
        return self.directions(points_m - self.translation_m)


@dataclass(frozen=True)
class Shot:
    """One camera frame."""

    camera: str
    path: str
    pose: Pose
    """The camera in the world, at its own moment of exposure."""
    intrinsic: list[list[float]]
    width_px: int
    height_px: int

    def seen_from(self, ego: Pose) -> Camera:
        return Camera(
            camera=self.camera,
            intrinsic=self.intrinsic,
            rotation=rounded(self.pose.rotation.T @ ego.rotation, ROTATION_DECIMALS).tolist(),
            translation_m=rounded(self.pose.points(ego.translation_m)).tolist(),
            width_px=self.width_px,
            height_px=self.height_px,
        )


@dataclass(frozen=True)
class Keyframe:
    token: str
    timestamp_ns: int
    ego: Pose
    shots: list[Shot]


@dataclass(frozen=True)
class Boxes:
    """Annotations by track, then by keyframe. NaN stands where there is none."""

    track_ids: list[str]
    categories: list[str]
    classes: list[AgentClass]
    centres_m: Floats
    rotations: Floats
    sizes_m: Floats
    """Length, width and height."""
    visibility: Floats
    attributes: dict[tuple[int, int], str]


@dataclass(frozen=True)
class Drive:
    scene_id: str
    dataset: str
    synthetic: bool
    log_id: str | None
    location: str | None
    split: str | None
    raw_files: list[str]
    keyframes: list[Keyframe]
    """About 0.5 s apart."""
    boxes: Boxes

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
        return np.asarray(_backward_speeds(self.ego_positions_m[None], self.times_s)[0])

    @cached_property
    def box_speeds_mps(self) -> Floats:
        return _backward_speeds(self.boxes.centres_m, self.times_s)


def _backward_speeds(positions_m: Floats, times_s: Floats) -> Floats:
    """Planar speeds by track and keyframe, each since the track's last position; NaN without a recent one."""
    known_at = np.where(np.isnan(positions_m[..., 0]), 0, np.arange(len(times_s)))
    last = np.maximum.accumulate(known_at, axis=1)[:, :-1]
    moved_m = positions_m[:, 1:, :2] - np.take_along_axis(positions_m[..., :2], last[..., None], axis=1)
    elapsed_s = times_s[1:] - times_s[last]
    speeds = np.full(positions_m.shape[:2], np.nan)
    speeds[:, 1:] = np.where(
        elapsed_s <= LONGEST_SPEED_BASE_S, np.linalg.norm(moved_m, axis=-1) / elapsed_s, np.nan
    )
    return speeds
