"""The `questions:` section."""

from pydantic import Field

from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.records import CameraName

MARKED_CAMERAS: tuple[CameraName, ...] = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")


class Questions(Section):
    balance: bool = True
    """Off, every candidate that no reviewer rejected is kept as it was written."""
    cameras: list[CameraName] = Field(default=list(MARKED_CAMERAS), min_length=1)
    """Those in which subjects may be marked. By default, the ones that the preset `default` shows."""
