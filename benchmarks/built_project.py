"""A project built from raw scenes through to a leaderboard of 13 models, with what that cost."""

import json
import random
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.large_release import USUAL_MODELS, synthetic_path, synthetic_response
from benchmarks.measuring import CHECKOUT, Bench, Cost, cost_of, drivebench
from benchmarks.replicas import nuscenes_replica

SOURCE = "nusc"
LAST_BUILT = "cf_trajectories"


@dataclass(frozen=True)
class Built:
    folder: Path
    building: Cost
    """From a cold cache to `LAST_BUILT`."""
    evaluating: Cost

    @property
    def wall_s(self) -> float:
        return self.building.wall_s + self.evaluating.wall_s

    @property
    def peak_mb(self) -> float:
        return max(self.building.peak_mb, self.evaluating.peak_mb)


def built_project(bench: Bench, n_scenes: int, code: Path = CHECKOUT) -> Built:
    """Made once and shared, so copy it before you change it. `code` holds the package that builds it."""

    def make(folder: Path) -> None:
        configure(folder, nuscenes_replica(bench, n_scenes))
        building = drivebench(folder, "run", "--until", LAST_BUILT, code=code)
        cost_of([sys.executable, "-m", __name__, folder, code])
        costs = [asdict(building), asdict(drivebench(folder, "run", code=code))]
        (folder / "costs.json").write_text(json.dumps(costs))

    folder = bench.kept(f"built-{n_scenes}" if code == CHECKOUT else f"built-{n_scenes}-{code.name}", make)
    return Built(folder, *(Cost(**cost) for cost in json.loads((folder / "costs.json").read_text())))


def compile_package() -> None:
    """As pip does when it installs it, and has done for Dagster."""
    cost_of([sys.executable, "-m", "compileall", "-q", CHECKOUT / "drivebench_pipeline"])


def configure(folder: Path, scenes: Path) -> None:
    sources = {SOURCE: {"kind": "nuscenes", "path": str(scenes)}}
    (folder / "drivebench.yaml").write_text(yaml.safe_dump({"sources": sources}))


def query(folder: Path, sql: str, code: Path = CHECKOUT) -> list[dict[str, Any]]:
    """A query's rows, which are the last line after any of progress."""
    return json.loads(drivebench(folder, "sql", "--json", sql, code=code).output.splitlines()[-1])


def _add_models(folder: Path, code: Path) -> None:
    """Stored outputs that answer every question and draw every path."""
    key = "scene_id, sample_id, question_id"
    questions = query(
        folder, f"SELECT {key}, answer_format, correct_answer, reasoning FROM qa ORDER BY ALL", code
    )
    observed = query(
        folder,
        "SELECT scene_id, sample_id, 'traj_BTE' AS question_id, 6 AS waypoints FROM records ORDER BY ALL",
        code,
    )
    imagined = query(
        folder,
        f"SELECT {key}, 'cte' AS task, len(waypoints) AS waypoints FROM cf_trajectories ORDER BY ALL",
        code,
    )
    config = yaml.safe_load((folder / "drivebench.yaml").read_text()) | {"models": {}}
    (folder / "outputs").mkdir()
    for number in range(USUAL_MODELS):
        chance, skill, name = random.Random(number), (number + 1) / (USUAL_MODELS + 4), f"model-{number:02d}"
        rows = [
            {column: question[column] for column in key.split(", ")}
            | {"response": synthetic_response(question, chance, skill)}
            for question in questions
        ] + [
            task | {"waypoints": synthetic_path(chance, skill, task["waypoints"])}
            for task in observed + imagined
        ]
        (folder / "outputs" / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        config["models"][name] = {"kind": "outputs", "path": f"outputs/{name}.jsonl"}
    (folder / "drivebench.yaml").write_text(yaml.safe_dump(config))


if __name__ == "__main__":  # In a process of its own, since a child's peak memory counts its parent's.
    _add_models(*map(Path, sys.argv[1:]))
