"""Whether a person would understand a question as the simulator does."""

import numpy as np

from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.graph_rules import INDIRECT, TRIGGERING
from drivebench_pipeline.domain.sight import MOVING_MPS
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import NOW, step_of
from drivebench_pipeline.simulation.runs import Run
from drivebench_pipeline.simulation.simulator import EARLIER_S, Simulator

_OUTSIDE_LANE_M, _WITHIN_SIGHT_OF_LANE_M = 0.5, 15.0
_CROSSWISE = 0.7
_CANNOT_MOVE_OFF = ("without_rider", "sitting", "lying")
_CLOSE_SHAVE_M, _CLOSE_AHEAD_M, _CLOSE_AHEAD_S = 1.2, 8.0, 2.5


def makes_sense(form: Form, subject: Subject, simulator: Simulator) -> bool:
    body = simulator.bodies[subject.label]
    if subject.status == INDIRECT:
        return form.names_other
    if form in (forms.INFLUENCE, forms.ATTRIBUTION):
        # People disagree on whether a past, a redundant or a shielded cause "limits your speed".
        return subject.status != TRIGGERING and not subject.hidden_by
    if form.action == "enter_path":
        return subject.is_idle and _could_enter(
            subject, body, NOW if form.frame == "T=0" else step_of(EARLIER_S)
        )
    if form is forms.VEER:
        is_beside_the_lane = _OUTSIDE_LANE_M < body.clearance_m[NOW] < _WITHIN_SIGHT_OF_LANE_M
        return subject.is_idle and is_beside_the_lane and simulator.ego.speed_mps[NOW] >= MOVING_MPS
    if form is forms.STOPS:
        return bool(min(subject.agent.speed_mps or 0, body.speed_mps[NOW]) >= MOVING_MPS)
    return form is not forms.ALONE or subject.status != TRIGGERING


def is_close_shave(run: Run, subject: Subject) -> bool:
    """The simulated driver only minds what enters its path. A person would also react to a near miss."""
    body = run.bodies[subject.label]
    ahead_m = body.along_m - run.along_m[:, 0]
    is_near = (ahead_m > -body.length_m) & (ahead_m < _CLOSE_AHEAD_M + _CLOSE_AHEAD_S * run.speed_mps[:, 0])
    return bool((is_near & (body.clearance_m < _CLOSE_SHAVE_M))[run.start :].any())


def _could_enter(subject: Subject, body: Body, step: int) -> bool:
    """Whether the simulated move is one that it could really make: nothing slides sideways."""
    if not _OUTSIDE_LANE_M < body.clearance_m[step] < _WITHIN_SIGHT_OF_LANE_M:
        return False
    if body.agent_class == "trailer" or any(
        word in (subject.agent.attribute or "") for word in _CANNOT_MOVE_OFF
    ):
        return False
    if body.agent_class == "pedestrian" or body.heads_our_way(step):
        return True
    return bool(body.speed_mps[step] < MOVING_MPS and abs(np.sin(body.turn_rad[step])) > _CROSSWISE)
