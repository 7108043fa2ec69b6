"""The scenes of one nuScenes download, under one entry's options."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.sources.logs.drive import Drive
from drivebench_pipeline.sources.logs.source import BrokenLogError, Opening
from drivebench_pipeline.sources.nuscenes.cache import TableCache
from drivebench_pipeline.sources.nuscenes.drives import SceneReader
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout
from drivebench_pipeline.sources.nuscenes.maps import Maps
from drivebench_pipeline.sources.nuscenes.rows import BrokenSceneError, SceneRow
from drivebench_pipeline.sources.nuscenes.splits import custom_splits, official_splits, split_of

DATASET = "nuscenes"


class Scenes:
    def __init__(self, layout: Layout, opening: Opening) -> None:
        self._layout, self._entry, self._place = layout, opening.entry, opening.place
        self._cache = TableCache(layout, opening.cache_dir, opening.entry.path)
        self._maps = Maps(layout, opening.cache_dir, opening.entry.path)

    @cached_property
    def _rows(self) -> dict[str, list[SceneRow]]:
        """By scene id. More than one row means that scenes share a name."""
        wanted, rows = self._wanted_names(), defaultdict(list)
        for row in sorted(self._cache.scenes(), key=str):
            if wanted is None or row.name in wanted:
                rows[f"{DATASET}-{row.name or row.token or 'unnamed'}"].append(row)
        if not rows:
            problem = f"{self._layout.tables} holds no scene of the split {self._entry.split!r}"
            raise InputError(self._place("split"), problem, "Choose another `split` or `version`.")
        return dict(rows)

    def _wanted_names(self) -> frozenset[str] | None:
        split = self._entry.split
        if split is None or split in official_splits():
            return official_splits().get(split or "")
        custom = custom_splits(self._layout.custom_splits)
        if split not in custom:
            remedy = suggest(split, official_splits() | custom)
            raise InputError(self._place("split"), f"unknown split {split!r}", remedy)
        return custom[split]

    def scene_ids(self) -> list[str]:
        return list(self._rows)

    @cached_property
    def _table_files(self) -> list[str]:
        return [self._layout.relative(self._layout.table(name)) for name in TABLES]

    def _raw_files(self, row: SceneRow) -> list[str]:
        path = self._maps.file(row)
        return self._table_files + ([self._layout.relative(path)] if path else [])

    def categories(self, scene_ids: Iterable[str]) -> set[str]:
        """Those that these scenes' annotations have."""
        parts = (self._cache.parts(row.token or "") for scene_id in scene_ids for row in self._rows[scene_id])
        columns = (part["annotations"].column("category") for part in parts if "annotations" in part)
        return {name for column in columns for name in column.unique().to_pylist() if name}

    def content(self, scene_id: str) -> object:
        return [
            (*row, _split(row), self._maps.digest(row), self._raw_files(row)) for row in self._rows[scene_id]
        ]

    def drive(self, scene_id: str) -> Drive:
        try:
            return self._drive(scene_id, _only(self._rows[scene_id]))
        except BrokenSceneError as error:
            raise BrokenLogError(f"{self._layout.tables.name}/{error}") from None

    def _drive(self, scene_id: str, row: SceneRow) -> Drive:
        reader = SceneReader(row, self._cache.parts(row.token or ""))
        road_map, map_warnings = self._maps.around(row, reader.keyframes)
        return Drive(
            scene_id=scene_id,
            dataset=DATASET,
            synthetic=row.synthetic,
            log_id=row.logfile,
            location=row.location,
            split=_split(row),
            raw_files=self._raw_files(row),
            keyframes=reader.keyframes,
            boxes=reader.boxes,
            map=road_map,
            warnings=reader.warnings + map_warnings,
        )


def _split(row: SceneRow) -> str | None:
    return None if row.synthetic else split_of(row.name)


def _only(rows: list[SceneRow]) -> SceneRow:
    row = rows[0]
    if len(rows) > 1:
        raise BrokenSceneError("scene", row.token, f"row {rows[1].token} is also named {row.name!r}")
    if not row.token or not row.name:
        raise BrokenSceneError("scene", row.token or row.name, "it lacks its token or its name")
    if row.log_token is None:
        raise BrokenSceneError("scene", row.token, "its log_token is not in log.json")
    return row
