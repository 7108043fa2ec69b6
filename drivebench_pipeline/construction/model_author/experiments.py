"""A model's intervention, run in the simulator wherever the simulator can stand for it."""

from functools import cached_property

from drivebench_pipeline.construction.interventions import ANCHORS, Trials
from drivebench_pipeline.construction.model_author.drafts import MOTIONS, Change
from drivebench_pipeline.construction.model_author.standings import Standings
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Intervention, SimulatedAction
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.simulation.actions import DriveOn

_OPERATIONS = {
    **dict.fromkeys(["remove", "keep_only"], "remove"),
    **dict.fromkeys(["freeze", "keep_speed"], "freeze"),
    "enter_path": "activate",
}
_WITHOUT_A_PATH = ("keep_only", "let_by")
"""These compare two imagined scenes, not one with the log."""
_BEYOND_THE_SIMULATOR = ("CONSTRAINS_LATERAL", "DEGRADES")
"""Its driver never leaves the logged path, and sees and grips alike in all weather."""


def trials_for(sample: Sample, graph: Graph) -> Trials | None:
    """None for a log that is too short or too disordered to fit a driver to."""
    try:
        return Trials(sample, graph)
    except ValueError:
        return None


class Experiments:
    def __init__(self, sample: Sample, standings: Standings) -> None:
        self._sample, self._standings = sample, standings
        self._agents = {agent.label for agent in sample.agents}

    @cached_property
    def trials(self) -> Trials | None:
        return trials_for(self._sample, self._standings.graph)

    def intervention(self, change: Change) -> Intervention:
        action, subject = self._action(change), next(iter(change.targets), None)
        changes_path: bool | None = change.alters_ego
        if change.action in _WITHOUT_A_PATH or (action is None and len(change.targets) > 1):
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
            propagated_descendants=sorted(self._standings.descendants(change.targets, change.held_fixed)),
            trajectory_changes=changes_path,
            simulated=action,
        )

    def has_effect(self, action: SimulatedAction | None) -> bool | None:
        """None unless all the fitted drivers agree."""
        if action is None or self.trials is None:
            return None
        nobody = action.model_copy(update={"labels": []}) if action.name == "keep_only" else None
        found = self.trials.change(action, nobody)
        return None if found == "uncertain" else found != "same"

    def disputes(self, name: str) -> bool:
        """Whether removing it now plainly does the opposite of what the graph implies."""
        implied = self._standings.removal_matters([name], [], earlier=False)
        removal = Change(action="remove", targets=[name], when="now", description="", alters_ego=False)
        return implied is not None and self.has_effect(self._action(removal)) == (not implied)

    def _action(self, change: Change) -> SimulatedAction | None:
        standings, targets = self._standings, sorted(set(change.targets))
        passed_to = standings.descendants(targets, change.held_fixed)
        if change.action == "other" or self.trials is None:
            return None
        known = self.trials.simulator.bodies.keys()
        if change.action == "turn_red":
            line = standings.nodes.get(targets[0])
            if len(targets) > 1 or line is None or line.stop_line_m is None or line.id in known:
                return None
            return SimulatedAction(
                name="stop_line", labels=targets, frame=change.frame, offset_m=line.stop_line_m
            )
        if not set(targets) <= known or (
            change.action == "keep_only" and not standings.active <= self._agents
        ):
            return None
        name = "remove" if change.action == "turn_green" else change.action
        passes_on = name == "remove" and not change.held_fixed
        action = SimulatedAction(name=name, labels=targets, frame=change.frame, passes_on=passes_on)
        plan = self.trials.plan(action)
        # A link that the graph has and the simulator lacks would come out as no effect.
        moved = {step.label for step in plan or () if isinstance(step, DriveOn)}
        is_whole = name == "keep_only" or passed_to & standings.active <= moved
        if plan is None or not is_whole:
            return None
        effects = {e.effect_type for e in standings.graph.ego_edges if e.source in {*targets, *passed_to}}
        if effects.isdisjoint(_BEYOND_THE_SIMULATOR):
            return action
        return action if name in MOTIONS and self.trials.change(action) == "slower" else None
