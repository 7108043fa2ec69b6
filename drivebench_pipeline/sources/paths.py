"""Paths that a dataset's own files name. Images are sent to hosted models, so none may lead elsewhere."""

import re
from pathlib import PureWindowsPath

_PLAIN = re.compile(r"\w[\w.+-]*+(?:/\w[\w.+-]*+)*+")


def inner_path(written: str) -> str | None:
    """The path with forward slashes, or None if it is absolute, empty or climbs out of its folder."""
    if _PLAIN.fullmatch(written):
        return written
    path = PureWindowsPath(written.strip())  # Reads both kinds of slash, and knows drive letters.
    if path.anchor or not path.parts or ".." in path.parts or "\0" in written:
        return None
    return path.as_posix()
