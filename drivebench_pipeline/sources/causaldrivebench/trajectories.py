"""A question's alternate trajectory, in the frame that the release states."""

import re
from typing import Any

from drivebench_pipeline.domain.graphs import RELEASE
from drivebench_pipeline.domain.questions import (
    CfTrajectory,
    CheckResult,
    Frame,
    Intervention,
    Question,
    Waypoint,
)
from drivebench_pipeline.domain.records import HISTORY_TIMES_S
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.sources.causaldrivebench.values import (
    Notes,
    loose_row,
    objects,
    reason,
    text,
    unpacked,
)

_FRAMES: dict[Frame, str] = {"T=0": r"(t=?)?[+-]?0(\.0+)?s?|tp0p0", "T=-1.5": r"(t=?)?-1\.50*s?|tm1p5"}
_WAYPOINT_KEYS = {"t": "t_s", "x": "x_m", "y": "y_m", "heading": "heading_rad", "speed": "speed_mps"}


def read_rung(value: Any) -> int | None:
    if (written := text(value)) is None:
        return None
    if match := re.fullmatch(r"(?:r|rung)?[ _]?([0-3])(?:\.0+)?", written, re.IGNORECASE):
        return int(match[1])
    raise ValueError(f"its `rung` is {written[:40]!r}, and not 0, 1, 2 or 3")


def read_trajectory(stated: Any, question: Question, notes: Notes) -> CfTrajectory | None:
    stated = unpacked(stated)
    if not text(stated) or stated == {}:
        return None
    try:
        if not isinstance(stated, dict):
            raise ValueError("it is not an object")
        waypoints, rung = _waypoints(stated), read_rung(stated.get("rung"))
        frame = _frame(stated.get("frame"), notes)
        waypoints = _from_origin(waypoints, frame, notes)
        results = objects(stated.get("checks"), "checks")
        checks = [loose_row(CheckResult, result, passed=result.get("passed")) for result in results]
        own = stated.get("intervention")
        intervention = loose_row(Intervention, own) if isinstance(own, dict) else question.intervention
    except ValueError as error:
        notes.add("error", f"Its alternate trajectory is left out ({reason(error)}). Correct or remove it.")
        return None
    if frame != "T=0" and question.intervention and question.intervention.temporal_anchor == "t0":
        message = f"It intervenes at T=0, but its trajectory states the frame {frame}."
        notes.add("warning", f"{message} The stated frame is used.")
    return CfTrajectory(
        scene_id=question.scene_id,
        sample_id=question.sample_id,
        question_id=question.question_id,
        author=text(stated.get("author")) or RELEASE,
        rung=question.rung if rung is None else rung,
        intervention=intervention,
        frame=frame,
        waypoints=waypoints,
        checks=checks,
        checks_passed=all(result.passed is not False for result in checks) if checks else None,
    )


def _waypoints(stated: Json) -> list[Waypoint]:
    waypoints = [
        loose_row(Waypoint, {_WAYPOINT_KEYS.get(name, name): value for name, value in point.items()})
        for point in objects(stated.get("waypoints"), "waypoints")
    ]
    if len({point.t_s for point in waypoints}) < len(waypoints):
        raise ValueError("two waypoints have the same time")
    return sorted(waypoints, key=lambda point: point.t_s)


def _frame(value: Any, notes: Notes) -> Frame:
    if (written := text(value)) is None:
        notes.add("warning", "Its alternate trajectory states no frame. T=0 is assumed.")
        return "T=0"
    plain = written.lower().replace(" ", "").replace("−", "-")
    for frame, spellings in _FRAMES.items():
        if re.fullmatch(spellings, plain):
            return frame
    raise ValueError(f"its frame is not {' or '.join(_FRAMES)}")


def _from_origin(waypoints: list[Waypoint], frame: Frame, notes: Notes) -> list[Waypoint]:
    """A path that starts in the past may count its times from T=0. Ours count from the frame's origin."""
    if frame == "T=-1.5" and waypoints and waypoints[0].t_s < 0:
        notes.add("warning", "Its alternate trajectory counts time from T=0. It now counts from T=-1.5.")
        waypoints = [p.model_copy(update={"t_s": round(p.t_s - HISTORY_TIMES_S[0], 6)}) for p in waypoints]
    if not any(point.t_s > 0 for point in waypoints):
        raise ValueError("it has no waypoint after its start")
    return waypoints
