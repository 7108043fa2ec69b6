"""Start a project, and add to it whatever a path holds."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.closed_loop.routes.drivers import driver_folders
from drivebench_pipeline.closed_loop.routes.folders import holds_results, list_files, own_suite
from drivebench_pipeline.closed_loop.routes.inputs import inputs_of
from drivebench_pipeline.closed_loop.styles.inputs import logs_of
from drivebench_pipeline.closed_loop.styles.layout import is_driver_logs
from drivebench_pipeline.closed_loop.styles.ratings import read_ratings
from drivebench_pipeline.config.editing import STARTER, add_entry
from drivebench_pipeline.config.loading import CONFIG_NAME
from drivebench_pipeline.config.local import OutputsEntry
from drivebench_pipeline.config.schema import Config
from drivebench_pipeline.config.spelling import absolute, as_configured, as_name, free_name
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, exists
from drivebench_pipeline.models.outputs.reading import run_folders
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.outputs.tables import Choice
from drivebench_pipeline.pipeline.recognising import Recogniser, is_lake, refuse_what_is_no_input
from drivebench_pipeline.project import PACKAGED_PROMPTS, Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.logs.folders import entries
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


def add_paths(
    root: Path, target: str, name: str | None = None, images: Path | None = None, choice: Choice | None = None
) -> list[Addition]:
    """Add logs or a benchmark as a source, or stored outputs as a model. It starts a project if need be.

    A folder of several datasets, runs or drivers gives an entry for each. None is written unless all open.
    """
    path, choice = _local_path(root, target), choice or Choice()
    refuse_what_is_no_input(path)
    new = {part: _entry(root, part, kind, images, choice) for part, kind in _parts(path, choice).items()}
    if not (root / CONFIG_NAME).exists():
        init_project(root)
    for part, entry in new.items():
        _check_opens(root, part, entry)
    return [
        _add(root, part, entry, name if not name or part == path else f"{name}_{_name_of(part)}")
        for part, entry in new.items()
    ]


def _parts(path: Path, choice: Choice) -> dict[Path, str]:
    """The path of each entry, with its kind."""
    recogniser = Recogniser(choice)
    kind = recogniser.kind_at_top(path)
    if path.is_dir() and kind == "outputs" and len(runs := run_folders(path)) > 1 and path not in runs:
        return dict.fromkeys(runs, kind)
    if path.is_dir() and not kind and (datasets := _datasets_in(path, recogniser)):
        return datasets
    if kind := kind or recogniser.closed_loop_kind(path):
        return {path: kind}
    raise recogniser.near_miss(path)


def _datasets_in(path: Path, recogniser: Recogniser) -> dict[Path, str]:
    """Results are split only where they are several drivers', or lie beside other datasets."""
    folders = [folder for folder in entries(path) if os.access(folder, os.R_OK) and folder.is_dir()]
    kinds = {folder: kind for folder in folders if not is_lake(folder) and (kind := recogniser.kind(folder))}
    if set(kinds.values()) - {"bench2drive"} and not is_driver_logs(path):
        return kinds
    drivers = driver_folders(list_files(path).results, or_files=True) if holds_results(path) else []
    return dict.fromkeys(drivers, "bench2drive")


def _entry(root: Path, path: Path, kind: str, images: Path | None, choice: Choice) -> Json:
    entry: Json = {"kind": kind, "path": as_configured(root, path)}
    if images is not None and kind in ("causaldrivebench", "openscene"):
        entry["images"] = as_configured(root, _local_path(root, str(images)))
    if kind == "bench2drive" and not own_suite(path) and (suite := own_suite(path.parent)):
        entry["suite"] = as_configured(root, suite)
    chosen = {key: value for key, value in asdict(choice).items() if value}
    if chosen and kind != "outputs":
        problem = f"is of the kind {kind}, and --column and --where are for stored outputs"
        raise InputError(path, problem, "Leave them out.")
    return entry | chosen


def _section(entry: Json) -> str:
    return "models" if entry["kind"] == "outputs" else "sources"


def _known_name(project: Project, path: Path, entry: Json) -> str | None:
    """The name of an entry that is there already."""
    known: Mapping[str, Any] = (
        project.config.all_models if _section(entry) == "models" else project.config.all_sources
    )
    for name, existing in known.items():
        if existing.kind == entry["kind"] and project.path(existing.path).resolve() == path.resolve():
            chosen = getattr(existing, "column", None), getattr(existing, "where", {})
            if chosen == (entry.get("column"), entry.get("where", {})):
                return name
    return None


def _check_opens(root: Path, path: Path, entry: Json) -> None:
    """Read it as a run would, in a project with this entry alone. The run finds the work in the cache."""
    with Project(root) as project:
        if _known_name(project, path, entry):
            return
    name = _name_of(path)
    with Project(
        root, config=Config.model_validate({"sources": {}, _section(entry): {name: entry}})
    ) as project:
        try:
            _open(project, name)
        except InputError as error:
            if not error.where.startswith(str(project.config_path)):
                raise
            by_hand = f"Keys go in an entry of {CONFIG_NAME}: `{name}: {{kind: {entry['kind']}, path: …}}`."
            names_key = re.search(r"Set `|`classes", error.remedy)
            problem = error.problem.removeprefix(f"{project.path(entry['path'])} ")
            raise InputError(
                path, problem, f"{error.remedy} {by_hand}" if names_key else error.remedy
            ) from None


def _open(project: Project, name: str) -> None:
    if isinstance(model := project.config.models.get(name), OutputsEntry):
        _ = stored_outputs(project, model).scene_names
    for source in catalog(project).names:
        list(catalog(project).source(source).read(sorted(catalog(project).scenes(source))[:1]))
    for source, entry in result_sets(project).items():
        if entry.kind == "bench2drive":
            _ = inputs_of(project, source).suite
        else:
            (logs := logs_of(project, source)).check_logs()
            if logs.ratings:
                read_ratings(logs.ratings, logs.drivers)


def _add(root: Path, path: Path, entry: Json, name: str | None) -> Addition:
    project, section = Project(root), _section(entry)
    if known := _known_name(project, path, entry):
        return Addition(section, known, entry["kind"], is_new=False)
    taken = project.config.all_models if section == "models" else project.config.all_sources
    if name in taken:
        raise InputError("--name", f"{name!r} is taken", "Choose another.")
    chosen = as_name("_".join(entry.get("where", {}).values()))
    name = name or free_name(f"{_name_of(path)}_{chosen}" if chosen else _name_of(path), taken)
    add_entry(root, section, name, entry)
    return Addition(section, name, entry["kind"], is_new=True)


def _local_path(root: Path, target: str) -> Path:
    if target.startswith("hf://"):
        from drivebench_pipeline.sources.hub import download

        return download(target, root / "downloads")
    path = as_on_disk(absolute(target))
    if not exists(path):
        raise InputError(path, "does not exist", "Check the path.")
    return path


def _name_of(path: Path) -> str:
    return as_name(path.stem if path.is_file() else path.name) or "added"
