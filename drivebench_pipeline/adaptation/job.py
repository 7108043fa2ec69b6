"""What passes between the pipeline and its training processes, through the adapter's unfinished folder."""

import re
from pathlib import Path

from drivebench_pipeline.config.adaptation import Adaptation, Training
from drivebench_pipeline.config.section import Section

JOB_NAME = "job.json"
STATE_NAME = "state.pt"
LOG_NAME = "training.log"
REFUSAL_NAME = "refusal.json"
"""An `InputError`'s arguments."""
PROGRESS = re.compile(r"step (\d+) of (\d+): loss (\S+)")


class Job(Section):
    where: str
    """The settings' place in the configuration."""
    adaptation: Adaptation
    settings: Training
    backbone: Path
    backbone_fingerprint: str
    manifest: Path
    system: str | None
