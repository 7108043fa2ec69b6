"""Datasets' own categories in the terms common to all."""

import typing
from functools import lru_cache

from drivebench_pipeline.domain.records import AgentClass

_CLASSES: dict[str, AgentClass] = {name: name for name in typing.get_args(AgentClass)} | {
    "human": "pedestrian",
    "official_signaler": "pedestrian",
    "wheelchair": "pedestrian",
    "regular_vehicle": "car",
    "large_vehicle": "truck",
    "box_truck": "truck",
    "truck_cab": "truck",
    "vehicular_trailer": "trailer",
    "school_bus": "bus",
    "articulated_bus": "bus",
    "railed_vehicle": "vehicle",
    "cyclist": "bicycle",
    "bicyclist": "bicycle",
    "wheeled_rider": "bicycle",
    "motorcyclist": "motorcycle",
}


@lru_cache(maxsize=256)
def agent_class(category: str) -> AgentClass:
    """By the most specific known part of a name like `vehicle.bus.rigid`. Anything else is an obstacle."""
    parts = reversed(category.strip().lower().split("."))
    return next((_CLASSES[part] for part in parts if part in _CLASSES), "obstacle")
