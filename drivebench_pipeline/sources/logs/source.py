"""The base of every source of raw logs, and the moments that a release has already.

Taking a signature must load no reader, since every command takes one.
"""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import as_on_disk
from drivebench_pipeline.reporting.progress import counting
from drivebench_pipeline.sources.base import Place, Scene, Source, SourceContext
from drivebench_pipeline.sources.classes import classified
from drivebench_pipeline.sources.logs import LogEntry
from drivebench_pipeline.storage.cache import kept

if TYPE_CHECKING:
    from drivebench_pipeline.sources.logs.drive import Drive

SAME_MOMENT_NS = 250_000_000
"""Half the time between keyframes."""

Names = Mapping[str, str | None]
"""By scene id, the name of its log, where a scene is a whole log."""
DriveReader = Callable[[str], "Drive"]

Logs = Mapping[str, Path]
"""By the log's name."""
Splits = Mapping[str, Logs]
"""By the split's name, which is empty where the folders give none."""


class Moment(NamedTuple):
    """A sample's place in its log. A release may state any part of it."""

    scene_id: str
    sample_id: str
    log_id: str | None
    timestamp_ns: int | None
    frame_token: str | None
    frame_index: int | None

    def is_at(self, new: "Moment") -> bool:
        """By the best evidence that the release gives: it may have numbered its samples in another way."""
        if self.log_id and new.log_id and self.log_id != new.log_id:
            return False
        if self.frame_token and self.frame_token == new.frame_token:
            return True
        if self.timestamp_ns is not None and new.timestamp_ns is not None:
            return abs(self.timestamp_ns - new.timestamp_ns) < SAME_MOMENT_NS
        if self.scene_id != new.scene_id or self.frame_token:
            return False
        return (
            self.sample_id == new.sample_id
            if self.frame_index is None
            else self.frame_index == new.frame_index
        )


def unreleased_id(new: Moment, released: Iterable[Moment]) -> str | None:
    """A new sample's id, or None if its moment is released. It gains `_0` if the release has that id."""
    taken = set()
    for moment in released:
        if moment.is_at(new):
            return None
        if moment.scene_id == new.scene_id:
            taken.add(moment.sample_id.lower())
    sample_id = new.sample_id
    while sample_id.lower() in taken:
        sample_id += "_0"
    return sample_id


class BrokenLogError(Exception):
    """One scene cannot be trusted, and the others go on. It is stored, so it names no absolute path."""


class LogSource(Source):
    """A source of raw logs. A subclass finds and reads drives, and this class makes samples of them."""

    def __init__(self, entry: LogEntry, context: SourceContext) -> None:
        self._entry, self._context = entry, context
        self._released = _ReleasedMoments(context.extended, context.cache_dir)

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

    def _image_folder(self) -> Path:
        """Where the paths of camera frames start."""
        return self._context.path

    def _categories(self, scene_ids: Iterable[str]) -> set[str]:
        """The categories in these scenes, if known without reading them. Unknown ones are then refused all at
        once, before any row is touched.
        """
        return set()

    def image_path(self, image: ImageRef) -> Path:
        return as_on_disk(self._image_folder() / image.path)

    @cached_property
    def _chosen(self) -> Names:
        entry, names = self._entry, self._names()
        chosen = [
            scene_id
            for scene_id in sorted(names)
            if not entry.scenes or not _aliases(scene_id, names[scene_id]).isdisjoint(entry.scenes)
        ]
        return {scene_id: names[scene_id] for scene_id in chosen[: entry.first]}

    def _released_in(self, scene_id: str) -> list[Moment]:
        return self._released.of(scene_id, self._chosen[scene_id])

    def signature(self) -> object:
        return self._stamps(), self._released.signature()

    def scan(self) -> dict[str, str]:
        entry = self._entry
        options = (entry.step, entry.samples_per_scene, entry.filters, *filter(None, [entry.classes]))
        classified(self._categories(self._chosen), entry.classes, self._context.place)
        return {
            scene_id: fingerprint(options, self._content(scene_id), [*map(list, self._released_in(scene_id))])
            for scene_id in counting("Reading the scenes", self._chosen)
        }

    def drive(self, scene_id: str) -> "Drive":
        """One whole log, or `BrokenLogError`."""
        return self._with_classes(self._reader([scene_id])(scene_id))

    def _with_classes(self, drive: "Drive") -> "Drive":
        categories = drive.boxes.categories
        names = classified(categories, self._entry.classes, self._context.place)
        return replace(drive, boxes=replace(drive.boxes, categories=[names[name] for name in categories]))

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        from drivebench_pipeline.sources.logs.sampling import sampled

        if not set(scene_ids) <= self._chosen.keys():
            raise InputError(self._context.place("path"), "changed while it was being read", "Run again.")
        drive_of = self._reader(scene_ids)
        for scene_id in scene_ids:
            try:
                drive = self._with_classes(drive_of(scene_id))
                yield sampled(drive, self._entry, self._released_in(scene_id))
            except BrokenLogError as error:
                yield Scene(scene_id, problems=[Problem(item=scene_id, severity="error", message=str(error))])


def check_scenes(entry: LogEntry, place: Place, splits: Collection[Names]) -> None:
    """Refuse a mistyped name under `scenes`, which would quietly shrink the benchmark."""
    known = {alias for names in splits for scene in names.items() for alias in _aliases(*scene)}
    for name in entry.scenes or []:
        if name not in known:
            raise InputError(place("scenes"), f"unknown scene {name!r}", suggest(name, known))


class FolderSource(LogSource):
    """One split of a dataset that keeps each log in a file or folder of its own."""

    dataset: str
    """The entry's `kind`, with which each scene id begins."""
    id_length: int
    """How much of a log's name CausalDriveBench keeps in a scene id."""

    def __init__(self, entry: LogEntry, context: SourceContext, split: str, logs: Logs) -> None:
        super().__init__(entry, context)
        self._split, self._logs = split or None, logs

    @cached_property
    def _scene_ids(self) -> dict[str, str]:
        return _scene_ids(self.dataset, self.id_length, self._logs, self._released)

    def _names(self) -> Names:
        return self._scene_ids

    def _log(self, scene_id: str) -> Path:
        return self._logs[self._scene_ids[scene_id]]

    @classmethod
    def of_splits(
        cls, entry: LogEntry, context: SourceContext, splits: Splits, **options: Any
    ) -> dict[str, Source]:
        """A source for each split, by the suffix that it adds to the entry's name. A lone one adds none."""
        if splits and (wanted := entry.split):
            if wanted not in splits:
                remedy = suggest(wanted, filter(None, splits))
                raise InputError(context.place("split"), f"there is no split {wanted!r}", remedy)
            splits = {wanted: splits[wanted]}
        sources = {split: cls(entry, context, split, logs, **options) for split, logs in splits.items()}
        if splits and entry.scenes:
            check_scenes(entry, context.place, [source._names() for source in sources.values()])
            sources = {split: source for split, source in sources.items() if source._chosen}
        return {split if len(splits) > 1 else "": source for split, source in sources.items()}


class _ReleasedMoments:
    """The moments that the releases have which an entry `extends`."""

    def __init__(self, releases: Sequence[Source], cache_dir: Path) -> None:
        self._releases, self._cache_dir = releases, cache_dir

    def signature(self) -> object:
        return [(release.version, release.signature()) for release in self._releases]

    @cached_property
    def _moments(self) -> dict[str, list[Moment]]:
        """Under their scene's id, and under their log's."""
        found = defaultdict(list)
        for release in self._releases:
            signature = (release.version, release.signature())
            for values in kept(
                self._cache_dir, ("released", signature), signature, partial(_listed, release)
            ):
                moment = Moment(*values)
                for key in {moment.scene_id, moment.log_id or moment.scene_id}:
                    found[key].append(moment)
        return dict(found)

    def of(self, scene_id: str, log_id: str | None = None) -> list[Moment]:
        """The released samples of a scene, and of its log under whatever scene id."""
        return list(dict.fromkeys(self._moments.get(scene_id, []) + self._moments.get(log_id or "", [])))


def _listed(release: Source) -> list[list[Any]]:
    records = (sample.record for scene in release.read(list(release.scan())) for sample in scene.samples)
    return [[getattr(record, name) for name in Moment._fields] for record in records]


def _aliases(scene_id: str, log_name: str | None) -> set[str]:
    return {scene_id, scene_id.partition("-")[2], log_name or scene_id}


def _scene_ids(
    dataset: str, length: int, logs: Collection[str], released: _ReleasedMoments
) -> dict[str, str]:
    """Scene id to log name. A log keeps its whole name wherever the cut one could mean another log."""
    sharing = Counter(log[:length] for log in logs)
    named = {}
    for log in logs:
        cut, whole = f"{dataset}-{log[:length]}", f"{dataset}-{log}"
        owners = {moment.log_id for moment in released.of(cut) if moment.log_id}
        is_clear = owners == {log} if owners else sharing[log[:length]] == 1
        is_released_whole = bool(released.of(whole))
        named[cut if is_clear and not is_released_whole else whole] = log
    return named
