"""Comfort: the share of a run's 20-tick blocks in which every signal stays inside its limits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.closed_loop.telemetry import Telemetry
from drivebench_pipeline.domain.geometry import Floats

BLOCK_TICKS = 20
FEWEST_TICKS = 3
MOVING_MPS = 0.1
_WINDOW_TICKS = 7
_UPSTREAM_STEP_S = 0.1


@dataclass(frozen=True)
class Comfort:
    upstream: float
    corrected: float
    moving: float | None
    """None for a vehicle that never moves, which the other two find perfectly comfortable."""


def comfort(telemetry: Telemetry) -> Comfort | None:
    """None for a run too short to fit a parabola to."""
    if len(telemetry) < FEWEST_TICKS:
        return None
    yaw_rate_dps, step_s = _blocks(telemetry.angular_velocity_dps[:, 2]), telemetry.step_s
    # Upstream holds degrees against radian limits, unwraps the rate like an angle, and takes no derivative.
    mistaken = _smooth(np.unwrap(yaw_rate_dps))
    upstream = _within_limits(telemetry, _UPSTREAM_STEP_S, mistaken, mistaken)
    yaw_rate = _smooth(np.radians(yaw_rate_dps))
    corrected = _within_limits(telemetry, step_s, yaw_rate, _derivative(yaw_rate, step_s))
    moving = corrected[(_blocks(telemetry.speed_mps) > MOVING_MPS).any(axis=1)]
    return Comfort(
        float(upstream.mean()), float(corrected.mean()), float(moving.mean()) if len(moving) else None
    )


def _within_limits(
    telemetry: Telemetry, step_s: float, yaw_rate: Floats, yaw_acceleration: Floats
) -> NDArray[np.bool_]:
    along = _smooth(_blocks(telemetry.longitudinal_mps2))
    magnitude = _smooth(_blocks(np.linalg.norm(telemetry.acceleration_mps2[:, :2], axis=1)))
    inside = (
        (along > -4.05)
        & (along < 2.40)
        & (abs(_smooth(_blocks(telemetry.lateral_mps2))) < 4.89)
        & (abs(_derivative(magnitude, step_s)) < 8.37)
        & (abs(_derivative(along, step_s)) < 4.13)
        & (abs(yaw_rate) < 0.95)
        & (abs(yaw_acceleration) < 1.93)
    )
    return np.asarray(inside.all(axis=1))


def _blocks(signal: Floats) -> Floats:
    """One row per block. The remainder is dropped, unless it is all there is."""
    length = min(len(signal), BLOCK_TICKS)
    return signal[: len(signal) // length * length].reshape(-1, length)


def _smooth(blocks: Floats, order: int = 0, step_s: float = 1) -> Floats:
    from scipy.signal import savgol_filter

    window = min(_WINDOW_TICKS, blocks.shape[1])
    return np.asarray(savgol_filter(blocks, window, polyorder=2, deriv=order, delta=step_s))


def _derivative(blocks: Floats, step_s: float) -> Floats:
    return _smooth(blocks, 1, step_s)
