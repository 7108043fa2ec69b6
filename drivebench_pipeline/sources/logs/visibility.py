"""What the cameras could see of each track at one keyframe."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import compress, product

import numpy as np

from drivebench_pipeline.domain.boxes import cuboid_corners
from drivebench_pipeline.domain.geometry import Floats, in_images
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.sources.logs.drive import Whole
from drivebench_pipeline.sources.logs.window import Window

_SEE_THROUGH = {"pedestrian", "bicycle", "motorcycle", "obstacle"}
_SOLID_SHARE = 0.85
"""Boxes are drawn generously, and no vehicle fills its corners."""
_SIGHT_POINTS = np.array(list(product((-1 / 3, 0, 1 / 3), repeat=3)))


class Sight:
    def __init__(self, window: Window, slot: int, classes: Sequence[AgentClass]) -> None:
        self._window, self._slot, self._classes = window, slot, classes
        self._boxes, self._places = window.drive.boxes, window.annotations[:, slot]
        annotated = self._boxes.visibility
        shares = np.full(len(self._places), np.nan) if annotated is None else annotated[self._places]
        self._annotated: list[float] = shares.tolist()

    @cached_property
    def _eye_m(self) -> Floats | None:
        shots = self._window.drive.keyframes[self._window.frames.start + self._slot].shots
        return np.mean([shot.pose.translation_m for shot in shots], axis=0) if shots else None

    @cached_property
    def _solid(self) -> Whole:
        is_solid = np.array([name not in _SEE_THROUGH for name in self._classes], dtype=bool)
        return np.asarray(self._places[(self._places >= 0) & is_solid])

    @cached_property
    def cameras_holding(self) -> list[list[str]]:
        """By track, those whose frame holds its centre."""
        holders: list[list[str]] = [[] for _ in self._places]
        cameras = self._window.cameras[self._slot]
        numbers, tracks = in_images(self._window.tracks[:, self._slot, :3], cameras).nonzero()
        for number, track in zip(numbers.tolist(), tracks.tolist(), strict=True):
            holders[track].append(cameras[number].camera)
        return holders

    def out_of_frame(self, tracks: list[int]) -> list[int]:
        """Those of which no frame holds the centre or a corner."""
        if not (present := [track for track in tracks if self._places[track] >= 0]):
            return tracks
        window = self._window
        corners_m = window.origin.points(cuboid_corners(*self._cuboids(self._places[present])))
        points_m = np.concatenate([window.tracks[present, self._slot, None, :3], corners_m], axis=1)
        inside = in_images(points_m.reshape(-1, 3), window.cameras[self._slot]).any(axis=0)
        held = set(compress(present, inside.reshape(len(present), -1).any(axis=1).tolist()))
        return [track for track in tracks if track not in held]

    def _cuboids(self, places: Whole) -> tuple[Floats, Floats, Floats]:
        return self._boxes.centres_m[places], self._boxes.rotations[places], self._boxes.sizes_m[places]

    def visibility(self, track: int) -> float:
        """The share of it that is unhidden: as annotated, or else by sight lines. NaN without either."""
        if not math.isnan(annotated := self._annotated[track]):
            return annotated
        if self._eye_m is None:
            return math.nan
        centre_m, rotation, size_m = self._cuboids(place := self._places[track])
        targets_m = centre_m + (_SIGHT_POINTS * size_m) @ rotation.T
        centres_m, rotations, sizes_m = self._cuboids(self._solid[self._solid != place])
        return round(unblocked_share(self._eye_m, targets_m, centres_m, rotations, sizes_m * _SOLID_SHARE), 2)


def unblocked_share(
    eye_m: Floats, targets_m: Floats, centres_m: Floats, rotations: Floats, sizes_m: Floats
) -> float:
    """Of the lines from the eye to the targets, the share that enters none of the boxes."""
    start_m, way_m = (eye_m - centres_m)[:, None] @ rotations, (targets_m - eye_m) @ rotations
    way_m = np.where(way_m == 0, 1e-12, way_m)
    one, other = ((side * sizes_m[:, None] / 2 - start_m) / way_m for side in (-1, 1))
    enters, leaves = np.minimum(one, other).max(axis=-1), np.maximum(one, other).min(axis=-1)
    return float(1 - ((enters > 0) & (enters < np.minimum(leaves, 1))).any(axis=0).mean())
