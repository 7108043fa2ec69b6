"""Write the demo: a project of synthetic drives and closed-loop runs."""

from dataclasses import replace
from pathlib import Path

from drivebench_pipeline.benchmarks.colt.synthetic import write_colt
from drivebench_pipeline.closed_loop.rollouts.driver import STYLES
from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.pipeline.add import init_project
from drivebench_pipeline.pipeline.simulate import SimulationOptions, simulate
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.synthetic.drives import demo_drives, mapped_drives
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.simulation.synthetic.tracks import write_tracks

DRIVERS, STYLED, FITTED = "synthetic_drivers", "styled_rollouts", "fitted_rollouts"
_COMMON = SimulationOptions(
    scenarios=("braking_lead", "crossing_pedestrian", "cut_in"), rules=RolloutSettings(policy_ticks=4)
)


DRIVES_SOURCE = "synthetic"
_DRIVES = "synthetic-drives"
_TRACKS, _TRACKS_SEEDS = "synthetic-tracks", range(5)
_DECISIONS = "synthetic-colt"
_CONFIG = f"""\
# Synthetic data in the real formats, written by `drivebench demo`. No real road is in them.
sources:
  {DRIVES_SOURCE}: {{kind: nuscenes, path: {_DRIVES}}}
  signals_and_swerves: {{kind: tracks, path: {_TRACKS}}}
  colt: {{kind: colt, path: {_DECISIONS}}}

# To ask a model of your own:
# models:
#   mine: {{kind: openai, model: my-vlm, base_url: "http://127.0.0.1:8000/v1"}}
"""


def write_demo(root: Path) -> None:
    """Make the demo in a new or empty folder. An earlier demo keeps its configuration and its lake."""
    is_free = not root.exists() or (root.is_dir() and all(map(is_clutter, root.iterdir())))
    if not is_free and not (root / _DRIVES).is_dir():
        raise InputError(
            root, "already exists, and is not a demo project", "Name a new folder: drivebench demo DIR"
        )
    (root / _DRIVES).mkdir(parents=True, exist_ok=True)
    init_project(root, _CONFIG)
    write_nuscenes(demo_drives(), root / _DRIVES)
    write_tracks(mapped_drives(_TRACKS_SEEDS), root / _TRACKS)
    write_colt(root / _DECISIONS)
    write_closed_loop_demo(root)


def write_closed_loop_demo(root: Path) -> None:
    """Add three sources: synthetic drivers' logs, and the built-in driver in each style and as each."""
    for options in (
        replace(_COMMON, name=DRIVERS, n_synthetic_drivers=6),
        replace(_COMMON, name=STYLED, styles=list(STYLES)),
        replace(_COMMON, name=FITTED, drivers=DRIVERS),
    ):
        with Project(root) as project:
            simulate(project, options)
