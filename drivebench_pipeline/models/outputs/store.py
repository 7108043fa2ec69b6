"""An `outputs` entry's rows by scene, with a summary that is cheap enough for every command."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from drivebench_pipeline.config.local import OutputsEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Task
from drivebench_pipeline.files import stamp
from drivebench_pipeline.models.caches import cached
from drivebench_pipeline.models.outputs.reading import Contents, output_files, prompts_beside, read_outputs
from drivebench_pipeline.models.outputs.rows import StoredRow, decision_name
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import colt_split
from drivebench_pipeline.sources.colt.layout import SPLITS

READER_VERSION = 2
"""Raise it when the same files would give other rows."""


def spellings(scene_id: str) -> set[str]:
    """How outputs may name a scene: by its id or by that without the dataset, in any letter case."""
    return {scene_id.casefold(), scene_id.partition("-")[2].casefold()}


class StoredOutputs:
    """The files are read only when their stamps changed, or when a block needs its rows."""

    def __init__(self, project: Project, configured_path: str) -> None:
        self._project, self._configured = project, configured_path
        self.path = project.path(configured_path)
        self.files = output_files(self.path)

    @cached_property
    def contents(self) -> Contents:
        return read_outputs(self.files, self.path, Path(self._configured))

    @cached_property
    def _by_scene(self) -> dict[str, list[StoredRow]]:
        grouped = defaultdict(list)
        for row in self.contents.rows:
            grouped[row.scene_id.casefold()].append(row)
        return grouped

    @cached_property
    def _summary(self) -> dict[str, Any]:
        def summarise() -> dict[str, Any]:
            return {
                "malformed": fingerprint(self.contents.malformed),
                "run": self.contents.run,
                "digests": {scene: fingerprint(rows) for scene, rows in self._by_scene.items()},
                "tasks": {
                    scene: sorted({row.task for row in rows}) for scene, rows in self._by_scene.items()
                },
            }

        files = [*self.files, *filter(None, map(prompts_beside, self.files))]
        signature = [READER_VERSION, [(str(file), stamp(file)) for file in files]]
        return dict(cached(self._project, ("outputs", self._configured), signature, summarise))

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
        wanted = set(names)
        return [row for row in self.contents.rows if row.scene_id.casefold() in wanted]


def stored_outputs(project: Project, entry: OutputsEntry) -> StoredOutputs:
    return project.once(("outputs", entry.path), lambda: StoredOutputs(project, entry.path))
