"""Download a benchmark from the Hugging Face Hub, and unpack its archives safely."""

import errno
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO

from filelock import FileLock

from drivebench_pipeline.config.sources import KINDS
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.sources.base import inner_path

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_FILES = 1_000_000
_MAX_PADDING_BYTES = 2**24
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    EOFError,
    RuntimeError,
    OSError,
    ValueError,
)
_TELL_PUBLISHER = "Tell its publisher, or unpack it yourself if you trust it."

_URL = re.compile(r"hf://(?:datasets/)?(\w[\w.-]*)/(\w[\w.-]*)(?:@(\S+?))?/?", re.ASCII)
_COMMIT = re.compile("[0-9a-f]{40}")
_LOOKUP_TIMEOUT_S = 30


def archive_stem(path: Path) -> str | None:
    """An archive's name without its suffix; None for any other file."""
    return next((path.name[: -len(end)] for end in SUFFIXES if path.name.lower().endswith(end)), None)


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a stranger's archive: plain files only, none outside the folder, and up to a set size."""
    total_bytes = 0
    folder.mkdir(parents=True)
    try:
        for count, member in enumerate(_members(archive), start=1):
            total_bytes += member.size
            _check_size(archive, total_bytes, count)
            name = inner_path(member.name)
            if name is None or not member.is_plain or (content := member.open()) is None:
                problem = f"holds {member.name!r}, which is a link or leads outside its folder"
                raise InputError(archive, problem, _TELL_PUBLISHER)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with content, (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)
    except _DAMAGE as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        reason = str(error).partition("\n")[0][:200]
        raise InputError(archive, f"cannot be unpacked ({reason})", "Tell its publisher.") from None


def download(url: str, into: Path) -> Path:
    """The folder `<into>/<owner>/<commit>/<name>`, which appears only once it is whole and never changes."""
    if not (match := _URL.fullmatch(url.strip())):
        raise InputError(url, "names no data set", "Write it as hf://owner/name or hf://owner/name@revision.")
    owner, name, revision = match.groups()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when the library is imported.
    from huggingface_hub import HfApi

    api, repository = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None), f"{owner}/{name}"
    try:
        commit = api.dataset_info(repository, revision=revision, timeout=_LOOKUP_TIMEOUT_S).sha or ""
        if not _COMMIT.fullmatch(commit):
            raise ValueError("the server named no commit")
        folder = into / owner / commit[:12] / name
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.exists():
                unfinished = folder.with_name(f".{name}.unfinished")  # A later try goes on from here.
                api.snapshot_download(repository, repo_type="dataset", revision=commit, local_dir=unfinished)
                _unpack_archives(unfinished)
                shutil.rmtree(unfinished / ".cache", ignore_errors=True)
                unfinished.rename(folder)
    except InputError:
        raise
    except Exception as error:  # The library's own errors, its HTTP client's and the disk's.
        raise InputError(url, *_explain(error, revision)) from None
    return folder


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_plain: bool
    open: Callable[[], IO[bytes] | None]


def _check_size(archive: Path, n_bytes: int, n_files: int) -> None:
    if n_bytes > MAX_UNPACKED_BYTES or n_files > MAX_FILES:
        limit = f"{MAX_UNPACKED_BYTES / 2**30:g} GiB or {MAX_FILES:,} files"
        raise InputError(archive, f"unpacks to more than {limit}", _TELL_PUBLISHER)


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            _check_size(archive, sum(info.file_size for info in zipped.infolist()), len(zipped.infolist()))
            for info in zipped.infolist():
                if not info.is_dir():
                    is_link = stat.S_ISLNK(info.external_attr >> 16)
                    yield _Member(info.filename, info.file_size, not is_link, partial(zipped.open, info))
    else:
        with tarfile.open(archive) as tarred:
            for entry in tarred:
                if not entry.isdir():
                    yield _Member(entry.name, entry.size, entry.isfile(), partial(tarred.extractfile, entry))
            # tarfile takes a damaged header for the end, and stops short of the compression's checksum.
            tarred.fileobj.seek(tarred.offset)
            if not tarred.fileobj.read(_MAX_PADDING_BYTES).startswith(bytes(tarfile.BLOCKSIZE)):
                raise tarfile.ReadError("it is damaged or cut short")


def _explain(error: Exception, revision: str | None) -> tuple[str, str]:
    from huggingface_hub import errors

    log_in = "log in with `hf auth login`, or set HF_TOKEN."
    if isinstance(error, errors.GatedRepoError):
        return "is gated", f"Accept its terms on its page, then {log_in}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"has no revision {revision!r}", "Give a branch, a tag or a commit."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "is not a data set that you have access to", f"Check the name. If it is private, {log_in}"
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    return (
        f"cannot be downloaded ({reason})",
        "Check the connection, HF_ENDPOINT and the disk, then try again.",
    )


def _unpack_archives(root: Path) -> None:
    """Each into a folder of the root: the one that it wraps, or else one named after it."""
    scratch = root / ".unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    for archive in sorted(root.rglob("*")):
        if archive.is_file() and not is_clutter(archive) and (name := archive_stem(archive)):
            unpack(archive, folder := scratch)
            inside = [path for path in folder.iterdir() if not is_clutter(path)]
            if len(inside) == 1 and inside[0].is_dir() and (_is_source(inside[0]) or not _is_source(folder)):
                name, folder = inside[0].name, inside[0]
            shutil.copytree(folder, root / name, dirs_exist_ok=True, copy_function=os.replace)
            shutil.rmtree(scratch)
            archive.unlink()


def _is_source(folder: Path) -> bool:
    """A broken source counts: adding it will say what is wrong."""
    try:
        return any(kind.recognises(folder) for kind in KINDS.values())
    except InputError:
        return True
