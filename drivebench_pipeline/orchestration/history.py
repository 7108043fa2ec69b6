"""Dagster's SQLite history is no record of results, so damage to it must not hold up a run."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.instance import dagster_home
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, causes

T = TypeVar("T")

_SET_ASIDE = "damaged-"
_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
_IN_USE = ("SQLITE_BUSY", "SQLITE_LOCKED")


def despite_history(root: Path, attempt: Callable[[], T], close: Callable[[str], None]) -> T:
    """Make an attempt, and if the project's own history proves damaged, another with a new one.

    `close` lets go of the instance, and is given a line for the user.
    """
    try:
        return attempt()
    except Exception as error:
        if (fault := _fault_of_history(error)) is None:
            raise
        home, code = dagster_home(root), getattr(fault, "sqlite_errorname", "")
        if code.startswith(_CANNOT_WRITE):
            problem = f"Dagster's history cannot be written ({fault})"
            raise InputError(home, problem, FREE_SPACE_REMEDY) from None
        if code.startswith(_IN_USE):
            remedy = "Close the program that has its database open, then run again."
            raise InputError(home, "Dagster's history is locked", remedy) from None
        if os.environ.get("DAGSTER_HOME"):
            remedy = "Restore it, or move its `history` folder away. No result depends on it."
            raise InputError(home, f"Dagster's history is damaged ({fault})", remedy) from None
    aside = Path(tempfile.mkdtemp(prefix=_SET_ASIDE, dir=home))
    close(f"Dagster's history was damaged, and starts afresh. The old one is in {aside}.")
    for path in list(home.iterdir()):
        if not path.name.startswith(_SET_ASIDE):
            path.rename(aside / path.name)
    return attempt()


def _fault_of_history(error: Exception) -> BaseException | None:
    """Map readers use SQLite too, but only Dagster reaches it through SQLAlchemy."""
    chain = [] if isinstance(error, InputError) else list(causes(error))
    if not any(type(cause).__module__.startswith("sqlalchemy") for cause in chain):
        return None
    return next((cause for cause in chain if isinstance(cause, sqlite3.Error)), None)
