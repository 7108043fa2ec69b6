"""Open a `causaldrivebench` entry as sources."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.benchmarks.causal import CausalDriveBenchEntry
from drivebench_pipeline.benchmarks.causal.layout import (
    QA_FILES,
    SAMPLE_FILES,
    ImageFolders,
    Images,
    Listed,
    ManifestEntry,
    ReleaseManifest,
    dataset_folders,
    dataset_name,
    manifest_paths,
    read_manifest,
    samples_in,
    subfolders,
)
from drivebench_pipeline.benchmarks.causal.rows import (
    RowsSource,
    holds_questions,
    question_sets,
    splits_without_questions,
)
from drivebench_pipeline.benchmarks.causal.samples import add_sample
from drivebench_pipeline.benchmarks.causal.values import ProblemLog
from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import stamp
from drivebench_pipeline.reporting.progress import counting
from drivebench_pipeline.sources.base import MANIFEST, Part, Scene, Source, SourceContext
from drivebench_pipeline.storage.cache import file_digest

_FILES_OF = {"graphs": ("graph.json", "graph_structure.json"), "questions": QA_FILES}


def holds_release(path: Path) -> bool:
    """Whether a path holds a release's folders, or rows of questions."""
    return bool(dataset_folders(path)) or any(holds_questions(f[0]) for f in question_sets(path).values())


class ReleaseSource(Source):
    """One dataset's folder of a release, as a source."""

    version = 4

    def __init__(self, folder: Path, images: ImageFolders) -> None:
        self._folder, self._images = folder, images

    @cached_property
    def _scenes(self) -> dict[str, dict[str, Listed]]:
        folders = counting("Listing the release's scenes", subfolders(self._folder))
        scenes = {scene.name: samples for scene in folders if (samples := samples_in(scene))}
        if not scenes:
            remedy = "It should hold `<scene>/SAMPLED_<n>/` folders. Download it again."
            raise InputError(self._folder, "holds no sample", remedy)
        return scenes

    @cached_property
    def _manifest(self) -> ReleaseManifest:
        return read_manifest(self._folder, self._scenes)

    def _samples(self, scene_id: str) -> Iterator[tuple[str, dict[str, str]]]:
        """Each with its files. Making paths of them all would double the time of listing a release."""
        for sample_id, listed in self._scenes[scene_id].items():
            folder = f"{self._folder}/{scene_id}/{sample_id}"
            yield sample_id, {name: f"{folder}/{written}" for name, written in listed.items()}

    def _promise(self, scene_id: str, sample_id: str) -> ManifestEntry:
        return self._manifest.samples.get((scene_id, sample_id), ManifestEntry())

    def _warnings(self, scene_id: str) -> list[str]:
        """Problems are stored by scene, so the first carries those of the whole folder."""
        return self._manifest.warnings if scene_id == next(iter(self._scenes)) else []

    def signature(self) -> object:
        def stamps(scene_id: str) -> Iterator[object]:
            for sample_id, files in self._samples(scene_id):
                yield sample_id, {name: stamp(path) for name, path in files.items()}

        scene_ids = counting("Looking for changes in the release's scenes", self._scenes)
        scenes = [fingerprint(scene_id, list(stamps(scene_id))) for scene_id in scene_ids]
        return scenes, [stamp(path) for path in manifest_paths(self._folder)]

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
                    for sample_id, files in self._samples(scene_id)
                ],
            )
            for scene_id in counting("Reading the release's scenes", self._scenes)
        }

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        return (self._read(scene_id, SAMPLE_FILES) for scene_id in scene_ids)

    def read_part(self, scene_ids: Sequence[str], part: Part) -> Iterator[Scene]:
        return (self._read(scene_id, _FILES_OF[part]) for scene_id in scene_ids)

    def _read(self, scene_id: str, wanted: Collection[str]) -> Scene:
        scene = Scene(scene_id)
        for message in self._warnings(scene_id):
            ProblemLog(MANIFEST, scene.problems).add("warning", message)
        for sample_id, listed in self._samples(scene_id):
            files = {name: Path(path) for name, path in listed.items() if name in wanted}
            add_sample(scene, sample_id, files, self._promise(scene_id, sample_id))
        return scene

    def image_path(self, image: ImageRef) -> Path:
        return self._images.path(image.path)


def open_benchmark(entry: CausalDriveBenchEntry, context: SourceContext) -> dict[str, Source]:
    """An entry's sources, by the suffix that each adds to its name. Folders win over question rows."""
    path = context.path
    if folders := dataset_folders(path):
        by_suffix = {"" if folder == path else dataset_name(folder.name): folder for folder in folders}
        if len(by_suffix) < len(folders):
            raise InputError(
                context.place("path"), f"{path} holds several releases", "Give the folder of one."
            )
        images = _images(entry, context, {*LOG_KINDS, *filter(None, by_suffix)})
        return {
            suffix: ReleaseSource(folder, ImageFolders(images, path, folder))
            for suffix, folder in by_suffix.items()
        }
    if sets := question_sets(path):
        folder = path if path.is_dir() else path.parent
        frames = ImageFolders(_images(entry, context, set(LOG_KINDS)), folder, folder)
        sets |= splits_without_questions([f for files in sets.values() for f in files if path.is_dir()])
        return {suffix: RowsSource(files, frames) for suffix, files in sets.items()}
    return {}


def _images(entry: CausalDriveBenchEntry, context: SourceContext, datasets: set[str]) -> Images:
    """A folder that does not exist is no error here: stored outputs are scored without images."""
    if not isinstance(entry.images, dict):
        return context.resolve(entry.images) if entry.images else None
    for name in entry.images:
        if dataset_name(name) not in datasets:
            raise InputError(context.place("images"), f"unknown dataset {name!r}", suggest(name, datasets))
    return {dataset_name(name): context.resolve(folder) for name, folder in entry.images.items()}
