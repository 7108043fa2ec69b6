"""What every model entry has, whatever its kind."""

from pydantic import Field

from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.rows import Task


class BaseEntry(Section):
    sources: list[str] | None = None
    tasks: list[Task] = ["qa", "bte", "cte"]
    backbone: str | None = None


class AskedEntry(BaseEntry):
    """A model that is sent requests."""

    preset: str = "default"
    revision: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: str | None = None
    timeout_s: float = Field(default=600, gt=0)
