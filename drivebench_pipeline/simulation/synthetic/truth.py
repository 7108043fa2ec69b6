"""True causes, found by driving again without each road user and without each pair."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from drivebench_pipeline.simulation.synthetic.controller import Controller, Hazard, Run

CAUSE_THRESHOLD_M = 1.0
"""A cause is something whose removal moves the ego at least this far at some time up to T=+4 s."""
SIGNAL = "signal"

Status = Literal["active_sustaining", "active_triggering"]


@dataclass(frozen=True)
class TrueCause:
    status: Status
    """Sustaining if removing it at T=0 is enough, triggering if it has to go at T=−1.5 s."""
    effect_m: float
    redundant_with: tuple[str, ...] = ()
    """Track ids of causes that have to go too before the ego moves."""


@dataclass(frozen=True)
class SampleTruth:
    keyframe: int
    causes: dict[str, TrueCause]
    """By track id, whether or not the cause is near enough to be one of the sample's agents."""
    held_by_signal: bool
    """Whether a red light, which no annotation shows, is a cause."""


def true_causes(
    driver: Controller, run: Run, hazards: Mapping[str, Hazard], ticks: tuple[int, int, int]
) -> dict[str, TrueCause]:
    """The causes among `hazards`, given the ticks of T=−1.5, 0 and +4 s."""
    past, now, end = ticks
    suspects = [name for name, hazard in hazards.items() if any(hazard.in_the_way[past:end])]

    def effect_m(removed: Collection[str], from_tick: int) -> float:
        rerun = driver.redrive(run, from_tick, [hazards[name] for name in suspects if name not in removed])
        return max(abs(rerun.along_m[tick] - run.along_m[tick]) for tick in range(from_tick, end + 1))

    causes: dict[str, TrueCause] = {}
    removals: dict[Status, int] = {"active_sustaining": now, "active_triggering": past}
    for status, from_tick in removals.items():
        alone_m = {name: effect_m({name}, from_tick) for name in suspects}
        for name, moved_m in alone_m.items():
            if moved_m >= CAUSE_THRESHOLD_M:
                causes.setdefault(name, TrueCause(status, moved_m))
        for first, second in combinations([n for n in suspects if alone_m[n] < CAUSE_THRESHOLD_M], 2):
            if (moved_m := effect_m({first, second}, from_tick)) >= CAUSE_THRESHOLD_M:
                causes.setdefault(first, TrueCause(status, moved_m, (second,)))
                causes.setdefault(second, TrueCause(status, moved_m, (first,)))
    return causes
