"""Query the lake with DuckDB. Its views name the manifests' files, so a query never sees half a commit."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.pipeline.views import VIEWS, path_literal, select_from_files
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import DataFile
from drivebench_pipeline.storage.parquet import encode

_ATTEMPTS = 20
_READS_CATALOGUE = re.compile(r"\b(show|information_schema|duckdb_\w+|pragma\w*|sqlite_\w+|query\w*)\b", re.I)


@dataclass(frozen=True)
class QueryResult:
    """The names of a query's columns, and its rows."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def as_dicts(self) -> list[dict[str, Any]]:
        """The rows, each by column name."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def query(lake: Lake, sql: str, parameters: Sequence[object] = ()) -> QueryResult:
    """Run a query, and run it again if a writer replaced its files meanwhile."""
    progress.update("Running the query")
    views = [view.definition for view in VIEWS if _mentions(sql, view.name)]
    tables = [table for table in ALL_TABLES if _mentions(" ".join([sql, *views]), table.name)]
    for _ in range(_ATTEMPTS):
        files = _files(lake, tables)
        try:
            return _execute(lake, files, views, sql, parameters)
        except (duckdb.Error, InputError) as error:
            lake.reload()
            if _files(lake, tables) == files:
                raise error if isinstance(error, InputError) else _explained(lake, files, error) from None
    raise InputError("query", "its tables kept changing", "Try again when the run has ended.")


def _mentions(sql: str, name: str) -> bool:
    return name in sql.lower() or bool(_READS_CATALOGUE.search(sql))


def _files(lake: Lake, tables: Sequence[Table[Any]]) -> dict[Table[Any], list[DataFile]]:
    return {table: [file for _, file in lake.files(table)] for table in tables}


def _explained(lake: Lake, files: dict[Table[Any], list[DataFile]], error: duckdb.Error) -> InputError:
    for file in (file for found in files.values() for file in found):
        if file.key in str(error):
            return lake.damaged(file.key)
    main = ", ".join([*(view.name for view in VIEWS), *(table.name for table in ALL_TABLES if table.main)])
    remedy = (
        f"The main tables are {main}. `SHOW TABLES` lists all, and `DESCRIBE results` the columns of one."
    )
    return InputError("query", str(error).split("\n\nLINE")[0].replace("\n", " "), remedy)


def _execute(
    lake: Lake,
    files: dict[Table[Any], list[DataFile]],
    views: Sequence[str],
    sql: str,
    parameters: Sequence[object],
) -> QueryResult:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.TemporaryDirectory() as scratch,
        duckdb.connect(config={**offline, "temp_directory": scratch}) as database,
        # A cursor shows no progress bar. In a notebook, even turning the connection's off needs ipywidgets.
        database.cursor() as connection,
    ):
        for table, found in files.items():
            # The file of no rows has every column, even if the table is empty or an older release wrote it.
            parts = [[_no_rows(table, Path(scratch))], lake.local_files(found)]
            lists = [f"[{', '.join(map(path_literal, paths))}]" for paths in parts if paths]
            union = " UNION ALL BY NAME ".join(select_from_files(table, paths) for paths in lists)
            columns = ", ".join(f'"{column.name}"' for column in table.columns)
            connection.execute(f"CREATE VIEW {table.name} AS SELECT {columns} FROM ({union})")
        for definition in views:
            connection.execute(definition)
        cursor = connection.execute(sql, parameters)
        if cursor is None or cursor.description is None:
            return QueryResult([], [])
        return QueryResult(_distinct([column[0] for column in cursor.description]), cursor.fetchall())


def _no_rows(table: Table[Any], scratch: Path) -> Path:
    path = scratch.joinpath(table.name, *(f"{name}=_" for name in table.partition_by), "empty.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(table, []))
    return path


def _distinct(names: list[str]) -> list[str]:
    """Number repeated column names, so that none is lost as a JSON key."""
    distinct: list[str] = []
    for name in names:
        candidates = (f"{name}_{n}" if n else name for n in range(len(names) + 1))
        distinct.append(next(c for c in candidates if c not in distinct))
    return distinct
