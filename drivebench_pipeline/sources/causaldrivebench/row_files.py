"""Files with one question a row: one table in any format, or a Hugging Face data set."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import walk
from drivebench_pipeline.files.tables import TABLE_SUFFIXES, parquet_rows, table_rows
from drivebench_pipeline.sources.causaldrivebench.layout import is_no_image_folder

_SUFFIXES = (".parquet", ".jsonl", ".ndjson")
"""Those that are looked for in a folder. Of the same rows in several formats, the first is read."""
_NEEDED = ("question", "correct_answer")
_SHARD = re.compile(r"(?:^|[-_])(\d{4,})(?:-of-(\d+).*)?$")
_SEARCH_DEPTH = 3
_ROWS_LOOKED_AT = 20


def question_sets(path: Path) -> dict[str, list[Path]]:
    """The files of each set of questions at a path, by a name that tells it from the others."""
    if path.is_file():
        return {"": [path]} if path.suffix.lower() in TABLE_SUFFIXES else {}
    shards = defaultdict(list)
    for file in (f for f in walk(path, _SEARCH_DEPTH, is_no_image_folder) if f.suffix.lower() in _SUFFIXES):
        parts = (*file.parent.relative_to(path).parts, _SHARD.sub("", file.stem))
        shards[tuple(filter(None, parts))].append(file)
    sets = {parts: _in_one_format(files) for parts, files in shards.items()}
    if len(sets) > 1:
        sets = {parts: files for parts, files in sets.items() if holds_questions(files[0]) is not False}
    common = {part for parts in sets for part in parts if all(part in other for other in sets)}
    return {"_".join(part for part in parts if part not in common): files for parts, files in sets.items()}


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
    """Each row with its place. Column names are in lower case; a line that is not JSON gives no object."""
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
    for place, row in table_rows(path, dict.fromkeys(_NEEDED, ()), _NEEDED):
        if isinstance(row, dict):
            row = {re.sub(r"[\s-]+", "_", name.strip().lower()): value for name, value in row.items()}
        yield f"{path.name}, {place}", row


def parquet_columns(path: Path) -> set[str]:
    return _columns([row for _, row in islice(parquet_rows(path), 1)])
