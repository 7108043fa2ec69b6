"""Which examples a step takes, and their tensors."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from PIL import Image

from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.examples import Example
from drivebench_pipeline.adaptation.regimes import CRUISER
from drivebench_pipeline.config.adaptation import Training
from drivebench_pipeline.domain.fingerprints import stable_int

NO_LABEL = -100


@dataclass(frozen=True)
class Batch:
    """Prompts are padded on the left and targets on the right, so only the last positions need logits."""

    inputs: dict[str, torch.Tensor]
    labels: torch.Tensor
    regimes: torch.Tensor

    @property
    def n_labels(self) -> int:
        return int((self.labels != NO_LABEL).sum())


def count_steps(n_examples: int, settings: Training) -> int:
    whole = settings.epochs * math.ceil(n_examples / settings.examples_per_step)
    return min(whole, settings.max_steps or whole)


def examples_of_step(examples: Sequence[Example], settings: Training, step: int) -> list[Example]:
    """An epoch takes each example once; its last step may be short. Steps count from 0."""
    size = settings.examples_per_step
    epoch, within = divmod(step, math.ceil(len(examples) / size))
    order = _order(len(examples), stable_int(settings.seed, epoch))
    return [examples[index] for index in order[within * size : (within + 1) * size]]


@lru_cache(maxsize=1)
def _order(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)


def make_batch(backbone: Backbone, examples: Sequence[Example], system: str | None) -> Batch:
    conversations = [
        backbone.conversation(e.system or system, [Image.open(e.image).convert("RGB"), e.prompt])
        for e in examples
    ]
    inputs = dict(backbone.encode(conversations))
    targets = [backbone.reply_tokens(c, e.target) for c, e in zip(conversations, examples, strict=True)]
    width = max(map(len, targets))
    labels = torch.tensor([target + [NO_LABEL] * (width - len(target)) for target in targets])
    is_label = labels != NO_LABEL
    tails = {"input_ids": labels.where(is_label, backbone.tokenizer.pad_token_id), "attention_mask": is_label}
    tails |= {name: torch.zeros_like(labels) for name in inputs if name.endswith("token_type_ids")}
    for name, tail in tails.items():
        inputs[name] = torch.cat([inputs[name], tail.to(inputs[name].dtype)], dim=1)
    return Batch(inputs, labels, torch.tensor([e.regime or CRUISER for e in examples]))
