"""Causal driving benchmarks, built from raw logs and evaluated incrementally.

These names are the Python API, which `docs/evaluating/python.md` describes. Each is imported when it is
first used, so that commands start quickly and `drivebench_pipeline.faults` needs only the standard library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drivebench_pipeline.api import (
        ExperimentResult,
        Experiments,
        InputError,
        Plan,
        ProjectHandle,
        QuestionType,
        RunOutcome,
        SimulatedAction,
        Subject,
        open_project,
    )

__all__ = [
    "ExperimentResult",
    "Experiments",
    "InputError",
    "Plan",
    "ProjectHandle",
    "QuestionType",
    "RunOutcome",
    "SimulatedAction",
    "Subject",
    "open_project",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("drivebench_pipeline.api"), name)
