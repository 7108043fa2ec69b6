"""SCAFFOLD."""

from typing import Any

from drivebench_pipeline.engine.stage import Stage

ADAPTATION: tuple[Stage[Any], ...] = ()
