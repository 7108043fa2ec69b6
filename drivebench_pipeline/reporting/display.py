"""Printed tables, and their Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# MERGED Values as the text of a sheet's cells.
Record = Mapping[str, Any]
ABSENT = "–"


def model_name(row: Record) -> str:
    """Such as `mine (partial) (cut off)`."""
    labels = [label for label in ("baseline", "partial") if row.get(label)] + (row.get("flags") or [])
    return " ".join([row["model"], *(f"({label.replace('_', ' ')})" for label in labels)])


def text(value: object) -> str:
    return ABSENT if value is None else str(value)


def yes_or_no(value: bool | None) -> str:
    return ABSENT if value is None else "yes" if value else "no"


def number(value: float | None, scale: float = 1, decimals: int = 2) -> str:
    return ABSENT if value is None else f"{value * scale:.{decimals}f}"


def percent(share: float | None) -> str:
    return number(share, 100, 1)


def p_value(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2g}"


def span(low: float | None, high: float | None, scale: float = 1, decimals: int = 2) -> str:
    """`low to high`, or one figure where both read the same."""
    return " to ".join(dict.fromkeys(number(end, scale, decimals) for end in (low, high)))


def bracketed(low: float | None, high: float | None, scale: float, decimals: int) -> str:
    """`(low, high)`, as papers print an interval."""
    if low is None or high is None:
        return ABSENT
    return f"({number(low, scale, decimals)}, {number(high, scale, decimals)})"


# MERGED Tables as Markdown and LaTeX. Whatever a cell holds stays text.
_LATEX = {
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
_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_NUMBER = re.compile(r"[-+\d.,– ()]*")


@dataclass(frozen=True)
class PrintedTable:
    """A table ready to print."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    @property
    def is_numeric(self) -> list[bool]:
        return [all(map(_NUMBER.fullmatch, cells)) for cells in zip(*self.rows, strict=True)]


def markdown(sheet: PrintedTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    rule = "|" + "|".join("---:" if numeric else "---" for numeric in sheet.is_numeric) + "|"
    table = "\n".join([line(sheet.header), rule, *map(line, sheet.rows)])
    return "\n\n".join([f"## {markdown_text(sheet.title)}", table, *map(markdown_text, sheet.notes)]) + "\n"


def latex(sheet: PrintedTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in sheet.is_numeric)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{_latex_text(' '.join([f'{sheet.title}.', *sheet.notes]))}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(sheet.header),
        r"\midrule",
        *map(line, sheet.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)


def markdown_text(text: str) -> str:
    escaped = _MARKDOWN_MARKUP.sub(r"\\\g<0>", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
