"""The figures of docs/closed-loop/simulate.md: styles in each simulator, and the fit to invented drivers.

python -m benchmarks.rollouts [PROJECT SOURCE...]    With a project, only its logs are replayed.
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.driver import NEUTRAL, STYLES, BuiltInDriver
from drivebench_pipeline.closed_loop.rollouts.interface import Route
from drivebench_pipeline.closed_loop.rollouts.replay import logged_routes, synthetic_routes
from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings, roll_out
from drivebench_pipeline.closed_loop.rollouts.routes import highway_routes
from drivebench_pipeline.closed_loop.rollouts.synthetic_drivers import people
from drivebench_pipeline.closed_loop.rollouts.targets import targets_of
from drivebench_pipeline.closed_loop.styles.logs import find_drivers
from drivebench_pipeline.pipeline.add import init_project
from drivebench_pipeline.pipeline.simulate import SimulationOptions, simulate
from drivebench_pipeline.project import Project

SEED, PEOPLE = 7, 9
RULES = RolloutSettings(policy_ticks=2)


def compare_styles(title: str, routes: list[Route]) -> None:
    started_s, driven_s = time.process_time(), 0.0
    rows: dict[str, list[tuple[float, float, float]]] = {style: [] for style in STYLES}
    for route in routes:
        for style, row in rows.items():
            run = roll_out(route, BuiltInDriver(), {"style": style}, RULES)
            headway_m = np.mean([m.headway_m for m in run.moments if m.headway_m] or [np.nan])
            speed_mps = np.mean([moment.ego.speed_mps for moment in run.moments])
            row.append((run.record()["scores"]["score_composed"], float(speed_mps), float(headway_m)))
            driven_s += run.moments[-1].t_s
    values = np.array(list(rows.values()))
    has_leader = ~np.isnan(values[..., 2]).any(axis=0)
    pace = driven_s / (time.process_time() - started_s)
    print(f"{title}: {len(routes)} routes, {has_leader.sum()} always with a leader, {pace:.0f}x real time")
    for style, (scores, speeds, headways) in zip(STYLES, values.transpose(0, 2, 1), strict=True):
        motion = f"{speeds.mean():.2f} m/s, {headways[has_leader].mean():.1f} m"
        print(f"  {style}: score {scores.mean():.1f}, {motion}")


def check_fit(root: Path) -> None:
    init_project(root)
    logs = simulate(
        Project(root), SimulationOptions(n_synthetic_drivers=PEOPLE, seed=SEED, rules=RULES)
    ).folder
    targets, _ = targets_of(find_drivers(logs), None, (), root / "cache")
    for name, usual in asdict(NEUTRAL).items():
        true = np.array([getattr(person.habits, name) for person in people(PEOPLE, SEED)])
        fitted = np.array([target["habits"][name] for target in targets])
        errors = (np.mean(np.abs(guess / true - 1)) for guess in (fitted, usual))
        print("{}: mean error {:.0%} fitted, {:.0%} taking neutral".format(name, *errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?")
    parser.add_argument("sources", nargs="*")
    arguments = parser.parse_args()
    if arguments.project:
        project = Project(arguments.project)
        compare_styles(
            "logs", [r for name in arguments.sources for r in logged_routes(project, name, None)[0]]
        )
    else:
        compare_styles("synthetic", synthetic_routes(33, SEED))
        with tempfile.TemporaryDirectory() as folder:
            check_fit(Path(folder))
        compare_styles("highway-env", highway_routes(9, SEED))


if __name__ == "__main__":
    main()
