"""Files with one question a row: Parquet or JSON Lines, alone or as a Hugging Face data set."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter, read_text
from drivebench_pipeline.sources.causaldrivebench.layout import searchable

_SUFFIXES = (".parquet", ".jsonl", ".ndjson")
"""Of the same rows in several formats, the first is read."""
_NEEDED = ("question", "correct_answer")
_SHARD = re.compile(r"(?:^|[-_])(\d{4,})(?:-of-(\d+).*)?$")
_SEARCH_DEPTH = 3
_ROWS_LOOKED_AT = 20


def question_sets(path: Path) -> dict[str, list[Path]]:
    """The files of each set of questions at a path, by a name that tells it from the others."""
    if path.is_file():
        return {"": [path]} if path.suffix.lower() in _SUFFIXES else {}
    shards = defaultdict(list)
    for file in _files_below(path, _SEARCH_DEPTH):
        parts = (*file.parent.relative_to(path).parts, _SHARD.sub("", file.stem))
        shards[tuple(filter(None, parts))].append(file)
    sets = {parts: _in_one_format(files) for parts, files in shards.items()}
    if len(sets) > 1:
        sets = {parts: files for parts, files in sets.items() if holds_questions(files[0]) is not False}
    common = {part for parts in sets for part in parts if all(part in other for other in sets)}
    return {"_".join(part for part in parts if part not in common): files for parts, files in sets.items()}


def _files_below(folder: Path, depth: int) -> Iterator[Path]:
    yield from sorted(p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and not is_clutter(p))
    for inner in searchable(folder) if depth else []:
        yield from _files_below(inner, depth - 1)


def _in_one_format(files: list[Path]) -> list[Path]:
    suffix = min((file.suffix.lower() for file in files), key=_SUFFIXES.index)
    return [file for file in files if file.suffix.lower() == suffix]


def holds_questions(path: Path) -> bool | None:
    """None if the file is empty or cannot be read: it may be a source that must not silently vanish."""
    try:
        columns = _columns([row for _, row in islice(_rows(path), _ROWS_LOOKED_AT)])
    except InputError:
        return None
    return set(_NEEDED) <= columns if columns else None


def read_rows(files: Sequence[Path]) -> list[tuple[str, Any]]:
    """Each row with its place. Column names are in lower case; a line that is not JSON gives None."""
    found = []
    for path in files:
        rows = list(_rows(path))
        columns = _columns([row for _, row in rows])
        if not columns:
            raise InputError(path, "holds no row that can be read", "It should hold one question a row.")
        for name in _NEEDED:
            if name not in columns:
                remedy = f"Its columns are {', '.join(sorted(columns)[:20])}. Rename or add one."
                raise InputError(path, f"has no column {name!r}", remedy)
        found += rows
    return found


def absent_shards(files: Sequence[Path]) -> int:
    """How many are missing, going by names such as `test-00000-of-00003`."""
    shard = _SHARD.search(files[0].stem)
    return max(int(shard[2]) - len(files), 0) if shard and shard[2] else 0


def _columns(rows: Sequence[Any]) -> set[str]:
    return {name for row in rows if isinstance(row, dict) for name in row}


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    for place, row in parquet_rows(path) if path.suffix.lower() == ".parquet" else _json_lines(path):
        if isinstance(row, dict):
            row = {re.sub(r"[\s-]+", "_", name.strip().lower()): value for name, value in row.items()}
        yield f"{path.name}, {place}", row


def _json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line := line.strip("\ufeff\x1a \t"):  # Joined files keep their byte-order marks.
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError):
                yield f"line {number}", None


def parquet_columns(path: Path) -> set[str]:
    return _columns([row for _, row in islice(parquet_rows(path), 1)])


def parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            names = [
                field.name for field in file.schema_arrow if "binary" not in str(field.type)
            ]  # Pictures.
            batches = file.iter_batches(batch_size=1024, columns=names)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, start=1):
                yield f"row {number}", row
    except (pa.ArrowException, OSError):
        remedy = "If it was cut short, or is a Git LFS pointer, download it again."
        raise InputError(path, "is not a readable Parquet file", remedy) from None
