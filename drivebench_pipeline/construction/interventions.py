"""Stored interventions as simulator runs. Questions and trajectories both run them here, so they agree."""

from collections.abc import Iterable, Sequence
from copy import copy

from drivebench_pipeline.domain.graphs import SIMULATOR, Graph
from drivebench_pipeline.domain.questions import (
    ActionName,
    CfTrajectory,
    CheckResult,
    Frame,
    Question,
    SimulatedAction,
)
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation import actions
from drivebench_pipeline.simulation.actions import Action, MotionChange
from drivebench_pipeline.simulation.checks import check
from drivebench_pipeline.simulation.runs import Direction, Effect, SimulatedRun, compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator
from drivebench_pipeline.simulation.verdicts import knock_on

PATH_HORIZON_S = 4.0
"""How long a counterfactual trajectory lasts, from its frame's origin."""
MOST_SPREAD_M = 5.0
START_S: dict[Frame, float] = {"T=0": NOW_S, "T=-1.5": EARLIER_S}
ANCHORS: dict[Frame, str] = {"T=0": "t0", "T=-1.5": "observation_window"}
"""CausalDriveBench's `temporal_anchor`."""

_BARRING = ("INHIBITS_PROCEED", "CONSTRAINS_LONGITUDINAL")
_CHANGES: dict[ActionName, type[MotionChange]] = {
    "enter_path": actions.EnterPath,
    "edge_in": actions.EdgeIn,
    "brake": actions.Brake,
    "freeze": actions.Freeze,
    "keep_speed": actions.KeepSpeed,
    "speed_up": actions.SpeedUp,
}


class Trials:
    """Runs one sample's stored actions, each once. A graph adds its active nodes' stop lines."""

    def __init__(self, sample: Sample, graph: Graph | None = None) -> None:
        self.simulator = Simulator(sample, _stop_lines(sample, graph) if graph else None)
        self._plans: dict[str, list[Action] | None] = {}
        self._runs: dict[str, SimulatedRun] = {}

    def carried_on(self) -> "Trials":
        """The same, with the other road users carrying on from T=0 as their past suggests."""
        other = copy(self)
        other.simulator, other._plans, other._runs = self.simulator.carried_on(), {}, {}
        return other

    def plan(self, action: SimulatedAction) -> list[Action] | None:
        """The simulator's actions for a stored one. None if its effect down a chain is unknown."""
        if (key := action.model_dump_json()) not in self._plans:
            is_passed_on = action.passes_on or action.name == "let_by"
            start_s = START_S[action.frame]
            freed = knock_on(self.simulator, *action.labels, start_s=start_s) if is_passed_on else []
            self._plans[key] = None if freed is None else [*_own_plan(action), *freed]
        return self._plans[key]

    def freed(self, action: SimulatedAction) -> dict[str, float]:
        """The vehicles that drive on, and how much further each gets."""
        return {a.label: max(a.gains_m) for a in self.plan(action) or [] if isinstance(a, actions.DriveOn)}

    def run(self, action: SimulatedAction) -> SimulatedRun:
        """The action's run. Raises ValueError if it has no plan."""
        if self.plan(action) is None:
            raise ValueError(f"the log cannot tell how others would drive without {', '.join(action.labels)}")
        self.run_together([action])
        return self._runs[action.model_dump_json()]

    def run_together(self, wanted: Iterable[SimulatedAction]) -> None:
        """Run these actions in one batch, which is much faster than one by one."""
        new = {key: action for action in wanted if (key := action.model_dump_json()) not in self._runs}
        for frame, start_s in START_S.items():
            plans = {k: p for k, a in new.items() if a.frame == frame and (p := self.plan(a)) is not None}
            runs = self.simulator.run_many(list(plans.values()), start_s=start_s)
            self._runs.update(zip(plans, runs, strict=True))

    def change(self, action: SimulatedAction, baseline: SimulatedAction | None = None) -> Direction:
        """What the action does to the ego, against another action or the log."""
        if self.plan(action) is None or (baseline and self.plan(baseline) is None):
            return "uncertain"
        return self._compared(action, baseline).change

    def effect_m(self, action: SimulatedAction, baseline: SimulatedAction | None = None) -> float:
        """How far the action moves the ego, against another action or the log."""
        return self._compared(action, baseline).effect_m

    def _compared(self, action: SimulatedAction, baseline: SimulatedAction | None) -> Effect:
        self.run_together(filter(None, [action, baseline]))
        return compare(self.run(action), self.run(baseline) if baseline else self.simulator.factual)

    def drivers_agree(self, action: SimulatedAction) -> CheckResult:
        """Check that equally well fitted drivers take much the same path."""
        spread_m = self.run(action).spread_m(_path_end_s(action))
        detail = f"the fitted drivers stray up to {spread_m:.1f} m from this path"
        return CheckResult(name="drivers_agree", passed=spread_m <= MOST_SPREAD_M, detail=detail)

    def changes_path(self, action: SimulatedAction) -> bool | None:
        """Whether the action changes the path. None if the drivers disagree on that, or on the path."""
        run, until_s = self.run(action), _path_end_s(action)
        both = {compare(run, self.simulator.factual, until_s).differs, run.steers(until_s)}
        differs = True if True in both else None if None in both else False
        return None if differs and not self.drivers_agree(action).passed else differs

    def checks(self, action: SimulatedAction) -> list[CheckResult]:
        """Every check of the action's trajectory."""
        return [*check(self.simulator, self.run(action), _path_end_s(action)), self.drivers_agree(action)]


def has_trajectory(question: Question) -> bool:
    """Whether its change alters the ego's path, or it is the twin of one whose change does."""
    changes = question.intervention.trajectory_changes if question.intervention else None
    return changes is not None and (changes or bool(question.marks))


def simulated_path(trials: Trials, question: Question) -> CfTrajectory:
    """The ego's path under a question's `simulated` action, whether or not it passes the checks."""
    change = question.intervention
    assert change
    assert change.simulated
    run, checks = trials.run(change.simulated), trials.checks(change.simulated)
    return CfTrajectory(
        scene_id=trials.simulator.sample.record.scene_id,
        sample_id=trials.simulator.sample.record.sample_id,
        question_id=question.question_id,
        author=SIMULATOR,
        rung=question.rung,
        intervention=change,
        frame=run.frame,
        waypoints=[point for point in run.waypoints(PATH_HORIZON_S) if point.t_s > 0],
        band=run.band(PATH_HORIZON_S),
        checks=checks,
        checks_passed=all(result.passed is not False for result in checks),
    )


def sound_paths(paths: Sequence[CfTrajectory], questions: Iterable[Question]) -> list[CfTrajectory]:
    """The trajectories that pass their checks, and whose marked twin's does too."""
    pairs = {question.question_id: question.pair_id for question in questions if question.marks}
    broken = {pairs.get(path.question_id) for path in paths if not path.checks_passed} - {None}
    return [path for path in paths if path.checks_passed and pairs.get(path.question_id) not in broken]


def why_left_out(path: CfTrajectory) -> str:
    """The warning for a trajectory that failed a check."""
    faults = "; ".join(f"{result.name}: {result.detail}" for result in path.checks if result.passed is False)
    return (
        f"Question {path.question_id} is kept, but its trajectory failed a check and is left out ({faults})."
    )


def _path_end_s(action: SimulatedAction) -> float:
    """When the action's trajectory ends, counted from T=0."""
    return START_S[action.frame] + PATH_HORIZON_S


def _stop_lines(sample: Sample, graph: Graph) -> dict[str, float]:
    """Where nobody has placed the one thing that bars the way, an otherwise unexplained halt does."""
    labels = {agent.label for agent in sample.agents} | {signal.label for signal in sample.record.signals}
    edges = [edge for edge in graph.ego_edges if edge.active and edge.source not in labels]
    holding = {edge.source for edge in edges if edge.effect_type != "GRANTS_PROCEED"}
    lines = {n.id: n.stop_line_m for n in graph.nodes if n.id in holding and n.stop_line_m is not None}
    barring = {edge.source for edge in edges if edge.effect_type in _BARRING}
    if len(barring) == 1 and not lines and (at_m := Simulator(sample).logged_stop_line_m) is not None:
        return {barring.pop(): at_m}
    return lines


def _own_plan(action: SimulatedAction) -> list[Action]:
    labels, offset_m = action.labels, action.offset_m or 0.0
    match action.name:
        case "remove":
            return [actions.Remove(*labels)]
        case "keep_only":
            return [actions.KeepOnly(*labels)]
        case "stop_line":
            return [actions.AddStopLine(label, offset_m) for label in labels]
        case "veer":  # The ego keeps to its path in the simulator, so these are moved the other way.
            return [actions.KeepOnly(*labels), *(actions.Move(label, left_m=-offset_m) for label in labels)]
        case "let_by":
            return []
    return [_CHANGES[action.name](label) for label in labels]
