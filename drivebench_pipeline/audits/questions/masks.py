"""Painting an agent out of camera frames."""

import io
import math
from dataclasses import replace

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import Agent, Camera, Record
from drivebench_pipeline.models.hosted.pictures import picture_bytes
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.pictures.moments import NOW_SLOT, upright_box
from drivebench_pipeline.pictures.perspective import box_edges, in_view, rect_around

MASK_VERSION = 1
"""Raise it only when a model should see the new masks: every request with one is then paid again."""
GREY = (128, 128, 128)
_MARGIN, _MARGIN_OF_ASSUMED_SIZE = 0.08, 0.2
_LEAST_MARGIN_PX = 3
_JPEG_QUALITY = 95

Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in the calibrated camera's pixels."""


def mask_rect(record: Record, agent: Agent, slot: str, camera: Camera) -> Rect | None:
    """Around its box, with a margin for mirrors and for the time between exposure and annotation."""
    boxes = [box for box in agent.boxes or [upright_box(agent, record.ground_z_m)] if box.slot == slot]
    edges = in_view(box_edges(boxes), camera).get(0) if boxes else None
    if edges is None or (rect := rect_around(edges)) is None:
        return None
    left, top, right, bottom = rect
    share = _MARGIN if agent.boxes else _MARGIN_OF_ASSUMED_SIZE
    across, down = (max(share * side, _LEAST_MARGIN_PX) for side in (right - left, bottom - top))
    return (
        max(round(left - across), 0),
        max(round(top - down), 0),
        min(round(right + across), camera.width_px),
        min(round(bottom + down), camera.height_px),
    )


def rects_at(record: Record, agent: Agent, slot: str) -> dict[str, Rect]:
    """By camera."""
    rects = {camera.camera: mask_rect(record, agent, slot, camera) for camera in record.cameras_at(slot)}
    return {name: rect for name, rect in rects.items() if rect}


def area(rect: Rect) -> int:
    return max(rect[2] - rect[0], 0) * max(rect[3] - rect[1], 0)


def overlap(one: Rect, other: Rect) -> int:
    return area((max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])))


def masked(picture: Picture, record: Record, agent: Agent) -> Picture | None:
    """The frame itself if the agent is not in it; None if nobody can tell where in it the agent is."""
    slot = str(picture.slot)
    camera = next((found for found in record.cameras_at(slot) if found.camera == picture.camera), None)
    if camera is None or min(camera.width_px, camera.height_px) < 1 or not (agent.boxes or slot == NOW_SLOT):
        return None
    if (rect := mask_rect(record, agent, slot, camera)) is None:
        return picture
    size_px = camera.width_px, camera.height_px
    name = fingerprint("mask", MASK_VERSION, picture.sha256, rect, size_px)
    return replace(picture, sha256=name, draw=lambda: _painted(picture, rect, size_px))


def _painted(picture: Picture, rect: Rect, calibrated_px: tuple[int, int]) -> bytes:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(picture_bytes(picture))) as opened:
            form, image = "JPEG" if opened.format == "JPEG" else "PNG", opened.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise RequestError(f"{picture.path} is not a whole image. Copy it again.", transient=False) from None
    across, down = image.width / calibrated_px[0], image.height / calibrated_px[1]
    left, top, right, bottom = rect
    corners = int(left * across), int(top * down), math.ceil(right * across), math.ceil(bottom * down)
    image.paste(GREY, corners)
    image.save(buffer := io.BytesIO(), form, quality=_JPEG_QUALITY)
    return buffer.getvalue()
