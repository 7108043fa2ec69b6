"""Route audits for tests: a synthetic recording, and a stand-in for CARLA's evaluator."""

import sys

from drivebench_pipeline.audits.routes.campaigns import (
    Campaign,
    CampaignPlan,
    DrivenRun,
    PlannedRoute,
    unscored,
)
from drivebench_pipeline.audits.routes.catalogue import faults_of
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.config.audits import RouteAudit
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.pipeline.run import due_work, updating
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.stages import AUDIT, DRIVE_AUDITS, REPLAY_AUDITS
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.projects import write_project

CAUGHT = ("sight-5m", "blackout-5s", "occlude-target")
EVALUATOR = """\
import json, os, subprocess, sys, time
from pathlib import Path
from drivebench_faults import Injector

route, result = sys.argv[1:3]
with open("calls.txt", "a") as calls:
    print(route, file=calls)
injector, ego = Injector.from_environment(), {"x_m": 0, "y_m": 0, "yaw_rad": 0}
actors = [] if route == "empty" else [{"id": 7, "kind": "car", "x_m": 10.0, "y_m": 0.0}]
is_blind = all([injector.see(tick / 20, ego, actors) != actors for tick in range(4)])
hit = ["Agent collided against object with type=vehicle.audi.tt and id=7 at (x=1, y=2, z=0)"]
crashed = is_blind and route == "agent" and not Path("mended").exists()
record = {
    "route_id": "RouteScenario_%s_rep0" % ("other" if is_blind and route == "wrong" else route),
    "status": "Failed - Agent crashed" if crashed else "Completed",
    "infractions": {"collisions_vehicle": hit * is_blind, "min_speed_infractions": ["90.0%"]},
    "scores": {"score_route": 100, "score_penalty": 1, "score_composed": 100},
}
text = json.dumps({"_checkpoint": {"records": [record]}})
if not (is_blind and route == "silent"):
    Path(result).write_text(text[:50] if is_blind and route == "torn" else text)
tick = dict.fromkeys(["acceleration", "angular_velocity", "forward_vector", "right_vector"], [1, 0, 0])
other = {"id": 7, "location": [10, 2, 0], "rotation": [0, 0, 90], "extent": [2, 1, 1]}
ticks = {n: dict(tick, location=[n, 1, 0], other_vehicles=[other, "junk"]) for n in range(11)}
Path(os.environ["DRIVEBENCH_FOLDER"], "metric_info.json").write_text(json.dumps(ticks))
if is_blind and route == "hangs":
    Path("child.pid").write_text(str(subprocess.Popen(["sleep", "3600"]).pid))
    time.sleep(3600)
sys.exit(3 if is_blind and route == "exits" else 0)
"""


def command_project(root, suite, catalogue="{sight-5m: {kind: sight, strength: 5}}", **more):
    """The evaluator runs without site-packages, so it can import nothing of ours but the faults."""
    command = [sys.executable, "-S", "evaluator.py", "{route}", "{result}"]
    entry = {"command": command, "suite": suite, "faults": "faults.yaml", "baselines": 1, "trials": 1}
    write_project(root, sources={}, audits={"carla": entry | more})
    (root / "evaluator.py").write_text(EVALUATOR)
    (root / "faults.yaml").write_text(f"defaults: false\nfaults: {catalogue}\n")
    return root


def run_audits(root, *, replay=False, **options):
    """What `audit` does to the lake, without Dagster."""

    with Project(root, RunOptions(**options)) as project:
        stages = (() if replay else DRIVE_AUDITS.stages) + REPLAY_AUDITS.stages + AUDIT.stages
        with updating(project, stages):
            for work in due_work(project, stages):
                for stage in work.stages:
                    for partition in partitions_in_scope(project, stage):
                        refresh(project, stage, partition)
    return root


def write_published(folder):
    """Invented runs that add up to the totals of the published audit of Bench2Drive."""
    faults = faults_of(None, RouteAudit()).planned
    routes = {f"route{number:02d}": PlannedRoute() for number in range(28)}
    plan = CampaignPlan(
        policy="invented", simulator="no simulator", baselines=3, trials=5, routes=routes, faults=faults
    )
    recording = Recording(folder)
    recording.start(plan)

    def supply(order):
        number = int(order.route_id[-2:])
        name = next((name for name, fault in faults.items() if fault == order.fault), None)
        catches = CAUGHT if number < 20 else [f for f in CAUGHT if number < 26 and f != CAUGHT[number % 3]]
        ticks = 300 if name and not (number == 26 and name not in CAUGHT) else 0
        if number < 9 and order.trial == 4 and name == list(faults)[number]:
            return recording.add(order, unscored("The simulator did not start."))
        if number == 27 or name in catches:
            failure = {"checks": ["collision_vehicle"], "actor": "vehicle.audi.tt"}
            return recording.add(order, DrivenRun(outcome="failed", n_changed_ticks=ticks, **failure))
        return recording.add(order, DrivenRun(outcome="passed", n_changed_ticks=ticks))

    campaign = Campaign(plan, supply)
    for route_id in routes:
        campaign.conduct(route_id)
    return folder
