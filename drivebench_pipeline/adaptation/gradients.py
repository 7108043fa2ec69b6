"""The gradient of one step's loss, the same however its examples are shared among batches and processes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from accelerate import Accelerator
from torch.nn import functional

from drivebench_pipeline.adaptation import losses
from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.batches import NO_LABEL, Batch
from drivebench_pipeline.adaptation.experts import Routing
from drivebench_pipeline.adaptation.mixture import Mixture
from drivebench_pipeline.adaptation.regimes import REGIMES
from drivebench_pipeline.config.adaptation import Training


@dataclass(frozen=True)
class Objective:
    backbone: Backbone
    mixture: Mixture
    settings: Training
    accelerator: Accelerator

    def backward(self, batches: Sequence[Batch], seed: int, bias_scale: float) -> dict[str, float]:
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
                gating = torch.stack([losses.balance(totals), self._separation(totals)])
                own = torch.cat([(entropy / n_labels).reshape(1), gating if by_step else gating / n_batches])
                self._loss(own).backward()
            terms += torch.cat([own[:1], gating / n_batches]).detach()
        self._sum_gradients()
        terms = self._summed(terms)
        named = dict(zip(("cross_entropy", "balance", "separation"), terms.tolist(), strict=True))
        return named | {"loss": float(self._loss(terms))}

    @contextmanager
    def _forward(
        self, batch: Batch, seed: int, bias_scale: float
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
                ignore_index=NO_LABEL,
                reduction="sum",
            )
            yield entropy, losses.regime_totals(self.mixture.gate_sums(), regimes)

    def _separation(self, totals: torch.Tensor) -> torch.Tensor:
        return losses.separation(totals) if self.settings.method == "regmoe" else totals.new_zeros(())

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
