"""The `selection:` section."""

from pydantic import Field

from drivebench_pipeline.config.section import Section


class Selection(Section):
    budget: int | None = Field(default=None, ge=1)
