"""Drive many runs into one folder, as Bench2Drive's results and telemetry.

Telemetry has Drive My Way's fields too, and is in CARLA's frame, whose y axis is ours reversed.
"""

import contextlib
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, count, pairwise
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from drivebench_pipeline.closed_loop.rollouts import rollout, synthetic_drivers
from drivebench_pipeline.closed_loop.rollouts.interface import ActorState, Control, Course, Policy, Route
from drivebench_pipeline.closed_loop.rollouts.observations import Tick
from drivebench_pipeline.closed_loop.rollouts.rollout import Rollout, RolloutSettings, roll_out
from drivebench_pipeline.closed_loop.routes.result_files import new_shard
from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import csv_text, is_clutter
from drivebench_pipeline.files.names import as_run_word
from drivebench_pipeline.storage.output_folder import FileGroup, OutputFolder

_ARCHIVE = ".replaced"
"""Hidden, so that no reader takes what it holds for the folder's own runs."""
_LOGGED_EVERY = 5
"""PDD keeps every fifth tick. Other actors are listed only on those, which keeps files small."""
_HALF_HEIGHT_M = 0.75
SUITE = "suite.csv"
_SEEDS = 2**32
_ROUTES_REMEDY = "Choose another --name, or delete the folder to start again."


class RolloutFolder(OutputFolder):
    """A folder of runs. Each run is a group with notes; the suite and the profiles have none.

    Runs can take hours, and a typo is enough to outdate them. So those that one command replaces move to a
    numbered `archive`, which is a source in its own right.
    """

    command, ledger_name = "simulate", ".simulate.jsonl"
    remedy = "Move it away, or choose another --name."

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        places = (root / _ARCHIVE / str(number) for number in count(1))
        self.archive = next(place for place in places if not place.exists())
        self.n_archived = 0

    def retire(self, name: str) -> None:
        """Move a run to the archive. One that crashed, or was only half written, is deleted."""
        run = self.groups[name]
        self.check_free(*run.files)
        if self.is_current(name, run.made_from) and not run.notes.get("error"):
            if not self.n_archived:
                self._archive_suite_and_profiles()
            for file in run.files:
                (self.root / file).rename(self._place_in_archive(file))
            self.n_archived += 1
        for file in reversed(run.files):
            self.delete(file)
        self._note(FileGroup(name=name))

    def _archive_suite_and_profiles(self) -> None:
        for file in (file for group in self.groups.values() if not group.notes for file in group.files):
            if (self.root / file).is_file():
                shutil.copyfile(self.root / file, self._place_in_archive(file))

    def _place_in_archive(self, file: str) -> Path:
        (self.archive / file).parent.mkdir(parents=True, exist_ok=True)
        return self.archive / file

    def _is_absent(self, file: str) -> bool:
        """A power cut can leave a file empty."""
        return super()._is_absent(file) or not (self.root / file).stat().st_size


@contextlib.contextmanager
def open_rollout_folder(root: Path) -> Iterator[RolloutFolder]:
    """Open a new or empty folder, or one that `simulate` made, for one command at a time."""
    ledger = root / RolloutFolder.ledger_name
    is_empty = not root.exists() or (root.is_dir() and all(map(is_clutter, root.iterdir())))
    if not is_empty and not ledger.is_file():
        problem = "holds files that `drivebench simulate` did not write"
        raise InputError(root, problem, "Choose another --name or --out.")
    root.mkdir(parents=True, exist_ok=True)
    ledger.open("ab").close()
    try:
        lock = FileLock(f"{ledger}.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(root, "is being written by another command", "Wait for it to finish.") from None
    with lock:
        yield RolloutFolder(root)


def telemetry_of(course: Course, moments: Sequence[Tick], every: int = 1) -> dict[str, Any]:
    """Make a run's `metric_info.json`, with every so many ticks."""
    changes = accumulate((one.lane != other.lane for one, other in pairwise(moments)), initial=0)
    return {
        str(tick.step): _telemetry_tick(course, tick) | {"lane_change_count": int(n_changes)}
        for tick, n_changes in zip(moments, changes, strict=True)
        if tick.step % every == 0
    }


@dataclass(frozen=True)
class PlannedRollout:
    """One run to drive, and the files to write of it."""

    route: Route
    briefing: Mapping[str, Any]
    policy: Callable[[], Policy]
    labels: Mapping[str, Any]
    """What its record says of it, such as `style` and `trial`. No two runs of a route have the same."""
    files: Mapping[str, Callable[[Rollout, dict[str, Any]], object]]
    """By path, the JSON to make of the rollout and its record."""

    @property
    def name(self) -> str:
        return next(iter(self.files))


@dataclass
class CampaignResult:
    """What one command's runs came to."""

    records: list[dict[str, Any]] = field(default_factory=list)
    """A digest of each run's record, whether it was driven now or earlier."""
    n_driven: int = 0


def result_run(
    route: Route, briefing: Mapping[str, Any], policy: Callable[[], Policy], /, **labels: Any
) -> PlannedRollout:
    """Plan a run that is written as Bench2Drive does, a file to a route."""
    labels = {name: value for name, value in labels.items() if value is not None}
    condition = {name: value for name, value in labels.items() if name not in ("policy", "trial")}
    words = [
        f"rep{labels['trial']}",
        *map(str, condition.values()),
        fingerprint(route.route_id, condition)[:6],
    ]
    save_name = "_".join(["RouteScenario", *map(as_run_word, [route.route_id, *words])])
    files = {
        f"{save_name}/metric/{TELEMETRY_NAME}": lambda run, _: telemetry_of(run.course, run.moments),
        f"{save_name}/result.json": lambda _, record: new_shard([record]),
    }
    return PlannedRollout(route, briefing, policy, labels | {"save_name": save_name}, files)


def log_run(route: Route, person: synthetic_drivers.Person, seed: int) -> PlannedRollout:
    """Plan a run to be written as the Personalized Driving Dataset does, with the route for its scenario."""
    folder, every = f"{person.name}/data/{route.route_id}/metric", _LOGGED_EVERY
    files = {
        f"{folder}/{TELEMETRY_NAME}": lambda run, _: telemetry_of(run.course, run.moments, every),
        f"{folder}/metrics.json": lambda run, _: _controls_of(run.controls),
    }
    policy = partial(synthetic_drivers.Human, person, stable_int(seed, person.name, route.route_id))
    return PlannedRollout(route, {}, policy, {"target_driver": person.name}, files)


def policy_seed(seed: int, route: Route, trial: int) -> int:
    """Return a trial's seed. Styles and drivers share it, so that they can be compared in pairs."""
    return stable_int(seed, route.route_id, trial) % _SEEDS


def suite_of(routes: Sequence[Route]) -> bytes:
    """Make the `suite.csv` of these routes."""
    rows = [(route.route_id, route.town, route.scenario_type) for route in routes]
    return csv_text(("route_id", "town", "scenario_type"), rows).encode()


def drive_all(
    folder: RolloutFolder,
    runs: Sequence[PlannedRollout],
    beside: Mapping[str, bytes],
    identity: object,
    settings: RolloutSettings,
    *,
    retry_failed: bool,
    on_progress: Callable[[str, int, int], None],
) -> CampaignResult:
    """Drive the runs that the folder lacks, or that would now come out otherwise.

    Earlier runs under other labels stay, unless the policy, the rules or their route has changed.
    """
    setups = {
        run.route.route_id: fingerprint(rollout.VERSION, identity, settings, run.route.made_from)
        for run in runs
    }
    earlier = {name: group.notes for name, group in folder.groups.items() if group.notes}
    if left_out := sorted({notes["route"] for notes in earlier.values()} - setups.keys()):
        problem = f"holds runs of routes that this command leaves out: {first_few(left_out, 1)}"
        raise InputError(folder.root, problem, _ROUTES_REMEDY)

    def made_from(run: PlannedRollout) -> str:
        return fingerprint(setups[run.route.route_id], run.briefing, run.labels)

    def is_done(run: PlannedRollout) -> bool:
        return folder.is_current(run.name, made_from(run)) and not (
            retry_failed and earlier[run.name]["error"]
        )

    due = [run for run in runs if not is_done(run)]
    # All that is outdated goes first, so that an interruption leaves gaps and never a mix of two policies.
    outdated = {name for name, notes in earlier.items() if notes["setup"] != setups[notes["route"]]}
    outdated |= {run.name for run in due} & earlier.keys()
    folder.check_free(*beside, *(file for run in due for file in run.files))
    folder.check_free(*(file for name in outdated for file in folder.groups[name].files))
    for name in outdated:
        folder.retire(name)
    for name, data in beside.items():
        folder.write(name, {name: data})
    for done, run in enumerate(due):
        on_progress("Driving", done, len(due))
        driven = roll_out(run.route, run.policy(), run.briefing, settings)
        record = driven.record(**run.labels)
        folder.write(
            run.name,
            {path: orjson.dumps(content(driven, record)) for path, content in run.files.items()},
            made_from(run),
            setup=setups[run.route.route_id],
            route=run.route.route_id,
            status=record["status"],
            error=driven.error,
            **{name: run.labels.get(name) for name in ("style", "target_driver", "trial")},
        )
    return CampaignResult([folder.groups[run.name].notes for run in runs], len(due))


def _controls_of(controls: Sequence[Control]) -> dict[str, Any]:
    """Make PDD's `metrics.json`."""
    fixed = {"gear": 1, "hand_brake": False, "reverse": False}
    rounded = (dict(zip(Control._fields, _rounded(*control), strict=True)) for control in controls)
    return {"records": [{"control": {"step": step} | pedals | fixed} for step, pedals in enumerate(rounded)]}


def _telemetry_tick(course: Course, tick: Tick) -> dict[str, Any]:
    ego, forward_mps2 = tick.ego, tick.acceleration_mps2
    cos, sin = math.cos(ego.yaw_rad), -math.sin(ego.yaw_rad)
    right_mps2 = -ego.speed_mps * tick.yaw_rate_rps
    fields = {
        "acceleration": _rounded(
            forward_mps2 * cos - right_mps2 * sin, forward_mps2 * sin + right_mps2 * cos, 0
        ),
        "angular_velocity": _rounded(0, 0, -math.degrees(tick.yaw_rate_rps)),
        "forward_vector": _rounded(cos, sin, 0),
        "right_vector": _rounded(-sin, cos, 0),
        "location": _rounded(ego.x_m, -ego.y_m, 0),
        "rotation": _rounded(0, 0, _yaw_deg(ego.yaw_rad)),
        "velocity": _rounded(ego.speed_mps * cos, ego.speed_mps * sin, 0),
        "speed": round(ego.speed_mps, 4),
        "speed_limit": round(course.speed_limit_mps * 3.6, 4),
        "bounding_box_extent": [ego.length_m / 2, ego.width_m / 2, _HALF_HEIGHT_M],
        "lane_info": {
            "lane_id": tick.lane - course.lanes_left - 1,
            "lane_type": "Driving",
            "lane_width": course.lane_width_m,
            "is_junction": False,
        },
        "distance_to_front_vehicle": -1 if tick.headway_m is None else round(tick.headway_m, 4),
    }
    if tick.step % _LOGGED_EVERY == 0:
        fields["other_vehicles"] = [_other(actor) for actor in tick.actors if actor.is_vehicle]
        fields["walkers"] = [_other(actor) for actor in tick.actors if actor.kind == "pedestrian"]
    return fields


def _other(actor: ActorState) -> dict[str, Any]:
    return {
        "id": actor.id,
        "type": actor.kind,
        "location": [round(actor.x_m, 2), round(-actor.y_m, 2), 0],
        "rotation": [0, 0, round(_yaw_deg(actor.yaw_rad), 1)],
        "extent": [round(actor.length_m / 2, 2), round(actor.width_m / 2, 2), _HALF_HEIGHT_M],
        "speed": round(math.hypot(actor.vx_mps, actor.vy_mps), 2),
    }


def _yaw_deg(yaw_rad: float) -> float:
    return -math.degrees(math.remainder(yaw_rad, math.tau))


def _rounded(first: float, second: float, third: float) -> list[float]:
    return [round(first, 4), round(second, 4), round(third, 4)]
