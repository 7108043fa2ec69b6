"""The contracts between a reader and the pipeline: a kind of source, and the sources that it opens."""

import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, ClassVar, Literal

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.records import AgentClass, ImageRef, Record, Sample
from drivebench_pipeline.domain.tables import Json, Problem
from drivebench_pipeline.errors import InputError

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project

IMAGE_FOLDER = "raw_data"
"""A release names its camera frames as `raw_data/<dataset>/…`."""
MANIFEST = "manifest.json"
"""The file in which a release lists its samples."""
SHARE_ALIKE = "cc-by-nc-sa-4.0"
"""The licence of the public datasets."""
_PLAIN_PATH = re.compile(r"\w[\w.+-]*+(?:/\w[\w.+-]*+)*+")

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


@dataclass(frozen=True)
class SourceContext:
    """What an entry gets of the project when it is opened."""

    path: Path
    """The entry's `path`, as it is spelt on disk. It exists."""
    resolve: Callable[[str], Path]
    """Finds any other path of the entry in the same way."""
    place: Place
    cache_dir: Path
    extended: Sequence[Source] = ()
    """The imported sources that the entry `extends`."""


@dataclass(frozen=True)
class Terms:
    """The licence and credit that a release inherits from its data. Either may be unstated."""

    licence: str | None
    credit: str | None


class SourceKind(Section):
    """A kind of source. A subclass's fields are its keys, and its instances are entries under `sources:`.

    Every command loads every subclass, so their methods import the reader only when they are called.
    """

    kind: str
    """A subclass narrows it to a `Literal` of its name."""
    path: str

    holds: ClassVar[Literal["logs", "benchmark", "runs"]]
    """Questions are built from logs and come with a benchmark. Closed-loop runs have no scenes to `open`."""
    title: ClassVar[str]
    """What messages call it, such as "nuScenes logs"."""
    path_hint: ClassVar[str]
    """The remedy for a wrong path."""
    benchmark: ClassVar[str | None] = None
    """The dotted name of the `Benchmark` that asks and scores its questions, if not the causal one."""
    telltales: ClassVar[Sequence[str]] = ()
    """Names of files, in lower case, which show that a path is a part of such a source."""
    is_nested: ClassVar[bool] = False
    """Whether it is recognised at any depth under a folder. `add` tries such a kind last."""
    is_extensible: ClassVar[bool] = False
    """Whether an entry of logs may name it under `extends`."""
    class_names: ClassVar[Mapping[AgentClass, str]] = {}
    """For each of our classes, the format's other names for it, in lower case and parted by spaces."""
    terms: ClassVar[Terms | None] = None
    """Those of all data in this format."""

    @classmethod
    def name(cls) -> str:
        """The value of `kind`."""
        return str(typing.get_args(cls.model_fields["kind"].annotation)[0])

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the path holds such a source."""

    def open(self, context: SourceContext) -> dict[str, Source]:
        """The entry's sources, by the suffix that each adds to its name. A lone one has the suffix ""."""
        raise NotImplementedError

    def wrong_path(self, context: SourceContext) -> InputError:
        """The error for an entry whose path holds no such source."""
        return InputError(context.place("path"), f"{context.path} holds no {self.title}", self.path_hint)

    @classmethod
    def near_miss(cls, path: Path, file: Path) -> InputError | None:
        """Why `add` does not take a path, if this file, which is in it or is it, explains that."""
        if file.name.lower() not in cls.telltales:
            return None
        found = "is" if file == path else f"holds {file.relative_to(path)}, which is"
        return InputError(path, f"{found} only a part of {cls.title}", cls.path_hint)

    @classmethod
    def parts(cls, folder: Path) -> list[Path]:
        """The paths in a folder that `add` must give an entry each, though the whole is recognised too."""
        return []

    @classmethod
    def paths_beside(cls, path: Path) -> dict[str, Path]:
        """Further paths that `add` writes into the entry, by their keys."""
        return {}

    def check(self, project: "Project", source: str) -> None:
        """Raise `InputError` if a source of runs is unusable. One with scenes is checked by reading one."""

    def stated_terms(self) -> Terms | None:
        """The terms of this entry's data."""
        return self.terms

    def upstream_judge(self) -> AskedModel | None:
        """The model that reads replies under a benchmark's published protocol, if that needs one."""
        return None

    @classmethod
    def release_meta(cls, record: Record) -> Json:
        """The fields that a release's `meta.json` has only for this dataset."""
        return {}

    @classmethod
    def log_of_image(cls, path: str) -> str | None:
        """The name of the log that a camera frame is from, if its file name tells."""
        return None


def inner_path(written: str) -> str | None:
    """The path with forward slashes, or None if it is absolute, empty or climbs out of its folder.

    It is for paths that a dataset names. Images are sent to hosted models, so none may lead elsewhere.
    """
    if _PLAIN_PATH.fullmatch(written):
        return written
    path = PureWindowsPath(written.strip())  # Reads both kinds of slash, and knows drive letters.
    if path.anchor or not path.parts or ".." in path.parts or "\0" in written:
        return None
    return path.as_posix()


def is_no_image_folder(name: str) -> bool:
    """Whether a search may enter a folder. Stored outputs need no frames, so those may be out of reach."""
    return name != IMAGE_FOLDER
