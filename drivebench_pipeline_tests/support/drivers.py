"""Synthetic drivers' logs and rollouts, made by formula so that their metrics are known."""

import math
import random

from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.routes import record, ticks, write_json, write_shard, write_suite

PACES = {
    "driver_01": 0.6,
    "driver_02": 0.62,
    "driver_03": 1,
    "driver_04": 1.03,
    "driver_05": 1.4,
    "driver_06": 1.43,
}
SCENARIOS = {"Accident": 4, "HighwayExit": 25, "InvadingTurn": 9}
"""With their usual speeds, which differ by more than the drivers do."""


def drive(pace, usual_mps=8, *, every=5, seconds=3, noise=0.0):
    """A higher pace is faster, harder on the pedals and closer to the leader."""
    speed = usual_mps * pace + noise
    return ticks(
        int(seconds * 20 / every) + 1,
        every,
        speed=lambda i: speed,
        location=lambda i: [speed * i * every / 20, 0, 0],
        acceleration=lambda i: [pace * math.sin(i * every / 7), 0, 0],
        distance_to_front_vehicle=lambda i: 20 / pace if i * every < 40 else -1,
        lane_change_count=lambda i: int(pace > 1.2 and i * every > 20),
        speed_limit=lambda i: 36,
    )


def log_path(root, driver, scenario, name="metric_info.json"):
    return root / "pdd" / driver / "data" / scenario / "metric" / name


def write_logs(root, paces=PACES, scenarios=SCENARIOS):
    chance = random.Random(0)
    for driver, pace in paces.items():
        profile = {"driving_style": "Calm", "synthetic": True, "health_and_driving_records": "asthma"}
        write_json(root / "pdd" / "user_profiles" / f"{driver}.json", profile)
        for scenario, usual in scenarios.items():
            write_json(log_path(root, driver, scenario), drive(pace, usual, noise=chance.gauss(0, 0.05)))


def write_rollouts(root, runs, scenarios=SCENARIOS, folder="rollouts"):
    """Runs are (labels, pace), each driven at 20 Hz on one route of every scenario."""
    records = []
    for number, (labels, pace) in enumerate(runs):
        for route, usual in enumerate(scenarios.values(), start=1):
            also = labels | {"save_name": f"run{number}_{route}", "meta": {"duration_game": 30 / pace}}
            records.append(record(route, also=also))
            telemetry = root / folder / also["save_name"] / "metric" / "metric_info.json"
            write_json(telemetry, drive(pace, usual, every=1))
    write_suite(root / folder / "suite.csv", dict(enumerate(scenarios, start=1)))
    write_shard(root / folder / "eval.json", records)
    return records


def imitations(paces=PACES):
    return [({"target_driver": driver}, pace) for driver, pace in paces.items()]


def drivers_project(root, runs=None, scenarios=SCENARIOS, **entry):
    """The sources `people` and `mine`."""
    write_logs(root, scenarios=scenarios)
    records = write_rollouts(root, imitations() if runs is None else runs, scenarios)
    people = {"kind": "driver_logs", "path": "pdd"} | entry
    write_project(root, sources={"people": people, "mine": {"kind": "bench2drive", "path": "rollouts"}})
    return records
