"""The tables that CoLT-Drive adds to those of every benchmark."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.decisions import Axis, Lateral, Longitudinal, PromptVariant, pair
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.tables import (
    ANSWER_KEY,
    BY_MODEL_AND_BLOCK,
    BY_SOURCE,
    AnswerRow,
    Check,
    Table,
)
from drivebench_pipeline.evaluation.tables import FLAGS, Flag, ProtocolName, Summary

_INTERVAL = "The lower end of its interval. Null below ten scenes."
_UPPER_END = "The upper end of that interval."


class Decision(AnswerRow):
    """The actions read from one response."""

    status: Literal["ok", "unparsed", "error", "pending"] = Field(
        description="Both actions were read; not both; the reader's request failed; or it waits in a batch."
    )
    lon_action: Longitudinal | None = Field(default=None, description="Null where none could be read.")
    lat_action: Lateral | None = Field(default=None, description="Null where none could be read.")
    filled: list[Axis] = Field(
        default=[], description="The axis that the response leaves out, taken as `keep_speed` or `keep_lane`."
    )
    read_by: Literal["rules", "model"] = Field(description="What read the decision.")
    reader_failed: bool = Field(default=False, description="Whether the model was asked and gave no reading.")
    reason: str = Field(description="Why it was read so, or not read.")
    excerpt: str = Field(description="The start of the text that was read; empty where none was found.")
    protocol: ProtocolName = Field(description="The rules that it was read by.")
    response_fingerprint: str = Field(
        description="Identifies the response, so that no other is scored by it."
    )
    request_key: str | None = Field(default=None, description="The reader's reply in the journal.")
    latency_s: float | None = Field(default=None, description="How long that reply took.")

    @property
    def answer(self) -> str | None:
        return pair(self.lon_action, self.lat_action) if self.lon_action and self.lat_action else None

    def in_words(self) -> list[str]:
        """What `why` says of it."""
        lines = [
            f"{self.lon_action or 'none'}, {self.lat_action or 'none'}, by {self.read_by}. {self.reason}"
        ]
        if self.filled:
            lines.append("An axis that the response leaves out is taken to stay as it is.")
        return lines


def response_fingerprint(prediction: Prediction) -> str:
    """Identify a response, so that a decision is used for no other."""
    return fingerprint(prediction.response, prediction.ending)[:16]


class DecisionLeaderboardRow(Summary):
    """One model's hold, update and joint scores on a split, and its set-up."""

    baseline: bool = Field(description="Whether the model is one of the baselines.")
    flags: list[Flag] = Field(default=[], description=FLAGS)
    accuracy: float = Field(description="As in `leaderboard`: over the whole split.")
    n_hold: int = Field(description="The `false_positive` samples.")
    hold_rate: float | None = Field(description="The accuracy on those.")
    hold_ci_low: float | None = Field(description=_INTERVAL)
    hold_ci_high: float | None = Field(description=_UPPER_END)
    n_update: int = Field(description="The samples of every other category.")
    update_rate: float | None = Field(description="The accuracy on those.")
    update_ci_low: float | None = Field(description=_INTERVAL)
    update_ci_high: float | None = Field(description=_UPPER_END)
    n_joint: int = Field(
        description="The contrasts: two samples of a scene, one of each group, that accept no pair in common."
    )
    joint_score: float | None = Field(
        description="The share of contrasts with both decisions right. A constant answer scores 0."
    )
    joint_ci_low: float | None = Field(description=_INTERVAL)
    joint_ci_high: float | None = Field(description=_UPPER_END)
    prompt: PromptVariant | None = Field(description="Structured (`complex`) or open. Null for baselines.")
    prompt_sha256: str | None = Field(
        description="A hash of the prompt as sent. Null where none was sent from here."
    )
    system_sha256: str | None = Field(description="A hash of the system message as sent.")
    official_prompt: bool | None = Field(description="Whether both hashes are the published ones.")
    reader: str | None = Field(description="The model that reads decisions, if any.")
    differences: list[str] = Field(
        description="How it differs from the published set-up. Each starts `prompt:`, `generation:` or "
        "`judge:`."
    )


class SplitConsistency(Summary):
    """One model's decisions on the targets that two splits share."""

    other_source: str = Field(description="The split that shows the same targets with other traffic.")
    n: int = Field(description="The targets that both splits show.")
    same_decision: float = Field(description="The share with one readable decision in both.")
    ci_low: float | None = Field(description=_INTERVAL)
    ci_high: float | None = Field(description=_UPPER_END)
    both_correct: float = Field(description="The share that is right in both.")
    accuracy: float = Field(description="The accuracy on those targets in this split.")
    other_accuracy: float = Field(description="The accuracy on those targets in the other split.")


DECISIONS = Table(
    "decisions",
    Decision,
    "The actions read from each response to a CoLT-Drive sample, without seeing the accepted pairs.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "actions_match_status",
            "A row has both actions exactly when its status is `ok`.",
            lambda row: (row.answer is not None) == (row.status == "ok"),
        ),
    ),
)
DECISION_LEADERBOARD = Table(
    "decision_leaderboard",
    DecisionLeaderboardRow,
    "Whether each model keeps its decision for a harmless object and changes it for the others, and how it "
    "was set up.",
    key=("model",),
    partition_by=BY_SOURCE,
)
SPLIT_CONSISTENCY = Table(
    "split_consistency",
    SplitConsistency,
    "Whether a model decides alike with and without background traffic.",
    key=("other_source", "model"),
    partition_by=BY_SOURCE,
)
