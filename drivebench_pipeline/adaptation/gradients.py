"""One training step: its batches, its loss and its gradient.

The gradient is the same however a step's examples are shared among batches and processes: both gate losses
come from totals, which add up.
"""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import torch
from accelerate import Accelerator
from PIL import Image
from torch.nn import functional

from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.examples import CRUISER, REGIMES, Example
from drivebench_pipeline.adaptation.mixture import Mixture, Routing
from drivebench_pipeline.config.adaptation import Training
from drivebench_pipeline.domain.fingerprints import stable_int

_NO_LABEL = -100


@dataclass(frozen=True)
class TrainingBatch:
    """The tensors of some examples.

    Prompts are padded on the left and targets on the right, so only the last positions need logits.
    """

    inputs: dict[str, torch.Tensor]
    labels: torch.Tensor
    regimes: torch.Tensor

    @property
    def n_labels(self) -> int:
        return int((self.labels != _NO_LABEL).sum())


def count_steps(n_examples: int, settings: Training) -> int:
    """Count the optimiser steps of a whole training."""
    whole = settings.epochs * math.ceil(n_examples / settings.examples_per_step)
    return min(whole, settings.max_steps or whole)


def examples_of_step(examples: Sequence[Example], settings: Training, step: int) -> list[Example]:
    """Choose a step's examples. Steps count from 0, and an epoch takes each example once."""
    size = settings.examples_per_step
    epoch, within = divmod(step, math.ceil(len(examples) / size))
    order = _order(len(examples), stable_int(settings.seed, epoch))
    return [examples[index] for index in order[within * size : (within + 1) * size]]


def make_batch(backbone: Backbone, examples: Sequence[Example], system: str | None) -> TrainingBatch:
    """Encode examples and their targets."""
    conversations = [
        backbone.conversation(e.system or system, [Image.open(e.image).convert("RGB"), e.prompt])
        for e in examples
    ]
    inputs = dict(backbone.encode(conversations))
    targets = [backbone.reply_tokens(c, e.target) for c, e in zip(conversations, examples, strict=True)]
    width = max(map(len, targets))
    labels = torch.tensor([target + [_NO_LABEL] * (width - len(target)) for target in targets])
    is_label = labels != _NO_LABEL
    tails = {"input_ids": labels.where(is_label, backbone.tokenizer.pad_token_id), "attention_mask": is_label}
    tails |= {name: torch.zeros_like(labels) for name in inputs if name.endswith("token_type_ids")}
    for name, tail in tails.items():
        inputs[name] = torch.cat([inputs[name], tail.to(inputs[name].dtype)], dim=1)
    return TrainingBatch(inputs, labels, torch.tensor([e.regime or CRUISER for e in examples]))


def regime_totals(gate_sums: torch.Tensor, regimes: torch.Tensor) -> torch.Tensor:
    """Sum the gates by regime: from (layer, sample, expert) to (layer, regime, expert)."""
    membership = functional.one_hot(regimes, len(REGIMES)).to(gate_sums.dtype)
    return torch.einsum("lsn,sk->lkn", gate_sums, membership)


def balance(totals: torch.Tensor) -> torch.Tensor:
    """The mean squared gap between mean gates and 1/N, summed over layers."""
    return (_means(totals.sum(dim=1)) - 1 / totals.shape[-1]).square().mean(dim=-1).sum()


def separation(totals: torch.Tensor) -> torch.Tensor:
    """The unbiased variance of mean gates across the regimes present, averaged over experts and layers."""
    present = totals[:, totals[0].sum(dim=-1) > 0]
    return _means(present).var(dim=1).mean() if present.shape[1] > 1 else totals.new_zeros(())


@dataclass(frozen=True)
class Objective:
    """The training loss: cross-entropy, and the two terms that keep the gates useful."""

    backbone: Backbone
    mixture: Mixture
    settings: Training
    accelerator: Accelerator

    def backward(self, batches: Sequence[TrainingBatch], seed: int, bias_scale: float) -> dict[str, float]:
        """Set every parameter's gradient, and return the losses. A process may have no batch at all.

        The gate losses are not linear in their totals. So a first pass finds the totals of the whole step,
        and each batch then takes its part of the gradient at that point.
        """
        n_labels, n_batches = self._summed(
            torch.tensor([sum(b.n_labels for b in batches), len(batches)])
        ).tolist()
        by_step = self.settings.gate_statistics == "step"
        shape = len(self.mixture.layers), len(REGIMES), self.settings.num_experts
        whole = torch.zeros(shape, device=self.accelerator.device)
        is_known = by_step and len(batches) != 1
        if is_known:
            with torch.no_grad():
                for number, batch in enumerate(batches):
                    with self._forward(batch, seed + number, bias_scale) as (_, totals):
                        whole += totals
            whole = self._summed(whole)

        terms = torch.zeros(3, device=self.accelerator.device)
        for number, batch in enumerate(batches):
            with self._forward(batch, seed + number, bias_scale) as (entropy, totals):
                if by_step:
                    whole = whole if is_known else self._summed(totals.detach())
                    totals = whole + (totals - totals.detach())
                gating = torch.stack([balance(totals), self._separation(totals)])
                own = torch.cat([(entropy / n_labels).reshape(1), gating if by_step else gating / n_batches])
                self._loss(own).backward()
            terms += torch.cat([own[:1], gating / n_batches]).detach()
        self._sum_gradients()
        terms = self._summed(terms)
        named = dict(zip(("cross_entropy", "balance", "separation"), terms.tolist(), strict=True))
        return named | {"loss": float(self._loss(terms))}

    @contextmanager
    def _forward(
        self, batch: TrainingBatch, seed: int, bias_scale: float
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """The summed cross-entropy and the gates' totals. Gradient checkpointing runs layers again in the
        backward pass, so that belongs inside too.
        """
        torch.manual_seed(seed)  # Both passes drop the same experts.
        device, width = self.accelerator.device, batch.labels.shape[1]
        inputs = {name: tensor.to(device) for name, tensor in batch.inputs.items()}
        tokens, regimes = inputs["attention_mask"].bool(), batch.regimes.to(device)
        prompt = functional.pad(tokens[:, :-width], (0, width))
        with self.mixture.routed(Routing(prompt, tokens, regimes, bias_scale)):
            logits = self.backbone.model(**inputs, use_cache=False, logits_to_keep=width + 1).logits
            entropy = functional.cross_entropy(
                logits[:, -width - 1 : -1].flatten(0, 1).float(),
                batch.labels.to(device).flatten(),
                ignore_index=_NO_LABEL,
                reduction="sum",
            )
            yield entropy, regime_totals(self.mixture.gate_sums(), regimes)

    def _separation(self, totals: torch.Tensor) -> torch.Tensor:
        return separation(totals) if self.settings.method == "regmoe" else totals.new_zeros(())

    def _loss(self, terms: torch.Tensor) -> torch.Tensor:
        settings = self.settings
        weights = [settings.answer_weight, settings.balance_weight, -settings.separation_weight]
        return terms @ terms.new_tensor(weights)

    def _sum_gradients(self) -> None:
        """By hand, since DistributedDataParallel would hang on a process without a batch."""
        parameters = list(self.mixture.parameters.values())
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        summed = self._summed(torch.cat([gradient.flatten() for gradient in own]))
        for parameter, gradient in zip(
            parameters, summed.split([p.numel() for p in parameters]), strict=True
        ):
            parameter.grad = gradient.view_as(parameter)

    def _summed(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.accelerator.reduce(tensor.to(self.accelerator.device), "sum")


@lru_cache(maxsize=1)
def _order(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)


def _means(totals: torch.Tensor) -> torch.Tensor:
    """A token's gates add up to one, so their total counts the tokens."""
    return totals / totals.sum(dim=-1, keepdim=True).detach()
