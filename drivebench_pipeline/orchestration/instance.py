"""The Dagster instance that the command line and the UI share.

Its history is no record of results, so a damaged one is set aside and does not hold up a run.
"""

import os
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from dagster._core.instance.ref import InstanceRef
from dagster._core.launcher.default_run_launcher import DefaultRunLauncher
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage

from drivebench_pipeline.config.schema import CONFIG_NAME, DEMO_FOLDER, PROJECT_VARIABLE, project_root
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.sqlite_pools import PooledSqliteStorage
from drivebench_pipeline.project import HISTORY_FOLDER
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, causes, write_whole

INSTANCE_TEMPLATE = Path(__file__).with_name("dagster.yaml")
_WITHOUT_A_LIMIT = 32
_SET_ASIDE = "damaged-"
_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
_IN_USE = ("SQLITE_BUSY", "SQLITE_LOCKED")
_FAULTS = {
    "ModuleNotFoundError": ("names a module that is not installed", "Install drivebench's `cluster` extra."),
    "DagsterInvalidConfigError": (
        "is invalid, or names an environment variable that is not set",
        "`dagster instance info` says which.",
    ),
    "DagsterPostgresException": (
        "its database cannot be reached",
        "Check its address and password. With DAGSTER_HOME unset, the run's history stays in the project.",
    ),
}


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
        write_whole(home / INSTANCE_TEMPLATE.name, INSTANCE_TEMPLATE.read_bytes())
    return home


def open_instance(root: Path) -> dg.DagsterInstance:
    """Open the instance in `dagster_home`, for use in a `with` block.

    Errors leave Dagster's own messages out, as those quote settings that may hold a password.
    """
    home = dagster_home(root)
    try:
        return dg.DagsterInstance.from_ref(_with_pooled_sqlite(InstanceRef.from_dir(str(home))))
    except (yaml.YAMLError, UnicodeDecodeError):
        remedy = "Correct it. The one in a project's own folder may be deleted, and is then written again."
        raise InputError(home / INSTANCE_TEMPLATE.name, "is not valid YAML", remedy) from None
    except Exception as error:
        for cause in causes(error):
            if found := _FAULTS.get(type(cause).__name__):
                raise InputError(home / INSTANCE_TEMPLATE.name, *found) from None
        raise


def is_cluster(instance: dg.DagsterInstance) -> bool:
    """Whether the instance hands its runs to other machines' workers."""
    return not isinstance(instance.run_launcher, DefaultRunLauncher)


def runs_side_by_side(instance: dg.DagsterInstance) -> int:
    """How many runs should share a phase. On one machine a single run keeps the cores busy."""
    if not is_cluster(instance):
        return 1
    queue = instance.get_concurrency_config().run_queue_config
    return queue.max_concurrent_runs if queue and queue.max_concurrent_runs > 0 else _WITHOUT_A_LIMIT


class ProjectStorage(DagsterSqliteStorage):
    """Dagster's SQLite storage, in the served project's folder wherever `dagster dev` puts its home."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        return DagsterSqliteStorage.from_local(str(served_project() / HISTORY_FOLDER))


def replace_damaged_history(root: Path, error: Exception) -> str:
    """Set the project's own closed history aside if it caused this error, and return a line for the user.

    Any other error is raised again; as an `InputError` if it is a fault of the history for the user to mend.
    """
    if (fault := _fault_of_history(error)) is None:
        raise error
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
    for path in list(home.iterdir()):
        if not path.name.startswith(_SET_ASIDE):
            path.rename(aside / path.name)
    return f"Dagster's history was damaged, and starts afresh. The old one is in {aside}."


def _with_pooled_sqlite(settings: InstanceRef) -> InstanceRef:
    """These settings, with our quicker subclass wherever they name Dagster's SQLite storage."""
    storage = settings.storage_data
    if storage is None or storage.class_name != DagsterSqliteStorage.__name__:
        return settings
    pooled = storage._replace(
        module_name=PooledSqliteStorage.__module__, class_name=PooledSqliteStorage.__name__
    )
    return settings._replace(storage_data=pooled)


def _fault_of_history(error: Exception) -> BaseException | None:
    """The error of Dagster's database behind this one, if any. Only Dagster uses SQLAlchemy for SQLite."""
    chain = [] if isinstance(error, InputError) else list(causes(error))
    if not any(type(cause).__module__.startswith("sqlalchemy") for cause in chain):
        return None
    return next((cause for cause in chain if isinstance(cause, sqlite3.Error)), None)
