"""The tables that CoLT-Drive adds to those of every benchmark."""

from drivebench_pipeline.domain.decision_scores import Decision, DecisionStanding, SplitConsistency
from drivebench_pipeline.storage.table import ANSWER_KEY, BY_MODEL_AND_BLOCK, BY_SOURCE, Check, Table

DECISIONS = Table(
    "decisions",
    Decision,
    "The actions read from each response to a CoLT-Drive sample, without sight of the accepted pairs.",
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
    DecisionStanding,
    "Whether each model holds and changes its decision as the object demands, and how it was set up.",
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
