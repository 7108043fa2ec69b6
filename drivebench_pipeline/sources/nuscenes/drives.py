"""Read the scenes of a nuScenes download as drives."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError, require_extra, suggest
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.base import SourceContext, inner_path
from drivebench_pipeline.sources.logs import LogEntry
from drivebench_pipeline.sources.logs.drive import NO_BOXES, Boxes, CameraShot, Drive, Keyframe, Pose, Whole
from drivebench_pipeline.sources.logs.source import BrokenLogError
from drivebench_pipeline.sources.nuscenes.cache import TableCache
from drivebench_pipeline.sources.nuscenes.maps import NuscenesMaps
from drivebench_pipeline.sources.nuscenes.rows import (
    CAMERAS,
    EGO_CHANNEL,
    BrokenSceneError,
    CheckedColumns,
    SceneRow,
)
from drivebench_pipeline.sources.nuscenes.source import TABLES, NuscenesLayout

LATEST_MICROSECOND = 2**63 // 1000
_CHANNELS = (EGO_CHANNEL, *CAMERAS)
_VISIBLE_SHARE = {"": np.nan, "1": 0.0, "2": 0.4, "3": 0.6, "4": 0.8}
_NO_SAMPLE = "its sample_token is not in sample.json"
_NO_EGO = f"sample_data.json has no {EGO_CHANNEL} keyframe for it, so the ego has no pose"
_OF_MOUNT = "of its row in calibrated_sensor.json"

DATASET = "nuscenes"


@cache
def official_splits() -> dict[str, frozenset[str]]:
    """The lists in the devkit's `splits` module, read as data: importing the devkit takes seconds."""
    require_extra("nuscenes", "reading nuScenes logs")
    devkit = find_spec("nuscenes")
    assert devkit and devkit.origin
    module = ast.parse((Path(devkit.origin).parent / "utils" / "splits.py").read_bytes())
    splits = {
        ast.unparse(node.targets[0]): frozenset(ast.literal_eval(node.value))
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.List)
    }
    return splits | {"train": splits["train_detect"] | splits["train_track"]}


class NuscenesScenes:
    """The scenes of one download, under one entry's options."""

    def __init__(self, layout: NuscenesLayout, entry: LogEntry, context: SourceContext) -> None:
        self._layout, self._entry, self._place = layout, entry, context.place
        self._cache = TableCache(layout, context.cache_dir, entry.path)
        self._maps = NuscenesMaps(layout, context.cache_dir, entry.path)

    @cached_property
    def _rows(self) -> dict[str, list[SceneRow]]:
        """By scene id. More than one row means that scenes share a name."""
        wanted, rows = self._wanted_names(), defaultdict(list)
        for row in sorted(self._cache.scenes(), key=str):
            if wanted is None or row.name in wanted:
                rows[f"{DATASET}-{row.name or row.token or 'unnamed'}"].append(row)
        if not rows:
            problem = f"{self._layout.tables} holds no scene of the split {self._entry.split!r}"
            raise InputError(self._place("split"), problem, "Choose another `split` or `version`.")
        return dict(rows)

    def _wanted_names(self) -> frozenset[str] | None:
        split = self._entry.split
        if split is None:
            return None
        if split in official_splits():
            return official_splits()[split]
        custom = _custom_splits(self._layout.custom_splits)
        if split not in custom:
            remedy = suggest(split, official_splits() | custom)
            raise InputError(self._place("split"), f"unknown split {split!r}", remedy)
        return custom[split]

    def scene_ids(self) -> list[str]:
        """The ids of the scenes in the entry's split."""
        return list(self._rows)

    @cached_property
    def _table_files(self) -> list[str]:
        return [self._layout.relative(self._layout.table(name)) for name in TABLES]

    def _raw_files(self, row: SceneRow) -> list[str]:
        path = self._maps.file(row)
        return self._table_files + ([self._layout.relative(path)] if path else [])

    def categories(self, scene_ids: Iterable[str]) -> set[str]:
        """Those that these scenes' annotations have."""
        parts = (self._cache.parts(row.token or "") for scene_id in scene_ids for row in self._rows[scene_id])
        columns = (part["annotations"].column("category") for part in parts if "annotations" in part)
        return {name for column in columns for name in column.unique().to_pylist() if name}

    def content(self, scene_id: str) -> object:
        """Whatever a scene's drive is made from, for hashing."""
        return [
            (*row, _split(row), self._maps.digest(row), self._raw_files(row)) for row in self._rows[scene_id]
        ]

    def drive(self, scene_id: str) -> Drive:
        """One scene as a drive, or `BrokenLogError`."""
        try:
            return self._drive(scene_id, _only(self._rows[scene_id]))
        except BrokenSceneError as error:
            raise BrokenLogError(f"{self._layout.tables.name}/{error}") from None

    def _drive(self, scene_id: str, row: SceneRow) -> Drive:
        reader = _SceneReader(row, self._cache.parts(row.token or ""))
        road_map, map_warnings = self._maps.around(row, reader.keyframes)
        return Drive(
            scene_id=scene_id,
            dataset=DATASET,
            synthetic=row.synthetic,
            log_id=row.logfile,
            location=row.location,
            split=_split(row),
            raw_files=self._raw_files(row),
            keyframes=reader.keyframes,
            boxes=reader.boxes,
            map=road_map,
            warnings=reader.warnings + map_warnings,
        )


def _split_of(scene_name: str | None) -> str | None:
    return next((name for name in ("train", "val", "test") if scene_name in official_splits()[name]), None)


def _custom_splits(path: Path) -> dict[str, frozenset[str]]:
    splits = read_json(path) if path.exists() else {}
    if not isinstance(splits, dict) or not all(isinstance(names, list) for names in splits.values()):
        raise InputError(path, "is not a list of splits", 'Write it as {"my_split": ["scene-0001", …]}.')
    return {split: frozenset(map(str, names)) for split, names in splits.items()}


class _SceneReader:
    """One scene's keyframes and boxes. What cannot be trusted is a `BrokenSceneError`."""

    def __init__(self, scene: SceneRow, parts: Mapping[str, pa.RecordBatch]) -> None:
        self.warnings: list[str] = []
        self.keyframes: list[Keyframe] = []
        self.boxes = NO_BOXES
        self._frames = _in_time(CheckedColumns("sample", parts["keyframes"])) if "keyframes" in parts else []
        self._tokens = [token for _, token, _, _ in self._frames]
        self._check_chain(scene)
        if "captures" in parts:
            self.keyframes = self._keyframes(CheckedColumns("sample_data", parts["captures"]))
        elif self._frames:
            raise BrokenSceneError("sample", self._tokens[0], _NO_EGO)
        if "annotations" in parts:
            self.boxes = self._boxes(CheckedColumns("sample_annotation", parts["annotations"]))
        elif not scene.synthetic:
            self.warnings.append(
                "It has no annotations, as in the test split, so its samples have no agents."
            )

    def _check_chain(self, scene: SceneRow) -> None:
        """Time gives the order. The links only show a lost keyframe, which would renumber the samples."""
        tokens = ["", *self._tokens, ""]
        first, last = tokens[1], tokens[-2]
        if (scene.first_sample_token or first, scene.last_sample_token or last) != (first, last):
            raise BrokenSceneError("scene", scene.token, "its first or last keyframe is not in sample.json")
        for index, (timestamp, token, before, after) in enumerate(self._frames):
            if index and timestamp == self._frames[index - 1][0]:
                raise BrokenSceneError("sample", token, "another keyframe has the same timestamp")
            for link, given, by_time in (("prev", before, tokens[index]), ("next", after, tokens[index + 2])):
                if given and given != by_time:
                    fault = f"its `{link}` is {given}, which is not its neighbour in time in this scene"
                    raise BrokenSceneError("sample", token, fault)

    def _keyframes(self, rows: CheckedColumns) -> list[Keyframe]:
        frames = rows.places_in("sample_token", self._tokens, _NO_SAMPLE)
        channels = rows.places_in("channel", _CHANNELS, "its calibrated_sensor_token leads to no sensor")
        fault = "its row in ego_pose.json is missing, or its translation is not three numbers"
        at_m = rows.numbers("ego_translation", (3,), fault)
        turns = rows.rotations("ego_rotation", "the rotation of its row in ego_pose.json is not a quaternion")
        for number, channel in enumerate(_CHANNELS):
            keys = np.where(channels == number, frames, len(self._frames) + np.arange(len(rows)))
            rows.require_distinct(keys, f"its keyframe has another {channel}")
        grid = np.full((len(self._frames), len(_CHANNELS)), -1)
        grid[frames, channels] = np.arange(len(rows))
        if (grid[:, 0] < 0).any():
            raise BrokenSceneError("sample", self._tokens[grid[:, 0].argmin()], _NO_EGO)
        if lacking := (grid < 0).sum():
            self.warnings.append(
                f"sample_data.json lacks {lacking} of its camera keyframes. Models do not get those frames, "
                "and road users that only they show count as hidden."
            )
        shots = _shots(rows, channels, turns, at_m)
        return [
            Keyframe(
                number,
                token,
                timestamp * 1000,
                Pose(turns[ego], at_m[ego]),
                [shots[n] for n in taken if n >= 0],
            )
            for number, ((timestamp, token, _, _), (ego, *taken)) in enumerate(
                zip(self._frames, grid.tolist(), strict=True)
            )
        ]

    def _boxes(self, rows: CheckedColumns) -> Boxes:
        frames = rows.places_in("sample_token", self._tokens, _NO_SAMPLE)
        rows.require(rows.values("has_instance"), "its instance_token is not in instance.json")
        rows.require(rows.has("category"), "its instance's category_token is not in category.json")
        rows.require(rows.has("attribute"), "its attribute token is not in attribute.json")
        grades = rows.places_in("visibility", [*_VISIBLE_SHARE], "its visibility_token is not 1, 2, 3 or 4")
        sizes_m = rows.numbers("size", (3,), fault := "its size is not three positive numbers")
        rows.require((sizes_m > 0).all(axis=1), fault)
        instances, tracks = rows.coded("instance_token")
        fault = "its instance has another box in the same keyframe"
        rows.require_distinct(tracks * len(self._frames) + frames, fault)
        counted = np.zeros(len(instances), dtype=int)
        np.maximum.at(counted, tracks, rows.values("instance_size"))
        if lost := sum(np.maximum(counted - np.bincount(tracks), 0).tolist()):
            self.warnings.append(
                f"sample_annotation.json lacks {lost} of the boxes that instance.json counts. "
                "If you did not remove them, copy it again."
            )
        return Boxes(
            keyframes=frames,
            track_ids=np.array(instances, dtype=object)[tracks].tolist(),
            categories=rows.texts("category"),
            centres_m=rows.numbers("translation", (3,), "its translation is not three numbers"),
            rotations=rows.rotations("rotation", "its rotation is not a quaternion"),
            sizes_m=sizes_m[:, [1, 0, 2]],  # The width comes first.
            visibility=np.array([*_VISIBLE_SHARE.values()])[grades],
            attributes=rows.texts("attribute"),
        )


def _in_time(rows: CheckedColumns) -> list[tuple[int, str, str | None, str | None]]:
    """Each keyframe's timestamp, token and links."""
    timestamps = rows.values("timestamp")
    fault = "its timestamp is not a number of microseconds"
    rows.require((timestamps >= 0) & (timestamps < LATEST_MICROSECOND), fault)
    frames = zip(*map(rows.listed, ("timestamp", "token", "prev", "next")), strict=True)
    return sorted(frames, key=lambda frame: frame[:2])


def _shots(
    rows: CheckedColumns, channels: Whole, ego_turns: Floats, ego_at_m: Floats
) -> dict[int, CameraShot]:
    """By row."""
    mounts_m = rows.numbers("sensor_translation", (3,), f"the translation {_OF_MOUNT} is not three numbers")
    turns = ego_turns @ rows.rotations("sensor_rotation", f"the rotation {_OF_MOUNT} is not a quaternion")
    at_m = (ego_turns @ mounts_m[..., None])[..., 0] + ego_at_m
    is_lidar, fault = channels == 0, f"the camera_intrinsic {_OF_MOUNT} is not 3×3 numbers"
    intrinsics = rows.numbers("intrinsic", (3, 3), fault, spared=is_lidar).tolist()
    has_size = (rows.values("width") > 0) & (rows.values("height") > 0)
    rows.require(is_lidar | has_size, "its width and height are not positive numbers")
    paths = [inner_path(name or "") for name in rows.listed("filename")]
    rows.require(is_lidar | [*map(bool, paths)], "its filename is not a path inside the dataset")
    widths, heights = rows.listed("width"), rows.listed("height")
    return {
        n: CameraShot(
            _CHANNELS[channel].lower(),
            paths[n],
            Pose(turns[n], at_m[n]),
            intrinsics[n],
            widths[n],
            heights[n],
        )
        for n, channel in enumerate(channels.tolist())
        if channel
    }


def _split(row: SceneRow) -> str | None:
    return None if row.synthetic else _split_of(row.name)


def _only(rows: list[SceneRow]) -> SceneRow:
    row = rows[0]
    if len(rows) > 1:
        raise BrokenSceneError("scene", row.token, f"row {rows[1].token} is also named {row.name!r}")
    if not row.token or not row.name:
        raise BrokenSceneError("scene", row.token or row.name, "it lacks its token or its name")
    if row.log_token is None:
        raise BrokenSceneError("scene", row.token, "its log_token is not in log.json")
    return row
