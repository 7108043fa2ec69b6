"""Marks: the boxes that point out what a question is about, so that its words need not."""

import math

from pydantic import Field

from drivebench_pipeline.domain.records import Point
from drivebench_pipeline.domain.rows import Row

RED, BLUE = "red", "blue"
NONE_OPTION = "None of them"
FROM_ABOVE = "bev"
"""Stands for a camera's name in a view from above."""
_IN_LINE_M = 0.5


class Mark(Row):
    element: str = Field(description="The graph id of what is marked.")
    tag: str = Field(description="`red`, `blue`, or the letter of an option.")
    in_words: str = Field(description="Such as `the car 12 m ahead and 3 m to your left`.")
    element_class: str = Field(description="An agent's class, or else `signal` or `obstacle`.")
    is_agent: bool = Field(default=True, description="Whether it has a row in `agents`.")
    distance_m: float | None = Field(description="From the ego at T=0; null where nobody has placed it.")
    camera: str = Field(description="The camera whose T=0 frame is marked; `bev` for a log without frames.")
    box: list[float] = Field(
        min_length=4,
        max_length=4,
        description="Left, top, right and bottom, as shares of that picture's sides.",
    )
    line: list[float] = Field(
        default=[], description="A stop line drawn in place of the box: x and y of each end, as shares."
    )
    outline: list[Point] = Field(
        default=[], description="Its footprint or its stop line at T=0, for a view from above."
    )


def place_in_words(x_m: float, y_m: float) -> str:
    """Such as "12 m ahead and 3 m to your left"."""
    lengthwise = f"{math.floor(abs(x_m) + 0.5)} m {'ahead' if x_m >= 0 else 'behind you'}"
    if abs(y_m) < _IN_LINE_M:
        return lengthwise
    return f"{lengthwise} and {math.floor(abs(y_m) + 0.5)} m to your {'left' if y_m > 0 else 'right'}"


def box_option(letter: str) -> str:
    """The text of the option that stands for a lettered box."""
    return f"Box {letter}"
