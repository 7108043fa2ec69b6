"""Cut a drive into samples."""

import math

from drivebench_pipeline.domain.records import (
    FUTURE_TIMES_S,
    SLOTS,
    STEP_S,
    ImageRef,
    PastCamera,
    Point,
    Record,
    Sample,
)
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.logs.areas import VectorMap
from drivebench_pipeline.sources.logs.drive import Drive
from drivebench_pipeline.sources.logs.tracks import Tracks
from drivebench_pipeline.sources.logs.window import NOW, TIMES_S, Window, known

RELEASED_STEP = 8
STRAIGHT_RAD = 0.15
STANDING_M = 0.1


def sample_id(index: int) -> str:
    """Names a keyframe whatever the step: CausalDriveBench's own number, then the keyframes past it."""
    number, past = divmod(index - NOW, RELEASED_STEP)
    return f"SAMPLED_{number}_{past}" if past else f"SAMPLED_{number}"


def sampled(drive: Drive, step: int, vector_map: VectorMap | None, warnings: list[str]) -> Scene:
    """A sample at every `step`th keyframe that has a whole history and future."""
    frames = len(drive.keyframes)
    windows = [Window(drive, i, sample_id(i)) for i in range(NOW, frames - len(FUTURE_TIMES_S), step)]
    if not windows:
        warnings = [*warnings, f"Gives no sample: it has {frames} keyframes, and one needs {len(TIMES_S)}."]
    problems = [Problem(item=drive.scene_id, severity="warning", message=message) for message in warnings]
    problems += [problem for window in windows if (problem := _timing_problem(window))]
    return Scene(drive.scene_id, [_sample(window, vector_map) for window in windows], problems)


def _timing_problem(window: Window) -> Problem | None:
    pairs = zip(TIMES_S, window.logged_times_s, strict=True)
    nominal_s, logged_s = max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    if abs(logged_s - nominal_s) <= STEP_S / 2:
        return None
    message = (
        f"Its keyframes are uneven: the one that stands for {nominal_s:g} s was logged at {logged_s:.2f} s. "
        "`logged_t_s` holds the real times."
    )
    return Problem(item="/".join(window.key.values()), severity="warning", message=message)


def _sample(window: Window, vector_map: VectorMap | None) -> Sample:
    tracks = Tracks(window)
    return Sample(
        record=_record(window),
        agents=tracks.agents(),
        background=tracks.background(),
        areas=vector_map.around(window) if vector_map else [],
    )


def _record(window: Window) -> Record:
    drive, states = window.drive, window.states(window.ego)
    keyframes = drive.keyframes[window.frames]
    return Record(
        **window.key,
        dataset=drive.dataset,
        synthetic=drive.synthetic,
        log_id=drive.log_id,
        location=drive.location,
        split=drive.split,
        frame_index=window.index,
        frame_token=keyframes[NOW].token,
        timestamp_ns=keyframes[NOW].timestamp_ns,
        nav_command=_nav_command(window),
        ego_speed_mps=known(window.ego[NOW, -1]),
        history=states[:NOW],
        future=states[NOW + 1 :],
        route=[Point(x_m=x, y_m=y) for x, y in window.route_m.tolist()],
        calibration=window.cameras[NOW],
        past_calibration=[
            PastCamera(slot=slot, **dict(camera))
            for slot, cameras in zip(SLOTS[:NOW], window.cameras, strict=False)
            for camera in cameras
        ],
        images=[
            ImageRef(slot=slot, camera=shot.camera, path=shot.path)
            for slot, keyframe in zip(SLOTS, keyframes, strict=False)
            for shot in keyframe.shots
        ],
        raw_files=drive.raw_files,
    )


def _nav_command(window: Window) -> str:
    """By the direction of travel over the future's last second."""
    ahead_m, left_m = window.ego[-1, :2] - window.ego[-3, :2]
    bearing_rad = math.atan2(left_m, ahead_m)
    if math.hypot(ahead_m, left_m) < STANDING_M or abs(bearing_rad) <= STRAIGHT_RAD:
        return "GO STRAIGHT"
    return "TURN LEFT" if bearing_rad > 0 else "TURN RIGHT"
