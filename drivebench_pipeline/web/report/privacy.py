"""Messages without this machine's paths and addresses, since a report may be published."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from drivebench_pipeline.project import Project

Scrub = Callable[[str | None], str | None]
_ADDRESS = re.compile(r"\b(?:https?|s3|file)://[^\s'\"<>]+")
_PART = r"[^\s/\\'\"<>]+"
_NO_END_TAG = r"(?!(?<=<)/\w+>)"
_FOLDERS = re.compile(
    rf"(?:(?<![\w./\\…-]){_NO_END_TAG}(?:~|\.\.?)?/|\b[A-Za-z]:\\|…/)(?:{_PART}[/\\])*(?={_PART})"
)


class Scrubber:
    """Keeps the last part of a path. The project's own folders are known, so they may hold spaces."""

    def __init__(self, project: Project) -> None:
        entries = [*project.config.all_sources.values(), *project.config.models.values()]
        named = [getattr(entry, key, None) for entry in entries for key in ("path", "images")]
        paths = [p for value in named for p in (value.values() if isinstance(value, dict) else [value]) if p]
        folders = [project.root, Path.home(), *(project.path(str(path)) for path in paths)]
        known = {str(form) for folder in folders for form in (folder, folder.resolve()) if form.name}
        longest_first = sorted(known, key=len, reverse=True)
        self._known = re.compile(rf"(?<![\w/])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")

    def __call__(self, message: str | None) -> str | None:
        return message and _FOLDERS.sub("…/", self._known.sub("…", _ADDRESS.sub("(address)", message)))


def scrubber(project: Project) -> Scrub:
    return project.once("scrubber", lambda: cache(Scrubber(project)))
