"""The tables of what balancing left out, and of the checks on what it kept."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import BY_SOURCE, QUESTION_KEY, QuestionRow, Row, Table

DropReason = Literal["rejected", "duplicate", "no_counterpart", "telling_options", "guessable"]
"""Nothing is dropped as `guessable` now, but a stored lake may hold that reason."""


class DroppedQuestion(QuestionRow):
    """A candidate that balancing or a reviewer left out."""

    category: str | None = Field(description="The candidate's category.")
    rung: int | None = Field(description="The candidate's rung.")
    reason: DropReason = Field(description="Why it is not in `qa`.")
    detail: str = Field(description="The reason in words.")


class BenchmarkCheck(Row):
    """One check on a benchmark's questions, and its result."""

    name: str = Field(description="The check, such as `constant_answer` or `text_classifier`.")
    value: float | None = Field(description="A blind strategy's accuracy, or a share kept. A fraction.")
    chance: float | None = Field(description="The accuracy of guessing; null for a share kept.")
    n: int = Field(description="How many questions it was measured on.")
    passed: bool | None = Field(description="Null where the set is too small to tell.")
    blocking: bool = Field(default=True, description="Whether a failure stops a release.")
    detail: str = Field(description="The finding in words.")


QA_DROPPED = Table(
    "qa_dropped", DroppedQuestion, "The candidates that are not in `qa`, and why.", QUESTION_KEY
)
BENCHMARK_CHECKS = Table(
    "benchmark_checks",
    BenchmarkCheck,
    "How well `qa` can be answered without looking, and how much of `qa_candidates` it keeps.",
    ("name",),
    BY_SOURCE,
)
