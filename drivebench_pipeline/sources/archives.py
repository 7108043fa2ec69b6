"""Unpack a stranger's archive: plain files only, none outside the folder, and no more than a set size."""

import errno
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

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.paths import inner_path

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


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_plain: bool
    open: Callable[[], IO[bytes] | None]


def archive_stem(path: Path) -> str | None:
    """An archive's name without its suffix; None for any other file."""
    return next((path.name[: -len(end)] for end in SUFFIXES if path.name.lower().endswith(end)), None)


def unpack(archive: Path, folder: Path) -> None:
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
