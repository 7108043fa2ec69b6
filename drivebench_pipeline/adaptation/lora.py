"""A LoRA in PEFT's format, folded into its base one tensor at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from drivebench_pipeline.adaptation.folders import LORA_CONFIG_NAME
from drivebench_pipeline.adaptation.tensors import load_floats, load_small_file, respelt
from drivebench_pipeline.adaptation.weights import Stored
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

_PART = re.compile(r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(\.weight|\.bias)?")
_FOLDABLE = ({"A", "B"}, {"embedding_A", "embedding_B"}, {"A", "B", "magnitude_vector"}, {"bias"}, set[str]())
_OTHER_MATHEMATICS = (
    *("layer_replication", "target_parameters", "trainable_token_indices", "alora_invocation_tokens"),
    *("use_qalora", "arrow_config", "use_bdlora"),
)
_BASE_ALTERING_STARTS = ("pissa", "olora", "corda", "loftq", "lora_ga")
_USE_PEFT = "Fold it with PEFT's `merge_and_unload`, and give that model as the expert."
_WRONG_BASE = "Give the base that the LoRA was trained on."


class Lora:
    def __init__(self, weights: Path, base: Mapping[str, Stored]) -> None:
        self._path, self._base = weights, base
        self._config = _read_config(weights.with_name(LORA_CONFIG_NAME))
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in load_small_file(weights).items():
            name = key.removeprefix("base_model.model.")
            if not (match := _PART.fullmatch(name)):
                parts[name.replace(".base_layer.", ".")]["whole"] = tensor
            elif match[3] == ".bias":
                parts[f"{match[1]}.bias"]["bias"] = tensor
            else:
                parts[f"{match[1]}.weight"][match[2]] = tensor
        self._parts, self._names = parts, respelt(parts, base)
        if unknown := sorted(self._names.keys() - base.keys()):
            raise InputError(weights, f"changes {unknown[0]}, which the base does not have", _WRONG_BASE)
        if odd := [name for name, found in parts.items() if found.keys() - {"whole"} not in _FOLDABLE]:
            raise InputError(weights, f"has parts for {odd[0]} that cannot be folded here", _USE_PEFT)
        if not parts:
            raise InputError(weights, "holds no tensor", "Save the LoRA again.")

    def folded(self, name: str) -> torch.Tensor | None:
        """The base's tensor as the LoRA changes it, in float32; None if it does not."""
        if name not in self._names:
            return None
        parts = {part: tensor.float() for part, tensor in self._parts[self._names[name]].items()}
        module = self._names[name].rpartition(".")[0]
        weight = parts["whole"].clone() if "whole" in parts else load_floats(self._base[name]).float()
        try:
            self._fold(weight, parts, module)
        except RuntimeError:
            raise InputError(self._path, f"does not fit the shape of {name}", _WRONG_BASE) from None
        return weight

    def _fold(self, weight: torch.Tensor, parts: Mapping[str, torch.Tensor], module: str) -> None:
        if "embedding_A" in parts:
            down, up = parts["embedding_A"], parts["embedding_B"]
            weight.addmm_(down.T, up.T, alpha=self._scale(module, len(down)))
        elif "A" in parts:
            down, up = parts["A"].flatten(1), parts["B"].flatten(1)
            rows = weight.T if self._config.get("fan_in_fan_out") else weight.view(len(weight), -1)
            rows.addmm_(up, down, alpha=self._scale(module, len(down)))
            if "magnitude_vector" in parts:  # DoRA.
                rows *= parts["magnitude_vector"].reshape(-1, 1) / rows.norm(dim=1, keepdim=True)
        elif "bias" in parts:
            weight += self._scale(module, len(self._parts[f"{module}.weight"]["A"])) * parts["bias"]

    def _scale(self, module: str, rank: int) -> float:
        patterns = self._config["alpha_pattern"].items()
        own = (alpha for pattern, alpha in patterns if re.fullmatch(rf"(.*\.)?({pattern})", module))
        alpha = float(next(own, self._config["lora_alpha"]))
        return alpha / (math.sqrt(rank) if self._config.get("use_rslora") else rank)


def _read_config(path: Path) -> dict[str, Any]:
    given = read_json(path)
    if not isinstance(given, dict) or str(given.get("peft_type")).upper() != "LORA":
        raise InputError(path, "does not describe a LoRA", _USE_PEFT)
    config: dict[str, Any] = {"lora_alpha": 8, "alpha_pattern": {}}
    config |= {k: v for k, v in given.items() if v is not None}
    if used := [key for key in _OTHER_MATHEMATICS if config.get(key)]:
        raise InputError(path, f"uses `{used[0]}`, which cannot be folded here", _USE_PEFT)
    if str(config.get("init_lora_weights")).lower().startswith(_BASE_ALTERING_STARTS):
        raise InputError(path, "has an `init_lora_weights` that changed the base too", _USE_PEFT)
    try:
        for pattern, alpha in [("", config["lora_alpha"]), *config["alpha_pattern"].items()]:
            re.compile(f"({pattern})")
            float(alpha)
    except (AttributeError, TypeError, ValueError, re.error):
        raise InputError(path, "has an unusable `lora_alpha` or `alpha_pattern`", "Correct it.") from None
    return config
