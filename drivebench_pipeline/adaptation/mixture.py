"""Mixtures of low-rank experts, put into a model's language layers."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from drivebench_pipeline.adaptation.examples import REGIMES
from drivebench_pipeline.config.adaptation import Architecture
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError, suggest

_DEFAULT_LAYERS = 10
"""The last ones: KPA adapts 18 to 27 of 28."""
_LAYER = re.compile(r"(?:^|\.)(\d+)\.")


@dataclass(frozen=True)
class Routing:
    """What the gates need to know about a batch. Masks are (sample, position), false for padding."""

    prompt: torch.Tensor
    """What a sample's gate pools. With the target in it, the gate would see the answer."""
    tokens: torch.Tensor | None = None
    """Prompt and target, if gates are to be counted."""
    regimes: torch.Tensor | None = None
    """Known only in training."""
    bias_scale: float = 1.0


class ExpertLayer(torch.nn.Module):  # type: ignore[misc]
    """One frozen linear layer with its mixture of low-rank experts. y = base(x) + (α/r)·Σᵢ wᵢ·BᵢAᵢx, with w =
    softmax(Gx + E[regime]).

    Its own weights stay float32.
    """

    def __init__(self, base: torch.nn.Linear, shape: Architecture, generator: torch.Generator) -> None:
        super().__init__()
        self.base, self.shape = base, shape
        n, n_in, device = shape.num_experts, base.in_features, base.weight.device

        def uniform(*size: int) -> torch.Tensor:
            """Kaiming's with a = √5, as for a linear layer."""
            return torch.empty(size).uniform_(-(n_in**-0.5), n_in**-0.5, generator=generator).to(device)

        self.A = torch.nn.Parameter(uniform(n, shape.rank, n_in))
        self.B = torch.nn.Parameter(torch.zeros(n, base.out_features, shape.rank, device=device))
        self.G = torch.nn.Parameter(uniform(n, n_in))
        has_regimes = shape.method == "regmoe"
        self.E = torch.nn.Parameter(torch.zeros(len(REGIMES), n, device=device)) if has_regimes else None
        self.start(None)

    def start(self, routing: Routing | None) -> None:
        """Forget the batch before."""
        self._routing = routing
        self._prefill_gates: torch.Tensor | None = None
        self.gate_sums: torch.Tensor | None = None
        """(sample, expert): the gates of the last pass, summed over tokens that are no padding."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        inputs = x.to(self.A.dtype)
        gates = self._gates(inputs) * (self.shape.alpha / self.shape.rank)
        low = torch.einsum("...i,nri->...nr", inputs, self.A) * gates.unsqueeze(-1)
        y = self.base(x)
        return y + torch.einsum("...nr,nor->...o", low, self.B).to(y.dtype)

    def _gates(self, x: torch.Tensor) -> torch.Tensor:
        routing, by_sample = self._routing, self.shape.routing_level == "sample"
        if self._prefill_gates is not None:
            return self._prefill_gates
        logits = functional.linear(self._pooled(x) if by_sample else x, self.G)
        if routing and routing.regimes is not None and self.E is not None:
            logits = logits + routing.bias_scale * self.E[routing.regimes].unsqueeze(1)
        logits = logits / self.shape.gate_temperature
        gates = logits.softmax(dim=-1)
        if routing and routing.tokens is not None:
            self.gate_sums = (gates if by_sample else gates * routing.tokens.unsqueeze(-1)).sum(dim=1)
        elif routing and by_sample:
            self._prefill_gates = gates
        return self._with_dropout(logits) if self.training and self.shape.expert_dropout else gates

    def _pooled(self, x: torch.Tensor) -> torch.Tensor:
        mask = self._routing.prompt if self._routing else x.new_ones(x.shape[:2], dtype=torch.bool)
        if self.shape.aggregation == "last":
            positions = torch.arange(mask.shape[1], device=mask.device)
            mask = positions == (positions * mask).amax(dim=1, keepdim=True)
        mask = mask.unsqueeze(-1)
        if self.shape.aggregation == "max":
            return x.masked_fill(~mask, -torch.inf).amax(dim=1, keepdim=True)
        return x.masked_fill(~mask, 0).sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True)

    def _with_dropout(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the gates. With the chance `expert_dropout`, the layer loses one expert for this batch."""
        n = self.shape.num_experts
        if n > 1 and torch.rand(()) < self.shape.expert_dropout:
            logits = logits.index_fill(-1, torch.randint(n, (1,)).to(logits.device), -torch.inf)
        return logits.softmax(dim=-1)


class Mixture:
    """The experts in a model's language layers.

    Freezes the model and changes it in place. Until it is trained or loaded, no output changes.
    """

    def __init__(self, model: Any, shape: Architecture, where: object, seed: int = 0) -> None:
        chosen = _chosen(model, shape, where)
        self.shape = shape.model_copy(update={"layers": sorted(set(chosen.values()))})
        self.layers: dict[str, ExpertLayer] = {}
        model.requires_grad_(False)
        for name in chosen:
            generator = torch.Generator().manual_seed(stable_int(seed, name))
            self.layers[name] = ExpertLayer(model.get_submodule(name), shape, generator).train(model.training)
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, self.layers[name])

    @property
    def parameters(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}.{part}": parameter
            for name, layer in self.layers.items()
            for part, parameter in layer.named_parameters(recurse=False)
        }

    def assign(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """Copy saved weights into the experts."""
        for name, parameter in self.parameters.items():
            parameter.detach().copy_(tensors[name])

    @contextmanager
    def routed(self, routing: Routing) -> Iterator[None]:
        """Give the gates a batch's routing, for one `generate` or one forward pass with its backward pass."""
        for layer in self.layers.values():
            layer.start(routing)
        try:
            yield
        finally:
            for layer in self.layers.values():
                layer.start(None)

    def gate_sums(self) -> torch.Tensor:
        """Return the last pass's gates, as (layer, sample, expert)."""
        return torch.stack([layer.gate_sums for layer in self.layers.values()])


def _chosen(model: Any, shape: Architecture, where: object) -> dict[str, int]:
    """The linear layers to adapt, with the number of the block that each is in. A vision tower may use the
    same names, and is left alone.
    """
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    linear = {
        f"{prefix}.{name}".lstrip("."): int(match[1])
        for name, module in decoder.named_modules()
        if isinstance(module, torch.nn.Linear) and (match := _LAYER.search(name))
    }
    present = sorted(set(linear.values()))
    layers = shape.layers or present[-_DEFAULT_LAYERS:]
    if absent := set(layers) - set(present):
        remedy = f"The language model has {len(present)}, counted from 0."
        raise InputError(where, f"there is no layer {min(absent)}", remedy)
    within = {name: layer for name, layer in linear.items() if layer in layers}
    for target in shape.target_modules:
        if not any(name.endswith(f".{target}") for name in within):
            known = {name.rpartition(".")[2] for name in within}
            raise InputError(where, f"no linear layer is called {target!r}", suggest(target, known))
    ends = tuple(f".{target}" for target in shape.target_modules)
    return {name: layer for name, layer in within.items() if name.endswith(ends)}
