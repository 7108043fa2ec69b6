"""An `outputs` entry's rows by scene, with a summary that is cheap enough for every command."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from drivebench_pipeline.config.local import OutputsEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Task
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.models.caches import cached
from drivebench_pipeline.models.outputs.reading import output_files, prompts_beside, read_outputs
from drivebench_pipeline.models.outputs.rows import StoredRow, decision_name
from drivebench_pipeline.models.outputs.tables import Choice
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import keep, recall
from drivebench_pipeline.sources.catalog import colt_split
from drivebench_pipeline.sources.colt.layout import SPLITS

READER_VERSION = 3
"""Raise it when the same files would give other rows."""
_SUMMARY, _MALFORMED = "summary", "malformed"
_PART_SCENES = 50


def spellings(scene_id: str) -> set[str]:
    """How outputs may name a scene: by its id or by that without the dataset, in any letter case."""
    return {scene_id.casefold(), scene_id.partition("-")[2].casefold()}


class StoredOutputs:
    """The files are read when their stamps changed. Their rows are then kept in the cache, in parts of a few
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
        files = [*self.files, *filter(None, map(prompts_beside, self.files))]
        signature = [READER_VERSION, [(str(file), stamp(file)) for file in files]]
        name = self._cache_name(_SUMMARY)
        return dict(cached(self._project, name, signature, lambda: self._read()[_SUMMARY]))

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
        """What CoLT-Drive's results files say of `model`, `adapter`, `prompt` and `max_new_tokens`."""
        return dict(self._summary["run"])

    def names_of(self, source: str, scene_ids: Iterable[str]) -> list[str]:
        """What the outputs call those of these scenes that they have a row for. Decisions go by sample."""
        if colt := colt_split(self._project, source):
            splits = (None, colt.split) if colt.split else (None, *SPLITS)
            samples = (sample_id for scene_id in scene_ids for sample_id in colt.samples_of(scene_id))
            names = {decision_name(split, sample_id).casefold() for sample_id in samples for split in splits}
        else:
            names = {name for scene_id in scene_ids for name in spellings(scene_id)}
        return sorted(names & self._summary["digests"].keys())

    def digest(self, names: Iterable[str]) -> str:
        return fingerprint([self._summary["digests"][name] for name in names])

    def tasks(self, names: Iterable[str]) -> set[Task]:
        return {task for name in names for task in self._summary["tasks"][name]}

    def rows(self, names: Iterable[str]) -> list[StoredRow]:
        """In the order of the files, which decides among duplicates."""
        wanted, parts = set(names), _parts_of(self._summary["digests"])
        numbered = sorted(row for name in {parts[scene] for scene in wanted} for row in self._part(name))
        return [row for _, *values in numbered if (row := StoredRow(*values)).scene_id.casefold() in wanted]


def _parts_of(scenes: Iterable[str]) -> dict[str, str]:
    """Blocks are filled in this order too, so most need one part or two."""
    return {scene: f"part {number // _PART_SCENES}" for number, scene in enumerate(sorted(scenes))}


def stored_outputs(project: Project, entry: OutputsEntry) -> StoredOutputs:
    choice = Choice(entry.column, entry.where)
    return project.once(
        ("outputs", entry.path, repr(choice)), lambda: StoredOutputs(project, entry.path, choice)
    )
