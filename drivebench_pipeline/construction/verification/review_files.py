"""Read and write the files under `reviews/<source>/<scene>/<sample>/`. Runs only ever read them."""

import contextlib
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import yaml
from filelock import FileLock

from drivebench_pipeline.config.documents import MAX_YAML_BYTES, parse_document
from drivebench_pipeline.construction.verification.tables import FORMAT_VERSION, Review
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import SampleKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import folded, listing, open_plain, stamp
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.durable import write_whole
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import ConflictError
from drivebench_pipeline.storage.versions import NewerFormatError, refuse_newer

FOLDER, _SETTLEMENT, _HISTORY = "reviews", "_settlement", "_history"
_SUFFIXES = (".yaml", ".yml")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[._ ]|[. ]\Z')
_MAX_NAME_BYTES = 200
_MAY_BE_NEWER = re.compile(rb"format\W{1,9}(?!%d\b)\d" % FORMAT_VERSION)
_OTHER_LINE_BREAKS = "\x85\u2028\u2029"
"""YAML would fold these unless they are escaped."""


def digest(path: Path) -> str:
    """A hash of a file's content; empty if there is no such file."""
    try:
        with open_plain(path) as file:
            return hashlib.sha256(file.read(MAX_YAML_BYTES + 1)).hexdigest()[:16]
    except FileNotFoundError:
        return ""
    except OSError:
        return fingerprint(stamp(path))


@dataclass(frozen=True)
class ReviewFile:
    """One file of a sample's reviews, with its review or else its fault."""

    path: str
    """From the project's folder, with forward slashes."""
    review: Review | None
    """None if the file is damaged."""
    fault: str | None = None
    digest: str = ""

    @property
    def is_settlement(self) -> bool:
        return Path(self.path).stem == _SETTLEMENT

    @property
    def reviewer(self) -> str:
        by = self.review.by if self.review and self.is_settlement else None
        return unicodedata.normalize("NFC", by or unquote(Path(self.path).stem))

    def damaged(self, fault: str) -> "ReviewFile":
        """This file with a fault in place of its review."""
        return replace(self, review=None, fault=fault)


def read_reviews(project: Context, source: str, key: SampleKey) -> list[ReviewFile]:
    """Read a sample's review files. Two of the same reviewer are both damaged."""
    folder = sample_folder(source, key)
    paths = [f"{folder}/{entry.name}" for entry in _entries(project.root / folder) if _is_review(entry.name)]
    files = {path: _read(project.root, path, digest(project.root / path)) for path in paths}
    files |= {path: file for path, file in supposed_reviews(project).items() if path.startswith(f"{folder}/")}
    names = [folded(Path(path).stem) for path in files]
    twice = "is one of two files of the same reviewer. Keep one."
    return [
        file.damaged(f"{path}: {twice}") if names.count(name) > 1 else file
        for name, (path, file) in zip(names, files.items(), strict=True)
    ]


def read_review(path: Path) -> Review:
    """Read and check one review file."""
    document = parse_document(path)
    if isinstance(document.data, dict):
        refuse_newer(path, "the review", document.data.get("format"), FORMAT_VERSION)
    review = document.validate(Review)
    if review.verdict is None and (review.edit or not (review.questions or review.note)):
        remedy = "Add `verdict:` with accept, needs_review or reject."
        raise InputError(document.place([]), "has no verdict", remedy)
    if path.stem == _SETTLEMENT and not (review.by and review.settles):
        remedy = "Give your name as `by`, and `reviews_fingerprint` from `review_queue` as `settles`."
        raise InputError(document.place([]), "lacks `by` or `settles`", remedy)
    return review


def save_review(root: Path, path: str, review: Review | None, replaces: str) -> None:
    """Write the review, or for None remove it. The file that is replaced moves to `_history`.

    `replaces` is the digest of the file as its writer last saw it; else `ConflictError`.
    """
    file, now = root / path, datetime.now(UTC).replace(microsecond=0)
    data = review_text(review.model_copy(update={"saved_at": now})).encode() if review else b""
    if len(data) > MAX_YAML_BYTES:
        raise InputError(path, "would be larger than the limit of 1 MiB", "Shorten its texts.")
    with FileLock(root / ".drivebench" / f"{FOLDER}.lock"):
        if digest(file) != replaces:
            raise ConflictError(path)
        if replaces:
            history = file.parent / _HISTORY
            names = (history / f"{file.stem}.{number}{file.suffix}" for number in count(1))
            write_whole(next(name for name in names if not name.exists()), file.read_bytes())
        if review:
            write_whole(file, data)
        else:
            file.unlink(missing_ok=True)


def review_text(review: Review) -> str:
    """Write a review as YAML."""
    fields = {"format": review.format, **review.model_dump(mode="json", exclude_defaults=True)}
    is_plain = not set(review.model_dump_json()) & set(_OTHER_LINE_BREAKS)
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=is_plain, width=110)


def file_name(name: str) -> str:
    """Escape an id or a name as one part of a path that cannot climb out, hide, or pass for one of ours."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) or "%"
    return safe if len(safe.encode()) <= _MAX_NAME_BYTES else f"{safe[:40]}%{fingerprint(name)}"


def sample_folder(source: str, key: SampleKey) -> str:
    """The folder of a sample's reviews, from the project's."""
    return "/".join([FOLDER, *map(file_name, (source, *key))])


def review_path(source: str, key: SampleKey, reviewer: str | None) -> str:
    """Where a reviewer's file goes; for None, the sample's settlement."""
    return f"{sample_folder(source, key)}/{_SETTLEMENT if reviewer is None else file_name(reviewer)}.yaml"


@service
def supposed_reviews(project: Project) -> dict[str, ReviewFile]:
    """Reviews that a rehearsal takes as saved, by path."""
    return {}


def all_review_files(root: Path) -> list[Path]:
    """Every review file of a project, without those in `_history`."""
    return [path for entry in _entries(root / FOLDER) for path in _files_in(entry) if _is_review(path.name)]


def check_review_formats(root: Path) -> None:
    """Refuse any review that a later release wrote. Only suspects are parsed, as YAML is slow."""
    for path in all_review_files(root):
        with contextlib.suppress(OSError), open_plain(path) as file:
            if _MAY_BE_NEWER.search(file.read(MAX_YAML_BYTES).replace(b"\0", b"")):
                _read(root, path.relative_to(root).as_posix(), digest(path))


@service
def block_files(project: Project, partition: Partition) -> Mapping[str, str]:
    """The digest of every file in the folders of a block's scenes.

    A source's first block also has those that belong to no scene, so that a mistyped folder is reported.
    """
    sources = catalog(project)
    blocks = sources.blocks(partition.source)
    own = {file_name(scene_id) for scene_id in blocks[partition.block]}
    entries = _source_entries(project, partition.source)
    found = [entry for entry in entries if entry.name in own]
    if partition.block == min(blocks):
        known = set(map(file_name, sources.scenes(partition.source)))
        found += [entry for entry in entries if entry.name not in known]
        if sources.is_among(partition.source, list(project.config.sources)[:1]):
            found += _of_no_source(project)
    paths = [path for entry in found for path in _files_in(entry)]
    digests = {path.relative_to(project.root).as_posix(): digest(path) for path in paths}
    return digests | {path: fingerprint(file) for path, file in supposed_reviews(project).items()}


@dataclass(frozen=True)
class OrphanedReview:
    """A review that applies to nothing, because its folder is named after no source or scene."""

    folder: str
    """The source's name that it is filed under."""
    source: str | None
    """A source built from logs that has its scene and no copy of it, as after a renaming."""


def orphaned_reviews(project: Project) -> list[OrphanedReview]:
    """Find the reviews that apply to nothing."""
    sources, root = catalog(project), project.root / FOLDER
    paths = [path.relative_to(root) for path in all_review_files(project.root)]
    scenes = {name: set(map(file_name, sources.scenes(name))) for name in sources.names if paths}
    orphans = []
    for path in paths:
        folder, *within = path.parts
        name = unquote(folder)
        having = [source for source, held in scenes.items() if within and within[0] in held]
        if name in having or (name not in scenes and sources.may_have(name)):
            continue
        heirs = (
            source
            for source in having
            if not (is_imported(project, source) or root.joinpath(file_name(source), *within).exists())
        )
        heir = None if name in scenes else next(heirs, None)
        orphans.append(OrphanedReview(name, heir))
    return orphans


def is_rejected(project: Context, source: str, candidate: Question) -> bool:
    """Whether its sample's reviews reject a question."""
    return rejects(_reviews_of(project, source, candidate.sample_key), candidate)


def rejects(files: Sequence[ReviewFile], question: Question) -> bool:
    """Whether these reviews reject a question. One reviewer is enough, unless the settlement rules on it."""
    said = [
        (file.is_settlement, given.verdict)
        for file in files
        for given in (file.review.questions if file.review else ())
        if given.is_about(question)
    ]
    return "reject" in ([verdict for settles, verdict in said if settles] or [verdict for _, verdict in said])


def _is_review(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


@lru_cache(maxsize=20_000)
def _read(root: Path, path: str, content: str) -> ReviewFile:
    """Read a file once for each `content`. Faults give its path from the project's folder, which may move."""
    try:
        return ReviewFile(path, read_review(root / path), digest=content)
    except NewerFormatError:
        raise
    except InputError as error:
        return ReviewFile(path, None, str(error).replace(str(root / path), path), content)


@service
def _source_entries(project: Project, source: str) -> list[Path]:
    return _entries(project.root / FOLDER / file_name(source))


def _of_no_source(project: Project) -> list[Path]:
    entries = [file_name(name) for name in project.config.sources]
    return [
        path
        for path in _entries(project.root / FOLDER)
        if (path.is_dir() or _is_review(path.name))
        and not any(path.name == name or path.name.startswith(f"{name}_") for name in entries)
    ]


def _entries(folder: Path) -> list[Path]:
    names = listing(folder) if folder.is_dir() else {}
    return [folder / name for name in names if name != _HISTORY and not name.endswith("~")]


def _files_in(path: Path, depth: int = 4) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif depth:
        yield from (file for entry in _entries(path) for file in _files_in(entry, depth - 1))


_reviews_of = service(read_reviews)
