"""`ui`."""

import os
import signal
import sys
from typing import Annotated

import typer

from drivebench_pipeline.cli.output import complain, say


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    host: Annotated[
        str, typer.Option(help="The address. Anyone who reaches it can start paid runs.")
    ] = "127.0.0.1",
) -> None:
    """Serve the Dagster UI, with the sensor that redoes whatever an edit makes stale."""
    from drivebench_pipeline.config.loading import PROJECT_VARIABLE, project_root
    from drivebench_pipeline.errors import InputError
    from drivebench_pipeline.orchestration.assets import main_lineage_page
    from drivebench_pipeline.orchestration.history import despite_history
    from drivebench_pipeline.orchestration.instance import dagster_home, is_cluster, open_instance
    from drivebench_pipeline.orchestration.partitions import sync_partitions
    from drivebench_pipeline.pipeline.writing import check_inputs
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.web.listening import address_of, listen

    def prepare() -> None:
        with Project(root) as project, open_instance(root) as instance:
            if is_cluster(instance):
                problem = "is a cluster's, and a second daemon would launch its runs twice"
                raise InputError("DAGSTER_HOME", problem, "Open the cluster's own UI, or unset DAGSTER_HOME.")
            check_inputs(project)
            sync_partitions(instance, project)

    root = project_root()
    despite_history(root, prepare, complain)
    listen(host, [port]).close()
    home = dagster_home(root)
    os.environ.update({"DAGSTER_HOME": str(home), PROJECT_VARIABLE: str(root)})
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
    os.chdir(home)
    say(f"Starting the Dagster UI at {address_of(host, port)}. Ctrl-C stops it.")
    say(f"Begin with the path from records to the leaderboard: {address_of(host, port)}{main_lineage_page()}")
    arguments = ["dev", "-m", "drivebench_pipeline.definitions", "--host", host, "--port", str(port)]
    # A shell starts background jobs with Ctrl-C ignored, and Dagster stops its services with that signal.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, [sys.executable, "-m", "dagster", *arguments, "--log-level", "warning"])
