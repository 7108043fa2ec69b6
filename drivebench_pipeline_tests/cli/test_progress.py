"""Progress: in a log and in a terminal, for work that reports and for work that never does."""

import os
import pty
import select
import subprocess
import sys

import pytest

from drivebench_pipeline.reporting import progress
from drivebench_pipeline_tests.support.commands import drivebench, synthetic_project
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.services import PATIENCE_S

_WAITS = """
import sys
from drivebench_pipeline.cli.output import complain, say
from drivebench_pipeline.reporting import progress

progress.FIRST_AFTER_S = 0
with progress.showing("Working", complain):
    for _ in progress.counting("Reading \\x07[red]scenes", range(1200)):
        sys.stdin.readline()
        say("a result")
        print("a plug-in's line", flush=True)
        break
"""


def started(arguments, stderr, root=None):
    variables = {name: value for name, value in os.environ.items() if name != progress.QUIET_VARIABLE}
    variables |= {"TERM": "xterm", "DRIVEBENCH_PROJECT": str(root)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen([sys.executable, *arguments], env=variables, **pipes)


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        assert select.select([descriptor], [], [], PATIENCE_S)[0], seen
        more = os.read(descriptor, 4096)
        assert more, seen
        seen += more
    return seen


@pytest.mark.parametrize("opened", [os.pipe, pty.openpty])
def test_progress_is_plain_text_on_standard_error_and_leaves_results_alone(opened):
    ours, theirs = opened()
    with started(["-c", _WAITS], theirs) as process:
        shown = read_until(ours, b"Reading \\x07[red]scenes: 0 of 1,200")
        assert (b"\x1b[" in shown) == os.isatty(theirs)
        assert process.communicate(b"\n")[0] == b"a result\na plug-in's line\n"
    os.close(ours)
    os.close(theirs)


def test_a_command_that_never_reports_is_not_silent(tmp_path):
    endless = ["-m", "drivebench_pipeline", "sql", "SELECT sum(hash(range)) FROM range(1e15::BIGINT)"]
    with started(endless, subprocess.PIPE, write_project(tmp_path, sources={})) as process:
        try:
            assert read_until(process.stderr.fileno(), b"\n").startswith(b"[")
        finally:
            process.kill()


def test_the_first_scan_and_every_stage_say_how_far_they_are(tmp_path, monkeypatch):
    told = []
    monkeypatch.setattr(progress, "update", lambda label, done=0, total=0: told.append((label, done, total)))
    assert drivebench(synthetic_project(tmp_path), "run", "--until", "records").status == 0
    assert {
        ("Reading nuScenes' tables, now scene.json", 0, 11),
        ("Reading the scenes", 1, 2),
        ("Working on records for toy", 0, 0),
        ("Working on records for toy", 2, 2),
    } <= set(told)
