"""A question's own picture: a T=0 frame, or the view from above, with the question's marks drawn on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import FROM_ABOVE, Mark
from drivebench_pipeline.domain.records import Point, Sample
from drivebench_pipeline.pictures.birds_eye import SIDE_PX, BirdsEyeView, birds_eye_views, plane
from drivebench_pipeline.pictures.labels import INK, LETTERED_MARK, MARKS, MUTED, PAPER, SIGNALS, place_labels

if TYPE_CHECKING:
    from drivebench_pipeline.pictures.canvas import Canvas

MARKS_VERSION = 1
"""Raise it only when a model should see the new drawings: every marked question is then paid again."""
_EMPTY_VIEW = BirdsEyeView("", reach_m=35, footprints=[], areas=[], lines=[], centre_m=(15, 0))
_LINE_SHARE, _TEXT_SHARE = 1 / 220, 1 / 48
"""Of the picture's longer side."""
_LARGEST_PX = 8000


def views_from_above(sample: Sample) -> dict[str, BirdsEyeView]:
    """Return each slot's view from above that questions are asked on. All cover the same ground."""
    return {
        slot: replace(view, reach_m=_EMPTY_VIEW.reach_m, centre_m=_EMPTY_VIEW.centre_m)
        for slot, view in birds_eye_views(sample).items()
    }


def shares_from_above(outline: list[Point]) -> Floats:
    """Where points lie in those views, as shares of the picture's width and height."""
    return _EMPTY_VIEW.pixels(plane(outline)) / SIDE_PX


def draw_marks(
    picture: bytes, camera: str, marks: Sequence[Mark], size_px: tuple[int, int] | None = None
) -> bytes:
    """A JPEG of a camera's picture with these marks. Raises `OSError` unless it is a whole image."""
    return with_marks(_decoded(picture, size_px).copy(), camera, marks).jpeg()


def with_marks(canvas: "Canvas", camera: str, marks: Sequence[Mark]) -> "Canvas":
    """Draw marks on a camera's picture, and return it.

    The camera's name is drawn in, because in a request's text it would tell twins apart.
    """
    from drivebench_pipeline.pictures.canvas import text_width

    side_px = max(canvas.size_px)
    line_px, text_px = max(round(side_px * _LINE_SHARE), 2), max(round(side_px * _TEXT_SHARE), 12)
    shapes = [_shape(mark, camera, canvas, line_px) for mark in marks]
    for mark, shape in zip(marks, shapes, strict=True):
        canvas.line(shape, PAPER, line_px + 2)
        canvas.line(shape, MARKS.get(mark.tag, LETTERED_MARK), line_px)
        if mark.signal_state:
            _draw_lamps(canvas, shape.mean(axis=0), mark.signal_state, text_px)
    title = (0.0, 0.0, 0.0, 0.0)
    if camera != FROM_ABOVE:
        name = f"{camera.removeprefix('cam_').replace('_', ' ').capitalize()} camera, now"
        title = (0, 0, text_width(name, text_px) + text_px, 1.5 * text_px)
        canvas.rectangle(title, INK)
        canvas.text((text_px / 2, 0.75 * text_px), name, text_px, PAPER)
    if marks[0].tag not in MARKS:
        rects = [(*shape.min(axis=0).tolist(), *shape.max(axis=0).tolist()) for shape in shapes]
        tab_px = round(1.2 * text_px)
        places = place_labels(rects, [(tab_px, tab_px)] * len(marks), canvas.size_px, [title])
        for mark, shape, place in zip(marks, shapes, places, strict=True):
            centre = np.add(place[:2], place[2:]) / 2
            canvas.line([centre, _nearest_point(shape, centre)], LETTERED_MARK, line_px / 2)
            canvas.rectangle(place, LETTERED_MARK, PAPER)
            canvas.text(centre, mark.tag, text_px, PAPER, "mm")
    return canvas


@lru_cache(maxsize=8)
def _decoded(picture: bytes, size_px: tuple[int, int] | None) -> "Canvas":
    """Decode a picture once for all its questions. A few are kept, for several cameras and threads."""
    from drivebench_pipeline.pictures.canvas import Canvas

    return Canvas.of_photo(picture, size_px, _LARGEST_PX)


def _draw_lamps(canvas: "Canvas", foot: Floats, state: str, lamp_px: float) -> None:
    """Draw a traffic light that stands on a point, since no log says where a camera sees the real one."""
    x, y = foot.tolist()
    canvas.rectangle((x - 0.6 * lamp_px, y - 3.5 * lamp_px, x + 0.6 * lamp_px, y - 0.3 * lamp_px), INK, PAPER)
    for place, (name, colour) in enumerate(SIGNALS.items()):
        canvas.dot((x, y - (2.9 - place) * lamp_px), 0.42 * lamp_px, colour if name == state else MUTED)


def _shape(mark: Mark, camera: str, canvas: "Canvas", line_px: int) -> Floats:
    """The pixels that its line runs through. A box stands off a little, so that it covers nothing."""
    if camera == FROM_ABOVE:
        corners = shares_from_above(mark.outline) * canvas.size_px
    elif mark.line:
        corners = np.reshape(mark.line, (2, 2)) * canvas.size_px
    else:
        corners = np.array(mark.box)[[[0, 1], [2, 1], [2, 3], [0, 3]]] * canvas.size_px
    if len(corners) == 2:
        return np.asarray(corners)
    for neighbour in (1, -1):
        sides = corners - np.roll(corners, neighbour, axis=0)
        corners = corners + sides / np.maximum(np.hypot(*sides.T), 1)[:, None] * (line_px + 1)
    corners = np.clip(corners, line_px / 2, np.subtract(canvas.size_px, line_px / 2 + 1))
    return np.vstack([corners, corners[:2]])


def _nearest_point(shape: Floats, point: Floats) -> Floats:
    along = np.linspace(shape[:-1], shape[1:], 20).reshape(-1, 2)
    return np.asarray(along[np.hypot(*(along - point).T).argmin()])
