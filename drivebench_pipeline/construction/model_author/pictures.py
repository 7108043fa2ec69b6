"""The annotated pictures that an authoring model is shown of a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.marks import FROM_ABOVE
from drivebench_pipeline.domain.records import SLOTS, Sample
from drivebench_pipeline.models import inputs
from drivebench_pipeline.models.drawn import cached_drawing
from drivebench_pipeline.models.frames import Frames, block_frames, block_stamps
from drivebench_pipeline.models.hosted.pictures import picture_bytes
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.pictures.birds_eye import SIDE_PX, birds_eye_views
from drivebench_pipeline.pictures.cameras import CameraView, camera_view
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import FolderStore

DRAWING_VERSION = 1
"""Raise it only when a model should see the new drawings: every request with a picture is then paid again."""
LEGEND = (
    "In the pictures, each annotated road user has a box and its id: vehicles are peach, pedestrians green "
    "and two-wheelers yellow. Whatever has no box has no id. The views from above all have the same scale "
    "and origin, with the ego's present heading up and the ego in cyan; an arrow means that a box is moving."
)


def pictures_signature(project: Project, partition: Partition) -> object:
    """Changes when a block's pictures may, given the same rows. No image is opened."""
    return DRAWING_VERSION, block_stamps(project, partition)


def block_pictures(
    project: Project, partition: Partition, samples: Iterable[Sample], slots: Sequence[str] = SLOTS
) -> dict[tuple[str, str], Frames]:
    """By slot, each sample's annotated cameras and then its bird's-eye view. Some logs have no cameras."""
    listed = list(samples)
    preset = Preset(name="annotated", images=[View.model_validate({"times": list(slots)})])
    frames = block_frames(project, partition, preset, [s.record for s in listed if s.record.images])
    store = FolderStore(project.cache_dir)
    return {
        sample.record.sample_key: _annotated(
            store, sample, frames.get(sample.record.sample_key, Frames()), slots
        )
        for sample in listed
    }


def captioned(pictures: Sequence[Picture]) -> tuple[str | Picture, ...]:
    """The legend, then each picture after its caption."""
    return (LEGEND, *inputs.captioned(pictures)) if pictures else ()


def _annotated(store: FolderStore, sample: Sample, frames: Frames, slots: Sequence[str]) -> Frames:
    if frames.fault:
        return frames
    views, pictures = birds_eye_views(sample), []
    map_hash = fingerprint([(a.layer, a.outline, a.holes) for a in sample.areas], sample.lines)
    for slot in (slot for slot in SLOTS if slot in slots):
        for frame in (frame for frame in frames.pictures if frame.slot == slot):
            view = camera_view(sample, slot, str(frame.camera))
            pictures.append(_camera(store, frame, view) if view else frame)
        above = views[slot]
        name = fingerprint(DRAWING_VERSION, replace(above, areas=[], lines=[]), map_hash)
        pictures.append(cached_drawing(store, name, "png", above.draw, (SIDE_PX, SIDE_PX), slot, FROM_ABOVE))
    return Frames(tuple(pictures))


def _camera(store: FolderStore, frame: Picture, view: CameraView) -> Picture:
    def draw() -> bytes:
        try:
            return view.draw(picture_bytes(frame))
        except OSError:
            raise RequestError(
                f"{frame.path} is not a whole image. Copy it again.", transient=False
            ) from None

    name = fingerprint(DRAWING_VERSION, frame.sha256, view)
    return cached_drawing(store, name, "jpg", draw, view.size_px, frame.slot, frame.camera)
