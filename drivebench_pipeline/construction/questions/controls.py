"""Whom each type of question is asked about. The controls are those most like the subject that matters."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations, product

from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.questions.experiments import ExperimentResult, Experiments
from drivebench_pipeline.construction.questions.question_types import QUESTION_TYPES, QuestionType
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.naming import scene_object
from drivebench_pipeline.pictures.labels import group_of

MOST_PER_SAMPLE, MOST_PER_SUBJECT = 18, 8
_MOST_PER_FACT = 3
"""In how many categories one experiment on one subject may be asked. In one category it is asked once."""
_FEWEST_BOXES, _MOST_BOXES = 2, 3

Subjects = tuple[Subject, ...]
"""One question's: the red, then any blue."""


@dataclass(frozen=True)
class KeyedSubjects:
    """One question's subjects, and the result that gives its key."""

    subjects: Subjects
    finding: ExperimentResult


@dataclass(frozen=True)
class QuestionPlan:
    """Twins, the Yes first; or a multiple-choice question's boxes, in the order of their letters."""

    type: QuestionType
    cases: tuple[KeyedSubjects, ...]


def choose(
    subjects: Sequence[Subject],
    experiments: Experiments,
    seed: object,
    own_types: Sequence[QuestionType] = (),
) -> list[QuestionPlan]:
    """Choose a sample's questions. The user's own types go first, then those that few samples can ask, and
    then the rungs take turns. If there is room, those that change the scene are asked again, of others.
    """
    chooser = _Chooser(subjects, experiments, seed)
    for kind in own_types:
        chooser.ask(kind)
    waiting = sorted(QUESTION_TYPES, key=lambda kind: stable_int(seed, kind.wording))
    rare = set(filter(chooser.is_rare, waiting))
    while waiting:
        n_plans = Counter(BY_NAME[plan.type.category].rung for plan in chooser.plans)
        kind = min(waiting, key=lambda kind: (kind not in rare, n_plans[BY_NAME[kind.category].rung]))
        waiting.remove(kind)
        chooser.ask(kind)
    for plan in list(chooser.plans):
        if plan.type.premise:
            chooser.ask(plan.type)
    return chooser.plans


def shared_camera(subjects: Sequence[Subject]) -> str | None:
    """The best of the cameras that show them all."""
    return next((name for name in subjects[0].marks if all(name in s.marks for s in subjects)), None)


class _Chooser:
    def __init__(self, subjects: Sequence[Subject], experiments: Experiments, seed: object) -> None:
        self._seed = seed
        self._singles: list[Subjects] = [(subject,) for subject in subjects]
        self._couples: list[Subjects] = [
            couple
            for couple in permutations([subject for subject in subjects if not subject.signal_state], 2)
            if not all(subject.is_idle for subject in couple) and _can_share_a_picture(couple)
        ]
        self._find: Callable[..., ExperimentResult | None] = cache(
            lambda test, about: test(experiments, *about)
        )
        self._times_asked: Counter[Subject] = Counter()
        self._in_category: set[tuple[object, Subjects]] = set()
        self._facts: Counter[tuple[object, Subjects]] = Counter()
        self._n_questions = 0
        self.plans: list[QuestionPlan] = []

    def is_rare(self, kind: QuestionType) -> bool:
        """Whether it can be asked of a signal or obstacle, or of two elements that the graph links."""
        cases = self._allowed(kind, kind.yes)
        if kind.n_subjects == 2:
            return any(not any(subject.is_idle for subject in about) for about in cases)
        return bool(cases) and all(about[0].agent is None for about in cases)

    def ask(self, kind: QuestionType) -> None:
        n_questions = 1 if kind.none_category else 2
        if self._n_questions + n_questions > MOST_PER_SAMPLE:
            return
        if cases := next(self._boxes(kind) if kind.none_category else self._twins(kind), None):
            self.plans.append(QuestionPlan(kind, cases))
            self._n_questions += n_questions
            self._facts.update((kind.experiment, case.subjects) for case in cases)
            self._in_category |= {(topic, case.subjects) for case in cases for topic in _topics(kind)}
            self._times_asked.update(case.subjects[0] for case in cases)

    def _allowed(self, kind: QuestionType, allows: Callable[..., bool]) -> list[Subjects]:
        return [
            about
            for about in (self._singles if kind.n_subjects == 1 else self._couples)
            if bool(about[0].signal_state) == kind.about_signals
            if allows(*about) and self._times_asked[about[0]] < MOST_PER_SUBJECT
            if self._facts[kind.experiment, about] < _MOST_PER_FACT
            if not any((topic, about) in self._in_category for topic in _topics(kind))
        ]

    def _cases(
        self, kind: QuestionType, candidates: Sequence[Subjects], answer: bool
    ) -> Iterator[KeyedSubjects]:
        for about in candidates:
            if (finding := self._find(kind.experiment, about)) and finding.answer == answer:
                yield KeyedSubjects(about, finding)

    def _twins(self, kind: QuestionType) -> Iterator[tuple[KeyedSubjects, ...]]:
        """The hardest first. With two subjects, the twin swaps them or replaces the red."""
        pairs = [
            (self._cost(yes, no), yes, no)
            for yes, no in product(self._allowed(kind, kind.yes), self._allowed(kind, kind.no))
            if no == yes[::-1] or no[1:] == yes[1:]
            if yes[0].best_mark.in_words != no[0].best_mark.in_words
        ]
        for _, yes, no in sorted(pairs, key=lambda pair: pair[0]):
            for first in self._cases(kind, [yes], True):
                yield from ((first, second) for second in self._cases(kind, [no], False))

    def _boxes(self, kind: QuestionType) -> Iterator[tuple[KeyedSubjects, ...]]:
        """A hash picks the right option. It may be the last, "None of them", and then all are controls."""
        for right in self._cases(kind, self._allowed(kind, kind.yes), True):
            subjects, controls = [right.subjects[0]], list[KeyedSubjects]()
            alike = sorted(self._allowed(kind, kind.no), key=lambda no: self._cost(right.subjects, no))
            for about in alike:
                if len(controls) < _MOST_BOXES and _can_share_a_picture([*subjects, *about]):
                    controls += self._cases(kind, [about], False)
                    subjects[1:] = [control.subjects[0] for control in controls]
            if len(controls) >= _FEWEST_BOXES:
                seed = self._seed, kind.wording
                place = stable_int(seed, "key") % (len(controls) + 1)
                cases = controls if place == len(controls) else controls[:-1]
                cases.sort(key=lambda case: stable_int(seed, case.subjects[0].identity))
                yield tuple(cases if place == len(controls) else [*cases[:place], right, *cases[place:]])

    def _cost(self, yes: Subjects, no: Subjects) -> float:
        """How unlike the twins look. Subjects that have had their turn cost a little more."""
        repeats = self._times_asked[yes[0]] + self._times_asked[no[0]]
        return _unlikeness(yes[0], no[0]) + 0.3 * repeats


def _unlikeness(subject: Subject, control: Subject) -> float:
    """In class, distance, centrality and motion. A control that is nearer or more central looks more like a
    cause than the subject does, so that way counts for little.
    """
    if subject.agent is None or control.agent is None:
        return 0.0 if subject.agent is control.agent else 2.0
    one, other = scene_object(subject.agent), scene_object(control.agent)
    groups = {group_of(agent.agent_class) for agent in (subject.agent, control.agent)}
    farther, less_central = math.log(other.distance_m / one.distance_m), other.bearing_deg - one.bearing_deg
    heading = (1 - math.cos(subject.agent.yaw_rad - control.agent.yaw_rad)) / 2
    return (
        (0.0 if one.kind == other.kind else 0.5 if len(groups) == 1 else 2.0)
        + max(2 * farther, -0.7 * farther)
        + max(less_central / 20, -less_central / 60)
        + (1.0 if one.is_moving != other.is_moving else heading)
    )


def _can_share_a_picture(subjects: Sequence[Subject]) -> bool:
    """They must also differ when put into words."""
    words = {subject.best_mark.in_words for subject in subjects}
    return len(words) == len(subjects) and shared_camera(subjects) is not None


def _topics(kind: QuestionType) -> set[tuple[str, object]]:
    """Its experiment in each of its categories. Another time or size makes no other experiment."""
    experiment = kind.experiment.func if isinstance(kind.experiment, partial) else kind.experiment
    return {(BY_NAME[name].code, experiment) for name in (kind.category, kind.none_category) if name}
