"""The Dagster instance that the command line and the UI share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from dagster._core.launcher.default_run_launcher import DefaultRunLauncher
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage

from drivebench_pipeline.config.loading import CONFIG_NAME, DEMO_FOLDER, PROJECT_VARIABLE, project_root
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.sqlite_pools import pooled_sqlite
from drivebench_pipeline.project import HISTORY_FOLDER
from drivebench_pipeline.storage.durable import causes, write_whole

INSTANCE_TEMPLATE = Path(__file__).with_name("dagster.yaml")
_WITHOUT_A_LIMIT = 32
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


@contextmanager
def open_instance(root: Path) -> Iterator[dg.DagsterInstance]:
    with pooled_sqlite(), _instance_at(dagster_home(root)) as instance:
        yield instance


def _instance_at(home: Path) -> dg.DagsterInstance:
    """Dagster's own messages are left out, as they quote settings that may hold a password."""
    try:
        return dg.DagsterInstance.from_config(str(home))
    except (yaml.YAMLError, UnicodeDecodeError):
        remedy = "Correct it. The one in a project's own folder may be deleted, and is then written again."
        raise InputError(home / INSTANCE_TEMPLATE.name, "is not valid YAML", remedy) from None
    except Exception as error:
        for cause in causes(error):
            if found := _FAULTS.get(type(cause).__name__):
                raise InputError(home / INSTANCE_TEMPLATE.name, *found) from None
        raise


def is_cluster(instance: dg.DagsterInstance) -> bool:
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
