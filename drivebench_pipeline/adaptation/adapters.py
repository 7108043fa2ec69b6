"""Adapter files: ours, and upstream's `final_moe/`."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors import safe_open
from safetensors.torch import save

from drivebench_pipeline.adaptation.folders import FORMAT_VERSION, METADATA_KEY, check_adapter_format
from drivebench_pipeline.adaptation.mixture import Mixture
from drivebench_pipeline.adaptation.tensors import check_finite, check_same_names, load_small_file, respelt
from drivebench_pipeline.config.adaptation import Architecture
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

_UPSTREAM_NAMES = {"G": "gate.weight", "E": "task_gate_bias.weight"}
_OTHER_BACKBONE = "Give `model` the checkpoint that the adapter was trained on."


def save_adapter(path: Path, mixture: Mixture, backbone_fingerprint: str) -> None:
    """Write a mixture's weights, with its architecture and its backbone's fingerprint."""
    description = {
        "format_version": FORMAT_VERSION,
        "backbone_fingerprint": backbone_fingerprint,
        "architecture": mixture.shape.model_dump(include=set(Architecture.model_fields)),
    }
    tensors = {name: parameter.detach().cpu() for name, parameter in mixture.parameters.items()}
    path.write_bytes(save(tensors, {METADATA_KEY: json.dumps(description)}))


def load_adapter(model: Any, files: list[Path], backbone_fingerprint: Callable[[], str]) -> Mixture:
    """Put an adapter into the model. `files` are its weights and, if upstream's, their configuration."""
    path, *config = files
    tensors = load_small_file(path)
    shape = _upstream_shape(config[0], tensors) if config else _own_shape(path, backbone_fingerprint())
    mixture = Mixture(model, shape, path)
    wanted = _as_upstream(mixture) if config else mixture.parameters
    found = respelt(tensors, wanted)
    check_same_names(path, wanted, found, _OTHER_BACKBONE)
    for name, parameter in wanted.items():
        if (tensor := tensors[found[name]]).shape != parameter.shape:
            problem = (
                f"gives the tensor {name} the shape {list(tensor.shape)}, but the model needs "
                f"{list(parameter.shape)}"
            )
            raise InputError(path, problem, _OTHER_BACKBONE)
        check_finite(path, name, tensor)
        parameter.detach().copy_(tensor)
    return mixture


def _own_shape(path: Path, backbone_fingerprint: str) -> Architecture:
    check_adapter_format(path)
    with safe_open(path, framework="pt") as file:
        text = (file.metadata() or {}).get(METADATA_KEY, "")
    try:
        description = json.loads(text)
        if (trained_on := description["backbone_fingerprint"]) != backbone_fingerprint:
            problem = f"was trained on another backbone ({trained_on}, not {backbone_fingerprint})"
            raise InputError(path, problem, _OTHER_BACKBONE)
        return Architecture.model_validate(description["architecture"])
    except (ValueError, KeyError, TypeError):
        remedy = "To use a PEFT LoRA, merge it with an alpha of 1."
        raise InputError(path, "is not an adapter that `drivebench adapt` wrote", remedy) from None


def _upstream_shape(path: Path, tensors: dict[str, torch.Tensor]) -> Architecture:
    config = read_json(path)
    config = config if isinstance(config, dict) else {}
    if missing := [key for key in ("method", "num_experts", "rank", "alpha") if config.get(key) is None]:
        raise InputError(path, f"lacks `{missing[0]}`", "Copy it again.")
    present = {int(match[1]) for name in tensors if (match := re.search(r"\.(\d+)\.", name))}
    given = {key: config[key] for key in Architecture.model_fields if config.get(key) is not None}
    try:
        return Architecture.model_validate(
            given | {"layers": config.get("layers_to_transform") or sorted(present)}
        )
    except ValidationError as error:
        raise InputError(path, f"has an unusable `{error.errors()[0]['loc'][0]}`", "Correct it.") from None


def _as_upstream(mixture: Mixture) -> dict[str, torch.Tensor]:
    """Views of the parameters under upstream's names, where each expert has tensors of its own."""
    views = {}
    for name, parameter in mixture.parameters.items():
        layer, _, part = name.rpartition(".")
        if part in _UPSTREAM_NAMES:
            views[f"{layer}.{_UPSTREAM_NAMES[part]}"] = parameter
        else:
            views |= {f"{layer}.experts.{i}.{part}.weight": one for i, one in enumerate(parameter.detach())}
    return views
