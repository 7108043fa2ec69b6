"""Synthetic closed-loop results, as the evaluator writes them."""

import json

from drivebench_pipeline.closed_loop.routes.result_files import new_record, new_shard
from drivebench_pipeline.closed_loop.routes.tables import ROUTE_LEADERBOARD
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import write_project

HIT = "Agent collided against object with type=vehicle.audi.tt and id=7 at (x=12.5, y=-3.25, z=0.1)"
SUITE = {"1": "Accident", "2": "Accident", "3": "T_Junction", "4": "T_Junction"}


def speeds(*percents):
    return [f"Average speed is {percent}% of the surrounding traffic's one" for percent in percents]


def record(route_id, completion=100, *, started="03_01_12_00_00", failure=None, trial=0, also=None, **events):
    save_name = f"RouteScenario_{route_id}_rep{trial}_{started}"
    return new_record(
        str(route_id),
        completion_percent=completion,
        infractions=events,
        failure=failure,
        trial=trial,
        **{"save_name": save_name} | (also or {}),
    )


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def write_shard(path, records):
    return write_json(path, new_shard(records))


def write_merged(path, records):
    bare = [{key: value for key, value in found.items() if key != "index"} for found in records]
    return write_json(path, {"_checkpoint": {"records": bare}, "driving score": 1, "eval num": len(records)})


def write_suite(path, routes=SUITE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("route_id,scenario_type\n" + "".join(f"{r},{kind}\n" for r, kind in routes.items()))
    return path


def ticks(n, every=1, **fields):
    """Driving along x at 5 m/s. Each field is a function of the entry's number."""
    still = {"acceleration": [0, 0, 0], "angular_velocity": [0, 0, 0], "rotation": [0, 0, 0]}
    axes = {"forward_vector": [1, 0, 0], "right_vector": [0, 1, 0]}
    return {
        str(i * every): still
        | axes
        | {"location": [i * every / 4, 0, 0]}
        | {name: value(i) for name, value in fields.items()}
        for i in range(n)
    }


def route_project(root, records, suite=SUITE, **entry):
    """One source, `mine`, in the folder `results`."""
    write_shard(root / "results" / "eval.json", records)
    if isinstance(suite, dict):
        write_suite(root / "results" / "suite.csv", suite)
    elif suite:
        entry["suite"] = suite
    return write_project(root, sources={"mine": {"kind": "bench2drive", "path": "results"} | entry})


def rows(root, table, source="mine"):
    return Project(root).lake.read(table, Partition(source))


def standing(root, source="mine"):
    (row,) = rows(root, ROUTE_LEADERBOARD, source)
    return row


def problems(root):
    return [(p.severity, p.item, p.message) for p in Project(root).lake.read(PROBLEMS)]
