"""The pictures that are drawn for a model: views from above, and a question's marked picture.

Each is named by a hash of what it is drawn from, and that name is what enters a request's key. So nothing is
drawn until a request is sent, and another Pillow, or a deleted cache, never makes anyone pay again.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.marks import FROM_ABOVE, Mark
from drivebench_pipeline.domain.records import Record, Sample
from drivebench_pipeline.domain.rows import SampleKey, by_sample
from drivebench_pipeline.models.hosted.pictures import picture_bytes
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.pictures.birds_eye import SIDE_PX
from drivebench_pipeline.pictures.marks import MARKS_VERSION, draw_marks, views_from_above
from drivebench_pipeline.pictures.moments import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import FolderStore
from drivebench_pipeline.storage.tables.logs import AGENTS, MAP_AREAS, MAP_LINES

MARKED = "marked"
"""Stands for the marked picture's camera, whose true name would tell twins apart."""


def cached_drawing(
    store: FolderStore,
    name: str,
    suffix: str,
    draw: Callable[[], bytes],
    size_px: tuple[int, int],
    slot: str | None,
    camera: str | None,
) -> Picture:
    """A picture that is drawn when it is first sent, and then kept in the cache."""
    key = f"pictures/{name[:2]}/{name}.{suffix}"

    def kept_or_drawn() -> bytes:
        if not (data := store.get(key)):
            store.put(key, data := draw())
        return data

    return Picture(store.local_path(key), name, size_px, slot, camera, kept_or_drawn)


def pictures_from_above(
    project: Project, partition: Partition, records: Iterable[Record], size_px: tuple[int, int] | None
) -> dict[SampleKey, dict[str, Picture]]:
    """Each sample's views by slot: the map and the road users, without labels."""
    lake, store, found = project.lake, FolderStore(project.cache_dir), {}
    agents, areas = by_sample(lake.read(AGENTS, partition)), by_sample(lake.read(MAP_AREAS, partition))
    lines = by_sample(lake.read(MAP_LINES, partition))
    for record in records:
        key = record.sample_key
        sample = Sample(record=record, agents=agents[key], areas=areas[key], lines=lines[key])
        map_hash = fingerprint([(a.layer, a.outline, a.holes) for a in sample.areas], sample.lines)
        found[key] = {
            slot: cached_drawing(
                store,
                fingerprint("unlabelled", MARKS_VERSION, replace(view, areas=[], lines=[]), map_hash),
                "png",
                partial(view.draw, with_labels=False),
                size_px or (SIDE_PX, SIDE_PX),
                slot,
                FROM_ABOVE,
            )
            for slot, view in views_from_above(sample).items()
        }
    return found


def marked_picture(frames: Collection[Picture], marks: Sequence[Mark]) -> Picture | None:
    """The marks on their camera's T=0 frame, or else on the view from above. None if neither is at hand."""
    now = {frame.camera: frame for frame in frames if frame.slot == NOW_SLOT}
    camera = marks[0].camera
    if camera not in now and all(mark.outline for mark in marks):
        camera = FROM_ABOVE
    if (frame := now.get(camera)) is None:
        return None

    def draw() -> bytes:
        try:
            return draw_marks(picture_bytes(frame), camera, marks, frame.size_px)
        except OSError:
            message = f"{frame.path} is not a whole image. Copy it again."
            raise RequestError(message, transient=False) from None

    shapes = [(m.tag, m.outline) if camera == FROM_ABOVE else (m.tag, m.box, m.line) for m in marks]
    name = fingerprint(MARKED, MARKS_VERSION, frame.sha256, camera, shapes)
    return replace(frame, sha256=name, camera=MARKED, draw=draw, only_marked=False)
