"""Between two tensors. The arithmetic is in float64, a piece at a time."""

import math
from collections.abc import Iterator

import torch

OPPOSITE_COSINE = -0.9995
"""Beyond it the arc's plane is rounding noise, which 1 / sin ω would magnify."""
_LEAST_NORM = 1e-8
_LEAST_SINE = 1e-6
_PIECE = 2**20


def pieces(base: torch.Tensor, expert: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for one, other in zip(base.flatten().split(_PIECE), expert.flatten().split(_PIECE), strict=True):
        yield one.double(), other.double()


def arc_weights(base: torch.Tensor, expert: torch.Tensor, alpha: float) -> tuple[float, float] | None:
    """SLERP's weights for the two; None for zero, parallel and opposite tensors, which span no plane."""
    sums = sum(torch.stack([a @ b, a @ a, b @ b]) for a, b in pieces(base, expert))
    dot, *squares = map(float, torch.as_tensor(sums))
    base_norm, expert_norm = map(math.sqrt, squares)
    if (
        min(base_norm, expert_norm) < _LEAST_NORM
        or (cosine := dot / base_norm / expert_norm) < OPPOSITE_COSINE
    ):
        return None
    angle = math.acos(min(cosine, 1))
    if (sine := math.sin(angle)) < _LEAST_SINE:
        return None
    return math.sin((1 - alpha) * angle) / sine, math.sin(alpha * angle) / sine
