"""Kills at random moments of a run: 25 for each seed, and two seeds unless a variable asks for more.

For 500 kills: DRIVEBENCH_KILL_SEEDS=20 .venv/bin/pytest -n 2 drivebench_pipeline_tests/recovery/test_kills.py
"""

import os
import random
from collections import Counter
from itertools import count

import pytest

from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline_tests.recovery.mishaps import Command, Kill
from drivebench_pipeline_tests.recovery.study import CONCURRENCY, journalled, name_of
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, sql

pytestmark = pytest.mark.slow

KILLS_EACH = 25
N_SEEDS = int(os.environ.get("DRIVEBENCH_KILL_SEEDS", "2"))
_MOST_CHANGES_BETWEEN_KILLS = 50
_PARTITIONS = " UNION ALL ".join(
    f"SELECT '{table}', source, block, {model}, count(*) FROM {table} GROUP BY ALL"
    for table, model in {"records": "''", "qa": "''", "predictions": "model", "scores": "model"}.items()
)


@pytest.mark.parametrize("seed", range(1, N_SEEDS + 1))
def test_killed_runs_show_whole_partitions_and_end_in_the_same_tables(
    undisturbed, unbuilt, monkeypatch, seed
):
    """Kill a project's runs until one gets through, then begin another project.

    With every other seed, three replies fill a segment of the journal, so that its index is in use.
    """
    if seed % 2 == 0:
        monkeypatch.setattr("drivebench_pipeline.models.journal._FULL_SEGMENT_REPLIES", 3)
    chance, n_left = random.Random(seed), KILLS_EACH
    for number in count():
        n_left -= _kill_until_done(undisturbed, unbuilt(str(number)), chance, n_left)
        if not n_left:
            return


def _kill_until_done(undisturbed, root, chance, most_kills):
    calls, whole = undisturbed.server.calls, set(sql(undisturbed.root, _PARTITIONS))
    calls.clear()
    n_kills = 0
    while True:
        kept, n_before = journalled(root), len(calls)
        at = chance.randint(1, _MOST_CHANGES_BETWEEN_KILLS) if n_kills < most_kills else 0
        ran = Command(root, "run", mishap=Kill(chance.random() ** 3 / 10), at=at).result()
        assert not kept & set(map(name_of, calls[n_before:]))
        assert kept <= journalled(root)
        if ran:
            break
        n_kills += 1
        assert set(sql(root, _PARTITIONS)) <= whole
        assert _by_partition(all_rows(root)) <= _by_partition(undisturbed.rows)

    assert ran.status == 0, ran.err
    assert len(Counter(map(name_of, calls))) == undisturbed.n_paid
    assert len(calls) <= undisturbed.n_paid + CONCURRENCY * n_kills
    calls.clear()
    undisturbed.check(root)
    assert drivebench(root, "doctor", "--json").json["findings"] == []
    with open_instance(root) as instance:
        assert instance.get_runs()
    return n_kills


def _by_partition(rows):
    """But for `problems`, to which every stage adds. Each source here has one block."""
    return {
        (table, model, tuple(row for row in found if row[1] == model))
        for table, found in rows.items()
        for model in {row[1] for row in found}
        if table != "problems"
    }
