"""What the cameras could see of each track at one keyframe."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from drivebench_pipeline.domain.boxes import cuboid_corners
from drivebench_pipeline.domain.geometry import Floats, in_image
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.sources.logs.drive import Whole
from drivebench_pipeline.sources.logs.window import Window

_SEE_THROUGH = {"pedestrian", "bicycle", "motorcycle", "obstacle"}
_SOLID_SHARE = 0.85
"""Boxes are drawn generously, and no vehicle fills its corners."""
_SIGHT_POINTS = np.array(list(itertools.product((-1 / 3, 0, 1 / 3), repeat=3)))


class Sight:
    def __init__(self, window: Window, slot: int, classes: Sequence[AgentClass]) -> None:
        self._boxes, self._places = window.drive.boxes, window.annotations[:, slot]
        shots = window.drive.keyframes[window.frames.start + slot].shots
        self._eye_m = np.mean([shot.pose.translation_m for shot in shots], axis=0) if shots else None
        has = self._places >= 0
        self._solid = self._places[has & np.array([name not in _SEE_THROUGH for name in classes], dtype=bool)]

        points_m = np.full((len(has), 9, 3), np.nan)
        points_m[:, 0] = window.tracks[:, slot, :3]
        points_m[has, 1:] = window.origin.points(cuboid_corners(*self._cuboids(self._places[has])))
        held = {camera.camera: in_image(points_m, camera) for camera in window.cameras[slot]}
        self.holds_centre = {camera: inside[:, 0] for camera, inside in held.items()}
        self.in_frame = np.any(
            [np.zeros_like(has), *(inside.any(axis=1) for inside in held.values())], axis=0
        )
        """By track, whether some frame holds its centre or a corner."""

    def _cuboids(self, places: Whole) -> tuple[Floats, Floats, Floats]:
        return self._boxes.centres_m[places], self._boxes.rotations[places], self._boxes.sizes_m[places]

    def visibility(self, track: int) -> float:
        """The share of it that is unhidden: as annotated, or else by sight lines. NaN without either."""
        place, annotated = self._places[track], self._boxes.visibility
        if annotated is not None and not math.isnan(annotated[place]):
            return float(annotated[place])
        if self._eye_m is None:
            return math.nan
        centre_m, rotation, size_m = self._cuboids(place)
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
