"""What a stage is given in place of the project: one partition, and only what the stage declares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from drivebench_pipeline.domain.tables import R, SampleRow, Table
from drivebench_pipeline.engine import staleness
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.storage.lake import Lake, Samples
from drivebench_pipeline.storage.manifests import Manifest, Partition

if TYPE_CHECKING:
    from drivebench_pipeline.engine.stage import Stage

T = TypeVar("T")


class UndeclaredInputError(RuntimeError):
    """A stage asked for a table or a prompt that it does not declare. That is a bug, so it stops the run."""


class Inputs(ProjectReader):
    """One stage's view of the project while it works on one partition."""

    def __init__(
        self, project: Project, stage: "Stage[Any]", partition: Partition, samples: Samples = None
    ) -> None:
        self.samples = samples
        """While a stage that `lists_by_sample` lists its units: the only samples that need be looked at."""
        self._project, self._stage = project, stage
        self.root, self.config, self.options = project.root, project.config, project.options
        self.cache_dir = project.cache_dir
        self.on_progress, self.on_notice = project.on_progress, project.on_notice
        self.stage_name, self.partition = stage.name, partition
        self.source, self.model = partition.source, partition.model

    def rows(self, table: Table[R]) -> list[R]:
        """A table's rows in this partition, or just those of its `samples`."""
        samples = self.samples if issubclass(table.row, SampleRow) else None
        return self._lake_for(table.name).read(table, self.partition, samples)

    def columns(self, table: Table[Any], *names: str) -> list[dict[str, Any]]:
        """Just these columns of a table's rows in this partition."""
        return self.read_columns(table, self.partition, *names)

    def prompt(self, name: str) -> str:
        if name not in self._stage.prompts:
            raise UndeclaredInputError(f"{self.stage_name} must list the prompt {name!r} in its `prompts`")
        return super().prompt(name)

    def with_progress(self, items: Sequence[T]) -> Iterator[T]:
        """Go through the items, and tell the user after each how many are done."""
        for done, item in enumerate(items, start=1):
            yield item
            self.tell_progress(done, len(items))

    def tell_progress(self, done: int = 0, total: int = 0) -> None:
        """Tell the user that this partition is being worked on, and how many of its units are done."""
        whose = " on ".join(filter(None, [self.model, self.source])) or "the project"
        number = int(self.partition.block[1:]) if self._stage.grain in ("block", "model_block") else 0
        part = f", part {number + 1}" if number else ""
        self.on_progress(f"Working on {self.stage_name} for {whose}{part}", done, total)

    def hashes(self) -> dict[str, str]:
        """A hash of each thing that this partition is made from."""
        return staleness.partition_inputs(self._project, self._stage, self.partition)

    def manifest(self) -> Manifest | None:
        """What this stage last committed for this partition."""
        return self._project.lake.manifest(self.stage_name, self.partition)

    def upstream_manifests(self) -> list[Manifest]:
        """What the stage's `upstream` stages have committed for this source."""
        found = (
            self._project.lake.manifest(stage.name, partition)
            for stage in self._stage.upstream
            for partition in stage.partitions(self, self.source)
        )
        return [manifest for manifest in found if manifest]

    def unfinished_models(self, source: str, *, with_asides: bool = False) -> list[str]:
        """The models for which the stage's `upstream` stages have work left. `""` stands for every model.

        A stage that `is_aside` counts only `with_asides`.
        """
        find = staleness.models_with_work if with_asides else staleness.unfinished_models
        return find(self._project, self._stage.upstream, source)

    def narrowed_to(self, sources: tuple[str, ...]) -> "Inputs":
        """These inputs as a run with `--source` for each of these sources would have them."""
        project = _opened_for(self, sources)
        project.lake = self._project.lake
        return Inputs(project, self._stage, self.partition)

    def _lake_for(self, table_name: str) -> Lake:
        stage = self._stage
        if not any(table.name == table_name for table in (*stage.reads, *stage.consults, *stage.tables)):
            raise UndeclaredInputError(f"{stage.name} must list {table_name} in its `reads` or `consults`")
        return self._project.lake


@service
def _opened_for(project: Project, sources: tuple[str, ...]) -> Project:
    options = replace(project.options, sources=sources)
    return project.resources.enter_context(Project(project.root, options, project.config))
