"""The table of judged reasoning."""

from drivebench_pipeline.domain.judgements import TOP_SCORE, JudgedScore
from drivebench_pipeline.storage.table import ANSWER_KEY, BY_MODEL_AND_BLOCK, Check, Table

JUDGED_SCORES = Table(
    "judged_scores",
    JudgedScore,
    "The quality of each response's reasoning, one row per judge and dimension. A failed judgement is null.",
    key=(*ANSWER_KEY, "judge", "dimension"),
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "score_matches_status",
            f"A score is 0 to {TOP_SCORE} when its status is `ok`, and null otherwise.",
            lambda row: row.score in range(TOP_SCORE + 1) if row.status == "ok" else row.score is None,
        ),
    ),
)
