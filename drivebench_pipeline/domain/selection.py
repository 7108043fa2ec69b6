"""SCAFFOLD."""

from pydantic import Field

from drivebench_pipeline.domain.rows import SampleRow


class Selected(SampleRow):
    cluster: str = Field(description="The group of similar samples that it belongs to.")
    selected: bool = Field(description="Whether it gets questions.")
