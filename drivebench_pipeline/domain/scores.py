"""How each answer scored."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import AnswerFormat, Frame, Waypoint
from drivebench_pipeline.domain.rows import AnswerRow, Row

ProtocolName = Literal["strict", "upstream"]
Status = Literal["ok", "unparsed", "error", "missing", "pending"]
NO_ANSWER = ""
ADE_CAP_M = 20.0


class Reading(AnswerRow):
    status: Literal["ok", "unparsed", "error", "pending"] = Field(
        description="The reader found an answer; it found none; its request failed; or it waits in a batch."
    )
    answer: str | None = Field(description="`Yes`, `No` or a letter; null unless `ok`.")
    reader_failed: bool = Field(default=False, description="Whether it was asked and gave no reading.")
    reason: str = Field(description="Why it was read so, or not read.")
    response_fingerprint: str = Field(
        description="Identifies the response and its question, so that no other is scored by it."
    )
    request_key: str = Field(description="The reader's reply in the journal.")
    latency_s: float | None = Field(description="How long that reply took.")


def reading_fingerprint(prediction: Prediction) -> str:
    return fingerprint(prediction.asked_fingerprint, prediction.response, prediction.ending)[:16]


class ScoredRow(AnswerRow):
    status: Status = Field(
        description="The reply was read; it could not be read; the request failed; there is no reply to the "
        "task as it now stands; or it waits in a batch."
    )
    ending: Literal["complete", "refused", "truncated"] | None = Field(description="How the reply ended.")
    rung: int | None = Field(description="The task's rung; null for the observed trajectory.")
    category: str | None = Field(description="The question's category; under `upstream`, its id's bucket.")
    protocol: ProtocolName = Field(description="The rules that it was scored by.")
    preset: str | None = Field(description="The model's input preset.")
    benchmark_fingerprint: str = Field(description="Hashes the task's key, wording and truth.")


class Score(ScoredRow):
    predicted: str | None = Field(description="The answer read from the reply; null unless `ok`.")
    read_by: Literal["rules", "model"] | None = Field(
        default=None, description="What had the last word on the reply; null without one."
    )
    correct: bool = Field(description="Whether that answer is accepted. False without one.")
    counted_answers: list[str] = Field(
        description="What summaries count, with an empty string for no answer. Always one under `strict`; "
        "under `upstream`, one for each line of output, so none or several."
    )
    correct_answer: str = Field(description="`Yes`, `No`, a letter, or the first accepted pair.")
    accepted_answers: list[str] = Field(description="Every answer that scores.")
    n_choices: int = Field(description="How many answers are on offer.")
    answer_format: AnswerFormat = Field(description="Yes/No, multiple choice or a pair of actions.")
    qa_type: str = Field(description="`ladder`, `dormant`, `distractor` or `decision`.")
    difficulty: str | None = Field(description="The question's difficulty.")
    graph_structure: str | None = Field(description="The subgraph asked about.")
    causal_status: str | None = Field(description="The status of the element asked about.")
    pair_id: str | None = Field(description="Shared by questions meant to be contrasted.")
    obstacle_type: str | None = Field(default=None, description="CoLT-Drive's object.")
    position: str | None = Field(default=None, description="Where CoLT-Drive placed it.")


class TrajectoryErrors(Row):
    """Distances in the plane between predicted and true points. Null without a trajectory to measure."""

    ade_m: float | None = Field(default=None, description="The mean error over the truth's whole horizon.")
    fde_m: float | None = Field(default=None, description="The error at the last point.")
    error_at_1s_m: float | None = Field(default=None, description="The error at 1 s exactly.")
    error_at_2s_m: float | None = Field(default=None, description="The error at 2 s exactly.")
    error_at_3s_m: float | None = Field(default=None, description="The error at 3 s exactly.")
    error_up_to_1s_m: float | None = Field(default=None, description="The mean error up to 1 s.")
    error_up_to_2s_m: float | None = Field(default=None, description="The mean error up to 2 s.")
    error_up_to_3s_m: float | None = Field(default=None, description="The mean error up to 3 s.")


class TrajectoryScore(TrajectoryErrors, ScoredRow):
    penalised_ade_m: float = Field(
        description=f"The ADE, at most {ADE_CAP_M:g} m; exactly that without a complete trajectory."
    )
    frame: Frame = Field(description="The ego pose and time that both paths are measured from.")
    horizon_s: float = Field(description="The time of the truth's last point.")
    waypoints: list[Waypoint] = Field(description="The points read from the reply.")
    predicted: str | None = Field(description="The answer given with a counterfactual trajectory.")
    correct: bool | None = Field(description="Whether that answer is accepted; null for `bte`.")
    qa_predicted: str | None = Field(description="The model's answer when asked the question alone.")
    divergence_m: float | None = Field(
        description="The mean distance of a counterfactual path from the model's factual one."
    )
    grade: str | None = Field(description="CausalDriveBench's grade, such as `GOOD`; null without an ADE.")
    flags: list[str] = Field(description="CausalDriveBench's flags, such as `ANSWER_MISMATCH`.")
