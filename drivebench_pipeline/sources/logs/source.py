"""What every source of raw logs does. Taking a signature loads no reader."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.config.sources import LogEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.sources.base import Place, Scene, Source
from drivebench_pipeline.sources.categories import classified
from drivebench_pipeline.sources.logs.extending import Moment, Released

if TYPE_CHECKING:
    from drivebench_pipeline.sources.logs.drive import Drive

Names = Mapping[str, str | None]
"""By scene id, the name of its log, where a scene is a whole log."""
DriveReader = Callable[[str], "Drive"]


class BrokenLogError(Exception):
    """One scene cannot be trusted, and the others go on. It is stored, so it names no absolute path."""


@dataclass(frozen=True)
class Opening:
    """What a reader gets of the project."""

    entry: LogEntry
    place: Place
    cache_dir: Path
    released: Released


class LogSource(Source):
    def __init__(self, opening: Opening) -> None:
        self._opening = opening

    @abstractmethod
    def _names(self) -> Names:
        """Every scene of the split."""

    @abstractmethod
    def _stamps(self) -> object:
        """The metadata of the files that are read."""

    @abstractmethod
    def _content(self, scene_id: str) -> object:
        """Whatever the scene's drive is made from, or a hash of it."""

    @abstractmethod
    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        """Reads any of these scenes, or raises `BrokenLogError`."""

    @cached_property
    def _chosen(self) -> Names:
        entry, names = self._opening.entry, self._names()
        chosen = [
            scene_id
            for scene_id in sorted(names)
            if not entry.scenes or not _aliases(scene_id, names[scene_id]).isdisjoint(entry.scenes)
        ]
        return {scene_id: names[scene_id] for scene_id in chosen[: entry.first]}

    def _released(self, scene_id: str) -> list[Moment]:
        return self._opening.released.of(scene_id, self._chosen[scene_id])

    def signature(self) -> object:
        return self._stamps(), self._opening.released.signature()

    def scan(self) -> dict[str, str]:
        entry = self._opening.entry
        options = (entry.step, entry.samples_per_scene, entry.filters, *filter(None, [entry.classes]))
        return {
            scene_id: fingerprint(options, self._content(scene_id), [*map(list, self._released(scene_id))])
            for scene_id in self._chosen
        }

    def drive(self, scene_id: str) -> "Drive":
        """One whole log, or `BrokenLogError`."""
        return self._with_classes(self._reader([scene_id])(scene_id))

    def _with_classes(self, drive: "Drive") -> "Drive":
        categories = drive.boxes.categories
        names = classified(categories, self._opening.entry.classes, self._opening.place)
        return replace(drive, boxes=replace(drive.boxes, categories=[names[name] for name in categories]))

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        from drivebench_pipeline.sources.logs.sampling import sampled

        if not set(scene_ids) <= self._chosen.keys():
            raise InputError(self._opening.place("path"), "changed while it was being read", "Run again.")
        drive_of = self._reader(scene_ids)
        for scene_id in scene_ids:
            try:
                drive = self._with_classes(drive_of(scene_id))
                yield sampled(drive, self._opening.entry, self._released(scene_id))
            except BrokenLogError as error:
                yield Scene(scene_id, problems=[Problem(item=scene_id, severity="error", message=str(error))])


def _aliases(scene_id: str, log_name: str | None) -> set[str]:
    return {scene_id, scene_id.partition("-")[2], log_name or scene_id}


def check_scenes(opening: Opening, splits: Collection[Names]) -> None:
    """A mistyped name under `scenes` must not quietly shrink the benchmark."""
    known = {alias for names in splits for scene in names.items() for alias in _aliases(*scene)}
    for name in opening.entry.scenes or []:
        if name not in known:
            raise InputError(opening.place("scenes"), f"unknown scene {name!r}", suggest(name, known))
