"""The entry point: registers the commands and turns failures into exit statuses."""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from drivebench_pipeline.cli import audit, export, plan, project, query, run, serve, simulate
from drivebench_pipeline.cli.output import ExitStatus, complain, say
from drivebench_pipeline.engine.memory import collect_no_more, collect_rarely
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, lack_of_room

app = typer.Typer(
    help="Build causal driving benchmarks from driving logs, and evaluate models on them.\n\nTo see it "
    "work, run `drivebench demo`. For your own data, run `add`, `plan`,\n`run` and `report`. "
    "`drivebench COMMAND --help` explains each command.\n\nCommands work on the project in the current "
    "folder, or in the folder that\nDRIVEBENCH_PROJECT names. A project is a folder with a "
    "drivebench.yaml.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        say(f"drivebench {version('drivebench-pipeline')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that come before any command."""


def _refusing_newer(command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command, so that it refuses a project of which a later release wrote any part."""

    @functools.wraps(command)
    def checked(**arguments: Any) -> Any:
        from drivebench_pipeline.config.schema import CONFIG_NAME, DEMO_FOLDER, project_root
        from drivebench_pipeline.pipeline.formats import check_formats
        from drivebench_pipeline.project import Project
        from drivebench_pipeline.storage.versions import NewerFormatError

        named = arguments["folder"] if command in (run.demo, project.init) else None
        root = named or (Path(DEMO_FOLDER) if command is run.demo else project_root())
        if (root / CONFIG_NAME).is_file():
            try:
                check_formats(Project(root))
            except InputError as error:  # Others are the command's to meet, if they concern it.
                if isinstance(error, NewerFormatError):
                    raise
        return command(**arguments)

    return checked


for _command in (
    run.demo,
    project.init,
    project.add,
    plan.plan,
    query.show,
    run.run,
    project.batches,
    query.sql,
    query.why,
    query.diff,
    serve.ui,
    export.report,
    serve.review,
    plan.preview,
    export.draw,
    export.export,
    project.bundle,
    simulate.simulate,
    run.adapt,
):
    app.command()(_refusing_newer(_command))
app.command()(project.doctor)
app.add_typer(audit.app, name="audit")
for _info in (audit.app.registered_callback, *audit.app.registered_commands):
    if _info and _info.callback:
        _info.callback = _refusing_newer(_info.callback)


def main() -> None:
    """Run a command. Unusable input and a full disk end it with a message and status 2."""
    collect_rarely()
    atexit.register(collect_no_more)
    try:
        with progress.showing("Opening the project and its files", complain):
            app(prog_name="drivebench")
    except InputError as error:
        complain(f"Error: {error}")
        sys.exit(ExitStatus.UNUSABLE_INPUT)
    except BrokenPipeError:  # As in `drivebench sql … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        path = error.filename if isinstance(error, OSError) else None
        if full := lack_of_room(error):
            complain(f"Error: {path or 'a file'}: cannot be written ({full}). {FREE_SPACE_REMEDY}")
        elif isinstance(error, OSError) and path:
            complain(f"Error: {path}: {error.strerror}. Check the path and its permissions.")
        else:
            raise
        sys.exit(ExitStatus.UNUSABLE_INPUT)
