"""The map masks, which decode to as much as 1.2 GB: each is inflated once, and only its edges are kept."""

import io
import math
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from zlib_ng import zlib_ng as zlib

from drivebench_pipeline.sources.logs.maps import Packed, packed

PIXEL_M = 0.1
STRIP_ROWS = 32
MAX_SIDE_PX = 100_000
MAX_TRACED_PX = 200_000_000
MAX_EDGES = 50_000_000
_TOLERANCE_M = 0.15
_SPECK_M2 = 1.0
_FEED_BYTES = 2**14
_PNG = b"\x89PNG\r\n\x1a\n"
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])
_FROM_THE_LEFT = 1
_HALF = 127

Pixels = NDArray[np.uint8]
Edges = NDArray[np.int32]
"""Row and column of each pixel that differs from the one to its left. Left of the image is unset."""


class RasterError(Exception):
    """Says what is wrong with the file, as a predicate."""


class Raster:
    """A city's raster map: a PNG whose set pixels are drivable."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._strips: list[Edges] = []
        self._decoding: Iterator[Edges] | None = None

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
            mask = self.crop(left, top, right, bottom)
        except (OSError, ValueError, zlib.error, struct.error):  # type: ignore[misc]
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
            raise RasterError("is not a PNG image")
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

    def crop(self, left: int, top: int, right: int, bottom: int) -> NDArray[np.bool_]:
        """Which pixels are set."""
        while len(self._strips) * STRIP_ROWS < bottom:
            decoding, self._decoding = self._decoding or self._decoded(len(self._strips)), None
            self._strips.append(next(decoding))
            self._decoding = decoding  # One that has raised is of no further use.
        rows, columns = np.hstack(self._strips[top // STRIP_ROWS : math.ceil(bottom / STRIP_ROWS)])
        width, inside = right - left, (rows >= top) & (rows < bottom)
        flips = (rows[inside] - top) * width + np.clip(columns[inside] - left, 0, width)
        runs = np.diff(flips, prepend=0, append=(bottom - top) * width)
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, width)

    def _decoded(self, first: int) -> Iterator[Edges]:
        if self._file[24:29] == _PLAIN_GREY:
            strips = self._inflated()
        else:
            whole = self._whole()
            strips = (_edges(whole[top : top + STRIP_ROWS]) for top in range(0, len(whole), STRIP_ROWS))
        n_edges = 0
        for number, edges in enumerate(strips):
            if (n_edges := n_edges + edges.shape[1]) > MAX_EDGES:
                raise RasterError("is too finely patterned to be a map")
            if number >= first:
                edges[0] += number * STRIP_ROWS
                yield edges

    def _inflated(self) -> Iterator[Edges]:
        (width, height), inflater, offset = self._size, zlib.decompressobj(), 0
        above = np.zeros(width + 1, np.uint8)
        for top in range(0, height, STRIP_ROWS):
            parts, lacking = [], min(STRIP_ROWS, height - top) * (width + 1)
            while lacking:
                given = self._stream[offset : offset + _FEED_BYTES]
                parts.append(inflater.decompress(given, lacking))
                offset, lacking = (
                    offset + len(given) - len(inflater.unconsumed_tail),
                    lacking - len(parts[-1]),
                )
                if lacking and (inflater.eof or not given):
                    raise ValueError("too few rows")
            rows = np.frombuffer(b"".join(parts), np.uint8).reshape(-1, width + 1)
            if (rows[:, 0] == _FROM_THE_LEFT).all():
                above = rows[-1]
                yield _edges_of_differences(rows)
            else:
                pixels = _unfiltered(np.vstack([above, rows]))[1:]
                above = np.insert(pixels[-1], 0, 0)
                yield _edges(pixels)

    def _whole(self) -> Pixels:
        """A mask that was saved again in another form can only be decoded in one piece."""
        from PIL import Image

        if math.prod(self._size) > (Image.MAX_IMAGE_PIXELS or math.inf):
            raise RasterError("is too large for a PNG that is not plain 8-bit grey")
        return np.asarray(Image.open(io.BytesIO(self._file)).convert("L"))


def _edges(pixels: Pixels) -> Edges:
    """Each row has an even number, the last perhaps just right of the image."""
    return np.array(np.nonzero(np.diff(pixels > _HALF, prepend=False, append=False)), dtype=np.int32)


def _edges_of_differences(rows: Pixels) -> Edges:
    """The same from PNG rows that hold each pixel less its left neighbour, as nuScenes' own do."""
    places = np.flatnonzero(rows != 0)
    columns = places % rows.shape[1]
    starts = columns == 0  # The filter's number, which leads every row.
    sums = np.cumsum(rows.ravel()[places], dtype=np.uint8)
    is_set = sums - sums[starts][np.cumsum(starts) - 1] > _HALF
    # An edge at a filter's number closes the row above.
    flips = np.append(places, rows.size)[np.diff(is_set, prepend=False, append=False)]
    return np.array(np.divmod(flips - 1, rows.shape[1]), dtype=np.int32)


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
