"""The stages that pipeline/stages.py takes from here."""

from typing import Any

from drivebench_pipeline.construction.balancing.stage import ChecksStage
from drivebench_pipeline.construction.subgraphs import SubgraphsStage
from drivebench_pipeline.engine.stage import Stage

AFTER_VERIFICATION: tuple[Stage[Any], ...] = (SubgraphsStage(),)
"""By block, after `verified_graphs`: subgraphs."""
CHECKS: tuple[Stage[Any], ...] = (ChecksStage(),)
"""By source, before the leaderboard."""
