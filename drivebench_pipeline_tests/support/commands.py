"""Whole projects for tests: the command line in this process, and the pipeline without Dagster."""

import io
import json
import os
import sys
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from unittest import mock

from drivebench_pipeline.cli.main import main
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.pipeline.run import due_work, updating
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.pipeline.writing import check_inputs
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.projects import write_project

DIMENSIONS = (
    "spatial_grounding",
    "mechanism_identification",
    "conditionality_awareness",
    "answer_consistency",
)
SOURCES = {"toy": {"kind": "nuscenes", "path": "drives"}}

drive = cache(generate)


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def drivebench(root, *arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.dict(os.environ, DRIVEBENCH_PROJECT=str(root)),
        mock.patch.object(sys, "argv", ["drivebench", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            status = exit.code or 0
    return Ran(status, out.getvalue(), err.getvalue())


def synthetic_project(root, seeds=(0, 1), *, images=False, **config):
    write_nuscenes([drive(seed) for seed in seeds], root / "drives", images=images)
    return write_project(root, **{"sources": SOURCES} | config)


def run_pipeline(root, **options):
    """Everything that `run` does to the lake, and how many units each stage and model computed."""
    computed = Counter()

    with Project(root, RunOptions(**options)) as project:
        check_inputs(project)
        with updating(project):
            for work in due_work(project):
                for stage in work.stages:
                    for partition in partitions_in_scope(project, stage):
                        if partition in work.partitions:
                            computed[stage.name, partition.model] += refresh(
                                project, stage, partition
                            ).computed
    return +computed


def sql(root, text):
    return query(Project(root).lake, text).rows


def all_rows(root):
    """Every table, blocks, timings, cost and bookkeeping aside."""
    lake = Project(root).lake
    return {
        table.name: sorted(
            (partition.source, partition.model, row.model_dump_json(exclude={"latency_s"}))
            for partition, file in lake.files(table)
            for row in lake.read_file(table, file)
        )
        for table in ALL_TABLES
        if table.name not in ("spending", "runs", "leaderboard_history", "models")
    }


def parquet_stamps(root):
    return {path: path.stat().st_mtime_ns for path in (root / "lake").rglob("*.parquet")}


def model_or_judge(call):
    """A reply for a loopback server that plays both parts. The verdict depends on the rubric."""
    if call.schema:
        return json.dumps(
            {"reasoning": "Fair.", **dict.fromkeys(DIMENSIONS, 0 if "harsh" in call.system else 2)}
        )
    return f"The car ahead holds me back ({len(call.text)}).\nAnswer: {'B' if 'B) ' in call.text else 'Yes'}"
