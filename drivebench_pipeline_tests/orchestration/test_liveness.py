"""What the sensor does about runs that are alive, killed or never taken up, and how it shares work out."""

from contextlib import ExitStack

import dagster as dg
import pytest

from drivebench_pipeline.orchestration import liveness
from drivebench_pipeline.orchestration.automation import MOST_LOSSES, stale_sensor
from drivebench_pipeline.orchestration.partitions import shares
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.commands import synthetic_project

Status = dg.DagsterRunStatus


class Watched:
    """A project with stale work, and runs that do none of it."""

    def __init__(self, root, instance, stack):
        self.root, self.instance, self._stack, self._cursor = root, instance, stack, None

    def tick(self):
        context = dg.build_sensor_context(self.instance, self._cursor)
        result = stale_sensor(self.root)(context)
        self._cursor = result.cursor
        return [request.job_name for request in result.run_requests or ()]

    def launch(self, status, tags=None):
        tags = liveness.lake_tags(Project(self.root)) if tags is None else tags
        return self.instance.add_run(dg.DagsterRun("build", status=status, tags=tags))

    def begin(self, status=Status.STARTED):
        """The run, and what kills it."""
        run, project = self.launch(status, {}), Project(self.root)
        lock = project.store.lock(f"_meta/locks/runs/{run.run_id}.lock")
        self._stack.enter_context(liveness.holding_run_lock(self.instance, project, run))
        return run, lambda: (lock.release(), self._stack.callback(lock.try_acquire))

    def status(self, run):
        return self.instance.get_run_by_id(run.run_id).status


@pytest.fixture
def watched(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance, ExitStack() as stack:
        watched = Watched(synthetic_project(tmp_path, [0]), instance, stack)
        assert watched.tick() == ["build"]
        yield watched


def test_a_living_run_is_awaited_however_long_it_takes_and_so_are_those_behind_it(watched, monkeypatch):
    monkeypatch.setattr(liveness, "STARTUP_GRACE_S", -60)
    (run, _), waiting = watched.begin(), watched.launch(Status.STARTING)
    assert watched.tick() == []
    assert (watched.status(run), watched.status(waiting)) == (Status.STARTED, Status.STARTING)


def test_a_killed_run_is_redone_at_once_but_not_for_ever_and_the_lake_is_tidied(watched):
    for n_losses in range(1, MOST_LOSSES + 2):
        run, kill = watched.begin()
        kill()
        assert ("build" in watched.tick()) == (n_losses <= MOST_LOSSES)
        assert watched.status(run) == Status.FAILURE
    assert (watched.root / "lake" / "views.sql").exists()


def test_a_run_that_died_of_being_cancelled_is_not_redone(watched):
    run, kill = watched.begin(Status.CANCELING)
    kill()
    assert "build" not in watched.tick()
    assert watched.status(run) == Status.CANCELED


def test_runs_that_no_worker_takes_are_asked_for_until_one_does(watched, monkeypatch):
    monkeypatch.setattr(liveness, "STARTUP_GRACE_S", 3600)
    run = watched.launch(Status.STARTING)
    assert (watched.tick(), watched.status(run)) == ([], Status.STARTING)
    monkeypatch.setattr(liveness, "STARTUP_GRACE_S", -60)
    of_another_project = watched.launch(Status.STARTED, {})
    for _ in range(MOST_LOSSES + 1):
        assert (watched.tick(), watched.status(run)) == (["build"], Status.FAILURE)
        run = watched.launch(Status.STARTING)
    assert watched.status(of_another_project) == Status.STARTED


def test_a_run_that_ends_while_the_sensor_looks_stays_a_success(watched, monkeypatch):
    def ends_now(instance, project):
        instance.handle_run_event(run.run_id, dg.DagsterEvent("PIPELINE_SUCCESS", "build"))
        return False

    run = watched.launch(Status.STARTED)
    monkeypatch.setattr(liveness, "_is_starting_or_writing", ends_now)
    assert liveness.close_lost_runs(watched.instance, Project(watched.root)) == []
    assert watched.status(run) == Status.SUCCESS


@pytest.mark.parametrize(("most", "sizes"), [(1, [10]), (2, [4, 6]), (4, [2, 2, 2, 4]), (9, [2] * 5)])
def test_shares_are_even_runs_of_whole_blocks_and_cover_each_partition_once(most, sizes):
    partitions = [Partition("s", f"b{n}", model) for n in range(5) for model in "ab"]
    shared = shares(sorted(partitions, key=lambda p: p.model), most)
    assert [len(share) for share in shared] == sizes
    assert [partition for share in shared for partition in share] == partitions
