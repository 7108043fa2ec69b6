"""Cut a drive into samples."""

import math
from collections.abc import Sequence
from itertools import groupby

from drivebench_pipeline.domain.records import FUTURE_TIMES_S, SLOTS, STEP_S, Sample
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.logs import Filters, LogEntry
from drivebench_pipeline.sources.logs.agents import SampleTracks
from drivebench_pipeline.sources.logs.drive import Drive
from drivebench_pipeline.sources.logs.source import Moment, unreleased_id
from drivebench_pipeline.sources.logs.window import (
    FUTURE,
    HISTORY,
    NOW,
    TIMES_S,
    Fields,
    Window,
    is_whole,
    known,
)

RELEASED_STEP = 8
STRAIGHT_RAD = 0.15
STANDING_M = 0.1


def sample_id(keyframe: int) -> str:
    """Names a keyframe whatever the step: CausalDriveBench's own number, then the keyframes past it."""
    number, past = divmod(keyframe - NOW, RELEASED_STEP)
    return f"SAMPLED_{number}_{past}" if past else f"SAMPLED_{number}"


def sampled(drive: Drive, entry: LogEntry, released: Sequence[Moment]) -> Scene:
    """The samples that an entry asks for, less those that the release which it extends has."""
    frames, warnings = len(drive.keyframes), list(drive.warnings)
    usable = {
        drive.keyframes[index].number: index
        for index in range(NOW, frames - len(FUTURE_TIMES_S))
        if is_whole(drive, index - NOW, index + len(FUTURE_TIMES_S))
    }
    if lacking := frames and drive.keyframes[-1].number + 1 - frames:
        warnings.append(
            f"The log has gaps, where {lacking} of its keyframes are missing. No sample spans one."
        )
    numbers = _chosen(list(usable), entry) if drive.pictured is None else _pictured(drive, usable, entry)
    if frames < len(TIMES_S):
        warnings.append(
            f"It gives no sample, because it has {frames} keyframes and a sample needs {len(TIMES_S)}."
        )
    elif drive.pictured is not None:
        warnings.append(
            f"Only {len(drive.pictured)} of its {frames} keyframes have camera frames, as in navtrain. It "
            f"gives {len(numbers)} samples, all with their camera frames."
        )
    elif not numbers:
        warnings.append(
            f"It gives no sample, because no moment chosen by `step` has the {len(TIMES_S)} keyframes in a "
            "row that a sample needs."
        )
    ids = {usable[number]: unreleased_id(_moment(drive, usable[number]), released) for number in numbers}
    windows = [Window(drive, index, name) for index, name in ids.items() if name]
    if unseen := sum(not any(k.shots for k in drive.keyframes[w.index - NOW : w.index + 1]) for w in windows):
        warnings.append(
            f"No camera is recorded for {unseen} of its {len(windows)} samples, so they have no agents and "
            "no questions about road users. Give each keyframe its cameras, with or without images."
        )
    problems = [Problem(item=drive.scene_id, severity="warning", message=message) for message in warnings]
    problems += [problem for window in windows if (problem := _timing_problem(window))]
    return Scene(drive.scene_id, [_sample(window, entry.filters) for window in windows], problems)


def _chosen(usable: list[int], entry: LogEntry) -> list[int]:
    """Every `step`th keyframe, or a number of them spread evenly over the usable ones."""
    if (count := entry.samples_per_scene) is None:
        return [number for number in usable if (number - NOW) % (entry.step or RELEASED_STEP) == 0]
    if count >= len(usable):
        return usable
    return [usable[len(usable) * place // (count + 1)] for place in range(1, count + 1)]


def _pictured(drive: Drive, usable: dict[int, int], entry: LogEntry) -> list[int]:
    """As `_chosen`, among the keyframes with frames for all four slots: the first of them in each step."""
    pictured, step = drive.pictured or frozenset(), entry.step or RELEASED_STEP
    numbers = [n for n, index in usable.items() if pictured.issuperset(range(index - NOW, index + 1))]
    if entry.samples_per_scene:
        return _chosen(numbers, entry)
    return [next(group) for _, group in groupby(numbers, lambda number: (number - NOW) // step)]


def _moment(drive: Drive, index: int) -> Moment:
    frame = drive.keyframes[index]
    return Moment(
        drive.scene_id, sample_id(frame.number), drive.log_id, frame.timestamp_ns, frame.token, index
    )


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


def _sample(window: Window, filters: Filters) -> Sample:
    tracks, road_map = SampleTracks(window, filters), window.drive.map
    fields = {"record": _record(window), "agents": tracks.agents(), "background": tracks.background()}
    return Sample.model_validate(fields | (road_map.around(window) if road_map else {}))


def _record(window: Window) -> Fields:
    drive, (states,) = window.drive, window.states(window.ego[None])
    keyframes = drive.keyframes[window.frames]
    calibrated = [
        [camera for camera, shot in zip(cameras, keyframe.shots, strict=True) if shot.is_calibrated]
        for cameras, keyframe in zip(window.cameras, keyframes, strict=False)
    ]
    return dict(
        window.key,
        dataset=drive.dataset,
        synthetic=drive.synthetic,
        log_id=drive.log_id,
        location=drive.location,
        split=drive.split,
        frame_index=window.index,
        frame_token=keyframes[NOW].token,
        timestamp_ns=keyframes[NOW].timestamp_ns,
        nav_command=keyframes[NOW].turn or _nav_command(window),
        ego_speed_mps=known(window.ego[NOW, -1]),
        history=states[HISTORY],
        future=states[FUTURE],
        route=[{"x_m": x, "y_m": y} for x, y in window.route_m.tolist()],
        signals=window.signals(),
        calibration=calibrated[NOW],
        past_calibration=[camera for cameras in calibrated[HISTORY] for camera in cameras],
        ground_z_m=drive.ground_z_m,
        images=[
            {"slot": slot, "camera": shot.camera, "path": shot.path}
            for slot, keyframe in zip(SLOTS, keyframes, strict=False)
            for shot in keyframe.shots
            if shot.path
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
