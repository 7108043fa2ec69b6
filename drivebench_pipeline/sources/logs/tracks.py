"""Which annotated objects are a sample's agents, and which its background."""

import math
from collections import Counter
from typing import Any, Literal

import numpy as np
import shapely

from drivebench_pipeline.config.sources import Filters
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, Agent, BackgroundTrack
from drivebench_pipeline.sources.categories import agent_class
from drivebench_pipeline.sources.logs.visibility import Sight
from drivebench_pipeline.sources.logs.window import NOW, ROUTE_M, Window, known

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
        self._past = window.tracks[:, : NOW + 1]
        self._distances_m = np.hypot(self._past[..., 0], self._past[..., 1])
        self._described_by = [row[NOW] if row[NOW] >= 0 else row[row >= 0][0] for row in window.annotations]
        self._classes = [agent_class(self._boxes.categories[place]) for place in self._described_by]
        self._sights = [Sight(window, slot, self._classes) for slot in range(NOW + 1)]
        self._reasons = [self._why_no_agent(track) for track in range(len(self._past))]

    def _why_no_agent(self, track: int) -> Reason | None:
        if self._classes[track] == "obstacle":
            return "obstacle"
        if math.isnan(self._distances_m[track, NOW]):
            return "absent"
        if not any(sight.in_frame[track] for sight in self._sights) or self._is_hidden(track, NOW):
            return "hidden"
        walks = self._classes[track] == "pedestrian"
        radius_m = self._filters.pedestrian_radius_m if walks else self._filters.radius_m
        return (
            None if (self._distances_m[track] <= radius_m).any() or self._within_reach(track) else "distant"
        )

    def _is_hidden(self, track: int, slot: int) -> bool:
        filters, points = self._filters, self._boxes.lidar_points
        if points is not None and points[self._window.annotations[track, slot]] < filters.min_lidar_points:
            return True
        walks = self._classes[track] == "pedestrian"
        least = filters.pedestrian_min_visibility if walks else filters.min_visibility
        return self._sights[slot].visibility(track) < least

    def _within_reach(self, track: int) -> bool:
        """Whether the ego would get to it within the horizon, or would by then have to brake for it."""
        x_m, y_m = self._past[track, NOW, :2]
        gap_m = self._distances_m[track, NOW] - self._boxes.sizes_m[self._described_by[track], 0] / 2
        speed_mps = self._window.ego[NOW, -1]
        reach_m = speed_mps * FUTURE_TIMES_S[-1]
        if self._is_bound_for_the_lane(track):
            reach_m += speed_mps**2 / (2 * GENTLE_BRAKING_MPS2)
        return bool(abs(math.atan2(y_m, x_m)) <= AHEAD_RAD and gap_m <= reach_m)

    def _is_bound_for_the_lane(self, track: int) -> bool:
        """Whether it is straight ahead, or will be before long if it goes on as it does."""
        _, y_m, _, yaw_rad, speed_mps = np.nan_to_num(self._past[track, NOW])
        later_y_m = y_m + speed_mps * math.sin(yaw_rad) * 2 * FUTURE_TIMES_S[-1]
        return bool(min(y_m, later_y_m) <= HALF_LANE_M and max(y_m, later_y_m) >= -HALF_LANE_M)

    def agents(self) -> list[Agent]:
        """Numbered within each class from the nearest outwards."""
        chosen = [track for track, reason in enumerate(self._reasons) if reason is None]
        agents, counts = [], Counter[str]()
        for track in sorted(chosen, key=lambda track: self._distances_m[track, NOW]):
            name = self._classes[track]
            counts[name] += 1
            agents.append(self._agent(track, f"{name}_{counts[name]}"))
        return agents

    def _agent(self, track: int, label: str) -> Agent:
        window, attributes = self._window, self._boxes.attributes
        states = window.states(window.tracks[track])
        slots = [slot for slot in range(NOW + 1) if window.annotations[track, slot] >= 0]
        x_m, y_m, z_m, yaw_rad, speed_mps = self._past[track, NOW].tolist()
        return Agent(
            **self._description(track),
            label=label,
            x_m=x_m,
            y_m=y_m,
            z_m=z_m,
            yaw_rad=yaw_rad,
            speed_mps=known(speed_mps),
            attribute=(attributes[self._described_by[track]] or None) if attributes else None,
            visibility=known(self._sights[NOW].visibility(track)),
            boxes=[window.box(track, slot, self._is_hidden(track, slot)) for slot in slots],
            history=[state for state in states if state.t_s < 0],
            future=[state for state in states if state.t_s > 0],
        )

    def background(self) -> list[BackgroundTrack]:
        """The other objects that are near the ego now, or near its path at any keyframe."""
        window = self._window
        tracks, slots = np.nonzero(window.annotations >= 0)
        radii_m = self._boxes.sizes_m[window.annotations[tracks, slots], :2].max(axis=-1) / 2
        away_m = shapely.distance(self._path(), shapely.points(window.tracks[tracks, slots, :2]))
        near = {*tracks[away_m - radii_m <= PATH_MARGIN_M]}
        near |= {*np.flatnonzero(self._distances_m[:, NOW] <= max(self._filters.radius_m, SCENERY_M))}
        return [
            BackgroundTrack(
                **self._description(track), reason=reason, states=window.states(window.tracks[track])
            )
            for track in sorted(near)
            if (reason := self._reasons[track])
        ]

    def _path(self) -> shapely.LineString:
        """The logged path, drawn straight on where the log ends early: an intervention may get further."""
        window = self._window
        logged = np.concatenate([window.ego[:, :2], window.route_m])
        steps_m = np.diff(logged[len(window.ego) - 1 :], axis=0)
        yaw_rad = math.atan2(*steps_m[-1, ::-1]) if len(steps_m) else window.ego[-1, 3]
        lacking_m = max(ROUTE_M - np.linalg.norm(steps_m, axis=-1).sum(), 0.0)
        end = logged[-1] + lacking_m * np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
        points = np.vstack([logged, end])
        moves_on = np.diff(points, axis=0, prepend=np.nan).any(axis=1)  # Shapely trips over a standstill.
        return shapely.linestrings(points[moves_on])

    def _description(self, track: int) -> dict[str, Any]:
        place = self._described_by[track]
        length_m, width_m, height_m = self._boxes.sizes_m[place].tolist()
        return {
            **self._window.key,
            "track_id": self._boxes.track_ids[place],
            "category": self._boxes.categories[place],
            "agent_class": self._classes[track],
            "length_m": length_m,
            "width_m": width_m,
            "height_m": height_m,
            "visible_in": [camera for camera, held in self._sights[NOW].holds_centre.items() if held[track]],
        }
