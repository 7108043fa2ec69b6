"""Where a nuScenes download keeps what."""

from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import as_on_disk, exists, listing
from drivebench_pipeline.sources.base import Place

TABLES = (
    "attribute", "calibrated_sensor", "category", "ego_pose", "instance", "log", "sample",
    "sample_annotation", "sample_data", "scene", "sensor",
)  # fmt: skip
VERSION_PREFIX = "v1.0-"
PREFERRED_VERSIONS = ("v1.0-trainval", "v1.0-mini")


@dataclass(frozen=True)
class Layout:
    tables: Path
    """The version folder."""

    @property
    def root(self) -> Path:
        return self.tables.parent

    @property
    def custom_splits(self) -> Path:
        return self.table("splits")

    def table(self, name: str) -> Path:
        return as_on_disk(self.tables / f"{name}.json")

    def vector_maps(self) -> list[Path]:
        return _files(self.root / "maps" / "expansion", ".json")

    def raster_maps(self) -> list[Path]:
        return _files(self.root / "maps", ".png")

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _files(folder: Path, suffix: str) -> list[Path]:
    names = listing(folder) if exists(folder := as_on_disk(folder)) and folder.is_dir() else {}
    return [
        folder / name for name, is_folder in names.items() if name.lower().endswith(suffix) and not is_folder
    ]


def version_folders(path: Path) -> list[Path]:
    """The `v1.0-*` folders in a path, or the path itself if it holds tables."""
    if not path.is_dir():
        return []
    names = listing(path, _is_version)
    inside = [path / name for name, is_folder in names.items() if is_folder and _is_version(name)]
    is_one = sum(Layout(path).table(name).is_file() for name in TABLES) > len(TABLES) / 2
    return inside or ([path.resolve() if path.name == ".." else path] if is_one else [])


def _is_version(name: str) -> bool:
    return name.lower().startswith(VERSION_PREFIX)


def find_layout(path: Path, version: str | None, place: Place) -> Layout:
    folders = {folder.name.lower(): folder for folder in version_folders(path)}
    if not folders:
        remedy = "Give the folder that holds `v1.0-trainval` or `v1.0-mini`, beside `samples`."
        raise InputError(place("path"), f"{path} holds no nuScenes tables", remedy)
    wanted = (version.lower(), VERSION_PREFIX + version.lower()) if version else PREFERRED_VERSIONS
    if name := next((name for name in wanted if name in folders), None):
        return Layout(folders[name])
    if version:
        raise InputError(place("version"), f"{path} has no version {version!r}", suggest(version, folders))
    if len(folders) > 1:
        remedy = f"Set `version` to one of: {', '.join(folders)}."
        raise InputError(place("path"), f"{path} holds several versions", remedy)
    return Layout(*folders.values())
