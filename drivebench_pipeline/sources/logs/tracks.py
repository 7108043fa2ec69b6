"""Which annotated objects are a sample's agents, and which its background."""

import math
from collections import Counter
from itertools import islice
from typing import Literal

import numpy as np

from drivebench_pipeline.config.sources import Filters
from drivebench_pipeline.domain.geometry import Floats, distances_to_path
from drivebench_pipeline.domain.records import FUTURE_TIMES_S
from drivebench_pipeline.sources.categories import agent_class
from drivebench_pipeline.sources.logs.visibility import Sight
from drivebench_pipeline.sources.logs.window import FUTURE, HISTORY, NOW, ROUTE_M, Fields, Window, known

AHEAD_RAD = math.radians(35)
HALF_LANE_M = 2.0
GENTLE_BRAKING_MPS2 = 1.5
PATH_MARGIN_M = 8.0
SCENERY_M = 30.0
"""However narrow the filters, what is this near could be mistaken for an agent that a question names."""

Reason = Literal["obstacle", "hidden", "distant", "absent"]


class Tracks:
    """Models see the agents, so whatever chooses, orders or names them reads no keyframe after T=0."""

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
        self._sights = [Sight(window, slot, self._classes) for slot in range(NOW + 1)]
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
        holders = self._sights[NOW].cameras_holding
        tracks = [
            n for n, reason in enumerate(self._reasons) if reason in (None, "distant") and not holders[n]
        ]
        for sight in reversed(self._sights):
            tracks = sight.out_of_frame(tracks)
        return tracks

    def _is_hidden(self, track: int, slot: int) -> bool:
        filters, points = self._filters, self._boxes.lidar_points
        if points is not None and points[self._window.annotations[track, slot]] < filters.min_lidar_points:
            return True
        walks = self._classes[track] == "pedestrian"
        least = filters.pedestrian_min_visibility if walks else filters.min_visibility
        return self._sights[slot].visibility(track) < least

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
                "visibility": known(self._sights[NOW].visibility(track)),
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
            "visible_in": self._sights[NOW].cameras_holding[track],
        }
