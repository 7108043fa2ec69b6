"""Datasets' own categories in the terms common to all."""

import typing
from collections.abc import Iterable, Mapping
from functools import lru_cache

from drivebench_pipeline.config.sources import KINDS
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import Place

_CLASSES: dict[str, AgentClass] = {ours: ours for ours in typing.get_args(AgentClass)} | {
    name: ours
    for kind in KINDS.values()
    for ours, names in kind.class_names.items()
    for name in names.split()
}
"""One vocabulary for all kinds, since a release states its agents' categories but not always its dataset."""


@lru_cache(maxsize=256)
def known_class(category: str) -> AgentClass | None:
    """The class of the most specific known part of a name like `vehicle.bus.rigid`, or None."""
    parts = reversed(category.strip().lower().split("."))
    return next((_CLASSES[part] for part in parts if part in _CLASSES), None)


def agent_class(category: str) -> AgentClass:
    """A category's class. An unknown one is an obstacle; logs have none, as `classified` refuses them."""
    return known_class(category) or "obstacle"


def classified(categories: Iterable[str], classes: Mapping[str, AgentClass], place: Place) -> dict[str, str]:
    """The name under which each of a log's categories is stored. One that the entry's `classes` lists gains
    its class as a last part, as in `van.car`, so that every later stage reads it alike.
    """
    given = {name.strip().lower(): ours for name, ours in classes.items()}
    names = {c: f"{c}.{ours}" if (ours := given.get(c.strip().lower())) else c for c in set(categories)}
    if unknown := sorted(name for name in names.values() if not known_class(name)):
        problem = f"the logs hold objects of unknown classes: {', '.join(map(repr, unknown[:20]))}"
        remedy = (
            f"Say what each is, as in `classes: {{{unknown[0]}: car}}`. "
            f"The classes are {', '.join(typing.get_args(AgentClass))}."
        )
        raise InputError(place("classes"), problem, remedy)
    return names
