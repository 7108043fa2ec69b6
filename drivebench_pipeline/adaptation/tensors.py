"""Tensors from files that users give us."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import torch

from drivebench_pipeline.adaptation.weights import StoredTensor, read_header
from drivebench_pipeline.errors import InputError

FLOAT_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def load_floats(stored: StoredTensor) -> torch.Tensor:
    """Read one tensor of 16- or 32-bit floats."""
    if stored.dtype not in FLOAT_TYPES:
        problem = f"holds {stored.name} as {stored.dtype}"
        raise InputError(stored.path, problem, "Use a checkpoint of 16- or 32-bit floats.")
    if not stored.n_bytes:
        return torch.empty(stored.shape, dtype=FLOAT_TYPES[stored.dtype])
    return torch.frombuffer(stored.read(), dtype=FLOAT_TYPES[stored.dtype]).reshape(stored.shape)


def load_small_file(path: Path) -> dict[str, torch.Tensor]:
    """Read a whole adapter. A pickle may hold nothing but tensors, so no code in it runs."""
    if path.suffix == ".safetensors":
        return {stored.name: load_floats(stored) for stored in read_header(path)}
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # Unpickling fails in every way.
        tensors = None
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and isinstance(tensor, torch.Tensor) for name, tensor in tensors.items()
    ):
        raise InputError(
            path, "is not a plain state dict of tensors", "Save only the weights, or copy it again."
        )
    return tensors


def check_same_names(where: object, wanted: Iterable[str], found: Iterable[str], remedy: str) -> None:
    """Raise `InputError` if a tensor is missing or unknown."""
    missing, unknown = sorted(set(wanted) - set(found)), sorted(set(found) - set(wanted))
    for names, fault in ((missing, "lacks tensors"), (unknown, "has unknown tensors")):
        if names:
            raise InputError(where, f"{fault} ({len(names):,}, such as {names[0]})", remedy)


def check_finite(where: object, name: str, tensor: torch.Tensor) -> None:
    """Raise `InputError` if a tensor holds NaN or an infinity."""
    if tensor.numel() and not all(extreme.isfinite() for extreme in tensor.aminmax()):
        raise InputError(where, f"{name} holds values that are not finite", "Use an earlier checkpoint.")


def respelt(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """From each name's spelling among the known ones, if it has just one, to the name. Versions of
    transformers move the language model, such as from `model.layers` to `model.language_model.layers`.
    """
    spellings, alike = set(known), defaultdict(list)
    for spelling in spellings:
        alike[_place(spelling)].append(spelling)
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in spellings):
        candidates = alike[_place(name)]
        found[candidates[0] if len(candidates) == 1 and candidates[0] not in found else name] = name
    return found


def _place(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split(".") if part not in {"model", "language_model"})
