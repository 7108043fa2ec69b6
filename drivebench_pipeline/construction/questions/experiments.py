"""What the simulator says about each thing that could be asked. Uncertain outcomes are dropped here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from drivebench_pipeline.construction.interventions import Trials
from drivebench_pipeline.construction.questions.subjects import SUSTAINING, TRIGGERING, Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.questions import SimulatedAction
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import NOW, step_of
from drivebench_pipeline.simulation.runs import Direction, Run, compare
from drivebench_pipeline.simulation.simulator import EARLIER_S

_PLAINLY_MOVING_MPS = 0.8
_OUTSIDE_LANE_M, _WITHIN_SIGHT_OF_LANE_M = 0.5, 15.0
_CROSSWISE = 0.7
_CANNOT_MOVE_OFF = ("without_rider", "sitting", "lying")
_CLOSE_SHAVE_M, _CLOSE_AHEAD_M, _CLOSE_AHEAD_S = 1.2, 8.0, 2.5


@dataclass(frozen=True)
class Finding:
    """A question with a firm answer, before it is worded."""

    form: Form
    subjects: tuple[Subject, ...]
    change: Direction
    """What the form's action does to the ego."""
    changes_path: bool | None
    """True if the question comes with a trajectory."""

    @property
    def has_effect(self) -> bool:
        return self.change != "same"

    @property
    def role(self) -> str:
        """The true option of a question about its subject's role."""
        if self.subjects[0].is_active:
            return forms.ALREADY
        return forms.ONLY_THEN if self.has_effect else forms.NEVER

    @property
    def action(self) -> SimulatedAction:
        return _action(self.form, self.subjects)


def findings(trials: Trials, subjects: Sequence[Subject]) -> list[Finding]:
    """In the order of `subjects`."""
    wanted = [(form, (subject,)) for subject in subjects for form in _forms_for(trials, subject)]
    wanted += [(forms.HAD_GONE, pair) for pair in _pairs(subjects)]
    removals = [(form, (subject,)) for subject in subjects for form in (forms.GONE, forms.HAD_GONE)]
    trials.run_together(_action(form, group) for form, group in wanted + removals)
    confirmed = {subject.label for subject in subjects if _bears_out(trials, subject)}
    found = [
        _finding(trials, form, group)
        for form, group in wanted
        if all(subject.label in confirmed for subject in group)
    ]
    return [finding for finding in found if _is_firm(trials, finding)]


def _finding(trials: Trials, form: Form, subjects: tuple[Subject, ...]) -> Finding:
    changes_path = trials.changes_path(_action(form, subjects)) if form.has_trajectory else None
    return Finding(form, subjects, _change(trials, form, subjects), changes_path)


def _action(form: Form, subjects: Iterable[Subject]) -> SimulatedAction:
    return SimulatedAction(name=form.action, labels=[subject.label for subject in subjects], frame=form.frame)


def _forms_for(trials: Trials, subject: Subject) -> Iterator[Form]:
    body = trials.simulator.bodies[subject.label]
    # People disagree on whether a past or a redundant cause "limits your speed".
    has_one_role = subject.status != TRIGGERING and not subject.redundant_with
    if has_one_role:
        yield from (forms.INFLUENCE, forms.ATTRIBUTION)
    if subject.is_behind:
        return
    if subject.qa_type != "dormant":
        yield from (forms.GONE, forms.HAD_GONE)
        if subject.status != TRIGGERING and len(trials.simulator.sample.agents) > 1:
            yield forms.ALONE
    if not subject.is_active and _could_enter(subject, body, NOW):
        yield from (forms.ENTERS, forms.ROLE_IF_ENTERS)
    if not subject.is_active and _could_enter(subject, body, step_of(EARLIER_S)):
        yield forms.HAD_ENTERED
    if min(subject.agent.speed_mps or 0, body.speed_mps[NOW]) >= _PLAINLY_MOVING_MPS:
        yield from (forms.STOPS, forms.ROLE_IF_STOPS) if has_one_role else (forms.STOPS,)


def _pairs(subjects: Sequence[Subject]) -> list[tuple[Subject, ...]]:
    """Causes that hide each other, and two distractors to ask the same of."""
    redundant = [(a, b) for a, b in combinations(subjects, 2) if a.redundant_with == (b.label,)]
    idle = [subject for subject in subjects if subject.qa_type == "distractor" and not subject.is_behind]
    return [*redundant, *combinations(idle[:2], 2)]


def _could_enter(subject: Subject, body: Body, step: int) -> bool:
    """Whether the simulated move is one that it could really make: nothing slides sideways."""
    if (
        not _OUTSIDE_LANE_M < body.clearance_m[step] < _WITHIN_SIGHT_OF_LANE_M
        or body.agent_class == "trailer"
    ):
        return False
    if any(word in (subject.agent.attribute or "") for word in _CANNOT_MOVE_OFF):
        return False
    if subject.on_foot or body.heads_our_way(step):
        return True
    return bool(body.speed_mps[step] < _PLAINLY_MOVING_MPS and abs(np.sin(body.turn_rad[step])) > _CROSSWISE)


def _change(trials: Trials, form: Form, subjects: Iterable[Subject]) -> Direction:
    action = _action(form, subjects)
    nobody = action.model_copy(update={"labels": []})
    baseline = trials.run(nobody) if form is forms.ALONE else trials.simulator.factual
    return compare(trials.run(action), baseline).change


def _bears_out(trials: Trials, subject: Subject) -> bool:
    """Whether removing it does what its status in the graph implies."""
    now, earlier = (_change(trials, form, [subject]) for form in (forms.GONE, forms.HAD_GONE))
    if not subject.is_active:
        return now == earlier == "same"
    if subject.redundant_with:
        return True
    return now == "faster" if subject.status == SUSTAINING else earlier == "faster"


def _is_firm(trials: Trials, finding: Finding) -> bool:
    subject, run = finding.subjects[0], trials.run(finding.action)
    if finding.change == "uncertain":
        return False
    if finding.form is forms.ALONE or len(finding.subjects) > 1:
        return finding.has_effect == subject.is_active
    if finding.form.action == "remove":
        return True
    if not subject.is_active:
        return finding.change == "slower" or (finding.change == "same" and not _is_close_shave(run, subject))
    if finding.form is forms.ROLE_IF_STOPS:
        return compare(run, trials.run(_action(forms.GONE, [subject]))).change == "slower"
    return True


def _is_close_shave(run: Run, subject: Subject) -> bool:
    """The simulated driver only minds what enters its path. A person would also react to a near miss."""
    body = run.bodies[subject.label]
    ahead_m = body.along_m - run.along_m[:, 0]
    is_near = (ahead_m > -body.length_m) & (ahead_m < _CLOSE_AHEAD_M + _CLOSE_AHEAD_S * run.speed_mps[:, 0])
    return bool((is_near & (body.clearance_m < _CLOSE_SHAVE_M))[run.start :].any())
