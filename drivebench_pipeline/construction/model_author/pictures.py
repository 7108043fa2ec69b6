"""The pictures that a model is shown of a sample.

Each is named by a hash of what it is drawn from, and that name is what enters a request's key. So nothing is
drawn until a request is sent, and another Pillow, or a deleted cache, never makes anyone pay again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import SLOTS, Sample
from drivebench_pipeline.models import inputs
from drivebench_pipeline.models.frames import Frames, block_frames, block_stamps
from drivebench_pipeline.models.hosted.pictures import picture_bytes
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.pictures.birds_eye import SIDE_PX, birds_eye_views
from drivebench_pipeline.pictures.cameras import CameraView, camera_view
from drivebench_pipeline.pictures.moments import SLOT_TIMES_S
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import FolderStore

DRAWING_VERSION = 1
"""Raise it only when a model should see the new drawings: every request with a picture is then paid again."""
BIRDS_EYE = "bev"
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
    parts: list[str | Picture] = [LEGEND] if pictures else []
    for picture in pictures:
        seconds_ago = -SLOT_TIMES_S[str(picture.slot)]
        from_above = f"From above, {f'{seconds_ago:g} s ago' if seconds_ago else 'now'}:", picture
        parts += from_above if picture.camera == BIRDS_EYE else inputs.captioned((picture,))
    return tuple(parts)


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
        pictures.append(_kept(store, name, "png", above.draw, (SIDE_PX, SIDE_PX), slot, BIRDS_EYE))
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
    return _kept(store, name, "jpg", draw, view.size_px, frame.slot, frame.camera)


def _kept(
    store: FolderStore,
    name: str,
    suffix: str,
    draw: Callable[[], bytes],
    size_px: tuple[int, int],
    slot: str | None,
    camera: str | None,
) -> Picture:
    key = f"pictures/{name[:2]}/{name}.{suffix}"

    def kept_or_drawn() -> bytes:
        if not (data := store.get(key)):
            store.put(key, data := draw())
        return data

    return Picture(store.local_path(key), name, size_px, slot, camera, kept_or_drawn)
