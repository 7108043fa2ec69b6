"""The demo's closed-loop run: synthetic drivers' logs, and the built-in driver in each style and as each."""

from dataclasses import replace
from pathlib import Path

from drivebench_pipeline.closed_loop.rollouts.habits import STYLES
from drivebench_pipeline.closed_loop.rollouts.rollout import Rules
from drivebench_pipeline.pipeline.simulating import Order, simulate
from drivebench_pipeline.project import Project

DRIVERS, STYLED, FITTED = "synthetic_drivers", "styled_rollouts", "fitted_rollouts"
_COMMON = Order(scenarios=("braking_lead", "crossing_pedestrian", "cut_in"), rules=Rules(policy_ticks=4))


def write_closed_loop_demo(root: Path) -> None:
    """Write three sources under `rollouts/` of a project, and add them to it. A second call does nothing."""
    for order in (
        replace(_COMMON, name=DRIVERS, n_synthetic_drivers=6),
        replace(_COMMON, name=STYLED, styles=list(STYLES)),
        replace(_COMMON, name=FITTED, drivers=DRIVERS),
    ):
        with Project(root) as project:
            simulate(project, order)
