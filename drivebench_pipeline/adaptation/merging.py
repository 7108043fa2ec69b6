"""Merge a base model with an expert, holding one tensor of each in memory at a time."""

import json
import math
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import torch

from drivebench_pipeline.adaptation import weights
from drivebench_pipeline.adaptation.folders import CONFIG_NAME, LORA_CONFIG_NAME, companion_files
from drivebench_pipeline.adaptation.recipes import MERGE_REPORT_NAME, MergeRecipe
from drivebench_pipeline.adaptation.tables import MergeCounts
from drivebench_pipeline.adaptation.tensors import (
    FLOAT_TYPES,
    check_finite,
    check_same_names,
    load_floats,
    load_small_file,
    respelt,
)
from drivebench_pipeline.adaptation.weights import FLOAT_BYTES, StoredTensor
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

_OPPOSITE_COSINE = -0.9995
"""Beyond it the arc's plane is rounding noise, which 1 / sin ω would magnify."""
_LEAST_NORM = 1e-8
_LEAST_SINE = 1e-6
_PIECE = 2**20

_PART = re.compile(r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(\.weight|\.bias)?")
_FOLDABLE = ({"A", "B"}, {"embedding_A", "embedding_B"}, {"A", "B", "magnitude_vector"}, {"bias"}, set[str]())
_OTHER_MATHEMATICS = (
    *("layer_replication", "target_parameters", "trainable_token_indices", "alora_invocation_tokens"),
    *("use_qalora", "arrow_config", "use_bdlora"),
)
_BASE_ALTERING_STARTS = ("pissa", "olora", "corda", "loftq", "lora_ga")
_USE_PEFT = "Merge it with PEFT's `merge_and_unload`, and give that model as the expert."
_WRONG_BASE = "Give the base that the LoRA was trained on."

_OTHER_ARCHITECTURE = "Give an expert that was fine-tuned from this base."


def pieces(base: torch.Tensor, expert: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield matching pieces of two tensors, in float64."""
    for one, other in zip(base.flatten().split(_PIECE), expert.flatten().split(_PIECE), strict=True):
        yield one.double(), other.double()


class _Lora:
    """A LoRA in PEFT's format, folded into its base one tensor at a time."""

    def __init__(self, weights: Path, base: Mapping[str, StoredTensor]) -> None:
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
            raise InputError(
                weights, f"has parts for {odd[0]} that drivebench cannot merge into the base", _USE_PEFT
            )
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


def merge(recipe: MergeRecipe, out: Path, on_progress: Callable[[int, int], None]) -> None:
    """Fill a folder that `from_pretrained` loads, sharded as the base is."""
    for left_over in out.iterdir():
        left_over.unlink()
    base = weights.tensors_of(recipe.base.folder)
    merger, shard_of, n_bytes = _Merger(recipe, base), {}, 0
    for shard, group in groupby(base.values(), key=lambda stored: stored.path.name):
        # Wider types first, so that every tensor stays aligned.
        planned = sorted(map(merger.planned, group), key=lambda stored: -_alignment(stored))
        with (out / shard).open("wb") as file:
            file.write(weights.header_bytes(planned))
            for stored in planned:
                merger.write(stored, file)
                shard_of[stored.name], n_bytes = shard, n_bytes + stored.n_bytes
                on_progress(len(shard_of), len(base))
    for path in companion_files(recipe.base.folder):
        shutil.copyfile(path, out / path.name)
    if not (out / weights.WEIGHTS_NAME).exists():
        _write_json(out / weights.INDEX_NAME, {"metadata": {"total_size": n_bytes}, "weight_map": shard_of})
    if recipe.settings.dtype == "float32":
        _write_json(out / CONFIG_NAME, _in_float32(read_json(out / CONFIG_NAME)))
    origin = {"base": recipe.base.name, "finetuned": recipe.expert.name, "method": recipe.settings.method}
    _write_json(
        out / MERGE_REPORT_NAME, origin | {"alpha": recipe.alpha, "counts": merger.counts.model_dump()}
    )


class _Merger:
    def __init__(self, recipe: MergeRecipe, base: Mapping[str, StoredTensor]) -> None:
        self._recipe, self._base = recipe, base
        self._lora = _Lora(recipe.expert.lora_weights, base) if recipe.expert.lora_weights else None
        self._expert = base if self._lora else _matching(base, recipe.expert.folder)
        self._tally: Counter[str] = Counter()

    @property
    def counts(self) -> MergeCounts:
        tensors = {name: self._tally[name] for name in MergeCounts.model_fields if name.startswith("n_")}
        return MergeCounts(**tensors, rounded_away=self._tally["rounded"] / (self._tally["moved"] or 1))

    def planned(self, stored: StoredTensor) -> StoredTensor:
        if stored.dtype not in FLOAT_BYTES or self._recipe.settings.dtype == "base":
            return stored
        return replace(stored, dtype="F32", n_bytes=stored.n_bytes // FLOAT_BYTES[stored.dtype] * 4)

    def write(self, planned: StoredTensor, file: IO[bytes]) -> None:
        name, alpha = planned.name, self._recipe.alpha
        folded = self._lora.folded(name) if self._lora else None
        if planned.dtype not in FLOAT_BYTES:
            self._tally["n_copied"] += 1
            file.writelines((self._expert if alpha > 0.5 else self._base)[name].chunks())
            return
        base = load_floats(self._base[name])
        expert = folded if folded is not None else base if self._lora else load_floats(self._expert[name])
        if expert.shape != base.shape:
            raise _other_shape(self._recipe.expert.folder, name)
        mix = self._mix(name, base, expert)
        for from_base, from_expert in pieces(base, expert) if base.numel() else ():
            exact = mix[0] * from_base + mix[1] * from_expert if mix else from_base
            stored = exact.to(FLOAT_TYPES[planned.dtype])
            if mix:
                moved = (from_base != from_expert) & (exact != from_base)
                self._tally.update(moved=int(moved.sum()), rounded=int((moved & (stored == from_base)).sum()))
            file.write(stored.view(torch.uint8).numpy().data)

    def _mix(self, name: str, base: torch.Tensor, expert: torch.Tensor) -> tuple[float, float] | None:
        """The weights of the two, or None if they are equal."""
        recipe = self._recipe
        if expert is base or all(torch.equal(*pair) for pair in pieces(base, expert)):
            self._tally["n_equal"] += 1
            return None
        check_finite(recipe.base.folder, name, base)
        check_finite(recipe.expert.folder, name, expert)
        arc = _arc_weights(base, expert, recipe.alpha) if recipe.settings.method == "slerp" else None
        self._tally["n_spherical" if arc else "n_linear"] += 1
        return arc or (1 - recipe.alpha, recipe.alpha)


def _arc_weights(base: torch.Tensor, expert: torch.Tensor, alpha: float) -> tuple[float, float] | None:
    """Return SLERP's weights for tensors at an angle ω: sin((1−α)ω) / sin ω and sin(αω) / sin ω.

    None for zero, parallel and opposite tensors, which span no plane and are interpolated linearly.
    """
    sums = sum(torch.stack([a @ b, a @ a, b @ b]) for a, b in pieces(base, expert))
    dot, *squares = map(float, torch.as_tensor(sums))
    base_norm, expert_norm = map(math.sqrt, squares)
    if (
        min(base_norm, expert_norm) < _LEAST_NORM
        or (cosine := dot / base_norm / expert_norm) < _OPPOSITE_COSINE
    ):
        return None
    angle = math.acos(min(cosine, 1))
    if (sine := math.sin(angle)) < _LEAST_SINE:
        return None
    return math.sin((1 - alpha) * angle) / sine, math.sin(alpha * angle) / sine


def _read_config(path: Path) -> dict[str, Any]:
    given = read_json(path)
    if not isinstance(given, dict) or str(given.get("peft_type")).upper() != "LORA":
        raise InputError(path, "does not describe a LoRA", _USE_PEFT)
    config: dict[str, Any] = {"lora_alpha": 8, "alpha_pattern": {}}
    config |= {k: v for k, v in given.items() if v is not None}
    if used := [key for key in _OTHER_MATHEMATICS if config.get(key)]:
        raise InputError(path, f"uses `{used[0]}`, which drivebench cannot merge into the base", _USE_PEFT)
    if str(config.get("init_lora_weights")).lower().startswith(_BASE_ALTERING_STARTS):
        raise InputError(path, "has an `init_lora_weights` that changed the base too", _USE_PEFT)
    try:
        for pattern, alpha in [("", config["lora_alpha"]), *config["alpha_pattern"].items()]:
            re.compile(f"({pattern})")
            float(alpha)
    except (AttributeError, TypeError, ValueError, re.error):
        raise InputError(path, "has an unusable `lora_alpha` or `alpha_pattern`", "Correct it.") from None
    return config


def _matching(base: Mapping[str, StoredTensor], folder: Path) -> dict[str, StoredTensor]:
    """The expert's tensors under the base's names."""
    tensors = weights.tensors_of(folder)
    expert = {spelling: tensors[name] for spelling, name in respelt(tensors, base).items()}
    check_same_names(folder, base, expert, _OTHER_ARCHITECTURE)
    for name, stored in base.items():
        other = expert[name]
        are_floats = {stored.dtype, other.dtype} <= FLOAT_BYTES.keys()
        if other.shape != stored.shape or not (are_floats or other.dtype == stored.dtype):
            raise _other_shape(folder, name)
    return expert


def _other_shape(folder: Path, name: str) -> InputError:
    return InputError(
        folder, f"has a tensor {name} whose shape or type differs from the base's", _OTHER_ARCHITECTURE
    )


def _alignment(stored: StoredTensor) -> int:
    """The largest power of two, up to eight, that its length is a multiple of."""
    return next(size for size in (8, 4, 2, 1) if stored.n_bytes % size == 0)


def _in_float32(config: Any, *, is_top: bool = True) -> Any:
    """Set a configuration's types to float32, or loading would round the weights to the base's after all."""
    if not isinstance(config, dict):
        return config
    named = {key: "float32" for key in ("dtype", "torch_dtype") if is_top or isinstance(config.get(key), str)}
    return {key: _in_float32(value, is_top=False) for key, value in config.items()} | named


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
