"""A campaign's recording: the scores and tracks of its runs, which are all that a replay needs.

`campaign.json` holds the last audit's settings, `runs.jsonl` a line for every run that was ever driven, and
`playback/` the tracks of clean and failed runs at 4 Hz.
"""

import math
import os
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from drivebench_pipeline.audits.routes.campaigns import FORMAT, CampaignPlan, DrivenRun, PlannedRun
from drivebench_pipeline.closed_loop.rollouts.interface import ActorState, Ego
from drivebench_pipeline.closed_loop.rollouts.rollout import Rollout
from drivebench_pipeline.closed_loop.telemetry import Telemetry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, json_lines, read_json, read_text
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.files.tables import number
from drivebench_pipeline.project import Context
from drivebench_pipeline.storage.cache import file_digest
from drivebench_pipeline.storage.durable import write_whole

Playback = dict[str, Any]
"""A run's tracks at 4 Hz in a right-handed frame, small enough to keep and to put in a report.

A frame is `[t_s, speed_mps, ego, others]`. A box is `[x_m, y_m, yaw_rad, length_m, width_m]`, and each of
the others adds its id and whether the fault hid it.
"""
_EVERY = 5
_RANGE_M = 45.0
_ROAD_SPACING_M = 4.0
_CAR_M = (4.9, 2.1)


PLAN_NAME, RUNS_NAME = "campaign.json", "runs.jsonl"
_COPY_AGAIN = "Copy the recording's whole folder again."


class Recording:
    """A campaign's folder. Runs are only ever added."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.plan_path, self.runs_path = as_on_disk(root / PLAN_NAME), as_on_disk(root / RUNS_NAME)
        self.damaged_lines: list[int] = []

    def digest(self) -> str:
        """Hash its plan and runs."""
        paths = self.plan_path, self.runs_path
        return fingerprint([path.is_file() and file_digest(path) for path in paths])

    def plan(self) -> CampaignPlan:
        """Read its plan, or raise `InputError`."""
        if not self.plan_path.is_file():
            remedy = "Give a folder that `drivebench audit` wrote."
            raise InputError(self.root, f"holds no {PLAN_NAME}", remedy)
        content = read_json(self.plan_path)
        if isinstance(content, dict) and number(content.get("format", FORMAT)) != FORMAT:
            raise InputError(self.plan_path, "is in another format", "Upgrade drivebench.")
        try:
            return CampaignPlan.model_validate(content)
        except ValidationError as failure:
            error = failure.errors()[0]
            place = ".".join(map(str, error["loc"])) or "top"
            raise InputError(f"{self.plan_path} ({place})", error["msg"], _COPY_AGAIN) from None

    @cached_property
    def runs(self) -> dict[str, DrivenRun]:
        """Its runs by id. Of one that was tried again, the last line counts."""
        found = {}
        text = read_text(self.runs_path) if self.runs_path.exists() else ""
        for line, values in json_lines(text):
            try:
                found[values["run_id"]] = DrivenRun.model_validate(values["result"])
            except (ValueError, LookupError, TypeError):
                self.damaged_lines.append(line)
        return found

    def start(self, plan: CampaignPlan) -> None:
        """Write the plan, and get ready to add runs."""
        self._write(self.plan_path, plan.model_dump_json(indent=1).encode() + b"\n")
        if self.runs_path.exists():
            # A line that a kill cut short must not swallow the next, nor an editor's encoding garble it.
            self._write(self.runs_path, (read_text(self.runs_path).rstrip("\n") + "\n").encode())

    def add(self, planned: PlannedRun, driven: DrivenRun, playback: Playback | None = None) -> DrivenRun:
        """Store a run durably. Tracks are kept only where they could show a catch, and equal ones once."""
        if playback and (driven.outcome == "failed" or planned.fault is None):
            digest = fingerprint(playback)
            self._write(self.playback_path(digest), orjson.dumps(playback))
            driven = driven.model_copy(update={"playback": digest})
        line = {
            "run_id": planned.run_id,
            "route_id": planned.route_id,
            "fault": planned.fault and planned.fault.family,
            "strength": planned.fault and planned.fault.strength,
            "trial": planned.trial,
            "result": driven.model_dump(exclude_none=True),
        }
        self.runs[planned.run_id] = driven
        with self.runs_path.open("ab") as file:
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            file.flush()
            os.fsync(file.fileno())
        return driven

    def playback_path(self, digest: str) -> Path:
        """Where the tracks with this hash are."""
        return self.root / "playback" / f"{digest}.json"

    def _write(self, path: Path, data: bytes) -> None:
        if not (path.is_file() and path.read_bytes() == data):
            write_whole(path, data)


def folder_of(project: Context, name: str) -> str:
    """Return the folder of an audit's recording, from the project's."""
    usual = f"audits/{escape_partition_value(name).replace('..', '%2E%2E')}"
    return project.config.audits[name].recording or usual


def read_playback(path: Path) -> Playback:
    """Read a run's tracks. The file is named after its content, so damage shows."""
    content: Playback = read_json(path)
    try:
        is_whole = fingerprint(content) == path.stem
    except TypeError:
        is_whole = False
    if not is_whole:
        raise InputError(path, "has been changed", _COPY_AGAIN)
    return content


def of_rollout(run: Rollout, hidden: Mapping[int, Collection[int]]) -> Playback:
    """Take the tracks of a rollout. `hidden` holds ids by step, for those at which the policy was asked."""
    frames, course, unseen = [], run.course, hidden.get(0, ())
    for moment in run.moments:
        unseen = hidden.get(moment.step, unseen)
        if moment.step % _EVERY == 0 or moment is run.moments[-1]:
            near = (a for a in moment.actors if math.dist(a[2:4], moment.ego[:2]) <= _RANGE_M)
            others = [[*_box(actor), actor.id, int(actor.id in unseen)] for actor in near]
            frames.append([moment.t_s, round(float(moment.ego.speed_mps), 1), _box(moment.ego), others])
    points = course.path.point(np.arange(-_RANGE_M / 2, course.finish_m + _RANGE_M, _ROAD_SPACING_M))
    lanes = list(range(-course.lanes_right, course.lanes_left + 1))
    road = {"road": points.round(2).tolist(), "lanes": lanes, "lane_width_m": float(course.lane_width_m)}
    return {"frames": frames} | road


def of_telemetry(telemetry: Telemetry) -> Playback | None:
    """Take the tracks from telemetry, with the other actors that it lists. None without locations."""
    frames, due = [], -math.inf
    columns = telemetry.steps, telemetry.vectors("location"), telemetry.forward, telemetry.speed_mps
    for index, (step, place, forward, speed) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        if (step >= due or index == len(telemetry) - 1) and math.isfinite(place[0] + place[1]):
            tick, due = telemetry.ticks[index], step + _EVERY
            ego = [round(v, 2) for v in (place[0], -place[1], -math.atan2(forward[1], forward[0]), *_CAR_M)]
            lists = [tick[name] for name in ("other_vehicles", "walkers") if isinstance(tick.get(name), list)]
            others = list(filter(None, (_logged(other) for listed in lists for other in listed)))
            t_s = round(float(telemetry.times_s[index] - telemetry.times_s[0]), 2)
            frames.append([t_s, round(speed, 1) if math.isfinite(speed) else 0, ego, others])
    return {"frames": frames} if frames else None


def _box(body: ActorState | Ego) -> list[float]:
    return [round(float(v), 2) for v in (body.x_m, body.y_m, body.yaw_rad, body.length_m, body.width_m)]


def _logged(other: Any) -> list[Any] | None:
    try:
        (x_m, y_m), (length_m, width_m) = other["location"][:2], (2 * half for half in other["extent"][:2])
        yaw_rad = math.radians(other["rotation"][2])
        box = [round(float(v), 2) for v in (x_m, -y_m, -yaw_rad, length_m, width_m)]
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return [*box, str(other.get("id")), 0] if math.isfinite(sum(box)) else None
