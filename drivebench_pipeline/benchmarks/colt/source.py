"""Read a split of CoLT-Drive as a source."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

from drivebench_pipeline.benchmarks.colt import ColtEntry
from drivebench_pipeline.domain.decisions import ACTIONS, DECISION, pair
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import Question, future_hints
from drivebench_pipeline.domain.records import SLOTS, ImageRef, Record, Sample
from drivebench_pipeline.domain.tables import UNKNOWN, Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import as_on_disk, entries, exists, folded, read_json, read_text, stamp
from drivebench_pipeline.project import Context
from drivebench_pipeline.sources.base import Scene, Source, SourceContext, inner_path
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import file_digest, kept

MANIFEST, TRUTH, META, CONTEXT = "manifest.json", "gt.json", "meta.json", "prompt.txt"
IMAGE_NAMES = tuple(f"front_camera.{suffix}" for suffix in ("jpg", "jpeg", "png"))
SPLITS = ("vfull", "vclean")
MAX_SAMPLES = 1_000_000
_MAX_NAME_BYTES = 255
_ENTRIES_TO_RECOGNISE = 50
_SCENE = re.compile(r"(.+?)_O\d+(?:_|$)")
_SPLIT = re.compile(r"(?:^|[\W_])v_?(full|clean)$", re.IGNORECASE)

QUESTION = "What should the ego vehicle do now?"
MAX_CONTEXT_BYTES = 2**20
_FASTEST_MPS = 200

_FILES = (TRUTH, META, CONTEXT)
_LEADS_OUT = "is a link that leads out of the data set"


def is_colt(path: Path) -> bool:
    """Whether a path is a split of CoLT-Drive, or holds one."""
    return any(map(_is_split, split_folders(path).values()))


def split_folders(path: Path) -> dict[str, Path]:
    """The splits at a path, by the suffix that each adds to the entry's name, even without a manifest."""
    for parent in () if _is_split(path) else (path, path / "data"):
        folders = [f for f in entries(parent) if f.is_dir() and (f.name in SPLITS or _is_split(f))]
        if folders:
            return {folder.name: folder for folder in folders}
    return {"": path} if exists(path / MANIFEST) else {}


def listed_ids(split: Path) -> list[str]:
    """The manifest's ids, in order and with their repeats."""
    path = split / MANIFEST
    items, remedy = read_json(path), "It should list ids, or objects with `sample_id`."
    if not isinstance(items, list) or not items:
        raise InputError(path, "lists no sample", remedy)
    if len(items) > MAX_SAMPLES:
        raise InputError(path, f"lists over {MAX_SAMPLES:,} samples", "Check that it is the right file.")
    ids = []
    for number, item in enumerate(items, start=1):
        written = item.get("sample_id") if isinstance(item, dict) else item
        name = str(written).strip() if isinstance(written, str | int) else ""
        if (
            inner_path(name) != name
            or "/" in name
            or not name.isprintable()
            or len(name.encode()) > _MAX_NAME_BYTES
        ):
            raise InputError(f"{path}, item {number}", "is not the name of a sample's folder", remedy)
        ids.append(name)
    return ids


def split_in(name: str) -> str | None:
    """`vfull` or `vclean`, if an id or a path ends with it."""
    found = _SPLIT.search(name.rstrip("/\\"))
    return f"v{found[1].lower()}" if found else None


@dataclass
class _SampleFolder:
    """One sample's folder, read as a record and a question."""

    folder: Path
    checked: Callable[[Path], Path]
    """Raises `InputError` for a file that a link leads out of the data set."""
    problems: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._meta = self._read_meta()
        self.scene_id = self._text("scene_id") or _scene_in(self.folder.name) or UNKNOWN
        self.split = split_in(self.folder.name) or split_in(self._text("version") or "")

    @property
    def image_name(self) -> str:
        return next((path.name for path in map(self.file, IMAGE_NAMES) if path.exists()), IMAGE_NAMES[0])

    def file(self, name: str) -> Path:
        """The path of one of its files, as it is spelt on disk."""
        return as_on_disk(self.folder / name)

    def rows(self, split: str | None) -> tuple[Record, Question] | None:
        """None without usable truth. Stored outputs need neither the picture nor the context."""
        try:
            accepted = self._accepted()
        except InputError as error:
            self._note("error", error, "The sample is left out of every score.")
            return None
        name, command = self.folder.name, self._text("navigation")
        record = Record(
            scene_id=self.scene_id,
            sample_id=name,
            dataset="colt",
            synthetic=self._meta.get("synthetic") is True,
            split=split,
            nav_command=command and " ".join(command.upper().replace("_", " ").split()),
            ego_speed_mps=self._speed_mps(),
            images=[ImageRef(slot=SLOTS[-1], camera="cam_front", path=f"{name}/{self.image_name}")],
            raw_files=[f"{name}/{p.name}" for p in map(self.file, (TRUTH, META, CONTEXT)) if p.exists()],
        )
        return record, Question(
            scene_id=self.scene_id,
            sample_id=name,
            question_id=DECISION,
            qa_type=DECISION,
            answer_format=DECISION,
            rung=None,
            category=self._label("obstacle_category"),
            question=QUESTION,
            spatial_context=self._context(),
            correct_answer=accepted[0],
            accepted_answers=accepted,
            pair_id=_target_in(name),
            reasoning="",
            author="release",
            reveals_future=future_hints(command),
            obstacle_type=self._text("obstacle_type"),
            position=self._label("position"),
        )

    def _accepted(self) -> list[str]:
        path = self.checked(self.file(TRUTH))
        truth = read_json(path)
        listed = truth.get("acceptable_pairs") if isinstance(truth, dict) else None
        if not isinstance(listed, list) or not listed:
            raise InputError(path, "has no `acceptable_pairs`", "List at least one {lon_action, lat_action}.")
        pairs = []
        for number, item in enumerate(listed, start=1):
            actions = []
            for axis, known in ACTIONS.items():
                written = item.get(f"{axis}_action") if isinstance(item, dict) else None
                actions.append(_token(str(written)))
                if actions[-1] not in known:
                    problem = f"has no known `{axis}_action`"
                    raise InputError(f"{path}, pair {number}", problem, suggest(actions[-1], known))
            pairs.append(pair(*actions))
        return list(dict.fromkeys(pairs))

    def _read_meta(self) -> dict[str, Any]:
        try:
            meta = read_json(self.checked(self.file(META)))
            if isinstance(meta, dict):
                return meta
            raise InputError(self.file(META), "is not a JSON object", "Copy it again.")
        except InputError as error:
            self._note("warning", error, "The sample has no category, position or obstacle.")
            return {}

    def _context(self) -> str | None:
        try:
            if context := read_text(self.checked(self.file(CONTEXT)), MAX_CONTEXT_BYTES).strip():
                return context
            raise InputError(self.file(CONTEXT), "is empty", "Copy it again.")
        except InputError as error:
            self._note("warning", error, "No model is asked about the sample.")
            return None

    def _text(self, key: str) -> str | None:
        value = self._meta.get(key)
        return (str(value).strip() or None) if isinstance(value, str | int) else None

    def _label(self, key: str) -> str | None:
        return _token(self._text(key) or "") or None

    def _speed_mps(self) -> float | None:
        try:
            speed_mps = float(self._meta["history"][-1]["ego_speed"])
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        return speed_mps if math.isfinite(speed_mps) and abs(speed_mps) < _FASTEST_MPS else None

    def _note(self, severity: Literal["warning", "error"], error: InputError, consequence: str) -> None:
        """The message names the file within the split, so that it is the same wherever that lies."""
        message = f"{error} {consequence}".replace(str(self.folder), self.folder.name)
        self.problems.append(Problem(item=self.folder.name, severity=severity, message=message))


class ColtSource(Source):
    """One split of CoLT-Drive as a source."""

    version = 1

    def __init__(self, entry: ColtEntry, context: SourceContext, folder: Path) -> None:
        self.entry, self.folder, self._cache_dir = entry, folder, context.cache_dir
        # In the Hugging Face cache every file is a link into one folder of blobs, the manifest too.
        self._homes = {
            context.path.resolve(),
            folder.resolve(),
            as_on_disk(folder / MANIFEST).resolve().parent,
        }

    @cached_property
    def sample_ids(self) -> list[str]:
        """In the manifest's order."""
        return list(dict.fromkeys(listed_ids(self.folder)))

    @property
    def split(self) -> str | None:
        """`vfull` or `vclean`, where the folder's name or the samples say which."""
        return self._index["split"] or None

    def samples_of(self, scene_id: str) -> list[str]:
        """The ids of a scene's samples."""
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

    def _sample(self, sample_id: str) -> _SampleFolder:
        return _SampleFolder(self.folder / sample_id, self._checked)

    def _checked(self, path: Path) -> Path:
        if not self._is_inside(path):
            raise InputError(path, _LEADS_OUT, "Put the file itself there.")
        return path

    def _is_inside(self, path: Path) -> bool:
        """What a sample holds is sent to hosted models."""
        if not any(map(os.path.islink, (path, path.parent))):
            return True
        return any(Path(os.path.realpath(path)).is_relative_to(home) for home in self._homes)


def open_split(project: Context, source: str) -> ColtSource:
    """The source of this name, which is known to be a split."""
    return cast(ColtSource, catalog(project).source(source))


def _is_split(folder: Path) -> bool:
    return exists(folder / MANIFEST) and any(
        exists(sample / TRUTH) for sample in entries(folder)[:_ENTRIES_TO_RECOGNISE]
    )


def _scene_in(sample_id: str) -> str | None:
    """`NP01` in `NP01_O10_center_v_full`."""
    found = _SCENE.match(sample_id)
    return found[1] if found else None


def _target_in(sample_id: str) -> str:
    """What a sample shares with its twin in the other split."""
    return _SPLIT.sub("", sample_id) or sample_id


def _token(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())
