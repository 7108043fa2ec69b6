"""The scenes of one nuScenes download, under one entry's options."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.config.sources import NuscenesEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.sources.base import Place, Scene
from drivebench_pipeline.sources.logs.areas import VectorMap
from drivebench_pipeline.sources.logs.drive import Drive
from drivebench_pipeline.sources.logs.sampling import sampled
from drivebench_pipeline.sources.nuscenes.cache import Rows, TableCache
from drivebench_pipeline.sources.nuscenes.drives import SceneReader
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout
from drivebench_pipeline.sources.nuscenes.maps import load_map
from drivebench_pipeline.sources.nuscenes.rows import BrokenSceneError, SceneRow
from drivebench_pipeline.sources.nuscenes.splits import custom_splits, official_splits, split_of

DATASET = "nuscenes"


class Scenes:
    def __init__(self, layout: Layout, entry: NuscenesEntry, cache_dir: Path, place: Place) -> None:
        self._layout, self._entry, self._cache_dir, self._place = layout, entry, cache_dir, place
        self._cache = TableCache(layout, cache_dir)
        self._map_files = {path.stem: path for path in layout.map_files()}
        self._maps: dict[Path, tuple[VectorMap, str]] = {}

    @cached_property
    def _rows(self) -> dict[str, list[SceneRow]]:
        """By scene id. More than one row means that scenes share a name."""
        wanted, rows = self._wanted_names(), defaultdict(list)
        for row in sorted(map(SceneRow._make, self._cache.scenes()), key=str):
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

    def _map(self, row: SceneRow) -> tuple[VectorMap, str] | tuple[None, None]:
        if (path := self._map_files.get(row.location or "")) is None:
            return None, None
        if path not in self._maps:
            self._maps[path] = load_map(path, self._cache_dir)
        return self._maps[path]

    def _raw_files(self, row: SceneRow) -> list[str]:
        paths = [*map(self._layout.table, TABLES), self._map_files.get(row.location or "")]
        return [self._layout.relative(path) for path in paths if path]

    def hashes(self) -> dict[str, str]:
        return {
            scene_id: fingerprint(
                self._entry.step,
                [(*row, _split(row), self._map(row)[1], self._raw_files(row)) for row in rows],
            )
            for scene_id, rows in self._rows.items()
        }

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        if not set(scene_ids) <= self._rows.keys():
            raise InputError(self._layout.table("scene"), "changed while it was being read", "Run again.")
        parts = self._cache.parts([self._rows[scene_id][0].token or "" for scene_id in scene_ids])
        for scene_id in scene_ids:
            try:
                row = _only(self._rows[scene_id])
                yield self._scene(scene_id, row, parts[row.token or ""])
            except BrokenSceneError as error:
                message = f"{self._layout.tables.name}/{error}"
                yield Scene(scene_id, problems=[Problem(item=scene_id, severity="error", message=message)])

    def _scene(self, scene_id: str, row: SceneRow, parts: Mapping[str, Rows]) -> Scene:
        reader = SceneReader(row, parts)
        drive = Drive(
            scene_id=scene_id,
            dataset=DATASET,
            synthetic=row.synthetic,
            log_id=row.logfile,
            location=row.location,
            split=_split(row),
            raw_files=self._raw_files(row),
            keyframes=reader.keyframes,
            boxes=reader.boxes,
        )
        return sampled(drive, self._entry.step, self._map(row)[0], reader.warnings)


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
