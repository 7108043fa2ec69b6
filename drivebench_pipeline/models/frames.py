"""The pictures that a preset shows of a sample: camera frames, views from above and marked pictures.

A drawn picture is named by a hash of what it is drawn from, and that name enters a request's key. So nothing
is drawn until a request is sent, and another Pillow, or a deleted cache, never makes anyone pay again.
"""

import hashlib
import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import FROM_ABOVE, Mark
from drivebench_pipeline.domain.records import (
    AGENTS,
    MAP_AREAS,
    MAP_LINES,
    MAX_IMAGE_BYTES,
    REAR_CAMERA,
    REAR_PAIR,
    RECORDS,
    SLOTS,
    ImageRef,
    Record,
    Sample,
)
from drivebench_pipeline.domain.tables import SampleKey, by_sample
from drivebench_pipeline.files import stamp
from drivebench_pipeline.models.images import broken_image, picture_bytes
from drivebench_pipeline.models.presets import Preset
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.pictures.birds_eye import SIDE_PX
from drivebench_pipeline.pictures.marks import MARKS_VERSION, draw_marks, views_from_above
from drivebench_pipeline.pictures.scene import NOW_SLOT
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import FileDigests, Latest, kept
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import FolderStore

MARKED = "marked"
"""Stands for the marked picture's camera, whose true name would tell twins apart."""
_MISSING, _UNREADABLE, _UNDECODABLE = "is missing", "cannot be read", "is not a whole image"
_NOT_HASHED = "lies outside this run"
_FAULTS = {_MISSING, _UNREADABLE, _UNDECODABLE, _NOT_HASHED}
_HEADER_BYTES = 2**16
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_ENDS_A_SCAN = np.array([code != 0 and not 0xD0 <= code <= 0xD7 for code in range(256)])
"""By the byte that follows 0xFF."""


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
            raise broken_image(frame) from None

    shapes = [(m.tag, m.outline) if camera == FROM_ABOVE else (m.tag, m.box, m.line) for m in marks]
    states = [mark.signal_state for mark in marks if mark.signal_state]
    name = fingerprint(MARKED, MARKS_VERSION, frame.sha256, camera, shapes, *states)
    return replace(frame, sha256=name, camera=MARKED, draw=draw, only_marked=False)


@dataclass(frozen=True)
class Frames:
    """A sample's pictures in the order shown, or why it cannot be shown."""

    pictures: tuple[Picture, ...] = ()
    fault: str | None = None

    @property
    def unmarked(self) -> tuple[Picture, ...]:
        """Those that are sent as they are."""
        return tuple(picture for picture in self.pictures if not picture.only_marked)

    @property
    def content(self) -> object:
        return self.fault or [(p.slot, p.camera, p.sha256, p.size_px) for p in self.unmarked]


def wanted_frames(preset: Preset, record: Record) -> list[tuple[str, str]]:
    """Slot and camera of each frame, in order. A rig with two rear cameras shows both for `cam_back`."""
    if preset.every_picture:
        return [(image.slot, image.camera) for image in record.images if preset.images]
    rig = {image.camera for image in record.images} | {camera.camera for camera in record.calibration}
    rear = REAR_PAIR if REAR_CAMERA not in rig and rig.intersection(REAR_PAIR) else (REAR_CAMERA,)
    wanted = [
        (slot, camera)
        for view in preset.images
        for named in view.cameras
        for camera in (rear if named == REAR_CAMERA else (named,))
        for slot in view.times
    ]
    cameras = [camera for _, camera in wanted]

    def position(frame: tuple[str, str]) -> tuple[int, int]:
        time, camera = SLOTS.index(frame[0]), cameras.index(frame[1])
        return (time, camera) if preset.order == "time" else (camera, time)

    return sorted(set(wanted), key=position)


def block_stamps(project: ProjectReader, partition: Partition) -> str:
    """Return a hash that changes with any image file of a block. It opens no image."""
    block = Partition(partition.source, partition.block)
    files = tuple(project.file_keys([RECORDS], block))

    def listed() -> list[dict[str, str]]:
        return [image for row in project.read_columns(RECORDS, block, "images") for image in row["images"]]

    def stamps() -> str:
        source = catalog(project).source(block.source)
        images = kept(project.cache_dir, ("models", "images", block), files, listed)
        paths = (source.image_path(ImageRef(**image)) for image in images)
        return fingerprint([stamp(path) or project.shown(path) for path in paths])

    return _stamps_of(project, block).get(files, stamps)


def block_frames(
    project: ProjectReader,
    partition: Partition,
    preset: Preset,
    records: Sequence[Record],
    also_opened: Collection[str] = (),
    marked_cameras: Mapping[SampleKey, Collection[str]] | None = None,
) -> dict[SampleKey, Frames]:
    """Check and hash each sample's frames, and the T=0 frames of its `marked_cameras`.

    Files of scenes that `--scene` or `--limit` leave out are not opened.
    """
    source = catalog(project).source(partition.source)
    scenes = catalog(project).scenes_in_scope(partition.source)
    paths: dict[SampleKey, dict[tuple[str, str], Path | None]] = {}
    wanted: dict[SampleKey, list[tuple[str, str]]] = {}
    for record in records:
        listed = {(image.slot, image.camera): image for image in record.images}
        wanted[record.sample_key] = wanted_frames(preset, record)
        marked = [(SLOTS[-1], camera) for camera in sorted((marked_cameras or {}).get(record.sample_key, ()))]
        paths[record.sample_key] = {
            frame: source.image_path(listed[frame]) if frame in listed else None
            for frame in (*wanted[record.sample_key], *marked)
        }
    name = "models", "image digests", partition.source, partition.block
    store = FileDigests(project.cache_dir, name, _image_digest, passing=[_UNREADABLE])
    digests: dict[Path, str] = {}
    needed: list[Path] = []
    for (scene_id, _), sample in paths.items():
        if scenes is None or scene_id in scenes or scene_id in also_opened:
            needed += filter(None, sample.values())
        else:
            digests |= {path: store.known(path) or _NOT_HASHED for path in filter(None, sample.values())}
    digests |= store.of(needed, partial(project.on_progress, f"Checking the images of {partition.source}"))
    above = {}
    if FROM_ABOVE in preset.cameras:
        above = _pictures_from_above(project, partition, records, preset.size_px)

    def frames_of(key: SampleKey) -> Frames:
        pictures, faults = [], []
        for (slot, camera), path in paths[key].items():
            only_marked = (slot, camera) not in wanted[key]
            if camera == FROM_ABOVE:
                pictures.append(replace(above[key][slot], only_marked=only_marked))
            elif path is None:
                faults.append(f"the sample lists no {camera} frame at {slot}")
            elif digests[path] in _FAULTS:
                faults.append(f"{project.shown(path)} {digests[path]}")
            else:
                sha256, *own = digests[path].split()  # An older cache holds only the hash.
                whole = (own[0], (int(own[1]), int(own[2]))) if own else None
                pictures.append(Picture(path, sha256, preset.size_px, slot, camera, None, only_marked, whole))
        if faults:
            return Frames(fault=f"{len(faults)} of {len(paths[key])} images unusable: {faults[0]}")
        return Frames(tuple(pictures))

    return {key: frames_of(key) for key in paths}


def _pictures_from_above(
    project: ProjectReader, partition: Partition, records: Iterable[Record], size_px: tuple[int, int] | None
) -> dict[SampleKey, dict[str, Picture]]:
    """Each sample's views by slot: the map and the road users, without labels."""
    store, found = FolderStore(project.cache_dir), {}
    agents, areas = by_sample(project.read(AGENTS, partition)), by_sample(project.read(MAP_AREAS, partition))
    lines = by_sample(project.read(MAP_LINES, partition))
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


@service
def _stamps_of(project: Project, block: Partition) -> Latest[str]:
    return Latest()


def _image_digest(path: Path) -> str:
    """The SHA-256, format, width and height of an image that decodes to its end, or else its fault."""
    try:
        if not path.is_file():
            return _MISSING
        if path.stat().st_size > MAX_IMAGE_BYTES:
            return _UNDECODABLE
        data = path.read_bytes()
    except OSError:
        return _UNREADABLE
    rest = _without_last_scan(data)
    found = _found_in_header(rest) if len(rest) <= _HEADER_BYTES else _found_in(rest)
    return f"{hashlib.sha256(data).hexdigest()} {found}" if found else _UNDECODABLE


def _found_in(data: bytes) -> str | None:
    """Decode an image, and return its format, width and height. None if it is not whole."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data)) as image:
            found = f"{image.format} {image.width} {image.height}"
            image.draft("L", (1, 1))  # A JPEG then decodes at an eighth of its size, still to the last byte.
            image.load()
    except MemoryError:  # No verdict on the file, and verdicts are kept.
        raise
    except Exception:  # Pillow's decoders raise many kinds.
        return None
    return found


_found_in_header = lru_cache(maxsize=64)(_found_in)
"""A camera's JPEGs often differ only in their pixels, as nuScenes' do. Then one is decoded for all."""


def _without_last_scan(data: bytes) -> bytes:
    """Drop the pixels of a JPEG's last scan, if the file ends right after it.

    A decoder forgives any damage to pixels, and takes most of its time over them, so the verdict is the same.
    """
    if not (data.startswith(_JPEG_START) and data.endswith(_JPEG_END)):
        return data
    codes = np.frombuffer(data, np.uint8)
    (escapes,) = (codes[:-2] == 0xFF).nonzero()
    last = int(escapes[_ENDS_A_SCAN[codes[escapes + 1]]][-1])
    start = last + 2 + int.from_bytes(data[last + 2 : last + 4])
    is_scan = data.startswith(_JPEG_SCAN, last) and start < len(data) - 2
    return data[:start] + _JPEG_END if is_scan else data
