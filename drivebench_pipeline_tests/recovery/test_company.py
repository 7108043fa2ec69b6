"""Runs beside other runs, and beside readers."""

import threading

import pytest

from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.recovery.mishaps import Command
from drivebench_pipeline_tests.recovery.study import reply
from drivebench_pipeline_tests.support.commands import drive, drivebench, run_pipeline, sql, write_nuscenes
from drivebench_pipeline_tests.support.services import PATIENCE_S

pytestmark = pytest.mark.slow

COUNTS = "SELECT '', count(*) FROM agents UNION ALL SELECT model, count(*) FROM scores GROUP BY ALL"


def test_two_runs_at_once_pay_once(undisturbed, unbuilt, monkeypatch):
    root, is_asking, may_answer = unbuilt(), threading.Event(), threading.Event()

    def held(call):
        is_asking.set()
        may_answer.wait(PATIENCE_S)
        return reply(call)

    monkeypatch.setattr(undisturbed.server, "reply", held)
    runs = [Command(root, "run"), Command(root, "run")]
    try:
        assert is_asking.wait(PATIENCE_S)
        examined = drivebench(root, "doctor")
        assert Project(root).store.writers.holders()
    finally:
        may_answer.set()
        results = [run.result() for run in runs]

    assert examined.status == 0 and "is being written by `drivebench run` (process" in examined.out
    assert [ran.status for ran in results] == [0, 0]
    assert sum("Everything is up to date" in ran.out for ran in results) == 1
    assert len(undisturbed.server.calls) == undisturbed.n_paid
    undisturbed.server.calls.clear()
    undisturbed.check(root)


def test_queries_during_a_run_see_each_partition_as_it_was_or_as_it_will_be(study):
    run_pipeline(study)
    before, seen = set(sql(study, COUNTS)), []
    write_nuscenes([drive(0), drive(3)], study / "drives", images=False)
    run = Command(study, "run")
    try:
        while run.is_running():
            seen.append(set(sql(study, COUNTS)))
    finally:
        assert run.result().status == 0

    after = set(sql(study, COUNTS))
    assert not before & after and seen
    assert all(len(rows) == len(before) and rows <= before | after for rows in seen)
