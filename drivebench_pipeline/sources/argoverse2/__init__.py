"""The kind `argoverse2`: the Argoverse 2 sensor dataset."""

from pathlib import Path
from typing import Literal

from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.sources.base import SHARE_ALIKE, Source, SourceContext, Terms
from drivebench_pipeline.sources.logs import LogEntry, log_path


class Argoverse2Entry(LogEntry):
    """An Argoverse 2 download, or a part of one."""

    kind: Literal["argoverse2"]

    title = "Argoverse 2 logs"
    path_hint = (
        "Give the data root, `sensor`, a split, or a log's folder, which has `city_SE3_egovehicle.feather`."
    )
    telltales = ("annotations.feather", "city_se3_egovehicle.feather")
    class_names = {
        "pedestrian": "official_signaler wheelchair stroller",
        "car": "regular_vehicle",
        "truck": "large_vehicle box_truck truck_cab",
        "trailer": "vehicular_trailer",
        "bus": "school_bus articulated_bus",
        "vehicle": "railed_vehicle",
        "bicycle": "bicyclist wheeled_rider",
        "motorcycle": "motorcyclist",
        "obstacle": "bollard construction_barrel construction_cone dog sign stop_sign message_board_trailer "
        "mobile_pedestrian_crossing_sign mobile_pedestrian_sign traffic_light_trailer wheeled_device",
    }
    terms = Terms(
        SHARE_ALIKE,
        "Argoverse 2, © Argo AI, LLC, with its terms of use (https://www.argoverse.org/about.html). Wilson "
        "et al., “Argoverse 2: Next Generation Datasets for Self-Driving Perception and Forecasting”, "
        "NeurIPS Datasets and Benchmarks 2021.",
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.sources.argoverse2.source import argoverse2_splits

        return bool(argoverse2_splits(path))

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.sources.argoverse2.source import Argoverse2Source, argoverse2_splits

        return Argoverse2Source.of_splits(self, context, argoverse2_splits(context.path))

    @classmethod
    def release_meta(cls, record: Record) -> Json:
        return {"scene_uuid": record.log_id, "raw_data_dir": log_path(record, "")}
