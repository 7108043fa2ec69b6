"""How a table and its rows are declared. The Parquet schema, checks and documentation come from that.

A row class is its table's schema: field types and descriptions reach Parquet, Dagster and the data
dictionary. `source`, `model` and `block` are partition columns, so no row has them.
"""

import types
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["qa", "bte", "cte"]
BTE_QUESTION_ID = "traj_BTE"
BASE_VARIANT = "base"

Json = dict[str, Any]
SampleKey = tuple[str, str]
QuestionKey = tuple[str, str, str]

_BY_BLOCK = ("source", "block")
BY_MODEL_AND_BLOCK = ("model", "source", "block")
BY_SOURCE = ("source",)
SAMPLE_KEY = ("scene_id", "sample_id")
QUESTION_KEY = (*SAMPLE_KEY, "question_id")
ANSWER_KEY = (*QUESTION_KEY, "task", "variant", "repeat")
UNKNOWN = "unknown"
"""The scene or dataset of a sample whose source does not say which it is."""

_PARTITION_COLUMNS = {
    "source": "The source's name in the configuration.",
    "block": "A stable group of up to 50 scenes.",
    "model": "The model's name in the configuration.",
    "adaptation": "The adaptation's name in the configuration.",
    "stage": "The stage that reported it.",
}
_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}


class Row(BaseModel):
    """An immutable row, or a struct inside one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class SampleRow(Row):
    """A row about one sample."""

    scene_id: str = Field(description="The drive, such as `nuscenes-scene-0072`.")
    sample_id: str = Field(description="The moment in the drive, such as `SAMPLED_1`.")

    @property
    def sample_key(self) -> SampleKey:
        return self.scene_id, self.sample_id


S = TypeVar("S", bound=SampleRow)


def by_sample(rows: Iterable[S]) -> defaultdict[SampleKey, list[S]]:
    """Group rows by their sample."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.sample_key].append(row)
    return grouped


class QuestionRow(SampleRow):
    """A row about one question."""

    question_id: str = Field(description="Unique in its sample. The observed-trajectory task is `traj_BTE`.")

    @property
    def question_key(self) -> QuestionKey:
        return self.scene_id, self.sample_id, self.question_id


class AnswerRow(QuestionRow):
    """A row about one asking of a task."""

    task: Task = Field(description="A question, the observed trajectory or a counterfactual trajectory.")
    variant: str = Field(default=BASE_VARIANT, description="`base`, or the name of a rotation or fault.")
    repeat: int = Field(default=0, description="Counts from 0 when a question is asked several times.")

    @property
    def answer_key(self) -> tuple[str, str, str, str, str, int]:
        return self.scene_id, self.sample_id, self.question_id, self.task, self.variant, self.repeat


class Problem(Row):
    """A warning or an error about one item."""

    item: str = Field(description="What it concerns: the item's key, joined by slashes.")
    severity: Literal["warning", "error"] = Field(description="An error makes `run` exit 1.")
    message: str = Field(description="What happened, and what to do about it.")


R = TypeVar("R", bound=Row)
T = TypeVar("T")


@dataclass(frozen=True)
class Check(Generic[R]):
    """Something that holds for every row. It shows as an asset check."""

    name: str
    description: str
    holds: Callable[[R], bool]


@dataclass(frozen=True)
class Column:
    """A row's field, as Parquet, SQL and the dictionary see it."""

    name: str
    annotation: Any
    nullable: bool
    description: str

    @property
    def values(self) -> tuple[str, ...]:
        """The allowed values, if they are a fixed few."""
        return typing.get_args(self.annotation) if typing.get_origin(self.annotation) is Literal else ()

    @property
    def meaning(self) -> str:
        """The description, followed by the allowed values."""
        values = f" One of {', '.join(f'`{value}`' for value in self.values)}." if self.values else ""
        return (self.description + values).strip()

    @property
    def item(self) -> "Column | None":
        """The element, if this is a list."""
        if typing.get_origin(self.annotation) is not list:
            return None
        return _column(self.name, typing.get_args(self.annotation)[0], "")

    @property
    def struct(self) -> type[Row] | None:
        annotation = self.annotation
        return annotation if typing.get_origin(annotation) is None and issubclass(annotation, Row) else None

    @property
    def scalar(self) -> type:
        return type(self.values[0]) if self.values else self.annotation

    @property
    def type_name(self) -> str:
        if self.item:
            return f"{self.item.type_name}[]"
        return self.struct.__name__ if self.struct else _SQL_TYPES[self.scalar]


def columns_of(row: type[Row]) -> list[Column]:
    """List the columns of a row or struct."""
    return [_column(name, info.annotation, info.description or "") for name, info in row.model_fields.items()]


@dataclass(frozen=True, eq=False)
class Table(Generic[R]):
    """A table's one declaration: its name, row, key, partitioning and checks."""

    name: str
    row: type[R] = field(repr=False)
    description: str = field(repr=False)
    key: tuple[str, ...] = field(repr=False)
    """Unique within a partition, and the order of its rows."""
    partition_by: tuple[str, ...] = field(default=_BY_BLOCK, repr=False)
    checks: tuple[Check[R], ...] = field(default=(), repr=False)
    main: bool = field(default=False, repr=False)
    """Whether it is one of the few that most people need, which are shown first."""

    @cached_property
    def columns(self) -> list[Column]:
        """As SQL shows them: the partition columns, then those in the files."""
        in_paths = [Column(name, str, False, _PARTITION_COLUMNS[name]) for name in self.partition_by]
        return in_paths + columns_of(self.row)

    @cached_property
    def layout(self) -> list[object]:
        """The names and types in its files. When they change, the files are written again."""
        return [_layout(column) for column in columns_of(self.row)]

    @property
    def check_descriptions(self) -> dict[str, str]:
        unique = {"unique_key": f"No two rows of a partition share {', '.join(self.key)}."}
        return unique | {check.name: check.description for check in self.checks}

    @cached_property
    def key_of(self) -> Callable[[R], tuple[Any, ...]]:
        return values_of(self.key)

    def in_order(self, rows: Sequence[R]) -> list[R]:
        """Sort rows by their key, nulls first."""
        return sorted_by(rows, self.key_of)

    def violations(self, rows: Sequence[R]) -> dict[str, int]:
        """How many rows fail each check that any fails."""
        counts = {"unique_key": len(rows) - len({self.key_of(row) for row in rows})}
        counts |= {check.name: sum(not check.holds(row) for row in rows) for check in self.checks}
        return {name: count for name, count in counts.items() if count}


def sorted_by(items: Sequence[T], key_of: Callable[[T], tuple[Any, ...]]) -> list[T]:
    """Sort by keys that may hold nulls, which come first."""
    try:
        return sorted(items, key=key_of)
    except TypeError:
        return sorted(items, key=lambda item: [(part is not None, part) for part in key_of(item)])


def values_of(names: Sequence[str]) -> Callable[[Row], tuple[Any, ...]]:
    """A quick function from a row to these of its values."""
    return attrgetter(*names) if len(names) > 1 else lambda row: tuple(getattr(row, name) for name in names)


class StoredProblem(Problem):
    """A row of `problems`, the table that every stage writes to."""

    model: str | None = Field(description="The model concerned, from `predictions` on.")


PROBLEMS = Table(
    "problems",
    StoredProblem,
    "Whatever was skipped, repaired or failed. A row is removed when its item is redone without the problem.",
    key=("model", "item", "severity", "message"),
    partition_by=("stage", "source"),
)


def _column(name: str, annotation: Any, description: str) -> Column:
    if typing.get_origin(annotation) in {typing.Union, types.UnionType}:
        (annotation,) = (member for member in typing.get_args(annotation) if member is not type(None))
        return Column(name, annotation, True, description)
    return Column(name, annotation, False, description)


def _layout(column: Column) -> object:
    if column.item:
        return [_layout(column.item)]
    return column.name, [_layout(c) for c in columns_of(column.struct)] if column.struct else column.type_name
