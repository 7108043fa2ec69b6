"""Whom a policy is to drive like: a style instruction, a target driver, both or neither."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from drivebench_pipeline.closed_loop.rollouts import fitting
from drivebench_pipeline.closed_loop.rollouts.habits import INSTRUCTIONS
from drivebench_pipeline.closed_loop.styles.layout import DriverFiles, driver_named
from drivebench_pipeline.closed_loop.styles.logs import read_profile
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import read_json
from drivebench_pipeline.files.spreadsheets import number
from drivebench_pipeline.sources.caching import kept, kept_digest

Target = dict[str, Any]
"""An observation's `driver`."""


def instructions_of(styles: Sequence[str]) -> dict[str, str]:
    """From `name` for one of ours, or `name=what to tell the policy`."""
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
    content, remedy = read_json(path), 'Write it as {"driver_01": [0.1, -0.3], "driver_02": [0.7, 0.2]}.'
    if not (isinstance(content, dict) and content):
        raise InputError(path, "does not map drivers to their embeddings", remedy)
    vectors = {name: [*map(number, v)] if isinstance(v, list) else [] for name, v in content.items()}
    for name, values in vectors.items():
        if not (values and all(abs(value) < 1e30 for value in values)):
            raise InputError(f"{path}, {name[:40]!r}", "is no list of finite numbers", remedy)
    if len({len(values) for values in vectors.values()}) > 1:
        raise InputError(path, "holds embeddings of different lengths", remedy)
    return vectors


def targets_of(
    drivers: Mapping[str, DriverFiles], embeddings: Path | None, wanted: Sequence[str], cache_dir: Path
) -> tuple[list[Target], list[Problem]]:
    """Those wanted, or else all who have logs, or else all who have an embedding."""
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
            signature = fitting.VERSION, [kept_digest(log, cache_dir) for log in logs]
            fit = kept(cache_dir, ("habits", *map(str, logs[:1])), signature, partial(_fit, logs))
            target["habits"], warnings = fit["habits"], list(fit["warnings"])
            try:
                target["profile"] = files.profile and read_profile(files.profile)
            except InputError as error:
                warnings.append(f"The policy gets no profile. {error}")
            problems += [Problem(item=name, severity="warning", message=message) for message in warnings]
        targets.append(target)
    return targets, problems


def _refuse(typed: str, known: Mapping[str, object]) -> str:
    raise InputError("--driver", f"{typed!r} is unknown", suggest(typed, known))


def _fit(paths: Sequence[Path]) -> dict[str, Any]:
    logs, warnings = [], []
    for path in paths:
        try:
            logs.append(read_telemetry(path))
        except InputError as error:
            warnings.append(f"A log is left out of the fit. {error}")
    habits = fitting.fit_habits(logs)
    return {"habits": habits and asdict(habits), "warnings": warnings}
