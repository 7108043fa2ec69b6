"""What a stage declares and returns. The engine does the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar, cast, final

from drivebench_pipeline.domain.tables import Problem, Row, Table
from drivebench_pipeline.engine.inputs import Inputs, UndeclaredInputError
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Context, Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import lack_of_room
from drivebench_pipeline.storage.manifests import Partition, UnitKey, UnitState

P = TypeVar("P")
T = TypeVar("T")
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
        """A row of `problems` about this unit."""
        return Problem(item=self.item, severity=severity, message=message)

    def failed(self, message: str) -> "Result":
        """A result without rows, and with this error."""
        return Result(self.key, problems=[self.problem("error", message)])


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


@dataclass(frozen=True)
class Partitioning:
    """How a stage's work is divided into partitions, each of which is committed on its own."""

    grain: Grain
    sources: Callable[[Context], list[str]]
    """The names that the partitions go by, within this run's scope: sources, adaptations or audits."""
    partitions: Callable[[Context, str], list[Partition]]
    """The partitions that should exist under one such name."""


def source_names(project: Context) -> list[str]:
    """The sources of scenes in this run's scope."""
    return catalog(project).names


def per_name(
    grain: Grain,
    names: Callable[[Context], list[str]],
    applies: Callable[[Context, str], object] = lambda project, name: True,
) -> Partitioning:
    """One partition for each of these names to which the stage `applies`."""
    return Partitioning(
        grain, names, lambda project, name: [Partition(name)] if applies(project, name) else []
    )


def per_model(models: Callable[[Context, str], list[str]]) -> Partitioning:
    """One partition for each block of a source and each of its `models`."""

    def partitions(project: Context, source: str) -> list[Partition]:
        names = models(project, source)
        return [Partition(source, block, name) for block in catalog(project).blocks(source) for name in names]

    return Partitioning("model_block", source_names, partitions)


PER_SOURCE = per_name("source", source_names)
PER_BLOCK = Partitioning(
    "block",
    source_names,
    lambda project, source: [Partition(source, b) for b in catalog(project).blocks(source)],
)


class Stage(Generic[P]):
    """A function from declared tables and prompts to tables, one partition at a time.

    `P` is the type of its units' payload. Its name, its version and the keys and values of `settings` and
    `made_from` are hashed into the lake, so changing one makes stored rows stale.
    """

    name: str
    version: int
    """Raise it when the same inputs would give other rows."""
    partitioning: Partitioning
    reads: tuple[Table[Any], ...] = ()
    """Tables whose rows in a partition, when they change, make that partition stale."""
    consults: tuple[Table[Any], ...] = ()
    """Tables of which a partition needs little. `settings` holds what it takes from them."""
    prompts: tuple[str, ...] = ()
    """Every prompt that it may use. `settings` holds the text of those that it does use."""
    reads_files: tuple[Literal["sources", "reviews"], ...] = ()
    """Which of the user's files it opens, outside the lake."""
    stamps: tuple[str, ...] = ()
    """The `settings` that hold files' times, and so may change although no unit does."""
    upstream: Sequence["Stage[Any]"] = ()
    """The stages whose unfinished work it asks its `Inputs` about."""
    writes: tuple[Table[Any], ...]
    adds_to: tuple[Table[Any], ...] = ()
    """Earlier stages' tables that it gives rows of its own. Their readers also list one of its `writes`."""
    unit_columns: tuple[str, ...] = ()
    """The columns that say which unit a row belongs to. None are needed if a partition is one unit."""
    by_sample = False
    """What `lists_by_sample` answers, where that is the same for every partition."""
    narrowable = True
    """Whether `--scene`, `--limit` and `--model` skip work in its blocks. Scoring keeps its denominator."""
    sends_requests = False
    """Whether it may ask a model, in some project."""
    is_aside = False
    """True if its unfinished work leaves the leaderboard whole."""

    @property
    def tables(self) -> tuple[Table[Any], ...]:
        """Every table that it gives rows."""
        return *self.writes, *self.adds_to

    @property
    def code_version(self) -> str:
        """Its version as Dagster shows it, with those of any parts that have their own."""
        return str(self.version)

    @property
    def grain(self) -> Grain:
        return self.partitioning.grain

    @final
    def partitions(self, project: Context, source: str) -> list[Partition]:
        """The partitions that should exist for a source."""
        return self.partitioning.partitions(project, source)

    @final
    def inputs(self, project: Project, partition: Partition) -> Inputs:
        """What the methods below are given for one partition."""
        return Inputs(project, self, partition)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        """Whatever the partition depends on besides its part of `reads`. Taken on every command: keep it
        cheap. While these and the input files stay the same, `units` is not called.
        """
        return {}

    def units(self, inputs: Inputs) -> Iterable[Unit[P]]:
        """Every unit that the partition should hold. The rows of any other are dropped.

        By default the whole partition is one unit, with the key `()` and no payload.
        """
        return [Unit((), inputs.hashes(), cast(P, None))]

    def lists_by_sample(self, inputs: Inputs) -> bool:
        """Whether a sample's units depend only on `settings` and that sample's rows of `reads`.

        Then, after an edit, `inputs.rows` gives `units` only the samples that changed, and the units of the
        others stand. A unit about the whole block has an empty `sample_id`, and must use `inputs.read`.
        """
        return self.by_sample

    def compute(self, inputs: Inputs, units: Sequence[Unit[P]]) -> Iterable[Result | Deferral]:
        """Redo the stale units. Override this to work on them together, else `compute_one`."""
        return compute_each(inputs, units, self.compute_one)

    def compute_one(self, inputs: Inputs, unit: Unit[P]) -> Result:
        """Redo one unit."""
        raise NotImplementedError(f"{self.name} defines neither compute nor compute_one")

    def may_send(self, inputs: Inputs) -> bool:
        """Whether this partition's work could ask a model. If not, a worker process may do it."""
        return self.sends_requests

    def unit_cost_s(self, inputs: Inputs) -> float:
        """Roughly what a unit takes, if that is enough to share a partition's units among workers. Then
        payloads must pickle, and `compute` must read no table.
        """
        return 0.0

    def has_its_files(self, inputs: Inputs) -> bool:
        """False if something outside the tables that its rows point to is gone."""
        return True

    def has_other_version(self, inputs: Inputs) -> bool:
        """Whether the stored rows were made by other code, in a way that `version` does not show."""
        return False


def compute_each(
    inputs: Inputs, units: Sequence[Unit[P]], compute_one: Callable[[Inputs, Unit[P]], Result]
) -> Iterator[Result]:
    """Redo units one by one, with progress shown and each `guarded`."""
    return (guarded(unit, partial(compute_one, inputs, unit)) for unit in inputs.with_progress(units))


def guarded(unit: Unit[Any], step: Callable[[], T]) -> T | Result:
    """Take one step of a unit's work. An error fails that unit alone, unless it would strike every unit."""
    try:
        return step()
    except (InputError, MemoryError, UndeclaredInputError):
        raise
    except Exception as error:
        if lack_of_room(error):
            raise
        return unit.failed(f"{type(error).__name__}: {error}")
