"""Read a release's loosely typed JSON values. A language model wrote many of them."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from drivebench_pipeline.domain.tables import Column, Json, Problem, Row, columns_of
from drivebench_pipeline.files.tables import object_in_cell

R = TypeVar("R", bound=Row)

_NO_VALUE = {"", "n/a", "na", "none", "null", "unknown"}
_WHOLE: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, lt=2**63)])
_columns = cache(columns_of)


@dataclass
class ProblemLog:
    """Collects the problems of one item."""

    item: str
    problems: list[Problem] = field(default_factory=list)

    def add(self, severity: Literal["warning", "error"], message: str) -> None:
        """Note a problem of this item."""
        self.problems.append(Problem(item=self.item, severity=severity, message=message))

    def within(self, part: str) -> "ProblemLog":
        """A log for one part of the item, which adds to the same list."""
        return ProblemLog(f"{self.item}/{part}", self.problems)


def text(value: Any) -> str | None:
    """Any value as trimmed text; None if it is blank."""
    if isinstance(value, list):
        value = ", ".join(filter(None, map(text, value)))
    elif isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    elif value is None or value != value:  # Data frames write NaN for no value.
        return None
    return str(value).strip() or None


def whole(value: Any) -> int:
    """A count that Parquet can hold. Raises `ValueError` for anything else."""
    return _WHOLE.validate_python(value)


def mapping(value: Any) -> Json:
    """An object, also one stored as JSON text, as tables often do. Anything else is empty."""
    value = unpacked(value)
    return value if isinstance(value, dict) else {}


def unpacked(value: Any) -> Any:
    """The list or object that a text holds, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        return object_in_cell(value)
    return value


def loose_row(row: type[R], data: Any, **given: Any) -> R:
    """Unknown keys are dropped, and values take their field's type. Raises `ValueError` if one cannot."""
    if not isinstance(data, dict):
        raise ValueError(f"a {row.__name__} is not an object")
    fields = {}
    for column in _columns(row):
        if column.name not in given and (value := _fitted(column, data.get(column.name))) is not None:
            fields[column.name] = value
    return row(**fields, **given)


def _fitted(column: Column, value: Any) -> Any:
    if column.annotation is str:
        return text(value)
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_VALUE):
        return None
    if column.annotation == list[str]:
        return list(filter(None, map(text, value if isinstance(value, list) else str(value).split(","))))
    if column.annotation is int:
        return whole(value)
    if column.annotation in (bool, float):
        return value.strip() if isinstance(value, str) else value
    return loose_row(column.struct, value) if column.struct else value


def reason(error: ValueError) -> str:
    """A validation error in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or error.title}: {first['msg'].lower()}"


def objects(value: Any, name: str) -> list[Json]:
    """A list of objects, or none for a blank. Raises `ValueError` for anything else."""
    if not isinstance(value or [], list) or not all(isinstance(item, dict) for item in value or []):
        raise ValueError(f"`{name}` is not a list of objects")
    return list(value or [])
