"""Which annotated objects are a sample's agents, and which its background."""

import math
from collections import Counter
from typing import Any, Literal

import numpy as np
import shapely

from drivebench_pipeline.domain.geometry import in_image
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, Agent, BackgroundTrack
from drivebench_pipeline.sources.logs.window import NOW, ROUTE_M, Window, known

RADIUS_M = 30.0
PEDESTRIAN_RADIUS_M = 25.0
LEAST_VISIBILITY = 0.4
PEDESTRIAN_LEAST_VISIBILITY = 0.6
AHEAD_RAD = math.radians(35)
PATH_MARGIN_M = 8.0

Reason = Literal["obstacle", "hidden", "distant", "absent"]


class Tracks:
    """Models see the agents, so whatever chooses, orders or names them reads no keyframe after T=0."""

    def __init__(self, window: Window) -> None:
        self._window, self._boxes = window, window.drive.boxes
        self._past = window.tracks[:, : NOW + 1]
        self._distances_m = np.hypot(self._past[..., 0], self._past[..., 1])
        self._in_view = [
            {camera.camera: in_image(self._past[:, slot, :3], camera) for camera in cameras}
            for slot, cameras in enumerate(window.cameras)
        ]
        self._reasons = [self._why_no_agent(track) for track in range(len(self._past))]

    def _why_no_agent(self, track: int) -> Reason | None:
        agent_class = self._boxes.classes[track]
        if agent_class == "obstacle":
            return "obstacle"
        if math.isnan(self._distances_m[track, NOW]):
            return "absent"
        walks = agent_class == "pedestrian"
        least = PEDESTRIAN_LEAST_VISIBILITY if walks else LEAST_VISIBILITY
        in_view = any(seen[track] for slot in self._in_view for seen in slot.values())
        if not in_view or self._boxes.visibility[track, self._window.index] < least:
            return "hidden"
        near = (self._distances_m[track] <= (PEDESTRIAN_RADIUS_M if walks else RADIUS_M)).any()
        return None if near or self._within_reach(track) else "distant"

    def _within_reach(self, track: int) -> bool:
        """Whether it is ahead, and the ego would get to it within the horizon at its present speed."""
        x_m, y_m = self._past[track, NOW, :2]
        gap_m = self._distances_m[track, NOW] - self._boxes.sizes_m[track, self._window.index, 0] / 2
        reach_m = self._window.ego[NOW, -1] * FUTURE_TIMES_S[-1]
        return bool(abs(math.atan2(y_m, x_m)) <= AHEAD_RAD and gap_m <= reach_m)

    def agents(self) -> list[Agent]:
        """Numbered within each class from the nearest outwards."""
        chosen = [track for track, reason in enumerate(self._reasons) if reason is None]
        chosen.sort(key=lambda track: (self._distances_m[track, NOW], self._boxes.track_ids[track]))
        agents, counts = [], Counter[str]()
        for track in chosen:
            agent_class = self._boxes.classes[track]
            counts[agent_class] += 1
            agents.append(self._agent(track, f"{agent_class}_{counts[agent_class]}"))
        return agents

    def _agent(self, track: int, label: str) -> Agent:
        index, states = self._window.index, self._window.states(self._window.tracks[track])
        x_m, y_m, z_m, yaw_rad, speed_mps = self._past[track, NOW].tolist()
        return Agent(
            **self._description(track, index),
            label=label,
            x_m=x_m,
            y_m=y_m,
            z_m=z_m,
            yaw_rad=yaw_rad,
            speed_mps=known(speed_mps),
            attribute=self._boxes.attributes.get((track, index)),
            visibility=known(self._boxes.visibility[track, index]),
            boxes=[
                self._window.box(track, slot, False)
                for slot in range(NOW + 1)
                if not math.isnan(self._distances_m[track, slot])
            ],
            history=[state for state in states if state.t_s < 0],
            future=[state for state in states if state.t_s > 0],
        )

    def background(self) -> list[BackgroundTrack]:
        """The other objects that are near the ego now, or near its path at any keyframe."""
        window = self._window
        tracks, slots = np.nonzero(~np.isnan(window.tracks[..., 0]))
        radii_m = self._boxes.sizes_m[tracks, window.frames.start + slots, :2].max(axis=-1) / 2
        away_m = shapely.distance(self._path(), shapely.points(window.tracks[tracks, slots, :2]))
        near = {*tracks[away_m - radii_m <= PATH_MARGIN_M]}
        near |= {*np.flatnonzero(self._distances_m[:, NOW] <= RADIUS_M)}
        return [
            BackgroundTrack(
                **self._description(track, window.frames.start + slots[tracks == track][0]),
                reason=reason,
                states=window.states(window.tracks[track]),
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
        return shapely.linestrings(np.vstack([logged, end]))

    def _description(self, track: int, keyframe: int) -> dict[str, Any]:
        length_m, width_m, height_m = self._boxes.sizes_m[track, keyframe].tolist()
        return {
            **self._window.key,
            "track_id": self._boxes.track_ids[track],
            "category": self._boxes.categories[track],
            "agent_class": self._boxes.classes[track],
            "length_m": length_m,
            "width_m": width_m,
            "height_m": height_m,
            "visible_in": [camera for camera, seen in self._in_view[NOW].items() if seen[track]],
        }
