"""Every reader of users' files, each with a small clean input and a way to read it into comparable rows."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import Image

from drivebench_pipeline.adaptation.examples import read_examples
from drivebench_pipeline.audits.routes.campaigns import CampaignPlan, DrivenRun, PlannedFault, PlannedRoute
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.closed_loop.rollouts.targets import read_embeddings
from drivebench_pipeline.closed_loop.routes.suites import read_suite, read_thresholds
from drivebench_pipeline.closed_loop.styles.alignment import read_ratings
from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.construction.verification.review_files import read_reviews
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import AGENTS, MAP_AREAS, MAP_LINES, RECORDS
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.files import as_on_disk, stamp
from drivebench_pipeline.models.cost import price_tables
from drivebench_pipeline.models.outputs.store import output_files, read_outputs
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.pipeline.stages import SCORE_ROUTES
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rules_for
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.hub import unpack
from drivebench_pipeline.storage.parquet import encode
from drivebench_pipeline_tests.support import argoverse2, colt, drivers, openscene, releases, routes
from drivebench_pipeline_tests.support.projects import stored
from drivebench_pipeline_tests.support.sources import read_all

CONFIG = {
    "sources": {"nüsc": {"kind": "nuscenes", "path": "données/nu scenes"}},
    "models": {"mine": {"kind": "openai", "model": "my-vlm", "concurrency": 16, "temperature": 0.5}},
    "budget_usd": 1200.5,
    "require_review": True,
    "scoring": {"protocol": "upstream"},
}
RULE = {
    "rule_id": "MA-TROLLEY",
    "name": "Stopped trolleys",
    "priority": 1,
    "category": "PEDESTRIAN_SAFETY",
    "when_to_apply": "A trolley’s doors are open.",
    "required_action": "Wait behind them.",
    "vision_cues": ["rails in the lane"],
}
EDGE = {"source": "veh_1", "effect_type": "FOLLOW", "causal_status": "active_sustaining", "active": True}
REVIEW = {
    "format": 1,
    "graph": "g0123456789ab",
    "verdict": "accept",
    "note": "Le café hides it.",
    "questions": [{"question": "Would you brake?", "answer": "Yes", "verdict": "reject"}],
    "edit": {"ego_edges": [EDGE | {"effect_m": 2.5}]},
}
PATH = {"frame": "T=0", "rung": 2, "waypoints": [{"t": t_s, "x": 4 * t_s, "y": 0.25} for t_s in (0.5, 1)]}
QUESTIONS = [
    releases.question(rung=2, alternate_trajectory=PATH),
    releases.choice(["A) The café’s sign", "B) The van", "C) 30", "D) Nothing"], rung=0),
]
_POINT = {"x": 12.5, "y": -1.25, "yaw": 0.5}
_IDENTITY = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
SAMPLE = {
    "qa/active_qa": {"questions": QUESTIONS},
    "meta": {"dataset": "nuscenes", "t0_frame_idx": 3, "timestamp": 1532402927647951, "synthetic": True},
    "state": {
        "ego": {"speed": 8.5, "history": [_POINT | {"t": -0.5}], "future": [_POINT | {"t": 0.5}]},
        "agents": {
            "veh_1": {"category": "vehicle.car", "position": _POINT, "speed": 0, "speed_known": False},
        },
    },
    "calib": {
        "cam_front": {
            "intrinsic": _IDENTITY, "R_ego2cam": _IDENTITY, "t_ego2cam": [0, 0, 1.5], "image_size": [16, 9],
        },
    },
    "frames": {"frames": {"Tp0p0": {"cam_front": "raw_data/nuscenes/front.jpg"}}},
    "graph": {
        "ego_state": {"speed": 8.5},
        "nodes": [{"id": "veh_1", "type": "AGENT", "category": "vehicle.car", "label": "Van"}],
        "ego_edges": [EDGE],
    },
}  # fmt: skip
KEY = {"scene_id": releases.SCENE, "sample_id": "SAMPLED_0"}
ANSWERS = [
    KEY | {"question_id": "CR1", "raw_output": "No; the café’s van, parked, hides it.", "latency_s": 1.25},
    KEY | {"question_id": "CaI1", "raw_output": "B", "latency_s": 12},
]


class Reader(NamedTuple):
    write: Callable[[Path], object]
    read: Callable[[Path], object]


def put(path, content):
    """In the format that the suffix names. A list of lists is a table."""
    if path.suffix == ".yaml":
        content = yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
    elif path.suffix == ".json":
        content = json.dumps(content, ensure_ascii=False, indent=1) + "\n"
    elif path.suffix == ".jsonl":
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
    elif path.suffix == ".csv":
        cells = ([f'"{cell}"' if "," in str(cell) else str(cell) for cell in row] for row in content)
        content = "".join(",".join(row) + "\n" for row in cells)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8")


def text_files(root):
    suffixes = {".yaml", ".json", ".jsonl", ".csv", ".xml", ".txt", ".md"}
    return sorted(path for path in root.rglob("*") if path.suffix in suffixes)


def _file(name, content, read):
    return Reader(lambda root: put(root / name, content), lambda root: read(as_on_disk(root / name)))


def _in_project(name, content, read):
    def write(root):
        put(root / "drivebench.yaml", {"sources": {}})
        put(root / name, content)

    return Reader(write, lambda root: read(Project(root)))


def _source(kind, path, write, read=None):
    def write_project(root):
        put(root / "drivebench.yaml", {"sources": {"it": {"kind": kind, "path": path}}})
        write(root / path)

    return Reader(write_project, read or _scenes)


def _scenes(root):
    """They are encoded too, since a value that Parquet cannot hold would end a run."""
    sources, found = catalog(Project(root)), []
    for scene in (scene for name in sources.names for scene in read_all(sources.source(name)).values()):
        tables = [
            (RECORDS, [sample.record.model_copy(update={"raw_files": []}) for sample in scene.samples]),
            (AGENTS, [agent for sample in scene.samples for agent in sample.agents]),
            (MAP_AREAS, [area for sample in scene.samples for area in sample.areas]),
            (MAP_LINES, [line for sample in scene.samples for line in sample.lines]),
            (GRAPHS, scene.graphs),
            (QA, scene.questions),
            (CF_TRAJECTORIES, scene.trajectories),
        ]
        found += [row for table, rows in tables if rows and encode(table, rows) for row in rows]
        found += scene.problems
    return found


def _closed_loop(root):
    with Project(root) as project, project.lake.store.writers.alone():
        for source, stage in product(project.config.all_sources, SCORE_ROUTES.stages):
            for partition in stage.partitions(project, source):
                refresh(project, stage, partition)
    tables = [PROBLEMS, *(table for stage in SCORE_ROUTES.stages for table in stage.writes)]
    return [row.model_dump(exclude={"path", "telemetry"}) for table in tables for row in stored(root, table)]


def _outputs(path):
    contents = read_outputs(output_files(path), path, Path("run"))
    return [vars(row) | {"place": None} for row in contents.rows], contents.malformed


def _write_release(folder):
    for name, content in SAMPLE.items():
        put(folder / releases.SCENE / "SAMPLED_0" / f"{name}.json", content)


def _write_results(folder):
    hit = routes.record(1, 62.5, failure="Agent got blocked", collisions_vehicle=[routes.HIT])
    done = routes.record(2, min_speed_infractions=routes.speeds(80.5), also={"meta": {"route_length": 130.5}})
    routes.write_shard(folder / "eval.json", [hit, done])
    routes.write_suite(folder / "suite.csv")
    put(folder / done["save_name"] / "metric_info.json", routes.ticks(3))


def _write_drivers(folder):
    drivers.write_logs(folder.parent, {"driver_01": 1}, {"Accident": 4})
    controls = [{"control": {"step": 0, "steer": 0.25, "throttle": 0.5, "brake": 0}}]
    put(drivers.log_path(folder.parent, "driver_01", "Accident", "metrics.json"), {"records": controls})


def _write_recording(folder):
    faults = {"sight-5m": PlannedFault(kind="sight", strength=5)}
    routes = {"7": PlannedRoute(scenario_type="Accident")}
    plan = CampaignPlan(
        policy="mine", simulator="replay", baselines=1, trials=1, routes=routes, faults=faults
    )
    recording = Recording(folder)
    recording.start(plan)
    recording.add(plan.run("7", None, 0), DrivenRun(outcome="passed", driving_score=97.5))
    recording.add(plan.run("7", faults["sight-5m"], 0), DrivenRun(outcome="failed", n_changed_ticks=30))


def _recorded(folder):
    recording = Recording(folder)
    return recording.plan(), recording.runs, recording.damaged_lines


def _write_examples(folder):
    target = "Longitudinal: stop\nLateral: keep lane"
    example = {"image": "rue d'été.png", "prompt": "What now?", "target": target}
    put(folder / "train.jsonl", [example, example | {"regime": 1}])
    Image.new("RGB", (8, 8)).save(folder / example["image"])


def _examples(folder):
    found = read_examples(as_on_disk(folder / "train.jsonl"), need_regimes=True)
    return [(bool(stamp(e.image)), e.prompt, e.target, e.regime) for e in found]


def _write_parquet(path):
    pq.write_table(pa.Table.from_pylist([KEY | question for question in QUESTIONS]), path)


def _archive(form, suffix):
    def write(root):
        with tempfile.TemporaryDirectory() as folder:
            _write_release(Path(folder))
            for path in (folder, *Path(folder).rglob("*")):
                os.utime(path, (10**9, 10**9))
            shutil.make_archive(root / "release", form, folder)

    def read(root):
        with tempfile.TemporaryDirectory() as folder:
            unpack(root / f"release{suffix}", Path(folder, "unpacked"))
            return [path.read_bytes() for path in text_files(Path(folder))]

    return Reader(write, read)


def _reviews(project):
    return [(f.reviewer.lower(), f.review, f.fault) for f in read_reviews(project, "it", ("scene", "0"))]


def _ratings(path):
    ratings, problems = read_ratings(path, ["driver_01", "driver_02"])
    return [rating.model_dump(exclude={"number"}) for rating in ratings], problems


_ROUTES_XML = """\
<?xml version="1.0"?>
<routes>
  <route id="7" town="Town01"><scenarios><scenario name="Accident_1" type="Accident"/></scenarios></route>
  <route id="8" town="Town02"><scenarios><scenario name="T_Junction_1" type="T_Junction"/></scenarios></route>
</routes>
"""
_RATINGS = [["rater", "driver", "rating"], ["Zoë", "driver_01", 7.5], ["Zoë", "driver_02", 10]]
_PRESET = {"images": [{"cameras": ["cam_front"], "times": ["Tp0p0"]}], "size_px": [640, 360], "order": "time"}
_RUN = f"run/causal_nuscenes/{releases.SCENE}/SAMPLED_0/outputs.jsonl"

READERS = {
    "configuration": _in_project("drivebench.yaml", CONFIG, lambda project: project.config.model_dump()),
    "prices": _in_project(
        "prices.yaml", {"models": {"my-vlm": {"input": 1.25, "output": 10}}}, lambda p: price_tables(p)[0]
    ),
    "presets": _in_project(
        "presets.yaml", {"presets": {"mine": _PRESET}}, lambda p: all_presets(p).get("mine")
    ),
    "rules": _in_project("rules/mine.yaml", {"rules": [RULE]}, lambda p: rules_for(p, None).lines()),
    "prompts": _in_project("prompts/judge.md", "Grade the café’s reply.\n", lambda p: p.prompt("judge")),
    "reviews": _in_project("reviews/it/scene/0/zoë.yaml", REVIEW, _reviews),
    "release": _source("causaldrivebench", "bänk 1/causal_nuscenes", _write_release),
    "question rows": _source(
        "causaldrivebench", "qa.jsonl", lambda path: put(path, [KEY | question for question in QUESTIONS])
    ),
    "run folder": Reader(lambda root: put(root / _RUN, ANSWERS), lambda root: _outputs(root / "run")),
    "outputs table": _file("old.csv", [list(ANSWERS[0]), *(row.values() for row in ANSWERS)], _outputs),
    "colt": _source("colt", "vfull", colt.write_split),
    "colt results": Reader(
        lambda root: colt.write_results(root / "out" / "vfull.json"), lambda root: _outputs(root / "out")
    ),
    "bench2drive": _source("bench2drive", "résultats", _write_results, _closed_loop),
    "route XML": _file("routes.xml", _ROUTES_XML, read_suite),
    "suite table": _file("routes.csv", [["route_id", "scenario_type"], *routes.SUITE.items()], read_suite),
    "thresholds": _file("junctions.csv", [["route_id", "threshold"], [7, 0.25], [8, 0.625]], read_thresholds),
    "thresholds as JSON": _file("junctions.json", {"7": 0.25, "8": {"k": 12, "n": 80}}, read_thresholds),
    "driver logs": _source("driver_logs", "pdd", _write_drivers, _closed_loop),
    "ratings": _file("ratings.csv", _RATINGS, _ratings),
    "embeddings": _file("drivers.json", {"driver_01": [0.25, -1], "driver_02": [2, 0.5]}, read_embeddings),
    "recording": Reader(_write_recording, _recorded),
    "examples": Reader(_write_examples, _examples),
    "argoverse2": _source(
        "argoverse2", "av 2", lambda path: argoverse2.Log().thing("lead", 20, 0).write(path)
    ),
    "openscene": _source(
        "openscene", "open scene", lambda path: openscene.write_log(path, openscene.frames())
    ),
}
BINARY_READERS = {
    "parquet rows": _source("causaldrivebench", "qa.parquet", _write_parquet),
    "workbook": Reader(
        lambda root: pd.DataFrame(ANSWERS).to_excel(root / "a.xlsx"), lambda root: _outputs(root / "a.xlsx")
    ),
    "zip": _archive("zip", ".zip"),
    "tar": _archive("tar", ".tar"),
    "tar.gz": _archive("gztar", ".tar.gz"),
    "tar.bz2": _archive("bztar", ".tar.bz2"),
}
