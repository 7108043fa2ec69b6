"""Which of a sample's topics become questions.

Most road users do not matter, so asking about them all would reward a model that never looks. Contrasts come
first, since their text cannot say which answer is whose.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from drivebench_pipeline.construction.questions.experiments import Experiments
from drivebench_pipeline.construction.questions.items import Item, mirrored, named, with_a_partner
from drivebench_pipeline.construction.questions.topics import Topic
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.question_categories import MOST_PER_ELEMENT

MOST_PER_SAMPLE = 14
_WITH_A_TRAJECTORY = "CR"


def choose(topics: Iterable[Topic], experiments: Experiments, seed: object) -> list[Item]:
    """Each category is asked once, or once for each subgraph that links two elements."""
    groups: defaultdict[tuple[bool, bool, int, str], list[Topic]] = defaultdict(list)
    for topic in topics:
        name = topic.category.name
        link = topic.subgraph.subgraph_id if topic.subgraph and topic.is_rare else ""
        groups[not topic.is_rare, name != _WITH_A_TRAJECTORY, stable_int(seed, name), link].append(topic)
    ordered = [groups[turn] for turn in sorted(groups)]
    basket = _Basket()
    for group in ordered:
        items = [
            item for topic in group if basket.has_room(topic) for item in with_a_partner(topic, experiments)
        ]
        items.sort(key=lambda item: _preference(item, seed))
        basket.take_one(chain(items, (item for t in group if t.is_rare for item in named(t, experiments))))
    for last_resort in (named, mirrored):
        if all(item.kind == "choice" for item in basket.items):
            basket.take_one(item for topic in chain(*ordered) for item in last_resort(topic, experiments))
    return basket.items


def _preference(item: Item, seed: object) -> tuple[bool, bool, bool, int]:
    """A hash says where the one that matters should be, so that no place is the likelier answer. Left and
    right come first: they are as good as interchangeable, which near and far are not.
    """
    looks_back = item.topic.subject.is_behind or bool(item.partner and item.partner.is_behind)
    by_distance = forms.LEFT not in item.pointers
    draw = stable_int(seed, item.topic.category.name, item.where_it_matters)
    return item.is_guessable, looks_back, by_distance, draw


class _Basket:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self._asked: Counter[str] = Counter()

    def has_room(self, topic: Topic) -> bool:
        return self._asked[topic.subject.label] < MOST_PER_ELEMENT

    def take_one(self, items: Iterable[Item]) -> None:
        for item in items:
            asked = self._asked + Counter(subject.label for subject in item.asked_about)
            fits = asked.total() <= MOST_PER_SAMPLE and max(asked.values()) <= MOST_PER_ELEMENT
            if fits and not any(_repeats(item, old) for old in self.items):
                self.items.append(item)
                self._asked = asked
                return


def _repeats(new: Item, old: Item) -> bool:
    is_alike = (new.kind == "choice") == (old.kind == "choice") and new.topic.form is old.topic.form
    return is_alike and any(finding in old.findings for finding in new.findings)
