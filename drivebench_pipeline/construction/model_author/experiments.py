"""A model's intervention, run in the simulator wherever the simulator can stand for it."""

import math
from functools import cached_property, partial

from drivebench_pipeline.construction.interventions import ANCHORS, Trials
from drivebench_pipeline.construction.model_author.graph_queries import GraphQueries
from drivebench_pipeline.construction.model_author.question_checks import MOTIONS, Change
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Intervention, SimulatedAction
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation.actions import HALF_A_LANE_M, DriveOn
from drivebench_pipeline.simulation.ego import NOW

_OPERATIONS = {
    **dict.fromkeys(["remove", "keep_only"], "remove"),
    **dict.fromkeys(["freeze", "keep_speed"], "freeze"),
    "enter_path": "activate",
}
_ALONE = ("keep_only", "veer")
"""These are run without the other road users, and compared with an empty road."""
_WITHOUT_A_PATH = (*_ALONE, "let_by")
"""These compare two imagined scenes, not one with the log."""
_BEYOND_THE_SIMULATOR = ("CONSTRAINS_LATERAL", "DEGRADES")
"""It steers only for road users on a mapped road, and sees and grips alike in all weather."""


def trials_for(sample: Sample, graph: Graph) -> Trials | None:
    """The simulator for a sample and its graph; None if no driver can be fitted to the log."""
    try:
        return Trials(sample, graph)
    except ValueError:
        return None


class ChangeSimulator:
    """Runs the changes that a model's questions suppose, for one sample."""

    def __init__(self, sample: Sample, queries: GraphQueries) -> None:
        self._sample, self._queries = sample, queries
        self._agents = {agent.label for agent in sample.agents}

    @cached_property
    def trials(self) -> Trials | None:
        return trials_for(self._sample, self._queries.graph)

    def intervention(self, change: Change) -> Intervention:
        """Turn a change into an intervention, with the simulator's action where it has one."""
        action, subject = self._action(change), next(iter(change.targets), None)
        changes_path: bool | None = change.alters_ego
        if change.action in _WITHOUT_A_PATH or (action is None and len(change.targets) != 1):
            changes_path = None
        elif action and self.trials:
            changes_path = self.trials.changes_path(action)
        when = "This happens now." if change.when == "now" else "This happened 1.5 s ago."
        return Intervention(
            target_entity_id=subject,
            target_entity_type=subject and ("agent" if subject in self._agents else "infrastructure"),
            operation=_OPERATIONS.get(change.action, "state_change"),
            operation_detail=f"{change.description.rstrip('.')}. {when}",
            evaluation_mode="planner" if action else "llm",
            temporal_anchor=ANCHORS[change.frame],
            frozen_entities=sorted(set(change.held_fixed)),
            propagated_descendants=sorted(self._queries.descendants(change.targets, change.held_fixed)),
            trajectory_changes=changes_path,
            simulated=action,
        )

    def has_effect(self, action: SimulatedAction | None) -> bool | None:
        """Whether an action changes the ego's motion; None unless all the fitted drivers agree."""
        if action is None or self.trials is None:
            return None
        empty_road = SimulatedAction(name="keep_only", labels=[], frame=action.frame)
        found = self.trials.change(action, empty_road if action.name in _ALONE else None)
        return None if found == "uncertain" else found != "same"

    def disputes(self, name: str) -> bool:
        """Whether removing it now plainly does the opposite of what the graph implies."""
        implied = self._queries.removal_matters([name], [], earlier=False)
        removal = Change(action="remove", targets=[name], when="now", description="", alters_ego=False)
        return implied is not None and self.has_effect(self._action(removal)) == (not implied)

    def _action(self, change: Change) -> SimulatedAction | None:
        if self.trials is None or (action := self._as_action(change, self.trials)) is None:
            return None
        if (plan := self.trials.plan(action)) is None:
            return None
        # A link that the graph has and the simulator lacks would come out as no effect.
        queries, moved = self._queries, {step.label for step in plan if isinstance(step, DriveOn)}
        passed_to = queries.descendants(action.labels, change.held_fixed)
        if action.name not in (*_ALONE, "stop_line") and not passed_to & queries.active <= moved:
            return None
        effects = {e.effect_type for e in queries.graph.ego_edges if e.source in {*action.labels, *passed_to}}
        if effects.isdisjoint(_BEYOND_THE_SIMULATOR):
            return action
        return action if action.name in MOTIONS and self.trials.change(action) == "slower" else None

    def _as_action(self, change: Change, trials: Trials) -> SimulatedAction | None:
        """The change as an action; None unless the simulator has that action and all that it acts on."""
        targets, bodies = sorted(set(change.targets)), trials.simulator.bodies
        if change.action == "other":
            return None
        action = partial(SimulatedAction, labels=targets, frame=change.frame)
        if change.action == "turn_red":
            line = self._queries.nodes.get(targets[0])
            is_placed = len(targets) == 1 and line and line.stop_line_m is not None and line.id not in bodies
            return action(name="stop_line", offset_m=line.stop_line_m) if line and is_placed else None
        if not set(targets) <= bodies.keys():
            return None
        if change.action in _ALONE and not {*targets, *self._queries.active} <= self._agents:
            return None
        if change.action == "veer":
            return action(name="veer", offset_m=math.copysign(HALF_A_LANE_M, bodies[targets[0]].left_m[NOW]))
        name = "remove" if change.action == "turn_green" else change.action
        return action(name=name, passes_on=name == "remove" and not change.held_fixed)
