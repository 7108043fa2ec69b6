"""A camera frame with its agents boxed and named."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from drivebench_pipeline.domain.geometry import in_image, project
from drivebench_pipeline.domain.records import Camera, Sample
from drivebench_pipeline.pictures.labels import DASHED, GROUPS, INK, PATHS, Rect
from drivebench_pipeline.pictures.scene import (
    Overlay,
    Solid,
    box_edges,
    in_view,
    joined,
    on_ground,
    rect_around,
    solids_at,
    steps_of,
)

if TYPE_CHECKING:
    from drivebench_pipeline.pictures.canvas import Canvas

_LONGEST_SIDE_PX = 1600


@dataclass(frozen=True)
class CameraView:
    """All that goes into one annotated camera picture, apart from the frame."""

    camera: Camera
    solids: list[Solid]
    ground_z_m: float = 0.0
    overlay: Overlay | None = None

    @property
    def scale(self) -> float:
        return min(_LONGEST_SIDE_PX / max(self.camera.width_px, self.camera.height_px), 1)

    @property
    def size_px(self) -> tuple[int, int]:
        width, height = self.camera.width_px * self.scale, self.camera.height_px * self.scale
        return max(round(width), 1), max(round(height), 1)

    def rects(self) -> list[tuple[Solid, Rect]]:
        """The agents in view, in pixels of the picture."""
        seen = in_view(box_edges([solid.box for solid in self.solids]), self.camera)
        rects = ((self.solids[index], rect_around(edges * self.scale)) for index, edges in seen.items())
        return [(solid, rect) for solid, rect in rects if rect]

    def draw(self, frame: bytes) -> bytes:
        """Annotate the frame, as a JPEG. Raises `OSError` if it is not a whole image."""
        from drivebench_pipeline.pictures.canvas import Canvas

        canvas = Canvas.of_photo(frame, self.size_px)
        text_px = max(max(self.size_px) // 80, 11)
        line_px = max(text_px // 7, 2)
        targets, reserved = self.overlay.targets if self.overlay else (), []
        if self.overlay:
            self._paths(canvas, self.overlay, line_px)
            reserved.append(canvas.legend(self.overlay.title, list(PATHS.items()), text_px))
        things = [
            (rect, solid.label, PATHS["counterfactual"] if solid.label in targets else GROUPS[solid.group])
            for solid, rect in self.rects()
        ]
        for rect, label, colour in reversed(things):
            canvas.rectangle(rect, None, colour, line_px * (2 if label in targets else 1))
        canvas.labels(things, text_px, reserved, solid=False)
        return canvas.jpeg()

    def _paths(self, canvas: "Canvas", overlay: Overlay, line_px: int) -> None:
        for name, path in overlay.paths.items():
            points = on_ground([point[1:] for point in path], self.ground_z_m)
            is_logged = name == "logged"
            for run in joined(in_view([steps_of(points)], self.camera).get(0, ())):
                width_px = line_px * (4 if is_logged else 2.5)
                canvas.line(run * self.scale, PATHS[name], width_px, None if is_logged else DASHED)
            for pixel in project(points[in_image(points, self.camera)], self.camera) * np.array(self.scale):
                canvas.dot(pixel, line_px * 3.5, INK)
                canvas.dot(pixel, line_px * 3, PATHS[name])


def camera_view(sample: Sample, slot: str, name: str, overlay: Overlay | None = None) -> CameraView | None:
    """Return a camera's view; None where its pose is unknown, as for a release's frames before T=0."""
    record = sample.record
    camera = next((camera for camera in record.cameras_at(slot) if camera.camera == name), None)
    if camera is None or min(camera.width_px, camera.height_px) < 1:
        return None
    return CameraView(camera, solids_at(sample, slot), record.ground_z_m, overlay)
