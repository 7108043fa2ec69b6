"""The messages that the editor's page sends, and the error that refuses one."""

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
    """A message that names its reviewer."""

    reviewer: Annotated[str, AfterValidator(usable_reviewer)]


class SampleRef(SampleRow):
    """Names a sample of a source."""

    source: str


class FrameRef(SampleRef):
    """Names one of a sample's camera frames."""

    slot: str
    camera: str


class QuestionRef(SampleRef):
    """Names one of a sample's candidate questions."""

    question_id: str


class ReviewerAtSample(FromReviewer, SampleRef):
    """Names a sample, and the reviewer who has it open."""


class GraphDraft(SampleRef):
    """A sample's graph as it stands on the page."""

    graph: GraphEdit


class ReviewDraft(ReviewerAtSample, GraphDraft):
    """A review as it stands on the page, with what the page had loaded."""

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
    """Asks to take back a reviewer's verdict or settlement."""

    is_settlement: bool
    replaces: str


class RefusedError(Exception):
    """Refuses a message, with an HTTP status and a reason for the page to show."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
