"""Dagster's SQLite storage, with connections that stay open.

Dagster's own classes build a new SQLAlchemy engine for every event, so each statement is compiled anew and
SQLite checkpoints as each connection closes. They also load all migrations twice for each run's database.
That is a third of the time of a small run. The files are the same, so the UI needs no subclass.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, Self

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log import SqlEventLogStorageMetadata, SqliteEventLogStorage
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.sql import get_alembic_config
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

_MOST_ENGINES = 16
"""Every run has a database of its own."""


class PooledSqliteStorage(DagsterSqliteStorage):
    """Dagster's default storage, whose runs and events are written through lasting connections."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        super().__init__(base_dir, inst_data)
        self._run_storage = _PooledRuns(self._run_storage._conn_string)
        self._event_log_storage = _PooledEvents(self._event_log_storage._base_dir)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls.from_local(inst_data=inst_data, **config_value)


class _PooledRuns(SqliteRunStorage):
    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        super().__init__(url)

    def connect(self) -> AbstractContextManager[Connection]:  # type: ignore[override]
        return self._engine.begin()

    def dispose(self) -> None:
        self._engine.dispose()


class _PooledEvents(SqliteEventLogStorage):
    def __init__(self, base_dir: str) -> None:
        self._engines: dict[str, Engine] = {}
        """By shard, the one used longest ago first."""
        self._tables: set[str] = set()
        self._asset_columns: set[str] = set()
        self._partitions: set[tuple[str, str]] = set()
        super().__init__(base_dir)

    def has_table(self, table_name: str) -> bool:
        """Remember a table once it is found. Dagster asks again for every event."""
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def _has_asset_key_col_on_connection(self, conn: Connection, column_name: str) -> bool:
        """Likewise for a column of the table of assets."""
        if column_name not in self._asset_columns and super()._has_asset_key_col_on_connection(
            conn, column_name
        ):
            self._asset_columns.add(column_name)
        return column_name in self._asset_columns

    def has_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> bool:
        """Remember a key once it is found. Dagster checks a range's ends for each partition's metadata."""
        key = partitions_def_name, partition_key
        if key not in self._partitions and super().has_dynamic_partition(*key):
            self._partitions.add(key)
        return key in self._partitions

    def delete_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> None:
        self._partitions.discard((partitions_def_name, partition_key))
        super().delete_dynamic_partition(partitions_def_name, partition_key)

    def index_connection(self) -> AbstractContextManager[Connection]:
        return self.run_connection(sqlite_event_log.INDEX_SHARD_NAME)

    @contextmanager
    def run_connection(self, run_id: str | None = None) -> Iterator[Connection]:
        assert run_id
        with self._db_lock:
            engine = self._engines.pop(run_id, None) or _event_database(self.conn_string_for_shard(run_id))
            self._engines[run_id] = engine
            if len(self._engines) > _MOST_ENGINES:
                self._engines.pop(next(iter(self._engines))).dispose()
            with engine.begin() as connection:
                yield connection

    def dispose(self) -> None:
        super().dispose()
        for engine in self._engines.values():
            engine.dispose()


def _event_database(url: str) -> Engine:
    """Open a database of events, and give a new one its tables and schema version as Dagster would."""
    engine = _engine(url)
    with engine.connect() as connection:
        if MigrationContext.configure(connection).get_current_revision():
            return engine
        with suppress(OperationalError):  # The UI may be setting it up at this moment.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        SqlEventLogStorageMetadata.create_all(connection)
        MigrationContext.configure(connection).stamp(_migrations(), "head")
        connection.commit()
    return engine


@cache
def _migrations() -> ScriptDirectory:
    return ScriptDirectory.from_config(get_alembic_config(sqlite_event_log.__file__))


def _engine(url: str) -> Engine:
    engine = create_engine(url, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS})
    event.listen(engine, "connect", _sync_less)
    return engine


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    """Wait less for the disk. A power cut may lose the last events, which are no record of results."""
    connection.execute("PRAGMA synchronous = NORMAL")
