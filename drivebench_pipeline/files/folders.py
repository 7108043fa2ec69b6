"""Finding files, whatever an archiver left beside them or another file system did to their names."""

import contextlib
import os
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from drivebench_pipeline.errors import InputError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "icon\r", "@eadir", "lost+found"}
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".pkl", ".yaml", ".yml")
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
_RECONNECT = "Connect its disk again, or remove the link if what it led to is gone for good."


def is_clutter(path: Path | str) -> bool:
    """Whether a file manager or archiver left a file of this name behind."""
    name = path if isinstance(path, str) else path.name
    return name.startswith(".") or name.lower() in _CLUTTER


def folded(name: str) -> str:
    """Fold a name's letter case and the encoding of its accents, as macOS does."""
    return unicodedata.normalize("NFC", name.casefold())


def as_on_disk(path: Path) -> Path:
    """The path, with each part that is absent replaced by the only name beside it that is `folded` alike.

    Every function of this package applies it. Call it only for a path that is stored, or opened otherwise.
    """
    if os.path.lexists(path) or path.parent == path:
        return path
    parent = as_on_disk(path.parent)
    if os.path.lexists(parent / path.name):
        return parent / path.name
    return parent / (_spellings(parent, _metadata(parent)).get(folded(path.name)) or path.name)


@lru_cache(maxsize=32)
def _spellings(folder: Path, _version: object) -> dict[str, str | None]:
    """A folder's names by their `folded` form; None where several share one. It is listed once a version,
    however many files it lacks.
    """
    found: dict[str, str | None] = {}
    with contextlib.suppress(OSError, ValueError):
        for entry in folder.iterdir():
            key = folded(entry.name)
            found[key] = None if key in found else entry.name
    return found


def stamp(path: Path | str) -> tuple[int, int, int] | None:
    """Metadata that changes when the file does, even if its old time is restored; None if it is missing."""
    return _metadata(path) or _metadata(as_on_disk(Path(path)))


def _metadata(path: Path | str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def exists(path: Path) -> bool:
    """Whether a file or folder is there. One that is out of reach is an `InputError`, and never absent."""
    path = as_on_disk(path)
    try:
        path.stat()
    except OSError as error:
        for link in filter(os.path.islink, (path, *path.parents)):
            _check_link(link)
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return False
        remedy = "Check its disk and its permissions."
        raise InputError(path, f"cannot be read ({error.strerror})", remedy) from None
    return True


def _check_link(link: Path) -> None:
    try:
        link.stat()
    except OSError as error:
        problem = f"is a link to {link.readlink()}, which cannot be reached ({error.strerror})"
        raise InputError(link, problem, _RECONNECT) from None


def listing(folder: Path | str, is_needed: Callable[[str], object] = lambda _: True) -> dict[str, bool]:
    """The names in a folder, in order and without clutter, each with whether it is a folder.

    A link that leads nowhere is an `InputError`: it may have been a scene, and passing it over would shrink
    the benchmark. Excepted are the names that are not needed, and pictures, which are missed when sent.
    """
    try:
        with os.scandir(folder if os.path.lexists(folder) else as_on_disk(Path(folder))) as scanned:
            entries = sorted((e for e in scanned if not is_clutter(e.name)), key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_symlink() and is_needed(entry.name):
                _check_listed_link(Path(entry.path))
    except OSError as error:
        remedy = "Check the path and its permissions."
        raise InputError(error.filename or folder, f"cannot be listed ({error.strerror})", remedy) from None
    found = {entry.name: _is_folder(entry) for entry in entries}
    for name, is_folder in found.items():
        if not name.isascii() and (is_folder or name.lower().endswith(_DATA_SUFFIXES)):
            _check_name(folder, name)
    return found


def _check_listed_link(link: Path) -> None:
    if link.suffix.lower() not in _PICTURE_SUFFIXES:
        _check_link(link)
        if link.is_dir() and not any(link.iterdir()):
            problem = f"is a link to {link.readlink()}, which is empty, as when a disk is not mounted"
            raise InputError(link, problem, _RECONNECT)


def entries(folder: Path) -> list[Path]:
    """The paths in a folder, or none if it is absent. One that is out of reach is an `InputError`."""
    return [folder / name for name in listing(folder)] if exists(folder) and folder.is_dir() else []


def walk(folder: Path, depth: int, enters: Callable[[str], bool] = lambda _: True) -> Iterator[Path]:
    """A folder's files, then those of its subfolders, this many levels down. Links are followed, unless
    they lead back to a folder on the way.
    """

    def files(folder: Path, above: tuple[object, ...]) -> Iterator[Path]:
        names, status = listing(folder, enters), folder.stat()
        if (identity := (status.st_dev, status.st_ino)) not in above:
            yield from (folder / name for name, is_folder in names.items() if not is_folder)
            for name, is_folder in names.items():
                if is_folder and len(above) < depth and enters(name):
                    yield from files(folder / name, (*above, identity))

    return files(folder, ())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _check_name(folder: Path | str, name: str) -> None:
    """Such names become ids and messages, and tables hold only Unicode."""
    if (shown := os.fsencode(name).decode(errors="replace")) != name:
        raise InputError(folder, f"holds {shown!r}, whose name is not UTF-8", "Rename it.")
