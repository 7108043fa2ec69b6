"""The commands that start a web server: `review` and `ui`."""

import contextlib
import os
import signal
import socket
import sys
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, print_json, print_table, say
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.reporting.display import number
from drivebench_pipeline.reporting.progress import stop as stop_progress


def review(
    reviewer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The name under which your reviews are saved. By default, the page asks for it.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port to listen on. By default, 8765 or the next one that is free."
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            help="The address to listen on. If other machines can reach it, visitors need the token in the "
            "link that is printed."
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A host name by which other people will reach the editor. Repeat it for several.",
        ),
    ] = None,
    status: Annotated[
        bool,
        typer.Option(
            "--status",
            help="Print the reviewers' progress and how often they agree, instead of starting the editor.",
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Start the graph editor, where you check and correct causal graphs in a browser.

    The graphs that most need a look come first. Reviews are saved under reviews/,
    and the next `drivebench run` applies them.

    Examples:
      drivebench review --reviewer ana
      drivebench review --status
    """
    from drivebench_pipeline.config.schema import project_root, usable_reviewer
    from drivebench_pipeline.web.editor.app import USUAL_PORTS, editor_app, server_of
    from drivebench_pipeline.web.editor.guard import TOKEN_VARIABLE, Access
    from drivebench_pipeline.web.editor.project_view import ProjectView, progress

    try:
        reviewer = reviewer and usable_reviewer(reviewer)
    except ValueError as error:
        raise InputError("--reviewer", str(error), "Give another.") from None
    view = ProjectView(project_root())
    if status or as_json:
        (print_json if as_json else _print_progress)(progress(view, reviewer))
        return
    if not list(view.blocks()):
        complain("There is no graph to review yet. `drivebench run --until review_queue` makes them.")
    access = Access.for_address(host, allow_host or (), os.environ.get(TOKEN_VARIABLE))
    app = editor_app(view, access, reviewer)
    with (
        listen(host, USUAL_PORTS if port is None else [port]) as listener,
        contextlib.suppress(KeyboardInterrupt),
    ):
        query = f"?{urlencode({'token': access.token})}" if access.token else ""
        stop_progress()
        say(f"The editor is at {address_of(host, listener.getsockname()[1])}/{query}")
        say("Reviews are saved under reviews/, and `drivebench run` applies them. Ctrl-C stops the editor.")
        server_of(app).run([listener])


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    host: Annotated[
        str,
        typer.Option(
            help="The address to listen on. Anyone who can reach it can start runs that cost money."
        ),
    ] = "127.0.0.1",
) -> None:
    """Start Dagster's web interface, which shows the project's tables and runs.

    While it is running, it notices edits to the logs, prompts, reviews and
    configuration, and redoes the work that they affect. It sends no request by
    itself unless drivebench.yaml says `automation: {spend: true}`.

    Example:
      drivebench ui --port 3001
    """
    from drivebench_pipeline.config.schema import PROJECT_VARIABLE, project_root
    from drivebench_pipeline.orchestration.assets import main_lineage_page
    from drivebench_pipeline.orchestration.instance import (
        dagster_home,
        is_cluster,
        open_instance,
        replace_damaged_history,
    )
    from drivebench_pipeline.orchestration.partitions import sync_partitions
    from drivebench_pipeline.pipeline.writing import check_inputs
    from drivebench_pipeline.project import Project

    def prepare() -> None:
        with Project(root) as project, open_instance(root) as instance:
            if is_cluster(instance):
                problem = (
                    "points to a cluster's Dagster, which would launch every run twice if a second UI "
                    "started here"
                )
                raise InputError("DAGSTER_HOME", problem, "Open the cluster's own UI, or unset DAGSTER_HOME.")
            check_inputs(project)
            sync_partitions(instance, project)

    root = project_root()
    try:
        prepare()
    except Exception as error:
        complain(replace_damaged_history(root, error))
        prepare()
    listen(host, [port]).close()
    home = dagster_home(root)
    os.environ.update({"DAGSTER_HOME": str(home), PROJECT_VARIABLE: str(root)})
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
    os.chdir(home)
    stop_progress()
    say(f"Starting the Dagster UI at {address_of(host, port)}. Ctrl-C stops it.")
    say(f"Begin with the path from records to the leaderboard: {address_of(host, port)}{main_lineage_page()}")
    arguments = ["dev", "-m", "drivebench_pipeline.definitions", "--host", host, "--port", str(port)]
    # A shell starts background jobs with Ctrl-C ignored, and Dagster stops its services with that signal.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, [sys.executable, "-m", "dagster", *arguments, "--log-level", "warning"])


def _print_progress(found: dict[str, Any]) -> None:
    print_table(["status", "graphs"], [(status, f"{n:,}") for status, n in found["statuses"].items()])
    if reviewers := found["reviewers"]:
        print_table(list(reviewers[0]), [list(row.values()) for row in reviewers], title="Reviewers")
    figures = ("raw", "kappa", "edge_raw", "edge_kappa")
    rows = [
        [" and ".join(pair["reviewers"]), pair["n_samples"], pair["n_edges"]]
        + [number(pair[name]) for name in figures]
        for pair in found["agreement"]
    ]
    if rows:
        print_table(["reviewers", "samples", "edges", *figures], rows, title="Agreement")


def listen(host: str, ports: Sequence[int]) -> socket.socket:
    """Open a socket on the first of these ports that is free."""
    for port in ports:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown address"
    raise InputError(
        f"{host}:{port}", f"cannot be listened on ({reason})", "Check --host, or choose another --port."
    )


def address_of(host: str, port: int) -> str:
    """The URL of a server at this host and port."""
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
