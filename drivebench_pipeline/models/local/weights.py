"""Identify a local model by the content of its weights and code."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.adaptation.folders import loaded_files, local_folder, snapshot, whole_folder
from drivebench_pipeline.adaptation.recipes import ADAPTER_NAME
from drivebench_pipeline.adaptation.weights import weights_fingerprint
from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import walk
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import FileDigests

_MAX_DEPTH = 100
_IMPORT = re.compile(
    rb"^[ \t]*(?:from[ \t]+(\w+)[\w. \t]*import|import[ \t]+([\w.][\w., \t]*))", re.MULTILINE
)
UPSTREAM_ADAPTER_NAMES = ("moe_weights.pt", "moe_config.json")


def files_under(path: Path) -> Iterator[Path]:
    """The file itself, or a folder's files, without clutter and bytecode."""
    if not path.is_dir():
        return iter([path])
    return walk(path, _MAX_DEPTH, lambda name: name != "__pycache__")


def digests(project: Project, root: Path, files: Iterable[Path]) -> dict[str, str]:
    """The SHA-256 of files, by their names from `root`. An unchanged file is read only once."""
    found = FileDigests(project.cache_dir, ("models", "file digests", str(root))).of(files)
    return {os.path.relpath(path, root): digest for path, digest in found.items()}


def local_module(name: str, folders: Sequence[Path]) -> Path | None:
    """Where a top-level module or package lies, if it is in one of these folders."""
    for folder in folders:
        for location in (folder / f"{name}.py", folder / name):
            if location.is_dir() or (location.suffix == ".py" and location.is_file()):
                return location
    return None


def code_digests(project: Project, location: Path, folders: Sequence[Path]) -> list[dict[str, str]]:
    """Hash a module and whatever it imports, directly or not, from these folders. Nothing is run."""
    found, waiting = {}, [location]
    while waiting:
        if (location := waiting.pop()) not in found:
            files = [path for path in files_under(location) if path.suffix == ".py" or path == location]
            found[location] = digests(project, location, files)
            names = sorted({name for file in files for name in _imported_names(file)})
            waiting += filter(None, (local_module(name, folders) for name in names))
    return [hashes for hashes in found.values() if hashes]


@dataclass(frozen=True)
class Checkpoint:
    """A model's weights and what identifies them. `name` and `commit` are what `from_pretrained` takes."""

    name: str
    commit: str | None
    adapter_files: list[Path]
    identity: object

    def backbone_fingerprint(self, project: Project) -> str:
        """Hash the weights without the adapter."""
        return weights_fingerprint(whole_folder(project, self.name, self.commit), project.cache_dir)


def checkpoint_of(project: Project, entry: TransformersEntry) -> Checkpoint:
    """Find and identify an entry's weights, without loading them."""
    files = _adapter_files(project.path(entry.adapter)) if entry.adapter else []
    adapter = list(digests(project, files[0].parent, files).values()) if files else []
    if folder := local_folder(project, entry.model):
        identity = [digests(project, folder, loaded_files(folder)), entry.revision, *adapter]
        return Checkpoint(str(folder), None, files, identity)
    commit = snapshot(entry.model, entry.revision).name
    return Checkpoint(entry.model, commit, files, [entry.model, commit, *adapter])


def _imported_names(file: Path) -> Iterator[str]:
    source = file.read_bytes().removeprefix(codecs.BOM_UTF8) if file.suffix == ".py" else b""
    for origin, listed in _IMPORT.findall(source):
        for name in (origin or listed).decode().split(","):
            yield from re.findall(r"\w+", name)[:1]


def _adapter_files(path: Path) -> list[Path]:
    """Find our adapter, or upstream's weights and configuration, from the file or a folder around it."""
    upstream, config = UPSTREAM_ADAPTER_NAMES
    for weights in (path, path / ADAPTER_NAME, path / upstream, path / "final_moe" / upstream):
        if weights.is_file():
            return [weights] if weights.suffix == ".safetensors" else [weights, weights.with_name(config)]
    problem = f"holds no {ADAPTER_NAME} or {upstream}" if path.exists() else "does not exist"
    remedy = "Give a folder that `drivebench adapt` wrote. To use a PEFT LoRA, merge it with an alpha of 1."
    raise InputError(path, problem, remedy)
