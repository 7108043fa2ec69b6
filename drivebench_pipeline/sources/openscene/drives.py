"""One log's pickle as a drive."""

from functools import cache
from pathlib import Path

import numpy as np

from drivebench_pipeline.domain.geometry import rotation_matrix
from drivebench_pipeline.sources.logs.drive import Boxes, Drive, Keyframe, into_world, ticks
from drivebench_pipeline.sources.logs.folders import entries
from drivebench_pipeline.sources.logs.rigs import camera_warnings
from drivebench_pipeline.sources.logs.source import BrokenLogError
from drivebench_pipeline.sources.openscene.frames import Frame
from drivebench_pipeline.sources.openscene.layout import data_root
from drivebench_pipeline.sources.openscene.maps import Maps
from drivebench_pipeline.sources.openscene.pickles import PickleError, load_pickle

KEYFRAME_NS = 500_000_000
GROUND_Z_M = -0.35
"""The ego's origin is the middle of its rear axle."""


def read_drive(scene_id: str, log: Path, split: str | None, maps: Maps, *, has_images: bool) -> Drive:
    frames = _frames(log)
    numbers = ticks(np.array([frame.timestamp_ns for frame in frames]), KEYFRAME_NS)
    if (is_early := np.diff(numbers) == 0).any():
        at_us = frames[is_early.argmax()].timestamp_ns // 1000
        raise _broken(log, f"the frame after the one at {at_us} is not 0.5 s later, as at 2 Hz")
    keyframes = [
        Keyframe(number, frame.token, frame.timestamp_ns, frame.ego, frame.shots, frame.speed_mps, frame.turn)
        for number, frame in zip(numbers.tolist(), frames, strict=True)
    ]
    boxes, location = _boxes(frames, keyframes), frames[0].location
    if track_id := boxes.repeated():
        raise _broken(log, f"the track {track_id} has two boxes in one frame")
    road_map, warnings = maps.of(location), camera_warnings(keyframes)
    if not has_images and any(shot.path for frame in frames for shot in frame.shots):
        warnings.append("Its camera images were not found. Set `images` to the `sensor_blobs` folder.")
    if bare := sum(not frame.is_annotated for frame in frames):
        warnings.append(f"{bare} of its {len(frames)} frames have no annotations, and so no agents.")
    if not road_map:
        warnings.append(
            f"There is no nuPlan map of {location or 'its city'}, so no trajectory is checked for "
            "leaving the road. Set `maps` to their folder."
        )
    return Drive(
        scene_id=scene_id,
        dataset="openscene",
        log_id=log.stem,
        location=location,
        split=split,
        raw_files=[log.relative_to(data_root(log)).as_posix(), *maps.raw_files(location)],
        keyframes=keyframes,
        boxes=boxes,
        map=road_map,
        warnings=warnings,
        ground_z_m=GROUND_Z_M,
    )


def pictured(drive: Drive, images: Path) -> frozenset[int]:
    """The places of the keyframes with a frame on disk. One that has lost only some cameras counts."""
    names_in = cache(lambda folder: {path.name for path in entries(images / folder)})

    def is_there(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in names_in(folder)

    return frozenset(
        index
        for index, keyframe in enumerate(drive.keyframes)
        if any(shot.path and is_there(shot.path) for shot in keyframe.shots)
    )


def _broken(log: Path, fault: str) -> BrokenLogError:
    return BrokenLogError(f"{log.name}: {fault}. Copy it again from the OpenScene download, version 1.1.")


def _frames(log: Path) -> list[Frame]:
    try:
        content = load_pickle(log)
    except PickleError as error:
        raise BrokenLogError(f"{log.name}: {error}") from None
    if not isinstance(content, list | tuple) or not content:
        raise _broken(log, "it is not a list of frames")
    frames = []
    for index, stated in enumerate(content):
        try:
            frames.append(Frame(stated))
        except ValueError as error:
            raise _broken(log, f"in frame {index}, {error}") from None
    return sorted(frames, key=lambda frame: frame.timestamp_ns)


def _boxes(frames: list[Frame], keyframes: list[Keyframe]) -> Boxes:
    stated = np.concatenate([frame.boxes for frame in frames])
    places = np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames])
    half_rad, zeros = stated[:, 6] / 2, np.zeros(len(stated))
    turns = rotation_matrix(np.column_stack([np.cos(half_rad), zeros, zeros, np.sin(half_rad)]))
    centres_m, rotations = into_world(keyframes, places, stated[:, :3], turns)
    return Boxes(
        keyframes=places,
        track_ids=[track_id for frame in frames for track_id in frame.track_ids],
        categories=[category for frame in frames for category in frame.categories],
        centres_m=centres_m,
        rotations=rotations,
        sizes_m=stated[:, 3:6],
    )
