"""The rows of a released Parquet set that differ from the lake's."""

from pydantic import Field

from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Record


class ReleasedRecord(Record):
    """A record, with its splits."""

    split: str = Field(description="The release's split.")
    dataset_split: str | None = Field(default=None, description="The dataset's official split.")


class ReleasedQuestion(Question):
    """A question, with what a reader needs of its record."""

    dataset: str = Field(description="The format that the drive came in.")
    synthetic: bool = Field(description="Whether the drive was generated.")
    log_id: str | None = Field(description="The recording that the scene was cut from.")
    split: str = Field(description="The release's split.")
    nav_command: str | None = Field(description="The sample's navigation command. Derived from the future.")
