"""What the mentions of one passage come to on one axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from drivebench_pipeline.domain.decisions import CARRYING_ON, Axis
from drivebench_pipeline.evaluation.decisions.mentions import Mention
from drivebench_pipeline.evaluation.decisions.wordings import SIDEWAYS

HEDGED, TENTATIVE, UNCLEAR, ABSENT = "hedged", "tentative", "unclear", "absent"
_HALTING = {"yield", "creep", "stop"}
LEADS_TO = {
    "keep_lane": {"nudge_left", "nudge_right", SIDEWAYS},
    SIDEWAYS: {"nudge_left", "nudge_right"},
    "slow_down": _HALTING,
}
"""A later action that says more than the first, and does not gainsay it."""
_GOES_WITH = (
    {"slow_down", *_HALTING},
    {"nudge_left", "keep_lane", SIDEWAYS},
    {"nudge_right", "keep_lane", SIDEWAYS},
)
_A_LIST = 3


@dataclass(frozen=True)
class Verdict:
    action: str = ABSENT
    """An action, or why there is none."""
    is_weak: bool = False
    excerpt: str = ""


def fold(axis: Axis, mentions: Sequence[Mention]) -> Verdict:
    """The first action asked for, unless a later one says more or is committed to."""
    if _is_hedged(axis, mentions):
        return Verdict(HEDGED)
    own = [mention for mention in mentions if mention.axis == axis]
    asked = [mention for mention in own if mention.stance == "asked"]
    if len({mention.action for mention in asked if not (mention.is_weak or mention.is_later)}) >= _A_LIST:
        return Verdict(UNCLEAR)
    standing = Verdict()
    for mention in asked:
        standing = _after(standing, mention)
    if standing.action != ABSENT:
        doubts = (m.action for m in own if m.stance == "unclear" and not (m.is_later or m.is_weak))
        return Verdict(UNCLEAR) if any(_would_change(standing.action, a) for a in doubts) else standing
    if any(mention.stance == "unclear" for mention in own):
        return Verdict(UNCLEAR, is_weak=True)
    if any(mention.stance == "tentative" for mention in own):
        return Verdict(TENTATIVE)
    ruled_out = {mention.action for mention in own}
    if ruled_out & {SIDEWAYS, "slow_down"} and CARRYING_ON[axis] not in ruled_out:
        return Verdict(CARRYING_ON[axis], is_weak=True)
    return Verdict(UNCLEAR, is_weak=True) if own else standing


def _after(standing: Verdict, mention: Mention) -> Verdict:
    first, new = standing.action, Verdict(mention.action, mention.is_weak)
    if first == ABSENT or (first == SIDEWAYS and mention.action in LEADS_TO[first]):
        return new
    if standing.is_weak and not mention.is_later and (not mention.is_weak or first == "keep_speed"):
        return standing if mention.action == SIDEWAYS else new
    if (
        mention.is_weak
        and first == "keep_lane"
        and mention.action.startswith("nudge")
        and not mention.is_later
    ):
        return Verdict(UNCLEAR)
    if mention.is_weak or first in (mention.action, UNCLEAR):
        return standing
    if mention.action in LEADS_TO.get(first, ()):
        return standing if mention.is_later and first == "keep_lane" else new
    if mention.is_later or agree(first, mention.action):
        return standing
    if first == "keep_speed" and mention.is_firm:
        return new
    return standing if mention.action == "keep_speed" and not mention.is_firm else Verdict(UNCLEAR)


def _would_change(standing: str, action: str) -> bool:
    return action in LEADS_TO.get(standing, ()) or not agree(standing, action)


def agree(one: str, other: str) -> bool:
    return one == other or any({one, other} <= group for group in _GOES_WITH)


def _is_hedged(axis: Axis, mentions: Sequence[Mention]) -> bool:
    """Whether the axis's action is one of several on offer. Options for a later emergency are no hedge."""
    live = [mention for mention in mentions if mention.stance != "negated"]
    for number, (first, second) in enumerate(pairwise(live)):
        if not second.is_alternative or first.action == second.action:
            continue
        rival = next((m for m in reversed(live[: number + 1]) if m.axis == second.axis), first)
        is_settled = any(
            m.axis == axis and m.stance == "asked" and m is not rival for m in live[: number + 1]
        )
        if axis in (rival.axis, second.axis) and rival.action != second.action:
            is_fallback = rival.stance == "tentative" or rival.is_weak or rival.is_later
            if not (is_settled and is_fallback):
                return True
    return False
