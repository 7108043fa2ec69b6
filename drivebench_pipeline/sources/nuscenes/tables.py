"""Load the JSON tables into DuckDB. A bad value becomes null and breaks its scene; a bad file is refused."""

import glob
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import encoding_of
from drivebench_pipeline.sources.nuscenes.layout import Layout

_COPY_AGAIN = "Copy it again from the nuScenes download."
_END_BYTES = 2**16
_TEXT, _WHOLE, _NUMBERS = "VARCHAR", "BIGINT", "DOUBLE[]"
_POSE = {"translation": _NUMBERS, "rotation": _NUMBERS}


def _texts(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, _TEXT)


@dataclass(frozen=True)
class _Table:
    name: str
    required: dict[str, str]
    optional: dict[str, str] = field(default_factory=dict)
    keep: str = "true"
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
        keep="is_key_frame",
    ),
    _Table("ego_pose", _texts("token") | _POSE, keep="token IN (SELECT ego_pose_token FROM sample_data)"),
)
_NEEDED_BY = {"category": "instance", "instance": "sample_annotation", "sample_annotation": "instance"}


def sql_path(path: Path) -> str:
    """For DuckDB's readers, which take brackets and stars in a path for a pattern."""
    return glob.escape(str(path))


def load_tables(database: duckdb.DuckDBPyConnection, layout: Layout, scratch: Path) -> None:
    """One DuckDB table for each JSON table, without the sweeps and their poses."""
    readable = {table.name: _whole_utf8(layout.table(table.name), scratch) for table in _TABLES}
    counts = {
        table.name: _load(database, table, layout.table(table.name), readable[table.name])
        for table in _TABLES
    }
    for name, user in _NEEDED_BY.items():
        if counts[user] and not counts[name]:
            raise InputError(layout.table(name), f"has no rows, although {user}.json has", _COPY_AGAIN)


def _whole_utf8(path: Path, scratch: Path) -> Path:
    """The file, or a UTF-8 copy. DuckDB alone would accept an empty file, or one cut between two rows."""
    try:
        with path.open("rb") as file:
            head = file.read(_END_BYTES)
            file.seek(max(path.stat().st_size - _END_BYTES, 0))
            tail = file.read()
        if not (encoding := encoding_of(head)).startswith("utf-8"):
            copy = scratch / path.name
            with path.open(encoding=encoding) as text, copy.open("w", encoding="utf-8") as copied:
                shutil.copyfileobj(text, copied)
    except FileNotFoundError:
        raise InputError(path, "is missing", _COPY_AGAIN) from None
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the file and the disk.") from None
    except UnicodeError:
        raise InputError(path, "is not Unicode text", _COPY_AGAIN) from None
    start = head.decode(encoding, "ignore").lstrip()
    if not start.startswith("["):
        raise InputError(
            f"{path}, line 1", "is not a JSON list of rows" if start else "is empty", _COPY_AGAIN
        )
    if not tail.rstrip(b" \t\r\n\0").endswith(b"]"):
        where = f"{path}, byte {path.stat().st_size:,}"
        raise InputError(where, "is cut short: its list of rows is never closed", _COPY_AGAIN)
    return path if encoding.startswith("utf-8") else copy


def _load(database: duckdb.DuckDBPyConnection, table: _Table, path: Path, readable: Path) -> int:
    try:
        database.execute(
            f"""CREATE TABLE {table.name} AS
            FROM read_json(?, format = 'array', records = true, ignore_errors = true,
                           hive_partitioning = false, columns = {table.required | table.optional})
            WHERE {table.keep}""",
            [sql_path(readable)],
        )
    except duckdb.InvalidInputException as error:
        row = re.search(r"record/value (\d+)", str(error))
        where = f"{path}, near row {int(row[1]) - 1:,}" if row else path
        raise InputError(where, "is not valid JSON: it is damaged or cut short", _COPY_AGAIN) from None
    tallies = ", ".join(f"count({column})" for column in ("*", *table.required))
    ((rows, *filled),) = database.execute(f"SELECT {tallies} FROM {table.name}").fetchall()
    if not rows and not table.may_be_empty:
        raise InputError(
            path, "has no rows" if table.keep == "true" else "has no keyframe's row", _COPY_AGAIN
        )
    for column, count in zip(table.required, filled, strict=True):
        if rows and not count:
            remedy = f"Check that it is nuScenes' `{table.name}` table."
            raise InputError(f"{path} ({column})", f"no row has a usable {column!r}", remedy)
    return int(rows)
