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


class Who(Row):
    reviewer: Annotated[str, AfterValidator(usable_reviewer)]


class Place(SampleRow):
    source: str


class Shot(Place):
    slot: str
    camera: str


class Asked(Place):
    question_id: str


class Visit(Who, Place):
    """A reviewer at a sample."""


class Sketch(Place):
    graph: GraphEdit


class Draft(Visit, Sketch):
    verdict: Verdict | None
    note: str = Field(max_length=MAX_NOTE_CHARACTERS)
    questions: list[QuestionVerdict]
    graph_fingerprint: str
    """Of the cleaned graph that the page loaded."""
    settles: str | None
    """For a settlement: the fingerprint of the reviews that the page showed."""
    replaces: str
    """The digest of the file that the page loaded; empty if there was none."""


class Withdrawal(Visit):
    is_settlement: bool
    replaces: str


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
