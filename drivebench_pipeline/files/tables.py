"""The one reader of users' tables: CSV, Excel, Parquet, JSON and JSON Lines."""

import ast
import contextlib
import csv
import io
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.folders import as_on_disk, exists, folded
from drivebench_pipeline.files.text import (
    MAX_TEXT_BYTES,
    BadLine,
    json_lines,
    open_plain,
    parse_json,
    read_bytes,
    read_json,
    read_text,
)

_MAX_CELL_CHARACTERS = 2**24
_EXCEL_CELL_CHARACTERS = 32_767
_MAX_LINES_ABOVE_HEADER = 20
_DELIMITERS = ",;\t|"

PlacedRow = tuple[str, dict[str, Any] | BadLine]
"""A row's place in its file, with its values or with what is wrong with it."""
ColumnAliases = Mapping[str, Sequence[str]]
"""Our name for each column, with its other names."""

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".jsonl", ".ndjson", ".json", ".txt")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".parquet", *OTHER_WORKBOOKS)
MAX_SMALL_TABLE_BYTES = 16 * 2**20
_MAX_PARQUET_ROWS = 5_000_000
_MAX_PARQUET_BYTES = 2 * 2**30
_MAX_PYTHON_CHARACTERS = 2**20
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|count|average|avg|mean|median|overall)( routes| of routes)?[\W\d]*",
    re.IGNORECASE,
)


def plain(name: str) -> str:
    """A column's or a key's name without what does not count: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def their_names(names: Iterable[str], columns: ColumnAliases) -> dict[str, str]:
    """Which of these names each of our columns has."""
    written = {plain(name): name for name in reversed([*names])}
    found = {
        ours: [written[alias] for alias in map(plain, (ours, *aliases)) if alias in written]
        for ours, aliases in columns.items()
    }
    return {ours: theirs[0] for ours, theirs in found.items() if theirs}


def number(value: object) -> float:
    """A number, also one written as text or as a percentage, or else NaN. A comma is a decimal mark."""
    text = str(value).strip().removeprefix("'").replace(",", ".")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


class MissingColumnError(InputError):
    """A table has no header with the columns that its reader needs."""


@dataclass(frozen=True)
class Header:
    """What a reader looks for in a table: the header is the first line with all the `required` columns."""

    path: Path
    columns: ColumnAliases
    required: Sequence[str]

    def absent(self, names: Iterable[str]) -> list[str]:
        """List the required columns that these names lack."""
        found = their_names(names, self.columns)
        return [name for name in self.required if name not in found]

    def missing(self, lines: Sequence[Sequence[str]]) -> MissingColumnError:
        """The error for a table in which none of these lines is the header."""
        nearest = min(lines, key=lambda names: (len(self.absent(names)), -len(names)), default=())
        problem = f"has no column for {', '.join(self.absent(nearest))}"
        if len(nearest) > 1:
            problem += f" among {', '.join(repr(name[:30]) for name in nearest[:12])}"
        remedy = f"Start it with a header that names {', '.join(self.required)}."
        return MissingColumnError(self.path, problem, remedy)

    def rows(
        self, place: str, names: Sequence[str], lines: Iterable[tuple[str, list[str]]]
    ) -> Iterator[PlacedRow]:
        """The lines under the header at `place`, without blank ones and repeats of the header."""
        plain_names = [plain(name) for name in names]
        for name in their_names(names, self.columns).values():
            if plain_names.count(plain(name)) > 1:
                problem = f"has two columns called {name.strip()!r}"
                raise InputError(f"{self.path}, {place}", problem, "Keep one.")
        for line, cells in lines:
            is_header = len(cells) >= len(names) and all(map(str.__eq__, map(plain, cells), plain_names))
            if any(map(str.strip, cells[len(names) :])):
                fault = f"has {len(cells)} cells, but the header has {len(names)}"
                yield line, BadLine(fault, "Put quotes around cells that hold the delimiter.")
            elif any(map(str.strip, cells)) and not is_header and not _is_fence(cells):
                yield line, dict(zip(names, cells, strict=False))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can start a spreadsheet formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows([inert(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def table_rows(
    path: Path, columns: ColumnAliases, required: Sequence[str], max_bytes: int = MAX_TEXT_BYTES
) -> Iterator[PlacedRow]:
    """Each row with its place, under the file's own column names.

    The `required` among the `columns` show which line of a sheet is its header, and which way round a JSON
    object holds the table.
    """
    header, suffix = Header(path, columns, required), path.suffix.lower()
    if suffix == ".parquet":
        return parquet_rows(path)
    if suffix in {".xlsx", ".xlsm"}:
        return _excel_rows(path, header, max_bytes)
    if suffix in OTHER_WORKBOOKS:
        raise InputError(path, "is a kind of workbook that cannot be read", "Save it as .xlsx or as CSV.")
    text = read_text(path, max_bytes)
    if suffix in {".json", ".jsonl", ".ndjson"} or re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        return _json_rows(path, text, header)
    return _csv_rows(path, text, header)


def read_table(
    path: Path, columns: ColumnAliases, required: Sequence[str], max_bytes: int = MAX_SMALL_TABLE_BYTES
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells as text under our names. A bad line is an `InputError`."""
    rows = []
    for place, row in table_rows(path, columns, required, max_bytes):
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
    """Return a cell as text.

    Data frames write NaN for no value, and make whole numbers decimal in a column with a gap.
    """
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


def parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Read a Parquet file's rows, without its columns of pictures."""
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


def _is_fence(cells: Sequence[str]) -> bool:
    """Whether a line is a Markdown fence, as around a table that was copied from a chat."""
    return cells[0].startswith("```") and not any(map(str.strip, cells[1:]))


def _csv_rows(path: Path, text: str, header: Header) -> Iterator[PlacedRow]:
    """Read a CSV text's rows. The delimiter is the one with which the header names the most known columns."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    file, tried = io.StringIO(text), []
    filled = ((n, line) for n, line in enumerate(file, start=1) if line.strip(f"{_DELIMITERS} \n"))
    for number, line in islice(filled, _MAX_LINES_ABOVE_HEADER + 1):
        readings = {d: next(_csv_lines(path, [line], d, number, strict=False))[1] for d in _DELIMITERS}
        delimiter = max(readings, key=lambda d: len(their_names(readings[d], header.columns)))
        if not header.absent(names := readings[delimiter]):
            return header.rows(f"line {number}", names, _csv_lines(path, file, delimiter, number + 1))
        tried.append(names)
    raise header.missing(tried)


def _csv_lines(
    path: Path, lines: Iterable[str], delimiter: str, first: int, *, strict: bool = True
) -> Iterator[tuple[str, list[str]]]:
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), first
    try:
        for cells in reader:
            yield f"line {number}", [cell.lstrip("\ufeff") for cell in cells[:1]] + cells[1:]
            number = first + reader.line_num
    except csv.Error as error:  # A stray quote may have swallowed any number of rows.
        remedy = "Put quotes around whole cells only, and double the quotes inside them."
        raise InputError(f"{path}, line {number}", f"is not valid CSV ({error})", remedy) from None


def _excel_rows(path: Path, header: Header, max_bytes: int) -> Iterator[PlacedRow]:
    """The rows of the one sheet that has the header."""
    tables, tried = {}, []
    for title, lines in _sheets(path, max_bytes).items():
        for at, (place, names) in enumerate(lines[: _MAX_LINES_ABOVE_HEADER + 1]):
            if not header.absent(names):
                width = max(len(cells) for _, cells in lines)
                tables[title] = header.rows(place, names + [""] * (width - len(names)), lines[at + 1 :])
                break
            tried.append(names)
    if not tables:
        raise header.missing(tried)
    if len(tables) > 1:
        problem = (
            f"has a table with the needed columns on {len(tables)} sheets: {', '.join(map(repr, tables))}"
        )
        raise InputError(path, problem, "Save the one that you mean as a file of its own.")
    for place, row in next(iter(tables.values())):
        if isinstance(row, dict) and any(len(cell) == _EXCEL_CELL_CHARACTERS for cell in row.values()):
            yield place, BadLine("has a cell that was cut at Excel's limit", "Use another format.")
        else:
            yield place, row


def _sheets(path: Path, max_bytes: int) -> dict[str, list[tuple[str, list[str]]]]:
    """By title, each sheet's filled rows as text. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def text(value: object) -> str:
        written = "" if value is None else unescape(str(value))
        return written.replace("\r\n", "\n").encode(errors="replace").decode()

    data, sheets = io.BytesIO(read_bytes(path, max_bytes)), {}
    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > max_bytes:
            raise ValueError(f"it unpacks to more than the limit of {max_bytes / 2**20:g} MiB")
        with warnings.catch_warnings(action="ignore"):  # They concern styles and validation rules.
            for sheet in load_workbook(data, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some writers state wrong ones.
                lines = enumerate(([*map(text, row)] for row in sheet.iter_rows(values_only=True)), start=1)
                sheets[sheet.title] = [(f"row {number}", cells) for number, cells in lines if any(cells)]
    except Exception as error:  # The library lets through those of the zip and XML parsers.
        remedy = "Open it in a spreadsheet, and save it again as .xlsx without a password."
        raise InputError(path, f"is not a readable Excel workbook ({error})", remedy) from None
    return sheets


def _json_rows(path: Path, text: str, header: Header) -> Iterator[PlacedRow]:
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


def _check_size(path: Path, metadata: Any, left_out: set[str]) -> None:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    n_bytes = sum(
        c.total_uncompressed_size for c in chunks if c.path_in_schema.partition(".")[0] not in left_out
    )
    if metadata.num_rows > _MAX_PARQUET_ROWS or n_bytes > _MAX_PARQUET_BYTES:
        limit = f"{_MAX_PARQUET_ROWS:,} rows or {_MAX_PARQUET_BYTES >> 30} GiB"
        raise InputError(path, f"unpacks to more than {limit}", "Split it into several files.")
