"""Load a plug-in that runs in this process, such as a metric or a question type."""

import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from drivebench_pipeline.config.models import PythonEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.models.local.weights import local_module
from drivebench_pipeline.project import Context, Project


def code_fingerprint(project: Project, target: str) -> str:
    """Hash a plug-in's code, with what that imports from its folder, as for a model. Nothing is run."""
    return fingerprint(launch_of(project, PythonEntry(kind="python", model=target)).identity)


@contextmanager
def imported(project: Context, target: str, sort: Any, noun: str) -> Iterator[Any]:
    """What `file.py:name` or `package.module:name` stands for, which must be of this `sort`.

    It is loaded afresh, and what it prints goes to standard error.
    """
    module, _, attribute = target.rpartition(":")
    file = project.path(module) if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(module, "does not exist", "Give the plug-in's path from the project's folder.")
    with (
        _importing_from([file.parent, project.root] if file else [project.root]),
        redirect_stdout(sys.stderr),
    ):
        names = runpy.run_path(str(file)) if file else vars(import_module(module))
        found = {name: value for name, value in names.items() if isinstance(value, sort)}
        if attribute not in found:
            raise InputError(module, f"has no {noun} {attribute!r}", suggest(attribute, found))
        yield found[attribute]


def explained(error: BaseException) -> str:
    """An error's message, with the line of the plug-in that led to it."""
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    ours = Path(__file__).parents[2]
    for frame in traceback.extract_tb(error.__traceback__):
        file = Path(frame.filename)
        if file.is_absolute() and not file.is_relative_to(ours) and file.name != "contextlib.py":
            return f"{message} ({file.name}, line {frame.lineno})"
    return message


@contextmanager
def _importing_from(folders: Sequence[Path]) -> Iterator[None]:
    """Let code import from these folders, and then forget those modules, so that an edit takes effect."""
    path, known, had_no_bytecode = sys.path[:], set(sys.modules), sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = map(str, folders), True
    invalidate_caches()
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, had_no_bytecode
        for name in sys.modules.keys() - known:
            if local_module(name.partition(".")[0], folders):
                del sys.modules[name]
