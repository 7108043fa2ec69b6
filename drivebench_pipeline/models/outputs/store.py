"""Find an `outputs` entry's files, and keep their rows by scene."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.config.models import OutputsEntry
from drivebench_pipeline.config.sources import KINDS, benchmark_class, benchmark_classes
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Json, Task
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp, walk
from drivebench_pipeline.files.tables import MissingColumnError
from drivebench_pipeline.models.asking import asking_for
from drivebench_pipeline.models.outputs.files import (
    COLUMNS_REMEDY,
    Choice,
    OutputsFile,
    check_one_run,
    check_where,
    is_sample_folder,
)
from drivebench_pipeline.models.outputs.rows import (
    StoredRow,
    cell,
    counted_from_base,
    prompt_id_of,
    stored_row,
)
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.reporting.progress import counting
from drivebench_pipeline.sources.base import is_no_image_folder
from drivebench_pipeline.storage.cache import keep, kept, recall

_PROMPT_FILES = {"outputs.jsonl": "prompts.jsonl", "trajectory_outputs.jsonl": "trajectory_prompts.jsonl"}
"""The files of a run folder, each with the one beside it that says what was asked."""
RUN_NAME = re.compile(r".+_\d{8}_\d{6}")
_MAX_DEPTH = 5
_MAX_FILES_TO_RECOGNISE = 10_000
"""A run shows its first file long before this, and a dataset has millions."""
_FROM_PROMPTS = ("qa_type", "question_text", "prompt")
_READER_VERSION = 3
"""Raise it when the same files would give other rows."""
_SUMMARY, _MALFORMED = "summary", "malformed"
_PART_SCENES = 50


@dataclass
class OutputRows:
    """All that an entry's files hold."""

    rows: list[StoredRow] = field(default_factory=list)
    malformed: list[tuple[str, str]] = field(default_factory=list)
    """The place of each unusable line, and what is wrong with it."""
    run: dict[str, str] = field(default_factory=dict)
    """The settings that a benchmark's own results files state."""


def is_run_folder(path: Path) -> bool:
    """Whether a folder holds the files of one run or more. They are not read."""
    for kind in KINDS.values():
        if benchmark_class(kind).results_files(path):
            return not kind.recognises(path)
    return any(map(_is_output_file, islice(_files_under(path), _MAX_FILES_TO_RECOGNISE)))


def run_folders(folder: Path) -> list[Path]:
    """The folder of each run under a folder."""
    files = filter(_is_output_file, _files_under(folder))
    return sorted({folder / _run_folder(file.relative_to(folder)) for file in files})


def output_files(path: Path) -> list[Path]:
    """The file itself, or the output files of the one run under a folder."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is not a plain file or folder" if exists(path) else "does not exist"
        raise InputError(path, problem, "Give a run folder, or a table of answers.")
    files = sorted(filter(_is_output_file, _files_under(path)))
    files = files or [file for benchmark in benchmark_classes() for file in benchmark.results_files(path)]
    if not files:
        raise InputError(path, "holds no outputs.jsonl", "Give a run folder, or name the file of answers.")
    runs = sorted({_run_folder(file.relative_to(path)) for file in files})
    if len(runs) > 1:
        problem = f"holds {len(runs)} runs, such as {runs[0]} and {runs[1]}"
        raise InputError(path, problem, "Give each run a model entry of its own.")
    return files


def read_outputs(files: list[Path], root: Path, shown_root: Path, choice: Choice | None = None) -> OutputRows:
    """Every row, in order. Places start at `shown_root`, so that they do not depend on where `root` lies."""
    contents, choice, benchmarks = OutputRows(), choice or Choice(), benchmark_classes()
    answers: list[tuple[StoredRow, dict[str, Any]]] = []
    every_row: list[dict[str, Any]] = []

    @cache
    def shown(file: Path) -> str:
        return os.path.normpath(shown_root / os.path.relpath(file, root))

    def opened(file: Path) -> OutputsFile:
        table = OutputsFile(file, choice)
        contents.malformed += [(f"{shown(file)}, {place}", fault) for place, fault in table.faults]
        return table

    for file in counting(f"Reading the outputs in {shown_root}", files):
        prompts = defaultdict(list)
        if prompts_file := _prompts_beside(file):
            for asked in opened(prompts_file).prompts():
                prompts[cell(asked.values, "question_id")].append(asked.values)
        of_file, table = _ids_from_folders(file), opened(file)
        _note_run(table, contents)
        every_row += table.rows.values() if choice.where else ()
        for place, values, others in table.answers():
            known = of_file | _as_asked(values, prompts) | values
            try:
                ids: Json = next(filter(None, (b.identify(others | known, file) for b in benchmarks)), {})
                row = stored_row(f"{shown(file)}, {place}", known | ids)
            except ValueError as error:
                contents.malformed.append((f"{shown(file)}, {place}", str(error)))
            else:
                answers += [(row, others)] if row else []
    check_where(root, choice.where, every_row)
    if not answers:
        first = "; {}: {}".format(*contents.malformed[0]) if contents.malformed else ""
        raise MissingColumnError(root, f"holds no answer{first}", COLUMNS_REMEDY)
    check_one_run(root, answers)
    contents.rows = counted_from_base([row for row, _ in answers])
    return contents


class StoredOutputs:
    """An `outputs` entry's rows by scene, with a summary that is cheap enough for every command.

    The files are read when their stamps changed. Their rows are then kept in the cache, in parts of a few
    scenes, so that a block needs neither the time nor the memory of them all.
    """

    def __init__(self, project: Project, configured_path: str, choice: Choice | None = None) -> None:
        self._project, self._configured, self._choice = project, configured_path, choice
        self.path = project.path(configured_path)
        self.files = output_files(self.path)

    def _read(self) -> dict[str, Any]:
        """The summary and the parts, by name."""
        contents = read_outputs(self.files, self.path, Path(self._configured), self._choice)
        by_scene = defaultdict(list)
        for number, row in enumerate(contents.rows):
            by_scene[row.scene_id.casefold()].append((number, row))
        parts: dict[str, Any] = defaultdict(list, {_MALFORMED: contents.malformed})
        for scene, part in _parts_of(by_scene).items():
            parts[part] += [[number, *vars(row).values()] for number, row in by_scene[scene]]
        summary = {
            "malformed": fingerprint(contents.malformed),
            "run": contents.run,
            "digests": {scene: fingerprint([row for _, row in rows]) for scene, rows in by_scene.items()},
            "tasks": {scene: sorted({row.task for _, row in rows}) for scene, rows in by_scene.items()},
        }
        for name, part in parts.items():
            keep(self._project.cache_dir, self._cache_name(name), fingerprint(summary), part)
        return {**parts, _SUMMARY: summary}

    def _cache_name(self, part: str) -> tuple[str, ...]:
        return "outputs", self._configured, repr(self._choice), part

    def _part(self, name: str) -> list[Any]:
        with contextlib.suppress(LookupError):
            return list(recall(self._project.cache_dir, self._cache_name(name), self._identity))
        read = self._read()
        if fingerprint(read[_SUMMARY]) != self._identity:
            raise InputError(self.path, "changed while it was being read", "Run again.")
        return list(read[name])

    @cached_property
    def _summary(self) -> dict[str, Any]:
        files = [*self.files, *filter(None, map(_prompts_beside, self.files))]
        signature = [_READER_VERSION, [(str(file), stamp(file)) for file in files]]
        name = "models", *self._cache_name(_SUMMARY)
        return dict(kept(self._project.cache_dir, name, signature, lambda: self._read()[_SUMMARY]))

    @cached_property
    def _identity(self) -> str:
        return fingerprint(self._summary)

    @property
    def malformed(self) -> list[tuple[str, str]]:
        """The place of each unusable line, and what is wrong with it."""
        return [(place, why) for place, why in self._part(_MALFORMED)]

    @property
    def scene_names(self) -> list[str]:
        return sorted(self._summary["digests"])

    @property
    def malformed_digest(self) -> str:
        return str(self._summary["malformed"])

    @property
    def run(self) -> dict[str, str]:
        """The settings that a benchmark's own results files state, such as `max_new_tokens`."""
        return dict(self._summary["run"])

    def names_of(self, source: str, scene_ids: Iterable[str]) -> list[str]:
        """What the outputs call those of these scenes that they have a row for."""
        names = {name.casefold() for name in asking_for(self._project, source).stored_scenes(scene_ids)}
        return sorted(names & self._summary["digests"].keys())

    def digest(self, names: Iterable[str]) -> str:
        """Hash the rows of these scenes."""
        return fingerprint([self._summary["digests"][name] for name in names])

    def tasks(self, names: Iterable[str]) -> set[Task]:
        """The kinds of task that these scenes have a row for."""
        return {task for name in names for task in self._summary["tasks"][name]}

    def rows(self, names: Iterable[str]) -> list[StoredRow]:
        """The rows of these scenes in the order of the files, which decides among duplicates."""
        wanted, parts = set(names), _parts_of(self._summary["digests"])
        numbered = sorted(row for name in {parts[scene] for scene in wanted} for row in self._part(name))
        return [row for _, *values in numbered if (row := StoredRow(*values)).scene_id.casefold() in wanted]


@service
def stored_outputs(project: Project, entry: OutputsEntry) -> StoredOutputs:
    """An entry's stored outputs."""
    choice = Choice(entry.column, entry.where)
    return StoredOutputs(project, entry.path, choice)


def _files_under(folder: Path) -> Iterator[Path]:
    return walk(folder, _MAX_DEPTH, is_no_image_folder)


def _prompts_beside(file: Path) -> Path | None:
    name = _PROMPT_FILES.get(file.name.lower())
    return file.with_name(name) if name and exists(file.with_name(name)) else None


def _is_output_file(file: Path) -> bool:
    return file.name.lower() in _PROMPT_FILES


def _run_folder(file: Path) -> Path:
    """In `<run>/causal_<dataset>/<scene>/<sample>/<file>`, and wherever a folder is named like a run."""
    for folder in file.parents:
        if folder.name.startswith("causal_"):
            return folder.parent
        if RUN_NAME.fullmatch(folder.name):
            return folder
    return Path()


def _note_run(table: OutputsFile, contents: OutputRows) -> None:
    """Take in what a results file says of its run."""
    for key, value in table.results.run.items() if table.results else ():
        if contents.run.setdefault(key, value) != value:
            problem = f"has another `{key}` than the results file before it"
            raise InputError(table.path, problem, "Give each run a model entry of its own.")


def _ids_from_folders(file: Path) -> dict[str, str]:
    if not is_sample_folder(file.parent):
        return {}
    return {"scene_id": file.parent.parent.name, "sample_id": file.parent.name}


def _as_asked(values: dict[str, Any], prompts: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """What the one stored prompt that belongs to a row adds to it."""
    found = [
        asked
        for asked in prompts.get(cell(values, "question_id"), [])
        if all(
            cell(asked, n) == cell(values, n) for n in ("scene_id", "sample_id") if n in asked and n in values
        )
    ]
    if len(found) > 1:
        found = [asked for asked in found if prompt_id_of(asked) == prompt_id_of(values)]
    return {name: found[0][name] for name in _FROM_PROMPTS if name in found[0]} if len(found) == 1 else {}


def _parts_of(scenes: Iterable[str]) -> dict[str, str]:
    """Blocks are filled in this order too, so most need one part or two."""
    return {scene: f"part {number // _PART_SCENES}" for number, scene in enumerate(sorted(scenes))}
