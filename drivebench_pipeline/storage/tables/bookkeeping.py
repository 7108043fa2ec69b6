"""The table that every stage writes to."""

from pydantic import Field

from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.storage.table import Table


class StoredProblem(Problem):
    model: str | None = Field(description="The model concerned, from `predictions` on.")


PROBLEMS = Table(
    "problems",
    StoredProblem,
    "Whatever was skipped, repaired or failed. A row goes when its item is redone without the problem.",
    key=("model", "item", "severity", "message"),
    partition_by=("stage", "source"),
)
