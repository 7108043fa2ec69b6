"""Folders that a command fills: the export, the report and simulated runs.

Each has a ledger of the files that were written there, with their hashes. No other file is overwritten or
deleted, nor is one that has been changed since, and nothing is written through a link.
"""

import contextlib
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel

from drivebench_pipeline.domain.fingerprints import DIGEST_LENGTH, content_digest
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.files.names import escape_file_name
from drivebench_pipeline.storage.cache import file_digest

_EXPORT_VERSION = 1
_climbs_out = re.compile(r"^.:|\0|(^|[/\\])\.{0,2}([/\\]|\Z)").search
"""Finds a drive, a NUL, or a step that is empty, `.` or `..`."""

File = tuple[tuple[str, ...], str | bytes]
"""The names on the way to an exported file, which may be any text, and its content."""
Written = list[tuple[str, str]]
"""Each file's relative path and digest."""
Writer = Callable[[Path], Written]
"""Stands for many files, which it puts under a folder with `write_files`, perhaps from several processes."""


class FileGroup(BaseModel):
    """A ledger's entry: files that are written together. A name alone says that they were removed."""

    name: str
    made_from: str = ""
    notes: dict[str, Any] = {}
    files: dict[str, Annotated[str, AfterValidator(lambda digest: digest[:DIGEST_LENGTH])]] = {}
    """By relative path, the start of each file's SHA-256."""


class OutputFolder:
    """A folder with a ledger in JSON Lines. Subclasses name the command and the ledger.

    A group is noted before its files are written, so a command that was killed can simply be repeated.
    """

    command: str
    ledger_name: str
    remedy = "Move it away, or choose another folder with --out."

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(root, "is not a folder", self.remedy)
        self.root, self._ledger = root, root / self.ledger_name
        self.groups: dict[str, FileGroup] = {}
        self._written: dict[str, set[str]] = defaultdict(set)
        """The digests of everything that was written to each path."""
        if self._ledger.is_symlink():
            raise self._in_the_way(self.ledger_name)
        if self._ledger.exists():
            self._read_ledger()

    def is_current(self, name: str, made_from: str) -> bool:
        """Whether a group was made from this, and its files are unchanged."""
        group = self.groups.get(name)
        if group is None or group.made_from != made_from:
            return False
        return all(self._digest_of(file) == digest for file, digest in group.files.items())

    def check_free(self, *files: str) -> None:
        """Raise `InputError` unless each of these paths may be written or removed."""
        for file in files:
            if not (self._is_inside(file) and (self._is_absent(file) or self._is_ours(file))):
                raise self._in_the_way(file)

    def write(self, name: str, files: Mapping[str, bytes], made_from: str = "", **notes: Any) -> None:
        """Write a group of files, unless they are there already."""
        digests = {file: content_digest(data) for file, data in files.items()}
        group = FileGroup(name=name, made_from=made_from, notes=notes, files=digests)
        if group != self.groups.get(name) or not self.is_current(name, made_from):
            self._write_group(group, files)

    def delete(self, file: str) -> None:
        """Delete a file whatever it holds, and the folders that this leaves empty."""
        if self._is_inside(file):
            (self.root / file).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # At the first folder that is not empty.
                for parent in Path(file).parents[:-1]:
                    (self.root / parent).rmdir()

    def keep_only(self, groups: Iterable[FileGroup]) -> None:
        """Delete the unchanged files of every other group, and leave only these in the ledger."""
        kept = list(groups)
        self._delete_unchanged(self._written.keys() - {file for group in kept for file in group.files})
        self._set_ledger(kept)

    def _write_group(self, group: FileGroup, files: Mapping[str, bytes]) -> None:
        self.check_free(*files)
        self._note(group)
        for file, data in files.items():
            self._put(file, data)

    def _set_ledger(self, groups: list[FileGroup]) -> None:
        self.groups.clear()
        self._written.clear()
        for group in groups:
            self._take(group)
        self._write_ledger()

    def _read_ledger(self) -> None:
        for line in self._ledger.read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):  # A kill may cut a line short.
                self._take(self._parse(line))

    def _parse(self, line: bytes) -> FileGroup:
        return FileGroup.model_validate_json(line)

    def _write_ledger(self) -> None:
        lines = (group.model_dump_json() for _, group in sorted(self.groups.items()))
        self._put(self.ledger_name, "\n".join(lines).encode())

    def _note(self, group: FileGroup) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        with self._ledger.open("ab") as ledger:
            ledger.write(b"\n" + orjson.dumps(group.model_dump()))
        self._take(group)

    def _take(self, group: FileGroup) -> None:
        for file, digest in group.files.items():
            self._written[file].add(digest)
        self.groups[group.name] = group
        if not (group.files or group.made_from):
            del self.groups[group.name]

    def _put(self, file: str, data: bytes) -> None:
        path, draft = self.root / file, self.root / f"{self.ledger_name}.part"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        draft.write_bytes(data)
        draft.replace(path)

    def _delete_unchanged(self, files: Iterable[str]) -> None:
        for file in files:
            if self._is_inside(file) and self._is_ours(file):
                self.delete(file)

    def _digest_of(self, file: str) -> str | None:
        path = self.root / file
        return file_digest(path)[:DIGEST_LENGTH] if path.is_file() else None

    def _is_absent(self, file: str) -> bool:
        return not (self.root / file).exists()

    def _is_ours(self, file: str) -> bool:
        return file in self._written and self._digest_of(file) in self._written[file]

    def _is_inside(self, file: str) -> bool:
        """Whether a path stays in the folder, is no link, and passes no link and no file."""
        if _climbs_out(file):
            return False
        path, steps = str(self.root), file.split("/")
        for depth, step in enumerate(steps, start=1):
            try:
                mode = os.lstat(path := f"{path}/{step}").st_mode
            except FileNotFoundError:
                return True
            if stat.S_ISLNK(mode) or (depth < len(steps) and not stat.S_ISDIR(mode)):
                return False
        return True

    def _in_the_way(self, file: str) -> InputError:
        problem = (
            f"is in the way: it was not written by `drivebench {self.command}`, or has been changed since"
        )
        return InputError(self.root / file, problem, self.remedy)


class ExportFolder(OutputFolder):
    """The export, with a subfolder and a group for each part. Its ledger is one JSON document."""

    command, ledger_name = "export", ".drivebench-export.json"

    def replace(
        self,
        parts: Mapping[str, Iterable[File | Writer]],
        states: Mapping[str, str],
        on_progress: Callable[[str, int, int], None] = lambda *_: None,
    ) -> dict[str, int]:
        """Replace these parts, and return how many files each changed part now has.

        `states` say what every part would be made from today: another part that was made from something else
        is removed. Nothing changes until every file is made. Then each part is swapped in whole, or file by
        file if the user keeps files of their own in it.
        """
        stale = {part: () for part, group in self.groups.items() if group.made_from != states.get(part)}
        staging = self.root / ".drivebench-staging"
        shutil.rmtree(staging, ignore_errors=True)  # A killed export leaves it.
        try:
            new = _stage(staging, {**stale, **parts})
            on_progress("Putting the files in place", 0, 0)
            whole = set(filter(self._holds_only_ours, new))
            self.check_free(*(file for part in new if part not in whole for file in new[part]))
            old = {part: self.groups[part].files if part in self.groups else {} for part in new}
            for part, files in new.items():  # Both versions are ours until the end, in case of a kill.
                self._take(FileGroup.model_construct(name=part, files=old[part] | files))
            self._write_ledger()
            for part, files in new.items():
                if part in whole:
                    _swap(self.root / part, staging / part)
                    continue
                self._delete_unchanged(old[part].keys() - files.keys())
                for file in files:
                    (self.root / file).parent.mkdir(parents=True, exist_ok=True)
                    (staging / file).replace(self.root / file)
            made = [
                FileGroup.model_construct(name=part, made_from=states[part], files=new[part])
                for part in parts
            ]
            self._set_ledger([*made, *(group for part, group in self.groups.items() if part not in new)])
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return {part: len(new[part]) for part in [*parts, *stale]}

    def _holds_only_ours(self, name: str) -> bool:
        """An empty folder is the user's: an export makes none."""
        try:
            mode = os.lstat(path := f"{self.root}/{name}").st_mode
        except FileNotFoundError:
            return True
        if not stat.S_ISDIR(mode):
            return stat.S_ISREG(mode) and self._is_ours(name)
        inside = [f"{name}/{inner}" for inner in os.listdir(path)]  # noqa: PTH208
        return bool(inside) and all(map(self._holds_only_ours, inside))

    def _read_ledger(self) -> None:
        index = read_json(self._ledger)
        with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
            states, files = index["parts"], index["files"]
            if index["version"] == _EXPORT_VERSION and not any(map(_climbs_out, [*states, *files])):
                self._written.update((file, set(digests)) for file, digests in files.items())
                for part, state in states.items():
                    its = {file: digests[0] for file, digests in files.items() if file.startswith(f"{part}/")}
                    self._take(FileGroup(name=part, made_from=state, files=its))
                return
        raise InputError(self._ledger, "is not an export index that this drivebench reads", self.remedy)

    def _write_ledger(self) -> None:
        index = {
            "version": _EXPORT_VERSION,
            "parts": {part: group.made_from for part, group in self.groups.items()},
            "files": {file: sorted(digests) for file, digests in self._written.items()},
        }
        self._put(self.ledger_name, orjson.dumps(index))


def write_files(folder: Path, files: Iterable[File]) -> Written:
    """Write files under a folder that only this export uses. Paths are text, as `Path` would take longer."""
    written, last_names, parent, escape = [], None, "", lru_cache(escape_file_name)
    for names, content in files:
        if names[:-1] != last_names:
            last_names = names[:-1]
            parent = "".join([f"{escape(name)}/" for name in last_names])
            os.makedirs(f"{folder}/{parent}", exist_ok=True)  # noqa: PTH103
        name, data = parent + escape(names[-1]), content.encode() if isinstance(content, str) else content
        with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123
            file.write(data)
        written.append((name, content_digest(data)))
    return written


def json_file(value: object) -> bytes:
    """Return a value as the content of an indented JSON file."""
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _stage(staging: Path, parts: Mapping[str, Iterable[File | Writer]]) -> dict[str, dict[str, str]]:
    """Write each part's files under `staging`, and return their digests."""
    digests: dict[str, dict[str, str]] = {part: {} for part in parts}
    folded = set()
    staging.mkdir(parents=True)
    for part, items in parts.items():
        folder = staging / part
        for item in items:
            for inner, digest in item(folder) if callable(item) else write_files(folder, [item]):
                name = f"{part}/{inner}"
                if (plain := name.casefold()) in folded:  # Many file systems ignore letter case.
                    raise InputError(
                        name, "would be written twice", "Export its sources or models one by one."
                    )
                folded.add(plain)
                digests[part][name] = digest
    return digests


def _swap(folder: Path, staged: Path) -> None:
    if folder.exists():
        folder.rename(staged.with_name(f".old-{staged.name}"))
    if staged.exists():
        staged.rename(folder)
