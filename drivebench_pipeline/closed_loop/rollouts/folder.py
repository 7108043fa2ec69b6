"""The folder that `simulate` fills, and its archive of replaced runs."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.storage.cache import file_digest

# MERGED A folder that `simulate` fills. Its ledger tells our files from anyone else's, and what each run was.
LEDGER = ".simulate.jsonl"


class Entry(BaseModel):
    """Files that are written together."""

    name: str
    made_from: str = ""
    notes: dict[str, Any] = {}
    files: dict[str, str] = {}
    """Path to SHA-256."""


class Folder:
    """An entry is noted before its files are written, so a kill leaves none that we would not know again."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries: dict[str, Entry] = {}
        self._ours: set[tuple[str, str]] = set()
        for line in (root / LEDGER).read_bytes().splitlines():
            with contextlib.suppress(ValidationError):  # A line that a kill cut short.
                self._take(Entry.model_validate_json(line))

    def _take(self, entry: Entry) -> None:
        self._ours.update(entry.files.items())
        self.entries[entry.name] = entry
        if not entry.files:
            del self.entries[entry.name]

    def _digest(self, name: str) -> str | None:
        path = self.root / name
        return file_digest(path) if path.exists() and path.stat().st_size else None

    def is_current(self, name: str, made_from: str) -> bool:
        entry = self.entries.get(name)
        if entry is None or entry.made_from != made_from:
            return False
        return all(self._digest(file) == digest for file, digest in entry.files.items())

    def check_ours(self, *names: str) -> None:
        for name in names:
            is_inside = (self.root / name).resolve().is_relative_to(self.root.resolve())
            if not is_inside or ((digest := self._digest(name)) and (name, digest) not in self._ours):
                problem = "was not written by `drivebench simulate`, or has been changed since"
                raise InputError(self.root / name, problem, "Move it away, or choose another --name.")

    def write(self, name: str, files: Mapping[str, bytes], made_from: str = "", **notes: Any) -> None:
        digests = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
        entry = Entry(name=name, made_from=made_from, notes=notes, files=digests)
        if entry == self.entries.get(name) and self.is_current(name, made_from):
            return
        self.check_ours(*files)
        self._note(entry)
        for file, data in files.items():
            path = self.root / file
            path.parent.mkdir(parents=True, exist_ok=True)
            (scratch := self.root / f"{LEDGER}.part").write_bytes(data)
            scratch.replace(path)

    def remove(self, name: str) -> None:
        files = list(self.entries[name].files)
        self.check_ours(*files)
        for file in reversed(files):
            (self.root / file).unlink(missing_ok=True)
            for folder in Path(file).parents[:-1]:
                with contextlib.suppress(OSError):
                    (self.root / folder).rmdir()
        self._note(Entry(name=name))

    def _note(self, entry: Entry) -> None:
        with (self.root / LEDGER).open("ab") as ledger:
            ledger.write(b"\n" + orjson.dumps(entry.model_dump()))
        self._take(entry)


@contextlib.contextmanager
def opened(root: Path) -> Iterator[Folder]:
    """A new or empty folder, or one of ours, for one command at a time."""
    is_free = not root.exists() or (root.is_dir() and all(map(is_clutter, root.iterdir())))
    if not is_free and not (root / LEDGER).is_file():
        problem = "holds files that `drivebench simulate` did not write"
        raise InputError(root, problem, "Choose another --name or --out.")
    root.mkdir(parents=True, exist_ok=True)
    (root / LEDGER).open("ab").close()
    lock = FileLock(root / f"{LEDGER}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(root, "is being written by another command", "Wait for it to finish.") from None
    try:
        yield Folder(root)
    finally:
        lock.release()


# MERGED Runs can take hours, and a typo is enough to outdate them. So `simulate` moves them and deletes none.
REPLACED = ".replaced"
"""Hidden, so that no reader takes what it holds for the folder's own runs."""


class KeepingFolder(Folder):
    """What one command replaces goes to a numbered folder, which is a source in its own right."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        places = (root / REPLACED / str(number) for number in count(1))
        self.aside = next(place for place in places if not place.exists())
        self.n_set_aside = 0

    def remove(self, name: str) -> None:
        """A run that crashed, or was only half written, is not worth keeping."""
        entry = self.entries[name]
        if self.is_current(name, entry.made_from) and not entry.notes.get("error"):
            self.check_ours(*entry.files)
            if not self.n_set_aside:
                self._copy_suite_and_profiles()
            for file in entry.files:
                (self.root / file).rename(self._place_for(file))
            self.n_set_aside += 1
        super().remove(name)

    def _copy_suite_and_profiles(self) -> None:
        for file in (file for entry in self.entries.values() if not entry.notes for file in entry.files):
            if (self.root / file).is_file():
                shutil.copyfile(self.root / file, self._place_for(file))

    def _place_for(self, file: str) -> Path:
        (self.aside / file).parent.mkdir(parents=True, exist_ok=True)
        return self.aside / file
