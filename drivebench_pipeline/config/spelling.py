"""Paths and names as commands write them into `drivebench.yaml`."""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

LONGEST_NAME = 56
"""It leaves room for a number, and for the suffix of a split."""


def absolute(path: Path | str) -> Path:
    """From the current folder. The user's symlinks stay."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def as_configured(root: Path, path: Path) -> str:
    """Relative inside the project, so that the folder can move."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def as_name(text: str) -> str:
    """Its end, where long names differ, in characters that are safe anywhere. It may be empty."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text)[-LONGEST_NAME:].strip("_.-")


def free_name(wanted: str, taken: Iterable[str]) -> str:
    """With a number if need be. Letter case tells no names apart."""
    unavailable = {"null", *(name.lower() for name in taken)}
    candidates = (wanted if n == 1 else f"{wanted}{n}" for n in count(1))
    return next(name for name in candidates if name.lower() not in unavailable)
