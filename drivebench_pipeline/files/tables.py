"""The one reader of users' tables: CSV, Excel, Parquet, JSON and JSON Lines."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.folders import as_on_disk, exists
from drivebench_pipeline.files.json_text import BadLine, json_lines, parse_json, read_json
from drivebench_pipeline.files.spreadsheets import Columns, Header, Row, csv_rows, excel_rows, their_names
from drivebench_pipeline.files.text import MAX_TEXT_BYTES, open_plain, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".jsonl", ".ndjson", ".json", ".txt")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".parquet", *OTHER_WORKBOOKS)
MAX_SMALL_TABLE_BYTES = 16 * 2**20
MAX_PARQUET_ROWS = 5_000_000
MAX_PARQUET_BYTES = 2 * 2**30
_MAX_PYTHON_CHARACTERS = 2**20
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|count|average|avg|mean|median|overall)( routes| of routes)?[\W\d]*",
    re.IGNORECASE,
)


def table_rows(
    path: Path, columns: Columns, required: Sequence[str], max_bytes: int = MAX_TEXT_BYTES
) -> Iterator[Row]:
    """Each row with its place, under the file's own column names.

    The `required` among the `columns` show which line of a sheet is its header, and which way round a JSON
    object holds the table.
    """
    header, suffix = Header(path, columns, required), path.suffix.lower()
    if suffix == ".parquet":
        return parquet_rows(path)
    if suffix in {".xlsx", ".xlsm"}:
        return excel_rows(path, header, max_bytes)
    if suffix in OTHER_WORKBOOKS:
        raise InputError(path, "is a kind of workbook that cannot be read", "Save it as .xlsx or as CSV.")
    text = read_text(path, max_bytes)
    if suffix in {".json", ".jsonl", ".ndjson"} or re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        return _json_rows(path, text, header)
    return csv_rows(path, text, header)


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells as text under our names, of a table that is kept by hand."""
    rows = []
    for place, row in table_rows(path, columns, required, MAX_SMALL_TABLE_BYTES):
        if isinstance(row, BadLine):
            raise InputError(f"{path}, {place}", row.fault, row.remedy)
        rows.append((f"{path}, {place}", row))
    names = [*dict.fromkeys(name for _, row in rows for name in row)]
    found = their_names(names, columns)
    if rows and not found.keys() >= set(required):
        raise Header(path, columns, required).missing([names])
    for place, row in rows:
        cells = {ours: cell_text(row.get(theirs)) for ours, theirs in found.items()}
        yield place, {name: text for name, text in cells.items() if text}


def table_named(folder: Path, stem: str) -> Path | None:
    """The table that lies in a folder under a usual name, such as `suite.csv` or `suite.xlsx`."""
    paths = (as_on_disk(folder / f"{stem}{suffix}") for suffix in (".csv", ".tsv", ".xlsx", ".parquet"))
    return next(filter(exists, paths), None)


def cell_text(value: object) -> str:
    """Data frames write NaN for no value, and make whole numbers decimal in a column with a gap."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def object_in_cell(cell: str) -> Any:
    """A list or an object that a cell holds as JSON, or as pandas prints it; else the text itself."""
    with contextlib.suppress(ValueError):
        return parse_json(cell)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if len(cell) <= _MAX_PYTHON_CHARACTERS:
            with warnings.catch_warnings(action="ignore"):
                return parse_json(json.dumps(ast.literal_eval(cell)))
    return cell


def is_total(label: str) -> bool:
    """Whether a cell names its row as one that sums up the others, such as `Total` or `Average:`."""
    return bool(_TOTAL.fullmatch(label.strip()))


def _json_rows(path: Path, text: str, header: Header) -> Iterator[Row]:
    """One document if the whole text is one, and otherwise JSON Lines."""
    document = None
    with contextlib.suppress(ValueError):
        document = parse_json(text)
    if document is None and path.suffix.lower() == ".json" and not re.match(r"\s*\{.*\} *\n\s*\{", text):
        document = read_json(path)  # It says where the fault is.
    items = _items(document, header)
    for number, row in json_lines(text) if items is None else enumerate(items, start=1):
        place = f"line {number}" if items is None else f"item {number}"
        yield place, row if isinstance(row, dict | BadLine) else BadLine("is not a JSON object")


def _items(document: Any, header: Header) -> list[Any] | None:
    """The rows of a list of objects, or of whatever pandas' `to_json()` writes. None for a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    values = list(document.values())
    if isinstance(data := document.get("data"), list) and document.keys() & {"columns", "schema"}:
        names = document.get("columns")
        return [
            dict(zip(map(str, names), row, strict=False))
            if isinstance(row, list) and isinstance(names, list)
            else row
            for row in data
        ]
    if values and all(isinstance(value, dict) for value in values):
        if header.absent(document):
            return values
        index = dict.fromkeys(label for column in values for label in column)
        return [{name: column.get(label) for name, column in document.items()} for label in index]
    if values and all(isinstance(value, list) for value in values) and len({*map(len, values)}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return None if not header.absent(document) else [document]


def parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Columns of pictures are left out."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with open_plain(path) as plain, pq.ParquetFile(plain.name) as file:
            pictures = {field.name for field in file.schema_arrow if "binary" in str(field.type)}
            names = [name for name in file.schema_arrow.names if name not in pictures]
            _check_size(path, file.metadata, pictures)
            batches = file.iter_batches(batch_size=1024, columns=names)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, start=1):
                yield f"row {number}", row
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        remedy = "If it was cut short, or is a Git LFS pointer, download it again."
        raise InputError(path, "is not a readable Parquet file", remedy) from None


def _check_size(path: Path, metadata: Any, left_out: set[str]) -> None:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    n_bytes = sum(
        c.total_uncompressed_size for c in chunks if c.path_in_schema.partition(".")[0] not in left_out
    )
    if metadata.num_rows > MAX_PARQUET_ROWS or n_bytes > MAX_PARQUET_BYTES:
        limit = f"{MAX_PARQUET_ROWS:,} rows or {MAX_PARQUET_BYTES >> 30} GiB"
        raise InputError(path, f"unpacks to more than {limit}", "Split it into several files.")
