"""Find a release's samples, manifest and camera frames, quickly enough for every command.

The folders decide what is read. The manifest only shows what got lost.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from drivebench_pipeline.benchmarks.causal.values import mapping, objects, text
from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.domain.tables import UNKNOWN, Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, listing, read_json
from drivebench_pipeline.sources.base import IMAGE_FOLDER, MANIFEST, inner_path, is_no_image_folder

QA_FILES = ("qa/active_qa.json", "qa/dormant_qa.json", "qa/distractor_qa.json")
SAMPLE_FILES = (
    "meta.json", "state.json", "calib.json", "frames.json", "graph.json", "graph_structure.json", *QA_FILES,
)  # fmt: skip
_PREFIX = "causal_"
_SEARCH_DEPTH = 2

Files = dict[str, Path]
"""A sample's files, under their names in `SAMPLE_FILES`."""
Listed = dict[str, str]
"""The same as strings, from the sample's folder on. Samples share it, so nobody may change it."""

Images = Path | Mapping[str, Path] | None
"""The parent of `raw_data`, or each dataset's own folder."""

_REFUSED = Path(os.devnull, "refused, since it leads out of the release")
"""No file can lie below it, so a refused frame is a missing one, and its error says why."""

_NAMED_IN_MESSAGE = 10


def dataset_name(folder_name: str) -> str:
    """The dataset that a folder such as `causal_nuscenes` is named after."""
    return folder_name.lower().removeprefix(_PREFIX)


def dataset_of(scene_id: str) -> str:
    """The dataset that a scene's id starts with, or `unknown`."""
    prefix = scene_id.partition("-")[0]
    return prefix if prefix in LOG_KINDS else UNKNOWN


def subfolders(folder: Path) -> list[Path]:
    """A folder's subfolders, without that of the camera frames."""
    names = listing(folder, is_no_image_folder)
    return [folder / name for name, is_folder in names.items() if is_folder and is_no_image_folder(name)]


def samples_in(scene: Path) -> dict[str, Listed]:
    """The files of each sample in a scene's folder, by the sample's id."""
    return {sample.name: _shared(*files.items()) for sample in subfolders(scene) if (files := _files(sample))}


def dataset_folders(path: Path) -> list[Path]:
    """The path if it is a dataset's folder, or else the nearest ones below it."""
    if not path.is_dir():
        return []
    if _is_dataset(path):
        return [path]
    return next(filter(None, map(_datasets_among, _levels(path))), [])


class ImageFolders:
    """Finds a release's camera frames, of which it ships only the paths.

    Links are followed on the way to a folder that the user named, and outside the release. Any other link may
    have come with the release, so it must stay inside.
    """

    def __init__(self, images: Images, release: Path, dataset_folder: Path) -> None:
        self._images, self._dataset_folder = images, dataset_folder
        self._release = {release.resolve(), dataset_folder.resolve()}
        self._folders: dict[str, tuple[Path, Path | None]] = {}

    def path(self, written: str) -> Path:
        """Where a frame should be. One that leads out of the release gets a path that cannot exist."""
        folder_name, _, name = written.rpartition("/")
        if folder_name not in self._folders:
            self._folders[folder_name] = self._folder(folder_name)
        folder, real = self._folders[folder_name]
        return folder / name if self._follow(real, [name]) else _REFUSED / written.lstrip("/")

    def _folder(self, name: str) -> tuple[Path, Path | None]:
        """The folder as the user knows it, and where it really is, or None if it is refused."""
        if name and inner_path(name) != name:
            return _REFUSED, None
        start, rest = self._start(name.split("/") if name else [])
        return start.joinpath(*rest), self._follow(Path(os.path.realpath(start)), rest)

    def _start(self, parts: list[str]) -> tuple[Path, list[str]]:
        """The folder that the user vouches for, and the way on from it."""
        images, own = self._images, self._dataset_folder
        if parts[:1] != [IMAGE_FOLDER] or len(parts) < 2:
            return images if isinstance(images, Path) else own, parts
        if isinstance(images, Path):
            is_image_folder = images.name == IMAGE_FOLDER and not (images / IMAGE_FOLDER).is_dir()
            return (images if is_image_folder else images / IMAGE_FOLDER) / parts[1], parts[2:]
        if images and parts[1].lower() in images:
            return images[parts[1].lower()], parts[2:]
        return own if (own / IMAGE_FOLDER).is_dir() else own.parent, parts

    def _follow(self, real: Path | None, names: Sequence[str]) -> Path | None:
        for name in names:
            if real is None:
                break
            if not os.path.islink(step := real / name):  # noqa: PTH114 - Unlike pathlib's, it never raises.
                real = step
                continue
            target = Path(os.path.realpath(step))
            real = None if self._in_release(real) and not self._in_release(target) else target
        return real

    def _in_release(self, real: Path) -> bool:
        return any(real.is_relative_to(folder) for folder in self._release)


@dataclass(frozen=True)
class ManifestEntry:
    """What a manifest says of one sample: the files that it has, and its graph's mark."""

    files: list[str] = field(default_factory=list)
    source_suffix: str | None = None


@dataclass(frozen=True)
class ReleaseManifest:
    """A manifest's entries by scene and sample, and warnings about what is absent."""

    samples: dict[tuple[str, str], ManifestEntry]
    warnings: list[str]


def manifest_paths(folder: Path) -> list[Path]:
    """Where a dataset's manifest may be: in its folder, or beside it."""
    return [folder / MANIFEST, folder.parent / MANIFEST]


def read_manifest(folder: Path, scenes: dict[str, dict[str, Listed]]) -> ReleaseManifest:
    """A dataset's manifest, checked against the samples that were found."""
    path = next(filter(exists, manifest_paths(folder)), None)
    try:
        entries = objects(mapping(read_json(path)).get("samples"), "samples") if path else []
    except (InputError, ValueError):
        return ReleaseManifest({}, [f"{MANIFEST} cannot be read, so missing samples would go unnoticed."])
    samples = {(str(text(e.get("scene"))), str(text(e.get("sample")))): _promise(e) for e in entries}
    ours = set(map(dataset_of, scenes))  # One level up, a manifest may serve several datasets.
    is_own = path is not None and path.parent == folder
    absent = sorted(
        f"{scene}/{sample}"
        for scene, sample in samples
        if sample not in scenes.get(scene, ()) and (is_own or dataset_of(scene) in ours)
    )
    if not absent:
        return ReleaseManifest(samples, [])
    named = ", ".join(absent[:_NAMED_IN_MESSAGE]) + (", …" if len(absent) > _NAMED_IN_MESSAGE else "")
    message = (
        f"{len(absent)} of the samples in {MANIFEST} are absent, so results cover part of the benchmark: "
        f"{named}. If you did not remove them, download it again."
    )
    return ReleaseManifest(samples, [message])


def _is_searchable(folder: Path) -> bool:
    """Whether it is worth a look when it is not yet known what it is."""
    return os.access(folder, os.R_OK | os.X_OK)


def _files(folder: Path | str, prefix: str = "") -> Listed:
    found: Listed = {}
    for written, is_folder in listing(folder, is_no_image_folder).items():
        name = (prefix + written).lower()
        if name == "qa" and is_folder:
            found |= _files(f"{folder}/{written}", f"{written}/")
        elif name in SAMPLE_FILES and not is_folder:
            found[name] = prefix + written
    return found


@lru_cache
def _shared(*files: tuple[str, str]) -> Listed:
    return dict(files)


def _is_dataset(folder: Path) -> bool:
    scenes = (s for s in subfolders(folder) if _is_searchable(s) and not s.name.startswith(_PREFIX))
    samples = (sample for scene in scenes for sample in filter(_is_searchable, subfolders(scene)))
    return any(map(_files, samples))


def _levels(path: Path) -> Iterator[list[Path]]:
    level = [path]
    for _ in range(_SEARCH_DEPTH):
        level = [inner for folder in level if os.access(folder, os.R_OK) for inner in subfolders(folder)]
        yield level


def _datasets_among(folders: list[Path]) -> list[Path]:
    """One that is named like a dataset and has a manifest counts even if empty: its rows must not vanish."""
    named = {_PREFIX + dataset for dataset in LOG_KINDS}
    return [
        folder
        for folder in folders
        if (folder.name in named or os.access(folder, os.R_OK | os.X_OK))
        and (_is_dataset(folder) or (folder.name in named and exists(folder / MANIFEST)))
    ]


def _promise(entry: Json) -> ManifestEntry:
    files = mapping(entry.get("files"))
    stated = {f"{name}.json": value for name, value in files.items()}
    stated |= {f"qa/{name}": value for name, value in mapping(files.get("qa")).items()}
    promised = [name for name in SAMPLE_FILES if str(stated.get(name)).lower() == "true"]
    return ManifestEntry(promised, text(entry.get("source_suffix")))
