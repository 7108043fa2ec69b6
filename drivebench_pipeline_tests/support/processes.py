"""Processes that a test did not start itself, and so cannot wait for."""

from pathlib import Path

from drivebench_pipeline_tests.support.services import wait_until


def wait_until_ended(*pids):
    """A signalled process lives on until it is next scheduled."""
    wait_until(lambda: not any(map(_is_running, pids)))


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
