"""`review`."""

import contextlib
import os
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, print_json, print_table, say
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.exports.cells import number


def review(
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who you are. The page asks otherwise.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8765, or the next that is free.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address. Any but a loopback one gets a token.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that others reach it by. Repeatable."),
    ] = None,
    status: Annotated[
        bool, typer.Option("--status", help="Print progress and agreement, and serve nothing.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Serve the graph editor: the review queue, worst disagreement first."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.config.verification import usable_reviewer
    from drivebench_pipeline.web.editor.app import editor_app
    from drivebench_pipeline.web.editor.desk import Desk
    from drivebench_pipeline.web.editor.guard import TOKEN_VARIABLE, Access
    from drivebench_pipeline.web.editor.queue import progress
    from drivebench_pipeline.web.editor.server import USUAL_PORTS, server_of
    from drivebench_pipeline.web.listening import address_of, listen

    try:
        reviewer = reviewer and usable_reviewer(reviewer)
    except ValueError as error:
        raise InputError("--reviewer", str(error), "Give another.") from None
    desk = Desk(project_root())
    if status or as_json:
        (print_json if as_json else _print_progress)(progress(desk, reviewer))
        return
    if not list(desk.blocks()):
        complain("There is no graph to review yet. `drivebench run --until review_queue` makes them.")
    access = Access.for_address(host, allow_host or (), os.environ.get(TOKEN_VARIABLE))
    app = editor_app(desk, access, reviewer)
    with (
        listen(host, USUAL_PORTS if port is None else [port]) as listener,
        contextlib.suppress(KeyboardInterrupt),
    ):
        query = f"?{urlencode({'token': access.token})}" if access.token else ""
        say(f"The editor is at {address_of(host, listener.getsockname()[1])}/{query}")
        say("Reviews are saved under reviews/, and `drivebench run` applies them. Ctrl-C stops the editor.")
        server_of(app).run([listener])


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
