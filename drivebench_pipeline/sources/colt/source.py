"""A split of CoLT-Drive as a source."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from drivebench_pipeline.config.colt import ColtEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef, Sample
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, exists, folded, stamp
from drivebench_pipeline.sources.base import Place, Scene, Source
from drivebench_pipeline.sources.caching import file_digest, kept
from drivebench_pipeline.sources.colt.layout import (
    CONTEXT,
    MANIFEST,
    META,
    TRUTH,
    listed_ids,
    split_folders,
    split_in,
)
from drivebench_pipeline.sources.colt.samples import SampleFolder
from drivebench_pipeline.sources.logs.folders import entries

_FILES = (TRUTH, META, CONTEXT)
_LEADS_OUT = "is a link that leads out of the data set"


def open_colt(entry: ColtEntry, path: Path, place: Place, cache_dir: Path) -> dict[str, Source]:
    """By the suffix that each adds to the entry's name."""
    if not (folders := split_folders(path)):
        remedy = f"Give a split, which holds {MANIFEST}, or the parent of `vfull` and `vclean`."
        raise InputError(place("path"), f"{path} holds no CoLT-Drive split", remedy)
    return {suffix: ColtSource(entry, path, folder, cache_dir) for suffix, folder in folders.items()}


class ColtSource(Source):
    version = 1
    is_benchmark = True

    def __init__(self, entry: ColtEntry, root: Path, folder: Path, cache_dir: Path) -> None:
        self.entry, self.folder, self._cache_dir = entry, folder, cache_dir
        # In the Hugging Face cache every file is a link into one folder of blobs, the manifest too.
        self._homes = {root.resolve(), folder.resolve(), as_on_disk(folder / MANIFEST).resolve().parent}

    @cached_property
    def sample_ids(self) -> list[str]:
        """In the manifest's order."""
        return list(dict.fromkeys(listed_ids(self.folder)))

    @property
    def split(self) -> str | None:
        """`vfull` or `vclean`, where the folder's name or the samples say which."""
        return self._index["split"] or None

    def samples_of(self, scene_id: str) -> list[str]:
        return list(self._index["scenes"].get(scene_id, ()))

    def signature(self) -> object:
        return self._signature

    @cached_property
    def _signature(self) -> str:
        """A folder's own stamp changes when a file comes or goes. What is out of reach stops the run."""
        folders = [self.folder / sample_id for sample_id in self.sample_ids]
        paths = [self.folder, self.folder / MANIFEST, *(f / name for f in folders for name in ("", *_FILES))]
        return fingerprint(self.version, [stamp(path) or exists(path) for path in paths])

    @cached_property
    def _index(self) -> dict[str, Any]:
        """The split's name, and by scene a hash of each sample."""

        def make() -> dict[str, Any]:
            scenes: dict[str, dict[str, str]] = defaultdict(dict)
            splits = set()
            for sample in map(self._sample, self.sample_ids):
                paths = [sample.file(name) for name in _FILES]
                digests = [file_digest(p) if p.is_file() and self._is_inside(p) else None for p in paths]
                scenes[sample.scene_id][sample.folder.name] = fingerprint(digests, sample.image_name)
                splits.add(sample.split)
            named = splits.pop() if len(splits) == 1 else None
            return {"split": named or split_in(self.folder.name), "scenes": scenes}

        return kept(self._cache_dir, ("colt", str(self.folder)), self._signature, make)

    def scan(self) -> dict[str, str]:
        return {
            scene_id: fingerprint(samples, self.split, self._manifest_problems(scene_id))
            for scene_id, samples in self._index["scenes"].items()
        }

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        for scene_id in scene_ids:
            scene = Scene(scene_id, problems=self._manifest_problems(scene_id))
            for sample in map(self._sample, self.samples_of(scene_id)):
                if rows := sample.rows(self.split):
                    scene.samples.append(Sample(record=rows[0]))
                    scene.questions.append(rows[1])
                scene.problems.extend(sample.problems)
            yield scene

    def image_path(self, image: ImageRef) -> Path:
        path = as_on_disk(self.folder / image.path)
        return (
            path if self._is_inside(path) else Path(os.devnull, f"refused, since it {_LEADS_OUT}", image.path)
        )

    def _manifest_problems(self, scene_id: str) -> list[Problem]:
        """They belong to no scene, so they go with the first."""
        if scene_id != min(self._index["scenes"]):
            return []
        listed = Counter(listed_ids(self.folder))
        found = {folded(name) for name in listed}
        others = (folder for folder in entries(self.folder) if folded(folder.name) not in found)
        unlisted = [folder.name for folder in others if exists(folder / TRUTH)]
        faults = {
            "It lists samples more than once, and each counts once": [
                name for name, n in listed.items() if n > 1
            ],
            "It leaves samples out, and so does the benchmark": unlisted,
        }
        return [
            Problem(item=MANIFEST, severity="warning", message=f"{what} ({len(ids)} in all, first {ids[0]}).")
            for what, ids in faults.items()
            if ids
        ]

    def _sample(self, sample_id: str) -> SampleFolder:
        return SampleFolder(self.folder / sample_id, self._checked)

    def _checked(self, path: Path) -> Path:
        if not self._is_inside(path):
            raise InputError(path, _LEADS_OUT, "Put the file itself there.")
        return path

    def _is_inside(self, path: Path) -> bool:
        """What a sample holds is sent to hosted models."""
        if not any(map(os.path.islink, (path, path.parent))):
            return True
        return any(Path(os.path.realpath(path)).is_relative_to(home) for home in self._homes)
