"""One scene's rows as a drive."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import rotation_matrix
from drivebench_pipeline.sources.logs.drive import Boxes, Keyframe, Pose, Shot
from drivebench_pipeline.sources.nuscenes.rows import (
    CAMERAS,
    EGO_CHANNEL,
    AnnotationRow,
    BrokenSceneError,
    CaptureRow,
    KeyframeRow,
    SceneRow,
    broken,
    checked,
)
from drivebench_pipeline.sources.paths import inner_path

_VISIBLE_SHARE = {"": np.nan, "1": 0.0, "2": 0.4, "3": 0.6, "4": 0.8}


class SceneReader:
    """Raises `BrokenSceneError` for what cannot be trusted, and notes what is merely lacking."""

    def __init__(self, scene: SceneRow, parts: Mapping[str, Sequence[tuple[Any, ...]]]) -> None:
        self.warnings: list[str] = []
        self._scene = scene
        self._frames = sorted(checked(KeyframeRow, parts["keyframes"]), key=lambda row: row.timestamp)
        self._check_chain()
        self.keyframes = self._keyframes(checked(CaptureRow, parts["captures"]))
        self.boxes = self._boxes(checked(AnnotationRow, parts["annotations"]))

    def _check_chain(self) -> None:
        """Time gives the order. The links only show a lost keyframe, which would renumber the samples."""
        scene, tokens = self._scene, ["", *(row.token for row in self._frames), ""]
        if (scene.first_sample_token or tokens[1], scene.last_sample_token or tokens[-2]) != (
            tokens[1],
            tokens[-2],
        ):
            raise BrokenSceneError("scene", scene.token, "its first or last keyframe is not in sample.json")
        for index, row in enumerate(self._frames):
            if index and row.timestamp == self._frames[index - 1].timestamp:
                raise BrokenSceneError("sample", row.token, "another keyframe has the same timestamp")
            for link, given, by_time in (
                ("prev", row.prev, tokens[index]),
                ("next", row.next, tokens[index + 2]),
            ):
                if given and given != by_time:
                    fault = f"its `{link}` is {given}, which is not its neighbour in time in this scene"
                    raise BrokenSceneError("sample", row.token, fault)

    def _keyframes(self, rows: list[CaptureRow]) -> list[Keyframe]:
        egos = _poses([row.ego_rotation for row in rows], [row.ego_translation for row in rows])
        mounts = _poses([row.sensor_rotation for row in rows], [row.sensor_translation for row in rows])
        found: dict[tuple[str, str], int] = {}
        for index, row in enumerate(rows):
            if found.setdefault((row.sample_token, row.channel), index) != index:
                raise BrokenSceneError("sample_data", row.token, f"its keyframe has another {row.channel}")
        keyframes = []
        for number, frame in enumerate(self._frames):
            if (frame.token, EGO_CHANNEL) not in found:
                fault = f"sample_data.json has no {EGO_CHANNEL} keyframe for it, so the ego has no pose"
                raise BrokenSceneError("sample", frame.token, fault)
            taken = [found[frame.token, camera] for camera in CAMERAS if (frame.token, camera) in found]
            shots = [_shot(rows[index], egos[index].of(mounts[index])) for index in taken]
            ego = egos[found[frame.token, EGO_CHANNEL]]
            keyframes.append(Keyframe(number, frame.token, frame.timestamp * 1000, ego, shots))
        if lacking := sum(len(CAMERAS) - len(keyframe.shots) for keyframe in keyframes):
            self.warnings.append(
                f"sample_data.json lacks {lacking} of its camera keyframes. Models do not get those frames, "
                "and road users that only they show count as hidden."
            )
        return keyframes

    def _boxes(self, rows: list[AnnotationRow]) -> Boxes:
        cells: dict[tuple[str, str], AnnotationRow] = {}
        for row in rows:
            if cells.setdefault((row.instance_token, row.sample_token), row) is not row:
                fault = "its instance has another box in the same keyframe"
                raise BrokenSceneError("sample_annotation", row.token, fault)
        self._note_lost_boxes(rows, {row.instance_token: row for row in rows})
        frame_of = {frame.token: index for index, frame in enumerate(self._frames)}
        return Boxes(
            keyframes=np.array([frame_of[row.sample_token] for row in rows], dtype=int),
            track_ids=[row.instance_token for row in rows],
            categories=[row.category for row in rows],
            centres_m=np.reshape([row.translation for row in rows], (-1, 3)),
            rotations=rotation_matrix(np.reshape([row.rotation for row in rows], (-1, 4))),
            sizes_m=np.reshape([row.size for row in rows], (-1, 3))[:, [1, 0, 2]],  # The width comes first.
            visibility=np.array([_VISIBLE_SHARE[row.visibility] for row in rows]),
            attributes=[row.attribute for row in rows],
        )

    def _note_lost_boxes(self, rows: list[AnnotationRow], instances: dict[str, AnnotationRow]) -> None:
        counts = Counter(row.instance_token for row in rows)
        if lost := sum(max((row.instance_size or 0) - counts[token], 0) for token, row in instances.items()):
            self.warnings.append(
                f"sample_annotation.json lacks {lost} of the boxes that instance.json counts. "
                "If you did not remove them, copy it again."
            )
        if not rows and not self._scene.synthetic:
            self.warnings.append(
                "It has no annotations, as in the test split, so its samples have no agents."
            )


def _poses(quaternions: Sequence[Sequence[float]], translations: Sequence[Sequence[float]]) -> list[Pose]:
    rotations = rotation_matrix(np.reshape(quaternions, (-1, 4)))
    return [Pose(rotation, np.array(at)) for rotation, at in zip(rotations, translations, strict=True)]


def _shot(row: CaptureRow, pose: Pose) -> Shot:
    if row.intrinsic is None or len(row.intrinsic) != 3:
        raise broken(CaptureRow, row.token, "intrinsic")
    if not row.width or not row.height or min(row.width, row.height) < 0:
        raise BrokenSceneError("sample_data", row.token, "its width and height are not positive numbers")
    if (path := inner_path(row.filename or "")) is None:
        raise BrokenSceneError("sample_data", row.token, "its filename is no path inside the dataset")
    return Shot(
        row.channel.lower(), path, pose, [list(line) for line in row.intrinsic], row.width, row.height
    )
