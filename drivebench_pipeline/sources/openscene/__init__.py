"""The kind `openscene`, which NAVSIM uses too: nuPlan logs at 2 Hz."""

from pathlib import Path
from typing import Literal

from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import SHARE_ALIKE, Source, SourceContext, Terms
from drivebench_pipeline.sources.logs import LogEntry, log_path, timestamp_us


class OpenSceneEntry(LogEntry):
    """An OpenScene or NAVSIM download, or a part of one."""

    kind: Literal["openscene"]
    images: str | None = None
    maps: str | None = None

    title = "OpenScene logs"
    path_hint = (
        "Give the folder that holds `navsim_logs` or `meta_datas`, a split in it, or one log's `.pkl`."
    )
    class_names = {"obstacle": "barrier czone_sign generic_object traffic_cone"}
    terms = Terms(
        SHARE_ALIKE,
        "OpenScene, by the OpenScene contributors (2023), which is made from nuPlan, © Motional AD Inc., and "
        "keeps its terms of use. Caesar et al., “nuPlan: A closed-loop ML-based planning benchmark for "
        "autonomous vehicles”, 2021.",
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.sources.openscene.source import is_openscene

        return is_openscene(path)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.sources.openscene.source import OpenSceneSource, openscene_splits

        images, maps = (context.resolve(folder) if folder else None for folder in (self.images, self.maps))
        return OpenSceneSource.of_splits(
            self, context, openscene_splits(context.path), images=images, maps=maps
        )

    @classmethod
    def near_miss(cls, path: Path, file: Path) -> InputError | None:
        if file.suffix.lower() != ".pkl" or path not in (file, file.parent):
            return None
        remedy = "Keep OpenScene's logs in `navsim_logs/<split>/` or `meta_datas/<split>/`."
        return InputError(file, "is a pickle without the name or the folder of an OpenScene log", remedy)

    @classmethod
    def release_meta(cls, record: Record) -> Json:
        return {
            "map_location": record.location,
            "timestamp": timestamp_us(record),
            "pkl_path": log_path(record, ".pkl"),
        }
