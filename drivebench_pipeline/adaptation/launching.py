"""Start training in processes of its own, which give their memory back and can be several."""

import os
import re
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from drivebench_pipeline.config.adaptation import Adaptation, Training
from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.engine.processes import ChildProcess
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

JOB_NAME = "job.json"
STATE_NAME = "state.pt"
_LOG_NAME = "training.log"
REFUSAL_NAME = "refusal.json"
"""An `InputError`'s arguments."""
_PROGRESS = re.compile(r"step (\d+) of (\d+): loss (\S+)")

WORKER = "drivebench_pipeline.adaptation.worker"
_TORCHRUN = "drivebench_pipeline.adaptation.torchrun"
_ERROR_LINE = re.compile(r"\b\w*(?:Error|Exception): .{1,200}")


class TrainingJob(Section):
    """What the pipeline tells its training processes, through a file in the adapter's unfinished folder."""

    where: str
    """The settings' place in the configuration."""
    adaptation: Adaptation
    settings: Training
    backbone: Path
    backbone_fingerprint: str
    manifest: Path
    system: str | None


class TrainingError(Exception):
    """Training stopped for a reason that may pass, such as a lack of memory."""


def run_job(job: TrainingJob, folder: Path, on_step: Callable[[int, int, str], None]) -> None:
    """Train in this folder, from where an earlier run got to."""
    (folder / REFUSAL_NAME).unlink(missing_ok=True)
    (folder / JOB_NAME).write_text(job.model_dump_json(), encoding="utf-8")
    processes, first_error = job.settings.processes, None
    launcher = ["-m", _TORCHRUN, f"--nproc-per-node={processes}"] if processes > 1 else []
    arguments = [*launcher, "-m", WORKER, str(folder)]
    with (
        (folder / _LOG_NAME).open("a", encoding="utf-8", buffering=1) as log,
        ChildProcess.python(arguments, _variables(processes), stderr=subprocess.STDOUT) as child,
    ):
        for line in (raw.decode(errors="replace") for raw in child.stdout or ()):
            log.write(line)
            first_error = first_error or _ERROR_LINE.search(line)
            if progress := _PROGRESS.search(line):
                on_step(int(progress[1]), int(progress[2]), progress[3])
        child.wait()  # Before its standard input closes, which would end it.
    if (folder / REFUSAL_NAME).exists():
        raise InputError(*read_json(folder / REFUSAL_NAME))
    if child.returncode:
        reason = first_error[0].strip() if first_error else f"status {child.returncode}"
        raise TrainingError(
            f"Training stopped ({reason}); see {folder / _LOG_NAME}. The next run resumes it."
        )
    for name in (JOB_NAME, STATE_NAME, f"{STATE_NAME}.partial"):
        (folder / name).unlink(missing_ok=True)


def _variables(processes: int) -> dict[str, str]:
    """Have several processes talk over loopback and share the cores, unless the user has said otherwise."""
    if processes == 1:
        return {}
    loopback = next((name for _, name in socket.if_nameindex() if name.startswith("lo")), "lo")
    threads = max(1, (os.cpu_count() or 1) // processes)
    defaults = {
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "OMP_NUM_THREADS": str(threads),
    }
    return defaults | dict(os.environ)
