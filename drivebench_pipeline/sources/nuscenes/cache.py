"""The joined tables, filed by scene, so that the JSON is parsed once and never held whole."""

import contextlib
import shutil
import threading
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
from filelock import FileLock

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.nuscenes.rows import SceneRow
from drivebench_pipeline.sources.nuscenes.source import TABLES, NuscenesLayout
from drivebench_pipeline.storage.cache import keep, recall
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY

Pieces = dict[str, list[tuple[int, int, int]]]
"""By part, the offset, length and checksum of each run of one scene's rows."""

_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)

FORMAT = 2

T = TypeVar("T")
Index = dict[str, Any]
"""`scenes`, and by scene token its `pieces`."""


class DamagedError(Exception):
    """The file does not hold what its index says."""


class Spool:
    """A file to which rows are added by scene as they stream past. Several threads may add to it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self.pieces: dict[str, Pieces] = defaultdict(dict)
        self.digests: dict[str, int] = defaultdict(int)
        """By scene, a sum of row hashes, which needs neither an order nor memory."""

    def add(self, part: str, batch: pa.RecordBatch) -> None:
        """The batch has `scene_token` and `hash` besides its values. Rows without a scene are left out."""
        scenes = batch["scene_token"].dictionary_encode()
        numbers, hashes = scenes.indices.fill_null(-1).to_numpy(), batch["hash"].to_numpy()
        order = np.argsort(numbers, kind="stable")
        bounds = np.searchsorted(numbers[order], np.arange(len(scenes.dictionary) + 1)).tolist()
        values = batch.drop_columns(["scene_token", "hash"])
        for scene, start, stop in zip(scenes.dictionary.to_pylist(), bounds, bounds[1:], strict=False):
            places = order[start:stop]
            is_run = places[-1] - places[0] == len(places) - 1
            data = _packed(values.slice(places[0], len(places)) if is_run else values.take(places))
            checksum, digest = zlib.crc32(data), int(hashes[places].sum())
            with self._lock:
                self.pieces[scene].setdefault(part, []).append((self._file.tell(), len(data), checksum))
                self.digests[scene] = (self.digests[scene] + digest) % 2**64
                self._file.write(data)


class TableCache:
    """The joined tables of one download, filed by scene. It may be deleted at any time.

    The index holds a checksum of every piece, so readers need no lock. A file that is damaged, half written
    or from another parse is only a reason to parse again, which one process at a time does.
    """

    def __init__(self, layout: NuscenesLayout, cache_dir: Path, configured_path: str) -> None:
        """It goes by the path as configured, which stays the same when data moves with its project."""
        self._layout, self._cache_dir = layout, cache_dir
        self._name = ("nuscenes", configured_path, layout.tables.name)
        self._folder = cache_dir / "nuscenes" / fingerprint(self._name)
        self._index: Index | None = None

    def scenes(self) -> list[SceneRow]:
        """The rows of `scene.json`, each joined with its log."""
        return self._use(lambda index: [*map(SceneRow._make, index["scenes"])])

    def parts(self, scene_token: str) -> dict[str, pa.RecordBatch]:
        """Those of its `keyframes`, `captures` and `annotations` that have rows."""

        def read(index: Index) -> dict[str, pa.RecordBatch]:
            with (self._folder / "rows").open("rb") as file:
                return _read_parts(file, index["pieces"].get(scene_token, {}))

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
        from drivebench_pipeline.sources.nuscenes.tables import join_tables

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


def _packed(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as stream:
        stream.write_batch(batch)
    return sink.getvalue()


def _read_parts(file: BinaryIO, pieces: Pieces) -> dict[str, pa.RecordBatch]:
    """One scene's rows, by part. Every byte is checked before Arrow sees it."""

    def read(offset: int, length: int, checksum: int) -> pa.RecordBatch:
        file.seek(offset)
        if len(data := file.read(length)) != length or zlib.crc32(data) != checksum:
            raise DamagedError
        return pa.ipc.open_stream(data, options=_READING).read_next_batch()

    return {part: pa.concat_batches([read(*piece) for piece in found]) for part, found in pieces.items()}
