"""Start a project, and add to it whatever a path holds."""

import os
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.drivers import driver_folders
from drivebench_pipeline.closed_loop.routes.folders import holds_results, list_files, own_suite
from drivebench_pipeline.closed_loop.styles.layout import is_driver_logs
from drivebench_pipeline.config.editing import STARTER, add_entry
from drivebench_pipeline.config.loading import CONFIG_NAME
from drivebench_pipeline.config.spelling import absolute, as_configured, as_name, free_name
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.outputs import is_outputs
from drivebench_pipeline.project import PACKAGED_PROMPTS, Project
from drivebench_pipeline.sources.logs.folders import entries
from drivebench_pipeline.sources.registry import recognise
from drivebench_pipeline.storage.durable import write_whole

_IGNORED_BY_GIT = ".dagster/\n.drivebench/\nreport/\npictures/\n"


@dataclass(frozen=True)
class Addition:
    section: str
    name: str
    kind: str
    is_new: bool


def init_project(root: Path, config: str = STARTER) -> list[Path]:
    """Write whichever of a project's files are missing, and return them."""
    files = {root / CONFIG_NAME: config, root / ".gitignore": _IGNORED_BY_GIT}
    missing = [path for path in files if not path.exists()]
    prompts = [root / "prompts" / packaged.name for packaged in sorted(PACKAGED_PROMPTS.glob("*.md"))]
    prompts = [path for path in prompts if not path.exists()]
    for path in missing:
        write_whole(path, files[path].encode())
    for path in prompts:
        write_whole(path, (PACKAGED_PROMPTS / path.name).read_bytes())
    return missing + prompts


def add_paths(root: Path, target: str, name: str | None = None, images: Path | None = None) -> list[Addition]:
    """As `add_path`, but a folder that is no dataset itself gives an entry for each dataset in it."""
    path = _local_path(root, target)
    datasets = [] if path.is_file() or _kind_at_top(path) else _datasets_in(path)
    if not datasets:
        return [add_path(root, str(path), name, images)]
    return [add_path(root, str(d), name and f"{name}_{_name_of(d)}", images) for d in datasets]


def add_path(root: Path, target: str, name: str | None = None, images: Path | None = None) -> Addition:
    """Add logs or a benchmark as a source, or stored outputs as a model. It starts a project if need be."""
    path = _local_path(root, target)
    kind = _kind_at_top(path) or _closed_loop_kind(path)
    if kind is None:
        remedy = (
            "Give nuScenes, Argoverse 2 or OpenScene logs, a CausalDriveBench release, CoLT-Drive splits or "
            "results, Bench2Drive results, driver logs, a run folder or a file of outputs."
        )
        raise InputError(path, "holds nothing that drivebench recognises", remedy)
    if not (root / CONFIG_NAME).exists():
        init_project(root)
    project = Project(root)
    section = "models" if kind == "outputs" else "sources"
    known_entries = project.config.all_models if kind == "outputs" else project.config.all_sources
    for known, existing in known_entries.items():
        if existing.kind == kind and project.path(getattr(existing, "path", "")).resolve() == path.resolve():
            return Addition(section, known, kind, is_new=False)
    if name in known_entries:
        raise InputError("--name", f"{name!r} is taken", "Choose another.")
    entry = {"kind": kind, "path": as_configured(root, path)}
    if images is not None and kind in ("causaldrivebench", "openscene"):
        entry["images"] = as_configured(root, _local_path(root, str(images)))
    if kind == "bench2drive" and not own_suite(path) and (suite := own_suite(path.parent)):
        entry["suite"] = as_configured(root, suite)
    name = name or free_name(_name_of(path), known_entries)
    add_entry(root, section, name, entry)
    return Addition(section, name, kind, is_new=True)


def _kind_at_top(path: Path) -> str | None:
    """Closed-loop results come last, since they may lie at any depth under a folder of other things."""
    return "outputs" if is_outputs(path) else recognise(path)


def _closed_loop_kind(path: Path) -> str | None:
    if holds_results(path):
        return "bench2drive"
    return "driver_logs" if is_driver_logs(path) else None


def _datasets_in(path: Path) -> list[Path]:
    """Results are split only where they are several drivers', or lie beside other datasets."""
    folders = [folder for folder in entries(path) if os.access(folder, os.R_OK) and folder.is_dir()]
    kinds = {folder: recognise(folder) or _closed_loop_kind(folder) for folder in folders}
    if set(kinds.values()) - {None, "bench2drive"} and not is_driver_logs(path):
        return [folder for folder, kind in kinds.items() if kind]
    return driver_folders(list_files(path).results, or_files=True) if holds_results(path) else []


def _local_path(root: Path, target: str) -> Path:
    if target.startswith("hf://"):
        from drivebench_pipeline.sources.hub import download

        return download(target, root / "downloads")
    path = absolute(target)
    if not path.exists():
        raise InputError(path, "does not exist", "Check the path.")
    return path


def _name_of(path: Path) -> str:
    return as_name(path.stem if path.is_file() else path.name) or "added"
