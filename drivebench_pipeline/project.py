"""An open project: its configuration, prompts and lake, and what this run was asked to do."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from drivebench_pipeline.config.schema import CONFIG_NAME, S3_SCHEME, Config, load_config
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, exists, read_text
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.store import FolderStore, OverlayStore, Store

T = TypeVar("T")

PACKAGED_PROMPTS = Path(__file__).with_name("prompts")
MAX_PROMPT_BYTES = 2**20
HISTORY_FOLDER = ".dagster"
LOG_FOLDER = Path(".drivebench", "logs")


def packaged_prompts() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(PACKAGED_PROMPTS.glob("*.md"))]


@dataclass(frozen=True)
class RunOptions:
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

    @property
    def narrowed(self) -> bool:
        return bool(
            self.sources or self.models or self.scenes or self.limit or self.adaptations or self.audits
        )


class Project:
    """Lives for one command, Dagster run or sensor tick, and reads each setting once in that time."""

    def __init__(self, root: Path, options: RunOptions | None = None, config: Config | None = None) -> None:
        self.root = root
        self.options = options or RunOptions()
        self.config = config or load_config(root)
        self.config_path = root / CONFIG_NAME
        self.cache_dir = root / ".drivebench" / "cache"
        """For what can be worked out again. Users may delete it at any time."""
        self.resources = ExitStack()
        """Closed with the project: clients, loaded models, child processes."""
        self.on_progress: Callable[[str, int, int], None] = lambda label, done, total: None
        self.on_notice: Callable[[str], None] = lambda text: None
        """Tells the user what a run is waiting for."""
        self._memo: dict[Hashable, Any] = {}

    @cached_property
    def lake(self) -> Lake:
        return Lake(self.store, FolderStore(self.cache_dir))

    def rehearse_in(self, scratch: Path) -> None:
        """From now on the lake's changes go to a scratch folder."""
        self.lake = Lake(OverlayStore(self.store, scratch), FolderStore(self.cache_dir))

    @property
    def lake_folder(self) -> Path | None:
        """None if the lake is on S3."""
        return None if self.config.lake.startswith(S3_SCHEME) else self.path(self.config.lake)

    def is_in_lake(self, path: Path) -> bool:
        return self.lake_folder is not None and path.resolve().is_relative_to(self.lake_folder.resolve())

    @cached_property
    def store(self) -> Store:
        """The configured store. Stages use `lake.store`, which a rehearsal replaces."""
        if self.lake_folder:
            return FolderStore(self.lake_folder)
        from drivebench_pipeline.storage.s3 import S3Store

        return S3Store(self.config.lake, self.cache_dir / "s3", self.config.lease_s)

    def path(self, configured: str) -> Path:
        """A path from the configuration; relative ones start at the project's folder."""
        if "\0" in configured:
            remedy = "Put single quotes around a path with backslashes."
            raise InputError(self.config_path, f"holds the path {configured!r}, with a NUL character", remedy)
        return as_on_disk(self.root / os.path.expanduser(configured))  # noqa: PTH111 - `~nobody` may be a name.

    def prompt_path(self, name: str) -> Path:
        own = self.path(f"prompts/{name}.md")
        return own if exists(own) else PACKAGED_PROMPTS / f"{name}.md"

    def prompt(self, name: str) -> str:
        """The project's `prompts/<name>.md`, or else the packaged one."""
        return self.once(
            ("prompt", name), lambda: read_text(self.prompt_path(name), MAX_PROMPT_BYTES).strip()
        )

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value made under this key earlier in the project's life, or a new one."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()
