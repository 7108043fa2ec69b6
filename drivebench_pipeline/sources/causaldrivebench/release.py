"""One dataset's folder of a release, as a source."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.base import Scene, Source
from drivebench_pipeline.sources.caching import file_digest
from drivebench_pipeline.sources.causaldrivebench.images import ImageFolders
from drivebench_pipeline.sources.causaldrivebench.layout import MANIFEST, Listed, samples_in, subfolders
from drivebench_pipeline.sources.causaldrivebench.manifest import (
    Manifest,
    Promise,
    manifest_paths,
    read_manifest,
)
from drivebench_pipeline.sources.causaldrivebench.samples import add_sample
from drivebench_pipeline.sources.causaldrivebench.values import Notes

KEPT_SCENES = 1000
"""Four stages read each scene, so this many stay in memory until the command ends."""


class ReleaseSource(Source):
    version = 3
    is_benchmark = True

    def __init__(self, folder: Path, images: ImageFolders) -> None:
        self._folder, self._images = folder, images
        self._kept: dict[str, Scene] = {}

    @cached_property
    def _scenes(self) -> dict[str, dict[str, Listed]]:
        scenes = {scene.name: samples for scene in subfolders(self._folder) if (samples := samples_in(scene))}
        if not scenes:
            remedy = "It should hold `<scene>/SAMPLED_<n>/` folders. Download it again."
            raise InputError(self._folder, "holds no sample", remedy)
        return scenes

    @cached_property
    def _manifest(self) -> Manifest:
        return read_manifest(self._folder, self._scenes)

    def _promise(self, scene_id: str, sample_id: str) -> Promise:
        return self._manifest.samples.get((scene_id, sample_id), Promise())

    def _warnings(self, scene_id: str) -> list[str]:
        """Problems are stored by scene, so the first carries those of the whole folder."""
        return self._manifest.warnings if scene_id == next(iter(self._scenes)) else []

    def signature(self) -> object:
        stamps = [
            (scene_id, sample_id, {name: stamp(path) for name, path in files.items()})
            for scene_id, samples in self._scenes.items()
            for sample_id, files in samples.items()
        ]
        return stamps, [stamp(path) for path in manifest_paths(self._folder)]

    def scan(self) -> dict[str, str]:
        return {
            scene_id: fingerprint(
                self._warnings(scene_id),
                [
                    (
                        sample_id,
                        self._promise(scene_id, sample_id),
                        {n: file_digest(Path(p)) for n, p in files.items()},
                    )
                    for sample_id, files in samples.items()
                ],
            )
            for scene_id, samples in self._scenes.items()
        }

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        for scene_id in scene_ids:
            scene = self._kept.get(scene_id) or self._read(scene_id)
            if len(self._kept) < KEPT_SCENES:
                self._kept[scene_id] = scene
            yield scene

    def _read(self, scene_id: str) -> Scene:
        scene = Scene(scene_id)
        for message in self._warnings(scene_id):
            Notes(MANIFEST, scene.problems).add("warning", message)
        for sample_id, listed in self._scenes[scene_id].items():
            files = {name: Path(path) for name, path in listed.items()}
            add_sample(scene, sample_id, files, self._promise(scene_id, sample_id))
        return scene

    def image_path(self, image: ImageRef) -> Path:
        return self._images.path(image.path)
