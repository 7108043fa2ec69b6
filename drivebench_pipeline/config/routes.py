"""SCAFFOLD."""

from typing import Literal

from drivebench_pipeline.config.section import Section


class Bench2DriveEntry(Section):
    kind: Literal["bench2drive"]
    path: str
