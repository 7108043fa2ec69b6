"""What the page sends."""

from typing import Annotated

from pydantic import AfterValidator, Field

from drivebench_pipeline.config.schema import usable_reviewer
from drivebench_pipeline.construction.verification.tables import (
    MAX_NOTE_CHARACTERS,
    GraphEdit,
    QuestionVerdict,
    Verdict,
)
from drivebench_pipeline.domain.tables import Row, SampleRow


class FromReviewer(Row):
    reviewer: Annotated[str, AfterValidator(usable_reviewer)]


class SampleRef(SampleRow):
    source: str


class FrameRef(SampleRef):
    slot: str
    camera: str


class QuestionRef(SampleRef):
    question_id: str


class ReviewerAtSample(FromReviewer, SampleRef):
    """A reviewer at a sample."""


class GraphDraft(SampleRef):
    graph: GraphEdit


class ReviewDraft(ReviewerAtSample, GraphDraft):
    verdict: Verdict | None
    note: str = Field(max_length=MAX_NOTE_CHARACTERS)
    questions: list[QuestionVerdict]
    graph_fingerprint: str
    """Of the cleaned graph that the page loaded."""
    settles: str | None
    """For a settlement: the fingerprint of the reviews that the page showed."""
    replaces: str
    """The digest of the file that the page loaded; empty if there was none."""


class Withdrawal(ReviewerAtSample):
    is_settlement: bool
    replaces: str


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
