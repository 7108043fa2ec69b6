"""Checkpoint folders appear whole or not at all, and are never written again."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from drivebench_pipeline.errors import InputError


def unfinished(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.unfinished")


def build_once(folder: Path, fill: Callable[[Path], None]) -> None:
    """Unless the folder exists, have `fill` write it under another name. It finds there whatever an
    interrupted call left. The lock is for projects that share their checkpoints.
    """
    if folder.exists():
        return
    draft = unfinished(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.exists():
                draft.mkdir(exist_ok=True)
                fill(draft)
                for path in draft.iterdir():
                    _sync(path)
                draft.rename(folder)
    except OSError as error:
        remedy = "Check the disk's free space and the folder's permissions, then run again."
        raise InputError(error.filename or draft, f"cannot be used ({error.strerror})", remedy) from None


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """A kill leaves the old file or the new one."""
    draft = path.with_name(f"{path.name}.partial")
    write(draft)
    _sync(draft)
    draft.replace(path)


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
