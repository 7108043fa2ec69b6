"""What an export asks of a feature, and its tables as Markdown, LaTeX and CSV files."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from drivebench_pipeline.files import csv_text
from drivebench_pipeline.reporting.display import PrintedTable, Record, markdown, one_line
from drivebench_pipeline.storage.output_folder import File, Writer

TABLE_FORMATS = ("markdown", "latex", "csv")
FilesByFormat = dict[str, Iterable[File | Writer]]
_MATH = {
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"},
    **{"λ": "lambda", "Λ": "Lambda", "≥": "geq", "≤": "leq", "≈": "approx", "≠": "neq", "∞": "infty"},
}
"""The commands for the symbols in titles such as "π₀, α ≥ 1", which stop pdfLaTeX as they stand."""
_LATEX = {
    **{character: rf"\ensuremath{{\{command}}}" for character, command in _MATH.items()},
    **{character: rf"\textsubscript{{{digit}}}" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{character: rf"\textsuperscript{{{digit}}}" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "−": "$-$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After `\\` they would be its arguments.
}
_PAGE_CHARACTERS, _PAGE_LINES = 120, 42
"""What a float may hold. At that width it is scaled to about four fifths."""
_CELL_CHARACTERS, _NOTE_CHARACTERS = 30, 90


@dataclass(frozen=True)
class ExportRequest:
    """What the user chose to export. No name means all."""

    formats: Collection[str]
    sources: Sequence[str]
    models: Sequence[str]
    warn: Callable[[str], None]

    def wants(self, *formats: str) -> bool:
        """Whether any of these formats is to be written."""
        return not self.formats or any(name in self.formats for name in formats)


@dataclass(frozen=True)
class TableFolder:
    """The tables of one folder of an export, by the names of their files."""

    name: str
    printed: Mapping[str, PrintedTable]
    """Written as Markdown and LaTeX."""
    stored: Mapping[str, Sequence[Record]]
    """Rows as in the lake, written as CSV."""
    list_separator: str | None = "; "
    for_paper: Mapping[str, Sequence[PrintedTable]] = field(default_factory=dict)
    """What LaTeX gets in place of some of `printed`."""


def table_files(folders: Sequence[TableFolder]) -> FilesByFormat:
    """These folders' files in each of `TABLE_FORMATS`. Without a folder there is no format."""
    printed = [(folder, name, table) for folder in folders for name, table in folder.printed.items()]
    files: FilesByFormat = {
        "markdown": [((folder.name, f"{name}.md"), markdown(table)) for folder, name, table in printed],
        "latex": [
            ((folder.name, f"{name}.tex"), latex(*folder.for_paper.get(name, [table])))
            for folder, name, table in printed
        ],
        "csv": [file for folder in folders for file in csv_files(folder)],
    }
    return files if folders else {}


def csv_files(folder: TableFolder) -> Iterable[File]:
    """A file for each stored table that has rows. Without a `list_separator`, a list keeps its brackets."""

    def cell(value: object) -> object:
        separator = folder.list_separator
        return separator.join(value) if separator and isinstance(value, list) else value

    for name, rows in folder.stored.items():
        if rows:
            lines = ([cell(value) for value in row.values()] for row in rows)
            yield (folder.name, f"{name}.csv"), csv_text(list(rows[0]), lines)


def latex(*tables: PrintedTable) -> str:
    """Tables as LaTeX floats. One that is too wide or too long for a page goes on in further floats."""
    floats = [text for table in tables for text in _floats(table)]
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *floats])


def _floats(table: PrintedTable) -> Iterator[str]:
    lines, is_numeric = [table.header, *table.rows], table.is_numeric
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    wraps = [sum(widths) > _PAGE_CHARACTERS and not numeric for numeric in is_numeric]
    cells = [
        [_wrapped(cell, _CELL_CHARACTERS if wrap else None) for cell, wrap in zip(line, wraps, strict=True)]
        for line in lines
    ]
    widths = [max(len(part) for cell in column for part in cell) + 2 for column in zip(*cells, strict=True)]
    notes = " ".join([*table.notes, *(["The best is in bold."] if table.best else [])])
    pages = _filled([max(map(len, row)) for row in cells[1:]], _PAGE_LINES - len(notes) // _NOTE_CHARACTERS)

    def line(row: int, columns: Sequence[int]) -> str:
        texts = (
            _cell(cells[row + 1][c], is_numeric[c], (row, table.header[c]) in table.best) for c in columns
        )
        return " & ".join(texts) + r" \\"

    title = table.title
    for columns in _column_groups(table, widths):
        for rows in pages:
            parts = [
                r"\begin{table*}",
                r"\centering\small\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{_escaped(title)}.}}\smallskip",
                rf"\sbox0{{\begin{{tabular}}{{{''.join('r' if is_numeric[c] else 'l' for c in columns)}}}",
                r"\toprule",
                line(-1, columns),
                r"\midrule",
                *(line(row, columns) for row in rows),
                r"\bottomrule",
                r"\end{tabular}}",
                r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
                rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright\scriptsize {_escaped(notes)}\par}}",
                r"\end{table*}",
            ]
            yield "\n".join(parts) + "\n"
            title = f"{table.title} (continued)"


def _column_groups(table: PrintedTable, widths: Sequence[int]) -> list[list[int]]:
    """The columns of each float. Those that name a row are in all, and an interval stays with its figure."""
    n_columns = len(table.header)
    n_names = next((column + 1 for column, numeric in enumerate(table.is_numeric) if not numeric), 1)
    while len({tuple(row[:n_names]) for row in table.rows}) < len(table.rows) and n_names < n_columns // 2:
        n_names += 1
    figures: list[list[int]] = []
    for column in range(n_names, n_columns):
        if not (figures and table.header[column].lower().endswith("interval")):
            figures.append([])
        figures[-1].append(column)
    sizes = [sum(widths[column] for column in figure) for figure in figures]
    groups = _filled(sizes, _PAGE_CHARACTERS - sum(widths[:n_names]))
    return [[*range(n_names), *(column for place in group for column in figures[place])] for group in groups]


def _filled(sizes: Sequence[int], room: int) -> list[list[int]]:
    """The items' places in as few runs as fit the room, of about equal size."""
    groups: list[list[int]] = [[]]
    room = max(room, 10)
    share = sum(sizes) / max(-(-sum(sizes) // room), 1)
    for place, size in enumerate(sizes):
        taken = sum(sizes[other] for other in groups[-1])
        if taken and (taken >= share or taken + size > room):
            groups.append([])
        groups[-1].append(place)
    return groups


def _wrapped(text: str, width: int | None) -> list[str]:
    return (width and textwrap.wrap(one_line(text), width)) or [text]


def _cell(lines: Sequence[str], is_numeric: bool, is_best: bool) -> str:
    texts = [re.sub(r"-(?=\d)", "$-$", _escaped(line)) if is_numeric else _escaped(line) for line in lines]
    if is_best:
        texts[0] = re.sub(r"^\S+", r"\\textbf{\g<0>}", texts[0])
    if len(texts) == 1:
        return texts[0]
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\ \quad ".join(texts) + r"\end{tabular}"


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))
