"""What is said beside results: flags on doubtful or partial scores, and what to compare them with."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from drivebench_pipeline.evaluation.tables import Flag
from drivebench_pipeline.reporting.display import percent

_NOTES: dict[Flag, str] = {
    "cut_off": "{n_truncated:,} of the {n_replies:,} replies of {model} were cut off at its token limit, "
    "so its score may be too low.",
    "unread": "{n_unparsed:,} of the {n_replies:,} replies of {model} could not be read, "
    "so its score may be too low.",
}
ASKED = {"mark": "by marks", "words": "in words", None: None}
EVERY_MODEL = ""
_CLAIMS = ("rank", "beats_blind_baselines", "p_value", "p_holm", "significant")


def flag_notes(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """A sentence for each flag on these rows of a leaderboard."""
    return [_NOTES[flag].format_map(row) for row in rows for flag in row["flags"] or ()]


def trajectory_flag_notes(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """As `flag_notes`, saying which trajectories each sentence is about."""
    return [f"Trajectories ({_trajectory_kind(row)}): {note}" for row in rows for note in flag_notes([row])]


def twin_notes(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """What pair accuracy is, what the places of the marks give away, and who was asked in words."""
    notes = []
    if any(row["n_pairs"] for row in rows):
        notes.append(
            "Pairs is the share of twin pairs with both questions right. Guessing scores 25 % there."
        )
    if tried := next((row for row in rows if row["position_only_accuracy"] is not None), None):
        accuracy, pairs = (percent(tried[f"position_only_{name}"]) for name in ("accuracy", "pair_accuracy"))
        notes.append(
            "position_only, a classifier that knows only each mark's camera, place and size, gets "
            f"{accuracy} % of questions and {pairs} % of pairs right. A model should beat that too."
        )
    if in_words := [row["model"] for row in rows if row["refer"] == "words"]:
        notes.append(
            f"Asked in words: {', '.join(in_words)}. Unlike a mark, a description hints at the answer, so a "
            "model can then beat the blind baselines without looking. The table `benchmark_checks` says by "
            "how much."
        )
    return notes


def _trajectory_kind(row: Mapping[str, Any]) -> str:
    if row["task"] == "bte":
        return "observed"
    return f"counterfactual, rung {row['rung']}, from {row['frame']}"


def as_of_now(row: dict[str, Any], unfinished: Collection[str]) -> dict[str, Any]:
    """A stored summary row, made partial and without its claims if its models have work to do by now.

    A row without a model is about them all.
    """
    if "partial" in row and any(
        row["model"] is None or model in (row["model"], row.get("versus"), EVERY_MODEL)
        for model in unfinished
    ):
        return row | {"partial": True} | {name: None for name in _CLAIMS if name in row}
    return row
