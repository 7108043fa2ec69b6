"""SCAFFOLD."""

from typing import Literal

from drivebench_pipeline.config.section import Section


class DriverLogsEntry(Section):
    kind: Literal["driver_logs"]
    path: str
