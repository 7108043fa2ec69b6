"""Flags on a result whose score may say more about the form of its replies than about the model."""

from collections.abc import Iterable, Mapping
from typing import Any

from drivebench_pipeline.domain.summaries import MANY_UNREAD, Flag
from drivebench_pipeline.evaluation.summaries.columns import Columns

_NOTES: dict[Flag, str] = {
    "cut_off": "{n_truncated:,} of the {n_replies:,} replies of {model} were cut off at its token limit, "
    "so its score may be too low.",
    "unread": "{n_unparsed:,} of the {n_replies:,} replies of {model} could not be read, "
    "so its score may be too low.",
}


def flags_of(scores: Columns) -> list[Flag]:
    """A reply that is unread because it was cut off raises only the first flag."""
    is_cut_off = scores.among("ending", "truncated")
    n_unread = (scores.among("status", "unparsed") & ~is_cut_off).sum()
    raised: dict[Flag, object] = {
        "cut_off": is_cut_off.any(),
        "unread": n_unread and n_unread >= MANY_UNREAD * n_replies(scores),
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def n_replies(scores: Columns) -> int:
    return int(scores.among("status", "ok", "unparsed").sum())


def flag_notes(standings: Iterable[Mapping[str, Any]]) -> list[str]:
    """A sentence for each flag on these rows of a leaderboard."""
    return [_NOTES[flag].format_map(row) for row in standings for flag in row.get("flags", ())]


def trajectory_flag_notes(standings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The same, saying which trajectories each sentence is about."""
    return [
        f"Trajectories ({trajectory_kind(row)}): {note}" for row in standings for note in flag_notes([row])
    ]


def trajectory_kind(standing: Mapping[str, Any]) -> str:
    if standing["task"] == "bte":
        return "observed"
    return f"counterfactual, rung {standing['rung']}, from {standing['frame']}"
