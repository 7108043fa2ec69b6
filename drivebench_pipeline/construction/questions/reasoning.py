"""Reference explanations, in the driver's voice. Each sentence restates something simulated or logged."""

import re

from drivebench_pipeline.construction.questions.experiments import Experiments, Finding
from drivebench_pipeline.construction.questions.items import Item
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.graph_rules import INDIRECT, SUSTAINING, TRIGGERING
from drivebench_pipeline.domain.naming import as_driver_says
from drivebench_pipeline.simulation.conflicts import NEVER_S
from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator

_AS_AN_OBJECT = re.compile(r"\b([Ww]ithout|have|of|for|taking) it\b")
_RELATIONS = {
    forms.CHAINED: "{0} holds up {1}, which holds me back. Without the first, and with the second as slow as "
    "before, I would make the same progress",
    forms.CONFOUNDED: "{0} holds up {1}, and would hold me back even if that one carried on as before",
    forms.CUED: "{0} and {1} both bar my way, and neither holds up the other: they answer to one shared cue",
    forms.SHIELDED: "{0} makes no difference to me while {1} holds me back, but would if that one were gone",
}
_ADJUSTING = {
    forms.CONFOUNDED: "So the first must be held fixed to judge the second. Holding the second fixed would "
    "hide part of the first's effect",
    forms.CUED: "So they tend to come together, and each must be held fixed to judge the other",
}
_OUTCOMES = {
    forms.ALONE: (
        "Even with everyone else gone it would hold me back",
        "It would not hold me back even alone",
    ),
    forms.VEER: (
        "Half a lane over, I would have it in my way",
        "Half a lane over, I would still be clear of it",
    ),
    **dict.fromkeys(
        (forms.EXPOSED, forms.APART),
        ("Without {other}, it would hold me back", "Even without {other}, it would not hold me back"),
    ),
    forms.ENTERS: (
        "If it started moving into my lane, it would get in my way and hold me back",
        "If it started moving into my lane, it would not get in my way in time to hold me back",
    ),
    forms.HAD_ENTERED: (
        "Had it started into my lane a moment ago, it would have got in my way and held me back",
        "Had it started into my lane a moment ago, it would not have held me back",
    ),
    forms.STOPS: (
        "If it stopped short, I would have to slow for it",
        "If it stopped short, I would drive the same",
    ),
    **dict.fromkeys(
        (forms.ROUTE, forms.THROUGH),
        (
            "Without it, {other} would drive on and I would make faster progress",
            "I lose no progress that way, since {other} would drive no faster without it",
        ),
    ),
}
"""With an effect, and without."""


def explain(finding: Finding, experiments: Experiments) -> str:
    sentences = [_situation(finding.subject, experiments.trials.simulator), _outcome(finding)]
    if finding.subject.is_idle and not finding.has_effect and finding.form is not forms.ALONE:
        causes = [subject.name for subject in experiments.subjects if subject.status == SUSTAINING]
        sentences += [f"I am held back by {' and '.join(causes)}"] if causes else []
    return as_driver_says(sentences)


def explain_choice(item: Item, experiments: Experiments) -> str:
    if item.relation and item.partner:
        sentences = [_RELATIONS[item.relation].format(item.topic.subject.name, item.partner.name)]
        sentences += [_ADJUSTING[item.relation]] if item.topic.form is forms.ADJUSTING else []
    else:
        simulator = experiments.trials.simulator
        sentences = [s for f in item.findings for s in (_situation(f.subject, simulator), _outcome(f))]
    if item.partner and len(item.holds_of) == 1 and item.topic.form is not forms.RELATION:
        closer = min(item.topic.subject, item.partner, key=lambda subject: subject.distance_m)
        sentences.append(f"The closer of the two is {closer.name}")
    return as_driver_says(sentences)


def in_words(finding: Finding) -> str:
    """The intervention, as a model is told it when asked for the trajectory."""
    action = finding.action
    name = (finding.other if finding.other and finding.form.other == "is_gone" else finding.subject).name
    name += f" and {finding.other.name}" if finding.other and finding.form.other == "goes_too" else ""
    when = "just now" if action.frame == "T=0" else "1.5 s ago"
    rest = (
        "Whoever was held up by that drives on"
        if action.passes_on
        else "Everyone else moves as they would have"
    )
    return {
        "keep_only": f"Every road user near you except {name} vanished {when}.",
        "veer": f"You moved half a lane over towards {name} {when}.",
        "let_by": f"Whoever was held up by {name} started to drive on {when}.",
    }.get(action.name, f"T{name[1:]} {forms.DEEDS.get(action.name, 'vanished')} {when}. {rest}.")


def _situation(subject: Subject, simulator: Simulator) -> str:
    body, conflict = simulator.bodies[subject.label], simulator.conflicts.get(subject.label)
    is_still = body.speed_mps[NOW] < STANDING_MPS
    if conflict is None:
        where = "is standing still, clear of my path" if is_still else "keeps clear of my path"
        return f"{subject.name} {'is not in my way' if subject.is_behind else where}"
    if conflict.until_s[NOW] == 0:
        where = "is standing in my path" if is_still else "is in my path"
    elif conflict.until_s[NOW] < NEVER_S:
        where = "is about to move into my path" if is_still else "is moving into my path"
    else:
        return f"{subject.name} was in my path a moment ago and has cleared it"
    return f"{subject.name} {where}{', but does not hold me back' * subject.is_idle}"


def _outcome(finding: Finding) -> str:
    sentence = _outcome_of_a_thing(finding)
    if not finding.subject.on_foot:
        return sentence
    return re.sub(r"\bit\b", "they", _AS_AN_OBJECT.sub(r"\1 them", sentence)).replace("It ", "They ")


def _outcome_of_a_thing(finding: Finding) -> str:
    subject, form = finding.subject, finding.form
    other = finding.other.name if finding.other else ""
    if form in _OUTCOMES:
        return _OUTCOMES[form][not finding.has_effect].format(other=other)
    without = "Without it" + f", and with {other} moving as before," * (
        form in (forms.CONTROLLED, forms.BYPASS)
    )
    without += f" and {other}" * (form.other == "goes_too")
    makes = f"{without} I {'would make' if form.frame == 'T=0' else 'would have made'}"
    if finding.has_effect:
        return f"{makes} faster progress"
    if subject.status == INDIRECT:
        return f"{makes} the same progress, since only the one held up is in my way"
    if subject.status == TRIGGERING and form.frame == "T=0":
        return "I have already slowed for it, so taking it away now would come too late to change anything"
    return f"{makes} the same progress{', as someone else holds me back as much' * bool(subject.hidden_by)}"
