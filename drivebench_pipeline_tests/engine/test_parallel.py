"""Worker processes: the same bytes as one core, the same failures, and none left behind."""

import multiprocessing
import os
import signal
import socket
import threading
from operator import attrgetter

import pytest

from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.engine import parallel
from drivebench_pipeline.engine.parallel import refresh_all, share_out
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Stage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.judging.stage import JudgingStage
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.pipeline.plan import make_plan
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.pipeline.writing import writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources import catalog
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql, synthetic_project

pytestmark = pytest.mark.slow

PATIENCE_S = 300


class Signed(Stage):
    """Each block's one row names the process that made it."""

    name, version, writes, unit_columns = "records", 1, (RECORDS,), ("scene_id",)
    partitioning = PER_BLOCK

    def units(self, inputs):
        return [Unit((inputs.partition.block,), {}, None)]

    def compute_one(self, inputs, unit):
        row = Record(scene_id=inputs.partition.block, sample_id="0", dataset=str(os.getpid()))
        return Result(unit.key, {RECORDS: [row]})


class Paying(Signed):
    sends_requests = True


class Unsteady(Signed):
    def settings(self, inputs):
        return {"what it sees": os.getpid()}


class Refusing(Signed):
    def compute_one(self, inputs, unit):
        raise InputError("table.json", "is cut short", "Download it again.")


class Killed(Signed):
    def compute_one(self, inputs, unit):
        os.kill(os.getpid(), signal.SIGKILL)


class Endless(Signed):
    """Holds a connection to the test for as long as its process lives."""

    def __init__(self, address):
        self.address = address

    def compute_one(self, inputs, unit):
        with socket.create_connection(self.address):
            inputs.on_progress("", 1, 7)
            threading.Event().wait()


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(parallel, "LEAST_SCENES", 0)
    monkeypatch.setattr(parallel, "LEAST_WORK_S", 0)


@pytest.fixture
def two_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "BLOCK_SCENES", 1)
    with Project(synthetic_project(tmp_path, workers=2)) as project:
        with writing(project):
            pass  # It pins the blocks, for workers to find.
        yield project


def makers(project, stage):
    refresh_all(project, stage, stage.partitions(project, "toy"))
    return [int(record.dataset) for record in project.lake.read(RECORDS)]


def stored_bytes(root):
    files = [*(root / "lake").rglob("*.parquet"), *(root / "lake").rglob("*.json")]
    timed = {"runs", "leaderboard_history", "history"}
    ledgers = {m.ledger for m in Project(root).lake.manifests() if m.stage in timed}
    named = {path.relative_to(root / "lake"): path for path in files}
    return {
        key: p.read_bytes()
        for key, p in named.items()
        if timed.isdisjoint(key.parts) and str(key) not in ledgers
    }


@pytest.mark.parametrize("block_scenes", [1, 50], ids=["whole partitions", "shares of one"])
def test_workers_store_the_bytes_of_one_core(tmp_path, monkeypatch, eager, block_scenes):
    monkeypatch.setattr(catalog, "BLOCK_SCENES", block_scenes)
    monkeypatch.setattr(parallel, "_SHARE_S", 0.01)
    alone, spread = (synthetic_project(tmp_path / name, workers=1) for name in ("alone", "spread"))
    run_pipeline(alone)
    monkeypatch.setattr("drivebench_pipeline.construction.graphs.stages.author_graph", None)
    assert drivebench(spread, "run", "--workers", 2).status == 0
    assert stored_bytes(spread) == stored_bytes(alone)


def test_a_judge_that_cannot_be_opened_does_not_hold_up_the_leaderboard(tmp_path, monkeypatch):
    def refuse(*_):
        raise InputError("judge", "cannot be opened", "Correct it.")

    monkeypatch.setattr(JudgingStage, "settings", refuse)
    with pytest.raises(InputError, match="cannot be opened"):
        run_pipeline(synthetic_project(tmp_path, [0], workers=2))
    assert sql(tmp_path, "SELECT count(*) > 0 FROM leaderboard") == [(True,)]


def test_shared_jobs_are_refused_once_a_run_has_changed_the_tables(two_blocks, eager):
    jobs, roots = [attrgetter("root")] * 2, {}
    share_out(two_blocks, "Looking", jobs, roots.__setitem__, 1)
    assert pool(two_blocks).is_started and roots == {0: two_blocks.root, 1: two_blocks.root}
    with Project(two_blocks.root, config=two_blocks.config.model_copy(update={"workers": 1})) as other:
        makers(other, Signed())
    with pytest.raises(InputError, match="a run changed the tables"):
        share_out(two_blocks, "Looking", jobs, roots.__setitem__, 1)


def test_a_plan_with_workers_leaves_the_lake_alone(two_blocks, eager):
    before = stored_bytes(two_blocks.root)
    with Project(two_blocks.root) as project:
        stale = {line.stage: line.to_compute for line in make_plan(project, STAGES[:2]).stale}
        assert pool(project).is_started
    assert stale == {"records": 2, "graphs": 4}
    assert stored_bytes(two_blocks.root) == before


def test_little_work_starts_no_worker(two_blocks):
    assert makers(two_blocks, Signed()) == [os.getpid()] * 2


def test_a_stage_by_model_needs_many_partitions_to_start_workers(two_blocks, eager, monkeypatch):
    stage = PredictionsStage()
    partitions = stage.partitions(two_blocks, "toy")
    for least, taken in ((len(partitions) + 1, []), (len(partitions), list(partitions))):
        monkeypatch.setattr(parallel, "LEAST_MODEL_BLOCKS", least)
        assert parallel._for_workers(two_blocks, stage, partitions) == taken


def test_requests_are_left_to_the_parent(two_blocks, eager):
    assert makers(two_blocks, Paying()) == [os.getpid()] * 2


def test_work_from_other_inputs_than_the_parents_is_not_committed(two_blocks, eager):
    assert makers(two_blocks, Unsteady()) == [os.getpid()] * 2
    assert pool(two_blocks).is_started


def test_failures_reach_the_parent_and_the_next_work_gets_new_workers(two_blocks, eager):
    with pytest.raises(InputError, match=r"^table\.json: is cut short\. Download it again\."):
        makers(two_blocks, Refusing())
    with pytest.raises(InputError, match=r"ended with status -9.*--workers 1"):
        makers(two_blocks, Killed())
    assert len(set(makers(two_blocks, Signed())) - {os.getpid()}) == 2


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        yield server


def has_ended(connection):
    with connection:
        connection.settimeout(PATIENCE_S)
        return connection.recv(1) == b""


def test_progress_arrives_and_an_interruption_ends_the_workers(two_blocks, eager, listener):
    def interrupt(label, done, total):
        if (label, done, total) == ("Working on records, with 0 of 2 parts done", 1, 7):
            raise KeyboardInterrupt

    two_blocks.on_progress = interrupt
    with pytest.raises(KeyboardInterrupt):
        makers(two_blocks, Endless(listener.getsockname()))
    assert has_ended(listener.accept()[0])
    assert two_blocks.lake.files(RECORDS) == []


def work_for_ever(root, address):
    parallel.LEAST_SCENES = 0
    makers(Project(root), Endless(address))


def test_a_daemonic_process_has_workers_and_they_die_with_it(two_blocks, listener):
    arguments = two_blocks.root, listener.getsockname()
    parent = multiprocessing.get_context("spawn").Process(target=work_for_ever, args=arguments, daemon=True)
    parent.start()
    try:
        connections = [listener.accept()[0] for _ in range(2)]
    finally:
        parent.kill()
        parent.join()
    assert all(map(has_ended, connections))
