"""Lines, shapes and labels on an image, with Pillow's own font so that every machine draws alike."""

import io
from collections.abc import Sequence
from functools import cache
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pictures.labels import INK, PAPER, Dash, Rect, place_labels

_JPEG_QUALITY = 90
_FARTHEST_PX = 20_000
"""Points are held within this, since Pillow's coordinates overflow and it would visit every dash."""

# Keep the memory of freed images: fresh pages cost five times as much as a copy into them.
Image.core.set_blocks_max(4)  # type: ignore[attr-defined]


@cache
def _font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)


def text_width(text: str, size_px: int) -> float:
    """Measure a text's width in pixels."""
    return float(_font(size_px).getlength(text))


def shortened(text: str, size_px: int, width_px: float) -> str:
    """Shorten a text to one line that fits."""
    line = " ".join(text[:400].split())
    if text_width(line, size_px) <= width_px:
        return line
    while line and text_width(f"{line}...", size_px) > width_px:
        line = line[: -max(len(line) // 20, 1)]
    return f"{line}..."


class Canvas:
    """An image to draw on, in pixels of the finished picture. Colours are `#rrggbb` or `#rrggbbaa`."""

    def __init__(self, image: Image.Image, oversampling: int = 1) -> None:
        self._image, self._factor = image, oversampling
        self._draw = ImageDraw.Draw(image, "RGBA")
        self.size_px = image.width // oversampling, image.height // oversampling

    @classmethod
    def blank(cls, size_px: tuple[int, int], colour: str) -> "Canvas":
        """Start on one colour. It is drawn at twice its size, which smooths the edges."""
        return cls(Image.new("RGB", (2 * size_px[0], 2 * size_px[1]), colour), 2)

    @classmethod
    def of_photo(
        cls, data: bytes, size_px: tuple[int, int] | None = None, longest_px: int = 1600
    ) -> "Canvas":
        """Start on a photo, at this size or else within `longest_px`. Raises `OSError` unless it is whole."""
        try:
            photo = Image.open(io.BytesIO(data))
            scale = min(longest_px / max(photo.size), 1)
            size_px = size_px or (max(round(photo.width * scale), 1), max(round(photo.height * scale), 1))
            photo.draft("RGB", size_px)
            photo.load()
        except Exception as error:  # Pillow's decoders raise many kinds.
            raise OSError("not a whole image") from error
        image = photo if photo.mode == "RGB" else photo.convert("RGB")
        return cls(image if image.size == size_px else image.resize(size_px, Image.Resampling.BICUBIC))

    def copy(self) -> "Canvas":
        return Canvas(self._image.copy(), self._factor)

    def _flat(self, points: ArrayLike) -> list[float]:
        held = np.clip(np.asarray(points, dtype=float), -_FARTHEST_PX, _FARTHEST_PX)
        return list(np.round(held * self._factor).ravel().tolist())

    def polygon(self, points: ArrayLike, colour: str, holes: Sequence[ArrayLike] = ()) -> None:
        if len(outline := self._flat(points)) < 6:
            return
        if not holes:
            self._draw.polygon(outline, fill=colour)
            return
        mask = Image.new("1", self._image.size)
        for ring, shown in [(outline, 1), *((self._flat(hole), 0) for hole in holes)]:
            if len(ring) >= 6:
                ImageDraw.Draw(mask).polygon(ring, fill=shown)
        self._image.paste(colour, mask=mask)

    def line(self, points: ArrayLike, colour: str, width_px: float, dash: Dash = None) -> None:
        path = np.clip(np.asarray(points, dtype=float), -_FARTHEST_PX, _FARTHEST_PX)
        width = max(round(width_px * self._factor), 1)
        for piece in _dashes(path, dash[0] * width_px, dash[1] * width_px) if dash else [path]:
            self._draw.line(self._flat(piece), fill=colour, width=width, joint="curve")

    def ring(self, points: ArrayLike, colour: str, width_px: float, dash: Dash = None) -> None:
        corners = np.asarray(points, dtype=float)
        self.line(np.vstack([corners, corners[:1]]), colour, width_px, dash)

    def arrow(self, points: ArrayLike, colour: str, width_px: float, dash: Dash = None) -> None:
        path = np.array(points, dtype=float)
        tip, step = path[-1].copy(), path[-1] - path[-2]
        along = step / (np.hypot(*step) or 1) * (5 + 2.5 * width_px)
        across = np.array([-along[1], along[0]]) / 2
        shaft = path[np.hypot(*(path - tip).T) > np.hypot(*along)]
        self.line(np.vstack([shaft, tip - along]), colour, width_px, dash)
        self.polygon([tip, tip - along + across, tip - along - across], colour)

    def dot(self, centre: ArrayLike, radius_px: float, colour: str) -> None:
        point = np.asarray(centre, dtype=float)
        self._draw.ellipse(self._flat([point - radius_px, point + radius_px]), fill=colour)

    def rectangle(self, rect: Rect, fill: str | None, outline: str | None = None, width_px: int = 1) -> None:
        self._draw.rectangle(self._flat(rect), fill=fill, outline=outline, width=width_px * self._factor)

    def text(self, at: ArrayLike, text: str, size_px: int, colour: str, anchor: str = "lm") -> None:
        x, y = self._flat(at)
        self._draw.text((x, y), text, fill=colour, font=_font(size_px * self._factor), anchor=anchor)

    def labels(
        self, things: Sequence[tuple[Rect, str, str]], size_px: int, reserved: Sequence[Rect], *, solid: bool
    ) -> None:
        """Name each thing in its colour, with a line from its label to its outline, or to its centre if
        things are `solid`.
        """
        names = [shortened(name, size_px, 14 * size_px) for _, name, _ in things]
        sizes = [(round(text_width(name, size_px)) + 8, size_px + 5) for name in names]
        places = place_labels([rect for rect, _, _ in things], sizes, self.size_px, reserved)
        for (rect, _, colour), place in zip(things, places, strict=True):
            aim = rect if solid else place
            on_thing = np.clip(np.add(aim[:2], aim[2:]) / 2, rect[:2], rect[2:])
            on_label = np.clip(on_thing, place[:2], place[2:])
            self.line([on_thing, on_label], colour, size_px / 12)
        for (_, _, colour), name, place in zip(things, names, places, strict=True):
            self.rectangle(place, f"{INK}e6", colour)
            self.text(np.add(place[:2], place[2:]) / 2, name, size_px, colour, "mm")

    def legend(self, title: str, entries: Sequence[tuple[str, str]], size_px: int) -> Rect:
        """A title and colour keys along the top. Returns the space that they take."""
        step, x, row, keys = size_px + 8, 0.0, 1, []
        for name, colour in entries:
            width = text_width(name, size_px) + 2.2 * size_px
            if x and x + width > self.size_px[0] - 10:
                x, row = 0.0, row + 1
            keys.append((10 + x, 4 + (row + 0.5) * step, name, colour))
            x += width
        space = (0, 0, self.size_px[0], 8 + step * (row + 1 if keys else row))
        self.rectangle(space, f"{INK}d9")
        self.text((10, 4 + step / 2), shortened(title, size_px, self.size_px[0] - 20), size_px, PAPER)
        for x, y, name, colour in keys:
            self.rectangle((x, y - 0.4 * size_px, x + 0.8 * size_px, y + 0.4 * size_px), colour, "#ffffff66")
            self.text((x + 1.2 * size_px, y), name, size_px, PAPER)
        return space

    def jpeg(self, quality: int = _JPEG_QUALITY) -> bytes:
        return self._saved("JPEG", quality=quality)

    def png(self) -> bytes:
        return self._saved("PNG", compress_level=2)

    def _saved(self, form: str, **options: int) -> bytes:
        """Encode through a file, as only then does Pillow let other threads run meanwhile."""
        image = self._image.reduce(self._factor) if self._factor > 1 else self._image
        image.info = {}  # A photo's comment and profile would be carried along.
        try:
            with TemporaryFile(buffering=0) as file:
                image.save(file, form, **options)
                file.seek(0)
                return file.read()
        except OSError as error:
            if not error.errno:  # The encoder's own.
                raise
            problem = f"cannot take a picture ({error.strerror})"
            raise InputError("the temporary folder", problem, "Make room in it, or set TMPDIR.") from None


def _dashes(path: Floats, stroke_px: float, gap_px: float) -> list[Floats]:
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(path, axis=0).T))])
    pieces = []
    for start in np.arange(0, along[-1], stroke_px + gap_px):
        end = min(start + stroke_px, along[-1])
        at = [start, *along[(along > start) & (along < end)], end]
        pieces.append(np.column_stack([np.interp(at, along, axis) for axis in path.T]))
    return pieces
