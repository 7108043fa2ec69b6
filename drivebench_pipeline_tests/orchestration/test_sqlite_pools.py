"""Our subclass of Dagster's storage, beside the classes with which the UI opens the same files."""

import sqlite3
from contextlib import closing

import dagster as dg

from drivebench_pipeline.orchestration.instance import dagster_home, open_instance


@dg.asset
def thing() -> None:
    pass


def layout(home, run_id):
    with closing(sqlite3.connect(home / "history" / "runs" / f"{run_id}.db")) as database:
        queries = "SELECT sql FROM sqlite_master", "SELECT * FROM alembic_version", "PRAGMA journal_mode"
        return [set(database.execute(query)) for query in queries]


def test_each_reads_the_runs_of_the_other_and_writes_the_same_kind_of_database(tmp_path):
    home = dagster_home(tmp_path)
    with dg.DagsterInstance.from_config(str(home)) as plain, open_instance(tmp_path) as pooled:
        assert type(pooled.event_log_storage) is not type(plain.event_log_storage)
        theirs, ours = (dg.materialize([thing], instance=instance).run_id for instance in (plain, pooled))
        for run_id in (theirs, ours):
            assert plain.all_logs(run_id) == pooled.all_logs(run_id) != []
            assert plain.get_run_by_id(run_id).is_success and pooled.get_run_by_id(run_id).is_success
    assert layout(home, ours) == layout(home, theirs)


def test_a_partition_is_found_once_it_is_added_and_not_once_it_is_deleted(tmp_path):
    with open_instance(tmp_path) as instance:
        assert not instance.has_dynamic_partition("models", "mine")
        instance.add_dynamic_partitions("models", ["mine"])
        assert instance.has_dynamic_partition("models", "mine")
        assert not instance.has_dynamic_partition("blocks", "mine")
        instance.delete_dynamic_partition("models", "mine")
        assert not instance.has_dynamic_partition("models", "mine")
