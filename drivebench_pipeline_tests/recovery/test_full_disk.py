"""The disk fills while requests are in flight. None of this needs a disk of its own."""

import pytest

from drivebench_pipeline_tests.recovery import mishaps
from drivebench_pipeline_tests.recovery.study import CONCURRENCY, journalled
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline

pytestmark = pytest.mark.slow

REPLIES = "lake/_journal/replies"


def stopped(root, mishap, at, within):
    ran = mishaps.Command(root, "run", mishap=mishap, at=at, within=within).result()
    assert ran.status == 2 and "free space" in ran.err and "Traceback" not in ran.err, ran.err
    return ran


def finish(undisturbed, root, n_lost=0):
    run_pipeline(root)
    assert undisturbed.n_paid <= len(undisturbed.server.calls) <= undisturbed.n_paid + n_lost
    undisturbed.server.calls.clear()
    undisturbed.check(root)


@pytest.mark.parametrize(
    ("mishap", "kept_in"),
    [(mishaps.fill_the_lakes_disk, "study"), (mishaps.fill_the_projects_disk, "state/drivebench")],
)
def test_replies_in_flight_are_kept_elsewhere(undisturbed, unbuilt, tmp_path, mishap, kept_in):
    root, folder = unbuilt(), tmp_path / kept_in / "unsaved-replies"
    assert str(folder) in stopped(root, mishap, 2, REPLIES).err
    n_answered = len(undisturbed.server.calls)
    assert len(journalled(root)) < n_answered < undisturbed.n_paid
    assert "could not be saved" in drivebench(root, "doctor").out
    assert drivebench(root, "plan", "--json").json["requests"] == undisturbed.n_paid - n_answered

    finish(undisturbed, root)
    assert not list(folder.rglob("*.log"))


def test_with_no_room_anywhere_only_those_in_flight_are_lost_and_it_says_so(undisturbed, unbuilt):
    root = unbuilt()
    assert "in flight are lost" in stopped(root, mishaps.fill_every_disk, 2, REPLIES).err
    finish(undisturbed, root, n_lost=CONCURRENCY)


@pytest.mark.parametrize("within", ["lake/_meta/blocks", "lake/_meta/manifests/scores"])
def test_a_disk_that_fills_between_requests_costs_nothing(undisturbed, unbuilt, within):
    root = unbuilt()
    stopped(root, mishaps.fill_every_disk, 1, within)
    assert drivebench(root, "run").status == 0
    finish(undisturbed, root)
