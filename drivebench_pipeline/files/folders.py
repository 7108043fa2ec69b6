"""Finding files, whatever an archiver left beside them or another file system did to their names."""

import contextlib
import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from drivebench_pipeline.errors import InputError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "icon\r", "@eadir"}
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".pkl", ".yaml", ".yml")

Spellings = dict[str, str | None]
"""A folder's names, by their `folded` form; None where several share one."""


def is_clutter(path: Path | str) -> bool:
    """Whether a file manager or archiver left a file of this name behind."""
    name = path if isinstance(path, str) else path.name
    return name.startswith(".") or name.lower() in _CLUTTER


def folded(name: str) -> str:
    """The same for names that macOS takes for one: it ignores letter case, and how accents are encoded."""
    return unicodedata.normalize("NFC", name.casefold())


def stamp(path: Path | str) -> tuple[int, int, int] | None:
    """Metadata that changes when the file does, even if its old time is restored; None if it is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def as_on_disk(path: Path, listed: dict[Path, Spellings] | None = None) -> Path:
    """The path, with each part that is absent replaced by the only name beside it that is `folded` alike.
    Calls that share `listed` list each folder once, however many files it lacks.
    """
    if os.path.lexists(path) or path.parent == path:
        return path
    parent = as_on_disk(path.parent, listed)
    for name in (path.name, *(unicodedata.normalize(form, path.name) for form in ("NFC", "NFD"))):
        if os.path.lexists(parent / name):
            return parent / name
    listed = {} if listed is None else listed
    if parent not in listed:
        listed[parent] = _spellings(parent)
    return parent / (listed[parent].get(folded(path.name)) or path.name)


def _spellings(folder: Path) -> Spellings:
    found: Spellings = {}
    with contextlib.suppress(OSError, ValueError):
        for entry in folder.iterdir():
            key = folded(entry.name)
            found[key] = None if key in found else entry.name
    return found


def listing(folder: Path | str) -> dict[str, bool]:
    """The names in a folder, in order and without clutter, each with whether it is a folder."""
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.name, _is_folder(entry)) for entry in entries if not is_clutter(entry.name))
    except OSError as error:
        remedy = "Check the path and its permissions."
        raise InputError(folder, f"cannot be listed ({error.strerror})", remedy) from None
    for name, is_folder in found:
        if not name.isascii() and (is_folder or name.lower().endswith(_DATA_SUFFIXES)):
            _check_name(folder, name)
    return dict(found)


def walk(folder: Path, depth: int, enters: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
    """A folder's files, then those of its subfolders, this many levels down. Links are followed, unless
    they lead back to a folder on the way.
    """

    def files(folder: Path, above: tuple[object, ...]) -> Iterator[Path]:
        names, status = listing(folder), folder.stat()
        if (identity := (status.st_dev, status.st_ino)) not in above:
            yield from (folder / name for name, is_folder in names.items() if not is_folder)
            for name, is_folder in names.items():
                if is_folder and len(above) < depth and enters(folder / name):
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
