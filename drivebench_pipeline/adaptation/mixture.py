"""Experts put into a model's language layers."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from drivebench_pipeline.adaptation.experts import ExpertLayer, Routing
from drivebench_pipeline.config.adaptation import Architecture
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError, suggest

DEFAULT_LAYERS = 10
"""The last ones: KPA adapts 18 to 27 of 28."""
_LAYER = re.compile(r"(?:^|\.)(\d+)\.")


class Mixture:
    """Freezes the model and changes it in place. Until it is trained or loaded, no output changes."""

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
        for name, parameter in self.parameters.items():
            parameter.detach().copy_(tensors[name])

    @contextmanager
    def routed(self, routing: Routing) -> Iterator[None]:
        """Around one `generate`, or one forward pass with its backward pass."""
        for layer in self.layers.values():
            layer.start(routing)
        try:
            yield
        finally:
            for layer in self.layers.values():
                layer.start(None)

    def gate_sums(self) -> torch.Tensor:
        """(layer, sample, expert)."""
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
    layers = shape.layers or present[-DEFAULT_LAYERS:]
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
