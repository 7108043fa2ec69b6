"""The contract between a reader and the pipeline."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Literal

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.records import ImageRef, Sample
from drivebench_pipeline.domain.tables import Problem

# MERGED Paths that a dataset's own files name. Images are sent to hosted models, so none may lead elsewhere.
_PLAIN = re.compile(r"\w[\w.+-]*+(?:/\w[\w.+-]*+)*+")


def inner_path(written: str) -> str | None:
    """The path with forward slashes, or None if it is absolute, empty or climbs out of its folder."""
    if _PLAIN.fullmatch(written):
        return written
    path = PureWindowsPath(written.strip())  # Reads both kinds of slash, and knows drive letters.
    if path.anchor or not path.parts or ".." in path.parts or "\0" in written:
        return None
    return path.as_posix()


# MERGED The contract between a reader and the pipeline.
Place = Callable[[str], str]
"""Says where a key of the source's entry stands in the configuration, for an `InputError`."""
Part = Literal["graphs", "questions"]
"""Of a benchmark's scene. Trajectories come with their questions."""


@dataclass(frozen=True)
class Scene:
    """One drive as read. A broken one has an error among its problems, and only what could be trusted."""

    scene_id: str
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    trajectories: list[CfTrajectory] = field(default_factory=list)


class Source(ABC):
    """A dataset on disk. Any method raises `InputError` when the source as a whole is unusable."""

    version: int
    """Raise it when the same files would give other rows."""

    is_benchmark: bool = False
    """Whether it brings its own graphs, questions and trajectories."""

    @abstractmethod
    def signature(self) -> object:
        """A value from file metadata alone that changes whenever `scan` might. Taken on every command."""

    @abstractmethod
    def scan(self) -> dict[str, str]:
        """Scene id to a hash of that scene's content, whatever the other scenes, paths and times are."""

    @abstractmethod
    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        """Each of these scenes, at most a block of them."""

    def read_part(self, scene_ids: Sequence[str], part: Part) -> Iterator[Scene]:
        """As `read`, but only this part of each scene need be right."""
        return self.read(scene_ids)

    @abstractmethod
    def image_path(self, image: ImageRef) -> Path:
        """Where a camera frame should be. It may be missing."""
