"""The stages between `pruned_graphs` and the graphs in use."""

from typing import Any

from drivebench_pipeline.construction.verification.checking import ChecksStage
from drivebench_pipeline.construction.verification.cleanup import CleanupStage
from drivebench_pipeline.construction.verification.in_use import InUseStage
from drivebench_pipeline.construction.verification.reviewing import ReviewStage
from drivebench_pipeline.engine.stage import Stage

VERIFICATION: tuple[Stage[Any], ...] = (CleanupStage(), ChecksStage(), ReviewStage(), InUseStage())
