"""Which of a sample's findings become questions.

Most road users do not matter, so asking about them all would reward a model that never looks. Findings with
an effect come first, each beside one without, and few of the rest are kept.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from drivebench_pipeline.construction.questions.experiments import Finding
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.fingerprints import stable_int

MOST_PER_SAMPLE = 12
MOST_PER_ELEMENT = 3
_NULLS_WITHOUT_A_CAUSE = 2
"""How often a sample without a cause asks whether something limits the ego. The answer is always that it does
not, and these offset the causes elsewhere that found no partner."""
_FEWEST_NAMED_OPTIONS, _MOST_NAMED_OPTIONS = 2, 3
_LINEUP_SHARE, _EMPTY_LINEUP_SHARE = 0.8, 0.25
_ROLE_SHARES = {forms.ALREADY: 0.5, forms.ONLY_THEN: 0.35, forms.NEVER: 0.25}
"""The shares of samples that ask when they could. They are lower for commoner answers."""
_NOW_OR_EARLIER = ({forms.GONE, forms.HAD_GONE}, {forms.ENTERS, forms.HAD_ENTERED})


@dataclass(frozen=True)
class Lineup:
    """The options of "which of these limits your speed": at most one cause among road users that do not."""

    cause: Subject | None
    others: tuple[Subject, ...]

    @property
    def subjects(self) -> tuple[Subject, ...]:
        """Whom the question counts as being about."""
        return (self.cause,) if self.cause else self.others


@dataclass(frozen=True)
class Choice:
    lineup: Lineup | None
    groups: list[tuple[Finding, ...]]
    """Single findings and contrast pairs."""


def choose(found: Sequence[Finding], seed: object, *, may_ask_which: bool) -> Choice:
    lineup = _lineup(found, seed) if may_ask_which else None
    # "Behind you" gives the answer away, so it is asked about only where nothing else can be.
    found = [finding for finding in found if not finding.subjects[0].is_behind] or found[-1:]
    shuffled = sorted(found, key=lambda f: stable_int(seed, f.form.name, [s.identity for s in f.subjects]))
    binary = [finding for finding in shuffled if finding.form.is_binary]
    effects = [finding for finding in binary if finding.has_effect]
    nulls = sorted((f for f in binary if not f.has_effect), key=lambda f: f.subjects[0].remoteness_m)
    pairs = [pair for pair in product(effects, nulls) if _contrast(*pair)]

    basket = _Basket(lineup)
    # A cause that hides behind another, or is already past, is what a single removal gets wrong.
    basket.take((pair for pair in pairs if pair[0].subjects[0] is pair[1].subjects[0]), most=1)
    basket.take(_singly(_roles(shuffled, seed)))
    basket.take((pair for pair in pairs if pair[0].changes_path), most=1)
    basket.take(pairs)
    basket.take(_singly(sorted(effects, key=lambda finding: not finding.changes_path)))
    basket.take(_singly(finding for finding in nulls if finding.form.action == "enter_path"))
    if not any(finding.subjects[0].is_active for finding in found):
        basket.take(_singly(nulls), most=_NULLS_WITHOUT_A_CAUSE)
    return Choice(lineup, basket.groups)


class _Basket:
    def __init__(self, lineup: Lineup | None) -> None:
        self.groups: list[tuple[Finding, ...]] = []
        self._room = MOST_PER_SAMPLE - bool(lineup)
        self._asked = Counter(subject.label for subject in (lineup.subjects if lineup else ()))

    @property
    def _taken(self) -> list[Finding]:
        return [finding for group in self.groups for finding in group]

    def take(self, groups: Iterable[tuple[Finding, ...]], most: int = MOST_PER_SAMPLE) -> int:
        """Add up to `most` of these groups, each whole or not at all, and say how many."""
        added = 0
        for group in groups:
            asked = self._asked + Counter(subject.label for finding in group for subject in finding.subjects)
            fits = added < most and len(group) <= self._room and max(asked.values()) <= MOST_PER_ELEMENT
            if fits and not any(_repeats(new, old) for new in group for old in self._taken):
                self.groups.append(group)
                self._asked, self._room, added = asked, self._room - len(group), added + 1
        return added


def _singly(found: Iterable[Finding]) -> Iterable[tuple[Finding, ...]]:
    return ((finding,) for finding in found)


def _repeats(new: Finding, old: Finding) -> bool:
    """Whether both ask for the same run. The plain removal is let off: it serves three rungs."""
    return new == old or (new.action == old.action and new.form.action != "remove")


def _contrast(effect: Finding, null: Finding) -> bool:
    """Whether they differ only in whom they name, or in when or with whom the same thing happens."""
    if effect.subjects[0] is null.subjects[0]:
        same_time, same_company = effect.form is null.form, effect.subjects == null.subjects
        return (
            any({effect.form, null.form} <= twins for twins in _NOW_OR_EARLIER) and same_time != same_company
        )
    return effect.form is null.form and len(effect.subjects) == len(null.subjects)


def _roles(found: Sequence[Finding], seed: object) -> list[Finding]:
    """At most one finding for each role."""
    by_role = {finding.role: finding for finding in found if not finding.form.is_binary}
    return [
        by_role[role] for role in forms.ROLES if role in by_role and _drawn(_ROLE_SHARES[role], seed, role)
    ]


def _lineup(found: Sequence[Finding], seed: object) -> Lineup | None:
    limits = [finding for finding in found if finding.form is forms.INFLUENCE]
    cause = next((finding.subjects[0] for finding in limits if finding.has_effect), None)
    idle = [finding.subjects[0] for finding in limits if not finding.has_effect]
    in_front = sum(not subject.is_behind for subject in idle)
    named = min(max(in_front + bool(cause), _FEWEST_NAMED_OPTIONS), _MOST_NAMED_OPTIONS)
    others = tuple(idle[: named - bool(cause)])
    is_wanted = _drawn(_LINEUP_SHARE if cause else _EMPTY_LINEUP_SHARE, seed, "lineup")
    return Lineup(cause, others) if is_wanted and len(others) + bool(cause) == named else None


def _drawn(share: float, *seed: object) -> bool:
    return stable_int(*seed) % 100 < share * 100
