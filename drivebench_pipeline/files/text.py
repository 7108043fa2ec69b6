"""A file's bytes as text or as JSON, whichever encoding and line ends its editor chose."""

import errno
import io
import json
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import CharsetMatch, from_bytes

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.folders import as_on_disk

MAX_TEXT_BYTES = 512 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NOT_ASCII = bytes([0, *range(128, 256)])
_SAMPLE_BYTES = 4096
MAX_NESTING = 100
_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(r'\{\s*+"')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def open_plain(path: Path) -> io.BufferedReader:
    """Open a plain file for reading. A pipe or a device might never end, so it is an `OSError`."""
    file = open(as_on_disk(path), "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Is not a plain file", str(path))
    return file


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file within a size limit, or raise `InputError`."""
    try:
        with open_plain(path) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                problem = f"is larger than the limit of {max_bytes / 2**20:g} MiB"
                raise InputError(path, problem, "Check that it is the right file.")
            return file.read()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None


def decoded(data: bytes) -> CharsetMatch | None:
    """The bytes as UTF-8, UTF-16 or Windows-1252: of the valid readings, the one with the most ASCII.

    The library's own ranking suits prose. It takes some short UTF-8 tables and replies for Windows-1252.
    """
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, steps=1, chunk_size=16, preemptive_behaviour=False
    )
    # Text in another script is valid Windows-1252 or UTF-16 too, but comes out with little ASCII.
    likely = (r for r in readings if r.bom or r.encoding == "utf_8" or _ascii_share(r) > 0.5)
    return max(likely, key=lambda r: (_ascii_share(r), r.encoding == "utf_8"), default=None)


def _ascii_share(reading: CharsetMatch) -> float:
    start = reading.raw[:_SAMPLE_BYTES].decode(reading.encoding, "ignore")
    return len(start.encode().translate(None, _NOT_ASCII)) / max(len(start), 1)


def read_verbatim(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, with the line ends that it has."""
    try:
        if (reading := decoded(read_bytes(path, max_bytes))) is not None:
            return str(reading)
    except UnicodeDecodeError:  # Of a large file, the library checks only the start.
        pass
    raise InputError(path, "is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, without byte-order mark and with `\\n` line ends."""
    return read_verbatim(path, max_bytes).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def read_head(path: Path, n_bytes: int) -> str:
    """The ASCII characters at the start of a file that may be anything, to tell what it is. They are the
    same in every encoding. Raises `OSError`.
    """
    with open_plain(path) as file:
        return file.read(n_bytes).translate(None, _NOT_ASCII).decode()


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
