"""Sheets as CSV or Excel files hold them: any delimiter, titles above the header, decimal commas."""

import csv
import io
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
from drivebench_pipeline.files.folders import folded
from drivebench_pipeline.files.json_text import BadLine
from drivebench_pipeline.files.text import read_bytes

MAX_CELL_CHARACTERS = 2**24
_EXCEL_CELL_CHARACTERS = 32_767
_MAX_LINES_ABOVE_HEADER = 20
_DELIMITERS = ",;\t|"

Row = tuple[str, dict[str, Any] | BadLine]
"""A row's place in its file, with its values or with what is wrong with it."""
Columns = Mapping[str, Sequence[str]]
"""Our name for each column, with its other names."""


def plain(name: str) -> str:
    """A column's or a key's name without what does not count: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def their_names(names: Iterable[str], columns: Columns) -> dict[str, str]:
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
    columns: Columns
    required: Sequence[str]

    def absent(self, names: Iterable[str]) -> list[str]:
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

    def rows(self, place: str, names: Sequence[str], lines: Iterable[tuple[str, list[str]]]) -> Iterator[Row]:
        """The lines under the header at `place`, without blank ones and repeats of the header."""
        plain_names = [plain(name) for name in names]
        for name in their_names(names, self.columns).values():
            if plain_names.count(plain(name)) > 1:
                problem = f"has two columns called {name.strip()!r}"
                raise InputError(f"{self.path}, {place}", problem, "Keep one.")
        for line, cells in lines:
            is_header = len(cells) >= len(names) and all(map(str.__eq__, map(plain, cells), plain_names))
            if any(map(str.strip, cells[len(names) :])):
                fault = f"has {len(cells)} cells, and the header {len(names)}"
                yield line, BadLine(fault, "Put quotes around cells that hold the delimiter.")
            elif any(map(str.strip, cells)) and not is_header and not _is_fence(cells):
                yield line, dict(zip(names, cells, strict=False))


def _is_fence(cells: Sequence[str]) -> bool:
    """A table that was copied from a chat comes between two."""
    return cells[0].startswith("```") and not any(map(str.strip, cells[1:]))


def csv_rows(path: Path, text: str, header: Header) -> Iterator[Row]:
    """The delimiter is the one with which the header names the most known columns."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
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


def excel_rows(path: Path, header: Header, max_bytes: int) -> Iterator[Row]:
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
        problem = f"has such a table on {len(tables)} sheets: {', '.join(map(repr, tables))}"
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


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can start a spreadsheet formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows([inert(value) for value in row] for row in (header, *rows))
    return text.getvalue()
