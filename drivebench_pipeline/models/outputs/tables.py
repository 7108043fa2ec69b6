"""A file of stored outputs as rows under our column names, which are chosen once for the file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import BadLine, read_head, read_json
from drivebench_pipeline.files.spreadsheets import MissingColumnError, Row
from drivebench_pipeline.files.tables import table_rows
from drivebench_pipeline.models.outputs.columns import (
    COLUMNS,
    REPLY_NAMES,
    column_named,
    names_in,
    our_columns,
    reply_column,
)
from drivebench_pipeline.models.outputs.runs import is_wanted

COLUMNS_REMEDY = (
    "Each row needs scene_id, sample_id, question_id and response; for CoLT-Drive, sample_id and response. "
    "If the replies are under another name, give it as `column` in the entry, or with `add --column`."
)
_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[')
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Choice:
    """The entry's `column` and `where`."""

    column: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)


class Line(NamedTuple):
    place: str
    values: dict[str, Any]
    """Under our names."""
    others: dict[str, Any]
    """The columns that are not read."""


class OutputsFile:
    def __init__(self, path: Path, choice: Choice) -> None:
        self.path, self._choice, self._is_results = path, choice, is_results(path)
        listed = list(_results_rows(path) if self._is_results else _table_rows(path, choice))
        self.faults = [(place, row.fault) for place, row in listed if isinstance(row, BadLine)]
        self.rows = {place: row for place, row in listed if isinstance(row, dict)}

    def answers(self) -> Iterator[Line]:
        """The rows that the entry chooses."""
        rows = {place: row for place, row in self.rows.items() if is_wanted(row, self._choice.where)}
        names = names_in([*rows.values()])
        if self._choice.column and rows:
            reply: str | None = column_named(self.path, self._choice.column, names)
        elif self._is_results and "response" in names:
            reply = "response"
        else:
            reply = reply_column(self.path, [*rows.values()])
        columns = our_columns([name for name in names if name != reply])
        decision = {"question_id": DECISION} if self._is_results else {}
        for line in _renamed(rows, columns | ({"response": reply} if reply else {})):
            yield line._replace(values=line.values | decision)

    def prompts(self) -> Iterator[Line]:
        return _renamed(self.rows, our_columns(names_in([*self.rows.values()])))


def _renamed(rows: Mapping[str, dict[str, Any]], columns: Mapping[str, str]) -> Iterator[Line]:
    read = set(columns.values())
    for place, row in rows.items():
        values = {ours: row[theirs] for ours, theirs in columns.items() if theirs in row}
        yield Line(place, values, {name: value for name, value in row.items() if name not in read})


def _table_rows(path: Path, choice: Choice) -> Iterator[Row]:
    columns = COLUMNS | {"response": (choice.column,) if choice.column else REPLY_NAMES}
    try:
        return table_rows(path, columns, ("sample_id", "response"))
    except MissingColumnError as error:
        raise MissingColumnError(path, error.problem, COLUMNS_REMEDY) from None


def is_results(path: Path) -> bool:
    """Whether it is CoLT-Drive's `{"samples": [...]}`. No line of JSON Lines is without an id."""
    try:
        text = read_head(path, _HEAD_BYTES)
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Restore or remove it.") from None
    key = _SAMPLES_KEY.search(text) if text.lstrip().startswith("{") else None
    return key is not None and '"sample_id"' not in text[: key.start()]


def results_summary(path: Path) -> dict[str, Any]:
    """What a results file says of its run; nothing for any other file."""
    summary = _results(path).get("summary") if is_results(path) else None
    return summary if isinstance(summary, dict) else {}


def _results(path: Path) -> dict[str, Any]:
    content = read_json(path)
    return content if isinstance(content, dict) else {}


def _results_rows(path: Path) -> Iterator[Row]:
    samples = _results(path).get("samples")
    for number, sample in enumerate(samples if isinstance(samples, list) else (), start=1):
        yield f"sample {number}", sample if isinstance(sample, dict) else BadLine("is not a JSON object")
