"""A table's one declaration, from which its Parquet schema, checks and documentation come."""

import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, Literal, TypeVar

from drivebench_pipeline.domain.rows import Row

R = TypeVar("R", bound=Row)

BY_BLOCK = ("source", "block")
BY_MODEL_AND_BLOCK = ("model", "source", "block")
BY_SOURCE = ("source",)
SAMPLE_KEY = ("scene_id", "sample_id")
QUESTION_KEY = (*SAMPLE_KEY, "question_id")
ANSWER_KEY = (*QUESTION_KEY, "task", "variant", "repeat")

PARTITION_COLUMNS = {
    "source": "The source's name in the configuration.",
    "block": "A stable group of up to 50 scenes.",
    "model": "The model's name in the configuration.",
    "adaptation": "The adaptation's name in the configuration.",
    "stage": "The stage that reported it.",
}
_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}


@dataclass(frozen=True)
class Check(Generic[R]):
    """Something that holds for every row. It shows as an asset check."""

    name: str
    description: str
    holds: Callable[[R], bool]


@dataclass(frozen=True)
class Column:
    name: str
    annotation: Any
    nullable: bool
    description: str

    @property
    def values(self) -> tuple[str, ...]:
        """The allowed values, if they are a fixed few."""
        return typing.get_args(self.annotation) if typing.get_origin(self.annotation) is Literal else ()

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


def _column(name: str, annotation: Any, description: str) -> Column:
    if typing.get_origin(annotation) in {typing.Union, types.UnionType}:
        (annotation,) = (member for member in typing.get_args(annotation) if member is not type(None))
        return Column(name, annotation, True, description)
    return Column(name, annotation, False, description)


def columns_of(row: type[Row]) -> list[Column]:
    return [_column(name, info.annotation, info.description or "") for name, info in row.model_fields.items()]


@dataclass(frozen=True, eq=False)
class Table(Generic[R]):
    name: str
    row: type[R] = field(repr=False)
    description: str = field(repr=False)
    key: tuple[str, ...] = field(repr=False)
    """Unique within a partition, and the order of its rows."""
    partition_by: tuple[str, ...] = field(default=BY_BLOCK, repr=False)
    checks: tuple[Check[R], ...] = field(default=(), repr=False)

    @cached_property
    def columns(self) -> list[Column]:
        """As SQL shows them: the partition columns, then those in the files."""
        in_paths = [Column(name, str, False, PARTITION_COLUMNS[name]) for name in self.partition_by]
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
        """Nulls first."""
        try:
            return sorted(rows, key=self.key_of)
        except TypeError:
            return sorted(rows, key=lambda row: [(part is not None, part) for part in self.key_of(row)])

    def violations(self, rows: Sequence[R]) -> dict[str, int]:
        """How many rows fail each check that any fails."""
        counts = {"unique_key": len(rows) - len({self.key_of(row) for row in rows})}
        counts |= {check.name: sum(not check.holds(row) for row in rows) for check in self.checks}
        return {name: count for name, count in counts.items() if count}


def values_of(names: Sequence[str]) -> Callable[[Row], tuple[Any, ...]]:
    """A quick function from a row to these of its values."""
    return attrgetter(*names) if len(names) > 1 else lambda row: tuple(getattr(row, name) for name in names)


def _layout(column: Column) -> object:
    if column.item:
        return [_layout(column.item)]
    return column.name, [_layout(c) for c in columns_of(column.struct)] if column.struct else column.type_name
