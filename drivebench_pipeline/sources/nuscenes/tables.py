"""Read and join nuScenes' JSON tables in DuckDB. A bad value breaks its scene; a bad file is refused.

A bad value, and a token that leads nowhere, come out as null.
"""

import codecs
import contextlib
import glob
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import MAX_NESTING, decoded, open_plain
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.sources.nuscenes.cache import Spool
from drivebench_pipeline.sources.nuscenes.rows import CAMERAS, EGO_CHANNEL
from drivebench_pipeline.sources.nuscenes.source import NuscenesLayout

MAX_ROW_BYTES = 16 * 2**20
_COPY_AGAIN = "Copy it again from the nuScenes download."
_END_BYTES = 2**16
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_TEXT, _WHOLE, _NUMBERS = "VARCHAR", "BIGINT", "DOUBLE[]"
_POSE = {"translation": _NUMBERS, "rotation": _NUMBERS}

_NEEDED_BY = {"category": "instance", "instance": "sample_annotation", "sample_annotation": "instance"}

MEMORY_LIMIT = "512MB"
BATCH_ROWS = 32_768

_SMALL = ("scene", "log", "sensor", "category", "attribute", "calibrated_sensor", "sample", "instance")
_SCENES = """
    SELECT DISTINCT s.token, s.name, l.token, l.logfile, l.location, s.first_sample_token, s.last_sample_token
    FROM scene s LEFT JOIN log l ON l.token = s.log_token"""
_KEYFRAMES = "SELECT scene_token, token, timestamp, prev, next FROM sample"
_MOUNTS = """
    CREATE TABLE mount AS SELECT c.*, upper(n.channel) AS channel
    FROM calibrated_sensor c LEFT JOIN sensor n ON n.token = c.sensor_token"""
_USED = f"""is_key_frame AND (calibrated_sensor_token IN
    (SELECT token FROM mount WHERE channel NOT IN {(EGO_CHANNEL, *CAMERAS)})) IS NOT TRUE"""
_POSED = "token IN (SELECT ego_pose_token FROM sample_data)"
_CAPTURES = """
    SELECT s.scene_token, d.token, d.sample_token, m.channel, d.filename, d.width, d.height,
           e.translation AS ego_translation, e.rotation AS ego_rotation,
           m.translation AS sensor_translation, m.rotation AS sensor_rotation, m.camera_intrinsic AS intrinsic
    FROM sample_data d
    JOIN sample s ON s.token = d.sample_token
    LEFT JOIN ego_pose e ON e.token = d.ego_pose_token
    LEFT JOIN mount m ON m.token = d.calibrated_sensor_token"""
_ANNOTATIONS = """
    SELECT s.scene_token, a.token, a.sample_token, a.instance_token, i.token IS NOT NULL AS has_instance,
           c.name AS category, CASE WHEN len(a.attribute_tokens) > 0 THEN t.name ELSE '' END AS attribute,
           coalesce(a.visibility_token, '') AS visibility, a.translation, a.size, a.rotation,
           coalesce(i.nbr_annotations, 0) AS instance_size
    FROM {} a
    LEFT JOIN sample s ON s.token = a.sample_token
    LEFT JOIN instance i ON i.token = a.instance_token
    LEFT JOIN category c ON c.token = i.category_token
    LEFT JOIN attribute t ON t.token = a.attribute_tokens[1]"""
# A box whose keyframe is unknown goes to the scene of its instance, and breaks it.
_STRAYS = """
    SELECT a.* REPLACE (home.scene_token AS scene_token) FROM ({0}) a
    JOIN (SELECT instance_token, min(scene_token) AS scene_token FROM ({0}) GROUP BY ALL) home
      ON home.instance_token = a.instance_token
    WHERE a.scene_token IS NULL"""

Database = duckdb.DuckDBPyConnection


def join_tables(layout: NuscenesLayout, scratch: Path, spool: Spool) -> list[tuple[Any, ...]]:
    """Fill the spool, and give the scenes. DuckDB reads a JSON list on one thread, so two go at once."""
    files = _TableFiles(layout, scratch)
    config: dict[str, Any] = {
        "threads": 1,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": str(scratch),
        "autoinstall_known_extensions": False,
    }
    with (
        duckdb.connect(config=config) as connection,
        # A cursor shows no progress bar. In a notebook, even turning the connection's off needs ipywidgets.
        connection.cursor() as database,
        connection.cursor() as other,
        ThreadPoolExecutor(1) as pool,
    ):
        # Not knowing a JSON file's size, the planner would hold it in memory and stream the small tables.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        for name in _SMALL:
            files.load(database, name)
        annotating = pool.submit(_spool_annotations, other, files, spool)
        try:
            database.execute(_MOUNTS)
            files.load(database, "sample_data", _USED)
            files.load(database, "ego_pose", _POSED)
            for part, query in (("keyframes", _KEYFRAMES), ("captures", _CAPTURES)):
                for batch in _batches(database, query):
                    spool.add(part, batch)
            annotating.result()
        except duckdb.IOException as error:  # It could not spill.
            raise OSError(str(error)) from None
        finally:
            other.interrupt()
        files.check_together()
        return database.execute(_SCENES).fetchall()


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


class _TableFiles:
    """The JSON tables for DuckDB. Both ends of each are checked first, which finds most faults early."""

    def __init__(self, layout: NuscenesLayout, scratch: Path) -> None:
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
        progress.update(f"Reading nuScenes' tables, now {name}.json", len(self._counts), len(_TABLES))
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
                problem = f"has no rows, although {user}.json needs some"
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


def _spool_annotations(database: Database, files: _TableFiles, spool: Spool) -> None:
    name = "sample_annotation"
    query, n_rows, filled = _ANNOTATIONS.format(files.scan(name)), 0, Counter[str]()
    with files.parsing(name):
        for batch in _batches(database, query):
            n_rows += len(batch)
            filled.update({column: len(batch) - batch[column].null_count for column in batch.schema.names})
            spool.add("annotations", batch)
        files.check(name, n_rows, filled)
        if filled["scene_token"] < n_rows:
            for batch in _batches(database, _STRAYS.format(query)):
                spool.add("annotations", batch)


def _batches(database: Database, query: str) -> Iterator[pa.RecordBatch]:
    """Stream a query's rows, each with a hash. It is DuckDB's own, so an upgrade may make scenes stale."""
    hashed = f"SELECT *, hash(hash(*COLUMNS(*))) AS hash FROM ({query})"
    yield from database.sql(hashed).to_arrow_reader(BATCH_ROWS)
