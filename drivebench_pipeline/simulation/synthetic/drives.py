"""A whole drive, from a seed."""

import math
import random
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, STEP_S
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.simulation.synthetic.controller import (
    SIGNAL,
    Controller,
    ControllerRun,
    Hazard,
    SampleTruth,
    signal_hazard,
    true_causes,
    true_grant,
)
from drivebench_pipeline.simulation.synthetic.scenarios import (
    IN_SLOW_TRAFFIC,
    LINKED,
    MAPPED_SCENARIOS,
    SCENARIOS,
    SCRIPTS,
    bystanders,
)
from drivebench_pipeline.simulation.synthetic.world import (
    EGO_NOSE_M,
    TICK_S,
    Road,
    ScriptedActor,
    TrafficLight,
)

KEYFRAMES = 20
SAMPLE_KEYFRAMES = range(len(HISTORY_TIMES_S), KEYFRAMES - len(FUTURE_TIMES_S), 8)
"""Where the nuScenes reader puts T=0 at its default step."""
DEMO_DRIVES = 20
_CLEARANCE_M = 0.4
_NEAR_ORIGIN_M = 170.0
"""A raster map reaches to the world's origin, so a far-off road would make it huge."""


@dataclass(frozen=True, eq=False)
class SyntheticDrive:
    """One generated drive: its road, its actors, and how the controller drove among them."""

    seed: int
    scenario: str
    road: Road
    driver: Controller
    run: ControllerRun
    actors: dict[str, ScriptedActor]
    """By track id."""
    signal: TrafficLight | None
    keyframe_ticks: list[int]
    next_signal: TrafficLight | None = None

    @property
    def lights(self) -> list[TrafficLight]:
        return [light for light in (self.signal, self.next_signal) if light]

    @property
    def name(self) -> str:
        return f"synthetic-{self.seed:04d}-{self.scenario.replace('_', '-')}"

    @property
    def scene_id(self) -> str:
        """Its id in the lake."""
        return f"{'tracks' if self.scenario in MAPPED_SCENARIOS else 'nuscenes'}-{self.name}"

    @property
    def linked(self) -> set[str]:
        """The track ids of the two road users that the script links, if any."""
        return set(list(self.actors)[:2] if self.scenario in LINKED else [])

    @cached_property
    def truth(self) -> dict[str, SampleTruth]:
        """By sample id, at the reader's default step."""
        return {f"SAMPLED_{n}": self.truth_at(keyframe) for n, keyframe in enumerate(SAMPLE_KEYFRAMES)}

    def truth_at(self, keyframe: int) -> SampleTruth:
        """The true causes with this keyframe as T=0."""
        past, now, end = (
            self.keyframe_ticks[keyframe + offset]
            for offset in (-len(HISTORY_TIMES_S), 0, len(FUTURE_TIMES_S))
        )
        hazards = _hazards(self.driver, self.actors, self.signal)
        causes = true_causes(self.driver, self.run, hazards, (past, now, end))
        if not (self.signal and self.signal.is_logged):
            return SampleTruth(keyframe, causes, held_by_signal=causes.pop(SIGNAL, None) is not None)
        line_m = self.signal.stop_line_m
        if self.run.along_m[now] + EGO_NOSE_M > line_m:
            causes.pop(SIGNAL, None)
        elif not self.signal.is_red(now * TICK_S):
            grant = true_grant(self.driver, self.run, hazards.values(), line_m, (past, now, end))
            causes |= {SIGNAL: grant} if grant else {}
        return SampleTruth(keyframe, causes, held_by_signal=False)

    @cached_property
    def ego_poses(self) -> Floats:
        """World x, y and yaw at each keyframe."""
        run, road = self.run, self.road
        along_m, across_m, turned = np.array([run.along_m, run.across_m, run.turned_rad])[
            :, self.keyframe_ticks
        ]
        return np.column_stack([road.world_xy(along_m, across_m), road.heading_rad(along_m, turned)])

    @cached_property
    def actor_poses(self) -> Floats:
        """World x, y and yaw, by actor and keyframe."""
        poses = [
            np.column_stack(
                [self.road.world_xy(a.along_m, a.across_m), self.road.heading_rad(a.along_m, a.turned_rad)]
            )
            for a in self.actors.values()
        ]
        return np.array(poses)[:, self.keyframe_ticks]


def generate(seed: int, scenario: str | None = None) -> SyntheticDrive:
    """The drive for a seed. Without a scenario, consecutive seeds take the scenarios in turn."""
    scenario = scenario or SCENARIOS[seed % len(SCENARIOS)]
    if scenario not in SCRIPTS:
        raise InputError(f"scenario {scenario!r}", "is unknown", suggest(scenario, SCENARIOS))
    rng = random.Random(stable_int("drive", seed, scenario))
    driver = Controller.drawn(rng)
    if scenario in IN_SLOW_TRAFFIC:
        driver = replace(driver, cruise_mps=rng.uniform(4.5, 6.0))
    script = SCRIPTS[scenario](rng, _road(rng), driver, rng.choice(SAMPLE_KEYFRAMES) * STEP_S)

    def by_track_id(actors: list[ScriptedActor]) -> dict[str, ScriptedActor]:
        return {fingerprint("track", seed, scenario, n): actor for n, actor in enumerate(actors)}

    def drive_among(actors: list[ScriptedActor]) -> ControllerRun:
        return driver.drive(_hazards(driver, by_track_id(actors), script.signal).values())

    actors = list(script.actors)
    for bystander in bystanders(rng, script.road, np.array(drive_among(actors).along_m)):
        if not any(bystander.touches(other, _CLEARANCE_M) for other in actors):
            actors.append(bystander)
    # Real keyframes are 0.4 to 0.6 s apart.
    ticks = [1 + round(n * STEP_S / TICK_S) + rng.choice([-1, 0, 0, 0, 1]) for n in range(KEYFRAMES)]
    run = drive_among(actors)
    cast = by_track_id(actors)
    return SyntheticDrive(
        seed, scenario, script.road, driver, run, cast, script.signal, ticks, script.next_signal
    )


def demo_drives() -> list[SyntheticDrive]:
    """The drives that `drivebench demo` writes."""
    return [generate(seed) for seed in range(DEMO_DRIVES)]


def mapped_drives(seeds: range) -> list[SyntheticDrive]:
    """Drives with signals and swerves. Consecutive seeds take those scenarios in turn."""
    return [generate(seed, MAPPED_SCENARIOS[seed % len(MAPPED_SCENARIOS)]) for seed in seeds]


def _road(rng: random.Random) -> Road:
    x_m, y_m = (_NEAR_ORIGIN_M + rng.uniform(300, 2000) % 10 for _ in "xy")
    return Road(
        origin_xy=(x_m, y_m),
        yaw_rad=rng.uniform(-math.pi, math.pi),
        curvature_per_m=rng.choice([0, 0, -1, 1]) / rng.uniform(150, 500),
        drives_on_right=rng.random() < 0.5,
        lanes=rng.choice([1, 1, 2]),
        has_parking=rng.random() < 0.6,
    )


def _hazards(
    driver: Controller, actors: dict[str, ScriptedActor], signal: TrafficLight | None
) -> dict[str, Hazard]:
    hazards = {track_id: driver.hazard(actor) for track_id, actor in actors.items()}
    return hazards | ({SIGNAL: signal_hazard(signal)} if signal else {})
