"""How commands print. Names and responses are shown as text, never as markup or terminal codes."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import IntEnum

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from drivebench_pipeline.domain.text import inert
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.reporting.display import Printed

_NUMBER = re.compile(r"[-–$]?[\d,.]*( ?%| m)?")
_PIPED_WIDTH = 240


class ExitStatus(IntEnum):
    """How a command ended, for scripts."""

    DONE = 0
    ITEMS_FAILED = 1
    UNUSABLE_INPUT = 2
    BATCHES_PENDING = 3


def say(text: str = "") -> None:
    """Print a line to standard output."""
    with progress.paused():
        print(inert(text), flush=True)


def complain(text: str) -> None:
    """Print a line to standard error."""
    with progress.paused():
        print(inert(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print rows under a header, with numbers aligned to the right."""
    cells = [["" if value is None else inert(str(value)) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        is_numeric = all(_NUMBER.fullmatch(row[index]) for row in cells)
        table.add_column(Text(inert(name)), justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    with progress.paused():
        console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
        if title:
            console.print(Text(f"\n{inert(title)}", style="bold"))
        console.print(table)


def print_results(results: Iterable[Printed]) -> None:
    """Print tables, each with its notes, and the remarks between them."""
    for result in results:
        if isinstance(result, str):
            say(result)
            continue
        print_table(result.header, result.rows, title=result.title)
        for note in result.notes:
            say(note)


def print_json(value: object) -> None:
    """Print a value as one line of JSON."""
    with progress.paused():
        print(json.dumps(_as_json(value), default=str), flush=True)


def _as_json(value: object) -> object:
    """A value with its decimals as floats and its NaNs as null, since JSON has neither."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value
