"""The map masks, which decode to as much as 1.2 GB: only the strips around a scene ever become pixels."""

import io
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from drivebench_pipeline.sources.logs.maps import Packed, packed

PIXEL_M = 0.1
STRIP_ROWS = 64
MAX_SIDE_PX = 100_000
MAX_TRACED_PX = 200_000_000
_TOLERANCE_M = 0.15
_SPECK_M2 = 1.0
_FEED_BYTES = 2**14
_PNG = b"\x89PNG\r\n\x1a\n"
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])
_FIRST_FILTER_LOOKING_UP = 2

Pixels = NDArray[np.uint8]


class RasterError(Exception):
    """Says what is wrong with the file, as a predicate."""


@dataclass(frozen=True)
class _Bookmark:
    """All that it takes to decode from the start of a strip."""

    inflater: Any
    offset: int
    row_above: bytes


class Raster:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._bookmarks = [_Bookmark(zlib.decompressobj(), 0, b"")]

    def traced(self, bounds_m: Sequence[float]) -> Packed:
        """The set pixels within these bounds, as drivable areas."""
        left_m, bottom_m, right_m, top_m = bounds_m
        try:
            width, height = self._size
            left, right = (min(max(round(x_m / PIXEL_M), 0), width) for x_m in (left_m - 1, right_m + 1))
            top, bottom = (
                min(max(round(height - y / PIXEL_M), 0), height) for y in (top_m + 1, bottom_m - 1)
            )
            if not (size := (right - left) * (bottom - top)):
                return []
            if size > MAX_TRACED_PX:
                raise RasterError("would have to be traced over more than 2 km²")
            mask = self.crop(left, top, right, bottom) > 127
        except (OSError, ValueError, zlib.error, struct.error):
            raise RasterError("is damaged or cut short") from None
        corner = np.array([left, height - top])
        shapes = (
            shapely.transform(shape, lambda xy: (corner + xy * (1, -1)) * PIXEL_M)
            for shape in _outlines(mask)
        )
        return packed(
            ("drivable", f"raster{n}", shape.simplify(_TOLERANCE_M)) for n, shape in enumerate(shapes)
        )

    @cached_property
    def _file(self) -> bytes:
        data = self._path.read_bytes()
        if not data.startswith(_PNG):
            raise RasterError("is no PNG image")
        return data

    @cached_property
    def _size(self) -> tuple[int, int]:
        width, height = struct.unpack_from(">II", self._file, 16)
        if max(width, height) > MAX_SIDE_PX:
            raise RasterError(f"is over {MAX_SIDE_PX:,} pixels wide or high")
        return width, height

    @cached_property
    def _stream(self) -> bytes:
        parts, at = [], len(_PNG)
        while at < len(self._file):
            length, kind = struct.unpack_from(">I4s", self._file, at)
            if kind == b"IEND":
                break
            (checksum,) = struct.unpack_from(">I", self._file, at + 8 + length)
            if zlib.crc32(self._file[at + 4 : at + 8 + length]) != checksum:
                raise ValueError("checksum")
            parts += [self._file[at + 8 : at + 8 + length]] * (kind == b"IDAT")
            at += length + 12
        return b"".join(parts)

    def crop(self, left: int, top: int, right: int, bottom: int) -> Pixels:
        if self._file[24:29] != _PLAIN_GREY:
            return self._whole()[top:bottom, left:right]
        first, stop = top // STRIP_ROWS, math.ceil(bottom / STRIP_ROWS)
        while len(self._bookmarks) <= first:
            self._strip(len(self._bookmarks) - 1, 0)
        strips = [self._strip(number, right)[:, left:].copy() for number in range(first, stop)]
        return np.asarray(np.concatenate(strips)[top - first * STRIP_ROWS : bottom - first * STRIP_ROWS])

    def _strip(self, number: int, columns: int) -> Pixels:
        """The strip's first columns. It leaves a bookmark for the next one."""
        (width, height), mark = self._size, self._bookmarks[number]
        count = min(STRIP_ROWS, height - number * STRIP_ROWS)
        inflater, offset, parts, lacking = mark.inflater.copy(), mark.offset, [], count * (width + 1)
        while lacking:
            given = self._stream[offset : offset + _FEED_BYTES]
            parts.append(inflater.decompress(given, lacking))
            offset, lacking = offset + len(given) - len(inflater.unconsumed_tail), lacking - len(parts[-1])
            if lacking and (inflater.eof or not given):
                raise ValueError("too few rows")
        rows = np.frombuffer(b"".join(parts), np.uint8).reshape(count, width + 1)
        above = np.frombuffer(b"\0" + (mark.row_above or bytes(width)), np.uint8)
        if len(self._bookmarks) == number + 1:
            afresh = np.flatnonzero(rows[:, 0] < _FIRST_FILTER_LOOKING_UP)
            last = _unfiltered(rows[afresh[-1] :] if len(afresh) else np.vstack([above, rows]))[-1]
            self._bookmarks.append(_Bookmark(inflater, offset, last.tobytes()))
        if not columns:
            return rows[:, :0]
        return _unfiltered(np.vstack([above[: columns + 1], rows[:, : columns + 1]]))[1:]

    def _whole(self) -> Pixels:
        """A mask that was saved again in another form can only be decoded in one piece."""
        from PIL import Image

        if math.prod(self._size) > (Image.MAX_IMAGE_PIXELS or math.inf):
            raise RasterError("is too large for a PNG that is not plain 8-bit grey")
        return np.asarray(Image.open(io.BytesIO(self._file)).convert("L"))


def _unfiltered(rows: Pixels) -> Pixels:
    """PNG rows, each led by its filter's number, as pixels."""
    from PIL import Image

    size = (rows.shape[1] - 1, len(rows))
    return np.asarray(Image.frombytes("L", size, zlib.compress(rows.tobytes(), 0), "zip", "L"))


def _outlines(mask: NDArray[np.bool_]) -> Iterator[shapely.Polygon]:
    """In pixels, through the centres of those on the border."""
    if not mask.any():
        return
    import cv2

    contours, links = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = {
        n: ring[:, 0] for n, ring in enumerate(contours) if cv2.contourArea(ring) * PIXEL_M**2 >= _SPECK_M2
    }
    parents = links[0, :, 3]
    for number, ring in rings.items():
        if parents[number] < 0:
            yield shapely.Polygon(ring, [hole for n, hole in rings.items() if parents[n] == number])
