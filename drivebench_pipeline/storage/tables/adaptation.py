"""Merged checkpoints and adapters. The weights themselves lie outside the lake."""

from drivebench_pipeline.domain.adaptation import MergedCheckpoint, TrainedAdapter, TrainingStep
from drivebench_pipeline.storage.table import Table

BY_ADAPTATION = ("adaptation",)

MERGED_CHECKPOINTS = Table(
    "merged_checkpoints",
    MergedCheckpoint,
    "One row per adaptation and alpha: a base model moved towards an expert.",
    key=("alpha",),
    partition_by=BY_ADAPTATION,
)
ADAPTERS = Table(
    "adapters",
    TrainedAdapter,
    "One row per trained adaptation: its mixture of low-rank experts, backbone and data.",
    key=("folder",),
    partition_by=BY_ADAPTATION,
)
TRAINING_STEPS = Table(
    "training_steps",
    TrainingStep,
    "The losses at each step of an adapter's training.",
    key=("step",),
    partition_by=BY_ADAPTATION,
)
