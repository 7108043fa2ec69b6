"""Printed tables: values as the text of cells, and tables as Markdown. A cell always stays text."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Record = Mapping[str, Any]
Cells = Mapping[str, str]
ABSENT = "–"
_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_FIGURE = re.compile(r"-?\d+(\.\d+)?")
_NUMBER = re.compile(r"[-+\d.,– ()]*")


@dataclass(frozen=True)
class PrintedTable:
    """A table that is laid out once, for the terminal, Markdown, LaTeX and the report alike."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    best: Sequence[tuple[int, str]] = ()
    """The row and heading of each cell that LaTeX sets in bold."""

    @classmethod
    def of(cls, title: str, rows: Sequence[Cells], notes: Sequence[str] = ()) -> "PrintedTable":
        """A table from each row's cells by heading. The fullest row gives the columns."""
        fullest = max(rows, key=len)
        header = list(fullest)
        return cls(title, header, [[row.get(heading, ABSENT) for heading in header] for row in rows], notes)

    def without(self, headings: Collection[str]) -> "PrintedTable":
        """The table without these columns."""
        kept = [place for place, heading in enumerate(self.header) if heading not in headings]
        rows = [[row[place] for place in kept] for row in self.rows]
        return replace(self, header=[self.header[place] for place in kept], rows=rows)

    def with_best(
        self, unranked: Collection[int], highest: Collection[str] = (), lowest: Collection[str] = ()
    ) -> "PrintedTable":
        """The table with the best figure marked in these columns. The `unranked` rows do not compete."""
        best = set[tuple[int, str]]()
        for column, heading in enumerate(self.header):
            figures = {
                place: float(found[0]) * (-1 if heading in lowest else 1)
                for place, row in enumerate(self.rows)
                if place not in unranked and (found := _FIGURE.match(row[column]))
            }
            if (heading in highest or heading in lowest) and len(set(figures.values())) > 1:
                best |= {(place, heading) for place in figures if figures[place] == max(figures.values())}
        return replace(self, best=sorted(best))

    @property
    def empty_columns(self) -> list[str]:
        """The headings of the columns without any value."""
        return [h for place, h in enumerate(self.header) if all(row[place] == ABSENT for row in self.rows)]

    @property
    def is_numeric(self) -> list[bool]:
        return [all(map(_NUMBER.fullmatch, cells)) for cells in zip(*self.rows, strict=True)]


Printed = PrintedTable | str
"""What a command prints: a table with its notes, or a remark."""


def model_name(row: Record) -> str:
    """A model's name with its labels, such as `mine (partial) (cut off)`."""
    labels = [label for label in ("baseline", "partial") if row.get(label)] + (row.get("flags") or [])
    return " ".join([row["model"], *(f"({label.replace('_', ' ')})" for label in labels)])


def titled(
    tables: Mapping[str, Sequence[Record]], titles: Mapping[str, str]
) -> dict[str, list[dict[str, Any]]]:
    """Tables of rows with each model's title in place of its name, for showing."""
    return {
        name: [
            {**row, **{c: titles[row[c]] for c in ("model", "versus") if row.get(c) in titles}}
            for row in rows
        ]
        for name, rows in tables.items()
    }


def text(value: object) -> str:
    """Any value as a cell."""
    return ABSENT if value is None else str(value)


def yes_or_no(value: bool | None) -> str:
    """A verdict as a cell."""
    return ABSENT if value is None else "yes" if value else "no"


def number(value: float | None, scale: float = 1, decimals: int = 2) -> str:
    """A number as a cell, multiplied by `scale`."""
    return ABSENT if value is None else f"{value * scale:.{decimals}f}"


def percent(share: float | None) -> str:
    """A share as a percentage, without the sign."""
    return number(share, 100, 1)


def points(difference: float | None) -> str:
    """A difference between shares in percentage points, with its sign."""
    return ABSENT if difference is None else f"{100 * difference:+.1f}"


def p_value(value: float | None) -> str:
    """A p-value to two significant figures."""
    return ABSENT if value is None else f"{value:.2g}"


def dollars(amount: float | None) -> str:
    """A cost, with four decimals if it is small."""
    if amount is None:
        return "no price"
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.4f}"


def span(low: float | None, high: float | None, scale: float = 1, decimals: int = 2) -> str:
    """`low to high`, or one figure where both read the same."""
    return " to ".join(dict.fromkeys(number(end, scale, decimals) for end in (low, high)))


def bracketed(low: float | None, high: float | None, scale: float, decimals: int) -> str:
    """`(low, high)`, as papers print an interval."""
    if low is None or high is None:
        return ABSENT
    return f"({number(low, scale, decimals)}, {number(high, scale, decimals)})"


def markdown(table: PrintedTable) -> str:
    """A table as a section of Markdown."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    rule = "|" + "|".join("---:" if numeric else "---" for numeric in table.is_numeric) + "|"
    body = "\n".join([line(table.header), rule, *map(line, table.rows)])
    return "\n\n".join([f"## {markdown_text(table.title)}", body, *map(markdown_text, table.notes)]) + "\n"


def markdown_text(text: str) -> str:
    """Text on one line, with whatever Markdown would read as markup escaped."""
    escaped = _MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def one_line(text: str) -> str:
    """Text with a single space for each run of blank space or control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)
