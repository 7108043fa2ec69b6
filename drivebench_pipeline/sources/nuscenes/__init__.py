"""The kind `nuscenes`: JSON tables, read column-wise."""

import re
from pathlib import Path
from typing import Literal

from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.sources.base import SHARE_ALIKE, Source, SourceContext, Terms
from drivebench_pipeline.sources.logs import LogEntry, timestamp_us


class NuscenesEntry(LogEntry):
    """A nuScenes download."""

    kind: Literal["nuscenes"]
    version: str | None = None

    title = "nuScenes tables"
    path_hint = "Give the folder that holds `v1.0-trainval` or `v1.0-mini`, with all its tables."
    telltales = ("sample_data.json", "scene.json", "sample_annotation.json")
    class_names = {"pedestrian": "human", "obstacle": "animal movable_object static_object"}
    terms = Terms(
        SHARE_ALIKE,
        "nuScenes, © Motional AD Inc., with its terms of use (https://www.nuscenes.org/terms-of-use). "
        "Caesar et al., “nuScenes: A multimodal dataset for autonomous driving”, CVPR 2020.",
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.sources.nuscenes.source import version_folders

        return bool(version_folders(path))

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.sources.nuscenes.source import NuscenesSource

        return {"": NuscenesSource(self, context)}

    @classmethod
    def release_meta(cls, record: Record) -> Json:
        return {
            "nuscenes_scene": record.scene_id.removeprefix("nuscenes-"),
            "timestamp": timestamp_us(record),
        }

    @classmethod
    def log_of_image(cls, path: str) -> str | None:
        named = re.search(r"([^/]+)__CAM_\w+__\d+\.jpg$", path)
        return named[1] if named else None
