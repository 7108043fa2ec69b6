"""The table of how the reasoning behind each answer was judged."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import ANSWER_KEY, BY_MODEL_AND_BLOCK, AnswerRow, Check, Table

TOP_SCORE = 2


class JudgedScore(AnswerRow):
    """One judge's score for one response on one dimension."""

    judge: str = Field(description="The judge's name. Never pool the scores of two judges.")
    judge_prompt_hash: str = Field(
        description="Identifies the judge's prompt, or the version of its rules. Never pool two of these."
    )
    judge_fingerprint: str = Field(description="Identifies the judge's model and settings, with that prompt.")
    dimension: str = Field(description="What is scored. A judge may have dimensions of its own.")
    status: Literal["ok", "error", "unparsed", "pending"] = Field(
        description="It was scored; the request failed; the reply was no verdict; or it is in a batch."
    )
    score: int | None = Field(default=None, description="0, 1 or 2; null unless `ok`.")
    reason: str | None = Field(default=None, description="The judge's grounds, or why there is no score.")
    request_key: str | None = Field(
        default=None, description="The reply's key in the journal and `spending`."
    )


JUDGED_SCORES = Table(
    "judged_scores",
    JudgedScore,
    "The quality of each response's reasoning, one row per judge and dimension. A failed judgement is null.",
    key=(*ANSWER_KEY, "judge", "dimension"),
    main=True,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "score_matches_status",
            f"A score is 0 to {TOP_SCORE} when its status is `ok`, and null otherwise.",
            lambda row: row.score in range(TOP_SCORE + 1) if row.status == "ok" else row.score is None,
        ),
    ),
)
