"""Rows filed by scene as they stream past, so that no table is ever held or sorted whole."""

import threading
import zlib
from collections import defaultdict
from typing import BinaryIO

import numpy as np
import pyarrow as pa

Pieces = dict[str, list[tuple[int, int, int]]]
"""By part, the offset, length and checksum of each run of one scene's rows."""

_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


class DamagedError(Exception):
    """The file does not hold what its index says."""


class Spool:
    """Several threads may add to it."""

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


def _packed(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as stream:
        stream.write_batch(batch)
    return sink.getvalue()


def read_parts(file: BinaryIO, pieces: Pieces) -> dict[str, pa.RecordBatch]:
    """One scene's rows, by part. Every byte is checked before Arrow sees it."""

    def read(offset: int, length: int, checksum: int) -> pa.RecordBatch:
        file.seek(offset)
        if len(data := file.read(length)) != length or zlib.crc32(data) != checksum:
            raise DamagedError
        return pa.ipc.open_stream(data, options=_READING).read_next_batch()

    return {part: pa.concat_batches([read(*piece) for piece in found]) for part, found in pieces.items()}
