"""JSON as a file, as lines and within prose. What comes out can be stored, hashed and walked recursively."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.text import read_text

MAX_NESTING = 100
_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(r'\{\s*+"')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class BadLine(NamedTuple):
    """Stands for a line or row that cannot be read, and says why."""

    fault: str
    remedy: str = "Correct or remove it."


class _TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"is nested more than {MAX_NESTING} levels deep")


def parse_json(text: str) -> Any:
    """Parse JSON, or raise `ValueError`. A tab or a line break may stand unescaped in a string."""
    try:
        return _storable(_DECODER.decode(text), text)
    except RecursionError:
        raise _TooDeepError from None


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise an `InputError` that says where its fault is."""
    try:
        return parse_json(read_text(path))
    except json.JSONDecodeError as error:
        where = f"{path}, line {error.lineno}, column {error.colno}"
        remedy = "Correct it there; if the file was cut short, copy it again."
        raise InputError(where, f"is not valid JSON ({error.msg})", remedy) from None
    except ValueError as error:
        problem = str(error) if isinstance(error, _TooDeepError) else "holds a number that is too long"
        raise InputError(path, problem, "Check that it is the right file.") from None


def json_lines(text: str) -> Iterator[tuple[int, Any]]:
    """The number of each line that is not blank, with its value or else a `BadLine`."""
    for number, padded in enumerate(text.split("\n"), start=1):
        if line := padded.strip().strip("\ufeff\x1a"):  # Files that were joined keep their marks.
            try:
                yield number, parse_json(line)
            except ValueError as error:
                yield number, BadLine(str(error) if isinstance(error, _TooDeepError) else "is not valid JSON")


def objects_in(text: str, most_failures: int) -> Iterator[dict[str, Any]]:
    """The outermost whole objects in any text. A failure may read to the end, hence the bound on them."""
    end = failures = 0
    while failures < most_failures and (opening := _OPENING.search(text, end)):
        try:
            found, end = _DECODER.raw_decode(text, opening.start())
            yield _storable(found, text[opening.start() : end])
        except (ValueError, RecursionError):
            end, failures = max(end, opening.start() + 1), failures + 1


def _storable(value: Any, text: str) -> Any:
    """Check a value's nesting, and put `?` for half a surrogate pair, which UTF-8 cannot hold."""
    if text.count("[") + text.count("{") > MAX_NESTING:
        _check_nesting(value)
    if _SURROGATE_ESCAPE.search(text):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _check_nesting(value: Any) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return
    raise _TooDeepError
