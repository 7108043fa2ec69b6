"""The files that a plug-in's options or command line name, which are part of the model as `files` are."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue

from drivebench_pipeline.config.local import CommandEntry, PythonEntry
from drivebench_pipeline.files import walk
from drivebench_pipeline.project import Project

WEIGHTS_SUFFIXES = {
    *(".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".gguf", ".onnx", ".engine", ".tflite", ".pb"),
    *(".h5", ".keras", ".msgpack", ".npy", ".npz", ".pkl", ".joblib"),
}
_OUTPUT_OPTION = re.compile(r"(^|[_-])(logs?|logfile|out|outputs?|cache|save|tmp|dump|trace)($|[_-])", re.I)


def named_files(project: Project, entry: PythonEntry | CommandEntry) -> dict[Path, list[Path]]:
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
