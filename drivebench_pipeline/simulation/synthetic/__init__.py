"""Seeded synthetic drives with known causes, written in nuScenes format."""

from drivebench_pipeline.simulation.synthetic.drives import Drive, demo_drives, generate
from drivebench_pipeline.simulation.synthetic.scenarios import SCENARIOS
from drivebench_pipeline.simulation.synthetic.tables import write_nuscenes
from drivebench_pipeline.simulation.synthetic.truth import CAUSE_THRESHOLD_M, SampleTruth, TrueCause

__all__ = [
    "CAUSE_THRESHOLD_M",
    "SCENARIOS",
    "Drive",
    "SampleTruth",
    "TrueCause",
    "demo_drives",
    "generate",
    "write_nuscenes",
]
