"""Start a project, and add to it whatever a path holds."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.config.editing import (
    STARTER,
    absolute,
    add_entry,
    add_section,
    as_configured,
    free_name,
)
from drivebench_pipeline.config.models import BundleEntry, OutputsEntry
from drivebench_pipeline.config.schema import CONFIG_NAME, Config
from drivebench_pipeline.config.sources import KINDS
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, entries, exists, read_head, walk
from drivebench_pipeline.files.names import as_entry_name
from drivebench_pipeline.files.tables import OTHER_WORKBOOKS, TABLE_SUFFIXES, MissingColumnError
from drivebench_pipeline.models.outputs.bundles import is_bundle
from drivebench_pipeline.models.outputs.files import Choice
from drivebench_pipeline.models.outputs.store import is_run_folder, read_outputs, run_folders, stored_outputs
from drivebench_pipeline.pipeline.sharing import bundle_entries
from drivebench_pipeline.project import PACKAGED_PROMPTS, Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.hub import archive_stem
from drivebench_pipeline.storage.durable import write_whole
from drivebench_pipeline.storage.versions import LAKE_FORMAT

_MAX_DEPTH, _MAX_FILES = 5, 2000

_IGNORED_BY_GIT = ".dagster/\n.drivebench/\nreport/\npictures/\n"


class Recogniser:
    """Tells what kind of input a path holds.

    A fault that one kind's test meets is kept, and reported only if the path is of no other kind.
    """

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._faults: dict[Path, InputError] = {}

    def kind(self, path: Path) -> str | None:
        """The kind of source, or `outputs`, or None."""
        return self.kind_at_top(path) or self.nested_kind(path)

    def kind_at_top(self, path: Path) -> str | None:
        """The kind of what the path itself is."""
        tests = {name: kind.recognises for name, kind in KINDS.items() if not kind.is_nested}
        return self._first(path, {"outputs": self._is_outputs, **tests})

    def nested_kind(self, path: Path) -> str | None:
        """The kind of what lies at any depth under a path, perhaps among other things."""
        return self._first(path, {name: kind.recognises for name, kind in KINDS.items() if kind.is_nested})

    def _first(self, path: Path, tests: dict[str, Callable[[Path], object]]) -> str | None:
        for kind, holds in tests.items():
            try:
                if holds(path):
                    return kind
            except InputError as error:
                self._faults.setdefault(path, error)
            except OSError as error:
                fault = InputError(path, f"cannot be read ({error.strerror})", "Check the path.")
                self._faults.setdefault(path, fault)
        return None

    def _is_outputs(self, path: Path) -> bool:
        """A table with answers counts even if they cannot be used: opening it will say why."""
        if path.is_dir():
            return is_run_folder(path)
        if path.suffix.lower() not in (*TABLE_SUFFIXES, *OTHER_WORKBOOKS):
            return False
        try:
            read_outputs([path], path, Path(path.name), self._choice)
        except MissingColumnError as error:
            remedy = f"{error.remedy} A table of questions needs question and answer."
            raise InputError(path, error.problem, remedy) from None
        except InputError:
            return not self.nested_kind(path)
        return True

    def near_miss(self, path: Path) -> InputError:
        """The error for a path of no kind."""
        files = [path] if path.is_file() else []
        with contextlib.suppress(InputError):
            files = files or list(islice(walk(path, _MAX_DEPTH), _MAX_FILES))
        if path in self._faults and not files:
            return self._faults[path]
        misses = (kind.near_miss(path, file) for file in files for kind in KINDS.values())
        return next(filter(None, misses), None) or self._faults.get(path) or _by_suffix(path, files)


@dataclass(frozen=True)
class Addition:
    """An entry that `add` wrote, or found to be there already."""

    section: str
    name: str
    kind: str
    is_new: bool
    note: str = ""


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
    _refuse_what_is_no_input(path)
    if is_bundle(path):
        return _add_bundle(root, path, name)
    new = {part: _entry(root, part, kind, images, choice) for part, kind in _parts(path, choice).items()}
    if not (root / CONFIG_NAME).exists():
        init_project(root)
    for part, entry in new.items():
        _check_opens(root, part, entry)
    return [
        _add(root, part, entry, name if not name or part == path else f"{name}_{_name_of(part)}")
        for part, entry in new.items()
    ]


def _by_suffix(path: Path, files: list[Path]) -> InputError:
    if not files:
        return InputError(path, "holds no file", "Check the path, and that its disk is mounted.")
    for file in (file for file in files if path in (file, file.parent)):
        if archive_stem(file):
            return InputError(file, "is an archive", "Unpack it, and give the folder.")
        if file.suffix.lower() in TABLE_SUFFIXES and file.suffix.lower() != ".txt":
            problem = f"holds tables such as {file.name}, but no dataset or run"
            return InputError(path, problem, "If they hold answers or questions, give the files themselves.")
    remedy = f"Give {', '.join(kind.title for kind in KINDS.values())}, a run folder or a table of outputs."
    return InputError(path, "holds nothing that drivebench recognises", remedy)


def _is_lake(folder: Path) -> bool:
    return all(os.path.lexists(folder / name) for name in (LAKE_FORMAT.key, "_meta"))


def _refuse_what_is_no_input(path: Path) -> None:
    """A lake's tables would pass for questions, and a pointer for a broken file."""
    for folder in (path, *path.parents):
        if _is_lake(folder):
            remedy = "Run `drivebench export` in its project, and add the release or the runs that it writes."
            raise InputError(path, "is a lake" if folder == path else "lies in a lake", remedy)
    with contextlib.suppress(OSError):
        if read_head(path, 64).startswith("version https://git-lfs"):
            raise InputError(path, "is a Git LFS pointer, and not the file itself", "Run `git lfs pull`.")


def _parts(path: Path, choice: Choice) -> dict[Path, str]:
    """The path of each entry, with its kind."""
    recogniser = Recogniser(choice)
    kind = recogniser.kind_at_top(path)
    if path.is_dir() and kind == "outputs" and len(runs := run_folders(path)) > 1 and path not in runs:
        return dict.fromkeys(runs, kind)
    if path.is_dir() and not kind and (datasets := _datasets_in(path, recogniser)):
        return datasets
    if kind := kind or recogniser.nested_kind(path):
        return {path: kind}
    raise recogniser.near_miss(path)


def _datasets_in(path: Path, recogniser: Recogniser) -> dict[Path, str]:
    """Results are split only where they are several drivers', or lie beside other datasets."""
    folders = [folder for folder in entries(path) if os.access(folder, os.R_OK) and folder.is_dir()]
    kinds = {folder: kind for folder in folders if not _is_lake(folder) and (kind := recogniser.kind(folder))}
    nested = recogniser.nested_kind(path)
    if not nested or set(kinds.values()) - {nested}:
        return kinds
    return dict.fromkeys(KINDS[nested].parts(path), nested)


def _entry(root: Path, path: Path, kind: str, images: Path | None, choice: Choice) -> Json:
    entry: Json = {"kind": kind, "path": as_configured(root, path)}
    if kind in KINDS:
        if images is not None and "images" in KINDS[kind].model_fields:
            entry["images"] = as_configured(root, _local_path(root, str(images)))
        entry |= {key: as_configured(root, found) for key, found in KINDS[kind].paths_beside(path).items()}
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
            by_hand = (
                f"To set that key, write the entry in {CONFIG_NAME} yourself: `{name}: "
                f"{{kind: {entry['kind']}, path: …}}`."
            )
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
        entry.check(project, source)


def _add(root: Path, path: Path, entry: Json, name: str | None) -> Addition:
    project, section = Project(root), _section(entry)
    if known := _known_name(project, path, entry):
        return Addition(section, known, entry["kind"], is_new=False)
    taken = project.config.all_models if section == "models" else project.config.all_sources
    if name in taken:
        raise InputError("--name", f"{name!r} is taken", "Choose another.")
    chosen = as_entry_name("_".join(entry.get("where", {}).values()))
    name = name or free_name(f"{_name_of(path)}_{chosen}" if chosen else _name_of(path), taken)
    add_entry(root, section, name, entry)
    return Addition(section, name, entry["kind"], is_new=True)


def _add_bundle(root: Path, path: Path, name: str | None) -> list[Addition]:
    """Add all of a bundle's models, or none. With several, `name` goes before the name of each."""
    with Project(root) as project:
        known, new = project.config.all_models, bundle_entries(project, path)
    added = {}
    for theirs, entry in new.items():
        ours = theirs if not name else name if len(new) == 1 else f"{name}_{theirs}"
        there = known.get(ours)
        if there and not (
            isinstance(there, BundleEntry) and (there.path, there.model) == (entry["path"], theirs)
        ):
            raise InputError(
                path, f"holds a model {ours!r}, and that name is taken", "Give another with --name."
            )
        note = (
            ""
            if "preset" in entry
            else (
                ". This project does not have its preset, so the leaderboard cannot say whether it was "
                "asked in words."
            )
        )
        added[theirs] = Addition("models", ours, "bundle", is_new=there is None, note=note)
    add_section(root, "models", {one.name: new[theirs] for theirs, one in added.items() if one.is_new})
    return list(added.values())


def _local_path(root: Path, target: str) -> Path:
    if target.startswith("hf://"):
        from drivebench_pipeline.sources.hub import download

        return download(target, root / "downloads")
    path = as_on_disk(absolute(target))
    if not exists(path):
        raise InputError(path, "does not exist", "Check the path.")
    return path


def _name_of(path: Path) -> str:
    return as_entry_name(path.stem if path.is_file() else path.name) or "added"
