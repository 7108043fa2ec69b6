"""A driver's habits, from the telemetry of their logs and nothing else."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.habits import NEUTRAL, Habits
from drivebench_pipeline.closed_loop.telemetry import Telemetry
from drivebench_pipeline.domain.geometry import Floats

VERSION = 1
FEWEST_TICKS = 20
_STEP_S = 0.25
_MOVING_MPS = 0.5
_NO_LEADER_M = 1e6
_LARGEST_CLOSING_MPS = 15.0
_NOISE_MPS2 = 0.25
_PRIOR_WEIGHT = 3.0
"""A few short logs cannot tell the time gap from the braking: the pull towards neutral decides."""
_LOWEST, _HIGHEST = np.log([0.2, 0.3, 0.5, 0.3, 0.5]), np.log([2.0, 5.0, 10.0, 4.0, 6.0])
_PULLING_OUT_S = 2.0
"""From the decision to change lane to the crossing of its edge."""
_HELD_UP_WITHIN_M = 60.0
_LEAST_PATIENCE = 0.1


def fit_habits(logs: Sequence[Telemetry]) -> Habits | None:
    """The following law that best gives the logged accelerations; None if the logs say too little.

    Telemetry does not say when a driver braked for a light or a pedestrian. The loss is therefore one that
    ignores outliers, and the search starts from percentiles, which those moments hardly move.
    """
    from scipy.optimize import least_squares

    logs = [log for log in logs if len(log) > 2]
    columns = list(map(_columns, logs))
    strides = [max(round(_STEP_S / log.step_s), 1) for log in logs]
    ticks = np.concatenate([np.zeros((0, 5)), *(c[::n] for c, n in zip(columns, strides, strict=True))])
    ticks = ticks[~np.isnan(ticks).any(axis=1)]
    if len(ticks) < FEWEST_TICKS:
        return None
    speed_mps, limit_mps, closing_mps, gap_m, logged_mps2 = ticks.T
    guess = np.array(astuple(NEUTRAL)[:-1])
    guess[0] = np.percentile(speed_mps / limit_mps, 75)
    start = np.clip(np.log(guess), _LOWEST + 0.01, _HIGHEST - 0.01)

    def misfit(logarithms: Floats) -> Floats:
        habits = Habits(*[*np.exp(logarithms).tolist(), 1.0])
        strain = habits.strain(speed_mps, closing_mps, gap_m)
        pedal_mps2 = habits.pedal_mps2(speed_mps / limit_mps / habits.speed_share, strain)
        errors = (pedal_mps2 - logged_mps2) / _NOISE_MPS2
        return np.append(np.sign(errors) * np.sqrt(np.log1p(errors**2)), _PRIOR_WEIGHT * (logarithms - start))

    values = np.exp(least_squares(misfit, start, bounds=(_LOWEST, _HIGHEST)).x).round(3).tolist()
    return Habits(*[*values, _patience(logs, columns, values[0])])


def _columns(log: Telemetry) -> Floats:
    """Speed, limit, closing speed, gap and acceleration. NaN while standing, or as a leader comes or goes."""
    gap_m = np.nan_to_num(log.gap_m, nan=_NO_LEADER_M)
    closing_mps = -np.gradient(gap_m, log.times_s)
    ticks = np.column_stack([log.speed_mps, log.speed_limit_mps, closing_mps, gap_m, log.longitudinal_mps2])
    is_usable = (ticks[:, 0] > _MOVING_MPS) & (ticks[:, 1] > 0) & (np.abs(closing_mps) < _LARGEST_CLOSING_MPS)
    return np.where(is_usable[:, None], ticks, np.nan)


def _patience(logs: Sequence[Telemetry], columns: Sequence[Floats], speed_share: float) -> float:
    """From the fastest leaders that the driver would not stay behind. Without any, it never overtakes."""
    shares = []
    for log, ticks in zip(logs, columns, strict=True):
        crossed_s = log.times_s[1:][np.diff(log.numbers("lane_change_count")) > 0]
        speed_mps, limit_mps, closing_mps, gap_m, _ = ticks[
            np.searchsorted(log.times_s, crossed_s - _PULLING_OUT_S)
        ].T
        shares += ((speed_mps - closing_mps) / (speed_share * limit_mps))[gap_m < _HELD_UP_WITHIN_M].tolist()
    return round(float(np.clip(1 - np.percentile(shares or [0], 75), _LEAST_PATIENCE, 1)), 3)
