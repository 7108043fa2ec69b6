"""JSON Lines, JSON and CSV files as rows under our column names, whatever their authors called them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_TEXT_BYTES, read_json, read_text

COLUMNS = {
    "scene_id": ("scene_id", "scene", "scene_name"),
    "sample_id": ("sample_id", "sample", "sample_name"),
    "question_id": ("question_id", "qid", "id", "question"),
    "response": (
        "raw_output", "raw_output_text", "raw_response", "response", "model_response", "output",
        "model_output", "completion", "prediction", "predicted", "pred", "model_answer", "text", "answer",
    ),
    "question_text": ("vqa_question_text", "question_text", "question"),
    "prompt": ("qa_text", "prompt"),
    "prompt_id": ("prompt_id",),
    "qa_type": ("qa_type", "parent_qa_type", "question_json_file"),
    "latency_s": ("inference_time_s", "latency_s"),
    **{name: (name,) for name in ("task", "variant", "repeat", "status", "error", "ending")},
    **{name: (name,) for name in ("waypoints", "model")},
    "split": ("split", "version"),
}  # fmt: skip
"""Each column's names, best first. Letter case, spaces and punctuation do not count."""
REQUIRED_COLUMNS = ("scene_id", "sample_id", "question_id", "response")
_DECISION_COLUMNS = ("sample_id", "response")
_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[')
_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20

Line = tuple[str, dict[str, Any] | str]
"""A row's place in its file, with its values or with what is wrong with it."""


def read_rows(path: Path) -> Iterator[Line]:
    text = read_text(path)
    start = text.lstrip()[:1]
    if start == "[" and path.suffix.lower() == ".json":
        return ((f"item {n}", _renamed(item)) for n, item in enumerate(read_json(path), start=1))
    if is_results(text):
        return _results_rows(path)
    if start in {"{", ""} or path.suffix.lower() in {".jsonl", ".ndjson"}:
        return _json_lines(text)
    return _csv_rows(path, text)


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
    for number, sample in enumerate(samples if isinstance(samples, list) else (), start=1):
        row = _renamed(sample)
        yield f"sample {number}", row if isinstance(row, str) else row | {"question_id": DECISION}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...]) -> dict[str, str]:
    """Our name for each of these that we read. None is read as two things."""
    unclaimed = {_plain(name): name for name in reversed(names)}
    if unclaimed.keys() & {"options", "answerformat"}:  # Beside these, `answer` is a benchmark's own.
        unclaimed.pop("answer", None)
    found = {}
    for ours, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(_plain, aliases) if alias in unclaimed), None):
            found[ours] = unclaimed.pop(alias)
    return found


def _renamed(values: object) -> dict[str, Any] | str:
    if not isinstance(values, dict):
        return "is not a JSON object"
    return {ours: values[theirs] for ours, theirs in _columns(tuple(values)).items()}


def _json_lines(text: str) -> Iterator[Line]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line := line.strip().lstrip("\ufeff"):  # Files that were joined keep their byte-order marks.
            try:
                yield f"line {number}", _renamed(json.loads(line, strict=False))
            except (ValueError, RecursionError):
                yield f"line {number}", "is not valid JSON"


def _csv_rows(path: Path, text: str) -> Iterator[Line]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    stream = io.StringIO(text)
    n_above, delimiter, header = _find_header(path, stream)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    n_needed = 1 + max(header.index(_columns(tuple(header))[name]) for name in _required(header))
    place = f"line {n_above + 1}"
    try:
        for cells in reader:
            if len(cells) < n_needed or any(cell.strip() for cell in cells[len(header) :]):
                if any(cell.strip() for cell in cells):
                    yield place, f"has {len(cells)} cells, and the header {len(header)}"
            elif any(cell.strip() for cell in cells) and cells != header:
                yield place, _renamed(dict(zip(header, cells, strict=False)))
            place = f"line {n_above + reader.line_num + 1}"
    except csv.Error as error:  # A stray quote may have swallowed any number of rows.
        remedy = "Put quotes around whole cells only, and double the quotes inside them."
        raise InputError(f"{path}, {place}", f"is not valid CSV ({error})", remedy) from None


def _required(header: list[str]) -> tuple[str, ...]:
    """A sample and a response alone are a CoLT-Drive decision."""
    found = _columns(tuple(header)).keys()
    is_decisions = found >= set(_DECISION_COLUMNS) and not found & {"scene_id", "question_id"}
    return _DECISION_COLUMNS if is_decisions else REQUIRED_COLUMNS


def _find_header(path: Path, lines: Iterable[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and names. Titles above it are passed over."""
    fewest_absent = list(REQUIRED_COLUMNS)
    for number, line in enumerate(islice(lines, _MAX_LINES_ABOVE_HEADER + 1), start=1):
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            absent = [name for name in _required(names) if name not in _columns(tuple(names))]
            if not absent:
                return number, delimiter, names
            fewest_absent = min(fewest_absent, absent, key=len)
    remedy = f"Start it with a header that names {', '.join(REQUIRED_COLUMNS)}."
    raise InputError(path, f"has no column for {', '.join(fewest_absent)}", remedy)
