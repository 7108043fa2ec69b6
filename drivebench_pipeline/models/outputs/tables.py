"""JSON Lines, JSON and CSV files as rows under our column names, whatever their authors called them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_TEXT_BYTES, read_json, read_text
from drivebench_pipeline.models.outputs.columns import our_columns, passed_over

REQUIRED_COLUMNS = ("scene_id", "sample_id", "question_id", "response")
_DECISION_COLUMNS = ("sample_id", "response")
_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[')
_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20

Line = tuple[str, dict[str, Any] | str]
"""A row's place in its file, with its values or with what is wrong with it."""


class _Fault(NamedTuple):
    what: str


def read_rows(path: Path) -> Iterator[Line]:
    text = read_text(path)
    start = text.lstrip()[:1]
    if start == "[" and path.suffix.lower() == ".json":
        return _renamed(path, ((f"item {n}", item) for n, item in enumerate(read_json(path), start=1)))
    if is_results(text):
        return _results_rows(path)
    if start in {"{", ""} or path.suffix.lower() in {".jsonl", ".ndjson"}:
        return _renamed(path, _json_lines(text))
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
            yield place, row.what if isinstance(row, _Fault) else "is not a JSON object"


def _json_lines(text: str) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line := line.strip().lstrip("\ufeff"):  # Files that were joined keep their byte-order marks.
            try:
                yield f"line {number}", json.loads(line, strict=False)
            except (ValueError, RecursionError):
                yield f"line {number}", _Fault("is not valid JSON")


def _csv_rows(path: Path, text: str) -> Iterator[tuple[str, object]]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    stream = io.StringIO(text)
    n_above, delimiter, header = _find_header(path, stream)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    n_needed = 1 + max(header.index(our_columns(tuple(header))[name]) for name in _required(header))
    place = f"line {n_above + 1}"
    try:
        for cells in reader:
            if len(cells) < n_needed or any(cell.strip() for cell in cells[len(header) :]):
                if any(cell.strip() for cell in cells):
                    yield place, _Fault(f"has {len(cells)} cells, and the header {len(header)}")
            elif any(cell.strip() for cell in cells) and cells != header:
                yield place, dict(zip(header, cells, strict=False))
            place = f"line {n_above + reader.line_num + 1}"
    except csv.Error as error:  # A stray quote may have swallowed any number of rows.
        remedy = "Put quotes around whole cells only, and double the quotes inside them."
        raise InputError(f"{path}, {place}", f"is not valid CSV ({error})", remedy) from None


def _required(header: list[str]) -> tuple[str, ...]:
    """A sample and a response alone are a CoLT-Drive decision."""
    found = our_columns(tuple(header)).keys()
    is_decisions = found >= set(_DECISION_COLUMNS) and not found & {"scene_id", "question_id"}
    return _DECISION_COLUMNS if is_decisions else REQUIRED_COLUMNS


def _find_header(path: Path, lines: Iterable[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and names. Titles above it are passed over."""
    fewest_absent = list(REQUIRED_COLUMNS)
    for number, line in enumerate(islice(lines, _MAX_LINES_ABOVE_HEADER + 1), start=1):
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            absent = [name for name in _required(names) if name not in our_columns(tuple(names))]
            if not absent:
                return number, delimiter, names
            fewest_absent = min(fewest_absent, absent, key=len)
    remedy = f"Start it with a header that names {', '.join(REQUIRED_COLUMNS)}."
    raise InputError(path, f"has no column for {', '.join(fewest_absent)}", remedy)
