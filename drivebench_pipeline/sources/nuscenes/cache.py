"""The tables, joined and filed by scene: the JSON is parsed once, not for every block."""

import contextlib
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from filelock import FileLock

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.caching import keep, recall
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout
from drivebench_pipeline.sources.nuscenes.rows import SceneRow
from drivebench_pipeline.sources.nuscenes.spool import DamagedError, Spool, read_parts
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY

FORMAT = 2

T = TypeVar("T")
Index = dict[str, Any]
"""`scenes`, and by scene token its `pieces`."""


class TableCache:
    """Disposable. The index holds a checksum of every piece, so readers need no lock, and a file that is
    damaged, half written or from another parse is only a reason to parse again. One process at a time does.
    """

    def __init__(self, layout: Layout, cache_dir: Path, configured_path: str) -> None:
        """It goes by the path as configured, which stays the same when data moves with its project."""
        self._layout, self._cache_dir = layout, cache_dir
        self._name = ("nuscenes", configured_path, layout.tables.name)
        self._folder = cache_dir / "nuscenes" / fingerprint(self._name)
        self._index: Index | None = None

    def scenes(self) -> list[SceneRow]:
        return self._use(lambda index: [*map(SceneRow._make, index["scenes"])])

    def parts(self, scene_token: str) -> dict[str, pa.RecordBatch]:
        """Those of its `keyframes`, `captures` and `annotations` that have rows."""

        def read(index: Index) -> dict[str, pa.RecordBatch]:
            with (self._folder / "rows").open("rb") as file:
                return read_parts(file, index["pieces"].get(scene_token, {}))

        return self._use(read)

    def _use(self, read: Callable[[Index], T]) -> T:
        with contextlib.suppress(LookupError, DamagedError, OSError):
            return read(self._index or self._recall())
        try:
            with FileLock(self._folder.with_suffix(".lock")):
                with contextlib.suppress(LookupError, DamagedError, OSError):  # Another process was quicker.
                    return read(self._recall())
                return read(self._build())
        except (OSError, DamagedError) as error:
            problem = f"cannot be written ({getattr(error, 'strerror', None) or error})"
            raise InputError(self._folder, problem, FREE_SPACE_REMEDY) from None

    def _signature(self) -> object:
        return FORMAT, [stamp(self._layout.table(name)) for name in TABLES]

    def _recall(self) -> Index:
        index: Index = recall(self._cache_dir, self._name, self._signature())
        self._index = index
        return index

    def _build(self) -> Index:
        from drivebench_pipeline.sources.nuscenes.joins import join_tables

        signature, scratch = self._signature(), self._folder / uuid.uuid4().hex
        shutil.rmtree(self._folder, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            with (scratch / "rows").open("wb") as file:
                rows = join_tables(self._layout, scratch, spool := Spool(file))
            (scratch / "rows").replace(self._folder / "rows")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        scenes = [(*row, f"{spool.digests[row[0]]:016x}") for row in rows]
        self._index = {"scenes": scenes, "pieces": spool.pieces}
        keep(self._cache_dir, self._name, signature, self._index)
        return self._index
