"""The keyframes of one sample, from −1.5 to 4 s, as seen from the ego at T=0."""

import math
from itertools import islice
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, quaternion_of, wrap_angle, yaw_of
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, SLOTS, Camera, PastCamera
from drivebench_pipeline.sources.logs.drive import ROTATION_DECIMALS, Drive, Whole, rounded

TIMES_S = (*HISTORY_TIMES_S, 0.0, *FUTURE_TIMES_S)
NOW = len(HISTORY_TIMES_S)
"""Where T=0 is in a window."""
HISTORY, FUTURE = slice(NOW), slice(NOW + 1, None)
ROUTE_M = 80.0
ROUTE_SPACING_M = 0.5
_SIGNALS_M = 100.0

Fields = dict[str, Any]
"""A row before it is validated. A whole sample is validated in one call, which is far quicker."""


def known(value: float) -> float | None:
    """The value, or None for NaN."""
    return None if math.isnan(value) else float(value)


def is_whole(drive: Drive, first: int, last: int) -> bool:
    """Whether the log lacks no keyframe between these two."""
    return drive.keyframes[last].number - drive.keyframes[first].number == last - first


class Window:
    """The keyframes of one sample, with every pose given from the ego at T=0."""

    def __init__(self, drive: Drive, index: int, sample_id: str) -> None:
        self.drive, self.index = drive, index
        self.key: dict[str, Any] = {"scene_id": drive.scene_id, "sample_id": sample_id}
        self.frames = frames = slice(index - NOW, index - NOW + len(TIMES_S))
        self.origin = drive.keyframes[index].ego
        self.logged_times_s: list[float] = rounded(drive.times_s[frames] - drive.times_s[index]).tolist()
        self.ego = self._motion(
            drive.ego_positions_m[frames], drive.ego_headings[frames], drive.ego_speeds_mps[frames]
        )
        """By keyframe: x, y, z, yaw and speed."""
        self.annotations = self._annotations()
        """By track and keyframe, the place among the drive's boxes, or -1."""
        boxes, has = drive.boxes, self.annotations >= 0
        places = self.annotations[has]
        self.tracks = np.full((*has.shape, self.ego.shape[1]), np.nan)
        """As `ego`, for each track that is annotated in the window. NaN where it is not."""
        self.tracks[has] = self._motion(
            boxes.centres_m[places], boxes.rotations[places, :, 0], drive.box_speeds_mps[places]
        )
        self.cameras = self._cameras()
        """By keyframe up to T=0."""
        self.route_m = self._route()

    def _annotations(self) -> Whole:
        boxes, frames = self.drive.boxes, self.frames
        places = np.flatnonzero((boxes.keyframes >= frames.start) & (boxes.keyframes < frames.stop))
        tracks = boxes.tracks[places]
        is_present = np.bincount(tracks) > 0
        grid = np.full((len(is_present), len(TIMES_S)), -1)
        grid[tracks, boxes.keyframes[places] - frames.start] = places
        return np.asarray(grid[is_present])

    def _motion(self, positions_m: Floats, headings: Floats, speeds_mps: Floats) -> Floats:
        along = self.origin.directions(headings)
        yaw_rad = np.arctan2(along[..., 1], along[..., 0])
        columns = [self.origin.points(positions_m), yaw_rad[..., None], speeds_mps[..., None]]
        return rounded(np.concatenate(columns, axis=-1))

    def _cameras(self) -> list[list[Camera]]:
        keyframes = self.drive.keyframes[self.frames.start : self.index + 1]
        shots = [(slot, shot) for slot, keyframe in enumerate(keyframes) for shot in keyframe.shots]
        turns = np.array([shot.pose.rotation for _, shot in shots]).reshape(-1, 3, 3)
        ways_m = self.origin.translation_m - np.reshape(
            [shot.pose.translation_m for _, shot in shots], (-1, 3)
        )
        rotations = rounded(turns.swapaxes(1, 2) @ self.origin.rotation, ROTATION_DECIMALS).tolist()
        translations_m = rounded((ways_m[..., None] * turns).sum(axis=1)).tolist()
        cameras: list[list[Camera]] = [[] for _ in keyframes]
        for (slot, shot), rotation, translation_m in zip(shots, rotations, translations_m, strict=True):
            fields: Fields = {
                "camera": shot.camera,
                "intrinsic": shot.intrinsic,
                "rotation": rotation,
                "translation_m": translation_m,
                "width_px": shot.width_px,
                "height_px": shot.height_px,
            }
            cameras[slot].append(Camera(**fields) if slot == NOW else PastCamera(slot=SLOTS[slot], **fields))
        return cameras

    def _route(self) -> Floats:
        """The ego's later positions up to any gap in the log, without the jitter of standing still."""
        points, length_m = [self.ego[-1, :2].tolist()], 0.0
        end = next(
            (
                stop
                for stop in range(self.frames.stop, len(self.drive.keyframes))
                if not is_whole(self.drive, stop - 1, stop)
            ),
            None,
        )
        later = self.origin.points(self.drive.ego_positions_m[self.frames.stop : end])
        for point in rounded(later[:, :2]).tolist():
            if length_m >= ROUTE_M:
                break
            if (step_m := math.dist(point, points[-1])) >= ROUTE_SPACING_M:
                points.append(point)
                length_m += step_m
        return np.array(points[1:]).reshape(-1, 2)

    def signals(self) -> list[Fields]:
        """The signals nearby that have a state in the window, numbered from the nearest outwards."""

        def seen(point_m: tuple[float, float]) -> Fields:
            x_m, y_m, _ = rounded(self.origin.points(np.array([*point_m, self.origin.translation_m[2]])))
            return {"x_m": float(x_m), "y_m": float(y_m)}

        found: list[tuple[float, Fields]] = []
        for signal in self.drive.signals:
            states = signal.states[self.frames]
            distance_m = math.dist(signal.stop_m, self.origin.translation_m[:2])
            if distance_m > _SIGNALS_M or set(states) == {"unknown"}:
                continue
            fields = seen(signal.stop_m) | {"signal_id": signal.signal_id, "state": states[NOW]}
            fields |= {"history": states[HISTORY], "future": states[FUTURE]}
            if signal.yaw_rad is not None:
                fields["yaw_rad"] = float(rounded(wrap_angle(signal.yaw_rad - yaw_of(self.origin.rotation))))
            if signal.leads_to_m:
                fields["leads_to"] = seen(signal.leads_to_m)
            found.append((round(distance_m, 3), fields))
        found.sort(key=lambda pair: (pair[0], pair[1]["signal_id"]))
        return [fields | {"label": f"lane_signal_{n}"} for n, (_, fields) in enumerate(found, start=1)]

    def boxes(self, tracks: Whole, slots: Whole, hidden: list[bool]) -> list[Fields]:
        """The whole box of each of these tracks, in the slot beside it."""
        boxes, places = self.drive.boxes, self.annotations[tracks, slots]
        rotations = rounded(quaternion_of(self.origin.rotation.T @ boxes.rotations[places])).tolist()
        centres_m, sizes_m = self.tracks[tracks, slots, :3].tolist(), boxes.sizes_m[places].tolist()
        return [
            {
                "slot": SLOTS[slot],
                "x_m": x_m,
                "y_m": y_m,
                "z_m": z_m,
                "rotation_wxyz": rotation,
                "length_m": length_m,
                "width_m": width_m,
                "height_m": height_m,
                "hidden": is_hidden,
            }
            for slot, (x_m, y_m, z_m), rotation, (length_m, width_m, height_m), is_hidden in zip(
                slots.tolist(), centres_m, rotations, sizes_m, hidden, strict=True
            )
        ]

    def states(self, motions: Floats, frames: slice = slice(None)) -> list[list[Fields]]:
        """For the ego or each track, its state at each of these keyframes that has it."""
        motions = motions[:, frames]
        has = ~np.isnan(motions[..., 0])
        times = np.array([TIMES_S, self.logged_times_s])[:, frames][:, has.nonzero()[1]].tolist()
        xs_m, ys_m, _, yaws_rad, speeds_mps = motions[has].T
        speeds = np.where(np.isnan(speeds_mps), None, speeds_mps)  # type: ignore[call-overload]
        states = (
            {"t_s": t_s, "x_m": x, "y_m": y, "yaw_rad": yaw, "speed_mps": speed, "logged_t_s": logged}
            for t_s, logged, x, y, yaw, speed in zip(
                *times, xs_m.tolist(), ys_m.tolist(), yaws_rad.tolist(), speeds.tolist(), strict=True
            )
        )
        return [list(islice(states, count)) for count in has.sum(axis=1).tolist()]
