"""The JSON tables for DuckDB. A bad value becomes null and breaks its scene; a bad file is refused."""

import codecs
import contextlib
import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import duckdb

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_NESTING, decoded, open_plain
from drivebench_pipeline.sources.nuscenes.layout import Layout

MAX_ROW_BYTES = 16 * 2**20
_COPY_AGAIN = "Copy it again from the nuScenes download."
_END_BYTES = 2**16
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_TEXT, _WHOLE, _NUMBERS = "VARCHAR", "BIGINT", "DOUBLE[]"
_POSE = {"translation": _NUMBERS, "rotation": _NUMBERS}


def _texts(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, _TEXT)


@dataclass(frozen=True)
class _Table:
    name: str
    required: dict[str, str]
    optional: dict[str, str] = field(default_factory=dict)
    may_be_empty: bool = False


_TABLES = (
    _Table("scene", _texts("token", "name", "log_token"), _texts("first_sample_token", "last_sample_token")),
    _Table("log", _texts("token"), _texts("logfile", "location")),
    _Table("sensor", _texts("token", "channel")),
    _Table("category", _texts("token", "name"), may_be_empty=True),
    _Table("attribute", _texts("token", "name"), may_be_empty=True),
    _Table("calibrated_sensor", _texts("token", "sensor_token") | _POSE, {"camera_intrinsic": "DOUBLE[][]"}),
    _Table("sample", _texts("token", "scene_token") | {"timestamp": _WHOLE}, _texts("prev", "next")),
    _Table("instance", _texts("token", "category_token"), {"nbr_annotations": _WHOLE}, may_be_empty=True),
    _Table(
        "sample_annotation",
        _texts("token", "sample_token", "instance_token") | _POSE | {"size": _NUMBERS},
        {"visibility_token": _TEXT, "attribute_tokens": "VARCHAR[]"},
        may_be_empty=True,
    ),
    _Table(
        "sample_data",
        {"is_key_frame": "BOOLEAN"}
        | _texts("token", "sample_token", "ego_pose_token", "calibrated_sensor_token", "filename"),
        {"width": _WHOLE, "height": _WHOLE},
    ),
    _Table("ego_pose", _texts("token") | _POSE),
)
_NAMED = {table.name: table for table in _TABLES}
_NEEDED_BY = {"category": "instance", "instance": "sample_annotation", "sample_annotation": "instance"}


class TableFiles:
    """Both ends of every file are looked at first, so most faults are refused before any is parsed."""

    def __init__(self, layout: Layout, scratch: Path) -> None:
        self._layout, self._scratch = layout, scratch
        self._starts = {name: _checked_start(layout.table(name)) for name in _NAMED}
        self._counts: dict[str, int] = {}

    def scan(self, name: str) -> str:
        """SQL for the table's rows. Columns go by the letter case that the first rows give them."""
        (encoding, start), table, path = self._starts[name], _NAMED[name], self._layout.table(name)
        spelt = {key.lower(): key for key in reversed(re.findall(r'"(\w+)"\s*:', start))}
        types = table.required | table.optional
        columns = {spelt.get(column, column): kind for column, kind in types.items()}
        readable = path if encoding.startswith("utf-8") else _as_utf8(path, encoding, self._scratch)
        literal = glob.escape(str(readable)).replace("'", "''")  # DuckDB takes a path for a pattern.
        return f"""(SELECT {", ".join(f'"{column}" AS "{column}"' for column in types)}
            FROM read_json('{literal}', format = 'array', records = true, ignore_errors = true,
                hive_partitioning = false, maximum_object_size = {MAX_ROW_BYTES}, columns = {columns}))"""

    @contextlib.contextmanager
    def parsing(self, name: str) -> Iterator[None]:
        path = self._layout.table(name)
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Through Arrow, DuckDB's errors come as `OSError`.
            if "maximum_object_size" in str(error):
                problem = f"has a row that is never closed, or over {MAX_ROW_BYTES // 2**20} MiB long"
                raise InputError(path, problem, _COPY_AGAIN) from None
            if not isinstance(error, duckdb.InvalidInputException) and "Invalid Input" not in str(error):
                raise
            row = re.search(r"record/value (\d+)", str(error))
            where = f"{path}, near row {int(row[1]) - 1:,}" if row else path
            raise InputError(where, "is not valid JSON: it is damaged or cut short", _COPY_AGAIN) from None

    def load(self, database: duckdb.DuckDBPyConnection, name: str, of_keyframes: str = "") -> None:
        """As a DuckDB table of that name, with all its rows or those that meet a condition."""
        with self.parsing(name):
            database.execute(f"CREATE TABLE {name} AS FROM {self.scan(name)} WHERE {of_keyframes or 'true'}")
        columns = _NAMED[name].required
        tallies = ", ".join(f"count({column})" for column in ("*", *columns))
        ((n_rows, *filled),) = database.execute(f"SELECT {tallies} FROM {name}").fetchall()
        if of_keyframes and not n_rows:
            raise InputError(self._layout.table(name), "has no keyframe's row", _COPY_AGAIN)
        self.check(name, n_rows, dict(zip(columns, filled, strict=True)))

    def check(self, name: str, n_rows: int, filled: Mapping[str, int]) -> None:
        """`filled` says how many rows have a value in each column."""
        table, path = _NAMED[name], self._layout.table(name)
        self._counts[name] = n_rows
        if not n_rows and not table.may_be_empty:
            raise InputError(path, "has no rows", _COPY_AGAIN)
        for column in table.required:
            if n_rows and not filled[column]:
                remedy = f"Check that it is nuScenes' `{name}` table."
                raise InputError(f"{path} ({column})", f"no row has a usable {column!r}", remedy)

    def check_together(self) -> None:
        for name, user in _NEEDED_BY.items():
            if self._counts[user] and not self._counts[name]:
                problem = f"has no rows, although {user}.json has"
                raise InputError(self._layout.table(name), problem, _COPY_AGAIN)


def _checked_start(path: Path) -> tuple[str, str]:
    """Its encoding and first rows. DuckDB alone would accept an empty file, or one cut between two rows."""
    try:
        with open_plain(path) as file:
            head, size = file.read(_END_BYTES), file.seek(0, 2)
            file.seek(max(size - _END_BYTES, 0))
            tail = file.read()
    except FileNotFoundError:
        raise InputError(path, "is missing", _COPY_AGAIN) from None
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the file and the disk.") from None
    reading = decoded(head[:64])  # A longer start might end within a character.
    encoding = reading.encoding if reading and reading.encoding.startswith("utf_16") else "utf-8-sig"
    start = head.decode(encoding, "ignore").lstrip()
    if not start.startswith("["):
        problem = "is not a JSON list of rows" if start else "is empty"
        raise InputError(f"{path}, line 1", problem, _COPY_AGAIN)
    brackets = re.findall(r"[][{}]", _STRING.sub("", start))
    if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets)) > MAX_NESTING:
        raise InputError(path, f"is nested more than {MAX_NESTING} levels deep", _COPY_AGAIN)
    if not tail.rstrip(b" \t\r\n\0").endswith(b"]"):
        problem = "is cut short: its list of rows is never closed"
        raise InputError(f"{path}, byte {size:,}", problem, _COPY_AGAIN)
    return encoding, start


def _as_utf8(path: Path, encoding: str, scratch: Path) -> Path:
    with path.open("rb") as file, (copy := scratch / path.name).open("wb") as copied:
        try:
            for text in codecs.iterdecode(iter(lambda: file.read(2**20), b""), encoding):
                copied.write(text.encode())
        except UnicodeError:
            raise InputError(path, "is not Unicode text", _COPY_AGAIN) from None
    return copy
