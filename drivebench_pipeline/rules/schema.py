"""What a file of driving rules holds."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from drivebench_pipeline.config.section import Section

GENERIC = "GENERIC"
PRIORITIES = (
    *("override", "safety stop", "right of way", "speed", "lane"),
    *("manoeuvre", "parking", "equipment", "advisory"),
)
"""What each priority stands for. The lower number wins."""
LONGEST_TEXT = 2000


def _usable_id(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("should be 1 to 64 letters, digits, `_`, `.` or `-`")
    return name


def _one_line(text: str) -> str:
    return " ".join(text.split())


Id = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_usable_id)]
Jurisdiction = Annotated[Id, AfterValidator(str.upper)]
Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_TEXT),
    AfterValidator(_one_line),
]
Category = Literal[
    "TRAFFIC_CONTROL", "RIGHT_OF_WAY", "SPEED_REGULATION", "LANE_DISCIPLINE", "TURNING_AND_MANEUVERING",
    "PEDESTRIAN_SAFETY", "PARKING_AND_STOPPING", "VEHICLE_SAFETY", "SPECIAL_SITUATIONS",
    "ROAD_USER_INTERACTION",
]  # fmt: skip


class Rule(Section):
    rule_id: Id
    name: Text
    priority: int = Field(ge=0, le=len(PRIORITIES) - 1)
    category: Category
    subcategory: Text | None = None
    description: Text | None = None
    vision_cues: list[Text] = []
    sign_names: list[Text] = []
    when_to_apply: Text
    required_action: Text
    related_rules: list[Id] = []
    overrides: list[Id] = []
    """Rules that are not shown wherever this one is."""


class RuleFile(Section):
    jurisdiction: Jurisdiction = GENERIC
    name: Text | None = None
    authority: Text | None = None
    driving_side: Literal["left", "right"] | None = None
    speed_unit: Literal["km/h", "mph"] | None = None
    locations: list[Text] = []
    """Patterns for `records.location`, in which `*` stands for anything."""
    rules: list[Rule] = []
    remove: list[Id] = []
    """Rules that are not shown in this jurisdiction."""
