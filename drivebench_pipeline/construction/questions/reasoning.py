"""Reference explanations, in the driver's voice. Each sentence restates something simulated or logged."""

from collections.abc import Sequence

from drivebench_pipeline.construction.questions.choosing import Lineup
from drivebench_pipeline.construction.questions.experiments import Finding
from drivebench_pipeline.construction.questions.subjects import SUSTAINING, TRIGGERING, Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.naming import as_driver_says
from drivebench_pipeline.simulation.conflicts import NEVER_S
from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator


def explain(finding: Finding, simulator: Simulator, subjects: Sequence[Subject]) -> str:
    sentences = [f"{subject.name} {_situation(subject, simulator)}" for subject in finding.subjects]
    sentences.append(_outcome(finding))
    if not finding.subjects[0].is_active and not finding.has_effect and finding.form is not forms.ALONE:
        causes = [subject.name for subject in subjects if subject.status == SUSTAINING]
        sentences += [f"I am held back by {' and '.join(causes)}"] if causes else []
    return as_driver_says(sentences)


def explain_lineup(lineup: Lineup, simulator: Simulator) -> str:
    sentences = [f"{other.name} {_situation(other, simulator)}" for other in lineup.others]
    if cause := lineup.cause:
        why = f"{cause.name} {_situation(cause, simulator)}, and without it I would make faster progress"
        return as_driver_says([why, *sentences])
    return as_driver_says([*sentences, "I would drive just the same without any one of them"])


def _situation(subject: Subject, simulator: Simulator) -> str:
    body, conflict = simulator.bodies[subject.label], simulator.conflicts.get(subject.label)
    is_still = body.speed_mps[NOW] < STANDING_MPS
    if conflict is None:
        if subject.is_behind:
            return "is not in my way"
        return "is standing still, clear of my path" if is_still else "keeps clear of my path"
    if conflict.until_s[NOW] == 0:
        where = "is standing in my path" if is_still else "is in my path"
    elif conflict.until_s[NOW] < NEVER_S:
        where = "is moving into my path" if not is_still else "is about to move into my path"
    else:
        return "was in my path a moment ago and has cleared it"
    return where if subject.is_active else f"{where}, but does not hold me back"


def _outcome(finding: Finding) -> str:
    subject, form = finding.subjects[0], finding.form
    if form.action == "remove":
        return _without(finding)
    if form is forms.ALONE:
        if finding.has_effect:
            return "It is enough to hold me back even with everyone else gone"
        return "With everyone else gone it would still not hold me back"
    deed = forms.deed(form.action, on_foot=subject.on_foot)
    if form is forms.HAD_ENTERED:
        result = "have got in my way and held me back" if finding.has_effect else "not have held me back"
        return f"Had it {deed} a moment ago, it would {result}"
    supposed = f"If it {deed}"
    if finding.change == "faster":
        return f"{supposed}, it would not get in my way and I would make faster progress"
    if subject.is_active:
        more = "more" if finding.has_effect else "no more and no less"
        return f"It holds me back as it is. {supposed}, it would hold me back {more}"
    if finding.has_effect:
        return f"It makes no difference to me as it is. {supposed}, it would be in my way and hold me back"
    if form.action == "enter_path":
        return f"{supposed}, it would not get in my way in time to hold me back"
    return f"{supposed}, it would still not hold me back"


def _without(finding: Finding) -> str:
    subject, is_past = finding.subjects[0], finding.form is forms.HAD_GONE
    would_have = "would have made" if is_past else "would make"
    if len(finding.subjects) > 1:
        if finding.has_effect:
            return f"Either is enough to hold me back, but without both I {would_have} faster progress"
        return f"Without both I {would_have} just the same progress"
    if finding.has_effect:
        return f"Without it I {would_have} faster progress"
    if subject.redundant_with and (is_past or subject.status == SUSTAINING):
        return f"Someone else holds me back as much, so without this one I {would_have} the same progress"
    if subject.status == TRIGGERING:
        return "I have already slowed for it, so taking it away now would come too late to change anything"
    return f"Without it I {would_have} just the same progress"
