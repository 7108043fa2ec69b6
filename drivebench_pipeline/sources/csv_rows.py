"""CSV files as spreadsheets save them: any delimiter, titles above the header, columns in any order."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text

MAX_CSV_BYTES = 16 * 2**20
_MAX_LINES_ABOVE_HEADER = 20

Columns = Mapping[str, Sequence[str]]
"""Our name for each column, with its other names. Letter case, spaces and punctuation do not count."""


def csv_rows(path: Path, columns: Columns, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells under our names. Blank rows and repeated headers are skipped."""
    lines = io.StringIO(read_text(path, MAX_CSV_BYTES))
    place = str(path)
    try:
        n_above, delimiter, header = _find_header(path, lines, columns, required)
        positions = _positions(header, columns)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        place = f"{path}, line {n_above + 1}"
        for padded in reader:
            cells = [cell.strip().lstrip("\ufeff") for cell in padded]
            if any(cells[len(header) :]):
                problem = f"has {len(cells)} cells, and the header {len(header)}"
                raise InputError(place, problem, f"Put quotes around cells that hold {delimiter!r}.")
            if any(cells) and not cells[0].startswith("```") and _positions(cells, columns) != positions:
                yield place, {name: cells[at] for name, at in positions.items() if any(cells[at : at + 1])}
            place = f"{path}, line {n_above + reader.line_num + 1}"
    except csv.Error as error:
        remedy = "Put quotes around whole cells only, and double the quotes inside them."
        raise InputError(place, f"is not valid CSV ({error})", remedy) from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _positions(header: Sequence[str], columns: Columns) -> dict[str, int]:
    names = [_plain(name) for name in header]
    found = {
        ours: [names.index(alias) for alias in map(_plain, (ours, *aliases)) if alias in names]
        for ours, aliases in columns.items()
    }
    return {ours: places[0] for ours, places in found.items() if places}


def _find_header(
    path: Path, lines: Iterable[str], columns: Columns, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _MAX_LINES_ABOVE_HEADER + 1), start=1):
        readings = [(d, next(csv.reader([line], delimiter=d, skipinitialspace=True), [])) for d in ",;\t|"]
        delimiter, header = max(readings, key=lambda reading: len(_positions(reading[1], columns)))
        if _positions(header, columns).keys() >= set(required):
            return number, delimiter, header
    raise InputError(path, "has no header", f"Start it with a line that names {', '.join(required)}.")
