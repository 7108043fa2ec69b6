"""An entry of `adaptations:`. The defaults are KPA's published settings."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.config.models import Loading

MAX_ALPHAS = 64
MAX_TRAINING_PROCESSES = 64
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]

Share = Annotated[float, Field(ge=0, le=1)]


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _as_method(name: object) -> object:
    return "regmoe" if name == "tcloramoe" else name


class Merge(Section):
    """`merge:`, which blends an expert's weights into the base model's."""

    expert: str = Field(min_length=1)
    revision: str | None = None
    method: Literal["slerp", "linear"] = "slerp"
    alphas: Annotated[list[Share], BeforeValidator(_as_list)] = Field(
        default=[0.08], min_length=1, max_length=MAX_ALPHAS
    )
    dtype: Literal["float32", "base"] = "float32"


class Architecture(Section):
    """What an adapter needs beside its weights."""

    method: Annotated[Literal["regmoe", "loramoe"], BeforeValidator(_as_method)] = "regmoe"
    target_modules: list[str] = Field(default=PROJECTIONS, min_length=1)
    layers: list[Annotated[int, Field(ge=0)]] | None = Field(default=None, min_length=1)
    num_experts: int = Field(default=6, ge=1, le=256)
    rank: int = Field(default=8, ge=1, le=1024)
    alpha: float = Field(default=16, gt=0)
    routing_level: Literal["token", "sample"] = "token"
    aggregation: Literal["mean", "max", "last"] = "mean"
    gate_temperature: float = Field(default=1, gt=0)
    expert_dropout: Share = 0


class Training(Architecture):
    """`train:`, which fits an adapter to the examples of a manifest."""

    manifest: str = Field(min_length=1)
    merged_alpha: Share | None = None
    system_prompt: str | None = "driver"
    epochs: int = Field(default=1, ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    batch_size: int = Field(default=4, ge=1)
    accumulation: int = Field(default=4, ge=1)
    processes: int = Field(default=1, ge=1, le=MAX_TRAINING_PROCESSES)
    device: Literal["auto", "cpu"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    learning_rate: float = Field(default=5e-5, gt=0)
    warmup: Share = 0.05
    weight_decay: float = Field(default=0.01, ge=0)
    max_grad_norm: float = Field(default=1, gt=0)
    answer_weight: float = Field(default=5, ge=0)
    balance_weight: float = Field(default=0.1, ge=0)
    separation_weight: float = Field(default=0.05, ge=0)
    gate_statistics: Literal["step", "batch"] = "step"
    regime_bias: Literal["constant", "fading"] = "constant"
    gradient_checkpointing: bool = True
    save_every_steps: int = Field(default=20, ge=1)
    seed: int = 42

    @property
    def examples_per_step(self) -> int:
        return self.batch_size * self.accumulation * self.processes

    @property
    def deciding(self) -> dict[str, object]:
        """What decides the weights, rounding aside. How a step is shared out does not."""
        sharing = {"accumulation", "processes", "device", "gradient_checkpointing", "save_every_steps"}
        sharing |= {"batch_size"} if self.gate_statistics == "step" else set()
        by_content = {"manifest", "merged_alpha", "system_prompt"}
        return self.model_dump(exclude=sharing | by_content) | {"examples_per_step": self.examples_per_step}


class Adaptation(Loading):
    """A base model with a merge, a training or both."""

    base: str = Field(min_length=1)
    revision: str | None = None
    merge: Merge | None = None
    train: Training | None = None
    folder: str = Field(default="checkpoints", min_length=1)

    @property
    def alphas(self) -> list[float]:
        return sorted(set(self.merge.alphas)) if self.merge else []

    @property
    def chosen_alpha(self) -> float | None:
        """The merge that is trained on, or else the only one."""
        if self.train and self.train.merged_alpha is not None:
            return self.train.merged_alpha
        return self.alphas[0] if len(self.alphas) == 1 else None

    @model_validator(mode="after")
    def _has_one_backbone(self) -> Self:
        if not self.merge and not self.train:
            raise ValueError("should have `merge`, `train` or both")
        if (
            self.train
            and (self.merge or self.chosen_alpha is not None)
            and self.chosen_alpha not in self.alphas
        ):
            raise ValueError("`train.merged_alpha` should say which of `merge.alphas` to train on")
        return self
