"""CSV as spreadsheets save it: any delimiter, titles above the header, decimal commas."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.folders import folded
from drivebench_pipeline.files.text import read_text

MAX_CSV_BYTES = 16 * 2**20
MAX_CELL_CHARACTERS = 2**24
_MAX_LINES_ABOVE_HEADER = 20
_DELIMITERS = ",;\t|"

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


class CsvFile:
    """The header is the first line in which `recognise` finds all that is `required` of such columns."""

    def __init__(
        self,
        path: Path,
        text: str,
        recognise: Callable[[tuple[str, ...]], Mapping[str, str]],
        required: Callable[[Collection[str]], Sequence[str]],
    ) -> None:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self._path, self._lines = path, io.StringIO(text)
        filled = ((n, line) for n, line in enumerate(self._lines, start=1) if line.strip(f"{_DELIMITERS} \n"))
        fewest_absent = required(())
        for self._header_line, line in islice(filled, _MAX_LINES_ABOVE_HEADER + 1):
            readings = [(delimiter, self._names(line, delimiter)) for delimiter in _DELIMITERS]
            self.delimiter, self.header = max(readings, key=lambda reading: len(recognise(reading[1])))
            self.columns = recognise(self.header)
            if not (absent := [name for name in required(self.columns) if name not in self.columns]):
                self._check_repeats()
                return
            fewest_absent = min(fewest_absent, absent, key=len)
        remedy = f"Start it with a header that names {', '.join(required(()))}."
        raise InputError(path, f"has no column for {', '.join(fewest_absent)}", remedy)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. Blank rows and repeated headers are skipped."""
        reader = csv.reader(self._lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line, names = self._header_line + 1, [plain(name) for name in self.header]
        try:
            for cells in reader:
                is_header = len(cells) >= len(names) and all(map(str.__eq__, map(plain, cells), names))
                if any(map(str.strip, cells)) and not is_header and not _is_fence(cells):
                    yield line, [cells[0].lstrip("\ufeff"), *cells[1:]]
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:  # A stray quote may have swallowed any number of rows.
            raise self._invalid(line, error) from None

    def _names(self, line: str, delimiter: str) -> tuple[str, ...]:
        try:
            return tuple(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), ()))
        except csv.Error as error:
            raise self._invalid(self._header_line, error) from None

    def _check_repeats(self) -> None:
        names = [plain(name) for name in self.header]
        for name in (name for name in self.columns.values() if names.count(plain(name)) > 1):
            where = f"{self._path}, line {self._header_line}"
            raise InputError(where, f"has two columns called {name.strip()!r}", "Keep one.")

    def _invalid(self, line: int, error: csv.Error) -> InputError:
        remedy = "Put quotes around whole cells only, and double the quotes inside them."
        return InputError(f"{self._path}, line {line}", f"is not valid CSV ({error})", remedy)


def _is_fence(cells: Sequence[str]) -> bool:
    """A table that was copied from a chat comes between two."""
    return cells[0].startswith("```") and not any(map(str.strip, cells[1:]))


def csv_rows(path: Path, columns: Columns, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells under our names, of a table that people keep by hand."""
    text = read_text(path, MAX_CSV_BYTES)
    file = CsvFile(path, text, lambda names: their_names(names, columns), lambda _: required)
    positions = {ours: file.header.index(theirs) for ours, theirs in file.columns.items()}
    for line, padded in file.rows():
        place, cells = f"{path}, line {line}", [cell.strip() for cell in padded]
        if any(cells[len(file.header) :]):
            problem = f"has {len(cells)} cells, and the header {len(file.header)}"
            raise InputError(place, problem, f"Put quotes around cells that hold {file.delimiter!r}.")
        yield place, {name: cells[at] for name, at in positions.items() if any(cells[at : at + 1])}


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can start a spreadsheet formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows([inert(value) for value in row] for row in (header, *rows))
    return text.getvalue()
