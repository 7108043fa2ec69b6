"""Find a plug-in's code and files, which make it what it is, and start it or import it into this process."""

import importlib.util
import json
import os
import re
import runpy
import shutil
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from drivebench_pipeline.config.models import CommandEntry, PythonEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import stamp, walk
from drivebench_pipeline.models.local.weights import code_digests, digests, files_under, local_module
from drivebench_pipeline.project import Context, Project

WEIGHTS_SUFFIXES = {
    *(".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".gguf", ".onnx", ".engine", ".tflite", ".pb"),
    *(".h5", ".keras", ".msgpack", ".npy", ".npz", ".pkl", ".joblib"),
}
_OUTPUT_OPTION = re.compile(r"(^|[_-])(logs?|logfile|out|outputs?|cache|save|tmp|dump|trace)($|[_-])", re.I)


ENTRY_POINT_GROUP = "drivebench.models"
SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".r", ".jl", ".lua", ".jar"}
_WORKER = Path(__file__).with_name("worker.py")
_TARGET_REMEDY = "Write it as `file.py:name` or `package.module:name`."


@dataclass(frozen=True)
class Launch:
    """How to start a plug-in, and what identifies it."""

    label: str
    """What messages call it."""
    argv: list[str]
    identity: object
    stamps: Mapping[Path, object] = field(default_factory=dict)
    """Of the watched files that the options or the command name."""

    def check_unchanged(self) -> None:
        """Raise `InputError` if a watched file has changed since it was hashed."""
        for path, known in self.stamps.items():
            if stamp(path) != known:
                remedy = "If the plug-in writes it, list it under `unwatched`. Otherwise run again."
                problem = f"is part of the model {self.label}, and changed while the model was running"
                raise InputError(path, problem, remedy)


def launch_of(project: Project, entry: PythonEntry | CommandEntry) -> Launch:
    """Work out a plug-in's command line, and hash its code and files. Nothing is run."""
    launch = _python(project, entry) if isinstance(entry, PythonEntry) else _command(project, entry)
    listed = [digests(project, path, files_under(path)) for path in map(project.path, entry.files)]
    named = _named_files(project, entry)
    stamps = {path: stamp(path) for path, files in named.items() if files == [path]}
    listed += [digests(project, path, files) for path, files in named.items()]
    identity = {"kind": entry.kind, "code": launch.identity, "files": listed}
    return Launch(launch.label, launch.argv, identity, stamps)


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


def _named_files(project: Project, entry: PythonEntry | CommandEntry) -> dict[Path, list[Path]]:
    """Each file or folder that is named, with its files that are watched.

    What a plug-in writes would make it stale after every run. So logs are left out, and only weights count on
    a command line, in an option called `output_dir` or the like, and in a folder's subfolders.
    """
    if isinstance(entry, PythonEntry):
        names = list(_texts(entry.options, may_be_output=False))
    else:
        names = [(word.rpartition("=")[2], True) for word in entry.command[1:]]
    left_out = [project.path(name) for name in (*entry.files, *entry.unwatched)]
    found = {}
    for name, may_be_output in names:
        path = project.root / os.path.expanduser(name.replace("\0", ""))  # noqa: PTH111 - It may be no path.
        if not os.path.exists(path) or project.root.resolve().is_relative_to(path.resolve()):  # noqa: PTH110
            continue
        files = [
            file
            for file in (walk(path, 1) if path.is_dir() else [path])
            if _is_watched(file, may_be_output or path not in (file, file.parent))
            and not any(map(file.is_relative_to, left_out))
        ]
        if files and not project.is_in_lake(path):
            found[path] = files
    return found


def _is_watched(file: Path, only_weights: bool) -> bool:
    suffix = file.suffix.lower()
    return (suffix in WEIGHTS_SUFFIXES if only_weights else suffix != ".log") and file.is_file()


def _texts(value: JsonValue, *, may_be_output: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(value, str):
        yield value, may_be_output
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, may_be_output=may_be_output)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, may_be_output=may_be_output or bool(_OUTPUT_OPTION.search(key)))


def _python(project: Project, entry: PythonEntry) -> Launch:
    where = f"{project.config_path} (model: {entry.model})"
    module, _, attribute = _target(entry.model, where).rpartition(":")
    if module.endswith(".py"):
        location = project.path(module)
        folders, module = [location.parent, project.root], str(location)
        if not location.is_file():
            raise InputError(location, "does not exist", "Give the plug-in's path from the project's folder.")
        code = code_digests(project, location, folders)
    else:
        folders = [project.root]
        locations = _locations(module.partition(".")[0], folders)
        if not locations:
            remedy = "Install it beside drivebench, or put it in the project's folder."
            raise InputError(where, f"there is no module {module!r}", remedy)
        code = [hashes for location in locations for hashes in code_digests(project, location, folders)]
    target = {"module": module, "attribute": attribute, "folders": list(map(str, folders))}
    inner_module = "" if module.endswith(".py") else module
    argv = [sys.executable, "-P", "-B", "-u", str(_WORKER), json.dumps(target | {"options": entry.options})]
    return Launch(entry.model, argv, [code, inner_module, attribute, entry.options])


def _target(model: str, where: str) -> str:
    """`module:attribute`, as given or as an installed entry point names it."""
    if ":" in model:
        if not all(model.rpartition(":")):
            raise InputError(where, "names no module and function", _TARGET_REMEDY)
        return model
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if model not in installed.names:
        remedy = suggest(model, installed.names) if installed else _TARGET_REMEDY
        raise InputError(where, f"is not an entry point of the group {ENTRY_POINT_GROUP}", remedy)
    return f"{installed[model].module}:{installed[model].attr}"


def _locations(name: str, folders: list[Path]) -> list[Path]:
    """Where a top-level module's code may lie, found without importing it."""
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    installed = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    found = [local_module(name, folders), *(Path(place) for place in installed if place)]
    return list(dict.fromkeys(path for path in found if path and path.exists()))


def _command(project: Project, entry: CommandEntry) -> Launch:
    program, *arguments = entry.command
    is_path = "/" in program
    if not shutil.which(project.path(program) if is_path else program):
        remedy = "Give an executable on the PATH, or its path from the project's folder, such as ./run.sh."
        raise InputError(f"{project.config_path} (command: {program})", "cannot be run", remedy)
    # Only code is hashed unasked: another file on a command line may be a log that every run changes.
    scripts = [project.root / word for word in arguments if Path(word).suffix.lower() in SCRIPT_SUFFIXES]
    scripts = [path for path in [*([project.path(program)] if is_path else []), *scripts] if stamp(path)]
    modules = [word.partition(".")[0] for flag, word in pairwise(arguments) if flag == "-m"]
    locations = [*scripts, *filter(None, (local_module(name, [project.root]) for name in modules))]
    code = [code_digests(project, location, [location.parent, project.root]) for location in locations]
    words = [word.replace(str(project.root), ".") for word in entry.command]
    argv = [str(project.path(program)) if is_path else program, *arguments]
    return Launch(" ".join(Path(word).name for word in entry.command[:2]), argv, [words, code])
