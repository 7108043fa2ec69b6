"""JSON Lines, JSON and CSV files as rows under our column names, whatever their authors called them."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.files import BadLine, json_lines, read_json, read_text
from drivebench_pipeline.files.spreadsheets import CsvFile
from drivebench_pipeline.models.outputs.columns import our_columns, passed_over

REQUIRED_COLUMNS = ("scene_id", "sample_id", "question_id", "response")
_DECISION_COLUMNS = ("sample_id", "response")
_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[')

Line = tuple[str, dict[str, Any] | str]
"""A row's place in its file, with its values or with what is wrong with it."""


def read_rows(path: Path) -> Iterator[Line]:
    text = read_text(path)
    start = text.lstrip()[:1]
    if start == "[" and path.suffix.lower() == ".json":
        return _renamed(path, ((f"item {n}", item) for n, item in enumerate(read_json(path), start=1)))
    if is_results(text):
        return _results_rows(path)
    if start in {"{", ""} or path.suffix.lower() in {".jsonl", ".ndjson"}:
        return _renamed(path, ((f"line {n}", row) for n, row in json_lines(text)))
    return _renamed(path, _csv_rows(path, text))


def is_results(text: str) -> bool:
    """Whether it is, or starts, CoLT-Drive's `{"samples": [...]}`. No line of JSON Lines is without an id."""
    key = _SAMPLES_KEY.search(text) if text.lstrip().startswith("{") else None
    return key is not None and '"sample_id"' not in text[: key.start()]


def results_summary(path: Path) -> dict[str, Any] | None:
    """What a results file says of its run; None for any other file."""
    if not is_results(read_text(path)):
        return None
    summary = read_json(path).get("summary")
    return summary if isinstance(summary, dict) else {}


def _results_rows(path: Path) -> Iterator[Line]:
    samples = read_json(path).get("samples")
    numbered = enumerate(samples if isinstance(samples, list) else (), start=1)
    for place, row in _renamed(path, ((f"sample {number}", sample) for number, sample in numbered)):
        yield place, row if isinstance(row, str) else row | {"question_id": DECISION}


def _renamed(path: Path, rows: Iterable[tuple[str, object]]) -> Iterator[Line]:
    listed = list(rows)
    ignored = passed_over(path, (name for _, row in listed if isinstance(row, dict) for name in row))
    for place, row in listed:
        if isinstance(row, dict):
            columns = our_columns(tuple(name for name in row if name not in ignored))
            yield place, {ours: row[theirs] for ours, theirs in columns.items()}
        else:
            yield place, row.fault if isinstance(row, BadLine) else "is not a JSON object"


def _csv_rows(path: Path, text: str) -> Iterator[tuple[str, object]]:
    file = CsvFile(path, text, our_columns, _required)
    header = file.header
    n_needed = 1 + max(header.index(file.columns[name]) for name in _required(file.columns))
    for line, cells in file.rows():
        if len(cells) < n_needed or any(cell.strip() for cell in cells[len(header) :]):
            yield f"line {line}", BadLine(f"has {len(cells)} cells, and the header {len(header)}")
        else:
            yield f"line {line}", dict(zip(header, cells, strict=False))


def _required(found: Collection[str]) -> tuple[str, ...]:
    """A sample and a response alone are a CoLT-Drive decision."""
    is_decisions = set(found) >= set(_DECISION_COLUMNS) and {"scene_id", "question_id"}.isdisjoint(found)
    return _DECISION_COLUMNS if is_decisions else REQUIRED_COLUMNS
