"""The tables of scores and summaries. Shares are fractions; intervals are 95 % and resample scenes."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import AnswerFormat, Frame, Waypoint
from drivebench_pipeline.domain.tables import (
    ANSWER_KEY,
    BASE_VARIANT,
    BY_MODEL_AND_BLOCK,
    BY_SOURCE,
    QUESTION_KEY,
    AnswerRow,
    Check,
    QuestionRow,
    Row,
    Table,
)

ProtocolName = Literal["strict", "upstream"]
Status = Literal["ok", "unparsed", "error", "missing", "pending", "unscored"]
NO_ANSWER = ""
ADE_CAP_M = 20.0
_NO_INTERVAL = "Null below ten scenes, or where scenes are unknown."
MANY_UNREAD = 0.05
QUESTION_DIMENSIONS = (
    "rung", "qa_type", "category", "difficulty", "graph_structure", "causal_status", "answer_format",
)  # fmt: skip
"""The columns of `scores` that accuracy is broken down by, unless the benchmark names others."""
GROUP_DIMENSIONS = ("location", "ego_speed", "subject_class", "distance", "position_only")
"""The columns of `question_groups`."""

Refer = Literal["mark", "words"]
MetricFormat = Literal["percent", "number"]
Flag = Literal["cut_off", "unread"]
FLAGS = (
    f"Why the score may be too low: `cut_off` if any reply was, and `unread` if {MANY_UNREAD:.0%} or more of "
    "the replies were whole but could not be read."
)


class Reading(AnswerRow):
    """What `answer_reader` took from one response."""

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

    def in_words(self) -> list[str]:
        """What `why` says of it."""
        return [f"{self.answer or 'none'}, by model. {self.reason}"]


def reading_fingerprint(prediction: Prediction) -> str:
    """Identify a response and its question, so that a reading is used for no other."""
    return fingerprint(prediction.asked_fingerprint, prediction.response, prediction.ending)[:16]


class ScoredRow(AnswerRow):
    """The columns that the scores of questions and of trajectories share."""

    status: Status = Field(
        description="The reply was read; it could not be read; the request failed; there is no reply to the "
        "task as it now stands; it waits in a batch; or it is free text without a judge's verdict."
    )
    ending: Literal["complete", "refused", "truncated"] | None = Field(description="How the reply ended.")
    rung: int | None = Field(description="The task's rung; null for the observed trajectory.")
    category: str | None = Field(description="The question's category; under `upstream`, its id's bucket.")
    protocol: ProtocolName = Field(description="The rules that it was scored by.")
    preset: str | None = Field(description="The model's input preset.")
    benchmark_fingerprint: str = Field(description="Hashes the task's key, wording and truth.")


class Score(ScoredRow):
    """How one answer to a question scored."""

    predicted: str | None = Field(description="The answer read from the reply; null unless `ok`.")
    read_by: Literal["rules", "model"] | None = Field(
        default=None, description="What read the answer; null without a reply."
    )
    correct: bool | None = Field(
        description="Whether that answer is right. False without one, and null if `unscored`."
    )
    counted_answers: list[str] = Field(
        description="What summaries count, with an empty string for no answer. Always one under `strict`; "
        "under `upstream`, one for each line of output, so none or several. A number or text that is near "
        "enough stands here as the key, and an `unscored` answer not at all."
    )
    correct_answer: str = Field(description="`Yes`, `No`, a letter, a number, a text or a pair.")
    accepted_answers: list[str] = Field(description="Every answer that scores.")
    n_choices: int = Field(description="How many answers are on offer; 0 for a number or free text.")
    answer_format: AnswerFormat = Field(description="The question's format.")
    qa_type: str = Field(description="`ladder`, `dormant`, `distractor`, `decision` or `general`.")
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
    """How one predicted trajectory scored."""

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
    in_band: bool | None = Field(
        default=None,
        description="Whether every point is within 1 m of the fitted drivers' spread; null unless simulated.",
    )
    right_way: bool | None = Field(
        default=None,
        description="Whether it leaves the model's own observed-scene path the way that the truth leaves the "
        "log, or keeps to it where the truth does. Null unless simulated, or if the truth leaves too late.",
    )
    grade: str | None = Field(description="CausalDriveBench's grade, such as `GOOD`; null without an ADE.")
    flags: list[str] = Field(description="CausalDriveBench's flags, such as `ANSWER_MISMATCH`.")


class QuestionGroups(QuestionRow):
    """The groups that one question belongs to."""

    location: str | None = Field(description="The dataset's name for the map area.")
    ego_speed: str | None = Field(description="The ego's speed at T=0, as a band such as `4 to 8 m/s`.")
    subject_class: str | None = Field(
        description="The class of the red mark or, among lettered ones, of the key. Null without marks."
    )
    distance: str | None = Field(description="How far away that is, as a band such as `10 to 20 m`.")
    position_only: Literal["solved", "failed"] | None = Field(
        default=None,
        description="How a classifier fares that knows only each mark's camera, place and size. Null without "
        "marks, and where there is too little to learn from.",
    )


class Summary(Row):
    """The columns that say whose results a summary is about, and on what."""

    model: str = Field(description="The model's name in the configuration.")
    partial: bool = Field(
        description="Whether work on these results is stale, undone, pending or to be tried again."
    )
    protocol: ProtocolName = Field(description="The rules that they were scored by.")
    benchmark_fingerprint: str = Field(
        description="Hashes the keys, wording and truth of the source's tasks."
    )


class RankedSummary(Summary):
    """The columns that the two leaderboards share."""

    rank: int | None = Field(description="1 is best, and ties share a rank. Null while partial.")
    baseline: bool = Field(description="Whether the model is one of the baselines.")
    preset: str | None = Field(description="The model's input preset.")
    refer: Refer | None = Field(
        default=None,
        description="Whether it was asked by marks or in words, which may hint at the answer. Null for "
        "baselines, for an unknown preset and where no question has marks.",
    )
    flags: list[Flag] = Field(default=[], description=FLAGS)
    n_replies: int | None = Field(default=None, description="Tasks with a reply, read or not.")
    n_missing: int = Field(description="Tasks without a reply.")
    n_error: int = Field(description="Tasks whose request failed.")
    n_unparsed: int = Field(description="Replies that could not be read.")
    n_pending: int = Field(description="Tasks that wait in a batch.")
    n_truncated: int | None = Field(default=None, description="Replies that were cut off, read or not.")


class Accuracy(Row):
    """Accuracy on some questions, beside what guessing would score there."""

    n: int = Field(description="The denominator: under `strict`, every question but the unscored.")
    n_correct: int = Field(description="Correct answers.")
    n_scenes: int = Field(description="The scenes that they come from.")
    accuracy: float | None = Field(description="`n_correct / n`; null where `upstream` counts nothing.")
    ci_low: float | None = Field(description=f"The accuracy's interval. {_NO_INTERVAL}")
    ci_high: float | None = Field(description="The upper end of that interval.")
    n_pairs: int | None = Field(
        default=None, description="The pairs of twins with both questions among them."
    )
    pair_accuracy: float | None = Field(
        default=None,
        description="The share of those with both right. Guessing gets 25 %, and a constant answer none.",
    )
    pair_ci_low: float | None = Field(default=None, description=f"That share's interval. {_NO_INTERVAL}")
    pair_ci_high: float | None = Field(default=None, description="The upper end of that interval.")
    balanced_accuracy: float | None = Field(
        description="The mean recall of the correct answers of each format, weighted by the formats' sizes. "
        "For CoLT-Drive, the mean over categories."
    )
    balanced_ci_low: float | None = Field(description=f"The balanced accuracy's interval. {_NO_INTERVAL}")
    balanced_ci_high: float | None = Field(description="The upper end of that interval.")
    chance: float | None = Field(description="The expected accuracy of uniform guessing.")
    balanced_chance: float | None = Field(
        description="A constant answer's balanced accuracy: `chance`, if every answer is right somewhere."
    )
    constant_answer: str | None = Field(description="The best constant answer per format, such as `No/A`.")
    constant_accuracy: float | None = Field(description="The accuracy of always giving it.")


class LeaderboardRow(Accuracy, RankedSummary):
    """One model's result on a source's questions."""

    beats_blind_baselines: bool | None = Field(
        description="Whether it is significantly above the best constant, `most_frequent` and `random`. "
        "Null while partial, and where it is above them but too few scenes can show that."
    )
    favoured_answer: str | None = Field(description="The answer that it gives most in excess of the truth.")
    answer_bias: float | None = Field(description="That excess, as a share of the answer's format.")
    n_unscored: int = Field(
        default=0, description="Free-text questions without a judge's verdict. They are not in `n`."
    )
    n_refused: int = Field(description="Replies that ended in a refusal, read or not.")
    position_only_accuracy: float | None = Field(
        default=None,
        description="What a classifier scores on the marked questions from their marks' places and sizes.",
    )
    position_only_pair_accuracy: float | None = Field(default=None, description="Its `pair_accuracy`.")
    n_benchmark_errors: int = Field(
        default=0,
        description="Scenes, files or questions that could not be read or built, and are in no model's `n`. "
        "See `problems` before you compare with results from elsewhere.",
    )


class Breakdown(Accuracy, Summary):
    """One model's accuracy on one group of questions."""

    dimension: str = Field(description="The column that is grouped by.")
    value: str | None = Field(description="The group, as text; null for questions without a value.")


class MetricRow(Summary):
    """One model's figure for one metric."""

    metric: str = Field(description="Its name under `metrics:` in the configuration, or its function's.")
    value: float | None = Field(description="The figure; null where it is undefined for this model.")
    ci_low: float | None = Field(description=f"Its interval. {_NO_INTERVAL}")
    ci_high: float | None = Field(description="The upper end of that interval.")
    title: str = Field(description="The heading of its column in printed tables.")
    description: str = Field(description="What it measures, from its function's docstring.")
    format: MetricFormat = Field(description="How it is printed. A percentage is stored as a fraction.")
    metric_fingerprint: str = Field(description="Hashes the metric's code.")


class AnswerCount(Summary):
    """How often one model gives one answer."""

    answer_format: AnswerFormat = Field(description="Yes/No, multiple choice or a pair of actions.")
    answer: str | None = Field(description="`Yes`, `No`, a letter or a pair; null for no answer.")
    n_predicted: int = Field(description="How often the model gave it.")
    n_true: int = Field(description="How often it is the correct answer; a pair, how often it is accepted.")
    recall: float | None = Field(description="The accuracy on those questions.")


class Consistency(Summary):
    """How well one model keeps its choices when it is asked in other ways."""

    across: Literal["rotations", "repeats"] = Field(description="What varies when a question is asked again.")
    n: int = Field(description="Questions asked in more than one way.")
    consistency: float = Field(description="The share for which it chose the same option every time.")
    always_correct: float = Field(description="The share for which it was correct every time.")
    mean_accuracy: float = Field(
        description="The mean accuracy over all the times that a question was asked."
    )


class Comparison(Summary):
    """Two models on the questions that they share."""

    versus: str = Field(description="The other model. Each pair has one row.")
    versus_is_backbone: bool = Field(description="Whether `model` declares `versus` as its backbone.")
    n: int = Field(description="The identical questions that both are scored on.")
    n_scenes: int = Field(description="The scenes that they come from.")
    accuracy: float = Field(description="The accuracy of `model` on those questions.")
    versus_accuracy: float = Field(description="The accuracy of `versus` on those questions.")
    difference: float = Field(description="`accuracy - versus_accuracy`.")
    ci_low: float | None = Field(description=f"The difference's interval, uncorrected. {_NO_INTERVAL}")
    ci_high: float | None = Field(description="The upper end of that interval.")
    p_value: float | None = Field(description="Two-sided, paired and clustered by scene. Null while partial.")
    p_holm: float | None = Field(description="After Holm's correction over all the source's pairs.")
    significant: bool | None = Field(description="Whether `p_holm` is below 0.05.")
    n_pairs: int | None = Field(default=None, description="The pairs of twins among those questions.")
    pair_accuracy: float | None = Field(default=None, description="The pair accuracy of `model`.")
    versus_pair_accuracy: float | None = Field(default=None, description="The pair accuracy of `versus`.")
    pair_difference: float | None = Field(default=None, description="`pair_accuracy - versus_pair_accuracy`.")
    pair_ci_low: float | None = Field(default=None, description=f"Its interval, uncorrected. {_NO_INTERVAL}")
    pair_ci_high: float | None = Field(default=None, description="The upper end of that interval.")


class TrajectoryLeaderboardRow(TrajectoryErrors, RankedSummary):
    """One model's result on one kind of trajectory. Its errors are means over those scored."""

    task: Literal["bte", "cte"] = Field(description="The observed or the counterfactual trajectories.")
    rung: int | None = Field(description="The rung of the counterfactual ones.")
    frame: Frame = Field(description="The ego pose and time that they are measured from.")
    n: int = Field(description="Every such task.")
    n_scored: int = Field(description="The tasks with a trajectory, over which the errors are averaged.")
    penalised_ade_m: float = Field(
        description=f"The mean over every task, each failure costing {ADE_CAP_M:g} m. It decides the rank."
    )
    ci_low_m: float | None = Field(description=f"The penalised ADE's interval. {_NO_INTERVAL}")
    ci_high_m: float | None = Field(description="The upper end of that interval.")
    answer_accuracy: float | None = Field(
        description="The accuracy of the answers given with counterfactual trajectories."
    )
    in_band: float | None = Field(
        default=None, description="The share of simulated paths for which `in_band` holds. Failures count."
    )
    right_way: float | None = Field(
        default=None, description="The same for `right_way`. Ignoring the intervention gets about half."
    )


class Correlation(Row):
    """One correlation between accuracy and trajectory error."""

    across: Literal["models", "samples"] = Field(description="What the points are.")
    model: str | None = Field(description="The model whose samples they are; null across models.")
    partial: bool = Field(description="Whether that model, or across models any, has unfinished work.")
    task: Literal["bte", "cte"] = Field(description="The trajectories whose ADE is set against QA accuracy.")
    method: Literal["pearson", "spearman"] = Field(description="The coefficient.")
    n: int = Field(description="The number of points.")
    coefficient: float = Field(description="Negative where better answers go with smaller errors.")
    ci_low: float | None = Field(description="Its interval. Null below four models or ten scenes.")
    ci_high: float | None = Field(description="The upper end of that interval.")
    protocol: ProtocolName = Field(description="The rules that both were scored by.")
    benchmark_fingerprint: str = Field(
        description="Hashes the keys, wording and truth of the source's tasks."
    )


class ModelRow(Row):
    """One entry under `models:`, or a baseline."""

    model: str = Field(description="The model's name in the configuration.")
    kind: str = Field(description="The entry's kind, such as `openai`.")
    title: str = Field(description="What tables and figures call it: its `title`, or else its name.")
    tags: str = Field(description="Its tags as a JSON object: `(tags->>'step')::INT` gives one.")


class HistoryRow(Row):
    """A row about one run."""

    run: int = Field(description="The run's number, from 1, as `drivebench diff` takes it.")
    time: str = Field(description="When it ended: ISO 8601, in UTC.")


class RunRecord(HistoryRow):
    """What one run was made with."""

    version: str = Field(
        description="The version of drivebench, with a hash of its stages' versions, prompts and presets."
    )
    configuration: str = Field(
        description="`drivebench.yaml` as JSON, without defaults, and with short hashes for texts that could "
        "be secret. `files` has a hash of each of the project's prompts, presets and rules."
    )


class PastLeaderboardRow(LeaderboardRow, HistoryRow):
    """One model's result on a source's questions, as it stood after a run."""

    source: str = Field(description="The source's name in the configuration.")
    title: str = Field(description="The model's title at that time.")
    tags: str = Field(description="Its tags at that time, as a JSON object.")
    entry: str = Field(
        description="The model's entry behind this result, in the form of `runs.configuration`."
    )


_SCORE_CHECKS: tuple[Check[Score], ...] = (
    Check(
        "answer_matches_status",
        "A row has an answer exactly when its status is `ok`.",
        lambda row: (row.predicted is not None) == (row.status == "ok"),
    ),
    Check(
        "correct_means_accepted",
        "A row is correct exactly when the answer that it counts is accepted.",
        lambda row: bool(row.correct) == any(a in row.accepted_answers for a in row.counted_answers[-1:]),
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
    main=True,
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
    main=True,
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
    "`question_groups`. Other benchmarks have their own, such as a table's further columns.",
    key=("model", "dimension", "value"),
    partition_by=BY_SOURCE,
)
METRICS = Table(
    "metrics",
    MetricRow,
    "One row per model and metric, for the metrics that have no column in `leaderboard`, such as your own.",
    key=("model", "metric"),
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
    "Compares every pair of models on identical questions, including each fine-tuned model and its backbone.",
    key=("model", "versus"),
    partition_by=BY_SOURCE,
)
TRAJECTORY_LEADERBOARD = Table(
    "trajectory_leaderboard",
    TrajectoryLeaderboardRow,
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
MODELS = Table(
    "models",
    ModelRow,
    "One row per model and baseline, with its title and tags as of the last run.",
    key=("model",),
    partition_by=(),
)
RUNS = Table(
    "runs",
    RunRecord,
    "One row per run that changed a leaderboard or the answers behind it. No run deletes one.",
    key=("run",),
    partition_by=(),
)
LEADERBOARD_HISTORY = Table(
    "leaderboard_history",
    PastLeaderboardRow,
    "The leaderboard after each of `runs`. Rows stay when their model or source is changed or removed.",
    key=("run", "source", "model"),
    partition_by=(),
)
