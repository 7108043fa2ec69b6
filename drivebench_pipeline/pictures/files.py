"""A sample's pictures as files for people."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import FROM_ABOVE, CfTrajectory, Mark
from drivebench_pipeline.domain.records import MAX_IMAGE_BYTES, SLOTS, ImageRef, Sample
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.names import escape_file_name
from drivebench_pipeline.pictures.birds_eye import birds_eye_views, with_overlay
from drivebench_pipeline.pictures.cameras import CameraView, camera_view
from drivebench_pipeline.pictures.marks import draw_marks, views_from_above, with_marks
from drivebench_pipeline.pictures.scene import NOW_SLOT, overlay_of
from drivebench_pipeline.sources.base import Source

FRONT_CAMERA = "cam_front"
_SMALL_FRAME_PX, _SMALL_FRAME_QUALITY = 800, 72
Drawings = Iterator[tuple[str, Callable[[], bytes]]]
"""Each file's relative path, and what draws it. That raises `InputError` for an unusable frame."""


def slot_drawings(source: Source, sample: Sample, slots: Sequence[str] = SLOTS) -> Drawings:
    """List `<slot>/<camera>.jpg`, `<slot>/bev.png` and the agent-free `<slot>/bev_map.png`."""
    views = birds_eye_views(sample)
    for slot in slots:
        for image in (image for image in sample.record.images if image.slot == slot):
            view = camera_view(sample, slot, image.camera)
            yield f"{slot}/{escape_file_name(image.camera)}.jpg", partial(_camera, source, image, view)
        yield f"{slot}/bev.png", views[slot].draw
        yield f"{slot}/bev_map.png", views[slot].map_only().draw


def counterfactual_drawings(source: Source, sample: Sample, trajectories: Iterable[CfTrajectory]) -> Drawings:
    """Each path from above, and in the front camera of the slot where it starts if that has a pose."""
    views = birds_eye_views(sample)
    fronts = {image.slot: image for image in sample.record.images if image.camera == FRONT_CAMERA}
    for trajectory in trajectories:
        overlay = overlay_of(sample.record, trajectory)
        slot = SLOTS[0] if trajectory.frame == "T=-1.5" else NOW_SLOT
        stem = f"counterfactuals/{escape_file_name(trajectory.question_id)}"
        yield f"{stem}_bev.png", with_overlay(views[slot], overlay).draw
        for seen_at in (slot, NOW_SLOT):
            if seen_at in fronts and (view := camera_view(sample, seen_at, FRONT_CAMERA, overlay)):
                yield f"{stem}_{FRONT_CAMERA}.jpg", partial(_camera, source, fronts[seen_at], view)
                break


def marked_picture(source: Source, sample: Sample, marks: Sequence[Mark]) -> bytes:
    """A question's own picture, as models are sent it. Raises `OSError` if its frame is unusable."""
    return draw_marks(picture_to_mark(source, sample, marks[0].camera), marks[0].camera, marks)


def picture_to_mark(source: Source, sample: Sample, camera: str) -> bytes:
    """A camera's T=0 frame, or the view from above. Raises `OSError` if the frame is unusable."""
    if camera == FROM_ABOVE:
        return views_from_above(sample)[NOW_SLOT].draw(with_labels=False)
    image = next((i for i in sample.record.images if (i.slot, i.camera) == (NOW_SLOT, camera)), None)
    if image is None:
        raise OSError(f"the sample lists no {camera} frame")
    return _read_frame(source.image_path(image))


def graph_drawings(graphs: Iterable[Graph]) -> Drawings:
    """List `graph.png` for each graph."""
    from drivebench_pipeline.pictures.graphs import draw_graph

    return (("graph.png", partial(draw_graph, graph)) for graph in graphs)


def small_frame(path: Path) -> bytes:
    """A frame as a JPEG for a web page, without its metadata. Raises `OSError` if it is unusable."""
    from drivebench_pipeline.pictures.canvas import Canvas

    return Canvas.of_photo(_read_frame(path), longest_px=_SMALL_FRAME_PX).jpeg(_SMALL_FRAME_QUALITY)


def small_marked_pictures(plain: bytes, markings: Iterable[Sequence[Mark]]) -> list[bytes]:
    """A picture at the size of a `small_frame`, once with each set of marks. It is decoded only once."""
    from drivebench_pipeline.pictures.canvas import Canvas

    small = Canvas.of_photo(plain, longest_px=_SMALL_FRAME_PX)
    return [with_marks(small.copy(), marks[0].camera, marks).jpeg(_SMALL_FRAME_QUALITY) for marks in markings]


def _read_frame(path: Path) -> bytes:
    """Raises `OSError` unless it is a plain file of a size that a frame may have."""
    if not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
        raise OSError("missing, or too large")
    return path.read_bytes()


def _camera(source: Source, image: ImageRef, view: CameraView | None) -> bytes:
    from drivebench_pipeline.pictures.canvas import Canvas

    path = source.image_path(image)
    try:
        return view.draw(_read_frame(path)) if view else Canvas.of_photo(_read_frame(path)).jpeg()
    except OSError:
        remedy = "Copy it again, or point the source's `images` at the dataset."
        raise InputError(path, "is missing or is not a whole image", remedy) from None
