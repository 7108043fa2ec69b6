"""Decide which annotated objects are a sample's agents, and what the cameras could see of them."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress, islice, product
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, cuboid_corners, distances_to_path, in_images
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, AgentClass
from drivebench_pipeline.sources.classes import agent_class
from drivebench_pipeline.sources.logs import Filters
from drivebench_pipeline.sources.logs.drive import Whole
from drivebench_pipeline.sources.logs.window import FUTURE, HISTORY, NOW, ROUTE_M, Fields, Window, known

_SEE_THROUGH = {"pedestrian", "bicycle", "motorcycle", "obstacle"}
_SOLID_SHARE = 0.85
"""Boxes are drawn generously, and no vehicle fills its corners."""
_SIGHT_POINTS = np.array(list(product((-1 / 3, 0, 1 / 3), repeat=3)))

AHEAD_RAD = math.radians(35)
HALF_LANE_M = 2.0
GENTLE_BRAKING_MPS2 = 1.5
PATH_MARGIN_M = 8.0
SCENERY_M = 30.0
"""However narrow the filters, what is this near could be mistaken for an agent that a question names."""

Reason = Literal["obstacle", "hidden", "distant", "absent"]


def unblocked_share(
    eye_m: Floats, targets_m: Floats, centres_m: Floats, rotations: Floats, sizes_m: Floats
) -> float:
    """Of the lines from the eye to the targets, the share that enters none of the boxes."""
    start_m, way_m = (eye_m - centres_m)[:, None] @ rotations, (targets_m - eye_m) @ rotations
    way_m = np.where(way_m == 0, 1e-12, way_m)
    one, other = ((side * sizes_m[:, None] / 2 - start_m) / way_m for side in (-1, 1))
    enters, leaves = np.minimum(one, other).max(axis=-1), np.maximum(one, other).min(axis=-1)
    return float(1 - ((enters > 0) & (enters < np.minimum(leaves, 1))).any(axis=0).mean())


class SampleTracks:
    """A sample's annotated objects, divided into agents and background.

    Models see the agents, so whatever chooses, orders or names them reads no keyframe after T=0.
    """

    def __init__(self, window: Window, filters: Filters) -> None:
        self._window, self._boxes, self._filters = window, window.drive.boxes, filters
        past, annotations = window.tracks[:, : NOW + 1], window.annotations
        distances_m = np.hypot(past[..., 0], past[..., 1])
        self._now: list[list[float]] = past[:, NOW].tolist()
        self._distances_m: list[float] = distances_m[:, NOW].tolist()
        self._least_distances_m: list[float] = np.fmin.reduce(distances_m, axis=1).tolist()
        slots = np.where(annotations[:, NOW] >= 0, NOW, (annotations >= 0).argmax(axis=1))
        self._described_by: list[int] = annotations[np.arange(len(slots)), slots].tolist()
        self._sizes_m: list[list[float]] = self._boxes.sizes_m[self._described_by].tolist()
        self._classes = [agent_class(self._boxes.categories[place]) for place in self._described_by]
        self._views = [_Visibility(window, slot, self._classes) for slot in range(NOW + 1)]
        self._reasons = [self._why_no_agent(track) for track in range(len(past))]
        for track in self._never_in_frame():
            self._reasons[track] = "hidden"

    def _why_no_agent(self, track: int) -> Reason | None:
        """Provided that it is in some frame."""
        if self._classes[track] == "obstacle":
            return "obstacle"
        if math.isnan(self._distances_m[track]):
            return "absent"
        if self._is_hidden(track, NOW):
            return "hidden"
        walks = self._classes[track] == "pedestrian"
        radius_m = self._filters.pedestrian_radius_m if walks else self._filters.radius_m
        return None if self._least_distances_m[track] <= radius_m or self._within_reach(track) else "distant"

    def _never_in_frame(self) -> list[int]:
        holders = self._views[NOW].cameras_holding
        tracks = [
            n for n, reason in enumerate(self._reasons) if reason in (None, "distant") and not holders[n]
        ]
        for view in reversed(self._views):
            tracks = view.out_of_frame(tracks)
        return tracks

    def _is_hidden(self, track: int, slot: int) -> bool:
        filters, points = self._filters, self._boxes.lidar_points
        if points is not None and points[self._window.annotations[track, slot]] < filters.min_lidar_points:
            return True
        walks = self._classes[track] == "pedestrian"
        least = filters.pedestrian_min_visibility if walks else filters.min_visibility
        return self._views[slot].visibility(track) < least

    def _within_reach(self, track: int) -> bool:
        """Whether the ego would get to it within the horizon, or would by then have to brake for it."""
        x_m, y_m, *_ = self._now[track]
        gap_m = self._distances_m[track] - self._sizes_m[track][0] / 2
        speed_mps = float(self._window.ego[NOW, -1])
        reach_m = speed_mps * FUTURE_TIMES_S[-1]
        if self._is_bound_for_the_lane(track):
            reach_m += speed_mps**2 / (2 * GENTLE_BRAKING_MPS2)
        return bool(abs(math.atan2(y_m, x_m)) <= AHEAD_RAD and gap_m <= reach_m)

    def _is_bound_for_the_lane(self, track: int) -> bool:
        """Whether it is straight ahead, or will be before long if it goes on as it does."""
        _, y_m, _, yaw_rad, speed_mps = self._now[track]
        later_y_m = y_m + (known(speed_mps) or 0.0) * math.sin(yaw_rad) * 2 * FUTURE_TIMES_S[-1]
        return bool(min(y_m, later_y_m) <= HALF_LANE_M and max(y_m, later_y_m) >= -HALF_LANE_M)

    def agents(self) -> list[Fields]:
        """Numbered within each class from the nearest outwards."""
        window, attributes, counts = self._window, self._boxes.attributes, Counter[str]()
        chosen = [track for track, reason in enumerate(self._reasons) if reason is None]
        chosen.sort(key=self._distances_m.__getitem__)
        histories, futures = (window.states(window.tracks[chosen], frames) for frames in (HISTORY, FUTURE))
        agents = []
        for track, boxes, history, future in zip(
            chosen, self._boxes_of(chosen), histories, futures, strict=True
        ):
            counts[name := self._classes[track]] += 1
            x_m, y_m, z_m, yaw_rad, speed_mps = self._now[track]
            own = {
                "label": f"{name}_{counts[name]}",
                "x_m": x_m,
                "y_m": y_m,
                "z_m": z_m,
                "yaw_rad": yaw_rad,
                "speed_mps": known(speed_mps),
                "attribute": (attributes[self._described_by[track]] or None) if attributes else None,
                "visibility": known(self._views[NOW].visibility(track)),
                "boxes": boxes,
                "history": history,
                "future": future,
            }
            agents.append(self._description(track) | own)
        return agents

    def _boxes_of(self, chosen: list[int]) -> list[list[Fields]]:
        has = self._window.annotations[chosen, : NOW + 1] >= 0
        numbers, slots = has.nonzero()
        tracks = np.array(chosen, dtype=int)[numbers]
        hidden = [*map(self._is_hidden, tracks.tolist(), slots.tolist())]
        boxes = iter(self._window.boxes(tracks, slots, hidden))
        return [list(islice(boxes, count)) for count in has.sum(axis=1).tolist()]

    def background(self) -> list[Fields]:
        """The other objects that are near the ego now, or near its path at any keyframe."""
        others = [track for track, reason in enumerate(self._reasons) if reason]
        radius_m = max(self._filters.radius_m, SCENERY_M)
        near = {track for track in others if self._distances_m[track] <= radius_m}
        chosen = sorted(near | self._near_the_path([track for track in others if track not in near]))
        return [
            self._description(track) | {"reason": self._reasons[track], "states": states}
            for track, states in zip(chosen, self._window.states(self._window.tracks[chosen]), strict=True)
        ]

    def _near_the_path(self, candidates: list[int]) -> set[int]:
        window, path_m = self._window, self._path()
        numbers, slots = np.nonzero(window.annotations[candidates] >= 0)
        tracks = np.array(candidates, dtype=int)[numbers]
        radii_m = np.maximum(*self._boxes.sizes_m[window.annotations[tracks, slots], :2].T) / 2
        points_m = window.tracks[tracks, slots, :2]
        outside_m = np.maximum(path_m.min(axis=0) - points_m, points_m - path_m.max(axis=0))
        may_be = np.maximum(*outside_m.T) - radii_m <= PATH_MARGIN_M
        away_m = distances_to_path(points_m[may_be], path_m)
        return set(tracks[may_be][away_m - radii_m[may_be] <= PATH_MARGIN_M].tolist())

    def _path(self) -> Floats:
        """The logged path, drawn straight on where the log ends early: an intervention may get further."""
        window = self._window
        logged = np.concatenate([window.ego[:, :2], window.route_m])
        steps_m = np.diff(logged[len(window.ego) - 1 :], axis=0)
        yaw_rad = math.atan2(*steps_m[-1, ::-1]) if len(steps_m) else window.ego[-1, 3]
        lacking_m = max(ROUTE_M - np.linalg.norm(steps_m, axis=-1).sum(), 0.0)
        end = logged[-1] + lacking_m * np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
        return np.vstack([logged, end])

    def _description(self, track: int) -> Fields:
        place = self._described_by[track]
        length_m, width_m, height_m = self._sizes_m[track]
        return {
            **self._window.key,
            "track_id": self._boxes.track_ids[place],
            "category": self._boxes.categories[place],
            "agent_class": self._classes[track],
            "length_m": length_m,
            "width_m": width_m,
            "height_m": height_m,
            "visible_in": self._views[NOW].cameras_holding[track],
        }


class _Visibility:
    """What the cameras could see of each track at one keyframe."""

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
