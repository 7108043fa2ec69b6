import pytest

from drivebench_pipeline_tests.recovery.kills import kill_runs

pytestmark = pytest.mark.slow


def test_killed_runs_show_whole_partitions_and_end_in_the_same_tables(undisturbed, unbuilt):
    kill_runs(undisturbed, unbuilt, seed=1)
