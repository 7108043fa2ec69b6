"""The tables of merged checkpoints and adapters. The weights themselves lie outside the lake."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import Row, Table

_BY_ADAPTATION = ("adaptation",)


class MergeCounts(Row):
    """How a merge treated the tensors."""

    n_spherical: int = Field(description="Tensors interpolated along the arc.")
    n_linear: int = Field(
        description="Tensors interpolated linearly: all under `linear`, else parallel, opposite or zero ones."
    )
    n_equal: int = Field(description="Tensors that base and expert share.")
    n_copied: int = Field(description="Tensors of other types than 16- and 32-bit floats.")
    rounded_away: float = Field(description="The share of moved weights that their type rounded back.")


class MergedCheckpoint(MergeCounts):
    """One merged checkpoint, and what it was made from."""

    alpha: float = Field(description="0 is the base and 1 the expert.")
    method: Literal["slerp", "linear"] = Field(description="How tensors were interpolated.")
    folder: str = Field(description="Where it is, from the project's folder.")
    fingerprint: str = Field(description="A hash of its tensors, however they are sharded.")
    base: str = Field(description="As configured.")
    base_fingerprint: str = Field(description="A hash of the base's tensors.")
    expert: str = Field(description="As configured.")
    expert_kind: Literal["model", "lora"] = Field(description="A LoRA is folded into the base first.")
    expert_fingerprint: str = Field(description="A hash of the expert's tensors, or of a LoRA's files.")


class TrainedAdapter(Row):
    """One adapter, and what it was made from."""

    method: Literal["regmoe", "loramoe"] = Field(
        description="The training method. `loramoe` does not use regimes."
    )
    folder: str = Field(description="Where it is, from the project's folder.")
    fingerprint: str = Field(description="SHA-256 of its file.")
    backbone: str = Field(description="The merged checkpoint's folder, or the base as configured.")
    backbone_fingerprint: str = Field(description="A hash of the backbone's tensors. It loads on no others.")
    merged_alpha: float | None = Field(description="Null if it was trained on the base itself.")
    manifest: str = Field(description="The training manifest, as configured.")
    manifest_fingerprint: str = Field(description="A hash of the examples and their images.")
    logs: list[str] = Field(description="The recordings that the manifest says its examples are from.")
    n_examples: int = Field(description="The number of examples in the manifest.")
    n_steps: int = Field(description="Optimiser steps taken.")


class TrainingStep(Row):
    """The losses at one optimiser step."""

    step: int = Field(description="Counts from 1.")
    learning_rate: float = Field(description="The learning rate at this step.")
    loss: float = Field(description="The weighted sum of the three terms, before the update.")
    cross_entropy: float = Field(description="Mean over the step's target tokens.")
    balance: float = Field(description="How far mean gates are from uniform, summed over layers.")
    separation: float = Field(description="How far the regimes' mean gates differ, averaged over layers.")
    n_examples: int = Field(description="The step's examples, over all processes.")


MERGED_CHECKPOINTS = Table(
    "merged_checkpoints",
    MergedCheckpoint,
    "One row per adaptation and alpha: a base model moved towards an expert.",
    key=("alpha",),
    partition_by=_BY_ADAPTATION,
)
ADAPTERS = Table(
    "adapters",
    TrainedAdapter,
    "One row per trained adaptation: its mixture of low-rank experts, backbone and data.",
    key=("folder",),
    partition_by=_BY_ADAPTATION,
)
TRAINING_STEPS = Table(
    "training_steps",
    TrainingStep,
    "The losses at each step of an adapter's training.",
    key=("step",),
    partition_by=_BY_ADAPTATION,
)
