"""Keep Dagster's SQLite connections open.

Dagster builds a new SQLAlchemy engine for every event, so each statement is compiled anew and SQLite
checkpoints as each connection closes. That was half the time of a small run. It also reads all its
migrations twice for each run's database.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from sqlalchemy import Engine, QueuePool, create_engine, event

_BUSY_TIMEOUT_S = 30
_MOST_ENGINES = 16
"""Every run has a database of its own."""
_migrations = cache(ScriptDirectory.from_config)


class _LastingPool(QueuePool):
    def dispose(self) -> None:
        """Dagster calls this after every statement."""

    def recreate(self) -> QueuePool:
        return self

    def close(self) -> None:
        super().dispose()


@contextmanager
def pooled_sqlite() -> Iterator[None]:
    engines: dict[str, Engine] = {}

    def shared_engine(url: str, **_: object) -> Engine:
        engines[url] = engines.pop(url) if url in engines else _engine(url)
        if len(engines) > _MOST_ENGINES:
            _close(engines.pop(next(iter(engines))))
        return engines[url]

    with ExitStack() as stack:
        for module in (sqlite_event_log, sqlite_run_storage):
            stack.enter_context(mock.patch.object(module, "create_engine", shared_engine))
        stack.enter_context(mock.patch.object(ScriptDirectory, "from_config", _migrations))
        try:
            yield
        finally:
            for engine in engines.values():
                _close(engine)


def _engine(url: str) -> Engine:
    arguments = {"timeout": _BUSY_TIMEOUT_S, "check_same_thread": False}
    engine = create_engine(url, poolclass=_LastingPool, connect_args=arguments)
    event.listen(engine, "connect", _sync_less)
    return engine


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    """A power cut may lose the last events of the run history, which is no record of results."""
    connection.execute("PRAGMA synchronous = NORMAL")


def _close(engine: Engine) -> None:
    if isinstance(engine.pool, _LastingPool):
        engine.pool.close()
