"""A base moved towards an expert. Only one tensor of each is in memory at a time."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import torch

from drivebench_pipeline.adaptation import weights
from drivebench_pipeline.adaptation.folders import CONFIG_NAME, companion_files
from drivebench_pipeline.adaptation.interpolation import arc_weights, pieces
from drivebench_pipeline.adaptation.lora import Lora
from drivebench_pipeline.adaptation.recipes import MERGE_REPORT_NAME, MergeRecipe
from drivebench_pipeline.adaptation.tensors import (
    FLOAT_TYPES,
    check_finite,
    check_same_names,
    load_floats,
    respelt,
)
from drivebench_pipeline.adaptation.weights import FLOAT_BYTES, Stored
from drivebench_pipeline.domain.adaptation import MergeCounts
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

_OTHER_ARCHITECTURE = "Give an expert that was fine-tuned from this base."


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
    def __init__(self, recipe: MergeRecipe, base: Mapping[str, Stored]) -> None:
        self._recipe, self._base = recipe, base
        self._lora = Lora(recipe.expert.lora_weights, base) if recipe.expert.lora_weights else None
        self._expert = base if self._lora else _matching(base, recipe.expert.folder)
        self._tally: Counter[str] = Counter()

    @property
    def counts(self) -> MergeCounts:
        tensors = {name: self._tally[name] for name in MergeCounts.model_fields if name.startswith("n_")}
        return MergeCounts(**tensors, rounded_away=self._tally["rounded"] / (self._tally["moved"] or 1))

    def planned(self, stored: Stored) -> Stored:
        if stored.dtype not in FLOAT_BYTES or self._recipe.settings.dtype == "base":
            return stored
        return replace(stored, dtype="F32", n_bytes=stored.n_bytes // FLOAT_BYTES[stored.dtype] * 4)

    def write(self, planned: Stored, file: IO[bytes]) -> None:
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
        arc = arc_weights(base, expert, recipe.alpha) if recipe.settings.method == "slerp" else None
        self._tally["n_spherical" if arc else "n_linear"] += 1
        return arc or (1 - recipe.alpha, recipe.alpha)


def _matching(base: Mapping[str, Stored], folder: Path) -> dict[str, Stored]:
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
    return InputError(folder, f"has another shape or type of {name} than the base", _OTHER_ARCHITECTURE)


def _alignment(stored: Stored) -> int:
    """The largest power of two, up to eight, that its length is a multiple of."""
    return next(size for size in (8, 4, 2, 1) if stored.n_bytes % size == 0)


def _in_float32(config: Any, *, is_top: bool = True) -> Any:
    """Else loading would round the weights to the base's type after all."""
    if not isinstance(config, dict):
        return config
    named = {key: "float32" for key in ("dtype", "torch_dtype") if is_top or isinstance(config.get(key), str)}
    return {key: _in_float32(value, is_top=False) for key, value in config.items()} | named


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
