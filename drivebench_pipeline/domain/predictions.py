"""What models answered."""

import json
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import ANSWER_KEY, BY_MODEL_AND_BLOCK, AnswerRow, Check, Table


class Prediction(AnswerRow):
    """One model's response to one task."""

    status: Literal["ok", "error", "missing", "pending"] = Field(
        description="A reply came; the request failed, or the default `max_tokens` cut its reply off; "
        "stored outputs lack it; or it waits in a batch."
    )
    response: str | None = Field(default=None, description="The reply, verbatim.")
    ending: Literal["complete", "refused", "truncated"] | None = Field(
        default=None, description="How the reply ended."
    )
    superseded_responses: list[str] = Field(
        default=[], description="Earlier duplicates of this answer in stored outputs."
    )
    error: str | None = Field(default=None, description="Why there is no reply.")
    preset: str | None = Field(default=None, description="The input preset: what the model was shown.")
    future_shown: list[str] | None = Field(
        default=None,
        description="The inputs that may reveal what follows T=0: `nav_command`, a release's `preamble`. "
        "Null for stored outputs and baselines. What the question itself reveals is in `qa`.",
    )
    prompt: str | None = Field(default=None, description="The text asked, after the sample's shared content.")
    asked_fingerprint: str = Field(
        description="Identifies the task as it stood when asked, so that no answer is scored against another."
    )
    request_key: str | None = Field(
        default=None, description="The reply's key in the journal and `spending`."
    )
    latency_s: float | None = Field(default=None, description="How long the reply took.")


class FaultDelivery(AnswerRow):
    """What an audit's fault did to one question's request."""

    delivered: bool = Field(description="Whether the fault changed the request. If not, nothing was asked.")
    reason: str | None = Field(default=None, description="Why it was not delivered.")
    masked: str | None = Field(default=None, description="The label of the agent masked.")
    is_named: bool | None = Field(default=None, description="Whether the question names it, if known.")
    donor: str | None = Field(default=None, description="The scene and sample shown instead.")


def trajectory_text(points: Iterable[tuple[float, float, float]], answer: str | None = None) -> str:
    """Points of time, x and y as a response, in the form that the trajectory prompt asks for."""
    waypoints = [{"t": t_s, "x": round(x_m, 4), "y": round(y_m, 4)} for t_s, x_m, y_m in points]
    return json.dumps(
        {"waypoints": waypoints} if answer is None else {"answer": answer, "waypoints": waypoints}
    )


PREDICTIONS = Table(
    "predictions",
    Prediction,
    "Each model's response to each task, before any reading or scoring.",
    key=ANSWER_KEY,
    main=True,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "response_matches_status",
            "A row has a response exactly when its status is `ok`.",
            lambda row: (row.response is not None) == (row.status == "ok"),
        ),
    ),
)
FAULT_DELIVERIES = Table(
    "fault_deliveries",
    FaultDelivery,
    "What each fault did to each question's request. Delivered ones have a row in `predictions` too.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "reason_given",
            "A row has a reason exactly when its fault was not delivered.",
            lambda row: row.delivered == (row.reason is None),
        ),
    ),
)
