"""Scores summed up over a source. Shares are fractions; intervals are 95 % and resample whole scenes."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.questions import AnswerFormat, Frame
from drivebench_pipeline.domain.rows import QuestionRow, Row
from drivebench_pipeline.domain.scores import ADE_CAP_M, ProtocolName, TrajectoryErrors

_NO_INTERVAL = "Null below ten scenes, or where scenes are unknown."
MANY_UNREAD = 0.05

Refer = Literal["mark", "words"]
Flag = Literal["cut_off", "unread"]
FLAGS = (
    f"Why the score may be too low: `cut_off` if any reply was, and `unread` if {MANY_UNREAD:.0%} or more of "
    "the replies were whole but could not be read."
)


class QuestionGroups(QuestionRow):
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
    model: str = Field(description="The model's name in the configuration.")
    partial: bool = Field(
        description="Whether work on these results is stale, undone, pending or to be tried again."
    )
    protocol: ProtocolName = Field(description="The rules that they were scored by.")
    benchmark_fingerprint: str = Field(
        description="Hashes the keys, wording and truth of the source's tasks."
    )


class Standing(Summary):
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
    n: int = Field(description="The denominator: under `strict`, every question.")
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


class LeaderboardRow(Accuracy, Standing):
    beats_blind_baselines: bool | None = Field(
        description="Whether it is significantly above the best constant, `most_frequent` and `random`. "
        "Null while partial, and where it is above them but too few scenes can show that."
    )
    favoured_answer: str | None = Field(description="The answer that it gives most in excess of the truth.")
    answer_bias: float | None = Field(description="That excess, as a share of the answer's format.")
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
    dimension: str = Field(description="The column of `scores` or `question_groups` that is grouped by.")
    value: str | None = Field(description="The group, as text; null for questions without a value.")


class AnswerCount(Summary):
    answer_format: AnswerFormat = Field(description="Yes/No, multiple choice or a pair of actions.")
    answer: str | None = Field(description="`Yes`, `No`, a letter or a pair; null for no answer.")
    n_predicted: int = Field(description="How often the model gave it.")
    n_true: int = Field(description="How often it is the correct answer; a pair, how often it is accepted.")
    recall: float | None = Field(description="The accuracy on those questions.")


class Consistency(Summary):
    across: Literal["rotations", "repeats"] = Field(description="How the askings of a question differ.")
    n: int = Field(description="Questions asked in more than one way.")
    consistency: float = Field(description="The share for which every asking chose the same option.")
    always_correct: float = Field(description="The share for which every asking was correct.")
    mean_accuracy: float = Field(description="The mean accuracy over a question's askings.")


class Comparison(Summary):
    versus: str = Field(description="The other model. Each pair has one row.")
    versus_is_backbone: bool = Field(description="Whether `model` declares `versus` as its backbone.")
    n: int = Field(description="The identical questions that both are scored on.")
    n_scenes: int = Field(description="The scenes that they come from.")
    accuracy: float = Field(description="Of `model`, on those questions.")
    versus_accuracy: float = Field(description="Of `versus`, on those questions.")
    difference: float = Field(description="`accuracy - versus_accuracy`.")
    ci_low: float | None = Field(description=f"The difference's interval, uncorrected. {_NO_INTERVAL}")
    ci_high: float | None = Field(description="The upper end of that interval.")
    p_value: float | None = Field(description="Two-sided, paired and clustered by scene. Null while partial.")
    p_holm: float | None = Field(description="After Holm's correction over all the source's pairs.")
    significant: bool | None = Field(description="Whether `p_holm` is below 0.05.")
    n_pairs: int | None = Field(default=None, description="The pairs of twins among those questions.")
    pair_accuracy: float | None = Field(default=None, description="Of `model`, on those pairs.")
    versus_pair_accuracy: float | None = Field(default=None, description="Of `versus`, on those pairs.")
    pair_difference: float | None = Field(default=None, description="`pair_accuracy - versus_pair_accuracy`.")
    pair_ci_low: float | None = Field(default=None, description=f"Its interval, uncorrected. {_NO_INTERVAL}")
    pair_ci_high: float | None = Field(default=None, description="The upper end of that interval.")


class TrajectoryStanding(TrajectoryErrors, Standing):
    """Its errors are means over the scored trajectories."""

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
        description="Of the answers given with counterfactual trajectories."
    )


class Correlation(Row):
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
