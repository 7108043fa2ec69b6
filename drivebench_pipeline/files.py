"""Users' files: read as text however their editor saved them, and written so that text stays text."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError

MAX_TEXT_BYTES = 512 * 2**20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def encoding_of(head: bytes) -> str:
    """The Unicode encoding that a file's first bytes announce."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8"


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, without byte-order mark and with `\\n` line ends."""
    try:
        if path.stat().st_size > max_bytes:
            limit = f"{max_bytes / 2**20:g} MiB"
            raise InputError(path, f"is larger than the limit of {limit}", "Check that it is the right file.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
    try:
        text = data.decode(encoding_of(data[:4]))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}", "is not Unicode text", "Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        where = f"{path}, line {error.lineno}, column {error.colno}"
        remedy = "If the file was cut short, copy it again."
        raise InputError(where, f"is not valid JSON ({error.msg})", remedy) from None
    except ValueError:
        raise InputError(
            path, "holds a number that is too long", "Check that it is the right file."
        ) from None
    except RecursionError:
        raise InputError(path, "is nested too deeply", "Check that it is the right file.") from None


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can start a spreadsheet formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows([inert(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def is_clutter(path: Path) -> bool:
    """Whether a file manager or archiver left this behind."""
    return path.name.startswith(".") or path.name in {"__MACOSX", "Thumbs.db", "desktop.ini"}


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Metadata that changes when the file does, even if its old time is restored; None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
