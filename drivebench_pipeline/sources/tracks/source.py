"""Find a fleet's tables, check their rows, and file them by scene."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import CameraName, LineLayer, MapLayer, SignalState
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import entries, stamp
from drivebench_pipeline.files.tables import OTHER_WORKBOOKS, TABLE_SUFFIXES, number, read_table
from drivebench_pipeline.files.text import MAX_TEXT_BYTES
from drivebench_pipeline.sources.base import inner_path
from drivebench_pipeline.sources.logs.source import (
    BrokenLogError,
    DriveReader,
    LogSource,
    Names,
    check_scenes,
)
from drivebench_pipeline.storage.cache import keep, kept

DATASET = "tracks"
Values = dict[str, Any]
"""A row's filled cells under our column names, as text or numbers."""


@dataclass(frozen=True)
class _Table:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    key: tuple[str, ...]
    """The columns that tell a scene's rows apart, and give their order."""


_POSE = ("x_m", "y_m", "yaw_rad")
_TILT = ("pitch_rad", "roll_rad")
_LENS = ("fx_px", "fy_px", "cx_px", "cy_px", "width_px", "height_px")
_TABLES = {
    "ego": _Table(
        ("scene", "time_s", *_POSE), ("z_m", *_TILT, "log", "location", "split", "synthetic"), ("time_s",)
    ),
    "boxes": _Table(
        ("scene", "time_s", *_POSE, "track_id", "class", "length_m", "width_m"),
        ("z_m", "height_m", "visibility"),
        ("track_id", "time_s"),
    ),
    "frames": _Table(("scene", "time_s", "camera", "path"), (), ("camera", "time_s")),
    "cameras": _Table(("camera", *_POSE, "z_m", *_LENS), ("scene", *_TILT, "role"), ("camera",)),
    "lanes": _Table(("lane_id", "x_m", "y_m"), ("scene", "layer", "point"), ("layer", "lane_id", "point")),
    "signals": _Table(
        ("scene", "time_s", "signal_id", "state", "x_m", "y_m"),
        ("yaw_rad", "to_x_m", "to_y_m"),
        ("signal_id", "time_s"),
    ),
}
_TEXT_COLUMNS = {"scene", "log", "location", "split", "track_id", "class", "camera", "lane_id", "signal_id"}
_WORDS = {
    "role": get_args(CameraName),
    "layer": (*get_args(LineLayer), *get_args(MapLayer)),
    "state": (*get_args(SignalState), "yellow"),
}
_RANGES = {"time_s": (-9e9, 9e9), "visibility": (0, 1)} | dict.fromkeys(
    ("fx_px", "fy_px", "width_px", "height_px"), (16, 100_000)
)
_USUAL_RANGE = (-5e7, 5e7)
_NO_NUMBER = {"nan", "na", "n/a", "null", "none"}
_SUFFIXES = {*TABLE_SUFFIXES, *OTHER_WORKBOOKS} - {".txt"}
_EVERY_SCENE = ""


@dataclass
class SceneRows:
    """One scene's checked rows, in an order that does not depend on the files'."""

    tables: dict[str, list[Values]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    """By table, the files that hold those rows, relative to the source."""
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def holds_tracks(path: Path) -> bool:
    """Whether a folder has the two tables that are required."""
    return bool(_files_of(path, "ego") and _files_of(path, "boxes"))


class TracksSource(LogSource):
    """A folder of tables. They are parsed once for each version of the files, and cached by scene."""

    version = 2

    def _names(self) -> Names:
        wanted, splits = self._entry.split, {scene: about["split"] for scene, about in self._index.items()}
        if wanted and wanted not in splits.values():
            remedy = suggest(wanted, set(filter(None, splits.values())))
            raise InputError(
                self._context.place("split"), f"no row of `ego` has the split {wanted!r}", remedy
            )
        names = {s: about["log"] for s, about in self._index.items() if wanted in (None, about["split"])}
        check_scenes(self._entry, self._context.place, [names])
        return names

    def _stamps(self) -> object:
        return [(str(file), stamp(file)) for files in self._files.values() for file in files]

    def _categories(self, scene_ids: Iterable[str]) -> set[str]:
        return {name for scene_id in scene_ids for name in self._index[scene_id]["classes"]}

    def _content(self, scene_id: str) -> object:
        return self._index[scene_id]["digest"]

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        from drivebench_pipeline.sources.tracks.drives import read_drive

        return lambda scene_id: read_drive(scene_id, self._rows(scene_id))

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        return {name: _files_of(self._context.path, name) for name in _TABLES}

    @cached_property
    def _signature(self) -> object:
        return self.version, self._stamps()

    def _cache_name(self, *scene_id: str) -> tuple[str, ...]:
        return DATASET, self._entry.path, *scene_id

    @cached_property
    def _index(self) -> dict[str, Values]:
        """By scene id, what a scan needs to know."""

        def make() -> dict[str, Values]:
            index = {}
            for scene_id, rows in _read_scenes(self._context.path, self._files).items():
                keep(self._context.cache_dir, self._cache_name(scene_id), self._signature, vars(rows))
                first = next(iter(rows.tables["ego"]), {})
                classes = sorted({box["class"] for box in rows.tables["boxes"]})
                about = {"log": first.get("log"), "split": first.get("split"), "classes": classes}
                index[scene_id] = about | {"digest": fingerprint(rows)}
            return index

        return kept(self._context.cache_dir, self._cache_name(), self._signature, make)

    @cached_property
    def _parsed_again(self) -> dict[str, SceneRows]:
        """For a cache that is damaged or cannot be written."""
        return _read_scenes(self._context.path, self._files)

    def _rows(self, scene_id: str) -> SceneRows:
        cache, name = self._context.cache_dir, self._cache_name(scene_id)
        rows = SceneRows(**kept(cache, name, self._signature, lambda: vars(self._parsed_again[scene_id])))
        if (self.version, self._stamps()) != self._signature:
            raise InputError(self._context.path, "changed while it was being read", "Run again.")
        if rows.errors:
            more = f" The scene has {len(rows.errors):,} such faults." if len(rows.errors) > 1 else ""
            raise BrokenLogError(rows.errors[0] + more)
        return rows


def _files_of(folder: Path, table: str) -> list[Path]:
    """The file that is named after a table, or else the tables in the subfolder that is."""

    def tables_among(paths: list[Path]) -> list[Path]:
        return [path for path in paths if path.suffix.lower() in _SUFFIXES and not path.is_dir()]

    named = [path for path in entries(folder) if path.stem.lower() == table]
    if len(files := tables_among(named)) > 1:
        problem = f"holds the table `{table}` twice: {files[0].name} and {files[1].name}"
        raise InputError(folder, problem, f"Keep one, or put its parts in a folder called {table}.")
    return files or tables_among([file for path in named if not path.suffix for file in entries(path)])


def _read_scenes(folder: Path, files: dict[str, list[Path]]) -> dict[str, SceneRows]:
    """By scene id. The scenes are those that `ego` or `boxes` names."""
    parts = {name: _read_by_scene(folder, name, found) for name, found in files.items()}
    if not parts["ego"]:
        raise InputError(files["ego"][0], "has no rows", "Give the ego's pose at each moment.")
    scenes = {}
    for scene in sorted(parts["ego"].keys() | parts["boxes"].keys()):
        rows = scenes[f"{DATASET}-{scene}"] = SceneRows()
        for name, by_scene in parts.items():
            part = by_scene.get(scene) or by_scene.get(_EVERY_SCENE) or _Part()
            rows.tables[name] = [part.rows[key][1] for key in sorted(part.rows)]
            rows.files[name] = sorted(part.files)
            rows.errors += part.errors
            if part.sizeless:
                rows.warnings.append(
                    f"{part.sizeless[0]}: the box has no size, so it is left out "
                    f"({len(part.sizeless):,} in this scene)."
                )
            if files[name] and not part.files and name != "signals":
                lack = f"`{name}` has no row for the scene {scene!r}. Check how each table spells it."
                (rows.errors if name == "ego" else rows.warnings).append(lack)
    return scenes


@dataclass
class _Part:
    """What one table holds of one scene."""

    rows: dict[tuple[Any, ...], tuple[str, Values]] = field(default_factory=dict)
    """By the table's key, with their places."""
    files: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    sizeless: list[str] = field(default_factory=list)


def _read_by_scene(folder: Path, name: str, files: list[Path]) -> dict[str, _Part]:
    """A bad row costs its scene. One that belongs to no scene, or to all, is an `InputError`."""
    table, parts = _TABLES[name], defaultdict[str, _Part](_Part)
    columns = dict.fromkeys((*table.required, *table.optional), ())
    for file in files:
        file_name = file.relative_to(folder).as_posix()
        rows = list(read_table(file, columns, table.required, MAX_TEXT_BYTES))
        has_scenes = "scene" in table.required or any("scene" in cells for _, cells in rows)
        for where, cells in rows:
            if not (scene := cells.pop("scene", _EVERY_SCENE)) and has_scenes:
                raise InputError(where, "`scene` is empty", "Name the scene in every row.")
            part, place = parts[scene], file_name + where.removeprefix(str(file))
            part.files.add(file_name)
            try:
                _add_row(part, name, place, cells)
            except InputError as error:
                if scene == _EVERY_SCENE:
                    raise InputError(where, error.problem, error.remedy) from None
                part.errors.append(str(error))
    if _EVERY_SCENE in parts and len(parts) > 1:
        problem = f"names no scene, while other files of `{name}` do"
        raise InputError(folder / min(parts[_EVERY_SCENE].files), problem, "Name the scene in every row.")
    return parts


def _add_row(part: _Part, name: str, place: str, cells: dict[str, str]) -> None:
    """A row that repeats another counts once."""
    table, values = _TABLES[name], dict(_values(place, cells))
    if (
        name == "boxes"
        and min(values.get("length_m", 0), values.get("width_m", 0), values.get("height_m", 1)) <= 0
    ):
        part.sizeless.append(place)
        return
    if empty := [column for column in table.required if column != "scene" and column not in values]:
        raise InputError(place, f"`{empty[0]}` is empty", "Fill it in, or remove the row.")
    if name == "lanes":
        values = {"layer": "centreline", "point": len(part.rows)} | values
    key = tuple(values[column] for column in table.key)
    first_place, first = part.rows.setdefault(key, (place, values))
    if first != values:
        same = " and ".join(f"`{column}`" for column in table.key)
        raise InputError(place, f"has the same {same} as {first_place}, but other values", "Keep one.")


def _values(place: str, cells: dict[str, str]) -> Iterator[tuple[str, Any]]:
    for column, cell in cells.items():
        if column in _TEXT_COLUMNS:
            yield column, cell
        elif column in _WORDS:
            if cell.lower() not in _WORDS[column]:
                raise InputError(place, f"unknown `{column}` {cell[:40]!r}", suggest(cell, _WORDS[column]))
            yield column, cell.lower()
        elif column == "path":
            if not (path := inner_path(cell)):
                remedy = (
                    "Give a path inside the folder of the tables. You may put a link to the images there."
                )
                raise InputError(place, "`path` leads out of the folder", remedy)
            yield column, path
        elif cell.lower() not in _NO_NUMBER:
            least, most = _RANGES.get(column, _USUAL_RANGE)
            if not least <= (value := number(cell)) <= most:
                remedy = (
                    f"Give a plain number from {least:g} to {most:g}, in the unit that the name ends with."
                )
                raise InputError(place, f"`{column}` is {cell[:40]!r}", remedy)
            yield column, value
