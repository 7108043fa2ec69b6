"""Find the tables of a nuScenes download, and open it as a source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import as_on_disk, exists, listing, stamp
from drivebench_pipeline.sources.base import Scene, SourceContext
from drivebench_pipeline.sources.logs.source import DriveReader, LogSource, Names, check_scenes
from drivebench_pipeline.sources.nuscenes import NuscenesEntry

if TYPE_CHECKING:
    from drivebench_pipeline.sources.nuscenes.drives import NuscenesScenes

TABLES = (
    "attribute", "calibrated_sensor", "category", "ego_pose", "instance", "log", "sample",
    "sample_annotation", "sample_data", "scene", "sensor",
)  # fmt: skip
VERSION_PREFIX = "v1.0-"
PREFERRED_VERSIONS = ("v1.0-trainval", "v1.0-mini")


@dataclass(frozen=True)
class NuscenesLayout:
    """Where a download keeps its tables and maps."""

    tables: Path
    """The version folder."""

    @property
    def root(self) -> Path:
        return self.tables.parent

    @property
    def custom_splits(self) -> Path:
        return self.table("splits")

    def table(self, name: str) -> Path:
        """A table's file, as it is spelt on disk."""
        return as_on_disk(self.tables / f"{name}.json")

    def vector_maps(self) -> list[Path]:
        """The files of the map expansion."""
        return _files(self.root / "maps" / "expansion", ".json")

    def raster_maps(self) -> list[Path]:
        """The pictures in `maps`."""
        return _files(self.root / "maps", ".png")

    def relative(self, path: Path) -> str:
        """A path from the data root, as it is stored."""
        return path.relative_to(self.root).as_posix()


def version_folders(path: Path) -> list[Path]:
    """The `v1.0-*` folders in a path, or the path itself if it holds tables."""
    if not path.is_dir():
        return []
    names = listing(path, _is_version)
    inside = [path / name for name, is_folder in names.items() if is_folder and _is_version(name)]
    is_one = sum(NuscenesLayout(path).table(name).is_file() for name in TABLES) > len(TABLES) / 2
    return inside or ([path.resolve() if path.name == ".." else path] if is_one else [])


class NuscenesSource(LogSource):
    """One version of nuScenes as a source."""

    version = 2

    def __init__(self, entry: NuscenesEntry, context: SourceContext) -> None:
        super().__init__(entry, context)
        self._layout = _find_layout(entry, context)
        self._first_stamps: object = None

    @cached_property
    def _scenes(self) -> "NuscenesScenes":
        from drivebench_pipeline.sources.nuscenes.drives import NuscenesScenes

        return NuscenesScenes(self._layout, self._entry, self._context)

    def _names(self) -> Names:
        names = dict.fromkeys(self._scenes.scene_ids())
        check_scenes(self._entry, self._context.place, [names])
        return names

    def _stamps(self) -> object:
        layout = self._layout
        tables = [*map(layout.table, (*TABLES, "map")), layout.custom_splits]
        paths = tables + layout.vector_maps() + layout.raster_maps()
        stamps = {layout.relative(path): stamp(path) for path in paths if exists(path)}
        self._first_stamps = self._first_stamps or stamps
        return stamps

    def _check_unchanged(self) -> None:
        """Else rows of the new files would be stored under a hash of the old ones."""
        if self._stamps() != self._first_stamps:
            raise InputError(self._layout.root, "changed while it was being read", "Run again.")

    def scan(self) -> dict[str, str]:
        self._check_unchanged()
        hashes = super().scan()
        self._check_unchanged()
        return hashes

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        self._check_unchanged()
        yield from super().read(scene_ids)
        self._check_unchanged()

    def _content(self, scene_id: str) -> object:
        return self._scenes.content(scene_id)

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        return self._scenes.drive

    def _categories(self, scene_ids: Iterable[str]) -> set[str]:
        return self._scenes.categories(scene_ids)

    def _image_folder(self) -> Path:
        return self._layout.root


def _files(folder: Path, suffix: str) -> list[Path]:
    names = listing(folder) if exists(folder := as_on_disk(folder)) and folder.is_dir() else {}
    return [
        folder / name for name, is_folder in names.items() if name.lower().endswith(suffix) and not is_folder
    ]


def _is_version(name: str) -> bool:
    return name.lower().startswith(VERSION_PREFIX)


def _find_layout(entry: NuscenesEntry, context: SourceContext) -> NuscenesLayout:
    path, version, place = context.path, entry.version, context.place
    folders = {folder.name.lower(): folder for folder in version_folders(path)}
    if not folders:
        raise entry.wrong_path(context)
    wanted = (version.lower(), VERSION_PREFIX + version.lower()) if version else PREFERRED_VERSIONS
    if name := next((name for name in wanted if name in folders), None):
        return NuscenesLayout(folders[name])
    if version:
        raise InputError(place("version"), f"{path} has no version {version!r}", suggest(version, folders))
    if len(folders) > 1:
        remedy = f"Set `version` to one of: {', '.join(folders)}."
        raise InputError(place("path"), f"{path} holds several versions", remedy)
    return NuscenesLayout(*folders.values())
