"""The Dagster instance that the command line and the UI share."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from sqlalchemy import Engine, event

from drivebench_pipeline.config.loading import CONFIG_NAME, DEMO_FOLDER, PROJECT_VARIABLE, project_root

HISTORY_FOLDER = ".dagster"
INSTANCE_TEMPLATE = Path(__file__).with_name("dagster.yaml")


def served_project() -> Path:
    """The project that commands would use; in a checkout, which is none, the demo."""
    root = project_root()
    if os.environ.get(PROJECT_VARIABLE) or (root / CONFIG_NAME).exists():
        return root
    return root / DEMO_FOLDER


def dagster_home(root: Path) -> Path:
    """`DAGSTER_HOME` if the user set it, else a folder in the project."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    if own := os.environ.get("DAGSTER_HOME"):
        return Path(own).expanduser().resolve()
    home = root / HISTORY_FOLDER
    if not (home / INSTANCE_TEMPLATE.name).exists():
        home.mkdir(exist_ok=True)
        shutil.copyfile(INSTANCE_TEMPLATE, home / INSTANCE_TEMPLATE.name)
    return home


@contextmanager
def open_instance(root: Path) -> Iterator[dg.DagsterInstance]:
    with _sqlite_kept_open(), dg.DagsterInstance.from_config(str(dagster_home(root))) as instance:
        yield instance


@contextmanager
def _sqlite_kept_open() -> Iterator[None]:
    """Dagster connects anew for every event, and SQLite checkpoints whenever its last connection closes. A
    spare connection to each database spares the disk those writes, which took most of a small run's time.
    """
    spares: dict[str, sqlite3.Connection] = {}

    def on_connect(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA synchronous = NORMAL")
            path = connection.execute("PRAGMA database_list").fetchone()[2]
            if path not in spares:
                spares[path] = sqlite3.connect(path, timeout=0, check_same_thread=False)
            with suppress(sqlite3.OperationalError):
                spares[path].execute("PRAGMA schema_version").fetchall()  # It counts once it has read.

    event.listen(Engine, "connect", on_connect)
    try:
        yield
    finally:
        event.remove(Engine, "connect", on_connect)
        for spare in spares.values():
            spare.close()


class ProjectStorage(DagsterSqliteStorage):
    """Dagster's SQLite storage, in the served project's folder wherever `dagster dev` puts its home."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        return DagsterSqliteStorage.from_local(str(served_project() / HISTORY_FOLDER))
