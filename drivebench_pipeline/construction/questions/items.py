"""A topic as something with a firm key: two Yes/No questions with opposite answers, or a choice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from drivebench_pipeline.construction.questions.experiments import Experiments, Finding
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.construction.questions.topics import Topic
from drivebench_pipeline.domain import forms


@dataclass(frozen=True)
class Item:
    kind: Literal["contrast", "named", "mirrored", "choice"]
    """Two findings that differ, their subjects pointed at or named; one asked both ways round; or options."""
    topic: Topic
    partner: Subject | None
    findings: tuple[Finding, ...]
    """One for each Yes/No question. For a choice, its evidence."""
    holds_of: tuple[Subject, ...] = ()
    """For a form with two claims: those of whom their first wording holds."""
    relation: str | None = None
    pointers: tuple[str, ...] = ()
    """For a contrast, how each finding's subject is pointed at."""

    @property
    def asked_about(self) -> list[Subject]:
        """One for each question."""
        return (
            [self.topic.subject] if self.kind == "choice" else [finding.subject for finding in self.findings]
        )

    @property
    def where_it_matters(self) -> str | None:
        """The words that point at the one of two that has an effect."""
        if self.kind == "contrast":
            return self.pointers[self.findings[1].has_effect]
        if self.partner and len(self.holds_of) == 1:
            closer = min(self.topic.subject, self.partner, key=lambda subject: subject.distance_m)
            return forms.CLOSER if closer in self.holds_of else forms.FARTHER
        return None

    @property
    def is_guessable(self) -> bool:
        """Whether knowing what usually matters on a road goes a long way towards the answer."""
        if self.kind == "choice":
            return len(self.holds_of) != 1 or self.topic.form is forms.RELATION
        if self.kind == "contrast":  # What holds up a vehicle is always beyond it.
            return self.topic.is_rare and self.topic.form.names_other and forms.CLOSER in self.pointers
        return self.kind == "mirrored" or (self.kind == "named" and not self.topic.is_rare)


def with_a_partner(topic: Topic, experiments: Experiments) -> Iterator[Item]:
    """The contrasts or choices that the topic allows."""
    for partner in topic.partners:
        if not topic.form.options:
            yield from _contrasts(topic, partner, experiments)
        elif item := (_which if topic.form is forms.WHICH else _related)(topic, partner, experiments):
            yield item


def named(topic: Topic, experiments: Experiments) -> Iterator[Item]:
    """Pairs for want of a contrast: the control is about another premise, or about anyone in front."""
    form, subject = topic.form, topic.subject
    for partner, first in _alone(topic, experiments):
        controls = (
            [(forms.SIBLINGS[form], subject, partner)] if topic.is_rare and form in forms.SIBLINGS else []
        )
        if form.other == "is_gone" or not form.names_other:
            in_front = [
                s for s in experiments.subjects if not s.is_behind and s not in (subject, first.other)
            ]
            controls += [(form, control, partner) for control in in_front]
        for second in filter(None, (experiments.find(*control) for control in controls)):
            if second.has_effect != first.has_effect:
                yield Item("named", topic, partner, (first, second))


def mirrored(topic: Topic, experiments: Experiments) -> Iterator[Item]:
    """The last resort: whether a claim is right, and whether it is wrong."""
    for partner, finding in _alone(topic, experiments) if topic.form.mirrors else ():
        yield Item("mirrored", topic, partner, (finding, finding))


def _alone(topic: Topic, experiments: Experiments) -> Iterator[tuple[Subject | None, Finding]]:
    if topic.form.options or topic.subject.is_behind:
        return
    needs_partner = topic.form.names_other or topic.is_rare
    for partner in [*topic.partners] if needs_partner else [None]:
        if finding := experiments.find(topic.form, topic.subject, partner):
            yield partner, finding


def _contrasts(topic: Topic, partner: Subject, experiments: Experiments) -> Iterator[Item]:
    for pointers in topic.subject.pointers(partner):
        first = experiments.find(topic.form, topic.subject, partner)
        second = experiments.find(topic.form, partner, topic.subject) if first else None
        if first and second and first.has_effect != second.has_effect:
            yield Item("contrast", topic, partner, (first, second), pointers=pointers)


def _which(topic: Topic, partner: Subject, experiments: Experiments) -> Item | None:
    first, second = (experiments.find(forms.INFLUENCE, subject) for subject in (topic.subject, partner))
    if not (first and second):
        return None
    limiting = tuple(finding.subject for finding in (first, second) if finding.has_effect)
    is_plain = len(limiting) != 1 or partner.can_be_told_from(topic.subject)
    return Item("choice", topic, partner, (first, second), limiting) if is_plain else None


def _related(topic: Topic, partner: Subject, experiments: Experiments) -> Item | None:
    """The link that the graph claims, if the runs bear it out."""
    subject, kind = topic.subject, topic.subgraph and topic.subgraph.kind
    holds_up = experiments.holds_up(subject, partner)
    if experiments.holds_up(partner, subject) is not False:
        return None
    if holds_up is not (kind in ("chain", "confounding_observed")):
        return None
    if kind is None:
        evidence = experiments.find(forms.EXPOSED, subject, partner)
        return Item("choice", topic, partner, (evidence,), relation=forms.SHIELDED) if evidence else None
    if not (evidence := experiments.find(forms.CONTROLLED, subject, partner)):
        return None
    if kind == "confounding_unobserved":
        return Item("choice", topic, partner, (evidence,), (subject, partner), forms.CUED)
    if evidence.has_effect != subject.is_active:
        return None
    if topic.form is forms.ADJUSTING and not partner.can_be_told_from(subject):
        return None
    relation = forms.CONFOUNDED if subject.is_active else forms.CHAINED
    return Item("choice", topic, partner, (evidence,), (partner,), relation)
