"""A project of synthetic drives."""

from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.pipeline.adding import init_project
from drivebench_pipeline.pipeline.rollout_demo import write_closed_loop_demo
from drivebench_pipeline.simulation.synthetic import demo_drives, write_nuscenes
from drivebench_pipeline.simulation.synthetic.colt import write_colt

DRIVES_SOURCE = "synthetic"
_DRIVES = "synthetic-drives"
_DECISIONS = "synthetic-colt"
_CONFIG = f"""\
# Synthetic data in the real formats, written by `drivebench demo`. No real road is in them.
sources:
  {DRIVES_SOURCE}: {{kind: nuscenes, path: {_DRIVES}}}
  colt: {{kind: colt, path: {_DECISIONS}}}

# To ask a model of your own:
# models:
#   mine: {{kind: openai, model: my-vlm, base_url: "http://127.0.0.1:8000/v1"}}
"""


def write_demo(root: Path) -> None:
    """Make the demo in a new or empty folder. An earlier demo keeps its configuration and its lake."""
    is_free = not root.exists() or (root.is_dir() and all(map(is_clutter, root.iterdir())))
    if not is_free and not (root / _DRIVES).is_dir():
        raise InputError(root, "is in use for something else", "Name a new folder: drivebench demo DIR")
    (root / _DRIVES).mkdir(parents=True, exist_ok=True)
    init_project(root, _CONFIG)
    write_nuscenes(demo_drives(), root / _DRIVES)
    write_colt(root / _DECISIONS)
    write_closed_loop_demo(root)
