"""What a stage declares. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from drivebench_pipeline.domain.tables import Problem, Row, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import lack_of_room
from drivebench_pipeline.storage.manifests import Manifest, Partition, UnitKey, UnitState

P = TypeVar("P")
Grain = Literal[
    "block", "model_block", "source", "result_set", "adaptation", "route_audit", "audit", "project"
]
Rows = Mapping[Table[Any], Sequence[Row]]


@dataclass(frozen=True)
class Unit(Generic[P]):
    """The smallest thing that a stage redoes: a scene, a sample, an answer."""

    key: UnitKey
    """The values of the stage's `unit_columns` in all the rows that the unit yields."""
    made_from: Mapping[str, object]
    """Everything that its rows depend on, under the names that `plan` gives as reasons."""
    payload: P

    @property
    def item(self) -> str:
        return "/".join(str(part) for part in self.key)

    def problem(self, severity: Literal["warning", "error"], message: str) -> Problem:
        return Problem(item=self.item, severity=severity, message=message)


@dataclass(frozen=True)
class Result:
    """A unit's new rows, which replace its old ones."""

    key: UnitKey
    rows: Rows = field(default_factory=dict)
    problems: Sequence[Problem] = ()
    state: UnitState | None = None
    """By default `failed` if a problem is an error, else `done`."""


@dataclass(frozen=True)
class Deferral:
    """A stale unit that cannot be done in this run. It keeps its old rows and stays stale."""

    key: UnitKey
    reason: str
    severity: Literal["warning", "error"] = "error"


class Stage(ABC, Generic[P]):
    """A function from tables to tables, one partition at a time."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the same inputs would give other rows."""
    grain: ClassVar[Grain]
    reads: ClassVar[tuple[Table[Any], ...]] = ()
    consults: ClassVar[tuple[Table[Any], ...]] = ()
    """Tables of which a partition needs little. `settings` holds what it takes from them."""
    writes: ClassVar[tuple[Table[Any], ...]]
    adds_to: ClassVar[tuple[Table[Any], ...]] = ()
    """Earlier stages' tables that it gives rows of its own. Their readers also list one of its `writes`."""
    unit_columns: ClassVar[tuple[str, ...]]
    narrowable: ClassVar[bool] = True
    """False for scoring, whose denominator `--scene`, `--limit` and `--model` must not shrink."""
    sends_requests: ClassVar[bool] = False
    is_aside: ClassVar[bool] = False
    """True if its unfinished work leaves the leaderboard whole."""
    head_start: ClassVar[tuple[Table[Any], int] | None] = None
    """The last of its `reads` to be made. With this many of its rows to go through, a worker begins then."""

    @property
    def tables(self) -> tuple[Table[Any], ...]:
        return *self.writes, *self.adds_to

    def sources(self, project: Project) -> list[str]:
        """The names that its partitions go by, within this run's scope."""
        return catalog(project).names

    @abstractmethod
    def partitions(self, project: Project, source: str) -> list[Partition]:
        """The partitions that should exist for a source."""

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        """Whatever the partition depends on besides its part of `reads`. Taken on every command: keep it
        cheap. While these and the input files stay the same, `units` is not called.
        """
        return {}

    def may_send(self, project: Project, partition: Partition) -> bool:
        """Whether this partition's work could ask a model. If not, a worker process may do it."""
        return self.sends_requests

    def has_other_version(self, project: Project, manifest: Manifest) -> bool:
        """Whether stored rows were made by other code, in a way that `version` does not show."""
        return False

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        """Roughly what a unit takes, if that is enough to share a partition's units among workers. Then
        payloads must pickle, and `compute` must not read the lake.
        """
        return 0.0

    def load_libraries(self) -> None:
        """Import what `compute` would be slow to, in a worker that is idle until its `head_start`."""

    def has_its_files(self, project: Project, partition: Partition) -> bool:
        """False if something outside the lake that its rows point to is gone."""
        return True

    @abstractmethod
    def units(self, project: Project, partition: Partition) -> Iterable[Unit[P]]:
        """Every unit that the partition should hold. The rows of any other are dropped."""

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[P]]
    ) -> Iterable[Result | Deferral]:
        """Redo the stale units. Override this to work on them together, else `compute_one`."""
        for done, unit in enumerate(units, start=1):
            try:
                yield self.compute_one(project, partition, unit)
            except (InputError, MemoryError):
                raise
            except Exception as error:  # One bad item must not sink the run.
                if lack_of_room(error):
                    raise
                yield Result(unit.key, problems=[unit.problem("error", f"{type(error).__name__}: {error}")])
            project.on_progress(f"{self.name} {partition}", done, len(units))

    def compute_one(self, project: Project, partition: Partition, unit: Unit[P]) -> Result:
        raise NotImplementedError(f"{self.name} defines neither compute nor compute_one")


class BlockStage(Stage[P]):
    grain = "block"

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition(source, block) for block in catalog(project).blocks(source)]


class SourceStage(Stage[P]):
    """Works on a whole source. With no `unit_columns`, its one unit has the key `()`.

    One for things without scenes, such as adaptations, has a `grain` and `sources` of its own.
    """

    grain: ClassVar[Grain] = "source"
    narrowable = False

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition(source)]
