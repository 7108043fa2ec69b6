"""What the simulator says about each thing that could be asked. Where in doubt, it says nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import copysign

from drivebench_pipeline.construction.interventions import HALF_A_LANE_M, Trials
from drivebench_pipeline.construction.questions.premises import is_close_shave, makes_sense
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.graph_rules import DORMANT, INDIRECT, SUSTAINING
from drivebench_pipeline.domain.graphs import AFFECTS, Graph
from drivebench_pipeline.domain.questions import SimulatedAction
from drivebench_pipeline.simulation.ego import NOW
from drivebench_pipeline.simulation.runs import EFFECT_M, Direction

_AS_LITTLE_AS = 0.75
"""People picture half a lane differently, so an effect must also come from this share of it."""
_HARMLESS = ("GRANTS_PROCEED", "DEGRADES")
_BATCHED = (forms.GONE, forms.HAD_GONE, forms.ENTERS, forms.HAD_ENTERED, forms.STOPS, forms.ALONE, forms.VEER)


@dataclass(frozen=True)
class Finding:
    """A Yes/No question with a firm answer, before it is worded."""

    form: Form
    subject: Subject
    other: Subject | None
    """Given only if the form names it."""
    action: SimulatedAction
    change: Direction

    @property
    def has_effect(self) -> bool:
        return self.change != "same"


class Experiments:
    """A key always comes from a run. The graph can only veto it, as it does when a reviewer disagrees."""

    def __init__(self, trials: Trials, graph: Graph, subjects: Sequence[Subject]) -> None:
        self.trials = trials
        self.find = cache(self._find)
        self._causes = {e.source for e in graph.ego_edges if e.active and e.effect_type not in _HARMLESS}
        self._held_up = {edge.target for edge in graph.inter_node_edges if edge.relation == AFFECTS}
        self._sees_every_cause = self._causes <= trials.simulator.bodies.keys()
        trials.run_together(
            self._action(form, subject)
            for subject in subjects
            for form in _BATCHED
            if form.action == "remove" or makes_sense(form, subject, trials.simulator)
        )
        self.subjects = [subject for subject in subjects if self._bears_out(subject)]
        """Those whose status in the graph the simulator shares."""

    def _find(self, form: Form, subject: Subject, other: Subject | None = None) -> Finding | None:
        if not makes_sense(form, subject, self.trials.simulator):
            return None
        other = other if form.names_other else None
        change = self._change(form, subject, other)
        action = (
            self._action(form, other)
            if other and form.other == "is_gone"
            else self._action(form, subject, other)
        )
        finding = Finding(form, subject, other, action, change)
        return finding if change != "uncertain" and self._is_firm(finding) else None

    def holds_up(self, subject: Subject, other: Subject) -> bool | None:
        """Whether the other would have got further without the subject; None if the log cannot tell."""
        action = self._action(forms.THROUGH, subject)
        gain_m = self.trials.freed(action).get(other.label)
        if gain_m is None:
            return None if self.trials.plan(action) is None else False
        return gain_m >= EFFECT_M or None

    def _action(self, form: Form, subject: Subject, other: Subject | None = None) -> SimulatedAction:
        labels = [subject.label, other.label] if other and form.other == "goes_too" else [subject.label]
        action = SimulatedAction(name=form.action, labels=labels, frame=form.frame)
        if form is forms.VEER:
            left_m = self.trials.simulator.bodies[subject.label].left_m[NOW]
            return action.model_copy(update={"offset_m": copysign(HALF_A_LANE_M, left_m)})
        is_whole_effect = form.action == "remove" and form not in (forms.CONTROLLED, forms.BYPASS)
        if is_whole_effect and self.trials.plan(action.model_copy(update={"name": "let_by"})) != []:
            return action.model_copy(update={"passes_on": True})
        return action

    def _change(self, form: Form, subject: Subject, other: Subject | None = None) -> Direction:
        action, change = self._action(form, subject, other), self.trials.change
        if form.action in ("keep_only", "veer"):
            nobody = SimulatedAction(name="keep_only", labels=[], frame=form.frame)
            if action.offset_m and change(action, nobody) == "slower":
                less = action.model_copy(update={"offset_m": _AS_LITTLE_AS * action.offset_m})
                return "slower" if change(less, nobody) == "slower" else "uncertain"
            return change(action, nobody)
        if other and form.other == "is_gone":
            return change(self._action(form, other), self._action(forms.BOTH_GONE, subject, other))
        if other and form.action == "let_by" and not (holds_up := self.holds_up(subject, other)):
            return "uncertain" if holds_up is None else "same"
        return change(action)

    def _bears_out(self, subject: Subject) -> bool:
        now, earlier = (self._change(form, subject) for form in (forms.GONE, forms.HAD_GONE))
        if not self._causes.issuperset(subject.hidden_by):
            return False
        if subject.is_idle:
            return now == earlier == "same"
        if subject.status == INDIRECT:
            return earlier == "faster" and self._change(forms.CONTROLLED, subject) == "same"
        if subject.hidden_by:
            group = SimulatedAction(name="remove", labels=[subject.label, *subject.hidden_by], frame="T=-1.5")
            return self._sees_every_cause and self.trials.change(group) == "faster"
        return now == "faster" if subject.status == SUSTAINING else now != "faster" == earlier

    def _is_firm(self, finding: Finding) -> bool:
        form, subject = finding.form, finding.subject
        if finding.has_effect and not self._sees_every_cause:
            return False  # What the simulator cannot see may hold the ego back just the same.
        if form is forms.ALONE:
            return finding.has_effect == subject.is_active and subject.label not in self._held_up
        if form.other == "is_gone":
            return finding.change != "faster" and finding.has_effect == bool(
                subject.is_active or subject.hidden_by
            )
        if form.action in ("remove", "let_by"):
            return finding.change != "slower"
        if finding.has_effect or subject.is_active:
            return finding.change == "slower"
        denies_the_graph = form is forms.ENTERS and subject.status == DORMANT
        return not denies_the_graph and not is_close_shave(self.trials.run(finding.action), subject)
