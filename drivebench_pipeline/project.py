"""An open project, the narrower views of it that stages and shared code get, and its services.

A `Context` knows the configuration. A `ProjectReader` also reads tables and prompts. Only the `Project` has
the lake, and so can write.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from pydantic import BaseModel

from drivebench_pipeline.config.schema import CONFIG_NAME, S3_SCHEME, Config, load_config
from drivebench_pipeline.domain.tables import R, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, exists, read_text
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import DataFile, Partition
from drivebench_pipeline.storage.store import FolderStore, OverlayStore, Store

T = TypeVar("T")
Arguments = ParamSpec("Arguments")

PACKAGED_PROMPTS = Path(__file__).with_name("prompts")
MAX_PROMPT_BYTES = 2**20
HISTORY_FOLDER = ".dagster"
LOG_FOLDER = Path(".drivebench", "logs")


@dataclass(frozen=True)
class RunOptions:
    """What one run was asked to do, besides what the configuration says."""

    sources: Sequence[str] = ()
    models: Sequence[str] = ()
    scenes: Sequence[str] = ()
    limit: int | None = None
    max_cost_usd: float | None = None
    retry_failed: bool = False
    reselect: bool = False
    may_request: bool = True
    """False for automation that may not spend: only journalled replies are used."""
    rehearsal: bool = False
    """True under `plan`: the lake is a scratch overlay, and requests are counted instead of sent."""
    adaptations: Sequence[str] = ()
    audits: Sequence[str] = ()
    yes: bool = False
    """Consent, in advance, to whatever would be asked about."""
    questions: int | None = None
    """For a trial: how many questions of each source models are asked."""

    @property
    def narrowed(self) -> bool:
        """Whether the run covers only a part of the project."""
        return self.asks_a_part or bool(self.sources or self.models or self.adaptations or self.audits)

    @property
    def asks_a_part(self) -> bool:
        """Whether the run leaves out some of a source's questions."""
        return bool(self.scenes or self.limit or self.questions)


class Context:
    """What any code may know of a project: its folders and settings, but no table and no prompt."""

    _project: "Project"
    root: Path
    config: Config
    options: RunOptions
    cache_dir: Path
    """The folder for what can be worked out again. Users may delete it at any time."""
    on_progress: Callable[[str, int, int], None]
    """Is told a label, how much is done and how much there is; 0 of 0 if that is not known."""
    on_notice: Callable[[str], None]
    """Tells the user what a run is waiting for."""

    @property
    def config_path(self) -> Path:
        return self.root / CONFIG_NAME

    @property
    def lake_folder(self) -> Path | None:
        """The lake's folder; None if it is on S3."""
        return None if self.config.lake.startswith(S3_SCHEME) else self.path(self.config.lake)

    def is_in_lake(self, path: Path) -> bool:
        """Whether a path lies inside the lake's folder."""
        return self.lake_folder is not None and path.resolve().is_relative_to(self.lake_folder.resolve())

    def shown(self, path: Path) -> str:
        """Write a path for people: from the project's folder, if it lies inside that."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def path(self, configured: str) -> Path:
        """Resolve a path from the configuration. Relative ones start at the project's folder."""
        if "\0" in configured:
            remedy = "Put single quotes around a path with backslashes."
            raise InputError(self.config_path, f"holds the path {configured!r}, with a NUL character", remedy)
        return as_on_disk(self.root / os.path.expanduser(configured))  # noqa: PTH111 - `~nobody` may be a name.


class ProjectReader(Context):
    """Reads tables and prompts: any of them for a `Project`, and the declared ones for a stage's `Inputs`."""

    def files(self, table: Table[Any], within: Partition) -> list[tuple[Partition, DataFile]]:
        """A table's current files in the partitions that overlap `within`."""
        return self._lake_for(table.name).files(table, within)

    def file_keys(self, tables: Iterable[Table[Any]], within: Partition) -> list[str]:
        """The names of these tables' files, which change exactly when their rows do."""
        return [file.key for table in tables for _, file in self.files(table, within)]

    def read(self, table: Table[R], within: Partition) -> list[R]:
        """A table's rows in the partitions that overlap `within`."""
        return self._lake_for(table.name).read(table, within)

    def read_columns(self, table: Table[Any], within: Partition, *names: str) -> list[dict[str, Any]]:
        """Just these columns, as plain values: much quicker than `read` for a wide table."""
        return self._lake_for(table.name).read_columns(table, within, *names)

    def contents(self, key: str) -> bytes:
        """The checked bytes of one of a table's Parquet files."""
        return self._lake_for(key.partition("/")[0]).contents(key)

    def prompt_path(self, name: str) -> Path:
        """The project's `prompts/<name>.md`, or else the packaged one."""
        own = self.path(f"prompts/{name}.md")
        return own if exists(own) else PACKAGED_PROMPTS / f"{name}.md"

    def prompt(self, name: str) -> str:
        """The text at `prompt_path`, without blank space around it."""
        return _prompt(self, name)

    def _lake_for(self, table_name: str) -> Lake:
        return self._project.lake


class Project(ProjectReader):
    """An open project. It lives for one command, Dagster run or sensor tick, and reads each setting once."""

    def __init__(self, root: Path, options: RunOptions | None = None, config: Config | None = None) -> None:
        self.root = root
        self.config = config or load_config(root)
        self.options = options or RunOptions()
        if self.options.models:
            self.options = replace(self.options, models=self.config.matching_models(self.options.models))
        self.cache_dir = root / ".drivebench" / "cache"
        self.on_progress, self.on_notice = progress.update, progress.notice
        self.resources = ExitStack()
        """Closed with the project: clients, loaded models, child processes."""
        self._services: dict[Hashable, Any] = {}

    @property
    def _project(self) -> "Project":  # type: ignore[override]
        return self

    @cached_property
    def store(self) -> Store:
        """The configured store. Runs use `lake.store`, which a rehearsal replaces."""
        if self.lake_folder:
            return FolderStore(self.lake_folder)
        from drivebench_pipeline.storage.s3 import S3Store

        return S3Store(self.config.lake, self.cache_dir / "s3", self.config.lease_s)

    @cached_property
    def lake(self) -> Lake:
        return Lake(self.store, FolderStore(self.cache_dir))

    def rehearse_in(self, scratch: Path) -> None:
        """Send the lake's changes to a scratch folder from now on."""
        self.lake = Lake(OverlayStore(self.store, scratch), FolderStore(self.cache_dir))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()


def service(
    make: Callable[Concatenate[Project, Arguments], T],
) -> Callable[Concatenate[Context, Arguments], T]:
    """Turn a function of the `Project` into one of any `Context`, which makes its value once per project.

    There is one value for each set of further arguments. Those are hashable, or entries of the configuration,
    which count by their content. A service must not hand out tables or prompts: stages declare those.
    """

    @wraps(make)
    def get(context: Context, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> T:
        project, values = context._project, (*args, *kwargs.values())
        key = make, *kwargs, *(v.model_dump_json() if isinstance(v, BaseModel) else v for v in values)
        if key not in project._services:
            project._services[key] = make(project, *args, **kwargs)
        made: T = project._services[key]
        return made

    return get


def packaged_prompts() -> list[str]:
    """The text of every prompt that comes with the package."""
    return [path.read_text(encoding="utf-8") for path in sorted(PACKAGED_PROMPTS.glob("*.md"))]


@service
def _prompt(project: Project, name: str) -> str:
    return read_text(project.prompt_path(name), MAX_PROMPT_BYTES).strip()
