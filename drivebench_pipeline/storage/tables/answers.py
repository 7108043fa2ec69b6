"""The table of what models answered."""

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.storage.table import ANSWER_KEY, BY_MODEL_AND_BLOCK, Check, Table

PREDICTIONS = Table(
    "predictions",
    Prediction,
    "Each model's response to each task, before any reading or scoring.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "response_matches_status",
            "A row has a response exactly when its status is `ok`.",
            lambda row: (row.response is not None) == (row.status == "ok"),
        ),
    ),
)
