"""Argoverse 2 gives a rider and what they ride a box each, where other datasets give one."""

from dataclasses import replace

import numpy as np

from drivebench_pipeline.sources.logs.drive import Boxes

MOUNTS = {"BICYCLIST": "BICYCLE", "MOTORCYCLIST": "MOTORCYCLE", "WHEELED_RIDER": "WHEELED_DEVICE"}
MOUNTED_WITHIN_M = 1.5


def with_riders_mounted(boxes: Boxes) -> Boxes:
    """The rider's box grows to take in the mount's, keyframe by keyframe. Nothing else is ever merged."""
    centres_m, rotations, sizes_m = boxes.centres_m.copy(), boxes.rotations.copy(), boxes.sizes_m.copy()
    points = None if boxes.lidar_points is None else boxes.lidar_points.copy()
    kept = np.ones(len(centres_m), dtype=bool)
    for rider, mount in _pairs(boxes):
        pair = [rider, mount]
        bottom_m = (centres_m[pair, 2] - sizes_m[pair, 2] / 2).min()
        top_m = (centres_m[pair, 2] + sizes_m[pair, 2] / 2).max()
        centres_m[rider] = (*centres_m[mount, :2], (bottom_m + top_m) / 2)
        sizes_m[rider] = (*sizes_m[pair, :2].max(axis=0), round(top_m - bottom_m, 6))
        rotations[rider], kept[mount] = rotations[mount], False
        if points is not None:
            points[rider] = points[pair].max()
    places = np.flatnonzero(kept)
    return replace(
        boxes,
        keyframes=boxes.keyframes[places],
        track_ids=[boxes.track_ids[place] for place in places],
        categories=[boxes.categories[place] for place in places],
        centres_m=centres_m[places],
        rotations=rotations[places],
        sizes_m=sizes_m[places],
        lidar_points=None if points is None else points[places],
    )


def _pairs(boxes: Boxes) -> list[tuple[int, int]]:
    """One mount to a rider, the closest pairs first."""
    categories, candidates = np.array(boxes.categories, dtype=str), []
    for rider in np.flatnonzero(np.isin(categories, list(MOUNTS))):
        fits = (categories == MOUNTS[boxes.categories[rider]]) & (boxes.keyframes == boxes.keyframes[rider])
        for mount in np.flatnonzero(fits):
            apart_m = np.hypot(*(boxes.centres_m[mount, :2] - boxes.centres_m[rider, :2]))
            if apart_m <= MOUNTED_WITHIN_M:
                candidates.append((apart_m, boxes.tracks[rider], boxes.tracks[mount], int(rider), int(mount)))
    pairs, taken = [], set[int]()
    for *_, one, other in sorted(candidates):
        if taken.isdisjoint((one, other)):
            pairs.append((one, other))
            taken |= {one, other}
    return pairs
