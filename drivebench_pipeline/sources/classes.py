"""Datasets' own categories in the terms common to all."""

import typing
from collections.abc import Iterable, Mapping
from functools import lru_cache

from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import Place

_OTHER_NAMES: dict[AgentClass, str] = {
    "pedestrian": "human official_signaler wheelchair stroller",
    "car": "regular_vehicle",
    "truck": "large_vehicle box_truck truck_cab",
    "trailer": "vehicular_trailer",
    "bus": "school_bus articulated_bus",
    "vehicle": "railed_vehicle",
    "bicycle": "cyclist bicyclist wheeled_rider",
    "motorcycle": "motorcyclist",
    "obstacle": (
        "animal movable_object static_object "  # nuScenes
        "bollard construction_barrel construction_cone dog sign stop_sign "  # Argoverse 2
        "message_board_trailer "
        "mobile_pedestrian_crossing_sign mobile_pedestrian_sign traffic_light_trailer wheeled_device "
        "barrier czone_sign generic_object traffic_cone"  # nuPlan
    ),
}
_CLASSES: dict[str, AgentClass] = {
    name: ours for ours in typing.get_args(AgentClass) for name in (ours, *_OTHER_NAMES.get(ours, "").split())
}


@lru_cache(maxsize=256)
def known_class(category: str) -> AgentClass | None:
    """By the most specific known part of a name like `vehicle.bus.rigid`."""
    parts = reversed(category.strip().lower().split("."))
    return next((_CLASSES[part] for part in parts if part in _CLASSES), None)


def agent_class(category: str) -> AgentClass:
    """An unknown category is an obstacle. Logs have none, since `classified` refuses them."""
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
