"""The Alignment Score of the built-in driver, fitted to synthetic drivers.

python -m benchmarks.alignment SEED... [--drivers N] [--keep DIR]

Each seed gives other drivers and other scenes. The fitted driver takes the logs' scenes, then new ones.
"""

import argparse
import csv
import tempfile
from dataclasses import replace
from pathlib import Path

from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings
from drivebench_pipeline.closed_loop.styles.display import StyleResults, style_tables
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.pipeline.add import init_project
from drivebench_pipeline.pipeline.simulate import SimulationOptions, simulate
from drivebench_pipeline.pipeline.stages import COMPARE_DRIVERS, SCORE_ROUTES
from drivebench_pipeline.pipeline.writing import writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import markdown

OTHER_SCENES = 1000


def name_logs_after_their_types(rollouts: Path) -> None:
    """As the Personalized Driving Dataset does, so that other routes of a type are compared with them."""
    for route in csv.DictReader((rollouts / "same_scenes" / "suite.csv").read_text().splitlines()):
        for folder in list(rollouts.glob(f"drivers/*/data/{route['route_id']}")):
            folder.rename(folder.with_name(route["scenario_type"]))


def measure(root: Path, seed: int, n_drivers: int) -> None:
    init_project(root)
    common = SimulationOptions(seed=seed, rules=RolloutSettings(policy_ticks=4))
    for order in (
        replace(common, name="drivers", n_synthetic_drivers=n_drivers),
        replace(common, name="same_scenes", drivers="drivers"),
        replace(common, name="new_scenes", drivers="drivers", seed=seed + OTHER_SCENES),
    ):
        with Project(root) as project:
            simulate(project, order)
    name_logs_after_their_types(root / "rollouts")
    with Project(root) as project, writing(project):
        for stage in SCORE_ROUTES.stages + COMPARE_DRIVERS.stages:
            for source in stage.partitioning.sources(project):
                for partition in stage.partitions(project, source):
                    refresh(project, stage, partition)
        for name, sheet in style_tables(StyleResults(project)):
            if name in ("driver_clusters", "alignment"):
                print(markdown(replace(sheet, title=f"{sheet.title}, seed {seed}", notes=[])), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--drivers", type=int, default=9)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            measure((arguments.keep or Path(scratch)) / str(seed), seed, arguments.drivers)


if __name__ == "__main__":
    main()
