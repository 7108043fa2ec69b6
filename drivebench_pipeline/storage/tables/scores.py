"""The tables of scores and their summaries."""

from drivebench_pipeline.domain.rows import BASE_VARIANT
from drivebench_pipeline.domain.scores import ADE_CAP_M, Reading, Score, TrajectoryScore
from drivebench_pipeline.domain.summaries import (
    AnswerCount,
    Breakdown,
    Comparison,
    Consistency,
    Correlation,
    LeaderboardRow,
    QuestionGroups,
    TrajectoryStanding,
)
from drivebench_pipeline.storage.table import (
    ANSWER_KEY,
    BY_MODEL_AND_BLOCK,
    BY_SOURCE,
    QUESTION_KEY,
    Check,
    Table,
)

_SCORE_CHECKS: tuple[Check[Score], ...] = (
    Check(
        "answer_matches_status",
        "A row has an answer exactly when its status is `ok`.",
        lambda row: (row.predicted is not None) == (row.status == "ok"),
    ),
    Check(
        "correct_means_accepted",
        "A row is correct exactly when its answer is accepted.",
        lambda row: row.correct == (row.predicted in row.accepted_answers),
    ),
)

READINGS = Table(
    "readings",
    Reading,
    "What `answer_reader` took from each Yes/No or multiple-choice response that the rules could not read.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
)
SCORES = Table(
    "scores",
    Score,
    "Exactly one row per model and question, answered or not, so a plain average of `correct` is right.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        *_SCORE_CHECKS,
        Check(
            "base_only",
            "No rotation, repeat or fault is among the rows.",
            lambda row: (row.variant, row.repeat) == (BASE_VARIANT, 0),
        ),
    ),
)
VARIANT_SCORES = Table(
    "variant_scores",
    Score,
    "The scores of option rotations, repeats and faults. Letters are those of the question as it was asked.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=_SCORE_CHECKS,
)
TRAJECTORY_SCORES = Table(
    "trajectory_scores",
    TrajectoryScore,
    "One row per model, trajectory task and repeat, answered or not.",
    key=ANSWER_KEY,
    partition_by=BY_MODEL_AND_BLOCK,
    checks=(
        Check(
            "error_matches_status",
            "A row has an ADE exactly when its status is `ok`.",
            lambda row: (row.ade_m is not None) == (row.status == "ok"),
        ),
        Check(
            "failure_costs_most",
            f"The penalised ADE is at most {ADE_CAP_M:g} m, and exactly that for a failure.",
            lambda row: (
                row.penalised_ade_m == ADE_CAP_M or (row.status == "ok" and row.penalised_ade_m < ADE_CAP_M)
            ),
        ),
    ),
)
QUESTION_GROUPS = Table(
    "question_groups",
    QuestionGroups,
    "The groups that each question belongs to in `breakdowns`, besides those that are columns of `scores`.",
    key=QUESTION_KEY,
    partition_by=BY_SOURCE,
)
LEADERBOARD = Table(
    "leaderboard",
    LeaderboardRow,
    "One row per model that answers the source's questions, beside what guessing would score.",
    key=("model",),
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "partial_is_unranked",
            "A partial result has no rank.",
            lambda row: not row.partial or row.rank is None,
        ),
        Check(
            "failures_are_counted",
            "Under `strict`, missing, failed, unread and pending answers are all in the denominator.",
            lambda row: (
                row.protocol != "strict"
                or row.n_correct + row.n_missing + row.n_error + row.n_unparsed + row.n_pending <= row.n
            ),
        ),
    ),
)
BREAKDOWNS = Table(
    "breakdowns",
    Breakdown,
    "Accuracy by rung, type, category, difficulty, graph structure, causal status, format and the columns of "
    "`question_groups`; for CoLT-Drive, by category, position and obstacle.",
    key=("model", "dimension", "value"),
    partition_by=BY_SOURCE,
)
ANSWER_DISTRIBUTION = Table(
    "answer_distribution",
    AnswerCount,
    "How often each model gives each answer, beside how often that answer is correct.",
    key=("model", "answer_format", "answer"),
    partition_by=BY_SOURCE,
)
CONSISTENCY = Table(
    "consistency",
    Consistency,
    "Whether a model keeps its choice when options are rotated or a question is repeated.",
    key=("model", "across"),
    partition_by=BY_SOURCE,
)
COMPARISONS = Table(
    "comparisons",
    Comparison,
    "Every pair of models on identical questions, each fine-tune against its backbone among them.",
    key=("model", "versus"),
    partition_by=BY_SOURCE,
)
TRAJECTORY_LEADERBOARD = Table(
    "trajectory_leaderboard",
    TrajectoryStanding,
    "One row per model and kind of trajectory. Errors are means over those scored; ranks count failures.",
    key=("task", "rung", "frame", "model"),
    partition_by=BY_SOURCE,
)
CORRELATIONS = Table(
    "correlations",
    Correlation,
    "QA accuracy against trajectory error, across models and across each model's samples.",
    key=("across", "model", "task", "method"),
    partition_by=BY_SOURCE,
)
