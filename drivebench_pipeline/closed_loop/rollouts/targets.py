"""Whom a policy is to drive like: a style instruction, a target driver, both or neither."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.driver import INSTRUCTIONS, NEUTRAL, Habits
from drivebench_pipeline.closed_loop.styles.logs import DriverFiles, driver_named, read_profile
from drivebench_pipeline.closed_loop.telemetry import Telemetry, read_telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import read_json
from drivebench_pipeline.files.tables import number
from drivebench_pipeline.storage.cache import kept, kept_digest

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

Target = dict[str, Any]
"""An observation's `driver`."""


def instructions_of(styles: Sequence[str]) -> dict[str, str]:
    """Read `--style` values: `name` for one of ours, or `name=what to tell the policy`."""
    instructions: dict[str, str] = {}
    for written in styles:
        name, _, text = (part.strip() for part in written.partition("="))
        name = name.lower()
        if not name or not (text or name in INSTRUCTIONS):
            remedy = f"{suggest(name, INSTRUCTIONS)} A style of your own is written NAME=INSTRUCTION."
            raise InputError("--style", f"{name!r} is unknown", remedy)
        text = text or INSTRUCTIONS[name]
        if instructions.setdefault(name, text) != text:
            raise InputError("--style", f"{name!r} has two instructions", "Give each a name of its own.")
    return instructions


def read_embeddings(path: Path) -> dict[str, list[float]]:
    """Read a JSON file that maps drivers to vectors of one length."""
    content, remedy = read_json(path), 'Write it as {"driver_01": [0.1, -0.3], "driver_02": [0.7, 0.2]}.'
    if not (isinstance(content, dict) and content):
        raise InputError(path, "does not map drivers to their embeddings", remedy)
    vectors = {name: [*map(number, v)] if isinstance(v, list) else [] for name, v in content.items()}
    for name, values in vectors.items():
        if not (values and all(abs(value) < 1e30 for value in values)):
            raise InputError(f"{path}, {name[:40]!r}", "is not a list of finite numbers", remedy)
    if len({len(values) for values in vectors.values()}) > 1:
        raise InputError(path, "holds embeddings of different lengths", remedy)
    return vectors


def targets_of(
    drivers: Mapping[str, DriverFiles], embeddings: Path | None, wanted: Sequence[str], cache_dir: Path
) -> tuple[list[Target], list[Problem]]:
    """Describe the target drivers: those wanted, or else all with logs, or else all with an embedding."""
    vectors = read_embeddings(embeddings) if embeddings else {}
    known, targets, problems = drivers or vectors, [], []
    names = [driver_named(typed, known) or _refuse(typed, known) for typed in wanted] or list(known)
    for name in dict.fromkeys(names):
        embedded = driver_named(name, vectors)
        if vectors and not embedded:
            raise InputError(embeddings, f"has no embedding for {name}", "Add it, or choose with --driver.")
        target: Target = {
            "id": name,
            "profile": None,
            "embedding": vectors.get(embedded or ""),
            "habits": None,
        }
        if files := drivers.get(name):
            logs = [log.telemetry for log in files.logs.values()]
            signature = VERSION, [kept_digest(log, cache_dir) for log in logs]
            fit = kept(cache_dir, ("habits", *map(str, logs[:1])), signature, partial(_fit, logs))
            target["habits"], warnings = fit["habits"], list(fit["warnings"])
            try:
                target["profile"] = files.profile and read_profile(files.profile)
            except InputError as error:
                warnings.append(f"The policy gets no profile. {error}")
            problems += [Problem(item=name, severity="warning", message=message) for message in warnings]
        targets.append(target)
    return targets, problems


def _fit_habits(logs: Sequence[Telemetry]) -> Habits | None:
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


def _refuse(typed: str, known: Mapping[str, object]) -> str:
    raise InputError("--driver", f"{typed!r} is unknown", suggest(typed, known))


def _fit(paths: Sequence[Path]) -> dict[str, Any]:
    logs, warnings = [], []
    for path in paths:
        try:
            logs.append(read_telemetry(path))
        except InputError as error:
            warnings.append(f"A log is left out of the fit. {error}")
    habits = _fit_habits(logs)
    return {"habits": habits and asdict(habits), "warnings": warnings}
