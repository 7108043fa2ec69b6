"""CoLT-Drive's answers: a longitudinal and a lateral action, spelt `slow_down+keep_lane`."""

from typing import Final, Literal, get_args

Longitudinal = Literal["keep_speed", "slow_down", "yield", "creep", "stop", "speed_up"]
Lateral = Literal["keep_lane", "nudge_left", "nudge_right"]
Axis = Literal["lon", "lat"]
PromptVariant = Literal["complex", "base"]

ACTIONS: dict[Axis, tuple[str, ...]] = {"lon": get_args(Longitudinal), "lat": get_args(Lateral)}
CARRYING_ON: dict[Axis, str] = {"lon": "keep_speed", "lat": "keep_lane"}
"""What a decision means by saying nothing of an axis."""
DECISION: Final = "decision"
"""The `question_id`, `qa_type` and `answer_format` of a CoLT-Drive sample's one question."""
HARMLESS = "false_positive"
"""The category whose objects call for no change."""


def pair(lon: str, lat: str) -> str:
    """Spell two actions as one answer."""
    return f"{lon}+{lat}"


def actions_of(answer: str) -> list[str]:
    """Split an answer into its longitudinal and its lateral action."""
    return answer.split("+")


PAIRS = tuple(sorted(pair(lon, lat) for lon in ACTIONS["lon"] for lat in ACTIONS["lat"]))
