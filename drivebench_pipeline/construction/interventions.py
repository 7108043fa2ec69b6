"""Stored interventions as simulator runs. Questions and trajectories both run them here, so they agree."""

from collections.abc import Iterable

from drivebench_pipeline.domain.questions import ActionName, CheckResult, Frame, SimulatedAction
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation.actions import Action, Brake, Change, EnterPath, KeepOnly, Remove
from drivebench_pipeline.simulation.runs import Run, compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator

PATH_HORIZON_S = 4.0
"""How long a counterfactual trajectory lasts, from its frame's origin."""
MOST_SPREAD_M = 5.0
START_S: dict[Frame, float] = {"T=0": NOW_S, "T=-1.5": EARLIER_S}

_CHANGES: dict[ActionName, type[Change]] = {"enter_path": EnterPath, "brake": Brake}


class Trials:
    """One sample's simulator, which runs each action once."""

    def __init__(self, sample: Sample) -> None:
        self.simulator = Simulator(sample)
        self._runs: dict[str, Run] = {}

    def run(self, action: SimulatedAction) -> Run:
        self.run_together([action])
        return self._runs[action.model_dump_json()]

    def run_together(self, actions: Iterable[SimulatedAction]) -> None:
        """Much faster than asking for the runs one by one."""
        new = {key: action for action in actions if (key := action.model_dump_json()) not in self._runs}
        for frame, start_s in START_S.items():
            plans = {key: plan_of(action) for key, action in new.items() if action.frame == frame}
            runs = self.simulator.run_many(list(plans.values()), start_s=start_s)
            self._runs.update(zip(plans, runs, strict=True))

    def drivers_agree(self, action: SimulatedAction) -> CheckResult:
        """A path is no truth to score against if equally well fitted drivers take very different ones."""
        spread_m = self.run(action).spread_m(path_end_s(action))
        detail = f"the fitted drivers stray up to {spread_m:.1f} m from this path"
        return CheckResult(name="drivers_agree", passed=spread_m <= MOST_SPREAD_M, detail=detail)

    def changes_path(self, action: SimulatedAction) -> bool | None:
        """None where the drivers disagree on whether the path changes, or on what it becomes."""
        differs = compare(self.run(action), self.simulator.factual, path_end_s(action)).differs
        return None if differs and not self.drivers_agree(action).passed else differs


def plan_of(action: SimulatedAction) -> list[Action]:
    if action.name in _CHANGES:
        return [_CHANGES[action.name](label) for label in action.labels]
    return [KeepOnly(*action.labels) if action.name == "keep_only" else Remove(*action.labels)]


def path_end_s(action: SimulatedAction) -> float:
    """When the action's trajectory ends, counted from T=0."""
    return START_S[action.frame] + PATH_HORIZON_S
